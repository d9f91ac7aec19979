//! True statements about tables and bitwise operations, made only at the places that a formula mentions.
//!
//! A solver sees each read as a free variable. Since every lemma is true, "unsatisfiable" is a proof.
//! A model may still not extend to whole tables; `complete` finds out, and asks for more lemmas.

use itertools::Itertools;

use crate::logic::{BitOp, Node, Substitution, Term, Terms, ZERO};
use crate::prove::facts::{Facts, Stretch, Table, Universal};
use crate::prove::invert;
use crate::spec::graph::TableId;

/// A known table with more runs than this is stated piece by piece, as models stray into it.
pub const RUNS_AT_ONCE: usize = 512;
const MOST_INSTANCES: usize = 96;
const MOST_PAIRS: usize = 200_000;
/// A quantifier with at most this many values is written out.
const SMALL_QUANTIFIER: i128 = 16;

#[derive(Clone)]
pub struct Read {
    pub term: Term,
    pub table: TableId,
    pub indices: Vec<Term>,
}

pub fn reads(t: &Terms, roots: impl IntoIterator<Item = Term>) -> Vec<Read> {
    let read = |term| match t.node(term) {
        Node::Read(table, indices, _) => Some(Read { term, table: *table, indices: indices.to_vec() }),
        _ => None,
    };
    t.cone(roots).into_iter().filter_map(read).collect()
}

/// The assumptions as they bear on `roots`, or `None` if that would be too large.
pub fn about(t: &mut Terms, facts: &Facts, roots: &[Term]) -> Option<Term> {
    let mut lemmas = facts.ground.clone();
    if facts.tables.is_empty() && facts.universal.is_empty() {
        return Some(t.all(lemmas));
    }
    // The ends of a stretch are always mentioned, so that what lies between can be filled in.
    let mut mentioned = roots.to_vec();
    for Stretch { table, start, stop } in facts.slopes.iter().map(|slope| slope.stretch) {
        let last = t.offset(stop, -1);
        mentioned.extend([start, last].map(|at| facts.tables[table.0].entry(t, &[at])));
    }
    mentioned.extend(facts.distinct.iter().flat_map(|stretch| [stretch.start, stretch.stop]));
    lemmas.extend(facts.distinct.iter().map(|stretch| enough_values(t, &facts.tables[stretch.table.0], stretch)));
    mentioned.extend(&lemmas);

    // An instance of one fact may read a table that another is about, so there are two rounds.
    let first: Vec<Vec<Term>> =
        facts.universal.iter().map(|fact| instances(t, fact, &reads(t, mentioned.clone()))).collect();
    for (at, fact) in facts.universal.iter().enumerate().filter(|_| first.len() > 1) {
        let others = first.iter().enumerate().filter(|other| other.0 != at).flat_map(|other| other.1.clone());
        lemmas.extend(instances(t, fact, &reads(t, others)));
    }
    lemmas.extend(first.into_iter().flatten());

    let all = reads(t, mentioned.into_iter().chain(lemmas.clone()));
    for table in &facts.tables {
        let own: Vec<&Read> = all.iter().filter(|read| read.table == table.id).collect();
        about_table(t, facts, table, &own, &mut lemmas)?;
    }
    Some(t.all(lemmas))
}

fn enough_values(t: &mut Terms, table: &Table, stretch: &Stretch) -> Term {
    let (needed, available) = (t.sub(stretch.stop, stretch.start), t.combine(1, [(table.max, 1), (table.min, -1)]));
    let available = t.max(available, ZERO);
    t.le(needed, available)
}

