//! Bounds a running sum by telescoping.
//!
//! Take any *potential* `p(k)`. If `scale * summand(0) - p(0) <= first`, and `scale * summand(k) - (p(k) - p(k - 1))`
//! is at most `each` for every later `k`, then adding those up gives `scale * sum(k) - p(k) <= first + each * k`. The
//! same goes for lower bounds. Potentials are guesses, and the solver proves both premises.
//!
//! So the tiles of 512 rows that some groups touch are at most `cdiv(ends[k], 512) + k`, and a running sum over a
//! histogram is the tally that the histogram came from.

use itertools::Itertools;

use super::summary::Learner;
use super::unfold::{sum_before, tallied};
use super::{Computed, Summary, is_as_simple_as_a_read};
use crate::logic::{Node, ONE, Range, TRUE, Term, Terms, ZERO};
use crate::prove::facts::Facts;
use crate::prove::{Symbolic, smt};
use crate::spec::Computation;
use crate::spec::graph::TableId;

const MOST_POTENTIALS: usize = 12;
/// The longest sum that is written out, to be compared with an assumption about its summands.
const MOST_WRITTEN: i128 = 1024;
/// How far past a potential one summand may go, in units of `scale`.
const MOST_SLACK: i128 = 2;

/// `sign * (scale * sum(k) - potential) <= first + each * k`, where `sum` is exact.
#[derive(Clone, Copy)]
pub struct Bound {
    potential: Term,
    scale: i128,
    sign: i128,
    first: Term,
    each: i128,
}

pub(super) fn summary(learner: &mut Learner, id: TableId, sum: &Computed) -> (Summary, Vec<Bound>) {
    let inside = learner.inside(id, sum);
    let each = learner.range_of(inside, sum.value);
    let (t, k) = (&mut learner.symbolic.terms, sum.indices[0]);
    let later = [inside, t.lt(ZERO, k)];
    let (later, last, negated) = (t.all(later), t.range(k).high, t.scale(sum.value, -1));
    let mut range = each.hull(Range::new(each.low * (last + 1), each.high * (last + 1)));
    let rise = learner.least_of(later, negated, if each.low == 0 { &[-1] } else { &[] }).map_or(each.low, |it| -it);

    let (mut bounds, mut is_closed) = (Vec::new(), false);
    for (family, is_of_siblings) in potentials(learner.symbolic, id, sum).into_iter().zip([false, true]) {
        let too_hard = learner.too_hard;
        for (potential, scale) in family {
            // If one of a family is too hard, so are the rest.
            if is_closed || learner.too_hard > too_hard {
                break;
            }
            // Two sums of the same summands are related whatever those are.
            let read = smt::reads(&learner.symbolic.terms, [potential]).into_iter().map(|read| read.table.0);
            learner.first_unfolded = read.max().filter(|_| is_of_siblings).unwrap_or(0);
            let wanted = |sign| Bound { potential, scale, sign, first: ZERO, each: 0 };
            let Some(above) = bound(learner, sum, later, wanted(1)) else { continue };
            let below = tight(learner, sum, later, Bound { each: -above.each, ..wanted(-1) });
            // A lower bound that is not tight is seldom of use, and slows every query.
            is_closed = below.is_some();
            bounds.extend([above].into_iter().chain(below));
            // The others of its family would say about the same, but for the one that never goes below 1.
            if above.each <= scale && learner.symbolic.terms.range(potential).low > 0 {
                break;
            }
        }
    }
    learner.first_unfolded = 0;
    let total = total(learner, id, sum);
    for bound in &bounds {
        let (t, tables) = (&mut learner.symbolic.terms, &learner.symbolic.facts.tables);
        let most = t.combine(0, [(bound.potential, bound.sign), (bound.first, 1), (k, bound.each)]);
        // The assumptions about a `sum()` are not in the range of its totals.
        let is_totals =
            |table: TableId| matches!(tables[table.0].computed, Some(Computed { how: Computation::Totals(_), .. }));
        let is_assumed = smt::reads(t, [most]).iter().any(|read| is_totals(read.table));
        let most = if is_assumed { learner.greatest(most) } else { t.range(most).high }.div_euclid(bound.scale);
        range = if bound.sign > 0 { narrowed(range, range.low, most) } else { narrowed(range, -most, range.high) };
    }
    if let Some(total) = total {
        let t = &mut learner.symbolic.terms;
        range = if each.low >= 0 { narrowed(range, range.low, total.high) } else { range };
        // This potential is the total at the last entry, and says nothing elsewhere.
        for (sign, end) in [(1, total.high), (-1, total.low)] {
            let (at_last, end) = (t.int(last), t.int(end));
            let (is_last, elsewhere) = (t.eq(k, at_last), t.int(if sign > 0 { range.high } else { range.low }));
            bounds.push(Bound { potential: t.ite(is_last, end, elsewhere), scale: 1, sign, first: ZERO, each: 0 });
        }
    }
    match range.within(Range::INT32) {
        true => (Summary { range, rise: Some(rise), steepest: Some(each.high), exact: true, ..Summary::NONE }, bounds),
        false => (Summary::NONE, vec![]),
    }
}

