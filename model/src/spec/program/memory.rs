//! Refs, and the views that statements take of them.

use super::Function;
use crate::spec::Dtype;
use crate::spec::graph::{Expr, LocalId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RefId(pub usize);

#[derive(Clone, Debug)]
pub struct Ref {
    /// What reports call it.
    pub label: String,
    pub shape: Vec<Expr>,
    /// `None` for semaphores and barriers, and if it was left out.
    pub dtype: Option<Dtype>,
    pub kind: RefKind,
    pub memory: Memory,
    pub owner: Owner,
    pub contents: Contents,
    pub output: bool,
    /// The caller reads it, if it is an output.
    pub kept: bool,
    /// Which elements of that output the caller uses, if not all. For a block, the indices are those of its array.
    pub matters: Option<Function>,
    pub alias: Option<RefId>,
    /// It exists before the kernel starts, as the barrier semaphore does, so another device may signal it at any time.
    pub persistent: bool,
    pub layout: Layout,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RefKind {
    Data,
    /// The registers that a WGMMA adds to.
    Accumulator,
    Semaphore,
    DmaSemaphore,
    Barrier {
        arrivals: i128,
        orders_tensor_core: bool,
        collective: Vec<usize>,
        /// One of the hardware's own, as in `bar.sync`. A wait is for the completion that the thread's latest arrival
        /// is part of. So nobody need observe a completion, and arrivals may be left over at the end.
        named: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// HBM or GMEM.
    Global,
    Vmem,
    Smem,
    Tmem,
    Registers,
}

/// Who shares one copy of a ref.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Device,
    Core,
    /// On a SparseCore, the subcores of one core: the steps that agree on the first of `core_axes`.
    Cluster,
    Block,
    Thread,
}

/// What a ref holds before anything is stored to it.
#[derive(Clone, Debug)]
pub enum Contents {
    Garbage,
    Zeros,
    /// The caller's values, which are not known.
    Given,
    Integers(Function),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub tiling: Vec<i128>,
    pub swizzle: Option<i128>,
}

#[derive(Clone, Debug)]
pub struct View {
    pub of: RefId,
    pub steps: Vec<Step>,
    pub layout: Layout,
    /// Set if it is on another device (global memory), or in another block of the cluster (any other).
    pub remote: Option<Peer>,
    /// After how many of its steps the kernel promises that nothing is stored to it.
    pub no_store: Option<usize>,
    /// The kernel tells lowering to take it for some other memory than its ref's.
    pub space_cast: bool,
}

/// One change of a view, with the shape that it leaves.
#[derive(Clone, Debug)]
pub struct Step {
    pub change: Change,
    pub shape: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub enum Change {
    /// One item for each axis. Its arrays are broadcast together to the shape `gathered`, whose axes start at
    /// position `gathered_at` of the result.
    Index {
        items: Vec<Item>,
        gathered: Vec<Expr>,
        gathered_at: usize,
    },
    Reshape,
    /// Axis `n` of the result is axis `order[n]` of the view before.
    Transpose {
        order: Vec<usize>,
    },
    /// The same memory as other elements.
    Recast {
        dtype: Option<Dtype>,
        label: String,
    },
}

#[derive(Clone, Debug)]
pub enum Item {
    At(Expr),
    /// `:`.
    Whole,
    Slice {
        start: Expr,
        size: Expr,
        stride: i128,
    },
    Array(LocalId),
}

/// Where a copy or a signal goes. Both parts are left out for "here".
#[derive(Clone, Debug, Default)]
pub struct Peer {
    pub device: Vec<Expr>,
    /// `device` is one flat id, and not a coordinate for each axis of the mesh.
    pub logical: bool,
    pub core: Option<Expr>,
}

impl Item {
    pub fn exprs(&self) -> Vec<Expr> {
        match *self {
            Item::At(at) => vec![at],
            Item::Slice { start, size, .. } => vec![start, size],
            Item::Whole | Item::Array(_) => vec![],
        }
    }
}

impl Peer {
    pub fn is_here(&self) -> bool {
        self.device.is_empty() && self.core.is_none()
    }

    pub fn exprs(&self) -> impl Iterator<Item = Expr> {
        self.device.iter().copied().chain(self.core)
    }
}

impl Ref {
    pub fn holds_data(&self) -> bool {
        matches!(self.kind, RefKind::Data | RefKind::Accumulator)
    }

    /// Whether its elements can be followed as int32. Those of a uint32 are then bit patterns.
    pub fn holds_integers(&self) -> bool {
        let followed = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"];
        self.holds_data() && self.dtype.is_some_and(|dtype| followed.contains(&dtype.name))
    }
}

impl View {
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.steps.iter().flat_map(|step| match &step.change {
            Change::Index { items, .. } => &items[..],
            _ => &[],
        })
    }

    /// Whether each of its elements is one of this core's copy of the ref.
    pub fn keeps_elements(&self) -> bool {
        self.remote.is_none() && !self.steps.iter().any(|step| matches!(step.change, Change::Recast { .. }))
    }
}