fn about_table(t: &mut Terms, facts: &Facts, table: &Table, reads: &[&Read], lemmas: &mut Vec<Term>) -> Option<()> {
    let runs = table.known.as_ref().filter(|_| !reads.is_empty()).map(|values| runs(values, RUNS_AT_ONCE + 1));
    if let Some(runs) = runs.filter(|runs| runs.len() <= RUNS_AT_ONCE) {
        lemmas.extend(reads.iter().map(|read| known_values(t, table, read, &runs)));
    }
    for read in reads {
        let bounds = [t.le(table.min, read.term), t.le(read.term, table.max)];
        let bounds = t.all(bounds);
        lemmas.push(t.implies(table.occupied, bounds));
    }
    let slopes: Vec<_> = facts.slopes.iter().filter(|slope| slope.stretch.table == table.id).collect();
    let distinct: Vec<_> = facts.distinct.iter().filter(|stretch| stretch.table == table.id).collect();
    for (a, b) in pairs(t, reads, !distinct.is_empty())? {
        let (same_place, same_value) = (t.all_equal(&a.indices, &b.indices), t.eq(a.term, b.term));
        lemmas.push(t.implies(same_place, same_value));
        for (slope, (a, b)) in slopes.iter().cartesian_product([(a, b), (b, a)]) {
            let (from, to) = (a.indices[0], b.indices[0]);
            let between = [t.le(slope.stretch.start, from), t.lt(from, to), t.lt(to, slope.stretch.stop)];
            let shortfall = t.combine(0, [(to, slope.rise), (from, -slope.rise), (b.term, -1), (a.term, 1)]);
            let shortfall = t.scale(shortfall, slope.sign);
            let (between, holds) = (t.all(between), t.le(shortfall, ZERO));
            lemmas.push(t.implies(between, holds));
        }
        for stretch in &distinct {
            let mut clash = vec![same_value, t.not(same_place), table.occupied];
            for read in [a, b].iter().filter(|_| table.shape.len() == 1) {
                clash.extend([t.le(stretch.start, read.indices[0]), t.lt(read.indices[0], stretch.stop)]);
            }
            let clash = t.all(clash);
            lemmas.push(t.not(clash));
        }
    }
    Some(())
}

/// The pairs of reads worth relating. Among fixed places, neighbours are enough unless `all`.
fn pairs<'r>(t: &Terms, reads: &[&'r Read], all: bool) -> Option<Vec<(&'r Read, &'r Read)>> {
    let place = |read: &Read| read.indices.iter().map(|&index| t.constant(index)).collect::<Option<Vec<_>>>();
    let (mut fixed, moving): (Vec<&Read>, Vec<&Read>) = reads.iter().partition(|read| !all && place(read).is_some());
    fixed.sort_by_cached_key(|read| place(read));
    (moving.len() * reads.len() <= MOST_PAIRS).then(|| {
        let mixed = moving.iter().copied().cartesian_product(fixed.iter().copied());
        moving.iter().copied().tuple_combinations().chain(mixed).chain(fixed.iter().copied().tuple_windows()).collect()
    })
}

/// Entries `start..end` of a known table, which step evenly.
#[derive(Clone, Copy)]
pub struct Run {
    pub start: usize,
    pub end: usize,
    first: i128,
    rise: i128,
}

/// The first `most` runs of `values`.
pub fn runs(values: &[i32], most: usize) -> Vec<Run> {
    let rise = |at: usize| values.get(at + 1).map(|&next| i128::from(next) - i128::from(values[at]));
    let (mut found, mut start) = (Vec::new(), 0);
    while start < values.len() && found.len() < most {
        let end = (start..values.len())
            .find(|&at| rise(at).is_none() || rise(at) != rise(start))
            .map_or(values.len(), |at| at + 1);
        found.push(Run { start, end, first: values[start].into(), rise: rise(start).unwrap_or(0) });
        start = end;
    }
    found
}

/// What `read` is, if it falls within `runs`.
pub fn known_values(t: &mut Terms, table: &Table, read: &Read, runs: &[Run]) -> Term {
    fn lookup(t: &mut Terms, at: Term, runs: &[Run]) -> Term {
        if let [run] = runs {
            return t.combine(run.first - run.rise * run.start as i128, [(at, run.rise)]);
        }
        let (before, after) = runs.split_at(runs.len() / 2);
        let boundary = t.int(after[0].start as i128);
        let (early, before, after) = (t.lt(at, boundary), lookup(t, at, before), lookup(t, at, after));
        t.ite(early, before, after)
    }
    let (Some(first), Some(last)) = (runs.first(), runs.last()) else { return crate::logic::TRUE };
    let (at, start, end) = (table.flat(t, &read.indices), t.int(first.start as i128), t.int(last.end as i128));
    let (covered, value) = ([t.le(start, at), t.lt(at, end)], lookup(t, at, runs));
    let (covered, equal) = (t.all(covered), t.eq(read.term, value));
    t.implies(covered, equal)
}

