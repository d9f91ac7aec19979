//! One spec under test, and how it is saved.

use std::sync::Arc;

use gridproof::check::{self, Effort, Options};
use gridproof::rules::{self, Rule};
use gridproof::spec::{self, Source, Spec};

#[derive(Clone)]
pub struct Case {
    /// TOML.
    pub text: String,
    /// The solver is asked about this rule. With none, it is asked about all.
    pub focus: Option<&'static Rule>,
    /// What the generator knows about the focus, on a grid too large to walk.
    pub planted: Option<Planted>,
    /// Whether to ask the slower bit-vector encoding too.
    pub bit_vectors: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Planted {
    Safe,
    FaultAt(Vec<i128>),
}

impl Case {
    /// Reads a saved case, or any spec.
    pub fn from_file(text: &str) -> Self {
        let header = |key: &str| text.lines().find_map(|line| line.strip_prefix(key));
        let planted = header("# planted: ").and_then(|planted| match planted {
            "safe" => Some(Planted::Safe),
            step => serde_json::from_str(step).ok().map(Planted::FaultAt),
        });
        Case { text: text.to_owned(), focus: header("# rule: ").and_then(rules::find), planted, bit_vectors: true }
    }

    /// A spec file, with `remarks` and what [`Self::from_file`] needs as comments.
    pub fn to_file(&self, remarks: &[&str]) -> String {
        let planted = self.planted.as_ref().map(|planted| match planted {
            Planted::Safe => "planted: safe".to_owned(),
            Planted::FaultAt(step) => format!("planted: {step:?}"),
        });
        let lines = remarks
            .iter()
            .map(|&remark| remark.to_owned())
            .chain(self.focus.map(|rule| format!("rule: {}", rule.id)))
            .chain(planted);
        lines.map(|line| format!("# {}\n", line.replace(char::is_control, " "))).chain([self.text.clone()]).collect()
    }

    pub fn spec(&self) -> spec::Result<Spec> {
        load("case.toml", &self.text)
    }

    pub fn options(&self) -> Options {
        Options { only: self.focus.into_iter().collect(), strict: true, effort: Effort::Hasty, ..Options::default() }
    }
}

pub fn load(path: &str, text: &str) -> spec::Result<Spec> {
    check::load(Arc::new(Source::new(path, text)), &[])
}
