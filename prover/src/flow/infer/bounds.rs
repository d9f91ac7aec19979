//! Bounds for a state that intervals do not give: the limits that it is compared with, its growth in each iteration,
//! and the carries beside it.

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Guesses, Need, states_in};
use crate::deep;
use crate::flow::intervals::Intervals;
use crate::flow::record::{Record, Stage};
use crate::flow::terms::{Interval, Node, ONE, Term, ZERO};
use crate::spec::Spec;
use crate::spec::graph::Binary;

const MOST_LIMITS: usize = 8;
const MOST_SIBLINGS: usize = 4;
/// How many of the states that flow into one are looked at.
const LONGEST_FLOW: usize = 24;
/// Larger constants come from tests for overflow.
const LARGEST_LIMIT: u32 = 1 << 29;

pub fn bounds(record: &mut Record, launch: &Spec, needs: &[Need]) -> Guesses {
    let roots = record.terms.resolve_all(needs.iter().flat_map(|need| need.roots.iter().copied()));
    let mut states = super::states_of(record, roots.clone());
    states.retain(|&state| !record.bounds(state).0.is_within(Interval::FLAG));
    let flows = states.iter().map(|&state| flowing_into(record, state)).collect_vec();

    // What a need compares a value with is worth trying on all that the value is made from.
    let mut wanted: FxHashMap<usize, Vec<(Binary, Term)>> = FxHashMap::default();
    for part in record.terms.parts(roots) {
        let Node::Binary(op @ (Binary::Lt | Binary::Le | Binary::FloorMod), own, limit) = record.terms[part] else {
            continue;
        };
        let direct = states_in(record, vec![own]);
        for &state in flows.iter().filter(|flow| direct.contains(&flow[0])).flatten() {
            wanted.entry(state).or_default().push((op, limit));
        }
    }
    let guesses = flows.iter().map(|flow| {
        let (state, wanted) = (flow[0], wanted.remove(&flow[0]).unwrap_or_default());
        let mut facts = within_limits(record, launch, flow, &wanted);
        facts.extend(growth(record, launch, state));
        let siblings = states.iter().filter(|&&other| other != state && record.are_siblings(other, state));
        let siblings = siblings.filter_map(|&other| record.states[other].unknown).take(MOST_SIBLINGS).collect_vec();
        for sibling in siblings {
            let [value, sibling] = [record.value, sibling].map(|var| record.terms.var(var));
            facts.push(record.terms.le(value, sibling));
        }
        (state, facts.into_iter().collect())
    });
    guesses.collect()
}

/// The state itself, and then those that it is made from.
fn flowing_into(record: &mut Record, state: usize) -> IndexSet<usize> {
    let mut flow = IndexSet::from([state]);
    for at in 0..LONGEST_FLOW {
        let Some(&next) = flow.get_index(at) else { break };
        let value = record.terms.resolve(record.states[next].value);
        flow.extend(states_in(record, vec![value]));
    }
    flow.truncate(LONGEST_FLOW);
    flow
}

fn within_limits(record: &mut Record, launch: &Spec, flow: &IndexSet<usize>, wanted: &[(Binary, Term)]) -> Vec<Term> {
    let (state, values) = (flow[0], record.terms.resolve_all(flow.iter().map(|&each| record.states[each].value)));
    let guards = flow.iter().flat_map(|&each| record.scope_terms(&record.states[each].scope)).collect_vec();
    let guards = record.terms.resolve_all(guards);
    let (terms, moves) = (&record.terms, |term| !states_in(record, vec![term]).is_disjoint(flow));

    let mut limits = wanted.iter().map(|pair| pair.1).collect_vec();
    for part in terms.parts(values.iter().chain(&guards).copied()) {
        use Binary::*;
        if let Node::Binary(Lt | Le | Eq | Ne | Min | TruncRem | FloorMod, a, b) = terms[part] {
            limits.extend([(a, b), (b, a)].into_iter().filter(|&(own, _)| moves(own)).map(|pair| pair.1));
        }
    }
    limits.extend(values.iter().flat_map(|&value| super::arms(terms, value, |_| true)).chain([ONE]));

    let [value, done] = [record.value, record.iterations].map(|var| record.terms.var(var));
    let indices = record.indices_after(record.states[state].of, done);
    let limits = limits.into_iter().unique().filter_map(|limit| {
        let is_modest = record.terms.value(limit).is_none_or(|n| (1..LARGEST_LIMIT).contains(&n.unsigned_abs()));
        let limit = record.terms.substitute(limit, &indices);
        let limit = record.terms.with_reads_clamped(launch, limit);
        let is_foreign = record
            .terms
            .variables([limit])
            .iter()
            .all(|&var| record.state_of(var).is_none_or(|it| !record.are_siblings(it, state)));
        (is_modest && is_foreign && !record.terms.is_boolean(limit) && record.can_be_a_fact(limit, state))
            .then_some(limit)
    });
    let (limits, terms) = (limits.take(MOST_LIMITS).collect_vec(), &mut record.terms);
    let mut facts = [ZERO, terms.int(-1), ONE].map(|least| terms.le(least, value)).to_vec();
    facts.extend(limits.into_iter().flat_map(|limit| [terms.lt(value, limit), terms.le(value, limit)]));
    for &(_, divisor) in wanted.iter().filter(|pair| pair.0 == Binary::FloorMod).unique().take(MOST_LIMITS) {
        let rest = terms.binary(Binary::FloorMod, value, divisor);
        facts.push(terms.eq(rest, ZERO));
    }
    facts
}

