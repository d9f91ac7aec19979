//! Evaluates an index map over a box of the grid, in row-major order.
//!
//! Each node of the map is a column of values for a batch of steps, so the cost of deciding what a node
//! does is paid once a batch. The operators are the same functions that a single step uses.

use std::ops::Range;

use super::Layout;
use crate::eval::{advance, product};
use crate::{Budget, Eval, Unfinished, ops};
use gridproof_model::spec::graph::{Binary, Expr, Op, Var};

const FIRST_BATCH: usize = 32;
const LARGEST_BATCH: usize = 1024;
/// Keeps a very large map's columns to a few megabytes.
const COLUMN_ENTRIES: usize = 1 << 20;
/// A map of this many nodes costs one more unit for each step.
const NODES_PER_UNIT: usize = 32;

pub struct Steps<'a> {
    pub layout: &'a Layout<'a>,
    first: Vec<i128>,
    pub sizes: Vec<i128>,
    nodes: Vec<Expr>,
}

/// The windows of some consecutive steps, as one column for each of the map's results.
pub struct Batch<'a> {
    /// The number of the step in row 0.
    pub first: u64,
    pub length: usize,
    pub results: Vec<&'a [i32]>,
}

impl Batch<'_> {
    /// Fills `window` with as many of the row's results as it holds.
    #[inline]
    pub fn window<'w>(&self, row: usize, window: &'w mut [i32]) -> &'w [i32] {
        window.iter_mut().zip(&self.results).for_each(|(value, column)| *value = column[row]);
        window
    }
}

impl<'a> Steps<'a> {
    pub fn whole(layout: &'a Layout<'a>) -> Self {
        Self::within(layout, &layout.world.grid.iter().map(|&size| 0..size).collect::<Vec<_>>())
    }

    pub fn within(layout: &'a Layout<'a>, ranges: &[Range<i128>]) -> Self {
        let (first, sizes) = ranges.iter().map(|range| (range.start, range.end - range.start)).unzip();
        Steps { layout, first, sizes, nodes: layout.world.spec.graph.cone(layout.operand.map()) }
    }

    pub fn count(&self) -> i128 {
        product(&self.sizes)
    }

    /// The grid indices of the step with this number.
    pub fn step(&self, number: u64) -> Vec<i128> {
        let (mut step, mut rest) = (self.first.clone(), i128::from(number));
        for (at, size) in step.iter_mut().zip(&self.sizes).rev() {
            *at += rest % size;
            rest /= size;
        }
        step
    }

    /// The number of the first step whose window `stop` accepts.
    pub fn find(
        &self,
        budget: &mut Budget,
        mut stop: impl FnMut(u64, &[i32]) -> bool,
    ) -> Result<Option<u64>, Unfinished> {
        let mut window = vec![0; self.layout.operand.map().len()];
        self.find_in_batches(budget, |batch| {
            (0..batch.length).find(|&row| stop(batch.first + row as u64, batch.window(row, &mut window)))
        })
    }

    /// As [`Self::find`], where `stop` names a row of the batch.
    pub fn find_in_batches(
        &self,
        budget: &mut Budget,
        mut stop: impl FnMut(&Batch) -> Option<usize>,
    ) -> Result<Option<u64>, Unfinished> {
        let total = u64::try_from(self.count()).unwrap_or(u64::MAX);
        let results: Vec<usize> = self.layout.operand.map().into_iter().map(|result| self.slot(result)).collect();
        let largest = (COLUMN_ENTRIES / self.nodes.len().max(1)).clamp(1, LARGEST_BATCH);
        let mut columns = vec![Vec::new(); self.nodes.len()];
        let mut axes = vec![Vec::new(); self.sizes.len()];
        let (mut position, mut eval) = (vec![0; self.sizes.len()], Eval::new(self.layout.world));
        let (mut done, mut batch) = (0, FIRST_BATCH.min(largest));
        while done < total {
            let length = (batch as u64).min(total - done) as usize;
            budget.spend((length * (1 + self.nodes.len() / NODES_PER_UNIT)) as u64)?;
            self.fill_axes(&mut axes, &mut position, length);
            for slot in 0..self.nodes.len() {
                self.fill(slot, &mut columns, &axes, &mut eval, length);
            }
            let results = results.iter().map(|&slot| &columns[slot][..length]).collect();
            if let Some(row) = stop(&Batch { first: done, length, results }) {
                return Ok(Some(done + row as u64));
            }
            done += length as u64;
            batch = (batch * 4).min(largest);
        }
        Ok(None)
    }

