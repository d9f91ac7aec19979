//! One kernel, as the rules see it.

mod computed;
mod fit;
mod inexact;
mod operand;
mod remarks;
mod site;
mod waiver;

use std::sync::Arc;

pub use computed::Computation;
pub use fit::*;
pub use operand::*;
pub use remarks::*;
pub use site::*;
pub use waiver::*;

use super::graph::{Expr, Graph, TableId};
use super::{Release, RuleId, Source, Span};

#[derive(Clone, Debug)]
pub struct Spec {
    pub source: Arc<Source>,
    pub name: String,
    pub target: Target,
    /// The JAX whose rules apply.
    pub jax: Release,
    pub graph: Graph,
    pub params: Vec<Param>,
    pub tables: Vec<Table>,
    pub assumptions: Vec<Assumption>,
    pub grid: Vec<Axis>,
    /// How many of the grid's first axes `vmap` added.
    pub vmapped: usize,
    pub cluster: Vec<Axis>,
    pub operands: Vec<Operand>,
    pub sites: Vec<Site>,
    pub notes: Vec<Note>,
    pub remarks: Remarks,
    /// Whether this is the inner grid of `emit_pipeline`, which `pallas_call`'s lowering never sees.
    pub pipeline: bool,
    /// Whether Mosaic GPU uses its Lane lowering, and not Warpgroup.
    pub lane_lowering: bool,
    pub launch: Launch,
    pub fit: Option<Fit>,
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

/// What a Mosaic GPU kernel asks of the device, as far as the spec says.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub num_threads: Option<Expr>,
    pub smem_bytes: Option<Expr>,
    pub tmem_columns: Option<Expr>,
}

/// A verdict that extraction reached before there was anything to check.
#[derive(Clone, Debug)]
pub struct Note {
    pub label: Label,
    pub rule: RuleId,
    pub text: String,
    pub kind: NoteKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoteKind {
    /// JAX itself refused the kernel.
    Rejected,
    /// This part was not analysed.
    Unchecked,
    /// The same, but earlier releases passed over it, so it counts only for a caller who requires its rule.
    Optional,
    /// gridproof failed on it.
    Internal,
}

/// How a part of the spec is named, located and excused.
#[derive(Clone, Debug, Default)]
pub struct Label {
    pub name: String,
    pub span: Span,
    pub allow: Vec<RuleId>,
    pub origin: Option<Origin>,
}

/// The line of Python that a part of the spec was extracted from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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
    /// Why the real tables may be only some of those described.
    pub inexact: Option<String>,
    /// An instance has no entries for such a table.
    pub computed: Option<Computation>,
    pub span: Span,
}

impl Table {
    /// Whether an instance chooses its entries.
    pub fn is_free(&self) -> bool {
        self.values.is_none() && self.computed.is_none()
    }

    /// What every instance has for it, unless it is free.
    pub fn given(&self) -> Option<Arc<[i32]>> {
        self.values.clone().or_else(|| self.computed.as_ref().map(|_| Arc::default()))
    }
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

impl Fact {
    pub fn loops(&self) -> &[Loop] {
        if let Fact::Holds { loops, .. } = self { loops } else { &[] }
    }

    /// What it computes inside its loops.
    pub fn computed(&self) -> Vec<Expr> {
        match self {
            Fact::Holds { body, .. } => vec![*body],
            Fact::Sorted(stretch) | Fact::Distinct(stretch) => stretch.start.into_iter().chain(stretch.stop).collect(),
        }
    }

    /// Everything that it computes, its loop bounds included.
    pub fn exprs(&self) -> Vec<Expr> {
        self.loops().iter().flat_map(Loop::bounds).chain(self.computed()).collect()
    }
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

/// What a check is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Grid,
    Operand(usize),
    Site(usize),
    Note(usize),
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
    /// Whose loops these are, where a check spans several sites.
    pub site: Option<usize>,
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
    /// Whether its text is in no file that the user could edit.
    pub fn is_extracted(&self) -> bool {
        self.source.derived || self.label.origin.is_some()
    }

    /// Whether it was written from code in another file.
    pub fn is_from_python(&self) -> bool {
        self.label.origin.as_ref().is_some_and(|origin| origin.file != self.source.path)
    }

    pub fn label(&self, subject: Subject) -> &Label {
        match subject {
            Subject::Grid => &self.label,
            Subject::Operand(n) => &self.operands[n].label,
            Subject::Site(n) => &self.sites[n].label,
            Subject::Note(n) => &self.notes[n].label,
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

    /// How a TPU holds the array that the subject is about, if the spec says.
    pub fn placed(&self, subject: Subject) -> Option<&Placed> {
        match subject {
            Subject::Operand(n) => self.operands[n].placed.as_ref(),
            Subject::Site(n) => self.sites[n].fit.placed.as_ref(),
            Subject::Grid | Subject::Note(_) => None,
        }
    }

    pub fn subjects(&self) -> impl Iterator<Item = Subject> + use<> {
        let operands = (0..self.operands.len()).map(Subject::Operand);
        let (sites, notes) = ((0..self.sites.len()).map(Subject::Site), (0..self.notes.len()).map(Subject::Note));
        std::iter::once(Subject::Grid).chain(operands).chain(sites).chain(notes)
    }

    /// The only instance, if no parameter is a range and every table is known.
    pub fn only_instance(&self) -> Option<Instance> {
        Some(Instance {
            params: self.params.iter().map(|p| (p.min == p.max).then_some(p.min)).collect::<Option<_>>()?,
            tables: self.tables.iter().map(Table::given).collect::<Option<_>>()?,
        })
    }

    /// A site's named cluster axes and its loops, with their values at `point`.
    pub fn variables(&self, site: usize, point: &Point) -> Vec<(String, i128)> {
        let cluster =
            self.cluster.iter().zip(&point.cluster).filter_map(|(axis, &value)| Some((axis.name.clone()?, value)));
        cluster
            .chain(
                self.sites[point.site.unwrap_or(site)]
                    .loops
                    .iter()
                    .map(|each| each.name.clone())
                    .zip(point.loops.iter().copied()),
            )
            .collect()
    }

    /// What the subject computes once its loops and guard have let it run.
    pub fn evaluated(&self, subject: Subject) -> Evaluated {
        match subject {
            Subject::Note(_) => Evaluated::default(),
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
