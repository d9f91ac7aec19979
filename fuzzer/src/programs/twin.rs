//! Twins of a program: the same statements, with one definite choice for all that the executor does not follow.
//!
//! The executor says little about a run that meets garbage, `unknown`, `wide` or `opaque`, or whose values depend on a
//! schedule. A proof must hold whatever those give, and so must a refutation. So both can be tested on a twin, in which:
//!
//! - such values come from a variable `twin`, the state of a random number generator;
//! - threads run one after another, and copies land as early, or as late, as they can;
//! - one core runs every step, or a second one takes over with garbage in its memory.
//!
//! A twin has a few more lines at the top. Every other line keeps its place, so statements can be matched by number.

use gridproof::spec::program::StatementId;
use gridproof::spec::syntax::{Ast, Kind, Line};
use gridproof::spec::{Program, to_toml};
use itertools::Itertools;
use serde_json::Value;

use super::runs;
use crate::document::{self, Keys};

const SALTS: [i32; 3] = [0x1234_5679, 0x7654_3211, 0x0bad_5eed];
/// What stands for any integer. Faults are near the ends of short arrays, and loops must stay short.
const ANY: (i128, i128) = (-3, 9);

pub struct Twin {
    pub program: Program,
    /// How many statements were put at the top.
    added: usize,
}

impl Twin {
    /// The program's statement that this one stands for.
    pub fn original(&self, statement: StatementId) -> Option<StatementId> {
        statement.0.checked_sub(self.added).map(StatementId)
    }
}

/// There are none if the program is written in a way that this module does not rewrite.
pub fn twins(text: &str) -> Vec<Twin> {
    let Some(keys) = document::keys(text) else { return vec![] };
    SALTS.iter().filter_map(|&salt| twin(keys.clone(), salt, salt != SALTS[0])).collect()
}

fn twin(mut keys: Keys, salt: i32, two_cores: bool) -> Option<Twin> {
    let rank = keys.get("grid").and_then(Value::as_array).map_or(0, Vec::len);
    let steps = (0..rank).map(|axis| format!(" ^ program_id({axis}) * {}", 40_503_001 + 7_654_321 * axis)).join("");
    let mut lines = vec![format!("twin = {salt}{steps}")];
    let body = keys.get("body")?.as_str()?.to_owned();
    let rows = integer_rows(&keys);
    if let Some(Value::Array(semantics)) = keys.shift_remove("dimension_semantics").filter(|_| two_cores) {
        lines.extend(second_core(&semantics, &rows, &body, salt).into_iter().flatten());
    }
    keys.insert("name".into(), runs::SCHEDULES[usize::from(salt != SALTS[1])].0.into());
    let added = lines.len();
    lines.extend(resolved(&body, &rows));
    keys.insert("body".into(), (lines.join("\n") + "\n").into());
    for (at, entry) in keys.get_mut("refs").and_then(Value::as_array_mut).into_iter().flatten().enumerate() {
        if rows.contains(entry) && matches!(contents(entry), "garbage" | "given") {
            let state = format!("((twin_lane + {}) * {salt})", at + 1);
            entry["contents"] = format!("lambda twin_lane: {}", within(&state, ANY)).into();
        }
    }
    Some(Twin { program: runs::load(&to_toml(&keys)).ok()?, added })
}

/// The entries of `refs` that are int32 arrays with one axis.
fn integer_rows(keys: &Keys) -> Vec<Value> {
    let is_row =
        |entry: &&Value| entry["dtype"] == "int32" && entry["shape"].as_array().is_some_and(|it| it.len() == 1);
    keys.get("refs").and_then(Value::as_array).into_iter().flatten().filter(is_row).cloned().collect()
}

fn contents(entry: &Value) -> &str {
    entry["contents"].as_str().unwrap_or("garbage")
}

