//! The report as one page that needs no script and no other file, so that a notebook can show it too.

mod blocks;
mod elements;
mod scene;
mod slice;
mod svg;
mod timeline;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use itertools::Itertools;

use self::scene::Scene;
use super::{Style, advice, phrases, printable, summary, text};
use crate::MARK;
use gridproof::check::{self, Check, Effort, Kernel, Options, Status, Verdict};
use gridproof::reference::{Judge, World};
use gridproof::spec::{Instance, Subject};

const MOST_PICTURES: usize = 6;
/// Of a larger batch, only this many kernels have pictures and a table of checks: the first of the worst.
const MOST_IN_DETAIL: usize = 100;

/// Where a kernel goes on the page.
type Place = (Reverse<Status>, [usize; 2]);

/// A page that is filled in from any thread and in any order, with the same result.
#[derive(Default)]
pub struct Page(Mutex<Sections>);

#[derive(Default)]
struct Sections {
    /// What is said before the pictures, and what after.
    words: BTreeMap<Place, [String; 2]>,
    /// The pictures and the table.
    details: BTreeMap<Place, [String; 2]>,
}

/// One kernel's share of a page, which can be made in another process.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Part {
    standing: Status,
    words: [String; 2],
    details: Option<[String; 2]>,
}

impl Part {
    /// It has pictures if there are options to draw them with.
    pub fn of(kernel: &Kernel, options: Option<&Options>) -> Self {
        let details = options.map(|options| [pictures(kernel, options).concat(), table(kernel)]);
        Part { standing: kernel.standing(), words: [findings(kernel), conclusion(kernel)], details }
    }
}

impl Page {
    fn sections(&self) -> MutexGuard<'_, Sections> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, position: [usize; 2], kernel: &Kernel, options: &Options) {
        let place = (Reverse(kernel.standing()), position);
        let wanted = self.sections().details.keys().nth(MOST_IN_DETAIL - 1).is_none_or(|last| place < *last);
        self.insert(position, Part::of(kernel, wanted.then_some(options)));
    }

    pub fn insert(&self, position: [usize; 2], Part { standing, words, details }: Part) {
        let (place, mut sections) = ((Reverse(standing), position), self.sections());
        sections.words.insert(place, words);
        sections.details.extend(details.map(|details| (place, details)));
        if sections.details.len() > MOST_IN_DETAIL {
            sections.details.pop_last();
        }
    }

    /// The whole page. `errors` are the messages about files that could not be checked.
    pub fn finish(self, errors: &[String]) -> String {
        let Sections { words, mut details } = std::mem::take(&mut *self.sections());
        let counts = text::tally(words.keys().map(|place| place.0.0));
        let bad = (!errors.is_empty()).then(|| format!("{} not checked", errors.len()));
        let title =
            format!("gridproof: {}", Some(counts).filter(|it| !it.is_empty()).into_iter().chain(bad).join(", "));
        let mut html = format!(
            "<!DOCTYPE html><!-- {MARK} -->\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width\">\n<title>{title}</title>\n\
             <style>\n{}</style>\n</head>\n<body>\n<div class=\"gridproof\">\n<h1>{title}</h1>\n",
            include_str!("style.css")
        );
        if words.len() > MOST_IN_DETAIL {
            html += &format!("<p>Only the first {MOST_IN_DETAIL} kernels have pictures.</p>\n");
        }
        html.extend(errors.iter().map(|error| pre("refuted", error)));
        for (place, [findings, conclusion]) in words {
            let [pictures, table] = details.remove(&place).unwrap_or_default();
            html += &format!("<section>\n{findings}{pictures}{conclusion}{table}</section>\n");
        }
        html + "</div>\n</body>\n</html>\n"
    }
}

fn findings(kernel: &Kernel) -> String {
    let heading = format!("<h2>{}: {}</h2>\n", escape(&printable(&kernel.spec.name)), badge(kernel.standing()));
    let diagnostics = kernel.checks.iter().enumerate().filter_map(|(at, check)| {
        Some(pre(check.verdict.status().name(), &Style::Plain.render(text::diagnostic(kernel, at, false)?)))
    });
    std::iter::once(heading).chain(diagnostics).collect()
}