/// States `fact` at the ends of its loops, and wherever its reads would meet those in `reads`.
fn instances(t: &mut Terms, fact: &Universal, reads: &[Read]) -> Vec<Term> {
    let vars: Vec<Term> = fact.counters.iter().map(|counter| counter.var).collect();
    let mut choices: Vec<Vec<Term>> = Vec::new();
    if vars.iter().fold(1i128, |count, &var| count.saturating_mul(t.range(var).count())) <= SMALL_QUANTIFIER {
        let values =
            vars.iter().map(|&var| t.range(var).low..=t.range(var).high).multi_cartesian_product().collect_vec();
        choices.extend(values.into_iter().map(|values| values.into_iter().map(|value| t.int(value)).collect()));
    } else {
        let mut candidates = vec![Vec::new(); vars.len()];
        for ((_, pattern), read) in
            fact.patterns.iter().cartesian_product(reads).filter(|((table, _), read)| *table == read.table)
        {
            for guess in invert::guesses(t, pattern.iter().copied().zip(read.indices.iter().copied()).collect(), &vars)
            {
                let value = |var: &Term| guess.iter().find(|solved| solved.0 == *var).map(|solved| solved.1);
                choices.extend(vars.iter().map(value).collect::<Option<Vec<_>>>());
                candidates.iter_mut().zip(&vars).for_each(|(own, var)| own.extend(value(var)));
            }
        }
        for (own, counter) in candidates.iter_mut().zip(&fact.counters) {
            own.extend([counter.start, t.offset(counter.stop, if counter.descending { 1 } else { -1 })]);
        }
        choices.extend(
            candidates
                .iter()
                .map(|own| own.iter().copied().unique().collect_vec())
                .multi_cartesian_product()
                .take(MOST_INSTANCES),
        );
    }
    choices.into_iter().unique().take(MOST_INSTANCES).map(|values| instance(t, fact, &values)).collect()
}

/// `fact` at these values of its counters. A value may use the counters before it.
pub fn instance(t: &mut Terms, fact: &Universal, values: &[Term]) -> Term {
    let mut chosen = Vec::new();
    for (counter, &value) in fact.counters.iter().zip(values) {
        let value = t.substitute(value, &mut chosen.iter().copied().collect());
        chosen.push((counter.var, t.clamp_like(value, counter.var)));
    }
    let inside = t.all(fact.counters.iter().map(|counter| counter.inside));
    let statement = t.implies(inside, fact.body);
    t.substitute(statement, &mut chosen.into_iter().collect::<Substitution>())
}

/// Laws that often settle a bitwise operation without looking at its bits.
pub fn bit_laws(t: &mut Terms, formula: Term) -> Term {
    let operation = |term| match *t.node(term) {
        Node::Bit(op, a, b) => Some((op, [a, b, term])),
        _ => None,
    };
    let operations: Vec<(BitOp, [Term; 3])> = t.cone([formula]).into_iter().filter_map(operation).take(32).collect();
    let mut laws = Vec::new();
    for &(op, [a, b, result]) in &operations {
        for (wide, narrow) in [(a, b), (b, a)] {
            let non_negative = t.le(ZERO, narrow);
            let law = if op == BitOp::And {
                let bounds = [t.le(ZERO, result), t.le(result, narrow)];
                t.all(bounds)
            } else {
                let unit = t.int(1 << t.range(narrow).magnitude_bits());
                let (before, after) = (t.div(wide, unit), t.div(result, unit));
                t.eq(before, after)
            };
            laws.push(t.implies(non_negative, law));
        }
    }
    for ((op, x), (_, y)) in operations.iter().tuple_combinations().filter(|(x, y)| x.0 == y.0) {
        // Any two of an xor's operands and result give the third.
        for follows in if *op == BitOp::Xor { 0..3 } else { 2..3 } {
            let given: Vec<Term> = (0..3).filter(|&at| at != follows).map(|at| t.eq(x[at], y[at])).collect();
            let (given, then) = (t.all(given), t.eq(x[follows], y[follows]));
            laws.push(t.implies(given, then));
        }
    }
    t.all(laws)
}
