//! Points at which to try a claim before the prover is asked. Most false guesses fail at one of a few dozen.
//!
//! Tables and parameters that no assumption mentions get any values in range. The others get those of a *witness*: an
//! instance that the prover has given for an earlier claim.

use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::deep;
use crate::flow::flatten::Placement;
use crate::flow::intervals;
use crate::flow::record::{Frame, Record};
use crate::flow::terms::{Interval, Node, Term, Terms, Var, ZERO, fold, fold_unary};
use crate::spec::graph::{Binary, Op, TableId};
use crate::spec::{Fact, Instance, Point, Spec};

const TRIES_FOR_A_VARIABLE: usize = 6;

/// How close a sample keeps to what can happen. A claim that fails at a `Strict` one cannot be proved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rigour {
    Strict,
    IgnoringAssumptions,
    IgnoringGuards,
}

/// By their positions in the launch. A question has only the parameters and tables that bear on it.
#[derive(Default)]
struct Witness {
    params: FxHashMap<usize, i128>,
    tables: FxHashMap<usize, Arc<[i32]>>,
}

/// The parameters and tables that cannot be chosen freely.
#[derive(Default)]
struct Tied {
    params: FxHashSet<usize>,
    tables: FxHashSet<usize>,
}

pub struct Sampler<'p> {
    launch: &'p Spec,
    tied: Rc<Tied>,
    witnesses: Vec<Rc<Witness>>,
    draws: u64,
}

pub struct Sample<'p> {
    launch: &'p Spec,
    tied: Rc<Tied>,
    witness: Rc<Witness>,
    seed: u64,
    variables: FxHashMap<Var, i32>,
    done: IndexMap<Term, i32, FxBuildHasher>,
}

/// A variable to choose: its range, the values worth trying, and the conditions that can be tested once it is chosen.
struct Choice {
    var: Var,
    range: Option<[Term; 2]>,
    hints: Vec<(Term, bool)>,
    conditions: Vec<Term>,
}

impl<'p> Sampler<'p> {
    pub fn new(launch: &'p Spec) -> Self {
        let (mut tied, mut exprs) = (Tied::default(), Vec::new());
        for fact in launch.assumptions.iter().map(|assumption| &assumption.fact) {
            exprs.extend(fact.exprs());
            if let Fact::Sorted(stretch) | Fact::Distinct(stretch) = fact {
                tied.tables.insert(stretch.table.0);
            }
        }
        for (at, table) in launch.tables.iter().enumerate() {
            let ends = table.min.into_iter().chain(table.max).filter(|&end| launch.graph.constant(end).is_none());
            tied.tables.extend((ends.count() > 0 || !table.is_free()).then_some(at));
        }
        for expr in launch.graph.cone(exprs) {
            match launch.graph[expr].op {
                Op::Param(id) => _ = tied.params.insert(id.0),
                Op::Read(id, _) => _ = tied.tables.insert(id.0),
                _ => {}
            }
        }
        Sampler { launch, tied: tied.into(), witnesses: vec![], draws: 0 }
    }

