//! Evaluates expressions at one point of one instance.

use std::sync::OnceLock;

use super::{computed, ops};
use gridproof_model::deep;
use gridproof_model::spec::graph::{Arithmetic, Expr, Op, TableId, Var};
use gridproof_model::spec::{Computation, Instance, Loop, Point, Spec, Subject};

/// A spec with every parameter and table chosen.
pub struct World<'a> {
    pub spec: &'a Spec,
    pub instance: &'a Instance,
    pub table_shapes: Vec<Vec<i128>>,
    /// The size of each grid axis, or 0 where that is negative.
    pub grid: Vec<i128>,
    pub cluster: Vec<i128>,
    /// Each computed table, once it has been read.
    computed: Vec<OnceLock<Vec<i32>>>,
}

impl<'a> World<'a> {
    pub fn new(spec: &'a Spec, instance: &'a Instance) -> Self {
        let computed = vec![OnceLock::new(); spec.tables.len()];
        let mut world = World { spec, instance, table_shapes: vec![], grid: vec![], cluster: vec![], computed };
        let mut eval = Eval::new(&world);
        world.table_shapes = spec.tables.iter().map(|table| eval.values(&table.shape)).collect();
        let mut eval = Eval::new(&world);
        let [grid, cluster] =
            [&spec.grid, &spec.cluster].map(|axes| axes.iter().map(|axis| eval.value(axis.size).max(0)).collect());
        World { grid, cluster, ..world }
    }

    /// A table's entries, in row-major order.
    #[inline]
    pub fn values(&self, table: TableId) -> &[i32] {
        match (self.instance.tables.get(table.0), &self.spec.tables[table.0].computed) {
            // An instance with no tables is asked only about sizes.
            (None, _) => &[],
            (Some(values), None) => values,
            (Some(_), Some(how)) => self.computed[table.0].get_or_init(|| computed::entries(self, table, how)),
        }
    }

    /// An index outside the table reads the nearest entry. Rule `ref-bounds` reports it.
    #[inline]
    pub fn entry(&self, table: TableId, indices: impl Iterator<Item = i128>) -> i32 {
        let values = self.values(table);
        if values.is_empty() {
            return 0;
        }
        let shape = &self.table_shapes[table.0];
        values[indices.zip(shape).fold(0, |flat, (index, &size)| flat * size + index.clamp(0, size - 1)) as usize]
    }

    pub fn has_step(&self, step: &[i128]) -> bool {
        inside(step, &self.grid)
    }

    /// The number of grid steps, saturating.
    pub fn steps(&self) -> i128 {
        product(&self.grid)
    }
}

pub fn inside(position: &[i128], sizes: &[i128]) -> bool {
    position.len() == sizes.len() && position.iter().zip(sizes).all(|(at, &size)| (0..size).contains(at))
}

pub fn product(sizes: &[i128]) -> i128 {
    sizes.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// Moves to the next position in row-major order, or returns false after the last.
pub fn advance(position: &mut [i128], sizes: &[i128]) -> bool {
    for (at, &size) in position.iter_mut().zip(sizes).rev() {
        *at += 1;
        if *at < size {
            return true;
        }
        *at = 0;
    }
    false
}

pub struct Eval<'a> {
    pub world: &'a World<'a>,
    point: Point,
    /// Each node's value, valid while its stamp is the current one.
    cache: Vec<(u64, i128)>,
    stamp: u64,
}

impl<'a> Eval<'a> {
    pub fn new(world: &'a World<'a>) -> Self {
        let point = Point {
            step: vec![0; world.spec.grid.len()],
            cluster: vec![0; world.spec.cluster.len()],
            ..Point::default()
        };
        Eval { world, point, cache: vec![], stamp: 1 }
    }

    pub fn at(world: &'a World<'a>, point: &Point) -> Self {
        Eval { point: point.clone(), ..Eval::new(world) }
    }

