//! What a kernel leaves in its integer outputs.

use gridproof::check::{self, Options};
use gridproof::flow::{Part, Results};
use gridproof::spec::{self, Input};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::interruptible;
use crate::spec_file::SpecFile;

/// As JSON. A program that has an error gives no outputs here, since checking it will report that error.
#[pyfunction]
pub fn results(py: Python, file: SpecFile) -> PyResult<String> {
    let (source, options) = (file.source(py)?, Options::default());
    let Results { parts, outputs } = interruptible::run(py, &options.cancel, || match spec::read_any(source, &[]) {
        Ok(Input::Program(program)) => check::results(&program, &options).unwrap_or_default(),
        _ => Results::default(),
    })?;
    Ok(json!({ "parts": parts.into_iter().map(as_json).collect::<Value>(), "outputs": outputs }).to_string())
}

fn as_json(part: Part) -> Value {
    match part {
        Part::Number(value) => json!(["number", value]),
        Part::Truth(flag) => json!(["truth", flag]),
        Part::Index(axis) => json!(["index", axis]),
        Part::Read(name, indices) => json!(["read", name, indices]),
        Part::Operation(name, operands) => json!(["operation", name, operands]),
        Part::Free { low, high, shared, reason } => json!(["free", low, high, shared, reason]),
    }
}
