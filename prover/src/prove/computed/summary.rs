//! Proves the summary of each computed table, in order, from the assumptions and the summaries before it.

use itertools::Itertools;

use super::unfold::is_monotone;
use super::{Computed, Summary, all_values, sums};
use crate::logic::{FALSE, Node, Range, TRUE, Term, ZERO};
use crate::prove::Symbolic;
use crate::prove::smt::{self, Inquiry, Strategy};
use crate::spec::Computation;
use crate::spec::graph::TableId;
use crate::{Cancel, Meter};

/// For all the tables of one spec. Past it, nothing more is proved of them.
const MOST_WORK: u64 = 6_000_000;
/// Values beyond this are likely to come from an arm that is never taken, or from a wrap that never happens.
const MODEST: i128 = 1 << 28;
const STACK_BYTES: usize = 256 << 20;

pub struct Learner<'a, 's> {
    pub symbolic: &'a mut Symbolic<'s>,
    strategy: Strategy<'a>,
    /// How many questions the solver has given up on.
    pub too_hard: u32,
    /// The definitions of the tables before this one are not used.
    pub first_unfolded: usize,
}

pub(super) fn of_all(symbolic: &mut Symbolic) -> Vec<(TableId, Summary)> {
    let (cancel, meter) = (&Cancel::default(), &Meter::new(MOST_WORK));
    let strategy = Strategy {
        encoding: None,
        budget: MOST_WORK,
        meter,
        query_divisor: 4,
        attempts: 1,
        earliest: false,
        tidy: false,
        rough: false,
        cancel,
    };
    let mut learner = Learner { symbolic, strategy, too_hard: 0, first_unfolded: 0 };
    // A thread of its own has a solver of its own, so the answers do not depend on which check asks first.
    std::thread::scope(|scope| {
        let work = || smt::with_shared_solver(|| learner.all());
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        thread.expect("a thread can be started").join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl Learner<'_, '_> {
    fn all(&mut self) -> Vec<(TableId, Summary)> {
        let mut found = Vec::new();
        for (id, how) in self.symbolic.computations() {
            if matches!(how, Computation::Totals(_)) {
                continue;
            }
            let computed = self.symbolic.define(id, how);
            let (summary, bounds) = match self.known_values(id, &computed) {
                Some(summary) => (summary, vec![]),
                None => self.summary(id, &computed),
            };
            self.symbolic.adopt(id, computed, summary);
            sums::relate(self.symbolic, id, &bounds);
            found.push((id, summary, bounds));
        }
        found.iter().for_each(|(id, _, bounds)| sums::relate_to_tallies(self, *id, bounds));
        found.into_iter().map(|(id, summary, _)| (id, summary)).collect()
    }

    /// Works a table out, if all that it depends on is known.
    fn known_values(&mut self, id: TableId, computed: &Computed) -> Option<Summary> {
        let (spec, t, facts) = (self.symbolic.spec, &self.symbolic.terms, &mut self.symbolic.facts);
        let sources = computed.how.arguments().into_iter().chain(spec.tables_in(computed.how.expr())).collect_vec();
        sources.iter().all(|source| facts.tables[source.0].known.is_some()).then_some(())?;
        if let Computation::Writer { places } = computed.how {
            // Runs take the last of two writers, and a proof must allow for either.
            facts.tables[places.0].known.as_ref()?.iter().all_unique().then_some(())?;
        }
        let terms = facts.tables[id.0].shape.iter().copied().chain([computed.value]);
        let is_open = |part: &Term| matches!(t.node(*part), Node::Var(_)) && !computed.indices.contains(part);
        (!t.cone(terms).iter().any(is_open)).then_some(())?;

        let mut alone = facts.clone();
        alone.tables.iter_mut().for_each(|table| table.computed = (table.id == id).then(|| computed.clone()));
        let params = facts.params.iter().map(|&param| t.range(param).low).collect_vec();
        let tables = facts.tables.iter().map(|table| table.known.clone().unwrap_or_default()).collect();
        let values = all_values(t, &alone, &params, tables).swap_remove(id.0);
        let (low, high) = values.iter().map(|&value| i128::from(value)).minmax().into_option()?;
        let rise = values.windows(2).map(|pair| i128::from(pair[1]) - i128::from(pair[0])).min();
        facts.tables[id.0].known = Some(values);
        Some(Summary { range: Range::new(low, high), rise, ..Summary::NONE })
    }

    fn summary(&mut self, id: TableId, computed: &Computed) -> (Summary, Vec<sums::Bound>) {
        let (t, facts) = (&self.symbolic.terms, &self.symbolic.facts);
        let plain = Summary::NONE;
        if !facts.is_whole(id, &computed.how) {
            return (plain, vec![]);
        }
        let length = |table: TableId| t.range(facts.tables[table.0].shape[0]);
        let summary = match computed.how {
            Computation::RunningSum(_) | Computation::Totals(_) => return sums::summary(self, id, computed),
            Computation::Each(_) => self.of_each(id, computed),
            Computation::Argsort { .. } => {
                Summary { range: Range::new(0, length(id).high - 1), distinct: true, ..plain }
            }
            Computation::Bisect { keys, limits } => self.of_count(computed, keys, limits, None),
            Computation::Tally { keys, limits, amounts } => self.of_count(computed, keys, limits, amounts),
            Computation::Writer { places } => {
                // As many distinct places as there are entries, all inside the table, leave none unwritten.
                let (own, given) = (&facts.tables[id.0], &facts.tables[places.0]);
                let is_inside = given.range.low >= 0 && given.range.high < length(id).low;
                let is_order = matches!(given.computed, Some(Computed { how: Computation::Argsort { .. }, .. }));
                let is_onto = facts.is_distinct(places) && own.shape == given.shape && (is_inside || is_order);
                Summary {
                    range: Range::new(i128::from(is_onto) - 1, length(places).high - 1),
                    distinct: is_onto,
                    ..plain
                }
            }
        };
        (summary, vec![])
    }

    fn of_count(&mut self, computed: &Computed, keys: TableId, limits: TableId, amounts: Option<TableId>) -> Summary {
        let (t, facts) = (&mut self.symbolic.terms, &self.symbolic.facts);
        let (keys, reach) = (&facts.tables[keys.0], facts.tables[limits.0].range);
        let each = amounts.map_or(Range::point(1), |amounts| facts.tables[amounts.0].range);
        let most = if reach.high < keys.range.low { 0 } else { t.range(keys.shape[0]).high };
        let exact = each.corners(Range::new(0, most), |a, b| a * b).within(Range::INT32);
        let rises = facts.is_sorted(limits) && is_monotone(facts, &Computed { exact, ..computed.clone() });
        // The first key is often 0, so that it always counts.
        let (first, may_count) = (keys.entry(t, &[ZERO]), each.low > 0 && keys.range.low <= reach.low);
        let least = may_count && self.least_of(TRUE, first, &[reach.low]).is_some();
        let range = if exact { each.corners(Range::new(least.into(), most), |a, b| a * b) } else { Range::INT32 };
        Summary { range, rise: rises.then_some(0), exact, ..Summary::NONE }
    }

    fn of_each(&mut self, id: TableId, computed: &Computed) -> Summary {
        let inside = self.inside(id, computed);
        let range = self.range_of(inside, computed.value);
        let mut summary = Summary { range, ..Summary::NONE };
        let (t, facts) = (&mut self.symbolic.terms, &self.symbolic.facts);
        let (&[k], &[length]) = (&computed.indices[..], &facts.tables[id.0].shape[..]) else { return summary };
        let read = smt::reads(t, [computed.value]);
        let may_be_distinct = read.iter().any(|read| facts.is_distinct(read.table));
        if read.iter().all(|read| facts.rise_of(read.table).is_none()) && !read.is_empty() && !may_be_distinct {
            return summary;
        }
        let (next, other) = (t.offset(k, 1), t.var(t.range(k)));
        let [after, elsewhere] = [next, other].map(|place| computed.at(t, computed.value, &[place]));
        let (has_next, fall) = (t.lt(next, length), t.sub(computed.value, after));
        let clash = [inside, t.lt(other, k), t.eq(elsewhere, computed.value)];
        let clash = t.all(clash);
        summary.rise = self.least_of(has_next, fall, &[-1, 0]).map(|most| -most);
        summary.distinct = may_be_distinct && summary.rise.is_none_or(|rise| rise < 1) && self.never(clash);
        summary
    }

    /// That a table's index variables are inside it.
    pub fn inside(&mut self, id: TableId, computed: &Computed) -> Term {
        let (t, shape) = (&mut self.symbolic.terms, &self.symbolic.facts.tables[id.0].shape);
        let inside = computed.indices.iter().zip(shape).map(|(&index, &size)| t.lt(index, size)).collect_vec();
        t.all(inside)
    }

    /// The range of `term` where `given` holds, narrowed to 0 or to the ranges of the tables that it reads, if it can be.
    pub fn range_of(&mut self, given: Term, term: Term) -> Range {
        let (own, t) = (self.symbolic.terms.range(term), &mut self.symbolic.terms);
        let ends = smt::reads(t, [term]).into_iter().flat_map(|read| [t.range(read.term).low, t.range(read.term).high]);
        let mut ends = ends.chain([0, -MODEST, MODEST]).collect_vec();
        // A size that is the difference of two clamped ends is at most the tile that they were clamped to.
        let is_clamped = |part: &(Term, i128)| matches!(t.node(part.0), Node::Min(..) | Node::Max(..));
        let clamps = t
            .cone([term])
            .into_iter()
            .filter(|&sum| t.linear(sum).parts.iter().filter(|it| is_clamped(it)).count() > 1);
        let tiles =
            t.cone(clamps).into_iter().filter(|&sum| t.constant(sum).is_none()).map(|sum| t.linear(sum).constant);
        let tiles = tiles.filter(|&tile| tile > 1).collect_vec();
        ends.extend(&tiles);
        let negated = t.scale(term, -1);
        let mut side = |term: Term, sign: i128, widest: i128, enough: i128| {
            let narrower = ends.iter().map(|end| sign * end).filter(|&end| 0 <= end && end < widest && widest > enough);
            self.least_of(given, term, &narrower.sorted().dedup().collect_vec()).unwrap_or(widest)
        };
        Range::new(-side(negated, -1, -own.low, 0), side(term, 1, own.high, if tiles.is_empty() { MODEST } else { 0 }))
    }

    /// The least of these rising `limits` that `term` is proved never to exceed where `given` holds.
    pub fn least_of(&mut self, given: Term, term: Term, limits: &[i128]) -> Option<i128> {
        let (t, facts) = (&mut self.symbolic.terms, &self.symbolic.facts);
        let (mut low, mut high) = (0, limits.len());
        // The widest is asked first, since most terms have no limit at all.
        let mut at = high.checked_sub(1)?;
        let mut inquiry = Inquiry::about(t, facts, given, &[term]);
        while low < high {
            let bound = t.int(limits[at]);
            let exceeds = t.lt(bound, term);
            match ask(&mut self.too_hard, exceeds, || {
                inquiry.model(t, exceeds, self.first_unfolded, &mut { self.strategy })
            }) {
                Ok(None) => high = at,
                Ok(Some(mut model)) => {
                    let reached = model.value(t, term);
                    low = limits.partition_point(|&limit| limit < reached).min(high);
                }
                Err(()) => low = at + 1,
            }
            at = (low + high) / 2;
        }
        limits.get(high).copied()
    }

    /// The least limit on `term` that can be proved.
    pub fn greatest(&mut self, term: Term) -> i128 {
        let (t, facts) = (&mut self.symbolic.terms, &self.symbolic.facts);
        let (mut inquiry, Range { mut low, mut high }) = (Inquiry::about(t, facts, TRUE, &[term]), t.range(term));
        for round in 0.. {
            // An assumption often pins it, so the value that was just seen is tried between the halvings.
            let probe = if round % 2 == 0 { low } else { (low + high).div_euclid(2) };
            let bound = t.int(probe);
            let exceeds = t.lt(bound, term);
            match (low < high).then(|| {
                ask(&mut self.too_hard, exceeds, || {
                    inquiry.model(t, exceeds, self.first_unfolded, &mut { self.strategy })
                })
            }) {
                Some(Ok(None)) => high = probe,
                Some(Ok(Some(mut model))) => low = model.value(t, term),
                Some(Err(())) | None => break,
            }
        }
        high
    }

    fn never(&mut self, formula: Term) -> bool {
        let flag = self.symbolic.terms.flag(formula);
        self.least_of(formula, flag, &[0]).is_some() || flag == ZERO
    }
}

fn ask<M, E>(too_hard: &mut u32, formula: Term, solve: impl FnOnce() -> Result<Option<M>, E>) -> Result<Option<M>, ()> {
    if formula == FALSE { Ok(None) } else { solve().map_err(|_| *too_hard += 1) }
}
