//! A kernel with its order and its state: format 2. `docs/programs.md` gives the text form.
//!
//! A [`Spec`] lists what a body touches. A [`Program`] also says when, and what it remembers in between. Variables
//! are known by number, so no name can hide another.

mod memory;
mod statement;

pub use memory::*;
pub use statement::*;

use super::graph::{Expr, Graph, LocalId, ParamId};
use super::{Dim, Keys, Operand, Origin, RuleId, Span, Spec};

#[derive(Clone, Debug)]
pub struct Program {
    /// The grid, parameters, tables, assumptions and notes. It has no operands and no sites.
    pub launch: Spec,
    /// The keys that `launch` was read from, and `values`.
    pub written: Keys,
    /// The launch's graph with the body's expressions added, so an expression of the launch means the same in both.
    pub graph: Graph,
    /// For each entry of `assume`, where it is written.
    pub assume: Vec<Span>,
    pub conditions: Vec<LaunchCondition>,
    /// The parameters that are this device's coordinates.
    pub devices: Vec<ParamId>,
    /// The tables and parameters that each device has its own values of. All others are the same everywhere.
    pub per_device: Vec<String>,
    /// No device starts its body until all have entered the kernel.
    pub entry_barrier: bool,
    /// The axes of a TPU's grid on which each index is a core of its own. They all run at once.
    pub core_axes: Vec<usize>,
    /// A SparseCore has the TPU's block and bounds rules, and none of the TensorCore's own.
    pub sparse_core: bool,
    /// How many TPU cores share out the parallel axes, if that is known.
    pub cores: Option<i128>,
    pub locals: Vec<Local>,
    pub refs: Vec<Ref>,
    pub operands: Vec<Blocked>,
    pub body: Vec<Statement>,
    /// The lines that statements came from.
    pub lines: Vec<Origin>,
    pub allow_at: Vec<LineWaiver>,
}

/// Waives these rules for a check that points at this line of the source.
#[derive(Clone, Debug)]
pub struct LineWaiver {
    pub line: Origin,
    pub rules: Vec<RuleId>,
}

/// A test that the launch runs under.
#[derive(Clone, Debug)]
pub struct LaunchCondition {
    /// In int32. `None` if it was not followed.
    pub test: Option<Expr>,
    pub reason: String,
}

/// A variable of the body, or the name by which an index map reads a ref.
#[derive(Clone, Debug)]
pub struct Local {
    pub name: String,
    pub rank: usize,
    /// It holds only 0 or 1.
    pub boolean: bool,
    pub of_ref: Option<RefId>,
}

/// An operand of the launch or of a pipeline.
#[derive(Clone, Debug)]
pub struct Blocked {
    pub operand: Operand,
    /// The same dimensions, with the lengths that a pipeline really copies.
    pub copied: Vec<Dim>,
    /// The ref that holds one block.
    pub block: RefId,
    /// In a pipeline, what it takes blocks of.
    pub of: Option<View>,
    /// The whole array's integers.
    pub contents: Option<Function>,
    /// Why the index map is not known.
    pub unchecked: Option<String>,
    pub keeps_contents: bool,
    /// For a `pl.Indirect` block: the map's last argument, and how many rows it gives. Each is then a block of its own.
    pub indirect: Option<(LocalId, Expr)>,
    /// Those of its keys that format 1 has too, but for the index map.
    pub written: Keys,
}

/// An expression of an array's indices.
#[derive(Clone, Debug)]
pub struct Function {
    pub lanes: Vec<LocalId>,
    pub results: Vec<Expr>,
}

impl Program {
    /// The variable `wide`: a value that may not fit int32.
    pub const WIDE: LocalId = LocalId(0);

    pub fn origin(&self, statement: &Statement) -> Option<&Origin> {
        statement.line.map(|line| &self.lines[line])
    }

    /// The author's name for the number of a `while` loop's turn. Python calls that variable `counter_NAME_1`.
    pub fn name_of_turns(&self, statement: &Statement) -> Option<&str> {
        let Action::While { carries, .. } = &statement.action else { return None };
        let numbered = carries.iter().find_map(|id| self.locals[id.0].name.strip_prefix("counter_"))?;
        numbered.rsplit_once('_').filter(|_| self.launch.is_from_python()).map(|parts| parts.0)
    }

    /// Whether it is known when the kernel is launched. If not, it may never be, and a fault in it is no finding.
    pub fn launch_is_followed(&self) -> bool {
        self.launch.remarks.may_not_run.is_none() && self.conditions.iter().all(|it| it.test.is_some())
    }

    /// How many devices there are on each axis of `devices`.
    pub fn mesh(&self) -> Vec<i128> {
        self.devices.iter().map(|id| self.launch.params[id.0].max + 1).collect()
    }

    /// The launch's operand whose block a ref is.
    pub fn operand_of(&self, of: RefId) -> Option<&Blocked> {
        self.operands.iter().find(|blocked| blocked.block == of)
    }

    /// Whether Pallas copies the operand's blocks to and from a buffer, and does not hand over the array itself.
    pub fn is_staged(&self, blocked: &Blocked) -> bool {
        self[blocked.block].memory != Memory::Global && self[blocked.block].holds_data()
    }

    /// The outputs of the launch that the caller reads.
    pub fn results(&self) -> impl Iterator<Item = RefId> {
        let in_a_pipeline = self.statements().flat_map(|statement| match &statement.action {
            Action::Pipeline(pipeline) => &pipeline.operands[..],
            _ => &[],
        });
        let blocks: Vec<RefId> = in_a_pipeline.map(|blocked| blocked.block).collect();
        let is_one =
            move |of: &RefId| self[*of].output && self[*of].kept && self[*of].holds_data() && !blocks.contains(of);
        (0..self.refs.len()).map(RefId).filter(is_one)
    }

    /// Every statement, each before those inside it.
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        Statement::all(&self.body)
    }
}

impl std::ops::Index<RefId> for Program {
    type Output = Ref;

    fn index(&self, id: RefId) -> &Ref {
        &self.refs[id.0]
    }
}
