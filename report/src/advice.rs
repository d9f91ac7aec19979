//! Fixes, conditions and further failing steps, in words.

use itertools::Itertools;
use similar::TextDiff;

use super::snippet::{Style, printable};
use gridproof::check::{Failing, Fix, Kernel, Patch};
use gridproof::reference::tuple;
use gridproof::spec::{Origin, Spec};

/// A changed line longer than this is shown from just before its change.
const LONGEST_LINE: usize = 200;

/// What `patch -p0` takes. It is empty if the fix is only in words.
pub fn patch(fix: &Fix) -> String {
    let diffs = fix.patches.iter().map(|Patch { path, before, after }| {
        TextDiff::from_lines(before, after).unified_diff().header(&printable(path), &printable(path)).to_string()
    });
    diffs.collect()
}

/// The fix and the condition, each followed by an empty line.
pub fn text(kernel: &Kernel, style: Style) -> String {
    let (spec, advice, mut text) = (&kernel.spec, &kernel.advice, String::new());
    let extracted = spec.is_extracted();
    if let Some(fix) = &advice.fix {
        let proved = if extracted { "the kernel is proved" } else { "the spec is proved" };
        text += &format!("{}: {proved} after this change\n", style.paint(2, "fix"));
        for repair in &fix.repairs {
            let effect = repair.change.map(|change| format!("this changes what the kernel computes: {change}"));
            let effect = effect.unwrap_or("each step does the same work as before".into());
            let at = repair.at.as_ref().filter(|_| fix.patches.is_empty());
            let place = at.map(|at| format!("at {}:{}, ", at.file, at.line)).unwrap_or_default();
            text += &format!("  * {}\n    {effect}\n", printable(&(place + &repair.action)));
        }
        text.extend(fix.patches.iter().map(|patch| changed_lines(spec, patch, style)));
        text += "\n";
    }
    if let Some(condition) = &advice.condition {
        let rules = condition.checks.iter().map(|&at| kernel.checks[at].rule.id).unique().join(", ");
        let proved = match condition.checks.len() {
            _ if condition.complete => "every check is".to_owned(),
            1 => format!("1 more check ({rules}) is"),
            count => format!("{count} more checks ({rules}) are"),
        };
        let list = condition.statements.iter().map(|each| serde_json::Value::from(each.as_str())).join(", ");
        let place = if spec.is_from_python() { "pass it to `gridproof.check`" } else { "add it to `assume`" };
        let heading = style.paint(2, "safe when");
        text += &format!("{heading}: {proved} proved with this condition; if it always holds, {place}\n");
        text += &format!("  assume = [{}]\n\n", printable(&list));
    }
    text
}

fn changed_lines(spec: &Spec, patch: &Patch, style: Style) -> String {
    let (diff, mut text) = (TextDiff::from_lines(&patch.before, &patch.after), String::new());
    for op in diff.ops().iter().filter(|op| op.tag() != similar::DiffTag::Equal) {
        let (old, new) = (&diff.old_slices()[op.old_range()], &diff.new_slices()[op.new_range()]);
        let same = old.iter().zip(new).map(|(a, b)| a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count()).min();
        let before = diff.old_slices()[..op.old_range().start].iter().map(|line| line.len()).sum();
        let origin = origin_at(spec, before).filter(|_| patch.before == spec.source.text);
        let (file, line) = origin.map_or((&patch.path, op.old_range().start + 1), |it| (&it.file, it.line));
        text += &format!("  @@ {}:{line}\n", printable(file));
        for (sign, colour, lines) in [('-', 1, old), ('+', 2, new)] {
            for line in lines.iter().map(|line| line.trim_end().replace('\t', " ")) {
                let skipped = if line.len() > LONGEST_LINE { same.unwrap_or(0).saturating_sub(40) } else { 0 };
                let shown: String = line.chars().skip(skipped).take(LONGEST_LINE).collect();
                let [before, after] = [skipped > 0, !line.ends_with(&shown)].map(|cut| if cut { "..." } else { "" });
                text += &format!("  {}\n", style.paint(colour, &format!("{sign}{before}{}{after}", printable(&shown))));
            }
        }
    }
    text
}

/// The line of Python that an extracted spec's text at this offset came from.
fn origin_at(spec: &Spec, offset: usize) -> Option<&Origin> {
    let labels = spec.subjects().map(|subject| spec.label(subject)).filter(|label| label.span.start as usize <= offset);
    labels.max_by_key(|label| label.span.start).and_then(|label| label.origin.as_ref()).or(spec.label.origin.as_ref())
}

/// "the first 3 failing steps: (1, 0), (1, 1), (1, 2)".
pub fn failing(failing: &Failing) -> String {
    let (count, what) = (failing.places.len(), if failing.blocks { "unwritten block" } else { "failing step" });
    let heading = match (failing.more, count) {
        (Some(false), 1) => format!("the only {what}"),
        (Some(false), 2) => format!("both {what}s"),
        (Some(false), _) => format!("all {count} {what}s"),
        (_, 1) => format!("the first {what}"),
        _ => format!("the first {count} {what}s"),
    };
    // Lines break between steps, and not inside one.
    let places = failing.places.iter().map(|place| tuple(place).replace(' ', "_")).join(", ");
    let rest = if failing.more.is_none() { "; the search stopped there" } else { "" };
    textwrap::fill(&format!("{heading}: {places}{rest}"), 100).replace('_', " ")
}
