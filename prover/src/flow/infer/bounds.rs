//! Bounds for a state: from the constants that flow into it, the limits it is compared with, and the axes it indexes.

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::flow::record::{Item, Record, Site};
use crate::flow::terms::{Node, ONE, Term, ZERO};
use crate::spec::graph::Binary;

const MOST_LIMITS: usize = 8;
/// Each state looks at all that flows into it, so their number is capped.
const MOST_STATES: usize = 400;
/// Larger constants come from tests for overflow.
const LARGEST_LIMIT: u32 = 1 << 29;

/// Guesses for each state that an index depends on.
pub fn bounds(record: &mut Record) -> Vec<(usize, Vec<Term>)> {
    let indices = record.sites.iter().flat_map(|site| worth_bounding(record, site));
    let pipelines = record.pipelines.iter().flat_map(|pipeline| pipeline.terms());
    let roots = indices.chain(pipelines).chain(record.narrow.iter().map(|claim| claim.condition)).collect();
    let used = record.stateful(roots).into_iter();
    let is_a_flag = |var| record.terms.unknown(var).is_some_and(|unknown| unknown.high == Some(1));
    let states = used.filter(|&(var, _)| !is_a_flag(var)).map(|pair| pair.1).unique().take(MOST_STATES).collect_vec();

    let values = record.terms.resolve_all(states.iter().map(|&state| record.states[state].value));
    let divisors = record.terms.parts(values).into_iter().filter_map(|part| match record.terms[part] {
        Node::Binary(op, _, divisor) if op.divides() => Some(divisor),
        _ => None,
    });
    let (divisors, indexed) = (states_in(record, divisors.collect()), extents_indexed(record));
    let flows = states.iter().map(|&state| flowing_into(record, state)).collect_vec();
    // A limit on a value is worth trying on all that it is made from.
    let mut extents = indexed.clone();
    for (flow, limits) in flows.iter().filter_map(|flow| Some((flow, indexed.get(&flow[0])?))) {
        flow.iter().skip(1).for_each(|&source| extents.entry(source).or_default().extend(limits.iter().take(2)));
    }
    flows.iter().map(|flow| (flow[0], guess(record, flow, &divisors, extents.get(&flow[0])))).collect()
}

/// The state itself, and then those that it is made from.
fn flowing_into(record: &mut Record, state: usize) -> IndexSet<usize> {
    let mut flow = IndexSet::from([state]);
    for at in 0..MOST_STATES {
        let Some(&next) = flow.get_index(at) else { break };
        let value = record.terms.resolve(record.states[next].value);
        flow.extend(states_in(record, vec![value]));
    }
    flow
}

fn worth_bounding(record: &Record, site: &Site) -> Vec<Term> {
    match site.name.as_str() {
        // A TMA load may leave its array, so nothing rests on where it starts.
        _ if site.smem_shape.is_some() && !site.keys.contains_key("direction") => vec![],
        "multiple_of" => record.site_terms(site),
        _ => site.index_terms(),
    }
}

/// Those that the values are made from, as opposed to those that only choose between values.
fn states_in(record: &Record, mut pending: Vec<Term>) -> IndexSet<usize> {
    let (mut seen, mut found) = (FxHashSet::default(), IndexSet::new());
    while let Some(term) = pending.pop() {
        match record.terms[term] {
            _ if !record.terms.traits(term).has_variables || !seen.insert(term) => {}
            Node::Var(var) => found.extend(record.state_of(var)),
            Node::Select { then, otherwise, .. } => pending.extend([then, otherwise]),
            Node::Read(..) => {}
            ref node => pending.extend(node.operands()),
        }
    }
    found
}

