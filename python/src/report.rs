//! Checks specs, and keeps the results for Python to render.

use std::sync::Arc;

use gridproof::check::{Effort, Kernel, Options, Status};
use gridproof::report::{Style, json, text};
use gridproof::spec::Source;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::interruptible;

pyo3::create_exception!(gridproof, SpecError, PyValueError, "A spec or an assumption that has no clear meaning.");

#[pyclass(frozen, module = "gridproof._native")]
pub struct Report {
    kernels: Vec<Kernel>,
}

#[pymethods]
impl Report {
    fn verdict(&self) -> &'static str {
        self.kernels.iter().map(Kernel::status).fold(Status::Proved, Status::max).name()
    }

    fn text(&self) -> String {
        self.kernels.iter().map(|kernel| text::kernel(kernel, Style::Plain)).collect::<Vec<_>>().join("\n")
    }

    fn json(&self) -> String {
        json::report(&self.kernels.iter().map(json::kernel).collect::<Vec<_>>(), &[])
    }
}

/// Each spec is a file name and a text. `quick` is for callers that ask many small questions.
#[pyfunction]
#[pyo3(signature = (specs, *, strict = false, quick = false))]
pub fn check(py: Python, specs: Vec<(String, String)>, strict: bool, quick: bool) -> PyResult<Report> {
    let effort = if quick { Effort::Quick } else { Effort::Full };
    let options = Options { strict, effort, ..Options::default() };
    let check_one = |(path, text): &(String, String)| {
        let source = Arc::new(Source::new(path, text));
        let checked = gridproof::check::load(source.clone(), &[]).and_then(|s| gridproof::check::check(s, &options));
        checked.map_err(|error| text::input_error(path, Some(&source), &error, Style::Plain))
    };
    let outcomes: Vec<_> = interruptible::run(py, &options.cancel, || specs.par_iter().map(check_one).collect())?;
    let kernels = outcomes.into_iter().collect::<Result<_, _>>().map_err(SpecError::new_err)?;
    Ok(Report { kernels })
}
