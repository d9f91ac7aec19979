//! An operand's sizes on one instance, and what a window of it covers.
//!
//! A *window* is everything that the index map returns at one step: an index for each dimension,
//! then the length of each bounded slice.

use std::ops::Range;

use crate::{Eval, World};
use gridproof_model::spec::{Block, Operand, Point, Span, Subject};

pub struct Layout<'a> {
    pub world: &'a World<'a>,
    pub operand: &'a Operand,
    pub dims: Vec<Dim>,
}

pub struct Dim {
    pub extent: i128,
    /// The block's length, or its greatest.
    pub size: i128,
    /// How many indices are in bounds.
    pub count: i128,
    /// Whether an index counts blocks, and not elements.
    pub tile: bool,
    padding: i128,
    /// Where a window holds this dimension's length.
    pub length_at: Option<usize>,
}

impl<'a> Layout<'a> {
    pub fn new(world: &'a World<'a>, subject: Subject) -> Self {
        let operand = world.spec.operand(subject);
        let (mut eval, mut lengths) = (Eval::new(world), operand.dims.len()..);
        let dims = operand.dims.iter().map(|dim| {
            let extent = eval.value(dim.extent);
            let plain =
                |size, count| Dim { extent, size, count, tile: dim.block.is_tile(), padding: 0, length_at: None };
            match dim.block {
                Block::Whole => plain(extent, 1),
                Block::Squeezed => plain(1, extent),
                Block::Blocked(size) => plain(eval.value(size), (extent + eval.value(size) - 1) / eval.value(size)),
                Block::Element { size, low, high } => Dim {
                    padding: eval.value(low),
                    ..plain(eval.value(size), eval.value(low) + extent + eval.value(high))
                },
                Block::Bounded { bound, .. } => Dim { length_at: lengths.next(), ..plain(eval.value(bound), extent) },
            }
        });
        Layout { world, operand, dims: dims.collect() }
    }

    pub fn name(&self) -> String {
        format!("{} `{}`", if self.operand.output { "output" } else { "input" }, self.operand.label.name)
    }

    /// The index map's result for one dimension, unless that was written elsewhere, in a `let`.
    pub fn index_span(&self, dim: usize) -> Span {
        let (own, map) = (self.world.spec.graph[self.operand.dims[dim].index].span, self.operand.map_span);
        if map.to(own) == map { own } else { map }
    }

    pub fn window_at(&self, step: &[i128]) -> Vec<i32> {
        let mut eval = Eval::at(self.world, &Point { step: step.to_vec(), ..Point::default() });
        self.operand.map().into_iter().map(|result| eval.value(result) as i32).collect()
    }

    #[inline]
    pub fn starts<'w>(&self, window: &'w [i32]) -> &'w [i32] {
        &window[..self.dims.len()]
    }

    /// The first dimension on which the window is out of bounds.
    #[inline]
    pub fn stray_dim(&self, window: &[i32]) -> Option<usize> {
        self.dims.iter().zip(window).position(|(dim, &index)| match dim.length_at.map(|at| i128::from(window[at])) {
            None => !(0..dim.count).contains(&index.into()),
            Some(0) => false,
            Some(length) => length < 0 || length > dim.size || index < 0 || i128::from(index) + length > dim.extent,
        })
    }

    /// The blocks (on a tiled dimension) or elements (on another) that a window covers.
    pub fn covered(&self, window: &[i32], at: usize) -> Range<i128> {
        let (dim, index) = (&self.dims[at], i128::from(window[at]));
        let length = if dim.tile { 1 } else { dim.length_at.map_or(dim.size, |length| window[length].into()) };
        index - dim.padding..index - dim.padding + length
    }

    /// How many blocks or elements each dimension has, in the units of [`Self::covered`].
    pub fn units(&self) -> Vec<i128> {
        self.dims.iter().map(|dim| if dim.tile { dim.count.min(dim.extent) } else { dim.extent }).collect()
    }

    pub fn covers(&self, window: &[i32], unit: &[i128]) -> bool {
        unit.iter().enumerate().all(|(at, position)| self.covered(window, at).contains(position))
    }

    pub fn overlap(&self, a: &[i32], b: &[i32]) -> bool {
        (0..self.dims.len()).all(|at| {
            let (a, b) = (self.covered(a, at), self.covered(b, at));
            a.start.max(b.start) < a.end.min(b.end)
        })
    }
}