/// Lines that put garbage in SMEM where a second core starts. `None` if that is not what it would find there.
fn second_core(semantics: &[Value], rows: &[Value], body: &str, salt: i32) -> Option<Vec<String>> {
    let parallel = semantics.iter().positions(|it| it == "parallel").collect_vec();
    let split = *parallel.get(salt.count_ones() as usize % parallel.len().max(1))?;
    let first_step = (0..semantics.len()).map(|axis| format!("program_id({axis}) == {}", u8::from(axis == split)));
    let mut lines = vec![format!("if {}:", { first_step }.join(" and ")), "    pass".into()];
    for row in rows.iter().filter(|row| row["space"] == "smem") {
        let name = row["name"].as_str()?;
        if !body.contains(&format!("scope {name}:")) {
            lines.push((contents(row) == "garbage").then(|| format!("    {name}[...] = {}", within("twin", ANY)))?);
        }
    }
    Some(lines)
}

fn resolved(body: &str, rows: &[Value]) -> Vec<String> {
    let is_row = |ast: &Ast| rows.iter().any(|row| row["name"] == ast.to_string());
    // The indentation and the counter of the pipeline around this line. Its body cannot assign `twin`.
    let mut pipeline: Option<(usize, String)> = None;
    let lines = body.lines().map(|line| {
        let (indent, code) = document::indented(line);
        pipeline = pipeline.take().filter(|(depth, _)| *depth < indent.len() || code.is_empty());
        let state = pipeline.as_ref().map_or("twin".into(), |(_, counter)| format!("(twin + {counter} * 87654321)"));
        let changed = document::parse_line(code).and_then(|line| match line {
            Line::For { counters, .. } if code.contains(" in pipeline(") => {
                pipeline = pipeline.take().or(counters.first().map(|counter| (indent.len(), counter.text.clone())));
                None
            }
            Line::For { .. } if code.contains(" in threads(") => Some(code.replace(" in threads(", " in range(")),
            Line::Assign { targets, values } => unknown(&targets[0], &values[0], &state, pipeline.is_none()),
            Line::Call(Ast { kind: Kind::Call { function, args, .. }, .. }) => match (&*function.text, &args[..]) {
                ("opaque", [_, to]) if is_row(to) => Some(format!("{to}[...] = {}", within(&state, ANY))),
                _ => None,
            },
            _ => None,
        });
        let code = changed.unwrap_or_else(|| code.replace("else wide", &format!("else {}", within(&state, ANY))));
        format!("{indent}{code}")
    });
    lines.collect()
}

fn within(state: &str, (low, high): (i128, i128)) -> String {
    format!("(({state} >> 12) % {} + {low})", (high - low + 1).min(1 << 19))
}

/// What takes the place of `target = unknown(...)`. With `advance`, the next one gets another value.
fn unknown(target: &Ast, call: &Ast, state: &str, advance: bool) -> Option<String> {
    let Kind::Call { function, args, keywords } = &call.kind else { return None };
    if function.text != "unknown" || args.len() != 1 {
        return None;
    }
    let keyword = |name: &str| keywords.iter().find(|(key, _)| key.text == name).map(|(_, value)| value);
    let bound = |name| keyword(name).map(|value| value.to_string().parse::<i128>()).transpose().ok();
    let range = match (bound("low")?, bound("high")?) {
        (None, None) => ANY,
        (Some(end), None) | (None, Some(end)) => (end, end),
        (Some(low), Some(high)) => (low, high),
    };
    match keyword("shape") {
        None if advance => Some(format!("{target}, twin = {}, twin * 1103515245 + 12345", within(state, range))),
        None => Some(format!("{target} = {}", within(state, range))),
        Some(shape @ Ast { kind: Kind::List(sizes), .. }) if sizes.len() == 1 => {
            let element = within(&format!("({state} * (twin_lane * 2 + 3))"), range);
            Some(format!("{target} = integers({shape}, lambda twin_lane: {element})"))
        }
        Some(_) => None,
    }
}
