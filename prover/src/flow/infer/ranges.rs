//! Constant bounds for states. Each starts empty, and grows until it holds all that its state can be given.
//!
//! One that keeps growing jumps to the next number that its state is compared with, and in the end to the edge of int32.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::states_in;
use crate::flow::intervals::Intervals;
use crate::flow::record::Record;
use crate::flow::terms::{Interval, Node};
use crate::spec::Spec;
use crate::spec::graph::Binary;

/// How often a bound grows before it starts to jump, and before it jumps to the edge.
const STEPS: usize = 3;
const JUMPS: usize = 12;
/// A state that only copies others stops growing when they do, so it should not jump past them.
const STEPS_OF_A_COPY: usize = 60;

pub fn ranges(record: &mut Record, launch: &Spec, states: &[usize]) -> Vec<(usize, Interval)> {
    let mut users: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for &state in states {
        record.states_behind(state).into_iter().for_each(|source| users.entry(source).or_default().push(state));
    }
    let mut found: FxHashMap<usize, Option<Interval>> = states.iter().map(|&state| (state, None)).collect();
    let (mut pending, mut habits) = (BTreeSet::from_iter(states.iter().copied()), FxHashMap::default());
    while let Some(state) = pending.pop_first() {
        let Some(given) = Intervals::of_state(record, launch, &found, state) else { continue };
        let (before, mut after) = (found[&state].unwrap_or(given), given.hull(found[&state].unwrap_or(given)));
        if found[&state] == Some(after) {
            continue;
        }
        let (growths, patience) = habits.entry(state).or_insert_with(|| (0, patience(record, state)));
        *growths += 1;
        if *growths > *patience {
            let marks = if *growths > *patience + JUMPS { vec![] } else { marks(record, launch, state) };
            if after.low < before.low {
                after.low = marks.iter().copied().filter(|&mark| mark <= after.low).max().unwrap_or(Interval::ANY.low);
            }
            if after.high > before.high {
                after.high = marks.into_iter().filter(|&mark| mark >= after.high).min().unwrap_or(Interval::ANY.high);
            }
        }
        found.insert(state, Some(after));
        pending.extend(users.get(&state).into_iter().flatten());
    }
    // A jump may have gone too far. A state that is never set is within any bounds.
    for &state in states.iter().sorted() {
        let given = Intervals::of_state(record, launch, &found, state);
        found.insert(state, given.and_then(|given| given.meet(found[&state]?)).or(Some(Interval::point(0))));
    }
    states.iter().filter_map(|state| Some((*state, found[state]?))).collect()
}

fn patience(record: &mut Record, state: usize) -> usize {
    let value = record.terms.resolve(record.states[state].value);
    let is_computed = |&arm: &_| !matches!(record.terms[arm], Node::Var(_));
    let computed = super::arms(&record.terms, value, |_| true).into_iter().filter(is_computed).collect();
    if states_in(record, computed).is_empty() { STEPS_OF_A_COPY } else { STEPS }
}

/// The numbers at and beside those that a state's value and guards compare something with.
fn marks(record: &mut Record, launch: &Spec, state: usize) -> Vec<i64> {
    use Binary::*;
    let own = &record.states[state];
    let roots = [record.guards(&own.scope), vec![own.value]].concat();
    let roots = record.terms.resolve_all(roots);
    let compared = record.terms.parts(roots).into_iter().flat_map(|part| match record.terms[part] {
        Node::Binary(Lt | Le | Eq | Ne | Min | Max | TruncRem | FloorMod | And, a, b) => vec![a, b],
        _ => vec![],
    });
    let mut intervals = Intervals::new(record, launch);
    let ends = compared.filter_map(|term| intervals.of(term)).flat_map(|each| [each.low, each.high]).chain([0]);
    ends.flat_map(|end| [end - 1, end, end + 1]).filter(|mark| mark.abs() < Interval::ANY.high).collect()
}
