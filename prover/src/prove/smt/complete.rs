//! Extends a model, which fixes only the entries that were read, to whole tables.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::lemmas::{self, Read};
use super::portfolio::Model;
use crate::logic::{Node, Term, Terms, Valuation};
use crate::prove::computed::{Whole, all_values};
use crate::prove::facts::{Facts, Stretch, Table, Universal};
use crate::spec::graph::TableId;
use crate::spec::{Instance, limits};

const MOST_ENTRIES: i128 = 1 << 24;
/// How many broken places of one assumption are handed back at a time.
const MOST_REPAIRS: usize = 4096;

pub enum Completion {
    Whole(Instance),
    /// The tables break an assumption. These terms, as lemmas and as mentions, rule that out.
    Needs {
        lemmas: Vec<Term>,
        mentions: Vec<Term>,
        rough: Instance,
    },
    /// The formula does not hold once the computed tables have their real entries.
    Astray,
    TooLarge,
}

/// `model` satisfies `formula`, and has a value for each of `reads`.
pub fn complete(t: &mut Terms, facts: &Facts, formula: Term, reads: &[Read], model: &mut Model) -> Completion {
    let params = model.values(t, &facts.params);
    let shapes: Vec<Vec<i128>> = facts.tables.iter().map(|table| model.values(t, &table.shape)).collect();
    let (mut lemmas, mut mentions, mut tables) = (Vec::new(), Vec::new(), Vec::new());
    for (table, shape) in facts.tables.iter().zip(&shapes) {
        let count = shape.iter().fold(1i128, |count, &size| count.saturating_mul(size.max(0)));
        let own = reads.iter().filter(|read| read.table == table.id && count > 0);
        let fixed: Vec<(usize, i128, &Read)> =
            own.map(|read| (flat(shape, &model.values(t, &read.indices)), model.value(t, read.term), read)).collect();
        tables.push(match &table.known {
            Some(values) => {
                let wrong = fixed.iter().filter(|&&(at, value, _)| i128::from(values[at]) != value);
                lemmas.extend(wrong.map(|&(at, _, read)| pin_near(t, table, values, at, read)));
                values.clone()
            }
            None if table.computed.is_some() && count > limits::COMPUTED_ENTRIES => return Completion::TooLarge,
            None if table.computed.is_some() => Arc::default(),
            None if count > MOST_ENTRIES => return Completion::TooLarge,
            None => fill(t, facts, table, count as usize, fixed.iter().map(|&(at, value, _)| (at, value)), model),
        });
    }

    let tables = all_values(t, facts, &params, tables);
    let all = Whole { facts, shapes: &shapes, tables: &tables };
    let entries = |table: TableId, indices: &[i128]| all.entry(table, indices);
    let mut bound: Vec<(Term, i128)> = facts.params.iter().copied().zip(params.iter().copied()).collect();
    for fact in &facts.universal {
        let (mut broken, mut allowance) = (Vec::new(), MOST_ENTRIES);
        if exceptions(t, fact, 0, &mut bound, &entries, &mut broken, &mut allowance).is_none() {
            return Completion::TooLarge;
        }
        for values in broken {
            let values: Vec<Term> = values.into_iter().map(|value| t.int(value)).collect();
            lemmas.push(lemmas::instance(t, fact, &values));
        }
    }
    let mut whole = Valuation::new(bound).with_tables(&entries);
    lemmas.extend(facts.ground.iter().filter(|&&fact| !whole.holds(t, fact)));
    for (table, at) in disorder(t, facts, &tables, &mut whole).into_iter().take(MOST_REPAIRS) {
        let indices: Vec<Term> = unflatten(&shapes[table.0], at).into_iter().map(|index| t.int(index)).collect();
        // Not `entry`, which would fold a known table's value and leave nothing to relate.
        mentions.push(t.read(table, indices, facts.tables[table.0].range));
    }
    let chosen = facts.tables.iter().zip(&tables).map(|(table, values)| match table.computed {
        Some(_) => Arc::default(),
        None => values.clone(),
    });
    let instance = Instance { params, tables: chosen.collect() };
    if !lemmas.is_empty() || !mentions.is_empty() {
        return Completion::Needs { lemmas, mentions, rough: instance };
    }
    let vars = t.cone([formula]).into_iter().filter(|&term| matches!(t.node(term), Node::Var(_)));
    if !Valuation::new(vars.map(|var| (var, model.value(t, var)))).with_tables(&entries).holds(t, formula) {
        return Completion::Astray;
    }
    Completion::Whole(instance)
}

fn flat(shape: &[i128], indices: &[i128]) -> usize {
    indices.iter().zip(shape).fold(0, |outer, (&index, &size)| outer * size + index.clamp(0, (size - 1).max(0)))
        as usize
}

fn unflatten(shape: &[i128], at: usize) -> Vec<i128> {
    (0..shape.len()).map(|axis| at as i128 / shape[axis + 1..].iter().product::<i128>() % shape[axis]).collect()
}

/// States the known values on either side of a place where the model guessed wrong.
fn pin_near(t: &mut Terms, table: &Table, values: &[i32], at: usize, read: &Read) -> Term {
    let pieces = lemmas::runs(values).chunks(lemmas::RUNS_AT_ONCE);
    let mut pieces = pieces.into_iter().map(Vec::from_iter);
    let piece = pieces.find(|piece| piece.last().is_some_and(|run| run.end > at));
    lemmas::known_values(t, table, read, &piece.unwrap_or_default())
}

