//! The instances on which a program is run.
//!
//! If there are few, all of them. Otherwise the smallest, those that the prover suspected, and then a seeded walk. Each
//! move of the walk aims at an extreme or a random value and goes as far towards it as the assumptions allow, since a
//! fault that hides behind an assumption such as `start + size <= 64` usually sits on its edge.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::check::{Effort, Options, smallest_instance};
use crate::reference::{self, Budget, Eval, World};
use crate::spec::{Instance, Spec};

const FEW: usize = 128;
const LISTING: u64 = 1 << 16;
const MOST_SUSPECTS: usize = 4;
const MOST_ENTRIES: i128 = 1 << 18;
/// The walk goes back to its start after this many moves.
const MOVES: u64 = 8;
const INSTANCE_COST: u64 = 128;

pub struct Instances<'a> {
    launch: &'a Spec,
    waiting: VecDeque<Instance>,
    /// Where the walk starts, and where it is. `None` if there is no walk.
    walk: Option<[Instance; 2]>,
    moves: u64,
    seed: u64,
    seen: FxHashSet<u64>,
}

/// The number of entries of a table, and the values that each may have.
type Room = (usize, RangeInclusive<i128>);

impl<'a> Instances<'a> {
    /// Each of `suspects` is an instance of a flattened spec.
    pub fn new<'s>(
        launch: &'a Spec,
        suspects: impl Iterator<Item = (&'s Spec, &'s Instance)>,
        budget: &mut Budget,
        options: &Options,
    ) -> Self {
        let (mut waiting, listing) = (VecDeque::new(), &mut Budget { left: LISTING, cancel: budget.cancel });
        let listed = reference::each_instance(launch, listing, |world, _| {
            waiting.push_back(world.instance.clone());
            Ok((waiting.len() > FEW).then_some(()))
        });
        let mut instances = Instances { launch, waiting, walk: None, moves: 0, seed: 0, seen: FxHashSet::default() };
        if listed == Ok(None) {
            return instances;
        }
        let least = Instance { params: launch.params.iter().map(|param| param.min).collect(), tables: vec![] };
        let solved = || smallest_instance(launch, &Options { effort: Effort::Quick, ..options.clone() }).ok()?.ok();
        let start = fitted(launch, least, budget).filter(|least| admits(launch, least, budget));
        let Some(start) = start.or_else(|| instances.waiting.pop_front()).or_else(solved) else { return instances };
        let suspects = suspects.take(MOST_SUSPECTS).filter_map(|(spec, suspect)| {
            fitted(launch, by_name(spec, suspect, launch, Some(&start)), budget).filter(|it| admits(launch, it, budget))
        });
        instances.waiting = std::iter::once(start.clone()).chain(suspects).collect();
        Instances { walk: Some([start.clone(), start]), ..instances }
    }

    /// An admitted instance that was not given before.
    pub fn next(&mut self, budget: &mut Budget) -> Option<Instance> {
        loop {
            budget.spend(INSTANCE_COST).ok()?;
            let next = self.waiting.pop_front().or_else(|| self.step(budget))?;
            if self.seen.insert(FxBuildHasher.hash_one((&next.params, &next.tables))) {
                return Some(next);
            }
        }
    }

    fn step(&mut self, budget: &mut Budget) -> Option<Instance> {
        let [start, here] = self.walk.take()?;
        let here = if self.moves.is_multiple_of(MOVES) { start.clone() } else { here };
        let aim = self.aim(&here, budget);
        let next = aim.and_then(|aim| self.towards(&here, aim, budget)).unwrap_or(here);
        (self.moves, self.walk) = (self.moves + 1, Some([start, next.clone()]));
        Some(next)
    }

    /// `here` with one thing changed, or at first with everything at its greatest.
    fn aim(&mut self, here: &Instance, budget: &mut Budget) -> Option<Instance> {
        let (launch, mut aim) = (self.launch, here.clone());
        let params = (0..launch.params.len()).filter(|&n| launch.params[n].min < launch.params[n].max);
        let tables = (0..launch.tables.len()).filter(|&n| launch.tables[n].is_free());
        let (params, tables): (Vec<_>, Vec<_>) = (params.collect(), tables.collect());
        let rooms = rooms(launch, here, budget)?;
        let chosen = self.below((params.len() + tables.len()) as i128) as usize;
        if self.moves == 0 {
            tables.iter().for_each(|&n| aim.tables[n] = vec![*rooms[n].1.end() as i32; rooms[n].0].into());
        } else if self.moves == MOVES - 1 {
            params.iter().for_each(|&n| aim.params[n] = launch.params[n].max);
        } else if let Some(&n) = params.get(chosen) {
            aim.params[n] = self.value(&(launch.params[n].min..=launch.params[n].max));
        } else {
            let n = *tables.get(chosen - params.len())?;
            aim.tables[n] = self.changed(here.tables[n].to_vec(), &rooms[n].1).into();
        }
        fitted(launch, aim, budget)
    }

    fn changed(&mut self, mut values: Vec<i32>, range: &RangeInclusive<i128>) -> Vec<i32> {
        let (at, value) = (self.below(values.len() as i128) as usize, self.value(range) as i32);
        match self.below(8) {
            0 => values.fill(value),
            1 | 2 => values[at..].fill(value),
            3 => values.iter_mut().for_each(|entry| *entry = self.value(range) as i32),
            4 => {
                values.iter_mut().for_each(|entry| *entry = self.value(range) as i32);
                values.sort_unstable();
            }
            _ => values.iter_mut().skip(at).take(1).for_each(|entry| *entry = value),
        }
        values
    }

    /// The admitted instance that bisection finds nearest to `aim`, on the line from `here`.
    fn towards(&self, here: &Instance, aim: Instance, budget: &mut Budget) -> Option<Instance> {
        if admits(self.launch, &aim, budget) {
            return Some(aim);
        }
        let (mut near, mut far) = (here.clone(), aim);
        loop {
            let params = near.params.iter().zip(&far.params).map(|(a, b)| a + (b - a) / 2).collect();
            let tables = near.tables.iter().zip(&far.tables).map(|(near, far)| {
                let halfway = |(&a, &b): (&i32, &i32)| (i64::from(a) + (i64::from(b) - i64::from(a)) / 2) as i32;
                near.iter().zip(far.iter()).map(halfway).collect()
            });
            let middle = fitted(self.launch, Instance { params, tables: tables.collect() }, budget)?;
            if middle == near || middle == far {
                return Some(near);
            }
            (near, far) = if admits(self.launch, &middle, budget) { (middle, far) } else { (near, middle) };
        }
    }

    fn value(&mut self, range: &RangeInclusive<i128>) -> i128 {
        let (low, high) = (*range.start(), *range.end());
        match self.below(8) {
            0 => low,
            1..=3 => high,
            4 | 5 => (plainest(range) + self.below(9)).min(high),
            _ => low + self.below(high - low + 1),
        }
    }

    /// SplitMix64.
    fn below(&mut self, limit: i128) -> i128 {
        self.seed = self.seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.seed ^ self.seed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        i128::from(mixed ^ mixed >> 31) % limit.max(1)
    }
}

