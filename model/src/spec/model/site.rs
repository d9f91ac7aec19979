//! What the kernel body does.

use super::{Label, SiteFit, Target};
use crate::spec::{Dtype, Expr, Graph, Span};

/// An access, copy or barrier operation in the kernel body.
#[derive(Clone, Debug)]
pub struct Site {
    pub label: Label,
    pub kind: SiteKind,
    pub shape: Vec<Expr>,
    pub dtype: Dtype,
    /// Applied in order. Each has one entry for each axis that the ones before it left.
    pub indexers: Vec<Vec<Index>>,
    pub loops: Vec<Loop>,
    pub when: Option<Expr>,
    pub store: Option<Store>,
    pub fit: SiteFit,
    /// `let` values that nothing uses. Their table reads still happen.
    pub unused: Vec<Expr>,
    pub shape_span: Span,
    pub index_span: Span,
}

#[derive(Clone, Debug)]
pub enum SiteKind {
    Access,
    /// A store to a WGMMA accumulator.
    Accumulator,
    Copy(Transfer),
    Barrier(Barrier),
    /// An array value of a Triton kernel, of which only the shape matters.
    Value,
}

/// A write to an array that all programs share.
#[derive(Clone, Debug)]
pub struct Store {
    pub array: String,
    pub span: Span,
    pub atomic: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Barrier {
    pub num_arrivals: Option<Expr>,
    /// It is given to a `tcgen05` operation.
    pub mma: bool,
    pub orders_tensor_core: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Load,
    Store,
    Prefetch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Gmem,
    Smem,
    Tmem,
    Regs,
}

#[derive(Clone, Debug)]
pub struct Transfer {
    /// Positions in the cluster.
    pub collective: Vec<usize>,
    pub collective_span: Span,
    pub partitioned_axis: Option<(i128, Span)>,
    /// In bytes.
    pub swizzle: Option<i128>,
    /// Tile sizes for the last axes of the slice.
    pub tiling: Vec<i128>,
    pub direction: Direction,
    pub smem_shape: Option<(Vec<Expr>, Span)>,
    /// The source's memory and the destination's.
    pub spaces: Option<([Space; 2], Span)>,
    /// Whether a load fills what lies outside the array with zeros.
    pub zero_fill: bool,
    /// JAX then emits a copy that does not stop at the array's end.
    pub promised_in_bounds: bool,
    pub reduction: bool,
    /// Of the copy's barrier.
    pub orders_tensor_core: bool,
}

#[derive(Clone, Debug)]
pub struct Index {
    pub kind: IndexKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum IndexKind {
    /// Removes its axis.
    At(Expr),
    /// A float such as `1.0`, which only a barrier's index may hold (and break a rule with).
    Float(Expr),
    /// A Python slice with static bounds: negative ones count from the end, and all are clipped.
    Clipped { start: Option<Expr>, stop: Option<Expr>, step: Expr },
    /// `ds(start, size, step)`, taken as written.
    Ds { start: Expr, size: Expr, step: Expr },
    /// An array of indices. It can only be in the last indexer.
    Gather(Vec<Expr>),
}

/// `name in range(start, stop, step)`. The step is static, and a constant if it is negative.
#[derive(Clone, Debug)]
pub struct Loop {
    pub name: String,
    pub start: Expr,
    pub stop: Expr,
    /// The size of the step, at least 1.
    pub step: Expr,
    pub descending: bool,
    /// Why this is not a loop but one value, somewhere in the range, that could not be followed.
    pub unknown: Option<String>,
}

impl Site {
    pub fn indices(&self) -> impl Iterator<Item = &Index> {
        self.indexers.iter().flatten()
    }

    pub fn transfer(&self) -> Option<&Transfer> {
        match &self.kind {
            SiteKind::Copy(transfer) => Some(transfer),
            _ => None,
        }
    }

    pub fn is_barrier(&self) -> bool {
        self.barrier().is_some()
    }

    pub fn barrier(&self) -> Option<Barrier> {
        match self.kind {
            SiteKind::Barrier(barrier) => Some(barrier),
            _ => None,
        }
    }

    pub fn gathers(&self) -> bool {
        self.indices().any(|index| matches!(index.kind, IndexKind::Gather(_)))
    }

    /// A GPU copy may run past its array unless it promises not to, and a barrier has a rule of its own.
    pub fn must_stay_in_bounds(&self, target: Target) -> bool {
        match self.kind {
            SiteKind::Access | SiteKind::Accumulator => true,
            SiteKind::Copy(ref transfer) => target != Target::MosaicGpu || transfer.promised_in_bounds,
            SiteKind::Barrier(_) | SiteKind::Value => false,
        }
    }

    /// The number of axes left after all indexers.
    pub fn rank(&self) -> usize {
        let kept = |indexer: &Vec<Index>| indexer.iter().filter(|index| index.keeps_axis()).count();
        self.indexers.last().map_or(self.shape.len(), kept)
    }

    /// Whether the slice has one shape at every point, as it must in JAX.
    pub fn has_static_shape(&self, graph: &Graph) -> bool {
        self.indices().all(|index| match index.kind {
            IndexKind::Ds { size, .. } => graph[size].uses.is_static(),
            _ => true,
        })
    }
}

impl Transfer {
    pub fn is_multicast(&self) -> bool {
        !self.collective.is_empty() && self.partitioned_axis.is_none()
    }

    /// The partitioned axis, if there is one and the slice has it.
    pub fn valid_axis(&self, site: &Site) -> Option<usize> {
        usize::try_from(self.partitioned_axis?.0).ok().filter(|&axis| axis < site.rank())
    }
}

impl Index {
    pub fn exprs(&self) -> Vec<Expr> {
        match self.kind {
            IndexKind::At(at) | IndexKind::Float(at) => vec![at],
            IndexKind::Clipped { start, stop, step } => start.into_iter().chain(stop).chain([step]).collect(),
            IndexKind::Ds { start, size, step } => vec![start, size, step],
            IndexKind::Gather(ref items) => items.clone(),
        }
    }

    pub fn keeps_axis(&self) -> bool {
        !matches!(self.kind, IndexKind::At(_) | IndexKind::Float(_))
    }

    pub fn step(&self) -> Option<Expr> {
        match self.kind {
            IndexKind::Clipped { step, .. } | IndexKind::Ds { step, .. } => Some(step),
            _ => None,
        }
    }
}

impl Loop {
    pub fn bounds(&self) -> [Expr; 3] {
        [self.start, self.stop, self.step]
    }
}
