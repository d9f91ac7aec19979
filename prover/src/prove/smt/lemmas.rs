//! True statements about tables and bitwise operations, made only at the places that a formula mentions.
//!
//! A solver sees each read as a free variable. Since every lemma is true, "unsatisfiable" is a proof.
//! A model may still not extend to whole tables; `complete` finds out, and asks for more lemmas.

use itertools::Itertools;

use crate::logic::{BitOp, Node, Substitution, TRUE, Term, Terms, ZERO};
use crate::prove::facts::{Facts, Slope, Stretch, Table, Universal};
use crate::prove::invert;
use crate::spec::graph::TableId;

/// A known table with more runs than this is stated piece by piece, as models stray into it.
pub const RUNS_AT_ONCE: usize = 512;
const MOST_INSTANCES: usize = 96;
const MOST_LEMMAS: usize = 400_000;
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

/// The assumptions as they bear on `roots`, all at once, or `None` if that would be too large.
pub fn about(t: &mut Terms, facts: &Facts, roots: &[Term]) -> Option<Term> {
    let mut lemmas = facts.ground.clone();
    if facts.tables.is_empty() && facts.universal.is_empty() {
        return Some(t.all(lemmas));
    }
    let (ends, counts) = ends(t, facts, |_| true);
    lemmas.extend(counts);
    let mentioned = [roots, &ends, &lemmas].concat();

    // An instance of one fact may read a table that another is about, so there are two rounds.
    let first: Vec<Vec<Term>> =
        facts.universal.iter().map(|fact| instances(t, fact, &reads(t, mentioned.clone()), true)).collect();
    for (at, fact) in facts.universal.iter().enumerate().filter(|_| first.len() > 1) {
        let others = first.iter().enumerate().filter(|other| other.0 != at).flat_map(|other| other.1.clone());
        lemmas.extend(instances(t, fact, &reads(t, others), true));
    }
    lemmas.extend(first.into_iter().flatten());

    let all = reads(t, mentioned.into_iter().chain(lemmas.clone()));
    for (at, read) in all.iter().enumerate() {
        let table = &facts.tables[read.table.0];
        lemmas.push(bounds(t, table, read));
        lemmas.extend(listed(t, table, read));
        for other in partners(t, facts, read, &all[..at]) {
            lemmas.extend(about_pair(t, facts, read, other));
        }
        (lemmas.len() <= MOST_LEMMAS).then_some(())?;
    }
    Some(t.all(lemmas))
}

/// Terms that read the ends of the stretches of these tables, and that each distinct one has enough values to take.
pub fn ends(t: &mut Terms, facts: &Facts, wanted: impl Fn(TableId) -> bool) -> (Vec<Term>, Vec<Term>) {
    let is_wanted = |stretch: &Stretch| wanted(stretch.table) && facts.tables[stretch.table.0].computed.is_none();
    let (mut mentions, mut counts) = (Vec::new(), Vec::new());
    for Stretch { table, start, stop } in facts.slopes.iter().map(|slope| slope.stretch).filter(is_wanted) {
        let last = t.offset(stop, -1);
        mentions.extend([start, last].map(|at| facts.tables[table.0].entry(t, &[at])));
    }
    for stretch in facts.distinct.iter().filter(|stretch| is_wanted(stretch)) {
        mentions.extend([stretch.start, stretch.stop]);
        counts.push(enough_values(t, &facts.tables[stretch.table.0], stretch));
    }
    (mentions, counts)
}

fn enough_values(t: &mut Terms, table: &Table, stretch: &Stretch) -> Term {
    let (needed, available) = (t.sub(stretch.stop, stretch.start), t.combine(1, [(table.max, 1), (table.min, -1)]));
    let available = t.max(available, ZERO);
    t.le(needed, available)
}

pub fn bounds(t: &mut Terms, table: &Table, read: &Read) -> Term {
    let bounds = [t.le(table.min, read.term), t.le(read.term, table.max)];
    let bounds = t.all(bounds);
    t.implies(table.occupied, bounds)
}

/// What a read of a known table is, unless the table has too many runs to state at once.
pub fn listed(t: &mut Terms, table: &Table, read: &Read) -> Option<Term> {
    let runs = runs(table.known.as_ref()?).take(RUNS_AT_ONCE + 1).collect::<Vec<_>>();
    (runs.len() <= RUNS_AT_ONCE).then_some(())?;
    Some(known_values(t, table, read, &runs))
}

