//! Which parameters and tables a spec admits, and a walk through all of them.

use std::sync::Arc;

use itertools::Itertools;

use super::eval::{advance, product};
use super::{Budget, Eval, Unfinished, World};
use gridproof_model::spec::{Computation, Expr, Fact, Instance, Loop, Span, Spec, Stretch, Table, limits};

/// What it costs to set up an instance, and to evaluate one assumption, in a budget's units.
const INSTANCE_COST: u64 = 256;
const FACT_COST: u64 = 8;

/// `Ok(())` if the instance meets every range and assumption, or else the place of one that it breaks.
pub fn admits(world: &World, budget: &mut Budget) -> Result<Result<(), Span>, Unfinished> {
    let (spec, instance) = (world.spec, world.instance);
    let mut eval = Eval::new(world);
    for (param, value) in spec.params.iter().zip_eq(&instance.params) {
        if !(param.min..=param.max).contains(value) {
            return Ok(Err(param.span));
        }
    }
    for ((table, values), shape) in spec.tables.iter().zip_eq(&instance.tables).zip(&world.table_shapes) {
        if let Some(how) = &table.computed {
            let count = if matches!(how, Computation::Totals(_)) { 0 } else { entries(shape) };
            let nodes = spec.graph.cone(how.expr()).len() as u64;
            budget.spend(if count > limits::COMPUTED_ENTRIES { u64::MAX } else { count as u64 * (1 + nodes / 4) })?;
            continue;
        }
        let (min, max) = value_range(&mut eval, table);
        let as_known = table.values.as_ref().is_none_or(|known| Arc::ptr_eq(known, values) || known == values);
        if !as_known
            || values.len() as i128 != entries(shape)
            || values.iter().any(|&v| !(min..=max).contains(&v.into()))
        {
            return Ok(Err(table.span));
        }
    }
    for assumption in &spec.assumptions {
        let holds = match &assumption.fact {
            Fact::Holds { loops, body } => for_all(&mut eval, loops, *body, budget)?,
            Fact::Sorted(stretch) => slice(&mut eval, stretch).is_sorted(),
            Fact::Distinct(stretch) => slice(&mut eval, stretch).iter().all_unique(),
        };
        if !holds {
            return Ok(Err(assumption.span));
        }
    }
    Ok(Ok(()))
}

fn entries(shape: &[i128]) -> i128 {
    if shape.iter().any(|&size| size <= 0) { 0 } else { product(shape) }
}

fn value_range(eval: &mut Eval, table: &Table) -> (i128, i128) {
    let (lowest, highest) = (i32::MIN.into(), i32::MAX.into());
    (
        table.min.map_or(lowest, |min| eval.value(min).max(lowest)),
        table.max.map_or(highest, |max| eval.value(max).min(highest)),
    )
}

fn for_all(eval: &mut Eval, loops: &[Loop], body: Expr, budget: &mut Budget) -> Result<bool, Unfinished> {
    budget.spend(FACT_COST)?;
    let Some((outer, inner)) = loops.split_first() else { return Ok(eval.value(body) != 0) };
    for value in eval.range(outer).iter() {
        eval.point_mut().loops.push(value);
        let holds = for_all(eval, inner, body, budget);
        eval.point_mut().loops.pop();
        if !holds? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn slice<'a>(eval: &mut Eval<'a>, stretch: &Stretch) -> &'a [i32] {
    let values = eval.world.values(stretch.table);
    let length = values.len() as i128;
    let mut bound = |bound: Option<Expr>, default| {
        bound.map_or(default, |e| super::view::clip_bound(eval.value(e), length)) as usize
    };
    values.get(bound(stretch.start, 0)..bound(stretch.stop, length)).unwrap_or_default()
}

/// Whether to go on to the next instance.
pub type Search<T> = Result<Option<T>, Unfinished>;

/// Visits every admitted instance, smallest first, until `visit` finds something.
pub fn each_instance<T>(
    spec: &Spec,
    budget: &mut Budget,
    mut visit: impl FnMut(&World, &mut Budget) -> Search<T>,
) -> Search<T> {
    let counts: Vec<i128> = spec.params.iter().map(|param| param.max - param.min + 1).collect();
    let mut offsets = vec![0; counts.len()];
    loop {
        let params = spec.params.iter().zip(&offsets).map(|(param, offset)| param.min + offset).collect();
        if let Some(found) = each_table(spec, params, budget, &mut visit)? {
            return Ok(Some(found));
        }
        if !advance(&mut offsets, &counts) {
            return Ok(None);
        }
    }
}

fn each_table<T>(
    spec: &Spec,
    params: Vec<i128>,
    budget: &mut Budget,
    visit: &mut impl FnMut(&World, &mut Budget) -> Search<T>,
) -> Search<T> {
    budget.spend(INSTANCE_COST)?;
    let mut instance = Instance { params, tables: vec![] };
    let bare = World::new(spec, &instance);
    let mut eval = Eval::new(&bare);
    // Every entry of every unknown table is one digit of an odometer.
    let (mut layout, mut counts) = (Vec::new(), Vec::new());
    for (table, shape) in spec.tables.iter().zip(&bare.table_shapes) {
        let (min, max) = value_range(&mut eval, table);
        let length = if table.is_free() { entries(shape) } else { 0 };
        budget.spend(u64::try_from(length.saturating_mul(64)).map_err(|_| Unfinished)?)?;
        layout.push((min, counts.len()..counts.len() + length as usize));
        counts.extend(std::iter::repeat_n(max - min + 1, length as usize));
    }
    if counts.iter().any(|&count| count <= 0) {
        return Ok(None);
    }
    let mut digits = vec![0; counts.len()];
    loop {
        budget.spend(INSTANCE_COST + 4 * digits.len() as u64)?;
        let tables = spec.tables.iter().zip(&layout).map(|(table, (min, place))| {
            table.given().unwrap_or_else(|| digits[place.clone()].iter().map(|digit| (min + digit) as i32).collect())
        });
        instance.tables = tables.collect();
        let world = World::new(spec, &instance);
        if admits(&world, budget)?.is_ok()
            && let Some(found) = visit(&world, budget)?
        {
            return Ok(Some(found));
        }
        if !advance(&mut digits, &counts) {
            return Ok(None);
        }
    }
}
