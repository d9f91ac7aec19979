//! `gridproof._native`: the little that the Python package needs from Rust.

mod devices;
mod interruptible;
mod releases;
mod report;
mod results;
mod spec_file;

use std::ffi::OsString;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Runs the command line and returns its exit status. `program` is the words that start it again, for workers.
#[pyfunction]
fn main(py: Python, program: Vec<OsString>, args: Vec<OsString>) -> u8 {
    gridproof_cli::PROGRAM.get_or_init(|| program);
    py.detach(|| gridproof_cli::run(args))
}

/// Prints a spec, given as JSON, as TOML.
#[pyfunction]
fn to_toml(json: &str) -> PyResult<String> {
    let keys = serde_json::from_str(json).map_err(|error| PyValueError::new_err(error.to_string()))?;
    Ok(gridproof::spec::to_toml(&keys))
}

/// The text with its control characters escaped.
#[pyfunction]
fn printable(text: &str) -> String {
    gridproof_report::printable(text)
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("MOST_COUNTEREXAMPLES", gridproof::advice::MOST_COUNTEREXAMPLES)?;
    module.add("RULE_WORDS", gridproof::spec::RuleId::words().collect::<Vec<_>>())?;
    module.add("SpecError", module.py().get_type::<report::SpecError>())?;
    devices::register(module)?;
    releases::register(module)?;
    module.add_class::<report::Report>()?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(report::rules_of, module)?)?;
    module.add_function(wrap_pyfunction!(report::html_page, module)?)?;
    module.add("LONG_TABLE", gridproof::spec::limits::LONG_TABLE)?;
    module.add_function(wrap_pyfunction!(results::results, module)?)?;
    module.add_function(wrap_pyfunction!(printable, module)?)?;
    module.add_function(wrap_pyfunction!(to_toml, module)?)?;
    module.add_function(wrap_pyfunction!(report::check, module)?)
}