    fn slot(&self, expr: Expr) -> usize {
        self.nodes.binary_search(&expr).expect("the cone holds every operand")
    }

    /// The next `length` steps, a run of the last axis at a time.
    fn fill_axes(&self, axes: &mut [Vec<i32>], position: &mut [i128], length: usize) {
        axes.iter_mut().for_each(Vec::clear);
        let Some((last, outer)) = axes.split_last_mut() else { return };
        let inner = outer.len();
        while last.len() < length {
            let run = (self.sizes[inner] - position[inner]).min((length - last.len()) as i128);
            let start = (self.first[inner] + position[inner]) as i32;
            last.extend((0..run as i32).map(|n| start.wrapping_add(n)));
            for (axis, column) in outer.iter_mut().enumerate() {
                column.resize(last.len(), (self.first[axis] + position[axis]) as i32);
            }
            position[inner] += run - 1;
            advance(position, &self.sizes);
        }
    }

    fn fill(&self, slot: usize, columns: &mut [Vec<i32>], axes: &[Vec<i32>], eval: &mut Eval, length: usize) {
        let (expr, world) = (self.nodes[slot], self.layout.world);
        let (earlier, [out, ..]) = columns.split_at_mut(slot) else { unreachable!("the slot exists") };
        let node = &world.spec.graph[expr];
        if node.uses.axes == 0 {
            return out.resize(length, eval.value(expr) as i32);
        }
        let column = |operand: Expr| &earlier[self.slot(operand)][..length];
        out.clear();
        match node.op {
            Op::Var(Var::Axis(axis)) => out.extend(&axes[axis]),
            Op::Unary(op, a) => out.extend(column(a).iter().map(|&a| ops::unary(op, a.into()) as i32)),
            Op::Binary(op, a, b) => binary(op, column(a), column(b), out),
            Op::Select { test, then, otherwise, .. } => {
                let arms = column(then).iter().zip(column(otherwise));
                out.extend(
                    column(test)
                        .iter()
                        .zip(arms)
                        .map(|(&test, (&then, &otherwise))| if test != 0 { then } else { otherwise }),
                );
            }
            Op::Read(table, ref indices) => {
                let indices: Vec<&[i32]> = indices.iter().map(|&index| column(index)).collect();
                out.extend((0..length).map(|row| world.entry(table, indices.iter().map(|index| index[row].into()))));
            }
            Op::Const(_) | Op::Param(_) | Op::Var(_) | Op::Local(..) => {
                unreachable!("an index map varies only with the grid")
            }
        }
    }
}

/// Gives each common operator a loop of its own, which the compiler can vectorise.
fn binary(op: Binary, a: &[i32], b: &[i32], out: &mut Vec<i32>) {
    let pairs = a.iter().zip(b);
    macro_rules! specialise {
        ($($name:ident)*) => {
            match op {
                $(Binary::$name => out.extend(pairs.map(|(&a, &b)| ops::int32(Binary::$name, a, b))),)*
                _ => out.extend(pairs.map(|(&a, &b)| ops::int32(op, a, b))),
            }
        };
    }
    specialise!(Add Sub Mul FloorDiv FloorMod TruncDiv TruncRem And Or Xor Min Max Lt Le Eq Ne);
}
