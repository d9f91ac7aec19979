//! The report for people.

use annotate_snippets::{Group, Level};
use itertools::Itertools;

pub use super::phrases::tally;
use super::phrases::{SHOWN_WIDTH, entries, painted, shorten};
use super::snippet::{self, Excerpt, Style, printable};
use super::{advice, events, extent, map, summary};
use gridproof::check::{Check, Counterexample, Kernel, Status, Verdict};
use gridproof::reference::judges::memory::{Tenant, amount};
use gridproof::reference::{World, tuple};
use gridproof::spec::{Error, Instance, Source, Span, Spec, Subject};

const LISTED_BUFFERS: usize = 4;

/// Why a file could not be checked. `source` is absent if it could not even be read.
pub fn input_error(path: &str, source: Option<&Source>, error: &Error, style: Style) -> String {
    let message = shorten(&printable(&error.message), 3 * SHOWN_WIDTH);
    let group = match (source, error.span) {
        (Some(source), Some(span)) => Level::ERROR.primary_title(message).element(snippet::of_spec(source, span, "")),
        _ => Group::with_title(Level::ERROR.primary_title(format!("{}: {message}", printable(path)))),
    };
    style.render(group.elements(error.help.as_deref().map(snippet::help)))
}

/// Each finding and each unknown, then what was proved and for what.
pub fn kernel(kernel: &Kernel, style: Style) -> String {
    let diagnostics = (0..kernel.checks.len()).filter_map(|at| diagnostic(kernel, at, true));
    let closing = [advice::text(kernel, style), summary::of_kernel(kernel, style)];
    diagnostics.map(|group| style.render(group) + "\n").chain(closing).collect()
}

/// The findings of a random search, which proves nothing about the other checks.
pub fn searched(kernel: &Kernel, style: Style) -> String {
    let refuted = kernel.checks.iter().positions(|check| check.verdict.status() == Status::Refuted);
    let name = printable(&kernel.spec.name);
    let open = kernel.checks.iter().filter_map(|check| {
        if let Verdict::Unknown(reason) = &check.verdict { Some(printable(&reason.text)) } else { None }
    });
    let mut text: String =
        refuted.filter_map(|at| diagnostic(kernel, at, true)).map(|group| style.render(group) + "\n").collect();
    text += &format!("{name}: {}\n", painted(kernel.status().max(Status::Unknown), style));
    text.extend(
        open.sorted()
            .dedup_with_count()
            .map(|(count, reason)| format!("  {count} of {} checks: {reason}\n", kernel.checks.len())),
    );
    text
}

fn excerpt<'a>(kernel: &'a Kernel, check: &'a Check, span: Span, label: &str) -> Excerpt<'a> {
    match kernel.origin(check) {
        Some(origin) => snippet::of_python(origin, label),
        None => snippet::of_spec(&kernel.spec.source, span, label),
    }
}

/// What there is to say about the check at this position, unless it is proved or waived.
pub(super) fn diagnostic(kernel: &Kernel, at: usize, with_map: bool) -> Option<Group<'_>> {
    let (spec, check) = (&kernel.spec, &kernel.checks[at]);
    let label = spec.label(check.subject);
    match &check.verdict {
        Verdict::Proved(_) | Verdict::Waived(_) => None,
        Verdict::Unknown(reason) if reason.internal => {
            let title = format!("gridproof failed on `{}`, so it is not checked", printable(&label.name));
            let title = Level::ERROR.with_name("internal error").primary_title(title);
            Some(title.element(excerpt(kernel, check, label.span, "")).element(snippet::note(reason.to_string())))
        }
        Verdict::Unknown(reason) => {
            let title = format!("could not decide this for `{}`", printable(&label.name));
            let title = Level::WARNING.with_name("unknown").primary_title(title).id(check.rule.id.name());
            Some(title.element(excerpt(kernel, check, label.span, "")).element(snippet::note(reason.to_string())))
        }
        Verdict::Refuted(found) => {
            let title = Level::ERROR.primary_title(printable(&found.fault.message)).id(check.rule.id.name());
            let group = title.element(excerpt(kernel, check, found.fault.span, &found.fault.label));
            let failing = kernel.advice.failing.get(&at).filter(|_| !spec.grid.is_empty()).map(advice::failing);
            let shown = events::finding(found).map(events::listing);
            let shown = shown.or_else(|| with_map.then(|| map::of_grid(spec, check, found)).flatten());
            let drawn = failing.into_iter().chain(shown);
            let read = found.executed.as_ref().and_then(|run| run.came_from.as_ref());
            let read = read.and_then(|(name, origin)| Some((name, origin.as_ref()?)));
            let read = read.filter(|(_, origin)| Some(*origin) != kernel.origin(check));
            let remedies = kernel.advice.remedies.get(&at).into_iter().flatten();
            let remedies = remedies.map(|remedy| format!("proved to mend it: {remedy}")).collect_vec();
            let help = if remedies.is_empty() { vec![check.rule.help_on(spec.target).to_owned()] } else { remedies };
            Some(
                group
                    .elements(
                        read.map(|(name, at)| {
                            snippet::of_python(at, &format!("the garbage is read from `{name}` here"))
                        }),
                    )
                    .elements(notes(spec, check.subject, found).into_iter().map(snippet::note))
                    .elements(drawn.map(|lines| Level::NOTE.message(lines)))
                    .elements(help.iter().map(|help| snippet::help(help))),
            )
        }
    }
}

