//! `gridproof._native`: the little that the Python package needs from Rust.

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the command line and returns its exit status.
#[pyfunction]
fn main(py: Python, args: Vec<OsString>) -> u8 {
    py.detach(|| gridproof_cli::run(args))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(main, module)?)
}
