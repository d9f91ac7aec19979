//! Guesses that a state equals something: a value that its loop was seen to give it, or a sum of other carries.

use itertools::{Itertools, iproduct};

use super::Guesses;
use super::samples::{Rigour, Sampler};
use crate::flow::record::{Record, Stage};
use crate::flow::terms::{Term, ZERO};
use crate::spec::graph::Binary;

const MOST_ARMS: usize = 4;
const MOST_CARRIES: usize = 16;
const SAMPLES: usize = 32;

/// `states` are those of one loop.
pub fn equalities(record: &mut Record, sampler: &mut Sampler, states: &[usize]) -> Guesses {
    let (mut guesses, value) = (Guesses::default(), record.terms.var(record.value));
    let carries = states.iter().copied().filter(|&state| record.states[state].unknown.is_some()).collect_vec();
    let mut forms = conserved(record, sampler, &carries);
    for &state in &carries {
        forms.extend(remembered(record, state).into_iter().map(|form| (state, form)));
    }
    for (state, form) in forms {
        guesses.entry(state).or_default().insert(record.terms.eq(value, form));
    }
    guesses
}

/// A value that is set under a condition may be set every time, or by the last iteration, or never.
fn remembered(record: &mut Record, state: usize) -> Vec<Term> {
    let (of, done) = (record.states[state].of, record.terms.var(record.iterations));
    let (value, before) = (record.terms.resolve(record.states[state].value), record.terms.offset(done, -1));
    let indices = record.indices_after(of, before);
    let own = indices.iter().map(|pair| pair.0).collect_vec();
    let mut arms = super::arms(&record.terms, value, |arm| !record.are_fixed(&record.terms.variables([arm]), of, &own));
    arms.retain(|&arm| record.is_fixed(arm, of, &own));
    arms.into_iter().take(MOST_ARMS).map(|arm| record.terms.substitute(arm, &indices)).collect()
}

/// Finds each carry whose change, at every sample, is the same sum of multiples of the changes of one or two others.
fn conserved(record: &mut Record, sampler: &mut Sampler, states: &[usize]) -> Vec<(usize, Term)> {
    let carries = states.iter().filter_map(|&state| record.at_stage(state, Stage::Running)).sorted().dedup();
    let carries = carries.take(MOST_CARRIES).collect_vec();
    let Some(scope) = carries.first().map(|&first| record.states[first].scope.clone()) else { return vec![] };
    let changes = carries.iter().map(|&state| {
        let own = &record.states[state];
        let before = record.terms.var(own.stand_in.expect("it is a carry"));
        record.terms.sub(own.value, before)
    });
    let changes = changes.collect_vec();
    // On the grid, the first step is apt to set what the others change.
    let is_grid = record.loops[record.states[carries[0]].of.0].counter.is_none();
    let axes = record.axes.iter().filter(|_| is_grid).map(|axis| record.terms.var(axis.0)).collect_vec();
    let samples = sampler.samples(record, (&scope, &changes), Rigour::IgnoringGuards, SAMPLES).into_iter();
    let rows = samples.filter_map(|mut sample| {
        (axes.is_empty() || axes.iter().any(|&axis| sample.value(&record.terms, axis) != Some(0))).then_some(())?;
        changes.iter().map(|&change| sample.value(&record.terms, change)).collect::<Option<Vec<i32>>>()
    });
    let rows = rows.collect_vec();

    let (mut found, mut free, mut used) = (Vec::new(), (0..carries.len()).collect_vec(), Vec::new());
    for own in (0..carries.len()).rev() {
        let others = free.iter().copied().filter(|&other| other != own).collect_vec();
        let Some((parts, step)) = combination(&rows, own, &others).filter(|_| !used.contains(&own)) else { continue };
        free.retain(|&other| other != own);
        used.extend(parts.iter().map(|part| part.0));
        for stage in [Stage::Running, Stage::Last] {
            let parts = parts.iter().map(|&(other, factor)| Some((record.at_stage(carries[other], stage)?, factor)));
            if let Some((state, parts)) = record.at_stage(carries[own], stage).zip(parts.collect::<Option<Vec<_>>>()) {
                found.push((state, form(record, state, &parts, step)));
            }
        }
    }
    found
}

/// The columns and factors, and the constant, that give column `own` in every row.
fn combination(rows: &[Vec<i32>], own: usize, others: &[usize]) -> Option<(Vec<(usize, i32)>, i32)> {
    let first = rows.first()?;
    let multiples = others.iter().filter_map(|&other| {
        let apart = |row: &Vec<i32>, column: usize| row[column].wrapping_sub(first[column]);
        let row =
            rows.iter().filter(|row| apart(row, other) != 0).min_by_key(|row| apart(row, other).unsigned_abs())?;
        Some(vec![(other, apart(row, own).checked_div(apart(row, other))?)])
    });
    let pairs = iproduct!(others.iter().tuple_combinations(), [1, -1], [1, -1]);
    let pairs = pairs.map(|((&a, &b), first, second)| vec![(a, first), (b, second)]);
    [vec![]].into_iter().chain(multiples).chain(pairs).find_map(|parts| {
        let rest = |row: &Vec<i32>| {
            parts.iter().fold(row[own], |rest, &(other, factor)| rest.wrapping_sub(row[other].wrapping_mul(factor)))
        };
        let step = rows.iter().map(rest).all_equal_value().ok()?;
        Some((parts, step))
    })
}

fn form(record: &mut Record, state: usize, parts: &[(usize, i32)], step: i32) -> Term {
    let (start, count) = super::start_of(record, state);
    let steps = if step == 0 { ZERO } else { record.terms.with(Binary::Mul, count, step) };
    parts.iter().fold(record.terms.add(start, steps), |sum, &(other, factor)| {
        let (start, _) = super::start_of(record, other);
        let now = record.terms.var(record.states[other].unknown.expect("it is a carry"));
        let moved = record.terms.sub(now, start);
        let moved = record.terms.with(Binary::Mul, moved, factor.wrapping_abs());
        record.terms.binary(if factor < 0 { Binary::Sub } else { Binary::Add }, sum, moved)
    })
}
