//! The report as SARIF 2.1.0, which code-scanning services and editors read.

use std::path::Path;

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};
use similar::{DiffTag, TextDiff};

use super::json::{Fragment, Location, fragment, location};
use super::{advice, events, text};
use gridproof::check::{Fix, Kernel, Patch, Verdict};
use gridproof::reference::order::Finding;
use gridproof::rules;
use gridproof::spec::{Error, RuleId, Source};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

#[derive(Serialize)]
struct Log<'a> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [Run<'a>; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run<'a> {
    tool: Value,
    column_kind: &'static str,
    invocations: [Value; 1],
    results: &'a [Fragment],
}

pub fn report(results: &[Fragment], errors: &[Fragment]) -> String {
    let rules = rules::ALL.iter().map(|rule| {
        json!({
            "id": rule.id.name(),
            "shortDescription": { "text": super::explain::first_sentence(rule.finds) },
            "fullDescription": { "text": format!("{} {}", rule.finds, rule.why) },
            "help": { "text": rule.help, "markdown": super::explain::rule(rule) },
        })
    });
    let run = Run {
        tool: json!({ "driver": { "name": "gridproof", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect_vec() } }),
        column_kind: "unicodeCodePoints",
        invocations: [json!({ "executionSuccessful": errors.is_empty(), "toolExecutionNotifications": errors })],
        results,
    };
    fragment(&Log { schema: SCHEMA, version: "2.1.0", runs: [run] }).get().to_owned()
}

pub fn input_error(path: &str, source: Option<&Source>, error: &Error) -> Fragment {
    let (line, column) = source.zip(error.span).map_or((1, 1), |(source, span)| source.position(span));
    let locations = [place(&Location { file: path, line, column })];
    fragment(&json!({ "level": "error", "message": { "text": error.message }, "locations": locations }))
}

/// An error for each refuted check, and a warning for each unknown one.
pub fn results(kernel: &Kernel) -> Vec<Fragment> {
    let (spec, advice) = (&kernel.spec, &kernel.advice);
    let results = kernel.checks.iter().enumerate().filter_map(|(at, check)| {
        let (level, mut lines) = match &check.verdict {
            Verdict::Proved(_) | Verdict::Waived(_) => return None,
            Verdict::Unknown(reason) => {
                let level = if reason.internal { "error" } else { "warning" };
                (level, vec![format!("could not decide this for `{}`: {reason}", spec.label(check.subject).name)])
            }
            Verdict::Refuted(found) => {
                let own = [found.fault.message.clone(), found.fault.label.clone()];
                ("error", own.into_iter().chain(text::notes(spec, check.subject, found)).collect())
            }
        };
        lines.extend(advice.failing.get(&at).map(advice::failing));
        lines.extend(
            advice.remedies.get(&at).into_iter().flatten().map(|remedy| format!("proved to mend it: {remedy}")),
        );
        lines.extend(advice.fix.iter().map(|fix| format!("proved fix: {}", actions(fix))));
        lines.extend(advice.condition_for(at).map(|condition| format!("safe when: {}", condition.join(" and "))));
        let mut result = json!({
            "ruleId": check.rule.id.name(),
            "ruleIndex": RuleId::names().position(|id| id == check.rule.id.name()),
            "level": level,
            "message": { "text": lines.iter().filter(|line| !line.is_empty()).join("\n") },
            "locations": [place(&location(kernel, check)?)],
        });
        result["locations"][0]["logicalLocations"] = json!([{ "name": spec.name, "kind": "function" }]);
        let steps = check.verdict.counterexample().and_then(events::finding).map(schedule).unwrap_or_default();
        if !steps.is_empty() {
            let related = steps.iter().enumerate().map(|(id, step)| {
                json!({ "id": id, "physicalLocation": step["physicalLocation"], "message": step["message"] })
            });
            result["relatedLocations"] = related.collect();
            let flow = steps.iter().map(|step| json!({ "location": step })).collect_vec();
            result["codeFlows"] = json!([{ "threadFlows": [{ "locations": flow }] }]);
        }
        // A flattened spec is in no file that an editor could change.
        let is_a_file = |patch: &Patch| !spec.source.derived || patch.before != spec.source.text;
        if let Some(fix) = advice.fix.as_ref().filter(|fix| fix.patches.iter().any(is_a_file)) {
            let changes = fix.patches.iter().map(edits).collect_vec();
            result["fixes"] = json!([{ "description": { "text": actions(fix) }, "artifactChanges": changes }]);
        }
        Some(fragment(&result))
    });
    results.collect()
}

/// The events that have a line, in order.
fn schedule(finding: &Finding) -> Vec<Value> {
    let steps = finding.events.iter().filter_map(|event| {
        let mut step = place(&event.origin.as_ref()?.into());
        step["message"] = json!({ "text": events::sentence(event) });
        Some(step)
    });
    steps.collect()
}

fn actions(fix: &Fix) -> String {
    let changes = fix.repairs.iter().any(|repair| repair.change.is_some());
    fix.repairs.iter().map(|repair| &repair.action).join("; ")
        + if changes { " (this changes what the kernel computes)" } else { "" }
}

fn edits(patch: &Patch) -> Value {
    let diff = TextDiff::from_lines(&patch.before, &patch.after);
    let replacements = diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal).map(|op| {
        let (old, new) = (op.old_range(), diff.new_slices()[op.new_range()].concat());
        // The last line may have no line end, and then no line after it.
        let unended = diff.old_slices()[old.clone()].last().filter(|line| !line.ends_with('\n'));
        let (line, column) = unended.map_or((old.end + 1, 1), |line| (old.end, line.chars().count() + 1));
        json!({
            "deletedRegion": { "startLine": old.start + 1, "startColumn": 1, "endLine": line, "endColumn": column },
            "insertedContent": { "text": new },
        })
    });
    json!({ "artifactLocation": { "uri": uri(&patch.path) }, "replacements": replacements.collect_vec() })
}

fn place(location: &Location) -> Value {
    json!({ "physicalLocation": {
        "artifactLocation": { "uri": uri(location.file) },
        "region": { "startLine": location.line, "startColumn": location.column },
    }})
}

/// Relative to the working directory where possible, since that is how a service finds the file in a repository.
fn uri(path: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let path = [here.as_path(), Path::new(".")]
        .iter()
        .fold(Path::new(path), |path, base| path.strip_prefix(base).unwrap_or(path));
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte);
    let escaped = path
        .to_string_lossy()
        .bytes()
        .map(|b| if plain(b) { char::from(b).into() } else { format!("%{b:02X}") })
        .join("");
    if path.is_absolute() { format!("file://{escaped}") } else { escaped }
}
