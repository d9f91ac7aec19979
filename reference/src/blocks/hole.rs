//! Confirms that no step writes a given block, on grids too large to walk.
//!
//! The grid is halved again and again. A box is dropped once the map's range over it misses the block,
//! and a small box is walked. The ranges are this file's own, and deliberately crude.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Layout, Steps};
use crate::eval::inside;
use crate::{Budget, Eval, Unfinished, ops};
use gridproof_model::spec::graph::{Binary, Expr, Op, Var};

type Bounds = (i128, i128);
type Cell = Vec<Range<i128>>;

const ANY: Bounds = (i32::MIN as i128, i32::MAX as i128);
const SMALL: i128 = 512;
const COST_PER_NODE: u64 = 16;

pub fn is_hole(layout: &Layout, block: &[i128], budget: &mut Budget) -> Result<bool, Unfinished> {
    if !inside(block, &layout.units()) {
        return Ok(false);
    }
    let graph = &layout.world.spec.graph;
    let (nodes, used) = (graph.cone(layout.operand.map()), graph.uses(layout.operand.map()).axes);
    let grid = layout.world.grid.iter().enumerate();
    let mut pending: Vec<Cell> =
        vec![grid.map(|(axis, &size)| 0..if used >> axis & 1 == 1 { size } else { size.min(1) }).collect()];
    while let Some(cell) = pending.pop() {
        let steps = Steps::within(layout, &cell);
        if steps.count() <= SMALL {
            if steps.find(budget, |_, window| layout.covers(window, block))?.is_some() {
                return Ok(false);
            }
            continue;
        }
        budget.spend(COST_PER_NODE * (nodes.len() * cell.len()) as u64)?;
        let splits = (0..cell.len()).filter(|&axis| steps.sizes[axis] > 1).map(|axis| {
            let Range { start, end } = cell[axis];
            let halves = [start..(start + end) / 2, (start + end) / 2..end].map(|half| {
                let mut part = cell.clone();
                part[axis] = half;
                part
            });
            (halves.into_iter().filter(|half| may_cover(layout, &nodes, half, block)).collect::<Vec<_>>(), start - end)
        });
        pending.extend(
            splits.min_by_key(|(survivors, width)| (survivors.len(), *width)).expect("a large box has a wide axis").0,
        );
    }
    Ok(true)
}

fn may_cover(layout: &Layout, nodes: &[Expr], cell: &Cell, block: &[i128]) -> bool {
    let (mut eval, mut bounds) = (Eval::new(layout.world), FxHashMap::default());
    for &expr in nodes {
        let found = bound(&mut eval, expr, cell, &bounds);
        bounds.insert(expr, found);
    }
    // The window that starts lowest, and the one that starts highest and is longest, enclose all the others.
    let results: Vec<Bounds> = layout.operand.map().iter().map(|result| bounds[result]).collect();
    let (low, high): (Vec<i32>, Vec<i32>) = results.iter().map(|&(low, high)| (low as i32, high as i32)).unzip();
    block
        .iter()
        .enumerate()
        .all(|(at, position)| (layout.covered(&low, at).start..layout.covered(&high, at).end).contains(position))
}

fn bound(eval: &mut Eval, expr: Expr, cell: &Cell, known: &FxHashMap<Expr, Bounds>) -> Bounds {
    let node = &eval.spec().graph[expr];
    let point = |value: i128| (value, value);
    if node.uses.axes == 0 {
        return point(eval.value(expr));
    }
    let single = |operand: &Expr| Some(known[operand]).filter(|bounds| bounds.0 == bounds.1).map(|bounds| bounds.0);
    let found = match &node.op {
        Op::Var(Var::Axis(axis)) => (cell[*axis].start, cell[*axis].end - 1),
        Op::Read(table, indices) => match indices.iter().map(single).collect::<Option<Vec<_>>>() {
            Some(indices) => point(eval.world.entry(*table, indices.into_iter()).into()),
            None => ANY,
        },
        Op::Unary(op, a) => single(a).map_or(ANY, |a| point(ops::unary(*op, a))),
        Op::Binary(op, a, b) => match (single(a), single(b)) {
            (Some(a), Some(b)) => point(ops::int32(*op, a as i32, b as i32).into()),
            _ => binary(*op, known[a], known[b]),
        },
        Op::Select { test, then, otherwise, .. } => match known[test] {
            (0, 0) => known[otherwise],
            (low, high) if low > 0 || high < 0 => known[then],
            _ => (known[then].0.min(known[otherwise].0), known[then].1.max(known[otherwise].1)),
        },
        _ => ANY,
    };
    if found.0 < ANY.0 || found.1 > ANY.1 { ANY } else { found }
}

fn binary(op: Binary, a: Bounds, b: Bounds) -> Bounds {
    use Binary::*;
    let corners = |op| {
        let values = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)].map(|(x, y)| ops::exact(op, x, y));
        values.iter().fold((i128::MAX, i128::MIN), |(low, high), &value| (low.min(value), high.max(value)))
    };
    let apart = a.1 < b.0 || b.1 < a.0;
    let ones = |value: i128| (value as u128 + 1).next_power_of_two() as i128 - 1;
    match op {
        Add | Sub | Mul | Min | Max | Lt | Le => corners(op),
        FloorDiv | TruncDiv if b.0 > 0 => corners(op),
        Shl | Shr if b.0 >= 0 && b.1 < 32 => corners(op),
        FloorMod | TruncRem if b.0 > 0 && (op == FloorMod || a.0 >= 0) => match corners(FloorDiv) {
            (low, high) if low == high && b.0 == b.1 => (a.0 - low * b.0, a.1 - low * b.0),
            _ => (0, b.1 - 1),
        },
        Eq => (0, (!apart).into()),
        Ne => (apart.into(), 1),
        And if a.0 >= 0 && b.0 >= 0 => (0, a.1.min(b.1)),
        // The smaller operand cannot change the larger one's high bits.
        Or | Xor if a.0 >= 0 && b.0 >= 0 => {
            let (large, mask) = if a.1 >= b.1 { (a, ones(b.1)) } else { (b, ones(a.1)) };
            (large.0 & !mask, large.1 | mask)
        }
        MultipleOf => a,
        _ => ANY,
    }
}