    /// At the first step, with each of the subject's loops at its start.
    pub fn at_start(world: &'a World<'a>, subject: Subject) -> Self {
        let mut eval = Eval::new(world);
        if let Subject::Site(n) = subject {
            for each in &world.spec.sites[n].loops {
                let start = eval.value(each.start);
                eval.point_mut().loops.push(start);
            }
        }
        eval
    }

    pub fn spec(&self) -> &'a Spec {
        self.world.spec
    }

    pub fn point(&self) -> &Point {
        &self.point
    }

    pub fn point_mut(&mut self) -> &mut Point {
        self.stamp += 1;
        &mut self.point
    }

    pub fn values(&mut self, exprs: &[Expr]) -> Vec<i128> {
        exprs.iter().map(|&expr| self.value(expr)).collect()
    }

    pub fn value(&mut self, expr: Expr) -> i128 {
        let graph = &self.world.spec.graph;
        if let Some(value) = graph.constant(expr) {
            return value;
        }
        if self.cache.len() <= expr.index() {
            self.cache.resize(expr.index() + 1, (0, 0));
        }
        if self.cache[expr.index()].0 != self.stamp {
            let value = deep(|| self.compute(expr));
            let value = if graph[expr].arithmetic == Arithmetic::Int32 { (value as i32).into() } else { value };
            self.cache[expr.index()] = (self.stamp, value);
        }
        self.cache[expr.index()].1
    }

    fn compute(&mut self, expr: Expr) -> i128 {
        let world = self.world;
        let node = &world.spec.graph[expr];
        match node.op {
            Op::Const(value) => value,
            Op::Param(id) => world.instance.params[id.0],
            Op::Var(Var::Axis(n)) => self.point.step[n],
            Op::Var(Var::Cluster(n)) => self.point.cluster[n],
            Op::Var(Var::Loop(n)) => self.point.loops[n],
            Op::Read(table, ref indices) => match world.spec.tables[table.0].computed {
                Some(Computation::Totals(of)) => {
                    let count = usize::try_from(self.value(indices[0]).max(0) + 1).unwrap_or(usize::MAX);
                    world.values(of).iter().take(count).map(|&entry| i128::from(entry)).sum()
                }
                _ => world.entry(table, indices.iter().map(|&index| self.value(index))).into(),
            },
            Op::Unary(op, a) => ops::unary(op, self.value(a)),
            Op::Binary(op, a, b) => match (node.arithmetic, self.value(a), self.value(b)) {
                (Arithmetic::Int32, a, b) => ops::int32(op, a as i32, b as i32).into(),
                (Arithmetic::Exact, a, b) => ops::exact(op, a, b),
            },
            Op::Local(..) => unreachable!("only a program has variables"),
            Op::Select { test, then, otherwise, .. } => {
                let chosen = if self.value(test) != 0 { then } else { otherwise };
                self.value(chosen)
            }
        }
    }

    /// The values that a loop takes here, as Python's `range` gives them.
    pub fn range(&mut self, each: &Loop) -> LoopRange {
        let [start, stop, step] = each.bounds().map(|bound| self.value(bound));
        let (step, distance) = (step.max(1), if each.descending { start - stop } else { stop - start });
        LoopRange {
            start,
            step: if each.descending { -step } else { step },
            count: (distance.max(0) + step - 1) / step,
        }
    }
}

#[derive(Clone, Copy)]
pub struct LoopRange {
    start: i128,
    step: i128,
    pub count: i128,
}

impl LoopRange {
    pub fn iter(self) -> impl Iterator<Item = i128> {
        (0..self.count).map(move |n| self.nth(n))
    }

    pub fn nth(self, n: i128) -> i128 {
        self.start + n * self.step
    }

    pub fn contains(self, value: i128) -> bool {
        (value - self.start) % self.step == 0 && (0..self.count).contains(&((value - self.start) / self.step))
    }
}
