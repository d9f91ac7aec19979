//! What the definition of a computed table says about one of its entries, or about two.
//!
//! A read's indices are always inside its table, since they were clamped when it was made.

use itertools::Itertools;

use super::Computed;
use crate::logic::{Node, ONE, TRUE, Term, Terms, ZERO};
use crate::prove::facts::Facts;
use crate::prove::smt::{self, Read};
use crate::spec::Computation;
use crate::spec::graph::TableId;

/// An entry's indices, and its value.
pub type Entry<'a> = (&'a [Term], Term);

fn definition(facts: &Facts, table: TableId) -> Option<&Computed> {
    facts.tables[table.0].computed.as_ref().filter(|computed| facts.is_whole(table, &computed.how))
}

pub fn about_read(t: &mut Terms, facts: &Facts, table: TableId, (place, own): Entry) -> Vec<Term> {
    let Some(computed) = definition(facts, table) else { return vec![] };
    let entry = |t: &mut Terms, table: TableId, place: &[Term]| facts.tables[table.0].entry(t, place);
    let length = |table: TableId| facts.tables[table.0].shape[0];
    let mut lemmas = computed.relations.iter().map(|&relation| computed.at(t, relation, place)).collect_vec();
    match computed.how {
        Computation::Each(_) => {
            let value = computed.at(t, computed.value, place);
            lemmas.push(t.eq(own, value));
        }
        Computation::RunningSum(_) | Computation::Totals(_) => {
            let (before, summand) = (sum_before(t, facts, table, place[0]), computed.at(t, computed.value, place));
            let sum = t.add(before, summand);
            let sum = if computed.exact { sum } else { t.wrap(sum, 32) };
            lemmas.push(t.eq(own, sum));
        }
        Computation::Argsort { .. } => lemmas.push(t.lt(own, length(table))),
        Computation::Bisect { keys, limits } => {
            let limit = entry(t, limits, place);
            lemmas.extend(boundary(t, facts, keys, limit, own));
        }
        Computation::Tally { keys, limits, amounts: None } if facts.is_sorted(keys) => {
            let limit = entry(t, limits, place);
            lemmas.extend(boundary(t, facts, keys, limit, own));
        }
        Computation::Tally { keys, limits, amounts } if computed.exact => {
            let (limit, last) = (entry(t, limits, place), t.offset(length(keys), -1));
            let few = t.constant(length(keys)).filter(|&count| count <= WRITTEN_OUT);
            let chosen = few.map_or(vec![ZERO, last], |count| (0..count).map(|k| t.int(k)).collect());
            let counted =
                chosen.iter().unique().map(|&k| (tallied(t, facts, keys, amounts, k, limit), 1)).collect_vec();
            let counted = t.combine(0, counted);
            let is_growing = amounts.is_none_or(|amounts| facts.tables[amounts.0].range.low >= 0);
            let is_distinct = few.is_some() || t.range(last).low > 0;
            lemmas.extend(few.map(|_| t.eq(own, counted)));
            lemmas.extend((is_growing && is_distinct).then(|| t.le(counted, own)));
        }
        Computation::Tally { .. } => {}
        Computation::Writer { places } => {
            let (written, there) = (t.le(ZERO, own), entry(t, places, &[own]));
            let is_right = [t.lt(own, length(places)), t.eq(there, place[0])];
            let is_right = t.all(is_right);
            lemmas.push(t.implies(written, is_right));
        }
    }
    lemmas
}

/// A tally over at most this many keys is stated exactly.
const WRITTEN_OUT: i128 = 8;

/// The sum of the summands before number `k`.
pub fn sum_before(t: &mut Terms, facts: &Facts, table: TableId, k: Term) -> Term {
    let (is_later, earlier) = (t.lt(ZERO, k), t.offset(k, -1));
    let sum = facts.tables[table.0].entry(t, &[earlier]);
    t.ite(is_later, sum, ZERO)
}