fn narrowed(range: Range, low: i128, high: i128) -> Range {
    Range::new(range.low.max(low), range.high.min(high))
}

/// Completes `wanted` with its `first` and `each`, if `each` is small.
fn bound(learner: &mut Learner, sum: &Computed, later: Term, wanted: Bound) -> Option<Bound> {
    let (each, first) = slack(learner, sum, [sum.value, later], wanted, &small(wanted.scale))?;
    Some(Bound { first, each, ..wanted })
}

/// Completes `wanted` with its `first`, if its `each` is right.
fn tight(learner: &mut Learner, sum: &Computed, later: Term, wanted: Bound) -> Option<Bound> {
    slack(learner, sum, [sum.value, later], wanted, &[wanted.each]).map(|(_, first)| Bound { first, ..wanted })
}

fn small(scale: i128) -> Vec<i128> {
    (-scale..=MOST_SLACK * scale).collect()
}

/// The two premises, for any `summand` in the sum's index: `each`, from among `limits`, and `first`. That is a constant
/// if a small one is proved.
fn slack(
    learner: &mut Learner,
    sum: &Computed,
    [summand, later]: [Term; 2],
    of: Bound,
    limits: &[i128],
) -> Option<(i128, Term)> {
    let (t, Bound { potential, scale, sign, .. }) = (&mut learner.symbolic.terms, of);
    let earlier = t.offset(sum.indices[0], -1);
    let before = sum.at(t, potential, &[earlier]);
    let excess = t.combine(0, [(summand, sign * scale), (potential, -sign)]);
    let (step, start) = (t.combine(0, [(excess, 1), (before, sign)]), sum.at(t, excess, &[ZERO]));
    let each = learner.least_of(later, step, limits)?;
    let first = learner.least_of(TRUE, start, &small(scale));
    Some((each, first.map_or(start, |first| learner.symbolic.terms.int(first))))
}

/// The range of the last entry, if an assumption is about many of the summands at once.
fn total(learner: &mut Learner, id: TableId, sum: &Computed) -> Option<Range> {
    let (t, facts) = (&mut learner.symbolic.terms, &learner.symbolic.facts);
    let count = t.constant(facts.tables[id.0].shape[0]).filter(|&count| count <= MOST_WRITTEN)?;
    let read = smt::reads(t, [sum.value]).into_iter().map(|read| read.table).collect_vec();
    let is_about = |&fact: &Term| smt::reads(t, [fact]).iter().filter(|it| read.contains(&it.table)).count() > 1;
    (read.iter().all(|table| facts.tables[table.0].computed.is_none()) && facts.ground.iter().any(is_about))
        .then_some(())?;
    let summands = (0..count).map(|k| {
        let k = t.int(k);
        (sum.at(t, sum.value, &[k]), 1)
    });
    let summands = summands.collect_vec();
    let total = t.combine(0, summands);
    let negated = t.scale(total, -1);
    Some(Range::new(-learner.greatest(negated), learner.greatest(total)))
}

