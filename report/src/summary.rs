//! The lines that close a kernel's report: what was proved, for what, and what was not.

use itertools::Itertools;

use super::extent;
use super::phrases::{SHOWN_WIDTH, painted, shorten, tally, waiver};
use super::snippet::{Style, printable};
use gridproof::check::{Check, Kernel, Status, Verdict};

pub fn of_kernel(kernel: &Kernel, style: Style) -> String {
    let (spec, name) = (&kernel.spec, printable(&kernel.spec.name));
    let undecided = kernel.undecided.iter().map(|check| {
        let reason = check.verdict.reason().unwrap_or_default();
        (reason, check.rule.id.name().to_owned())
    });
    let undecided = by_reason("undecided", undecided.unique());
    if kernel.checks.is_empty() {
        return format!("{name}: no selected rule applies\n{undecided}");
    }
    let counts = tally(kernel.checks.iter().map(|check| check.verdict.status()));
    let mut text = match kernel.standing() {
        Status::Waived => format!("{name}: nothing was checked ({counts})"),
        _ if kernel.has_internal_error() => format!("{name}: {} ({counts})", style.paint(1, "internal error")),
        status => format!("{name}: {} ({counts})", painted(status, style)),
    };
    text += &not_proved(kernel.undecided_rules());
    text += "\n";

    text += &line("proved", rules(kernel, |check| check.verdict.status() == Status::Proved));
    let reason_of = |check: &Check| match check.verdict {
        Verdict::Waived(reason) => Some(waiver(spec, check.rule.id, reason)),
        _ => None,
    };
    let waived = kernel.checks.iter().filter_map(reason_of).unique().flat_map(|reason| {
        rules(kernel, |check| reason_of(check) == Some(reason)).into_iter().map(move |id| (reason, id))
    });
    text += &by_reason("waived", waived);
    text += &undecided;

    if kernel.checks.iter().any(|check| check.verdict.status() == Status::Proved) {
        let concrete = extent::concrete(spec).into_iter().map(|(name, values)| format!("{name} = {values}"));
        text += &line("for all", extent::ranges(spec));
        text += &line("only for the concrete values", concrete);
        text += &line("assuming", extent::assumptions(spec).iter().map(|each| shorten(each, SHOWN_WIDTH)));
    }
    if let Some(reason) = &spec.remarks.may_not_run {
        text += &line("may not run", [reason.clone()]);
    }
    text.extend(kernel.advice.notes.iter().map(|note| line("note", [note.clone()])));
    text + &line("not examined", Some(extent::unexamined(spec).join("; ")))
}

/// What must follow "proved" while some rules are undecided.
pub fn not_proved<'a>(rules: impl IntoIterator<Item = &'a str>) -> String {
    match rules.into_iter().unique().join(", ") {
        none if none.is_empty() => none,
        rules => format!("; not proved: {rules}"),
    }
}

/// The rules of the chosen checks, with a count for any that has other checks too.
fn rules(kernel: &Kernel, chosen: impl Fn(&Check) -> bool) -> Vec<String> {
    let all = kernel.checks.iter().counts_by(|check| check.rule.id.name());
    let ids = kernel.checks.iter().filter(|check| chosen(check)).map(|check| check.rule.id.name()).collect_vec();
    let own = ids.iter().counts();
    let listed = ids.iter().unique().map(|id| match (own[id], all[id]) {
        (own, all) if own < all => format!("{id} ({own} of {all})"),
        _ => (*id).to_owned(),
    });
    listed.collect()
}

/// A line for each reason, with its rules.
fn by_reason<'a>(heading: &str, rules: impl Iterator<Item = (&'a str, String)>) -> String {
    let rules = rules.collect_vec();
    let lines = rules.iter().map(|(reason, _)| *reason).unique().map(|reason| {
        let own = rules.iter().filter(|(other, _)| *other == reason).map(|(_, id)| id).join(", ");
        line(heading, [format!("{own}, since {reason}")])
    });
    lines.collect()
}

fn line(heading: &str, items: impl IntoIterator<Item = String>) -> String {
    match printable(&items.into_iter().join(", ")) {
        items if items.is_empty() => items,
        items => format!("  {heading}: {items}\n"),
    }
}
