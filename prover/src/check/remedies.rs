//! What a checked kernel carries beside its verdicts. The `advice` module works these out.

use std::collections::BTreeMap;

use crate::spec::Origin;

#[derive(Default)]
pub struct Advice {
    pub fix: Option<Fix>,
    pub condition: Option<Condition>,
    /// By the position of the check.
    pub failing: BTreeMap<usize, Failing>,
    /// By the same positions: changes in words, with each of which the check is proved.
    pub remedies: BTreeMap<usize, Vec<String>>,
    /// Things that are legal, and often a mistake.
    pub notes: Vec<String>,
}

impl Advice {
    /// The statements with which the check at this position is proved.
    pub fn condition_for(&self, at: usize) -> Option<&[String]> {
        self.condition.as_ref().filter(|it| it.checks.binary_search(&at).is_ok()).map(|it| &it.statements[..])
    }
}

/// Changes after which the spec, or the whole program that it is part of, is proved.
pub struct Fix {
    pub repairs: Vec<Repair>,
    /// The files to change. For a kernel from Python there are none, until the Python package has worked them out.
    pub patches: Vec<Patch>,
    /// What that package needs in order to do so.
    pub outline: serde_json::Value,
}

#[derive(serde::Deserialize)]
pub struct Patch {
    pub path: String,
    /// The whole file.
    pub before: String,
    pub after: String,
}

#[derive(Clone)]
pub struct Repair {
    pub action: String,
    /// How the kernel's result changes, if it does.
    pub change: Option<&'static str>,
    /// The line of the source to start from.
    pub at: Option<Origin>,
}

pub struct Condition {
    /// Further entries for `assume`.
    pub statements: Vec<String>,
    /// The positions of the checks that are proved only with them.
    pub checks: Vec<usize>,
    /// Whether no other check is refuted or unknown.
    pub complete: bool,
}

pub struct Failing {
    /// Grid indices in execution order or, if `blocks`, the blocks that no step writes.
    pub places: Vec<Vec<i128>>,
    pub blocks: bool,
    /// Whether there are others. `None` if the search could not tell.
    pub more: Option<bool>,
}
