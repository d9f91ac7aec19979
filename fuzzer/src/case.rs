//! One spec or program under test, and how it is saved.

use std::sync::Arc;

use gridproof::check::{self, Effort, Options};
use gridproof::rules::{self, Rule};
use gridproof::spec::{self, Input, Source, Spec};
use gridproof_report::printable;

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
        let header = |key| header(text, key);
        let planted = header("# planted: ").and_then(|planted| match planted {
            "safe" => Some(Planted::Safe),
            step => serde_json::from_str(step).ok().map(Planted::FaultAt),
        });
        Case { text: text.to_owned(), focus: header("# rule: ").and_then(rules::find), planted, bit_vectors: true }
    }

    /// As [`Self::from_file`], but a saved finding must be whole. The comments of any other spec are free text.
    pub fn saved_as(spec: &Spec) -> spec::Result<Self> {
        let text = &spec.source.text;
        let case = Case::from_file(text);
        let fits = |planted: &Planted| !matches!(planted, Planted::FaultAt(step) if step.len() != spec.grid.len());
        let damage = if header(text, "# gridproof fuzz --replay ").is_none() {
            return Ok(case);
        } else if text.lines().all(|line| line.starts_with('#') || line.trim().is_empty()) {
            "it holds no spec"
        } else if header(text, "# rule: ").is_some() && case.focus.is_none() {
            "its `# rule:` line names no rule"
        } else if header(text, "# planted: ").is_some() && !case.planted.as_ref().is_some_and(fits) {
            "its `# planted:` line is neither `safe` nor a step of the grid"
        } else {
            return Ok(case);
        };
        Err(spec::Error::whole_file(format!("cannot replay this finding: {damage}")))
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
        lines.map(|line| format!("# {}\n", printable(&line))).chain([self.text.clone()]).collect()
    }

    pub fn spec(&self) -> spec::Result<Spec> {
        load("case.toml", &self.text)
    }

    pub fn input(&self) -> spec::Result<Input> {
        spec::read_any(Arc::new(Source::new("case.toml", &self.text)), &[])
    }

    pub fn options(&self) -> Options {
        Options { only: self.focus.into_iter().collect(), strict: true, effort: Effort::Minimal, ..Options::default() }
    }
}

fn header<'t>(text: &'t str, key: &str) -> Option<&'t str> {
    text.lines().find_map(|line| line.strip_prefix(key))
}

pub fn load(path: &str, text: &str) -> spec::Result<Spec> {
    check::load(Arc::new(Source::new(path, text)), &[])
}
