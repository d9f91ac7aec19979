//! The steps of the launch and of pipelines, and the block that each operand has at a step.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::accesses::Touch;
use super::arrays::{Closure, Elements, positions};
use super::sharing::Effects;
use super::values::{Datum, Known, Marks, all_known};
use super::{Cause, Counter, End, Going, Machine, Rule};
use gridproof_model::spec::program::{Blocked, Pipeline, RefId, Statement};
use gridproof_model::spec::{Axis, Block, Dim, Expr, Point, Target};

/// Where a ref lies in the array that it is a block of.
#[derive(Clone)]
pub enum Framing {
    Unblocked,
    Unfollowed,
    Known(Rc<Window>),
}

pub struct Window(Vec<Edge>);

/// A window on one axis of its array.
struct Edge {
    /// What the index map returned, and one more than the most that it may.
    index: i128,
    limit: i128,
    /// In elements: the block's size, where it starts, and the array's length.
    size: i128,
    offset: i128,
    extent: i128,
    /// How much of a bounded slice is copied.
    length: Option<i128>,
    squeezed: bool,
}

/// One operand, during one pass over its grid.
struct Feed<'p> {
    blocked: &'p Blocked,
    /// The integers of the whole array.
    whole: Datum<'p>,
    /// For each block that was taken: its first step and, once it is left, the step and block that came next.
    visits: FxHashMap<Vec<i128>, Visit>,
    latest: Option<Vec<i128>>,
}

struct Visit {
    first: Vec<i128>,
    left: Option<[Vec<i128>; 2]>,
}

impl Edge {
    fn is_stray(&self) -> bool {
        match self.length {
            None => !(0..self.limit).contains(&self.index),
            Some(0) => false,
            Some(length) => length < 0 || length > self.size || self.index < 0 || self.index + length > self.limit,
        }
    }
}

impl Window {
    /// The offset and the array's length, for each axis that the block has.
    pub fn kept_axes(&self) -> impl Iterator<Item = (i128, i128)> {
        self.0.iter().filter(|edge| !edge.squeezed).map(|edge| (edge.offset, edge.extent))
    }

    /// `None` for padding.
    pub fn in_array(&self, at: &[i128]) -> Option<Vec<i128>> {
        let mut kept = at.iter().copied();
        let position = self.0.iter().map(|edge| {
            let at = if edge.squeezed { 0 } else { kept.next()? };
            let position = edge.offset.saturating_add(at);
            (at < edge.length.unwrap_or(edge.size) && (0..edge.extent).contains(&position)).then_some(position)
        });
        position.collect()
    }
}

impl<'p> Machine<'p> {
    pub(super) fn launch(&mut self) -> Going {
        let (program, launch) = (self.program, &self.program.launch);
        self.measure_tables()?;
        self.meet_conditions()?;
        let (grid, cluster) = (self.axes(&launch.grid)?, self.axes(&launch.cluster)?);
        (0..program.refs.len()).try_for_each(|n| self.bear(RefId(n)))?;
        let written = Effects::of([&program.body, &[]]).written;
        let mut feeds = program.operands.iter().map(|blocked| self.feed(blocked, &[])).collect::<Going<Vec<_>>>()?;
        for step in positions(&grid) {
            self.spend(4 + step.len())?;
            for cluster in positions(&cluster) {
                self.begin(Point { step: step.clone(), cluster, ..Point::default() })?;
                feeds.iter_mut().try_for_each(|feed| self.fetch(feed, &step, &written))?;
                self.block(&program.body)?;
            }
        }
        Ok(())
    }

    fn meet_conditions(&mut self) -> Going {
        let (frame, mut end) = (self.frame(false), Ok(()));
        for condition in &self.program.conditions {
            match condition.test.map(|test| self.evaluate(test, frame)).transpose()?.and_then(|test| test.defined()) {
                Some(0) => return Err(End::NotLaunched),
                Some(_) => {}
                None => end = Err(End::Unfollowed),
            }
        }
        end
    }

    fn axes(&mut self, axes: &[Axis]) -> Going<Vec<i128>> {
        let frame = self.frame(false);
        axes.iter().map(|axis| self.evaluate(axis.size, frame)?.known.ok_or(End::Unfollowed)).collect()
    }

