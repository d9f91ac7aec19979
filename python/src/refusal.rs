//! Reads a spec only for its errors.

use std::sync::Arc;

use gridproof::spec::{self, Source};
use gridproof_report::{Style, text};
use pyo3::prelude::*;

/// Why a spec cannot be read, such as that it waives a rule that does not exist.
#[pyfunction]
pub fn refusal(path: &str, text: &str) -> Option<String> {
    let source = Arc::new(Source::new(path, text));
    let error = spec::read_any(source.clone(), &[]).err()?;
    Some(text::input_error(path, Some(&source), &error, Style::Plain))
}