/// Terms in the sum's index that may grow as it does, each with the scale at which it would: those from the tables that
/// it reads, and those from its siblings.
fn potentials(symbolic: &mut Symbolic, id: TableId, sum: &Computed) -> [Vec<(Term, i128)>; 2] {
    let (t, facts, k) = (&mut symbolic.terms, &symbolic.facts, sum.indices[0]);
    if t.constant(k).is_some() || t.constant(sum.value).is_some() {
        return Default::default();
    }
    let parts = unfolded(t, facts, sum.value);
    let divisors =
        parts.iter().filter_map(|&part| if let Node::Div(_, by) = *t.node(part) { t.constant(by) } else { None });
    let divisors = divisors.filter(|&by| by <= 1 << 16).sorted().rev().dedup().take(2).collect_vec();
    let reads = smt::reads(t, parts.iter().copied());
    let moving = reads.iter().filter(|read| read.indices.len() == 1 && !t.mentioned(read.term, &[k]).is_empty());
    let moving = moving.collect_vec();

    let mut found = Vec::new();
    for read in moving.iter().filter(|read| facts.rise_of(read.table).is_some()) {
        let next = t.offset(k, 1);
        let table = &facts.tables[read.table.0];
        let is_longer = t.range(table.shape[0]).low > t.range(k).high + 1;
        let (here, after) = (table.entry(t, &[k]), table.entry(t, &[next]));
        let is_read = |entry: Term| moving.iter().any(|other| other.term == entry);
        let own = if is_read(here) { here } else { sum_before(t, facts, read.table, k) };
        let entries = [(is_longer && is_read(after)).then_some(after), Some(own), Some(here)];
        for entry in entries.into_iter().flatten() {
            found.extend(divisors.is_empty().then_some((entry, 1)));
            for &by in &divisors {
                let divisor = t.int(by);
                let tiles = t.ceil_div(entry, divisor);
                found.extend([(tiles, 1), (t.max(tiles, ONE), 1), (entry, by)]);
            }
        }
    }
    let sources = moving.iter().map(|read| read.table).collect_vec();
    let window = window(t, &parts, k);
    let siblings = siblings(t, facts, id, sum, &sources, window);
    [found.into_iter().unique().take(MOST_POTENTIALS).collect(), siblings]
}

/// The parts of `term`, and of the expressions of the tables that it reads.
fn unfolded(t: &mut Terms, facts: &Facts, term: Term) -> Vec<Term> {
    let (mut roots, mut done) = (vec![term], Vec::new());
    while let Some(read) = smt::reads(t, roots.clone()).into_iter().find(|read| !done.contains(&read.term)) {
        done.push(read.term);
        let each = facts.tables[read.table.0].computed.as_ref().filter(|it| matches!(it.how, Computation::Each(_)));
        roots.extend(each.filter(|_| done.len() < 64).map(|each| each.at(t, each.value, &read.indices)));
    }
    t.cone(roots)
}

/// The first and last `k` that a mask such as `start <= k <= end` may let through.
fn window(t: &mut Terms, parts: &[Term], k: Term) -> [Term; 2] {
    let mut ends = [ZERO, t.int(t.range(k).high)];
    for &part in parts {
        let Node::AtMostZero(value) = *t.node(part) else { continue };
        let Some(&(_, sign @ (1 | -1))) = t.linear(value).parts.iter().find(|part| part.0 == k) else { continue };
        let end = t.combine(0, [(k, 1), (value, -sign)]);
        if t.constant(end).is_none() && t.mentioned(end, &[k]).is_empty() {
            ends[usize::from(sign > 0)] = end;
        }
    }
    ends
}

/// From the earlier sums of the same length over the same tables: inclusive or exclusive, and under the mask.
fn siblings(
    t: &mut Terms,
    facts: &Facts,
    id: TableId,
    sum: &Computed,
    sources: &[TableId],
    window: [Term; 2],
) -> Vec<(Term, i128)> {
    let (k, [start, end]) = (sum.indices[0], window);
    let mut found = Vec::new();
    for table in facts.tables.iter().filter(|table| table.shape == facts.tables[id.0].shape) {
        let Some(other) = table.computed.as_ref().filter(|other| other.exact && other.value != ZERO) else { continue };
        let parts = unfolded(t, facts, other.value);
        let moving = smt::reads(t, parts).into_iter().filter(|read| !t.mentioned(read.term, &other.indices).is_empty());
        let own = moving.map(|read| read.table).collect_vec();
        if own.is_empty() || !own.iter().all(|table| sources.contains(table)) || sources.contains(&table.id) {
            continue;
        }
        let (has_begun, inside) = (t.le(start, k), t.min(k, end));
        let (at, summand) = (table.entry(t, &[inside]), sum.at(t, sum.value, &[inside]));
        let (skipped, first) = (sum_before(t, facts, table.id, start), table.entry(t, &[start]));
        let [inclusive, exclusive] = [t.sub(at, skipped), t.combine(0, [(at, 1), (summand, 1), (first, -1)])];
        found.extend([inclusive, exclusive].map(|since_start| t.ite(has_begun, since_start, ZERO)));
        found.push(sum_before(t, facts, table.id, k));
    }
    found.into_iter().map(|potential| (potential, 1)).take(MOST_POTENTIALS / 2).collect()
}

