//! Checks specs, and keeps the results for Python to render.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use gridproof::advice;
use gridproof::check::{Kernel, Options, Status};
use gridproof::export::{self, File, Folder};
use gridproof::report::{Style, html, json, sarif, text};
use gridproof::spec::Source;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::interruptible;

pyo3::create_exception!(gridproof, SpecError, PyValueError, "A spec or an assumption that has no clear meaning.");

#[pyclass(frozen, module = "gridproof._native")]
pub struct Report {
    kernels: Vec<Arc<Kernel>>,
}

#[pymethods]
impl Report {
    /// The kernels of several reports, in order.
    #[new]
    fn merged(reports: Vec<PyRef<Report>>) -> Self {
        Report { kernels: reports.iter().flat_map(|report| report.kernels.clone()).collect() }
    }

    fn verdict(&self) -> &'static str {
        self.kernels.iter().map(|kernel| kernel.status()).fold(Status::Proved, Status::max).name()
    }

    fn text(&self) -> String {
        self.kernels.iter().map(|kernel| text::kernel(kernel, Style::Plain)).collect::<Vec<_>>().join("\n")
    }

    fn json(&self) -> String {
        json::report(&self.kernels.iter().map(|kernel| json::kernel(kernel)).collect::<Vec<_>>(), &[])
    }

    fn sarif(&self) -> String {
        sarif::report(&self.kernels.iter().flat_map(|kernel| sarif::results(kernel)).collect::<Vec<_>>(), &[])
    }

    fn html(&self, py: Python) -> PyResult<String> {
        let (page, options) = (html::Page::default(), Options::default());
        interruptible::run(py, &options.cancel, || {
            self.kernels.par_iter().enumerate().for_each(|(position, kernel)| page.add(position, kernel, &options));
            page.finish(&[])
        })
    }

    fn write_replays(&self, py: Python, folder: PathBuf) -> PyResult<Vec<PathBuf>> {
        self.write(py, folder, |kernel, stem, _| export::replays(kernel, stem).collect())
    }

    fn write_smtlib(&self, py: Python, folder: PathBuf) -> PyResult<Vec<PathBuf>> {
        self.write(py, folder, |kernel, stem, options| export::obligations(kernel, stem, options).collect())
    }
}

impl Report {
    fn write(
        &self,
        py: Python,
        to: PathBuf,
        files: fn(&Kernel, &str, &Options) -> Vec<File>,
    ) -> PyResult<Vec<PathBuf>> {
        let (folder, options) = (Folder::create(&to)?, Options::default());
        let stems = export::stems(self.kernels.iter().map(|kernel| kernel.spec.name.as_str()));
        let all = self.kernels.iter().zip(&stems).flat_map(|(kernel, stem)| files(kernel, stem, &options));
        Ok(interruptible::run(py, &options.cancel, || folder.write(all))??)
    }
}

/// Each spec is a file name and a text.
#[pyfunction]
#[pyo3(signature = (specs, *, strict = false, counterexamples = None))]
pub fn check(
    py: Python,
    specs: Vec<(String, String)>,
    strict: bool,
    counterexamples: Option<NonZeroUsize>,
) -> PyResult<Report> {
    let options = Options { strict, ..Options::default() };
    let check_one = |(path, text): &(String, String)| {
        let source = Arc::new(Source::new(path, text));
        let checked = gridproof::check::load(source.clone(), &[]).and_then(|s| gridproof::check::check(s, &options));
        let mut kernel = checked.map_err(|error| text::input_error(path, Some(&source), &error, Style::Plain))?;
        advice::advise(&mut kernel, &[], &options, counterexamples.map(NonZeroUsize::get));
        Ok(Arc::new(kernel))
    };
    let outcomes: Vec<_> = interruptible::run(py, &options.cancel, || specs.par_iter().map(check_one).collect())?;
    let kernels = outcomes.into_iter().collect::<Result<_, String>>().map_err(SpecError::new_err)?;
    Ok(Report { kernels })
}
