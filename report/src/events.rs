//! The events that show a broken order rule, in words.

use itertools::Itertools;

use super::phrases::{SHOWN_WIDTH, shorten};
use super::printable;
use gridproof::check::Counterexample;
use gridproof::reference::order::{Event, Finding};
use gridproof::reference::tuple;

pub fn finding(found: &Counterexample) -> Option<&Finding> {
    found.executed.as_ref()?.cause.order()
}

/// Who does it, if the kernel has only one thread too.
pub fn actor(event: &Event) -> &str {
    if event.thread.is_empty() { "the kernel" } else { &event.thread }
}

/// "at step (1,) with i = 2", or as much of it as there is to say.
pub fn moment(event: &Event) -> String {
    let step = (!event.step.is_empty()).then(|| format!("at step {}", tuple(&event.step)));
    let loops = event.loops.iter().map(|(name, value)| format!("{name} = {value}")).join(", ");
    step.into_iter().chain((!loops.is_empty()).then(|| format!("with {loops}"))).join(" ")
}

pub fn sentence(event: &Event) -> String {
    let when = Some(moment(event)).filter(|when| !when.is_empty()).map(|when| format!(", {when}"));
    format!("{} {}{}", actor(event), event.text, when.unwrap_or_default())
}

/// "kernel.py:41: copy.start()". The excerpt above the list has the whole path.
pub fn line(event: &Event) -> Option<String> {
    let origin = event.origin.as_ref()?;
    let file = origin.file.rsplit(['/', '\\']).next().unwrap_or_default();
    Some(format!("{file}:{}: {}", origin.line, shorten(&origin.text, SHOWN_WIDTH)))
}

/// A numbered list, with each event's line under it.
pub fn listing(finding: &Finding) -> String {
    let width = finding.events.len().to_string().len();
    let items = finding.events.iter().enumerate().map(|(at, event)| {
        let remark = match (event.is_at_fault, &event.in_flight) {
            (true, _) => "  <- the fault",
            (false, Some(_)) => "  (still in flight)",
            (false, None) => "",
        };
        let line = line(event).map(|line| format!("\n{:width$}    {}", "", printable(&line)));
        format!("{:width$}. {}{remark}{}", at + 1, printable(&sentence(event)), line.unwrap_or_default())
    });
    std::iter::once("in this order:".to_owned()).chain(items).join("\n")
}
