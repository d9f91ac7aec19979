//! Instances of a spec, each run for a moment to see whether the open checks fail on it.

use std::sync::Arc;

use itertools::Itertools;
use num_integer::Integer;

use super::landmarks::Landmarks;
use crate::Cancel;
use crate::advice::glance;
use crate::check::Check;
use crate::reference::{self, Budget, Eval, World};
use crate::spec::graph::{Binary, Op, ParamId, TableId};
use crate::spec::{Computation, Fact, Instance, Spec};

/// What hardware asks sizes to be multiples of.
pub const ALIGNMENTS: [i128; 7] = [2, 4, 8, 16, 32, 64, 128];
const MOST_QUANTITIES: usize = 16;
/// For all samples together, in the reference engine's units. A table costs a unit for each entry.
const BUDGET: u64 = 1 << 22;
const GLANCE: u64 = 1024;
const LARGEST_TABLE: i128 = 1 << 17;

/// Something that the spec leaves open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quantity {
    Param(usize),
    Table(usize),
    /// The sum of a table that the spec adds up.
    Total(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// Every subject ran, and was walked to its end with no fault.
    Safe,
    Failing,
    Unclear,
}

pub struct Sample {
    pub instance: Instance,
    pub outcome: Outcome,
}

pub struct Samples<'a> {
    spec: &'a Spec,
    open: &'a [&'a Check],
    budget: Budget<'a>,
    pub quantities: Vec<Quantity>,
    pub list: Vec<Sample>,
}

/// A table's entries, from their position and the table's length.
type Pattern = fn(i128, i128) -> i128;
const PATTERNS: [Pattern; 8] = [
    |at, _| at,
    |_, _| 0,
    |_, _| 1,
    |at, _| (at + 1).min(3),
    |at, _| at / 2,
    |at, _| at % 2,
    |at, length| length - 1 - at,
    |at, _| (at == 1).into(),
];

impl Quantity {
    pub fn name(self, spec: &Spec) -> String {
        match self {
            Quantity::Param(n) => spec.params[n].name.clone(),
            Quantity::Table(n) => spec.tables[n].name.clone(),
            Quantity::Total(n) => format!("sum({})", spec.tables[n].name),
        }
    }

    /// The least and the greatest value. An empty table has neither.
    pub fn extremes(self, instance: &Instance) -> Option<(i128, i128)> {
        match self {
            Quantity::Param(n) => Some((instance.params[n], instance.params[n])),
            Quantity::Total(n) => {
                Some(instance.tables[n].iter().map(|&entry| i128::from(entry)).sum()).map(|sum| (sum, sum))
            }
            Quantity::Table(n) => {
                Some(((*instance.tables[n].iter().min()?).into(), (*instance.tables[n].iter().max()?).into()))
            }
        }
    }
}