/// For each state, one more than the largest value that keeps each index made from it in bounds.
fn extents_indexed(record: &mut Record) -> FxHashMap<usize, Vec<Term>> {
    let axes = record.sites.iter().flat_map(|site| site.chain.iter().take(1).flatten().zip(&site.shape));
    let mut found: FxHashMap<usize, Vec<Term>> = FxHashMap::default();
    for (item, extent) in axes.map(|(&item, &extent)| (item, extent)).unique().collect_vec() {
        let terms = &mut record.terms;
        let (start, limit) = match item {
            Item::At(at) | Item::Gather(at) => (at, extent),
            Item::Slice { start, size, .. } => {
                let last = terms.sub(extent, size);
                (start, terms.offset(last, 1))
            }
        };
        let (start, limit) = (terms.resolve(start), terms.resolve(limit));
        for state in record.terms.variables([start]).into_iter().filter_map(|var| record.state_of(var)) {
            found.entry(state).or_default().push(limit);
        }
    }
    found
}

fn guess(
    record: &mut Record,
    flow: &IndexSet<usize>,
    divisors: &IndexSet<usize>,
    extents: Option<&Vec<Term>>,
) -> Vec<Term> {
    let (state, values) = (flow[0], record.terms.resolve_all(flow.iter().map(|&each| record.states[each].value)));
    let guards = flow.iter().flat_map(|&each| record.scope_terms(&record.states[each].scope)).collect_vec();
    let guards = record.terms.resolve_all(guards);
    let (terms, moves) = (&record.terms, |term| !states_in(record, vec![term]).is_disjoint(flow));

    let mut limits = [ONE].into_iter().chain(extents.into_iter().flatten().copied()).collect_vec();
    for part in terms.parts(values.iter().copied()) {
        if let Node::Select { then, otherwise, .. } = terms[part] {
            limits.extend([then, otherwise].into_iter().filter(|&arm| terms.value(arm).is_some()));
        }
    }
    limits.extend(values.iter().filter(|&&value| terms.value(value).is_some()));
    for part in terms.parts(values.iter().chain(&guards).copied()) {
        use Binary::*;
        if let Node::Binary(Lt | Le | Eq | Ne | Min | TruncRem | FloorMod, a, b) = terms[part] {
            limits.extend([(a, b), (b, a)].into_iter().filter(|&(own, _)| moves(own)).map(|pair| pair.1));
        }
    }
    let steps = terms.parts([values[0]]).into_iter().filter_map(|part| match terms[part] {
        Node::Binary(Binary::Add, grown, step) => terms.value(step).filter(|&step| step > 0 && moves(grown)),
        _ => None,
    });
    let steps = steps.sorted().dedup().take(MOST_LIMITS).collect_vec();

    let of = record.states[state].of;
    let is_useful = |record: &mut Record, limit| {
        let is_modest = record.terms.value(limit).is_none_or(|n| (1..LARGEST_LIMIT).contains(&n.unsigned_abs()));
        is_modest && !record.terms.is_boolean(limit) && record.is_fixed(limit, of, &[])
    };
    let limits = limits.into_iter().unique().filter(|&limit| is_useful(record, limit)).take(MOST_LIMITS).collect_vec();

    let terms = &mut record.terms;
    let initial = terms.resolve_all(record.states[state].initial).into_iter().map(|it| terms.total(it)).collect_vec();
    let (value, done) = (terms.var(record.value), terms.var(record.iterations));
    let least =
        [ZERO, terms.int(-1)].into_iter().chain((!divisors.is_disjoint(flow)).then_some(ONE)).chain(initial.clone());
    let mut facts = least.map(|least| terms.le(least, value)).collect_vec();
    for limit in limits {
        let limit = terms.total(limit);
        facts.extend([terms.lt(value, limit), terms.le(value, limit)]);
    }
    for (&start, step) in initial.iter().cartesian_product(steps.into_iter().chain([0])) {
        let growth = if step == 0 { ZERO } else { terms.with(Binary::Mul, done, step) };
        let most = terms.add(start, growth);
        facts.push(terms.le(value, most));
    }
    facts.into_iter().unique().collect()
}