/// The first admitted instance that differs from `instance` by a simplification numbered `change` or later, which is
/// left at that number. Each sets a parameter, a whole table or an entry to its plainest value, or halves the way there.
pub fn simpler(launch: &Spec, instance: &Instance, change: &mut usize, budget: &mut Budget) -> Option<Instance> {
    let rooms = rooms(launch, instance, budget)?;
    let free = || (0..rooms.len()).filter(|&n| launch.tables[n].is_free());
    let whole = free().map(|n| (n, 0..rooms[n].0));
    let stretches = whole.chain(free().flat_map(|n| (0..rooms[n].0).map(move |at| (n, at..at + 1))));
    loop {
        budget.spend(INSTANCE_COST).ok()?;
        let nearer = |value: i128, plain: i128| plain + (value - plain) / 2 * (*change % 2) as i128;
        let (mut next, part) = (instance.clone(), *change / 2);
        if let Some(param) = launch.params.get(part) {
            next.params[part] = nearer(next.params[part], param.min);
        } else {
            let (n, stretch) = stretches.clone().nth(part - launch.params.len())?;
            let entries = &mut Arc::make_mut(&mut next.tables[n]).get_mut(stretch)?;
            budget.spend(rooms[n].0 as u64).ok()?;
            entries.iter_mut().for_each(|entry| *entry = nearer((*entry).into(), plainest(&rooms[n].1)) as i32);
        }
        match fitted(launch, next, budget) {
            Some(next) if next != *instance && admits(launch, &next, budget) => return Some(next),
            _ => *change += 1,
        }
    }
}

