//! Random instances that meet a spec's assumptions, found by small changes to one that does.

use std::sync::Arc;

use gridproof::Cancel;
use gridproof::reference::{self, Budget, Eval, World};
use gridproof::spec::{Fact, Instance, Spec};

use crate::Dice;

const TRIES: usize = 8;
const MOST_ENTRIES: i128 = 1 << 18;
const ADMISSION: u64 = 1 << 24;

pub struct Sampler<'a> {
    spec: &'a Spec,
    current: Instance,
    /// The constants in the assumptions, which parameters often have to be multiples of.
    units: Vec<i128>,
}

impl<'a> Sampler<'a> {
    pub fn new(spec: &'a Spec, admitted: Instance) -> Self {
        let bodies = spec
            .assumptions
            .iter()
            .filter_map(|each| if let Fact::Holds { body, .. } = each.fact { Some(body) } else { None });
        let constants = spec.graph.cone(bodies).into_iter().filter_map(|expr| spec.graph.constant(expr));
        Sampler { spec, current: admitted, units: constants.filter(|&unit| unit > 1).chain([1]).collect() }
    }

    /// The next instance. It is the same one again if no change was admitted.
    pub fn next(&mut self, dice: &mut Dice) -> &Instance {
        let cancel = Cancel::default();
        let admitted = |instance: &Instance| {
            reference::admits(&World::new(self.spec, instance), &mut Budget { left: ADMISSION, cancel: &cancel })
                == Ok(Ok(()))
        };
        if let Some(changed) = (0..TRIES).find_map(|_| self.propose(dice).filter(admitted)) {
            self.current = changed;
        }
        &self.current
    }

    fn propose(&self, dice: &mut Dice) -> Option<Instance> {
        let mut instance = self.current.clone();
        for (param, value) in
            self.spec.params.iter().zip(&mut instance.params).filter(|(param, _)| param.min < param.max)
        {
            if dice.one_in(2) {
                let unit = dice.pick(&self.units);
                *value = dice.edgy(param.min.div_euclid(unit)..=param.max.div_euclid(unit)) * unit;
                *value = (*value).clamp(param.min, param.max);
            }
        }
        let world = World::new(self.spec, &instance);
        let mut eval = Eval::new(&world);
        let tables =
            self.spec.tables.iter().zip(&world.table_shapes).zip(&instance.tables).map(|((table, shape), old)| {
                let count = shape
                    .iter()
                    .try_fold(1i128, |count, &size| count.checked_mul(size.max(0)).filter(|&n| n <= MOST_ENTRIES))?;
                let [min, max] = [(table.min, i32::MIN), (table.max, i32::MAX)]
                    .map(|(end, widest)| end.map_or(widest.into(), |end| eval.value(end)));
                let keep = !table.is_free() || (old.len() as i128 == count && dice.one_in(3));
                Some(if keep {
                    old.clone()
                } else {
                    entries(old, count as usize, min.max(i32::MIN.into()), max.min(i32::MAX.into()), dice)
                })
            });
        let tables = tables.collect::<Option<_>>()?;
        Some(Instance { tables, ..instance })
    }
}

fn entries(old: &[i32], count: usize, min: i128, max: i128, dice: &mut Dice) -> Arc<[i32]> {
    let mut value = || dice.edgy(min..=max) as i32;
    let pool: Vec<i32> = (0..count.clamp(1, 61)).map(|_| value()).collect();
    let mut values: Vec<i32> = match dice.below(5) {
        0 => vec![pool[0]; count],
        1 => (0..count as i128).map(|at| (0.min(max - count as i128 + 1).max(min) + at) as i32).collect(),
        2 if old.len() == count => old.to_vec(),
        _ => pool.iter().copied().cycle().take(count).collect(),
    };
    match dice.below(4) {
        0 => values.sort_unstable(),
        1 if count > 0 => values[dice.edgy(0..=count as i128 - 1) as usize] = pool[0],
        2 if count > 0 => values.swap(dice.below(count), dice.below(count)),
        _ => {}
    }
    values.into()
}