pub fn about_pair(t: &mut Terms, facts: &Facts, a: &Read, b: &Read) -> Vec<Term> {
    let table = &facts.tables[a.table.0];
    let (same_place, same_value) = (t.all_equal(&a.indices, &b.indices), t.eq(a.term, b.term));
    let slopes = facts.slopes.iter().filter(|slope| slope.stretch.table == table.id);
    // A slope along the whole table says it too, if it is stated of equal places.
    let is_whole = |slope: &Slope| slope.stretch.start == ZERO && slope.stretch.stop == table.shape[0];
    let mut lemmas = if slopes.clone().any(is_whole) { vec![] } else { vec![t.implies(same_place, same_value)] };
    for (slope, (a, b)) in slopes.cartesian_product([(a, b), (b, a)]) {
        let (from, to) = (a.indices[0], b.indices[0]);
        let between = match is_whole(slope) {
            true => [t.le(from, to), TRUE, TRUE],
            false => [t.le(slope.stretch.start, from), t.lt(from, to), t.lt(to, slope.stretch.stop)],
        };
        let shortfall = t.combine(0, [(to, slope.rise), (from, -slope.rise), (b.term, -1), (a.term, 1)]);
        let shortfall = t.scale(shortfall, slope.sign);
        let (between, holds) = (t.all(between), t.le(shortfall, ZERO));
        lemmas.push(t.implies(between, holds));
    }
    for stretch in facts.distinct.iter().filter(|stretch| stretch.table == table.id) {
        let mut clash = vec![same_value, t.not(same_place), table.occupied];
        for read in [a, b].iter().filter(|_| table.shape.len() == 1) {
            clash.extend([t.le(stretch.start, read.indices[0]), t.lt(read.indices[0], stretch.stop)]);
        }
        let clash = t.all(clash);
        lemmas.push(t.not(clash));
    }
    lemmas
}

/// The `earlier` reads that are worth relating to `read`. Among fixed places the nearest are enough, unless all must differ.
pub fn partners<'r>(t: &Terms, facts: &Facts, read: &Read, earlier: &'r [Read]) -> Vec<&'r Read> {
    let place = |read: &Read| read.indices.iter().map(|&index| t.constant(index)).collect::<Option<Vec<_>>>();
    let others = earlier.iter().filter(|other| other.table == read.table);
    let all_differ = facts.distinct.iter().any(|stretch| stretch.table == read.table);
    let Some(own) = place(read).filter(|_| !all_differ) else { return others.collect() };
    let (moving, fixed): (Vec<_>, Vec<_>) =
        others.map(|other| (place(other), other)).partition(|pair| pair.0.is_none());
    let (below, above): (Vec<_>, Vec<_>) = fixed.into_iter().partition(|pair| pair.0.as_ref() < Some(&own));
    let nearest = [below.into_iter().max_by(|a, b| a.0.cmp(&b.0)), above.into_iter().min_by(|a, b| a.0.cmp(&b.0))];
    moving.into_iter().chain(nearest.into_iter().flatten()).map(|pair| pair.1).collect()
}

/// Entries `start..end` of a known table, which step evenly.
#[derive(Clone, Copy)]
pub struct Run {
    pub start: usize,
    pub end: usize,
    first: i128,
    rise: i128,
}

pub fn runs(values: &[i32]) -> impl Iterator<Item = Run> {
    let rise = |at: usize| values.get(at + 1).map(|&next| i128::from(next) - i128::from(values[at]));
    let from = move |start: usize| {
        let first = (*values.get(start)?).into();
        let end = (start..values.len())
            .find(|&at| rise(at).is_none() || rise(at) != rise(start))
            .map_or(values.len(), |at| at + 1);
        Some(Run { start, end, first, rise: rise(start).unwrap_or(0) })
    };
    std::iter::successors(from(0), move |run| from(run.end))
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
    let (Some(first), Some(last)) = (runs.first(), runs.last()) else { return TRUE };
    let (at, start, end) = (table.flat(t, &read.indices), t.int(first.start as i128), t.int(last.end as i128));
    let (covered, value) = ([t.le(start, at), t.lt(at, end)], lookup(t, at, runs));
    let (covered, equal) = (t.all(covered), t.eq(read.term, value));
    t.implies(covered, equal)
}

/// States `fact` wherever its reads would meet those in `reads` and, if `thorough`, at the ends of its loops.
pub fn instances(t: &mut Terms, fact: &Universal, reads: &[Read], thorough: bool) -> Vec<Term> {
    let vars: Vec<Term> = fact.counters.iter().map(|counter| counter.var).collect();
    let mut choices: Vec<Vec<Term>> = Vec::new();
    let count = vars.iter().fold(1i128, |count, &var| count.saturating_mul(t.range(var).count()));
    if thorough && count <= SMALL_QUANTIFIER {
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
        let is_met = candidates.iter().any(|own| !own.is_empty());
        for (own, counter) in
            candidates.iter_mut().zip(&fact.counters).filter(|_| thorough || (is_met && vars.len() > 1))
        {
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