/// An instance of `to` with the values that `instance` gives to the same names. Others are `rest`'s, or the least.
pub fn by_name(from: &Spec, instance: &Instance, to: &Spec, rest: Option<&Instance>) -> Instance {
    let params = to.params.iter().enumerate().map(|(n, param)| {
        let given = from.params.iter().zip(&instance.params).find(|(other, _)| other.name == param.name);
        given.map(|(_, value)| *value).or(rest.map(|rest| rest.params[n])).unwrap_or(param.min)
    });
    let tables = to.tables.iter().enumerate().map(|(n, table)| {
        let given = from.tables.iter().zip(&instance.tables).find(|(other, _)| other.name == table.name);
        given.map(|(_, values)| values).or(rest.map(|rest| &rest.tables[n])).cloned().unwrap_or_default()
    });
    Instance { params: params.collect(), tables: tables.collect() }
}

/// `partial`, with the tables that it leaves empty taken from `rest`.
pub fn completed(launch: &Spec, partial: &Instance, rest: &Instance, budget: &mut Budget) -> Option<Instance> {
    let tables = partial.tables.iter().zip(&rest.tables).map(|(own, other)| if own.is_empty() { other } else { own });
    fitted(launch, Instance { params: partial.params.clone(), tables: tables.cloned().collect() }, budget)
}

pub fn admits(launch: &Spec, instance: &Instance, budget: &mut Budget) -> bool {
    let entries: usize = instance.tables.iter().map(|values| values.len()).sum();
    budget.spend(INSTANCE_COST + (launch.graph.size() + entries / 8) as u64).is_ok()
        && reference::admits(&World::new(launch, instance), budget) == Ok(Ok(()))
}

fn plainest(range: &RangeInclusive<i128>) -> i128 {
    0.max(*range.start()).min(*range.end())
}

/// `None` if an unknown table is too large to fill.
fn rooms(launch: &Spec, instance: &Instance, budget: &mut Budget) -> Option<Vec<Room>> {
    budget.spend(INSTANCE_COST).ok()?;
    let bare = Instance { params: instance.params.clone(), tables: vec![] };
    let world = World::new(launch, &bare);
    let mut eval = Eval::new(&world);
    let rooms = launch.tables.iter().zip(&world.table_shapes).map(|(table, shape)| {
        let entries = shape.iter().fold(1i128, |count, &size| count.saturating_mul(size.max(0)));
        let [low, high] = [(table.min, i32::MIN), (table.max, i32::MAX)].map(|(end, widest)| {
            end.map_or(widest.into(), |end| eval.value(end).clamp(i32::MIN.into(), i32::MAX.into()))
        });
        (entries <= MOST_ENTRIES || !table.is_free()).then_some((entries as usize, low..=high))
    });
    rooms.collect()
}

/// With each table at the size and in the range that the parameters give it. A longer one repeats its last entry.
fn fitted(launch: &Spec, instance: Instance, budget: &mut Budget) -> Option<Instance> {
    launch
        .params
        .iter()
        .zip(&instance.params)
        .all(|(param, value)| (param.min..=param.max).contains(value))
        .then_some(())?;
    let mut tables = Vec::new();
    for (n, (length, range)) in rooms(launch, &instance, budget)?.into_iter().enumerate() {
        if let Some(given) = launch.tables[n].given() {
            tables.push(given);
            continue;
        }
        budget.spend(length as u64 / 4).ok()?;
        let given = instance.tables.get(n).map_or(&[][..], |values| values);
        let entry = |at| given.get(at).or(given.last()).map_or(0, |&value| i128::from(value));
        tables.push((0..length).map(|at| entry(at).max(*range.start()).min(*range.end()) as i32).collect());
    }
    Some(Instance { tables, ..instance })
}
