//! Checks specs, and keeps the results for Python to render.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gridproof::advice;
use gridproof::check::{Kernel, Multiple, Options, Require, Status};
use gridproof::rules::{self, Rule};
use gridproof::spec::{self, RuleId, Source};
use gridproof_report::export::{self, File, Folder};
use gridproof_report::{Style, html, json, printable_json, sarif, text};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::interruptible;
use crate::spec_file::SpecFile;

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

    /// The verdict as a summary counts it: also "waived" or "internal error".
    fn standing(&self) -> &'static str {
        match self.kernels.iter().map(|kernel| kernel.standing()).fold(Status::Waived, Status::max) {
            Status::Unknown if self.has_internal_error() => "internal error",
            status => status.name(),
        }
    }

    fn has_internal_error(&self) -> bool {
        self.kernels.iter().any(|kernel| kernel.has_internal_error())
    }

    fn undecided_rules(&self) -> Vec<&'static str> {
        self.kernels.iter().flat_map(|kernel| kernel.undecided_rules()).collect()
    }

    fn text(&self) -> String {
        self.kernels.iter().map(|kernel| text::kernel(kernel, Style::Plain)).collect::<Vec<_>>().join("\n")
    }

    fn worst_first(&self) -> Self {
        let mut kernels = self.kernels.clone();
        kernels.sort_by_key(|kernel| Reverse(kernel.status()));
        Report { kernels }
    }

    fn json(&self, notes: Vec<String>) -> String {
        let kernels: Vec<_> = self.kernels.iter().map(|kernel| json::traced_kernel(kernel)).collect();
        printable_json(&json::report_with_notes(&kernels, &[], &notes))
    }

    fn sarif(&self) -> String {
        let results: Vec<_> = self.kernels.iter().flat_map(|kernel| sarif::results(kernel)).collect();
        printable_json(&sarif::report(&results, &[]))
    }

    fn html(&self, py: Python) -> PyResult<String> {
        let (page, options) = (html::Page::default(), Options::default());
        interruptible::run(py, &options.cancel, || {
            self.kernels
                .par_iter()
                .enumerate()
                .for_each(|(position, kernel)| page.add([position, 0], kernel, &options));
            page.finish(&[])
        })
    }

    /// For `html_page`, in another process.
    fn html_parts(&self, py: Python) -> PyResult<Vec<String>> {
        let options = Options::default();
        let part = |kernel: &Arc<Kernel>| serde_json::json!(html::Part::of(kernel, Some(&options))).to_string();
        interruptible::run(py, &options.cancel, || self.kernels.par_iter().map(part).collect())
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

#[pyfunction]
pub fn html_page(parts: Vec<String>) -> PyResult<String> {
    let page = html::Page::default();
    for (position, part) in parts.iter().enumerate() {
        page.insert(
            [position, 0],
            serde_json::from_str(part).map_err(|error| PyValueError::new_err(error.to_string()))?,
        );
    }
    Ok(page.finish(&[]))
}

/// The ids that a rule's or a family's name stands for, each with the ids that a waiver of it covers too.
#[pyfunction]
pub fn rules_of(word: &str) -> PyResult<BTreeMap<&'static str, Vec<&'static str>>> {
    let ids = rules::select(word, &[]).map_err(SpecError::new_err)?.into_iter().map(|rule| rule.id);
    Ok(ids.map(|id| (id.name(), id.also_shows_as().iter().map(|other| other.name()).collect())).collect())
}

/// A fault that two rules can show may be left to the older, as a gap is to `coverage`.
fn with_their_causes(word: &str) -> Result<Vec<&'static Rule>, String> {
    let own = rules::select(word, &[])?;
    let is_a_cause = |rule: &&Rule| own.iter().any(|it| rule.id.also_shows_as().contains(&it.id));
    let causes: Vec<_> = rules::select("blocks", &[])?.into_iter().filter(is_a_cause).collect();
    Ok([own, causes].concat())
}

#[derive(FromPyObject)]
pub struct Settings {
    strict: bool,
    counterexamples: Option<NonZeroUsize>,
    require: Vec<String>,
    only: Vec<String>,
    budget: f64,
}