impl<'a> Samples<'a> {
    pub fn new(spec: &'a Spec, open: &'a [&'a Check], cancel: &'a Cancel) -> Self {
        let params = spec.params.iter().positions(|param| param.min < param.max).map(Quantity::Param);
        let tables = spec.tables.iter().positions(|table| table.is_free()).map(Quantity::Table);
        let sums = spec.tables.iter().positions(|table| matches!(table.computed, Some(Computation::RunningSum(_))));
        let summed = spec.with_sources(sums.map(TableId)).into_iter().map(|table| table.0);
        let totals =
            summed.filter(|&n| spec.tables[n].is_free() && spec.tables[n].shape.len() == 1).map(Quantity::Total);
        let quantities = params.chain(totals).chain(tables).take(MOST_QUANTITIES).collect();
        Samples { spec, open, budget: Budget { left: BUDGET, cancel }, quantities, list: vec![] }
    }

    pub fn add_failing(&mut self, instance: &Instance) {
        self.list.retain(|sample| sample.instance != *instance);
        self.list.push(Sample { instance: instance.clone(), outcome: Outcome::Failing });
    }

    /// Looks for safe instances near `seed`, and then for the edges of the region around them.
    pub fn survey(&mut self, seed: &Instance, landmarks: &Landmarks) {
        let mut anchors = Vec::new();
        for params in self.round_sizes(seed, landmarks).into_iter().unique() {
            let Some(start) = self.with_params(seed, params) else { continue };
            let patterned = PATTERNS.map(|pattern| self.with_tables(&start, pattern));
            let shifted = landmarks.offsets.iter().map(|&offset| self.with_tables(&start, |_, _| offset)).collect_vec();
            let mut tries = patterned.into_iter().chain([start]).chain(shifted).dedup();
            anchors.extend(tries.find(|each| self.run(each.clone()) == Outcome::Safe));
        }
        anchors.truncate(2);
        if anchors.len() < 2 {
            self.explore(seed, landmarks);
            let safe = self.list.iter().rfind(|sample| sample.outcome == Outcome::Safe);
            anchors.extend(safe.map(|sample| sample.instance.clone()));
        }
        anchors.iter().dedup().for_each(|anchor| self.explore(anchor, landmarks));
        // A limit on one parameter may grow with another, which shows only where that one is large.
        if self.quantities.iter().filter(|each| matches!(each, Quantity::Param(_))).count() > 1 {
            let safe = self.list.iter().filter(|sample| sample.outcome == Outcome::Safe).map(|sample| &sample.instance);
            let largest = safe.max_by_key(|instance| instance.params.iter().sum::<i128>()).cloned();
            largest.iter().for_each(|largest| self.explore(largest, landmarks));
        }
    }

    /// Choices of the parameters that are likely to be safe: small multiples of whatever divides them.
    fn round_sizes(&self, seed: &Instance, landmarks: &Landmarks) -> [Vec<i128>; 5] {
        let world = World::new(self.spec, seed);
        let divisors = landmarks.divisors.iter().map(|each| each.value(&world)).filter(|d| (1..1 << 24).contains(d));
        let round = divisors.fold(1, |round: i128, d| Some(round.lcm(&d)).filter(|&n| n < 1 << 40).unwrap_or(round));
        let rounded = |unit: i128, extra: i128| {
            let values = self.spec.params.iter().enumerate().map(|(n, param)| {
                let divided = landmarks.divided.is_empty() || landmarks.divided.contains(&n);
                let (unit, extra) =
                    if divided { (self.stride(n).lcm(&unit), extra) } else { (self.stride(n), extra.min(1)) };
                let first = Integer::next_multiple_of(&param.min.max(1), &unit);
                [first + extra * unit, first, seed.params[n]].into_iter().find(|&v| v <= param.max).unwrap_or(param.max)
            });
            values.collect_vec()
        };
        [rounded(round, 3), rounded(round, 0), rounded(round.lcm(&128), 0), rounded(1, 3), seed.params.clone()]
    }

    /// Varies one quantity at a time, and finds the nearest value on each side at which the outcome flips.
    pub fn explore(&mut self, centre: &Instance, landmarks: &Landmarks) {
        let fails = self.run(centre.clone()) == Outcome::Failing;
        for quantity in self.quantities.clone() {
            let Some((least, greatest)) = quantity.extremes(centre) else { continue };
            let (stride, values) = self.values_to_try(quantity, centre, landmarks);
            let flips = |samples: &mut Self, value| {
                let outcome = samples.with_value(centre, quantity, value).map(|moved| samples.run(moved));
                outcome.is_some_and(|outcome| (outcome == Outcome::Failing) != fails)
            };
            let tried = values.into_iter().map(|value| (value, flips(self, value))).collect_vec();
            let below = tried.iter().rev().filter(|each| each.0 < least).collect_vec();
            for (start, side) in [(least, below), (greatest, tried.iter().filter(|each| each.0 > greatest).collect())] {
                let Some(at) = side.iter().position(|each| each.1) else { continue };
                let (mut same, mut flipped) = (at.checked_sub(1).map_or(start, |before| side[before].0), side[at].0);
                while (flipped - same).abs() >= 2 * stride {
                    let middle = same + (flipped - same) / stride / 2 * stride;
                    *(if flips(self, middle) { &mut flipped } else { &mut same }) = middle;
                }
            }
            if let Quantity::Table(n) = quantity {
                PATTERNS.into_iter().for_each(|pattern| _ = self.run(self.with_table(centre.clone(), n, pattern)));
            }
        }
    }

    /// In order, with the step between the values that the assumptions allow.
    fn values_to_try(&self, quantity: Quantity, centre: &Instance, landmarks: &Landmarks) -> (i128, Vec<i128>) {
        let world = World::new(self.spec, centre);
        let mut values =
            landmarks.limits.iter().map(|limit| limit.value(&world)).flat_map(|n| [n - 1, n]).collect_vec();
        let (stride, (min, max)) = match quantity {
            Quantity::Table(n) => (1, self.table_range(&world, n)),
            Quantity::Total(n) => {
                let ((min, max), length) = (self.table_range(&world, n), centre.tables[n].len() as i128);
                values.extend((0..31).map(|power| 1 << power));
                (1, (min * length, max * length))
            }
            Quantity::Param(n) => {
                let (own, stride) = (centre.params[n], self.stride(n));
                let units =
                    landmarks.divisors.iter().map(|divisor| divisor.value(&world)).chain(ALIGNMENTS).chain([stride]);
                values.extend(units.filter(|&unit| unit > 0).map(|unit| (own.div_euclid(unit) + 1) * unit));
                values.extend([own - stride, 2 * own, 3 * own]);
                (stride, (self.spec.params[n].min, self.spec.params[n].max))
            }
        };
        values.extend([-1, 0, 1, Integer::next_multiple_of(&min, &stride), max.prev_multiple_of(&stride)]);
        (
            stride,
            values
                .into_iter()
                .filter(|value| (min..=max).contains(value) && value % stride == 0)
                .sorted()
                .dedup()
                .collect(),
        )
    }

    /// `c`, if the spec assumes that the parameter `% c == 0`.
    fn stride(&self, param: usize) -> i128 {
        let graph = &self.spec.graph;
        let modulus = |fact: &Fact| {
            let Fact::Holds { body, .. } = fact else { return None };
            let Op::Binary(Binary::Eq, remainder, zero) = graph[*body].op else { return None };
            let Op::Binary(Binary::FloorMod, own, by) = graph[remainder].op else { return None };
            graph.constant(by).filter(|_| graph[own].op == Op::Param(ParamId(param)) && graph.constant(zero) == Some(0))
        };
        self.spec
            .assumptions
            .iter()
            .filter_map(|each| modulus(&each.fact))
            .filter(|by| (1..1 << 40).contains(by))
            .max()
            .unwrap_or(1)
    }

    fn table_range(&self, world: &World, n: usize) -> (i128, i128) {
        let (table, (low, high)) = (&self.spec.tables[n], (i32::MIN.into(), i32::MAX.into()));
        let end = |end: Option<_>, widest| end.map_or(widest, |end| Eval::new(world).value(end).clamp(low, high));
        (end(table.min, low), end(table.max, high))
    }

    fn with_table(&self, mut instance: Instance, n: usize, pattern: impl Fn(i128, i128) -> i128) -> Instance {
        let ((min, max), length) =
            (self.table_range(&World::new(self.spec, &instance), n), instance.tables[n].len() as i128);
        instance.tables[n] = (0..length).map(|at| pattern(at, length).min(max).max(min) as i32).collect();
        instance
    }

    fn with_tables(&self, instance: &Instance, pattern: impl Fn(i128, i128) -> i128) -> Instance {
        self.quantities.iter().fold(instance.clone(), |all, quantity| match *quantity {
            Quantity::Table(n) => self.with_table(all, n, &pattern),
            Quantity::Param(_) | Quantity::Total(_) => all,
        })
    }

    /// Tables are stretched or cut to their new shapes, and a table that counts up goes on counting.
    fn with_params(&self, old: &Instance, params: Vec<i128>) -> Option<Instance> {
        let mut new = Instance { params, tables: old.tables.clone() };
        let shapes = World::new(self.spec, &Instance { tables: vec![], ..new.clone() }).table_shapes;
        for (n, shape) in shapes.iter().enumerate().filter(|(n, _)| self.spec.tables[*n].is_free()) {
            let length = shape.iter().fold(1i128, |count, &size| count.saturating_mul(size.max(0)));
            let (values, length) = (&old.tables[n], Some(length).filter(|&length| length <= LARGEST_TABLE)?);
            let counts = values.len() > 1 && values.iter().copied().eq(0..values.len() as i32);
            let entry = |at: i128, _| {
                values.get(at as usize).or(values.last()).map_or(0, |&v| if counts { at } else { v.into() })
            };
            new.tables[n] = Arc::from(vec![0; length as usize]);
            new = self.with_table(new, n, entry);
        }
        Some(new)
    }

    /// A table of one value takes the new one throughout. Any other keeps its order, and changes at one end.
    fn with_value(&self, old: &Instance, quantity: Quantity, value: i128) -> Option<Instance> {
        let (least, greatest) = quantity.extremes(old)?;
        match quantity {
            Quantity::Param(n) => {
                let mut params = old.params.clone();
                params[n] = value;
                self.with_params(old, params)
            }
            Quantity::Total(n) => Some(self.with_table(old.clone(), n, |at, length| (value + at).div_euclid(length))),
            Quantity::Table(n) => Some(self.with_table(old.clone(), n, |at, length| {
                let changes = least == greatest || at == if value <= least { 0 } else { length - 1 };
                if changes { value } else { old.tables[n][at as usize].into() }
            })),
        }
    }

    fn run(&mut self, instance: Instance) -> Outcome {
        if let Some(known) = self.list.iter().find(|sample| sample.instance == instance) {
            return known.outcome;
        }
        let entries: usize = instance.tables.iter().map(|values| values.len()).sum();
        let world = World::new(self.spec, &instance);
        let admitted = self.budget.spend(entries as u64 + GLANCE * self.open.len() as u64).is_ok()
            && reference::admits(&world, &mut self.budget) == Ok(Ok(()))
            && glance::has_valid_sizes(self.spec, &world);
        if !admitted {
            return Outcome::Unclear;
        }
        let mut outcome = Outcome::Safe;
        for check in self.open {
            let seen = check.verdict.replayable().map(|found| &found.fault);
            match glance::fault(&world, check.rule, check.subject, seen) {
                Ok(None) if glance::runs(&world, check.subject) == Ok(true) => {}
                Ok(Some(_)) => {
                    outcome = Outcome::Failing;
                    break;
                }
                _ => outcome = Outcome::Unclear,
            }
        }
        self.list.push(Sample { instance, outcome });
        outcome
    }
}