pub(super) fn notes(spec: &Spec, subject: Subject, found: &Counterexample) -> Vec<String> {
    let mut notes = Vec::new();
    // The spec of a kernel from Python is in gridproof's notation, with names that the author never wrote.
    let is_a_site_of_a_program = matches!(subject, Subject::Site(_) | Subject::Operand(_)) && !spec.is_from_python();
    if is_a_site_of_a_program && spec.label(subject).origin.is_some() && found.executed.is_none() {
        notes.push(format!(
            "the expression is `{}`",
            shorten(spec.source.slice(found.fault.span).trim_matches('"'), SHOWN_WIDTH)
        ));
    }
    let (largest, others) = found.fault.tenants.split_at(found.fault.tenants.len().min(LISTED_BUFFERS));
    notes.extend(largest.iter().map(tenant));
    let rest = amount(others.iter().map(|it| it.bytes).sum());
    notes.extend((!others.is_empty()).then(|| format!("{rest} in {} smaller buffers", others.len())));
    // The entries of a table have no bearing on the room that it takes.
    let has_ranges = spec.params.iter().any(|param| param.min < param.max);
    notes.extend(inputs(spec, found).take(if largest.is_empty() { usize::MAX } else { has_ranges.into() }));
    notes.extend((!found.earliest).then(|| "an earlier step may fail too".to_owned()));
    notes
}

fn tenant(it: &Tenant) -> String {
    let copies = if it.copies > 1 { format!("{} copies of ", it.copies) } else { String::new() };
    let padding = if it.padding > 0 { format!(", of which {} is padding", amount(it.padding)) } else { String::new() };
    format!("{} in `{}`: {copies}{} {}{padding}", amount(it.bytes), it.name, it.dtype.name, tuple(&it.shape))
}

/// "with N = 4", and the same for each unknown table.
pub(super) fn inputs(spec: &Spec, found: &Counterexample) -> impl Iterator<Item = String> {
    let (spec, chosen) = found.inputs(spec);
    instance(spec, chosen).into_iter().map(|chosen| format!("with {chosen}"))
}

/// What an instance chose: its ranged parameters on one line, and each unknown table on another.
pub fn instance(spec: &Spec, instance: &Instance) -> Vec<String> {
    let ranged = spec.params.iter().zip(&instance.params).filter(|(param, _)| param.min < param.max);
    let params = ranged.map(|(param, value)| format!("{} = {value}", extent::own_name(spec, &param.name))).join(", ");
    let shapes = World::new(spec, instance).table_shapes;
    let unknown = spec.tables.iter().zip(&instance.tables).zip(shapes).filter(|((table, _), _)| table.is_free());
    let tables = unknown.map(|((table, values), shape)| {
        let flattened = if shape.len() > 1 { format!(" (shape {}, flattened)", tuple(shape)) } else { String::new() };
        format!("{} = [{}]{flattened}", table.name, entries(values))
    });
    Some(params).filter(|params| !params.is_empty()).into_iter().chain(tables).collect()
}