fn conclusion(kernel: &Kernel) -> String {
    let advice = Some(advice::text(kernel, Style::Plain)).filter(|text| !text.is_empty());
    advice.map(|text| pre("advice", &text)).unwrap_or_default()
        + &pre("summary", &summary::of_kernel(kernel, Style::Plain))
}

/// The subjects of the findings or, if there are none, the outputs.
fn pictures(kernel: &Kernel, options: &Options) -> Vec<String> {
    let spec = &kernel.spec;
    let refuted = kernel.checks.iter().filter_map(|check| Some((check, check.verdict.replayable()?)));
    let mut scenes: Vec<(Subject, &Instance, Vec<&Check>)> = Vec::new();
    for (check, found) in refuted.clone().filter(|(check, _)| {
        matches!((Judge::of(check.rule.id), check.subject), (Judge::Blocks(_), Subject::Operand(_)))
    }) {
        match scenes.iter_mut().find(|scene| (scene.0, scene.1) == (check.subject, &found.instance)) {
            Some(scene) => scene.2.push(check),
            None => scenes.push((check.subject, &found.instance, vec![check])),
        }
    }
    let outputs = spec.operands.iter().positions(|operand| operand.is_pipelined_output()).map(Subject::Operand);
    let outputs = outputs.filter(|&subject| spec.doubt(subject).is_none()).collect_vec();
    let quick = Options { effort: Effort::Quick, ..options.clone() };
    let example =
        (scenes.is_empty() && !outputs.is_empty()).then(|| check::smallest_instance(spec, &quick).ok()?.ok()).flatten();
    scenes.extend(example.iter().flat_map(|instance| outputs.iter().map(move |&subject| (subject, instance, vec![]))));
    let blocks = scenes
        .iter()
        .map(|(subject, instance, checks)| blocks::draw(&Scene::new(&World::new(spec, instance), *subject, checks)));
    let slices = refuted.filter_map(|(check, found)| slice::draw(spec, check, found));
    let executed = kernel.checks.iter().filter_map(|check| {
        let Kernel { spec, checks, .. } = check.verdict.executed()?.miniature(&spec.label(check.subject).name)?;
        slice::draw(&spec, &checks[0], checks[0].verdict.counterexample()?)
    });
    let contents = kernel
        .checks
        .iter()
        .filter_map(|check| elements::draw(&spec.label(check.subject).name, &check.verdict.executed()?.cause));
    let timelines =
        kernel.checks.iter().filter_map(|check| check.verdict.executed()?.cause.order().map(timeline::draw));
    timelines.chain(slices).chain(executed).chain(contents).chain(blocks).take(MOST_PICTURES).collect()
}

fn table(kernel: &Kernel) -> String {
    let rows = kernel.checks.iter().map(|check| {
        let how = match &check.verdict {
            Verdict::Proved(method) => method.name(),
            Verdict::Refuted(found) => found.method.name(),
            Verdict::Unknown(_) => "",
            Verdict::Waived(reason) => phrases::waiver(&kernel.spec, check.rule.id, *reason),
        };
        let subject = escape(&printable(&kernel.spec.label(check.subject).name));
        format!(
            "<tr><td>{}</td><td>{subject}</td><td>{}</td><td>{how}</td></tr>\n",
            check.rule.id,
            badge(check.verdict.status())
        )
    });
    format!(
        "<details><summary>Every check</summary>\n<table>\n\
         <tr><th>Rule</th><th>Subject</th><th>Verdict</th><th>How</th></tr>\n{}</table>\n</details>\n",
        rows.format("")
    )
}

fn badge(status: Status) -> String {
    format!("<b class=\"{0}\">{0}</b>", status.name())
}

fn pre(class: &str, text: &str) -> String {
    format!("<pre class=\"{class}\">{}</pre>\n", escape(text.trim_end()))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
