//! Works out the tables that are computed from others, as JAX would on a CPU.

use itertools::Itertools;

use super::eval::{Eval, World, advance, product};
use gridproof_model::spec::graph::TableId;
use gridproof_model::spec::{Computation, Expr, limits};

/// Empty if the table is too large, for which `admits` has no answer.
pub fn entries(world: &World, table: TableId, how: &Computation) -> Vec<i32> {
    let shape = &world.table_shapes[table.0];
    if shape.iter().any(|&size| size <= 0) || product(shape) > limits::COMPUTED_ENTRIES {
        return vec![];
    }
    let at = |table: TableId, index: usize| world.entry(table, std::iter::once(index as i128));
    match *how {
        Computation::Each(expr) => of_expr(world, shape, expr),
        Computation::RunningSum(expr) => running(of_expr(world, shape, expr)),
        Computation::Totals(_) => vec![],
        Computation::Argsort { keys } => (0..shape[0] as i32).sorted_by_key(|&k| at(keys, k as usize)).collect(),
        Computation::Tally { keys, limits, amounts } => {
            let amount = |k| amounts.map_or(1, |amounts| at(amounts, k));
            let pairs = world.values(keys).iter().enumerate().map(|(k, &key)| (key, amount(k)));
            let (keys, amounts): (Vec<i32>, Vec<i32>) = pairs.sorted().unzip();
            let totals = [vec![0], running(amounts)].concat();
            each(shape, |index| {
                let limit = world.entry(limits, index.iter().copied());
                totals[keys.partition_point(|&key| key <= limit)]
            })
        }
        Computation::Bisect { keys, limits } => {
            each(shape, |index| bisect(world.values(keys), world.entry(limits, index.iter().copied())))
        }
        Computation::Writer { places } => {
            let mut writers = vec![-1; shape[0] as usize];
            for (k, &place) in (0..).zip(world.values(places)) {
                usize::try_from(place).ok().and_then(|place| writers.get_mut(place)).into_iter().for_each(|it| *it = k);
            }
            writers
        }
    }
}

fn each(shape: &[i128], mut entry: impl FnMut(&[i128]) -> i32) -> Vec<i32> {
    let mut index = vec![0; shape.len()];
    let mut entries = vec![entry(&index)];
    while advance(&mut index, shape) {
        entries.push(entry(&index));
    }
    entries
}

fn of_expr(world: &World, shape: &[i128], expr: Expr) -> Vec<i32> {
    let mut eval = Eval::new(world);
    each(shape, |index| {
        index.clone_into(&mut eval.point_mut().loops);
        eval.value(expr) as i32
    })
}

fn running(mut values: Vec<i32>) -> Vec<i32> {
    (1..values.len()).for_each(|k| values[k] = values[k].wrapping_add(values[k - 1]));
    values
}

/// The keys need not be sorted, so this takes the very steps that `jnp.searchsorted` does.
fn bisect(keys: &[i32], limit: i32) -> i32 {
    let (mut low, mut high) = (0, keys.len());
    for _ in 0..usize::BITS - keys.len().leading_zeros() {
        let middle = (low + high) / 2;
        (low, high) = if limit < keys[middle] { (low, middle) } else { (middle, high) };
    }
    high as i32
}

impl World<'_> {
    /// Whether some `writer` table could have other entries than those that it has here.
    pub fn has_rival_writers(&self) -> bool {
        self.spec.tables.iter().zip(&self.table_shapes).any(|(table, shape)| {
            let Some(Computation::Writer { places }) = table.computed else { return false };
            let mut taken = rustc_hash::FxHashSet::default();
            self.values(places).iter().any(|&place| (0..shape[0]).contains(&place.into()) && !taken.insert(place))
        })
    }
}
