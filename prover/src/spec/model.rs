//! One kernel, as the rules see it.

use std::sync::Arc;

use super::graph::{Expr, Graph, TableId};
use super::{Dtype, Source, Span};

#[derive(Clone, Debug)]
pub struct Spec {
    pub source: Arc<Source>,
    pub name: String,
    pub target: Target,
    /// Major and minor version of the JAX whose rules apply.
    pub jax: (u32, u32),
    pub graph: Graph,
    pub params: Vec<Param>,
    pub tables: Vec<Table>,
    pub assumptions: Vec<Assumption>,
    pub grid: Vec<Axis>,
    pub cluster: Vec<Axis>,
    pub operands: Vec<Operand>,
    pub sites: Vec<Site>,
    /// Sizes that must be sensible for the spec to mean anything.
    pub sizes: Vec<Size>,
    pub label: Label,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Tpu,
    MosaicGpu,
    Triton,
}

/// How a part of the spec is named, located and excused.
#[derive(Clone, Debug, Default)]
pub struct Label {
    pub name: String,
    pub span: Span,
    pub allow: Vec<(String, Span)>,
    pub origin: Option<Origin>,
}

/// The line of Python that a part of the spec was extracted from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub file: String,
    pub line: usize,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Param {
    pub name: String,
    pub min: i128,
    pub max: i128,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    pub shape: Vec<Expr>,
    pub min: Option<Expr>,
    pub max: Option<Expr>,
    /// Row-major, if the table is known.
    pub values: Option<Arc<[i32]>>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Assumption {
    pub fact: Fact,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Fact {
    /// `body` is true for all values of `loops`, of which there may be none.
    Holds {
        loops: Vec<Loop>,
        body: Expr,
    },
    Sorted(Stretch),
    Distinct(Stretch),
}

/// `table[start:stop]`, clipped as Python clips it. Only a table of rank 1 has bounds.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub table: TableId,
    pub start: Option<Expr>,
    pub stop: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct Axis {
    pub name: Option<String>,
    pub size: Expr,
    pub parallel: bool,
    /// Where the axis was marked parallel or arbitrary, or else its size.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Size {
    pub value: Expr,
    pub at_least: i128,
    pub what: &'static str,
}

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
    /// `ANY`, HBM or GMEM: the body moves the data itself.
    Any,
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
    /// `let` values that nothing uses. Their table reads still happen.
    pub unused: Vec<Expr>,
    pub shape_span: Span,
    pub index_span: Span,
}

#[derive(Clone, Debug)]
pub enum SiteKind {
    Access,
    Copy(Transfer),
    Barrier,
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
}

/// What a check is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Grid,
    Operand(usize),
    Site(usize),
}

/// One choice of every parameter and table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instance {
    pub params: Vec<i128>,
    pub tables: Vec<Arc<[i32]>>,
}

/// One moment of a run: a grid step and, in the body, a block of the cluster and loop values.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub step: Vec<i128>,
    pub cluster: Vec<i128>,
    pub loops: Vec<i128>,
}

/// Expressions that run together: `used` ones feed the result, and all of them read their tables.
#[derive(Clone, Debug, Default)]
pub struct Evaluated {
    pub used: Vec<Expr>,
    pub unused: Vec<Expr>,
}

impl Evaluated {
    pub fn all(&self) -> impl Iterator<Item = Expr> {
        self.used.iter().chain(&self.unused).copied()
    }
}

impl Spec {
    pub fn label(&self, subject: Subject) -> &Label {
        match subject {
            Subject::Grid => &self.label,
            Subject::Operand(n) => &self.operands[n].label,
            Subject::Site(n) => &self.sites[n].label,
        }
    }

    pub fn operand(&self, subject: Subject) -> &Operand {
        let Subject::Operand(n) = subject else { unreachable!("{subject:?} is not an operand") };
        &self.operands[n]
    }

    pub fn site(&self, subject: Subject) -> &Site {
        let Subject::Site(n) = subject else { unreachable!("{subject:?} is not a site") };
        &self.sites[n]
    }

    pub fn copy(&self, subject: Subject) -> (&Site, &Transfer) {
        (self.site(subject), self.site(subject).transfer().expect("the subject is a copy"))
    }

    pub fn subjects(&self) -> impl Iterator<Item = Subject> + use<> {
        let operands = (0..self.operands.len()).map(Subject::Operand);
        std::iter::once(Subject::Grid).chain(operands).chain((0..self.sites.len()).map(Subject::Site))
    }

    /// The only instance, if no parameter is a range and every table is known.
    pub fn only_instance(&self) -> Option<Instance> {
        Some(Instance {
            params: self.params.iter().map(|p| (p.min == p.max).then_some(p.min)).collect::<Option<_>>()?,
            tables: self.tables.iter().map(|t| t.values.clone()).collect::<Option<_>>()?,
        })
    }

    /// A site's named cluster axes and its loops, with their values at `point`.
    pub fn variables(&self, site: usize, point: &Point) -> Vec<(String, i128)> {
        let cluster =
            self.cluster.iter().zip(&point.cluster).filter_map(|(axis, &value)| Some((axis.name.clone()?, value)));
        cluster
            .chain(self.sites[site].loops.iter().map(|each| each.name.clone()).zip(point.loops.iter().copied()))
            .collect()
    }

    /// What the subject computes once its loops and guard have let it run.
    pub fn evaluated(&self, subject: Subject) -> Evaluated {
        match subject {
            Subject::Grid => Evaluated { used: self.grid.iter().map(|axis| axis.size).collect(), unused: vec![] },
            Subject::Operand(n) => Evaluated { used: self.operands[n].map(), unused: self.operands[n].unused.clone() },
            Subject::Site(n) => {
                let site = &self.sites[n];
                Evaluated { used: site.indices().flat_map(Index::exprs).collect(), unused: site.unused.clone() }
            }
        }
    }

    /// Everything that the subject computes, its loop bounds and guard included.
    pub fn exprs(&self, subject: Subject) -> Vec<Expr> {
        let mut exprs: Vec<Expr> = self.evaluated(subject).all().collect();
        if let Subject::Site(n) = subject {
            exprs.extend(self.sites[n].loops.iter().flat_map(Loop::bounds));
            exprs.extend(self.sites[n].when);
        }
        exprs
    }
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
        self.output && !matches!(self.memory_space, MemorySpace::Any | MemorySpace::Semaphore)
    }
}

impl Block {
    /// Whether the map returns a block number here, and not an element.
    pub fn is_tile(self) -> bool {
        matches!(self, Block::Whole | Block::Blocked(_) | Block::Squeezed)
    }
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
        matches!(self.kind, SiteKind::Barrier)
    }

    /// A GPU copy may run past its array, and a barrier has a rule of its own.
    pub fn must_stay_in_bounds(&self, target: Target) -> bool {
        match self.kind {
            SiteKind::Access => true,
            SiteKind::Copy(_) => target != Target::MosaicGpu,
            SiteKind::Barrier => false,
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