    /// Moves to the next program, and drops what it cannot count on finding in memory.
    fn begin(&mut self, point: Point) -> Going {
        let launch = &self.program.launch;
        let mut axes = launch.grid.iter().zip(&point.step).zip(&self.point.step);
        let may_change_core = axes.any(|((axis, now), before)| axis.parallel && now != before);
        (self.point, self.statement) = (point.into(), None);
        let mut changed = std::mem::take(&mut self.memory.recent);
        self.spend(changed.len())?;
        changed.sort_unstable();
        changed.dedup();
        if launch.target != Target::Tpu {
            changed.into_iter().try_for_each(|of| self.bear(of))?;
        } else if may_change_core {
            changed.into_iter().for_each(|of| self.memory.fill(of, Datum::UNFOLLOWED));
        } else {
            self.memory.recent = changed;
        }
        Ok(())
    }

    pub(super) fn pipeline(&mut self, statement: &'p Statement, pipeline: &'p Pipeline) -> Going {
        let mut known = |exprs: &[Expr]| exprs.iter().map(|&expr| self.decisive(expr)).collect::<Going<Vec<Known>>>();
        let (grid, offsets) = (known(&pipeline.grid)?, known(&pipeline.offsets)?);
        let effects = self.effects(statement)?;
        let feeds = pipeline.operands.iter().map(|blocked| self.feed(blocked, &effects.written));
        let mut feeds = feeds.collect::<Going<Vec<_>>>()?;
        let Some((grid, offsets)) = all_known(&grid).zip(all_known(&offsets)) else { return self.skip(statement, &[]) };
        let outer = self.counters.len();
        let counter = |&id| Counter { statement: statement.id, variable: Some(id), value: 0 };
        self.counters.extend(pipeline.counters.iter().map(counter));
        for mut step in positions(&grid) {
            self.spend(4 + step.len())?;
            step.iter_mut().zip(&offsets).for_each(|(at, offset)| *at = ((*at + offset) as i32).into());
            for (axis, (&id, &value)) in pipeline.counters.iter().zip(&step).enumerate() {
                self.set_counter(outer + axis, id, value);
            }
            self.statement = Some(statement.id);
            feeds.iter_mut().try_for_each(|feed| self.fetch(feed, &step, &effects.written))?;
            self.block(&pipeline.body)?;
        }
        self.counters.truncate(outer);
        Ok(())
    }