/// States the bounds of a sum that has been adopted.
pub(super) fn relate(symbolic: &mut Symbolic, id: TableId, bounds: &[Bound]) {
    let (t, table) = (&mut symbolic.terms, &mut symbolic.facts.tables[id.0]);
    let indices = table.computed.as_ref().expect("it is adopted").indices.clone();
    let own = table.entry(t, &indices);
    let relations = bounds.iter().map(|&Bound { potential, scale, sign, first, each }| {
        let excess = t.combine(0, [(own, sign * scale), (potential, -sign), (first, -1), (indices[0], -each)]);
        t.le(excess, ZERO)
    });
    let relations = relations.filter(|&it| it != TRUE).unique().collect();
    let closed = bounds.iter().tuple_windows().find_map(|(above, below)| {
        let is_pinned = (above.potential, above.scale, above.sign) == (below.potential, 1, 1)
            && (below.scale, below.sign, below.each) == (1, -1, -above.each)
            && t.add(above.first, below.first) == ZERO;
        let value = t.combine(0, [(above.potential, 1), (above.first, 1), (indices[0], above.each)]);
        (is_pinned && is_as_simple_as_a_read(t, value, table.range)).then_some(value)
    });
    let computed = table.computed.as_mut().expect("it is adopted");
    (computed.relations, computed.inlined) = (relations, closed.or(computed.inlined));
}

/// A tally over as many keys is a sum of the same length, so the difference of the two telescopes too.
pub(super) fn relate_to_tallies(learner: &mut Learner, id: TableId, bounds: &[Bound]) {
    let facts = learner.symbolic.facts.clone();
    let (table, Some(sum)) = (&facts.tables[id.0], &facts.tables[id.0].computed) else { return };
    // Only where a summand may exceed its potential is there anything to count.
    let Some(&loose) = bounds.iter().find(|bound| (bound.sign, bound.scale, bound.each) == (1, 1, 1)) else { return };
    let inside = learner.inside(id, sum);
    for other in facts.tables.iter().filter(|other| other.known.is_none()) {
        let Some(tally @ Computed { how: Computation::Tally { keys, limits, amounts }, exact: true, .. }) =
            &other.computed
        else {
            continue;
        };
        if facts.tables[keys.0].shape != table.shape || facts.is_sorted(*keys) || !facts.is_whole(other.id, &tally.how)
        {
            continue;
        }
        let (t, k) = (&mut learner.symbolic.terms, sum.indices[0]);
        let (later, limit) = ([inside, t.lt(ZERO, k)], facts.tables[limits.0].entry(t, &tally.indices));
        let counted = tallied(t, &facts, *keys, *amounts, k, limit);
        let (later, summand) = (t.all(later), t.sub(sum.value, counted));
        let Some((each, first)) = slack(learner, sum, [summand, later], Bound { sign: -1, ..loose }, &[0]) else {
            continue;
        };

        let t = &mut learner.symbolic.terms;
        let last = t.offset(table.shape[0], -1);
        let (total, potential) = (table.entry(t, &[last]), sum.at(t, loose.potential, &[last]));
        let own = other.entry(t, &tally.indices);
        let excess = t.combine(0, [(own, 1), (total, -1), (potential, 1), (first, -1), (last, -each)]);
        let relation = t.le(excess, ZERO);
        learner.symbolic.facts.tables[other.id.0].computed.iter_mut().for_each(|tally| tally.relations.push(relation));
    }
}
