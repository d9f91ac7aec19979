//! Inputs and outputs.

use super::{Label, Placed};
use crate::spec::{Dtype, Expr, Span};

/// An input or output with its `BlockSpec`.
#[derive(Clone, Debug)]
pub struct Operand {
    pub label: Label,
    pub output: bool,
    pub dtype: Dtype,
    pub dims: Vec<Dim>,
    pub memory_space: MemorySpace,
    pub aliased: bool,
    pub revisit_any: bool,
    pub injective: bool,
    /// Its stores are listed as sites, which are judged for races in place of its blocks.
    pub stores_checked: bool,
    /// From `pl.Buffered`.
    pub buffers: Option<i128>,
    pub lookahead: bool,
    /// XLA may keep the array in VMEM, outside the kernel's limit.
    pub resident: bool,
    /// For a pipeline that copies its blocks: where from, and the tile that JAX takes each axis to have.
    pub placed: Option<Placed>,
    pub tiling: Vec<i128>,
    /// `let` values that nothing uses. Their table reads still happen.
    pub unused: Vec<Expr>,
    pub block_span: Span,
    pub map_span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemorySpace {
    /// VMEM on a TPU, where blocks are staged by default.
    Default,
    Smem,
    /// `ANY` or HBM: the body moves the data itself.
    Any,
    /// The same on a GPU.
    Gmem,
    Semaphore,
}

/// One dimension of an operand.
#[derive(Clone, Debug)]
pub struct Dim {
    pub extent: Expr,
    pub block: Block,
    /// What the index map returns here; for a bounded slice, the start.
    pub index: Expr,
    pub block_span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum Block {
    /// No `block_shape` was given.
    Whole,
    Blocked(Expr),
    Squeezed,
    Element {
        size: Expr,
        low: Expr,
        high: Expr,
    },
    Bounded {
        bound: Expr,
        length: Expr,
    },
}

impl Operand {
    /// Every result of the index map.
    pub fn map(&self) -> Vec<Expr> {
        let lengths = self.dims.iter().filter_map(|dim| match dim.block {
            Block::Bounded { length, .. } => Some(length),
            _ => None,
        });
        self.dims.iter().map(|dim| dim.index).chain(lengths).collect()
    }

    /// Whether two windows can only be equal or disjoint.
    pub fn is_tiled(&self) -> bool {
        self.dims.iter().all(|dim| dim.block.is_tile())
    }

    /// Whether Pallas stores this operand's blocks for it.
    pub fn is_pipelined_output(&self) -> bool {
        self.output && !matches!(self.memory_space, MemorySpace::Any | MemorySpace::Gmem | MemorySpace::Semaphore)
    }
}

impl Block {
    /// Whether the map returns a block number here, and not an element.
    pub fn is_tile(self) -> bool {
        matches!(self, Block::Whole | Block::Blocked(_) | Block::Squeezed)
    }
}