/// That it stays on one side of where it starts, and moves no faster than one iteration can move it.
fn growth(record: &mut Record, launch: &Spec, state: usize) -> Vec<Term> {
    if record.states[state].initial.is_none() || record.states[state].stage == Stage::After {
        return vec![];
    }
    let rise = Rises { intervals: Intervals::new(record, launch), record, done: FxHashMap::default() }.of_state(state);
    let ((start, count), terms) = (super::start_of(record, state), &mut record.terms);
    let (start, value) = (terms.total(start), terms.var(record.value));
    let mut facts = vec![terms.le(start, value), terms.le(value, start)];
    for (step, is_most) in rise.into_iter().flat_map(|rise| [(rise.low, false), (rise.high, true)]) {
        if (1..LARGEST_LIMIT.into()).contains(&step.unsigned_abs()) {
            let growth = terms.with(Binary::Mul, count, step as i32);
            let limit = terms.add(start, growth);
            facts.push(if is_most { terms.le(value, limit) } else { terms.le(limit, value) });
        }
    }
    facts
}

struct Rises<'a> {
    record: &'a Record<'a>,
    intervals: Intervals<'a>,
    done: FxHashMap<(Term, usize), Option<Interval>>,
}

impl Rises<'_> {
    /// How much one iteration adds to a carry.
    fn of_state(&mut self, state: usize) -> Option<Interval> {
        self.of(self.record.states[state].value, state)
    }

    /// How far the term is above the state's carry. `None` if it is not made from that.
    fn of(&mut self, term: Term, state: usize) -> Option<Interval> {
        if let Some(&known) = self.done.get(&(term, state)) {
            return known;
        }
        self.done.insert((term, state), None);
        let found = deep(|| self.work_out(term, state));
        self.done.insert((term, state), found);
        found
    }

    fn work_out(&mut self, term: Term, state: usize) -> Option<Interval> {
        let (record, terms) = (self.record, &self.record.terms);
        match terms[term] {
            Node::Var(var) if record.states[state].stand_in == Some(var) => Some(Interval::point(0)),
            Node::Var(var) if terms.definition(var).is_some() => self.of(terms.definition(var)?, state),
            Node::Var(var) => {
                let known = terms.unknown(var)?.known.as_ref()?;
                let inner = Some(&record.states[known.state]).filter(|inner| inner.of > record.states[state].of)?;
                let (before, trips) = (self.of(inner.initial?, state)?, self.intervals.of(known.iterations)?);
                let during = self.of_state(known.state)?.binary(Binary::Mul, Interval::new(0, trips.high));
                Some(before.binary(Binary::Add, during))
            }
            Node::Binary(op @ (Binary::Add | Binary::Sub), a, b) => match self.of(a, state) {
                Some(rise) => Some(rise.binary(op, self.intervals.of(b)?)),
                None => Some(self.of(b, state).filter(|_| op == Binary::Add)?.binary(op, self.intervals.of(a)?)),
            },
            Node::Binary(Binary::Min | Binary::Max, a, b) | Node::Select { then: a, otherwise: b, .. } => {
                [a, b].into_iter().filter_map(|arm| self.of(arm, state)).reduce(Interval::hull)
            }
            _ => None,
        }
    }
}