/// If `table` is a running sum: its entries whose last summands are made from one of `reads`.
pub fn sums_ending_at(t: &mut Terms, facts: &Facts, table: TableId, reads: &[Read]) -> Vec<Term> {
    let Some(sum) = definition(facts, table).filter(|it| matches!(it.how, Computation::RunningSum(_))) else {
        return vec![];
    };
    let mut entries = Vec::new();
    for own in smt::reads(t, [sum.value]).into_iter().filter(|own| own.indices.len() == 1) {
        let unclamped =
            if let Node::Max(at, _) | Node::Min(at, _) = *t.node(own.indices[0]) { at } else { own.indices[0] };
        let ahead = t.sub(sum.indices[0], unclamped);
        let Some(ahead) = t.constant(ahead) else { continue };
        for read in reads.iter().filter(|read| read.table == own.table).take(MOST_SUMMANDS) {
            let last = t.offset(read.indices[0], ahead);
            entries.push(facts.tables[table.0].entry(t, &[last]));
        }
    }
    entries
}

const MOST_SUMMANDS: usize = 4;

/// What key number `k` adds to a tally.
pub fn tallied(t: &mut Terms, facts: &Facts, keys: TableId, amounts: Option<TableId>, k: Term, limit: Term) -> Term {
    let key = facts.tables[keys.0].entry(t, &[k]);
    let (counts, amount) = (t.le(key, limit), amounts.map_or(ONE, |amounts| facts.tables[amounts.0].entry(t, &[k])));
    t.ite(counts, amount, ZERO)
}

/// The key before position `found` is at most `limit`, and the one at it is above. A binary search ends so on any keys.
fn boundary(t: &mut Terms, facts: &Facts, keys: TableId, limit: Term, found: Term) -> [Term; 3] {
    let (keys, earlier) = (&facts.tables[keys.0], t.offset(found, -1));
    let (before, at) = (keys.entry(t, &[earlier]), keys.entry(t, &[found]));
    let sides = [(t.lt(ZERO, found), t.le(before, limit)), (t.lt(found, keys.shape[0]), t.lt(limit, at))];
    let [left, right] = sides.map(|(exists, holds)| t.implies(exists, holds));
    [left, right, t.le(found, keys.shape[0])]
}

pub fn about_pair(t: &mut Terms, facts: &Facts, table: TableId, a: Entry, b: Entry) -> Term {
    let Some(computed) = definition(facts, table) else { return TRUE };
    let both_ways = [(a, b), (b, a)].map(|((first, x), (second, y))| match computed.how {
        Computation::Argsort { keys } => {
            let [early, late] = [x, y].map(|at| [facts.tables[keys.0].entry(t, &[at]), at]);
            let (is_before, in_order) = (t.lt(first[0], second[0]), t.precedes(&early, &late));
            t.implies(is_before, in_order)
        }
        Computation::Bisect { limits, .. } | Computation::Tally { limits, .. } if is_monotone(facts, computed) => {
            let [low, high] = [first, second].map(|place| facts.tables[limits.0].entry(t, place));
            let (is_below, in_order) = (t.le(low, high), t.le(x, y));
            t.implies(is_below, in_order)
        }
        _ => TRUE,
    });
    t.all(both_ways)
}

/// Whether a search or a tally never falls as its limit rises. Two binary searches agree until the lower one turns left.
pub fn is_monotone(facts: &Facts, computed: &Computed) -> bool {
    match computed.how {
        Computation::Tally { amounts, .. } => {
            computed.exact && amounts.is_none_or(|it| facts.tables[it.0].range.low >= 0)
        }
        _ => matches!(computed.how, Computation::Bisect { .. }),
    }
}

/// Guesses of an index at which `term`, a read of a count or a search, comes to `value`: a count steps up at its keys.
pub fn guesses_of_place(t: &mut Terms, facts: &Facts, term: Term, value: Term) -> Vec<Term> {
    let (mut pending, mut seen, mut guesses) = (vec![term], Vec::new(), Vec::new());
    while let Some(term) = pending.pop() {
        let read = t.cone([term]).into_iter().filter_map(|part| match t.node(part) {
            Node::Read(table, ..) => Some(*table),
            _ => None,
        });
        for table in read.collect_vec() {
            let Some(computed) = definition(facts, table).filter(|_| !seen.contains(&table)) else { continue };
            seen.push(table);
            match computed.how {
                Computation::Bisect { keys, .. } | Computation::Tally { keys, .. } => {
                    let places = [value, t.offset(value, -1)];
                    guesses.extend(places.map(|place| facts.tables[keys.0].entry(t, &[place])));
                    guesses.push(ZERO);
                }
                _ => pending.push(computed.value),
            }
        }
    }
    guesses
}
