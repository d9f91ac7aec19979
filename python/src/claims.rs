//! Answers the many small questions that extraction asks while it looks for invariants.

use std::sync::Arc;

use gridproof::check::{self, Effort, Options, Verdict};
use gridproof::prove::smt;
use gridproof::rules;
use gridproof::spec::{RuleId, Source, Subject};
use gridproof_report::{Style, text};
use pyo3::prelude::*;

use crate::interruptible;
use crate::report::SpecError;

/// Why a spec has no meaning, such as that its assumptions contradict each other. Nothing is checked.
#[pyfunction]
pub fn refusal(py: Python, path: &str, text: &str) -> PyResult<Option<String>> {
    let (source, options) = (Arc::new(Source::new(path, text)), Options::default());
    let admit = || check::load(source.clone(), &[]).and_then(|spec| check::admit(&spec, &options));
    let error = interruptible::run(py, &options.cancel, admit)?.err();
    Ok(error.map(|error| text::input_error(path, Some(&source), &error, Style::Plain)))
}

/// For each access of a spec, given as JSON, whether it is proved in bounds. False only means not proved.
#[pyfunction]
pub fn in_bounds(py: Python, name: &str, json: &str) -> PyResult<Vec<bool>> {
    let path = format!("{name}.json");
    let source = Arc::new(Source::new(&path, json));
    let spec = check::load(source.clone(), &[])
        .map_err(|error| SpecError::new_err(text::input_error(&path, Some(&source), &error, Style::Plain)))?;
    let rule = rules::get(RuleId::RefBounds);
    let options = Options { effort: Effort::Quick, ..Options::default() };
    let is_proved = |site| matches!(check::decide(&spec, rule, Subject::Site(site), &options), Verdict::Proved(_));
    // Making a solver costs more than most of these questions do.
    let answers = || smt::with_shared_solver(|| (0..spec.sites.len()).map(is_proved).collect());
    interruptible::run(py, &options.cancel, answers)
}
