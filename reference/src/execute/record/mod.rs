//! Writes down the [`Trace`] of one instance.
//!
//! Each thread is run by itself, from start to end. That is enough because the executor knows only integers that are
//! the same under every schedule. Where something unfollowed decides how a thread synchronises, the thread's trace
//! ends with [`OpKind::Unknown`].

mod blocks;
mod control;
mod lattice;
mod launch;
mod ledger;
mod operations;
mod places;
mod script;
mod slice;
mod varying;

use std::collections::BTreeSet;
use std::rc::Rc;

pub use launch::{Layout, Recording, on_device};
use rustc_hash::FxHashMap;
pub use script::{Script, concerns, names_a_core};

use self::ledger::Ledger;
use self::places::Spot;
pub use self::slice::Slice;
use super::choices::Choices;
use super::{End, Machine, Moment};
use crate::Budget;
use crate::order::{Op, OpKind, Space, TOO_LONG, Trace, Who};
use gridproof_model::spec::program::{Fence, RefId, StatementId};
use gridproof_model::spec::{Instance, Program};

const OP_COST: usize = 24;

/// Which run to trace.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    /// Every device gets it, with its own coordinates. Without one, all that an instance chooses is unfollowed.
    pub instance: Option<&'a Instance>,
    /// If set, the other tables are unfollowed.
    pub tables: Option<&'a [bool]>,
    /// Gives values to the entries of those that the run reads.
    pub choices: Option<&'a Choices>,
    /// How many TPU cores share out the parallel axes, unless the program says. Each gets one stretch of them.
    pub cores: i128,
    /// Each stretch of steps with one parallel index gets a core of its own, and does not know what came before.
    pub apart: bool,
    /// On a GPU, the only steps to launch.
    pub steps: Option<&'a [Vec<i128>]>,
    /// The first cluster takes over so many of the steps after it.
    pub steals: usize,
    /// It is not followed which steps those are, nor its own. Global memory is then left out.
    pub steals_any: bool,
    /// Refs whose unfollowed indices may be out of bounds.
    pub unbounded: &'a [RefId],
}

impl<'a> Plan<'a> {
    pub fn of(instance: &'a Instance) -> Self {
        Plan { instance: Some(instance), ..Plan::default() }
    }
}

impl Default for Plan<'_> {
    fn default() -> Self {
        Plan {
            instance: None,
            tables: None,
            choices: None,
            cores: 1,
            apart: false,
            steps: None,
            steals: 0,
            steals_any: false,
            unbounded: &[],
        }
    }
}

/// The caller sees to it that the launch admits the instance.
pub fn trace(program: &Program, plan: Plan, budget: &mut Budget) -> Trace {
    let script = Script::new(program);
    Recording::of(program, &script, &script.whole, plan, budget).trace
}

/// Why a thread is followed no further.
enum Stop {
    Unknown(String),
    /// Its last operation says so.
    Noted,
    OutOfBudget,
}

type Going<T = ()> = Result<T, Stop>;

impl From<End> for Stop {
    fn from(end: End) -> Self {
        match end {
            End::OutOfBudget => Stop::OutOfBudget,
            _ => Stop::Unknown("it is not followed whether the kernel goes on".into()),
        }
    }
}

/// Runs the threads of one device.
struct Recorder<'p> {
    machine: Machine<'p>,
    program: &'p Program,
    script: &'p Script,
    slice: &'p Slice,
    plan: Plan<'p>,
    layout: Layout,
    ledger: &'p mut Ledger,

    who: Who,
    thread: usize,
    lane: usize,
    moment: Rc<Moment>,
    /// For each ref: which of its births is alive, with the number of forks around that, and its allocation here.
    births: Vec<(usize, usize)>,
    allocations: Vec<Option<usize>>,
    /// For a block that is not copied, where it lies in its array.
    frames: Vec<Option<Spot>>,
    /// For each block around the running statement that may not run, the counters that it has used.
    unsure: Vec<Vec<usize>>,
    /// Inside an `independent` loop, one more than the number of allocations at its start. Otherwise 0.
    before_overlap: usize,
    /// The allocations that this thread has seen end.
    dead: Vec<usize>,
    /// The SMEM that it has stored to since its last fence.
    unfenced: BTreeSet<usize>,
    /// For each lane, its one `steal`, and how often it has asked.
    thefts: FxHashMap<usize, (StatementId, usize)>,
}

impl Recorder<'_> {
    fn ops(&mut self) -> &mut Vec<Op> {
        &mut self.ledger.trace.threads[self.thread].ops
    }

    fn push(&mut self, kind: OpKind) {
        let (machine, moment) = (&self.machine, &self.moment);
        if moment.loops != machine.counters
            || moment.step != machine.point.step
            || moment.cluster != machine.point.cluster
        {
            self.moment = machine.moment().into();
        }
        let op = Op {
            kind,
            statement: self.machine.statement,
            moment: self.moment.clone(),
            is_sure: self.unsure.is_empty(),
        };
        self.ops().push(op);
    }

    fn emit(&mut self, kind: OpKind) -> Going {
        self.machine.spend(OP_COST)?;
        match &kind {
            OpKind::Fence(Fence::Smem) => self.unfenced.clear(),
            OpKind::Access(own) if own.writes => {
                let is_smem = self.ledger.trace.allocations[own.allocation].space == Space::Proxied;
                self.unfenced.extend(is_smem.then_some(own.allocation));
            }
            _ => {}
        }
        self.push(kind);
        Ok(())
    }

    /// " at line 41".
    fn at_line(&self) -> String {
        let statement = self.program.statements().find(|it| Some(it.id) == self.machine.statement);
        statement
            .and_then(|it| self.program.origin(it))
            .map_or(String::new(), |origin| format!(" at line {}", origin.line))
    }

    fn lost(&self, what: &str) -> Stop {
        Stop::Unknown(format!("{what}{} is not followed", self.at_line()))
    }

    /// Ends the running thread's list. Returns whether the thread came to its own end.
    fn close(&mut self, outcome: Going) -> bool {
        match outcome {
            Ok(()) => return true,
            Err(Stop::Noted) => {}
            Err(Stop::Unknown(reason)) => self.push(OpKind::Unknown(reason)),
            Err(Stop::OutOfBudget) => self.push(OpKind::Unknown(TOO_LONG.into())),
        }
        false
    }
}
