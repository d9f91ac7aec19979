//! The block that an operand has at each step, and the rules about those blocks.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::arrays::{Closure, Elements};
use super::places::{Place, Strides};
use super::values::{Datum, Int, Known, Marks, all_known};
use super::{Cause, Going, Machine};
use gridproof_model::spec::program::{Blocked, RefId};
use gridproof_model::spec::{Block, Dim, Expr, MemorySpace, RuleId, Target};

/// Where a ref lies in the array that it is a block of.
#[derive(Clone)]
pub enum Framing {
    Unblocked,
    Unfollowed,
    Known(Rc<Window>),
}

#[derive(PartialEq)]
pub struct Window(Vec<Edge>);

/// A window on one axis of its array.
#[derive(PartialEq)]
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
pub struct Feed<'p> {
    pub blocked: &'p Blocked,
    /// Its pipeline is only a description.
    is_inlined: bool,
    /// In a pipeline, the view that it takes blocks of.
    pub of: Option<Place<'p>>,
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

    /// The first and last position of the array that it covers on each axis, unless it covers none.
    fn ends(&self) -> Option<Vec<(i128, i128)>> {
        let ends = self.0.iter().map(|edge| {
            let end = edge.offset.saturating_add(edge.length.unwrap_or(edge.size)).min(edge.extent);
            (edge.offset.max(0) < end).then(|| (edge.offset.max(0), end - 1))
        });
        ends.collect()
    }

    pub fn index(&self) -> Vec<i128> {
        self.0.iter().map(|edge| edge.index).collect()
    }

    pub fn is_stray(&self) -> bool {
        self.0.iter().any(Edge::is_stray)
    }

    /// Those of its array.
    pub fn extents(&self) -> Vec<i128> {
        self.0.iter().map(|edge| edge.extent).collect()
    }

    /// On each axis of the array, where padding starts for this block.
    pub fn ends_of_data(&self) -> Vec<i128> {
        self.0
            .iter()
            .map(|edge| edge.extent.min(edge.offset.saturating_add(edge.length.unwrap_or(edge.size))))
            .collect()
    }

    pub fn shape(&self) -> Vec<i128> {
        self.0.iter().filter(|edge| !edge.squeezed).map(|edge| edge.size).collect()
    }

    /// The block's, without the padding at its end.
    pub fn shape_of_data(&self) -> Vec<i128> {
        let axes = self.0.iter().zip(self.ends_of_data()).filter(|(edge, _)| !edge.squeezed);
        axes.map(|(edge, end)| (end - edge.offset).max(0)).collect()
    }

    pub fn strides(&self) -> Strides {
        let kept = (0..self.0.len()).filter(|&axis| !self.0[axis].squeezed);
        Strides { origin: self.0.iter().map(|edge| edge.offset).collect(), axes: kept.map(|axis| (axis, 1)).collect() }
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
    /// `changing` are the refs that the body may write while blocks are being fetched from them.
    pub(super) fn feed(&mut self, blocked: &'p Blocked, changing: &[RefId], is_inlined: bool) -> Going<Feed<'p>> {
        let Blocked { operand, block, .. } = blocked;
        self.bear(*block)?;
        let of = blocked.of.as_ref().map(|view| self.place(view)).transpose()?;
        let whole = match (&of, &blocked.contents) {
            (Some(place), _) if changing.binary_search(&place.of).is_ok() => Datum::UNFOLLOWED,
            (Some(place), _) => self.load(place)?,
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
        let is_a_window = !operand.output && blocked.indirect.is_none();
        let whole = if !is_a_window || !self.sharing.followed[block.0] { Datum::UNFOLLOWED } else { whole };
        Ok(Feed { blocked, is_inlined, of, whole, visits: FxHashMap::default(), latest: None })
    }

    /// An index map runs some steps ahead of the body, so it learns nothing from the refs that are `changing`.
    pub(super) fn fetch(&mut self, feed: &mut Feed<'p>, step: &[i128], changing: &[RefId]) -> Going {
        let block = feed.blocked.block;
        self.spend(8)?;
        if feed.blocked.operand.memory_space != MemorySpace::Any {
            self.replace(block)?;
        }
        let Some((lane, rows)) = feed.blocked.indirect else {
            self.fetch_window(feed, step, changing)?;
            return self.shade_fetch(feed, step);
        };
        let rows = self.sizes(&[rows])?[0];
        self.exact &= rows.is_some();
        for row in 0..rows.unwrap_or(0) {
            self.variables[lane.0] = Datum::Scalar(Int::known(row));
            self.fetch_window(feed, step, changing)?;
        }
        self.shade_fetch(feed, step)
    }

    fn fetch_window(&mut self, feed: &mut Feed<'p>, step: &[i128], changing: &[RefId]) -> Going {
        let block = feed.blocked.block;
        let window = self.window(feed.blocked, changing)?.map(Rc::new);
        self.memory.framing[block.0] = window.clone().map_or(Framing::Unfollowed, Framing::Known);
        self.memory.fill(block, Datum::UNFOLLOWED);
        let Some(window) = window else {
            self.exact = false;
            return Ok(());
        };
        self.judge_window(feed, &window, step);
        // Only the blocks that are copied need lie inside the views that lead to the array.
        if let Some((place, ends)) = feed.of.as_ref().zip(window.ends()).filter(|_| !feed.is_inlined) {
            let traced = self.trace_box(place, &ends)?;
            self.rely_on(place.marks, Some(place.of));
            self.conclude(RuleId::RefBounds, place, traced);
        }
        // Whether a buffer that the body has written is fetched again is up to the compiler.
        if !feed.whole.is_blank() && !self.memory.changed[block.0] {
            let shape = all_known(&self.sizes(&self.program[block].shape)?);
            let contents = self.array(shape, Elements::Block(feed.whole.clone(), window))?;
            self.memory.fill(block, contents);
        }
        Ok(())
    }

    pub(super) fn window(&mut self, blocked: &Blocked, changing: &[RefId]) -> Going<Option<Window>> {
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
            [dim.index, length].into_iter().try_for_each(|result| self.steer_with(result, frame))?;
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
        let block = window.index();
        if let Some(axis) = window.0.iter().position(Edge::is_stray) {
            let Edge { limit, size, length, .. } = window.0[axis];
            self.report(RuleId::BlockBounds, of, Cause::Block { block: block.clone(), axis, limit, size, length });
        }
        let is_ordered = self.program.launch.target == Target::Tpu || feed.is_inlined;
        let may_return = operand.aliased || operand.revisit_any || !is_ordered;
        if may_return
            || feed.blocked.indirect.is_some()
            || !operand.is_pipelined_output()
            || feed.latest.as_ref() == Some(&block)
        {
            return;
        }
        if let Some(visit) = feed.latest.replace(block.clone()).and_then(|before| feed.visits.get_mut(&before)) {
            visit.left.get_or_insert_with(|| [step.to_vec(), block.clone()]);
        }
        let visit = feed.visits.entry(block.clone()).or_insert_with(|| Visit { first: step.to_vec(), left: None });
        if let Some([left, other]) = visit.left.clone() {
            let steps = [visit.first.clone(), left, step.to_vec()];
            self.report(RuleId::Revisit, of, Cause::Revisit { block, other, steps });
        }
    }
}