/// `patches_for` is given a spec's position and a fix's outline, and returns its patches, both as JSON. Without it
/// there is no advice.
#[pyfunction]
pub fn check(
    py: Python,
    specs: Vec<SpecFile>,
    settings: Settings,
    patches_for: Option<Bound<PyAny>>,
) -> PyResult<Report> {
    let (Settings { strict, counterexamples, require, only, budget }, advises) = (settings, patches_for.is_some());
    let require = Require::parse(require.iter().map(String::as_str)).map_err(SpecError::new_err)?;
    let budget = Multiple::new(budget).map_err(PyValueError::new_err)?;
    let only = only.iter().map(|word| with_their_causes(word)).collect::<Result<Vec<_>, _>>();
    let options =
        Options { strict, require, budget, ..Options::default() }.selecting(only.map_err(SpecError::new_err)?);
    let specs = specs.iter().map(|file| Ok((file.source(py)?, file.generated))).collect::<PyResult<Vec<_>>>()?;
    let check_one = |(source, generated): &(Arc<Source>, bool)| {
        let checked =
            spec::read_any(source.clone(), &[]).map_err(|error| (is_about_an_assumption(source, &error), error));
        // Of the errors in checking, those about the launch's own ranges and assumptions have a place.
        let checked = checked.and_then(|input| {
            gridproof::check::check_input(input, &[], &options).map_err(|error| (error.span.is_some(), error))
        });
        let mut kernels = match checked {
            Ok(kernels) => kernels,
            Err((false, error)) if *generated => vec![unreadable(source, error)],
            Err((_, error)) => return Err(text::input_error(&source.path, Some(source), &error, Style::Plain)),
        };
        for kernel in kernels.iter_mut().filter(|_| advises) {
            let rest = options.after(kernel);
            advice::advise(kernel, &[], &rest, counterexamples.map(NonZeroUsize::get));
        }
        Ok(kernels)
    };
    let (done, mut bar) = (AtomicU64::new(0), None);
    let work = || specs.par_iter().map(check_one).inspect(|_| _ = done.fetch_add(1, Relaxed)).collect();
    let outcomes: Vec<_> = interruptible::run_and_show(py, &options.cancel, work, || {
        let bar = bar.get_or_insert_with(|| gridproof_cli::progress_of_checks(specs.len(), &options.progress));
        bar.set_position(done.load(Relaxed));
    })?;
    let mut kernels = outcomes.into_iter().collect::<Result<Vec<_>, String>>().map_err(SpecError::new_err)?;
    for (position, own) in kernels.iter_mut().enumerate() {
        let fixes = own.iter_mut().filter(|it| it.spec.is_from_python()).filter_map(|it| it.advice.fix.as_mut());
        for (fix, patches_for) in fixes.zip(patches_for.iter().cycle()) {
            let patches: String = patches_for.call1((position, fix.outline.to_string()))?.extract()?;
            fix.patches = serde_json::from_str(&patches).map_err(|error| PyValueError::new_err(error.to_string()))?;
        }
    }
    Ok(Report { kernels: kernels.into_iter().flatten().map(Arc::new).collect() })
}

/// Those are the user's own words.
fn is_about_an_assumption(source: &Source, error: &spec::Error) -> bool {
    let Ok(root) = spec::document::parse(source) else { return false };
    let assume = root.entries().into_iter().flatten().find(|entry| entry.key == "assume");
    assume.zip(error.span).is_some_and(|(entry, span)| entry.value.span.range().contains(&span.range().start))
}

/// Stands in for a kernel whose spec gridproof wrote and cannot read, which is no fault of the user's.
fn unreadable(source: &Source, error: spec::Error) -> Kernel {
    let name = source.path.trim_end_matches(".toml");
    let reason = format!(
        "could not read the spec that was extracted: {}",
        gridproof::flow::without_place(error, source).message
    );
    let note =
        serde_json::json!({ "name": name, "rule": RuleId::RefBounds.name(), "reason": reason, "internal": true });
    let line = spec::document::parse(source).map(|root| root.to_json()["source"].take()).unwrap_or_default();
    let keys = serde_json::json!({ "name": name, "source": line, "unchecked": [note] });
    let text = spec::to_toml(keys.as_object().expect("an object"));
    let spec = gridproof::check::load(Arc::new(Source::new(&source.path, &text)), &[]);
    spec.and_then(|spec| gridproof::check::check(spec, &Options::default())).expect("a note alone is a spec")
}