    /// The sample at which the prover has found a question to fail. Its instance serves for later samples too.
    pub fn learn(&mut self, variables: &[Var], question: &Spec, instance: &Instance, point: &Point) -> Sample<'p> {
        let params = question.params.iter().zip(&instance.params).filter_map(|(param, &value)| {
            Some((self.launch.params.iter().position(|own| own.name == param.name)?, value))
        });
        let tables = question.tables.iter().zip(&instance.tables).filter_map(|(table, values)| {
            Some((self.launch.tables.iter().position(|own| own.name == table.name)?, values.clone()))
        });
        self.witnesses.push(Rc::new(Witness { params: params.collect(), tables: tables.collect() }));
        let values = point.step.iter().chain(&point.cluster).chain(&point.loops).map(|&value| value as i32);
        let variables = variables.iter().copied().zip(values).collect();
        Sample { variables, ..self.blank(Rigour::Strict, self.witnesses.len() - 1) }
    }

    /// Tables that break an assumption would make true guesses fail.
    pub fn keep_latest(&mut self, is_admitted: bool) {
        self.witnesses.truncate(self.witnesses.len() - usize::from(!is_admitted));
    }

    fn blank(&mut self, rigour: Rigour, witness: usize) -> Sample<'p> {
        Sample {
            launch: self.launch,
            tied: if rigour == Rigour::Strict { self.tied.clone() } else { Rc::default() },
            witness: self.witnesses.get(witness).cloned().unwrap_or_default(),
            seed: self.draw(),
            variables: FxHashMap::default(),
            done: IndexMap::default(),
        }
    }

    fn draw(&mut self) -> u64 {
        self.draws += 1;
        scrambled(self.draws)
    }

    /// Up to `count` points of the scope, with a value for each variable of `terms`.
    pub fn samples(
        &mut self,
        record: &mut Record,
        (scope, terms): (&[Frame], &[Term]),
        rigour: Rigour,
        count: usize,
    ) -> Vec<Sample<'p>> {
        let Some(choices) = choices(record, scope, terms) else { return vec![] };
        let samples = (0..count).filter_map(|_| {
            // Some have no witness, so that free tables take other values too.
            let witness = self.draw() as usize % (self.witnesses.len() + 1);
            let mut sample = self.blank(rigour, witness);
            for choice in &choices {
                let is_met = self.choose(&record.terms, choice, &mut sample, rigour);
                (is_met || rigour == Rigour::IgnoringGuards).then_some(())?;
            }
            Some(sample)
        });
        samples.collect()
    }

    /// Returns whether the value is in range and meets its conditions.
    fn choose(&mut self, terms: &Terms, choice: &Choice, sample: &mut Sample, rigour: Rigour) -> bool {
        let (range, is_empty) = match choice.range.map(|range| range.map(|end| sample.value(terms, end))) {
            None => (Interval::ANY, false),
            Some([Some(start), Some(stop)]) => (Interval::new(start, stop.saturating_sub(1)), stop <= start),
            Some(_) => (Interval::point(0), true),
        };
        let hints = choice.hints.iter().filter_map(|&(hint, is_equal)| Some((sample.value(terms, hint)?, is_equal)));
        let (hints, before) = (hints.collect_vec(), sample.done.len());
        let tries = if rigour == Rigour::IgnoringGuards || is_empty { 1 } else { TRIES_FOR_A_VARIABLE };
        (0..tries).any(|attempt| {
            let (dice, equal) = (self.draw(), hints.iter().find(|hint| hint.1 && attempt == 0));
            let value = match equal.or(hints.get((dice >> 40) as usize % (2 * hints.len() + 1))) {
                Some(&(hint, is_equal)) => i64::from(hint) + if is_equal { 0 } else { dice as i64 % 2 },
                None => pick(range, dice).into(),
            };
            sample.done.truncate(before);
            sample.variables.insert(choice.var, value.clamp(range.low, range.high) as i32);
            !is_empty && choice.conditions.iter().all(|&condition| sample.holds(terms, condition) == Some(true))
        })
    }
}

fn choices(record: &mut Record, scope: &[Frame], terms: &[Term]) -> Option<Vec<Choice>> {
    let place = Placement::of(record, scope, terms, &[]).ok()?;
    let axes = record.axes.iter().map(|&(axis, size)| (axis, Some([ZERO, size])));
    // The first stands for no variable, and takes the conditions that have none.
    let all = [(record.value, Some([ZERO, crate::flow::terms::ONE]))].into_iter().chain(axes).chain(place.loops);
    let all = all.collect_vec().into_iter();
    let mut choices =
        all.map(|(var, range)| Choice { var, range, hints: hints(record, var), conditions: vec![] }).collect_vec();
    for condition in place.conditions {
        let used = record.terms.variables([condition]);
        let last = choices.iter().rposition(|choice| used.contains(&choice.var));
        choices[last.unwrap_or(0)].conditions.push(condition);
    }
    Some(choices)
}

/// What an unknown's facts compare it with, and whether they say that it is equal to that.
fn hints(record: &mut Record, var: Var) -> Vec<(Term, bool)> {
    let Some(known) = record.terms.unknown(var).and_then(|unknown| unknown.known.clone()) else { return vec![] };
    let value = record.terms.var(record.value);
    let hints = record.bounds(known.state).1.into_iter().filter_map(|fact| {
        let Node::Binary(op, a, b) = record.terms[fact] else { return None };
        let other = [(a, b), (b, a)].into_iter().find(|pair| pair.0 == value)?.1;
        Some((record.terms.substitute(other, &[(record.iterations, known.iterations)]), op == Binary::Eq))
    });
    hints.collect()
}

