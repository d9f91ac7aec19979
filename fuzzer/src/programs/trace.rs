//! A generated program and what the executor does with it, for `python/tests/oracle/execution.py`.

use gridproof::reference::execute::{Access, Cause, Run};
use gridproof::spec::{Instance, Program};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{generate, runs};
use crate::document::Keys;

/// Program number `index`, with one value for each parameter. Its runs are the last instance that has those values,
/// and the first that faults, if any does.
pub fn nth(seed: u64, index: u64) -> Value {
    let mut drafts = (0..).map(|draw: u64| generate::for_pallas(seed ^ draw << 48, index));
    drafts.find_map(|text| traced(&text)).expect("there is no last draft")
}

/// `None` if a run meets a value that JAX's interpreter would have to make up.
fn traced(text: &str) -> Option<Value> {
    let program = runs::load(text).ok()?;
    // The interpreter shuffles parallel axes, so both sides run the steps in order.
    let mut in_order = program.clone();
    in_order.launch.grid.iter_mut().for_each(|axis| axis.parallel = false);
    let instances = runs::instances(&program).into_iter();
    let all = instances.map(|instance| (runs::run(&in_order, &instance, None), instance)).collect_vec();
    let faults = |(run, _): &&(Run, Instance)| !run.violations.is_empty();
    let params = &all.iter().rfind(faults).or(all.last())?.1.params;
    let chosen = all.iter().filter(|(_, instance)| instance.params == *params).collect_vec();
    let shown = chosen.last().copied().into_iter().chain(chosen.iter().copied().find(faults));
    let shown = shown.map(|(_, instance)| instance).dedup().map(|instance| accesses(&in_order, instance));
    let names = program.launch.params.iter().map(|param| param.name.clone());
    let params: Keys = names.zip(params.iter().map(|value| json!(value))).collect();
    let shown: Vec<Value> = shown.collect::<Option<_>>()?;
    let followed = chosen.iter().all(|(run, _)| runs::is_conclusive(run));
    followed.then(|| json!({ "text": text, "params": params, "runs": shown }))
}

/// Up to the first that is out of bounds, where the interpreter stops.
fn accesses(program: &Program, instance: &Instance) -> Option<Value> {
    let mut seen = Vec::new();
    let run = runs::run(program, instance, Some(&mut |access: &Access| seen.push(access.clone())));
    let mut listed = Vec::new();
    for access in &seen {
        let (first, last) = match (&access.elements, run.violations.first().map(|violation| &violation.cause)) {
            (Some(elements), _) => (elements.first()?[0], elements.last()?[0]),
            (None, Some(Cause::Escape(escape))) => escape.reach[0],
            (None, _) => return None,
        };
        let kind = if access.writes { "write" } else { "read" };
        listed.push(json!([kind, program[access.of].label, first, last - first + 1]));
        if access.elements.is_none() {
            break;
        }
    }
    let tables = instance.tables.iter().map(|values| &values[..]).collect_vec();
    Some(json!({ "tables": tables, "accesses": listed, "out_of_bounds": !run.violations.is_empty() }))
}