    /// `changing` are the refs that the body may write while blocks are being fetched from them.
    fn feed(&mut self, blocked: &'p Blocked, changing: &[RefId]) -> Going<Feed<'p>> {
        let Blocked { operand, block, .. } = blocked;
        self.bear(*block)?;
        let whole = match (&blocked.of, &blocked.contents) {
            (Some(view), _) => {
                let place = self.touch(view, Touch { writes: operand.output, ..Touch::default() })?;
                if changing.binary_search(&view.of).is_ok() { Datum::UNFOLLOWED } else { self.load(&place)? }
            }
            (None, Some(function)) => {
                let extents: Vec<Expr> = operand.dims.iter().map(|dim| dim.extent).collect();
                let shape = all_known(&self.sizes(&extents)?);
                self.array(shape, Elements::Computed(Closure::bare(function)))?
            }
            (None, None) if operand.dims.iter().all(|dim| matches!(dim.block, Block::Whole)) => {
                self.first_contents(*block)?
            }
            (None, None) => Datum::UNFOLLOWED,
        };
        // An output's block is not loaded.
        let whole = if operand.output || !self.sharing.followed[block.0] { Datum::UNFOLLOWED } else { whole };
        Ok(Feed { blocked, whole, visits: FxHashMap::default(), latest: None })
    }

    /// An index map runs some steps ahead of the body, so it learns nothing from the refs that are `changing`.
    fn fetch(&mut self, feed: &mut Feed<'p>, step: &[i128], changing: &[RefId]) -> Going {
        let block = feed.blocked.block;
        self.spend(8)?;
        let window = self.window(feed.blocked, changing)?.map(Rc::new);
        self.memory.framing[block.0] = window.clone().map_or(Framing::Unfollowed, Framing::Known);
        self.memory.fill(block, Datum::UNFOLLOWED);
        let Some(window) = window else {
            self.exact = false;
            return Ok(());
        };
        self.judge_window(feed, &window, step);
        // Whether a buffer that the body has written is fetched again is up to the compiler.
        if !feed.whole.is_blank() && !self.memory.changed[block.0] {
            let shape = all_known(&self.sizes(&self.program[block].shape)?);
            let contents = self.array(shape, Elements::Block(feed.whole.clone(), window))?;
            self.memory.fill(block, contents);
        }
        Ok(())
    }

    fn window(&mut self, blocked: &Blocked, changing: &[RefId]) -> Going<Option<Window>> {
        if blocked.unchecked.is_some() {
            return Ok(None);
        }
        let mut frame = self.frame(true);
        frame.map = Some((blocked.block, changing));
        self.indices(&blocked.operand.unused, frame)?;
        let (mut edges, mut marks) = (Vec::new(), Marks::NONE);
        for dim in &blocked.copied {
            let length = if let Block::Bounded { length, .. } = dim.block { length } else { dim.index };
            let (results, own) = self.indices(&[dim.index, length], frame)?;
            marks = marks.or(own);
            edges.push(self.edge(dim, results[0], results[1])?);
        }
        self.rely_on(marks, Some(blocked.block));
        Ok(edges.into_iter().collect::<Option<_>>().map(Window))
    }

    fn edge(&mut self, dim: &Dim, index: Known, length: Known) -> Going<Option<Edge>> {
        let sizes = self.sizes(&match dim.block {
            Block::Whole | Block::Squeezed => vec![dim.extent],
            Block::Blocked(size) | Block::Bounded { bound: size, .. } => vec![dim.extent, size],
            Block::Element { size, low, high } => vec![dim.extent, size, low, high],
        })?;
        let (Some(sizes), Some(index), Some(length)) = (all_known(&sizes), index, length) else { return Ok(None) };
        let extent = sizes[0];
        let tile = |size: i128, limit| Edge {
            index,
            limit,
            size,
            offset: index.saturating_mul(size),
            extent,
            length: None,
            squeezed: false,
        };
        Ok(Some(match (dim.block, &sizes[1..]) {
            (Block::Whole, _) => tile(extent, 1),
            (Block::Squeezed, _) => Edge { squeezed: true, ..tile(1, extent) },
            (Block::Blocked(_), &[size]) if size > 0 => tile(size, (extent + size - 1) / size),
            (Block::Element { .. }, &[size, low, high]) => {
                Edge { offset: index - low, ..tile(size, low + extent + high) }
            }
            (Block::Bounded { .. }, &[size]) => Edge { offset: index, length: Some(length), ..tile(size, extent) },
            _ => return Ok(None),
        }))
    }

    fn judge_window(&mut self, feed: &mut Feed, window: &Window, step: &[i128]) {
        let (operand, of) = (&feed.blocked.operand, Some(feed.blocked.block));
        let block: Vec<i128> = window.0.iter().map(|edge| edge.index).collect();
        if let Some(axis) = window.0.iter().position(Edge::is_stray) {
            let Edge { limit, size, length, .. } = window.0[axis];
            self.report(Rule::BlockBounds, of, Cause::Block { block: block.clone(), axis, limit, size, length });
        }
        let may_return = operand.aliased || operand.revisit_any || self.program.launch.target != Target::Tpu;
        if may_return || !operand.is_pipelined_output() || feed.latest.as_ref() == Some(&block) {
            return;
        }
        if let Some(visit) = feed.latest.replace(block.clone()).and_then(|before| feed.visits.get_mut(&before)) {
            visit.left.get_or_insert_with(|| [step.to_vec(), block.clone()]);
        }
        let visit = feed.visits.entry(block.clone()).or_insert_with(|| Visit { first: step.to_vec(), left: None });
        if let Some([left, other]) = visit.left.clone() {
            let steps = [visit.first.clone(), left, step.to_vec()];
            self.report(Rule::Revisit, of, Cause::Revisit { block, other, steps });
        }
    }
}
