//! Short pieces of text that several reports share.

use gridproof::check::Status;
use gridproof::spec::{RuleId, Spec, Waiver};
use itertools::Itertools;

use super::snippet::Style;

const SHOWN_ENTRIES: usize = 16;
pub(super) const SHOWN_WIDTH: usize = 100;

/// A long table is shown by its runs of equal values, so that the one odd entry is not lost.
pub(super) fn entries(values: &[i32]) -> String {
    if values.len() <= SHOWN_ENTRIES {
        return values.iter().join(", ");
    }
    let runs = values
        .iter()
        .dedup_with_count()
        .map(|(count, value)| if count > 1 { format!("{value} (x{count})") } else { value.to_string() });
    let runs: Vec<String> = runs.take(SHOWN_ENTRIES + 1).collect();
    let more = if runs.len() > SHOWN_ENTRIES { ", ..." } else { "" };
    runs.iter().take(SHOWN_ENTRIES).join(", ") + more
}

pub(super) fn shorten(text: &str, width: usize) -> String {
    let text = text.split_whitespace().join(" ");
    text.char_indices().nth(width).map_or_else(|| text.clone(), |(at, _)| format!("{}...", &text[..at]))
}

pub fn painted(status: Status, style: Style) -> String {
    let colour = match status {
        Status::Refuted => 1,
        Status::Unknown => 3,
        Status::Proved | Status::Waived => 2,
    };
    style.paint(colour, status.name())
}

/// "2 proved, 1 refuted".
pub fn tally(statuses: impl Iterator<Item = Status>) -> String {
    let counts = statuses.counts_by(Status::name);
    let order = [Status::Proved, Status::Refuted, Status::Unknown, Status::Waived];
    order.iter().filter_map(|status| Some(format!("{} {}", counts.get(status.name())?, status.name()))).join(", ")
}

/// Why a check is waived. Whoever checks Python has written no spec.
pub fn waiver(spec: &Spec, rule: RuleId, waiver: Waiver) -> &'static str {
    match waiver {
        Waiver::BySpec if spec.is_from_python() && spec.label.allows(rule) => "it is allowed for this kernel",
        Waiver::BySpec if spec.is_from_python() => "a comment allows it, or no result depends on it",
        _ => waiver.text(),
    }
}
