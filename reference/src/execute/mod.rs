//! Runs a [`Program`] on one instance, and reports the rules that it breaks.
//!
//! The claim is that each violation happens in a real run of the kernel on that instance. The executor takes the
//! steps in row-major order, and the blocks of a cluster and the threads of a fork one after another. That is only
//! one schedule, and it knows only some of the data, so each integer is either *known* or *unfollowed*:
//!
//! 1. An integer is known only if it has that value whatever the unknown data are, and however threads, cores and
//!    copies interleave. [`sharing`] says which memory can hold such values.
//! 2. A statement is run only if every guard and loop bound around it is known. Any other block is skipped, and all
//!    that it may assign or store becomes unfollowed.
//! 3. A violation is reported only from known values.
//! 4. The run ends where the kernel might stop, or loop for ever.
//!
//! So the statement is reached with those values under every schedule. Limits: waits are taken to return, since
//! only the semaphores of copies are counted; and a stray store is taken to spoil only its own ref.
//!
//! Every access of a statement passes through `Machine::judge`, and every change of thread through `control` or `grids`. Those are
//! the places for clocks and for other schedules.

mod accesses;
mod arrays;
pub mod choices;
mod contents;
mod control;
mod copies;
mod expressions;
mod grids;
mod memory;
mod operands;
mod places;
mod races;
pub(crate) mod record;
mod sharing;
mod stealing;
mod strides;
mod values;
mod violation;

use std::rc::Rc;

pub(crate) use arrays::positions;
pub use contents::{Findings, Inquiry, Region, Source, Trail, inquire};
pub use copies::Landing;
use rustc_hash::{FxHashMap, FxHashSet};
pub use stealing::can_take_over;
pub use violation::{Cause, Counter, Escape, Level, Moment, RULES, Spot, Violation};

use self::expressions::Inputs;
use self::memory::Memory;
use self::sharing::{Effects, Sharing};
use self::values::{Datum, Int, Marks};
use crate::{Budget, Unfinished};
use gridproof_model::spec::graph::LocalId;
use gridproof_model::spec::program::{RefId, StatementId};
use gridproof_model::spec::{Instance, Point, Program, RuleId};

#[derive(Clone, Debug)]
pub struct Run {
    /// The first of each rule, statement and ref, in the order in which they happened.
    pub violations: Vec<Violation>,
    pub end: End,
    /// Nothing that was reached went unjudged. A run that is also complete has no other violation.
    pub exact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Every step was run.
    Finished,
    /// A condition around the launch is false.
    NotLaunched,
    /// A `check` is false.
    Stopped,
    /// Whether the kernel starts, or goes on, depends on something that is unfollowed.
    Unfollowed,
    OutOfBudget,
}

impl Run {
    pub fn is_complete(&self) -> bool {
        matches!(self.end, End::Finished | End::NotLaunched)
    }
}

impl From<Unfinished> for End {
    fn from(_: Unfinished) -> Self {
        End::OutOfBudget
    }
}

/// One view that a statement has touched.
#[derive(Clone, Debug)]
pub struct Access {
    pub statement: StatementId,
    pub of: RefId,
    pub writes: bool,
    pub moment: Moment,
    /// The view's shape, if it is known.
    pub shape: Option<Vec<i128>>,
    /// Where in the ref each element is, in the view's row-major order, without those that are masked off.
    /// `None` if one is unfollowed or outside, if the view is recast, or if there are more than [`MOST_LISTED`].
    pub elements: Option<Vec<Vec<i128>>>,
}

pub const MOST_LISTED: i128 = 1 << 16;

pub type Observer<'a> = &'a mut dyn FnMut(&Access);

/// The caller sees to it that the launch admits `instance`.
pub fn run(program: &Program, instance: &Instance, budget: &mut Budget, observer: Option<Observer>) -> Run {
    run_with(Schedule::default(), program, instance, budget, observer)
}

/// Under any but the default, a violation happens under that schedule and may not under others.
#[derive(Clone, Copy, Default)]
pub struct Schedule {
    pub landing: Landing,
    /// The first step takes over all the others. Only for a program that [`can_take_over`] work.
    pub steals: bool,
}