fn places(t: &Terms, stretch: &Stretch, model: &mut Valuation) -> std::ops::Range<usize> {
    let [start, stop] = [stretch.start, stretch.stop].map(|bound| model.value(t, bound).max(0) as usize);
    start.min(stop)..stop
}

/// Chooses the entries that nothing read, so as to keep the assumptions if that is easy.
fn fill(
    t: &Terms,
    facts: &Facts,
    table: &Table,
    count: usize,
    fixed: impl Iterator<Item = (usize, i128)>,
    model: &mut Model,
) -> Arc<[i32]> {
    let (min, max) = (model.value(t, table.min), model.value(t, table.max));
    let plain = 0.min(max).max(min);
    let mut cells: Vec<Option<i32>> = vec![None; count];
    fixed.for_each(|(at, value)| cells[at] = Some(value as i32));

    let slopes: Vec<_> = facts
        .slopes
        .iter()
        .filter(|slope| slope.stretch.table == table.id)
        .map(|slope| (slope, places(t, &slope.stretch, model)))
        .collect();
    let mut next_fixed = 0;
    for at in (1..count).filter(|_| !slopes.is_empty()) {
        let (None, Some(previous)) = (cells[at], cells[at - 1].map(i128::from)) else { continue };
        next_fixed = (next_fixed.max(at)..count).find(|&later| cells[later].is_some()).unwrap_or(count);
        let (mut low, mut high, mut applies) = (min, max, false);
        for (slope, _) in slopes.iter().filter(|(_, places)| places.contains(&(at - 1)) && places.contains(&at)) {
            let target = cells
                .get(next_fixed)
                .copied()
                .flatten()
                .map(|later| i128::from(later) - slope.rise * (next_fixed - at) as i128);
            let (floor, ceiling) = if slope.sign > 0 {
                (Some(previous + slope.rise), target)
            } else {
                (target, Some(previous + slope.rise))
            };
            (low, high, applies) = (low.max(floor.unwrap_or(min)), high.min(ceiling.unwrap_or(max)), true);
        }
        cells[at] = applies.then(|| previous.min(high).max(low).min(max) as i32);
    }

    for stretch in facts.distinct.iter().filter(|stretch| stretch.table == table.id) {
        let cells = &mut cells[places(t, stretch, model)];
        let taken: FxHashSet<i32> = cells.iter().flatten().copied().collect();
        let mut unused =
            (plain..=max).chain((min..plain).rev()).map(|value| value as i32).filter(|value| !taken.contains(value));
        cells.iter_mut().filter(|cell| cell.is_none()).for_each(|cell| *cell = unused.next());
    }

    // A value that satisfies a quantified assumption in one place often does in the next.
    let repeat = facts.universal.iter().any(|fact| fact.patterns.iter().any(|pattern| pattern.0 == table.id));
    let mut previous = plain as i32;
    let values = cells.into_iter().map(|cell| {
        previous = cell.unwrap_or(if repeat { previous } else { plain as i32 });
        previous
    });
    values.collect()
}

/// Collects counter values at which `fact` fails. `None` if there are too many to try.
fn exceptions(
    t: &Terms,
    fact: &Universal,
    depth: usize,
    bound: &mut Vec<(Term, i128)>,
    entries: &dyn Fn(TableId, &[i128]) -> i128,
    broken: &mut Vec<Vec<i128>>,
    allowance: &mut i128,
) -> Option<()> {
    *allowance = Some(*allowance - 1).filter(|&left| left > 0)?;
    let mut here = Valuation::new(bound.iter().copied()).with_tables(entries);
    let Some(counter) = fact.counters.get(depth) else {
        if !here.holds(t, fact.body) {
            broken.push(bound[bound.len() - depth..].iter().map(|pair| pair.1).collect());
        }
        return Some(());
    };
    let [mut value, stop, step] = [counter.start, counter.stop, counter.step].map(|term| here.value(t, term));
    let sign = if counter.descending { -1 } else { 1 };
    while sign * value < sign * stop && broken.len() < MOST_REPAIRS {
        bound.push((counter.var, value));
        exceptions(t, fact, depth + 1, bound, entries, broken, allowance)?;
        bound.pop();
        value += sign * step.max(1);
    }
    Some(())
}

/// The entries that break a slope, or repeat where they should be distinct.
fn disorder(t: &Terms, facts: &Facts, tables: &[Arc<[i32]>], whole: &mut Valuation) -> Vec<(TableId, usize)> {
    let mut found = Vec::new();
    // Exact totals are not listed, and are in order if their summands are in range.
    for slope in facts.slopes.iter().filter(|slope| !tables[slope.stretch.table.0].is_empty()) {
        let (table, values) = (slope.stretch.table, &tables[slope.stretch.table.0]);
        let breaks = |&at: &usize| slope.sign * (i128::from(values[at]) - i128::from(values[at - 1]) - slope.rise) < 0;
        found.extend(
            places(t, &slope.stretch, whole).skip(1).filter(breaks).flat_map(|at| [(table, at - 1), (table, at)]),
        );
    }
    for stretch in &facts.distinct {
        let mut first = FxHashMap::default();
        let repeats =
            places(t, stretch, whole).filter_map(|at| Some([first.insert(tables[stretch.table.0][at], at)?, at]));
        found.extend(repeats.take(32).flatten().map(|at| (stretch.table, at)));
    }
    found
}
