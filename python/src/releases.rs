//! Lets Python ask the table of JAX releases.

use std::collections::BTreeMap;

use gridproof::spec::Release;
use gridproof::spec::releases::{BOUNDARIES, KNOWN};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

fn parse(version: &str) -> PyResult<Release> {
    Release::parse(version).ok_or_else(|| PyValueError::new_err(format!("`{version}` is not a version of JAX")))
}

/// Each behaviour's name, and whether that version of JAX has it.
#[pyfunction]
fn jax_behaviours(version: &str) -> PyResult<BTreeMap<&'static str, bool>> {
    let release = parse(version)?;
    Ok(BOUNDARIES.iter().map(|row| (row.name, release.has(row.behaviour))).collect())
}

/// Where that version of JAX stands against the known releases.
#[pyfunction]
fn jax_age(version: &str) -> PyResult<&'static str> {
    Ok(match parse(version)? {
        release if release < Release::oldest() => "older",
        release if release > Release::newest() => "newer",
        _ => "known",
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("JAX_RELEASES", KNOWN.to_vec())?;
    module.add_function(wrap_pyfunction!(jax_age, module)?)?;
    module.add_function(wrap_pyfunction!(jax_behaviours, module)?)
}