pub fn run_with(
    schedule: Schedule,
    program: &Program,
    instance: &Instance,
    budget: &mut Budget,
    observer: Option<Observer>,
) -> Run {
    let Ok(mut machine) = Machine::new(
        program,
        Inputs::new(&program.launch, instance),
        schedule,
        budget,
        observer.map(|it| it as Observer),
    ) else {
        budget.left = 0;
        return Run { violations: vec![], end: End::OutOfBudget, exact: true };
    };
    let end = machine.launch(schedule.steals, true).err().unwrap_or(End::Finished);
    let run = Run { violations: machine.violations, end, exact: machine.exact };
    budget.left = machine.budget.left;
    run
}

/// `Err` ends the run.
type Going<T = ()> = Result<T, End>;

struct Machine<'p> {
    program: &'p Program,
    inputs: Inputs<'p>,
    sharing: Sharing,
    budget: Budget<'p>,
    observer: Option<Observer<'p>>,

    /// The step, and the block of the cluster.
    point: Rc<Point>,
    /// Whether some steps or blocks may run at once.
    has_rivals: bool,
    counters: Vec<Counter>,
    /// `None` in the launch's own index maps.
    statement: Option<StatementId>,
    variables: Vec<Datum<'p>>,
    memory: Memory<'p>,
    stores: races::Stores,
    traffic: copies::Traffic<'p>,
    thefts: stealing::Thefts,
    /// Only in a run that follows garbage.
    shadow: Option<Box<contents::Shadow>>,

    /// Each node's value, with the stamp of the frame that computed it.
    cache: Vec<(u64, Int)>,
    stamps: u64,
    effects: FxHashMap<StatementId, Rc<Effects>>,
    mentions: FxHashMap<StatementId, Rc<arrays::Mentions>>,

    reported: FxHashSet<(RuleId, Option<StatementId>, Option<RefId>)>,
    violations: Vec<Violation>,
    exact: bool,
}

impl<'p> Machine<'p> {
    fn new(
        program: &'p Program,
        inputs: Inputs<'p>,
        schedule: Schedule,
        budget: &Budget<'p>,
        observer: Option<Observer<'p>>,
    ) -> Going<Self> {
        let setup =
            program.graph.size() + program.locals.len() + 16 * program.refs.len() + program.statements().count();
        let mut machine = Machine {
            program,
            inputs,
            sharing: Sharing::new(program),
            budget: Budget { left: budget.left, cancel: budget.cancel },
            observer,
            point: Rc::default(),
            has_rivals: false,
            counters: vec![],
            statement: None,
            variables: vec![Datum::UNFOLLOWED; program.locals.len()],
            memory: Memory::new(program.refs.len()),
            stores: races::Stores::default(),
            traffic: copies::Traffic::new(schedule.landing),
            thefts: stealing::Thefts::default(),
            shadow: None,
            cache: vec![(0, Int::UNFOLLOWED); program.graph.size()],
            stamps: 0,
            effects: FxHashMap::default(),
            mentions: FxHashMap::default(),
            reported: FxHashSet::default(),
            violations: vec![],
            exact: true,
        };
        machine.spend(64 + setup).map(|()| machine)
    }

    fn spend(&mut self, units: usize) -> Going {
        Ok(self.budget.spend(units as u64)?)
    }

    fn moment(&self) -> Moment {
        Moment { step: self.point.step.clone(), cluster: self.point.cluster.clone(), loops: self.counters.clone() }
    }

    fn report(&mut self, rule: RuleId, of: Option<RefId>, cause: Cause) {
        if self.reported.insert((rule, self.statement, of)) {
            self.violations.push(Violation { rule, statement: self.statement, of, moment: self.moment(), cause });
        }
    }

    /// A value with these marks has reached an index, a guard or a bound.
    fn rely_on(&mut self, marks: Marks, of: Option<RefId>) {
        if let Some(mark) = marks.undefined {
            let cause = Cause::Undefined { expr: mark.expr, by: mark.by, right: mark.operands[1].into() };
            self.report(RuleId::Arithmetic, of, cause);
        }
        if let Some(mark) = marks.broken_promise {
            let [value, divisor] = mark.operands.map(i128::from);
            self.report(RuleId::MultipleOf, of, Cause::Promise { expr: mark.expr, by: mark.by, value, divisor });
        }
    }

    fn set_counter(&mut self, at: usize, variable: LocalId, value: i128) {
        self.counters[at].value = value;
        self.variables[variable.0] = Datum::Scalar(Int::known(value));
    }
}
