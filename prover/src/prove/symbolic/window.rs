//! An operand's blocks as terms.

use super::Symbolic;
use crate::logic::{FALSE, ONE, TRUE, Term, ZERO};
use crate::prove::Segment;
use crate::spec::{Block, Dim, MemorySpace, Operand};

impl Symbolic<'_> {
    /// What the index map returns: one start for each dimension.
    pub fn block(&mut self, operand: &Operand) -> Vec<Term> {
        operand.dims.iter().map(|dim| self.term(dim.index)).collect()
    }

    /// What a step covers: in blocks where the map counts blocks, and otherwise in elements.
    pub fn window(&mut self, operand: &Operand) -> Vec<Segment> {
        let spans = operand.dims.iter().map(|dim| {
            let start = self.term(dim.index);
            match dim.block {
                Block::Whole | Block::Blocked(_) | Block::Squeezed => Segment { start, length: ONE },
                Block::Bounded { length, .. } => Segment { start, length: self.term(length) },
                Block::Element { size, low, .. } => {
                    let padding = self.term(low);
                    Segment { start: self.terms.sub(start, padding), length: self.term(size) }
                }
            }
        });
        spans.collect()
    }

    /// A dimension's length, in the units of [`Self::window`].
    pub fn units(&mut self, dim: &Dim) -> Term {
        let extent = self.term(dim.extent);
        match dim.block {
            Block::Whole => self.terms.min(extent, ONE),
            Block::Blocked(size) => {
                let size = self.term(size);
                self.terms.ceil_div(extent, size)
            }
            Block::Squeezed | Block::Element { .. } | Block::Bounded { .. } => extent,
        }
    }

    /// The block's length as JAX's lowering sees it.
    pub fn block_size(&mut self, dim: &Dim) -> Term {
        match dim.block {
            Block::Whole => self.term(dim.extent),
            Block::Squeezed => ONE,
            Block::Blocked(size) | Block::Element { size, .. } | Block::Bounded { bound: size, .. } => self.term(size),
        }
    }

    pub fn spans_whole(&mut self, dim: &Dim) -> Term {
        let (size, extent) = (self.block_size(dim), self.term(dim.extent));
        self.terms.eq(size, extent)
    }

    /// JAX's "trivial window": the whole array, under a map of literal zeros.
    pub fn is_trivial(&mut self, operand: &Operand) -> Term {
        let mut conditions = Vec::new();
        for dim in &operand.dims {
            let index = self.term(dim.index);
            conditions.push(if self.spec.graph[dim.index].uses.is_static() {
                self.terms.eq(index, ZERO)
            } else {
                FALSE
            });
            conditions.push(self.spans_whole(dim));
        }
        self.terms.all(conditions)
    }

    /// Whether TPU lowering skips this operand's block shape.
    pub fn is_exempt_from_tiling(&mut self, operand: &Operand) -> Term {
        match operand.memory_space {
            MemorySpace::Semaphore => TRUE,
            MemorySpace::Smem => self.is_trivial(operand),
            MemorySpace::Default | MemorySpace::Any | MemorySpace::Gmem => FALSE,
        }
    }
}