impl Sample<'_> {
    pub fn holds(&mut self, terms: &Terms, condition: Term) -> Option<bool> {
        Some(self.value(terms, condition)? != 0)
    }

    /// Gives these variables other values, or none.
    pub fn assign(&mut self, values: Vec<(Var, Option<i32>)>) {
        self.done.clear();
        for (var, value) in values {
            self.variables.remove(&var);
            self.variables.extend(value.map(|value| (var, value)));
        }
    }

    /// `None` if it is undefined, or rests on something that this sample has no value for.
    pub fn value(&mut self, terms: &Terms, term: Term) -> Option<i32> {
        if let Some(value) = terms.value(term).or_else(|| self.done.get(&term).copied()) {
            return Some(value);
        }
        let value = deep(|| self.work_out(terms, term))?;
        self.done.insert(term, value);
        Some(value)
    }

    fn work_out(&mut self, terms: &Terms, term: Term) -> Option<i32> {
        match terms[term] {
            Node::Int(_) | Node::Bool(_) => None,
            Node::Param(id) => {
                let param = &self.launch.params[id.0];
                let is_free = param.min == param.max || !self.tied.params.contains(&id.0);
                let any =
                    is_free.then(|| pick(Interval::new(param.min, param.max), scrambled(self.seed ^ id.0 as u64)));
                self.witness.params.get(&id.0).map(|&value| value as i32).or(any)
            }
            Node::Var(var) => match terms.definition(var) {
                Some(definition) => self.value(terms, definition),
                None => self.variables.get(&var).copied(),
            },
            Node::Read(table, ref index) => {
                let index: Vec<i32> = index.iter().map(|&at| self.value(terms, at)).collect::<Option<_>>()?;
                self.entry(table, &index)
            }
            Node::Exact(a) | Node::Traced(a) | Node::Binary(Binary::MultipleOf, a, _) => self.value(terms, a),
            Node::Not(a) => Some((self.value(terms, a)? == 0).into()),
            Node::Unary(op, a) => Some(fold_unary(op, self.value(terms, a)?)),
            Node::Binary(op, a, b) => fold(op, self.value(terms, a)?, self.value(terms, b)?),
            Node::Select { test, then, otherwise, .. } => {
                let arm = if self.holds(terms, test)? { then } else { otherwise };
                self.value(terms, arm)
            }
        }
    }

    fn entry(&self, id: TableId, index: &[i32]) -> Option<i32> {
        let table = self.launch.tables.get(id.0)?;
        let flat = index.iter().zip(&table.shape).fold(0i128, |flat, (&at, &size)| {
            let size = self.launch.graph.constant(size).unwrap_or(i32::MAX.into());
            flat.wrapping_mul(size).wrapping_add(i128::from(at).min(size - 1).max(0))
        });
        let given = table.values.as_ref().or(self.witness.tables.get(&id.0));
        let any = || {
            pick(intervals::entries(self.launch, id), scrambled(self.seed ^ ((id.0 + 1) << 32) as u64 ^ flat as u64))
        };
        match given.filter(|values| !values.is_empty()) {
            Some(values) => values.get(flat as usize).copied(),
            None => (!self.tied.tables.contains(&id.0)).then(any),
        }
    }
}

/// Mostly an end of the range, or a small number.
fn pick(range: Interval, dice: u64) -> i32 {
    let (near, any) = (0.clamp(range.low, range.high), (dice >> 8) as i64);
    let value = match dice % 8 {
        0 => range.low,
        1 => range.high,
        2 => near,
        3 => near + 1,
        4 | 5 => near + any % 10,
        _ => range.low + any % (range.high - range.low + 1),
    };
    value.min(range.high) as i32
}

fn scrambled(number: u64) -> u64 {
    let mix = |n: u64, shift: u32, factor: u64| (n ^ (n >> shift)).wrapping_mul(factor);
    let spread =
        mix(mix(number.wrapping_mul(0x9e37_79b9_7f4a_7c15), 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb);
    spread ^ (spread >> 31)
}
