//! Fixes, conditions and further failing steps, in words.

use itertools::Itertools;
use similar::TextDiff;

use super::snippet::{Style, printable};
use gridproof::check::{Failing, Fix, Kernel};
use gridproof::reference::tuple;
use gridproof::spec::{Origin, Spec};

/// A changed line longer than this is shown from just before its change.
const LONGEST_LINE: usize = 200;

/// What `patch -p0` takes.
pub fn patch(spec: &Spec, fix: &Fix) -> String {
    // Under its own name, a program would be patched with lines that it does not have.
    let path = printable(&spec.source.path) + if spec.source.derived { ".flattened" } else { "" };
    TextDiff::from_lines(&spec.source.text, &fix.text).unified_diff().header(&path, &path).to_string()
}

/// The fix and the condition, each followed by an empty line.
pub fn text(kernel: &Kernel, style: Style) -> String {
    let (spec, advice, mut text) = (&kernel.spec, &kernel.advice, String::new());
    let extracted = spec.is_extracted();
    if let Some(fix) = &advice.fix {
        let proved = if extracted { "the extracted spec is proved" } else { "the spec is proved" };
        text += &format!("{}: {proved} after this change\n", style.paint(2, "fix"));
        for repair in &fix.repairs {
            let effect = repair.change.map(|change| format!("this changes what the kernel computes: {change}"));
            let effect = effect.unwrap_or("each step does the same work as before".into());
            text += &format!("  * {}\n    {effect}\n", printable(&repair.action));
        }
        text += &(changed_lines(spec, fix, style) + "\n");
    }
    if let Some(condition) = &advice.condition {
        let rules = condition.checks.iter().map(|&at| kernel.checks[at].rule.id).unique().join(", ");
        let proved = match condition.checks.len() {
            _ if condition.complete => "every check is".to_owned(),
            1 => format!("1 more check ({rules}) is"),
            count => format!("{count} more checks ({rules}) are"),
        };
        let list = condition.statements.iter().map(|each| serde_json::Value::from(each.as_str())).join(", ");
        let is_python = spec.label.origin.as_ref().map_or(extracted, |origin| origin.file != spec.source.path);
        let place = if is_python { "pass it to `gridproof.check`" } else { "add it to `assume`" };
        let heading = style.paint(2, "safe when");
        text += &format!("{heading}: {proved} proved with this condition; if it always holds, {place}\n");
        text += &format!("  assume = [{}]\n\n", printable(&list));
    }
    text
}

fn changed_lines(spec: &Spec, fix: &Fix, style: Style) -> String {
    let (diff, mut text) = (TextDiff::from_lines(&spec.source.text, &fix.text), String::new());
    for op in diff.ops().iter().filter(|op| op.tag() != similar::DiffTag::Equal) {
        let (old, new) = (&diff.old_slices()[op.old_range()], &diff.new_slices()[op.new_range()]);
        let same = old.iter().zip(new).map(|(a, b)| a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count()).min();
        let before = diff.old_slices()[..op.old_range().start].iter().map(|line| line.len()).sum();
        let (file, line) =
            origin_at(spec, before).map_or((&spec.source.path, op.old_range().start + 1), |it| (&it.file, it.line));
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
