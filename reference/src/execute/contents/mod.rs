//! Follows garbage through a run, for the rules `uninitialized` and `unwritten`.
//!
//! Each variable and each ref has a [`Patch`]. An element is called garbage only if every operation on its way is
//! modelled exactly, and clean only if it surely is. Anything else is `Maybe`, which neither refutes nor proves.
//!
//! A copy counts from its start, and a thread's statements from their place in its order. So a read that races with a
//! write is no concern of these rules.

mod axes;
mod blocks;
mod landings;
mod memory;
mod outputs;
mod patch;
mod slice;
mod threads;
mod values;

use std::rc::Rc;

pub use patch::{Region, Source};
use rustc_hash::{FxHashMap, FxHashSet};

use self::patch::{Patch, Taint};
use super::expressions::Inputs;
use super::{End, Going, Machine, Moment, Schedule, Violation};
use crate::Budget;
use gridproof_model::spec::graph::{Expr, LocalId};
use gridproof_model::spec::program::{Action, Making, RefId, Statement, StatementId};
use gridproof_model::spec::{Instance, Program, RuleId};

/// A run starts again whenever it finds a load that another thread feeds.
const MOST_STARTS: usize = 4;

#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    /// Without one, all that an instance would choose is unfollowed, so that what the run shows holds for all of them.
    pub instance: Option<&'a Instance>,
    /// Only run what decides where the outputs are stored to. That says nothing of `uninitialized`.
    pub only_stores: bool,
    /// The outputs of which no block is taken twice. They are judged as each block is left.
    pub visited_once: &'a [RefId],
    /// The caller has waived `revisit`.
    pub excuses_revisits: bool,
}

pub struct Findings {
    pub violations: Vec<Violation>,
    /// The run went to its end, and was sure of all that could make a difference.
    is_complete: bool,
    doubted: FxHashSet<(RuleId, Option<RefId>)>,
}

impl Findings {
    /// Whether the run shows that a rule holds for an output or, with `None`, for all indices and guards.
    pub fn shows(&self, rule: RuleId, of: Option<RefId>) -> bool {
        self.is_complete && !self.doubted.contains(&(rule, of))
    }
}

/// The way that some garbage has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trail {
    pub source: Source,
    pub from: RefId,
    /// `None` for an index map of the launch.
    pub read_by: Option<StatementId>,
    /// The latest store of it to an output.
    landing: Option<(Option<StatementId>, Moment)>,
}

pub struct Shadow {
    only_stores: bool,
    visited_once: Vec<RefId>,
    excuses_revisits: bool,
    landings: landings::Landings,
    /// The statements to run, if not all.
    wanted: Option<FxHashSet<StatementId>>,
    variables: Vec<Patch>,
    mentions: FxHashMap<Expr, Rc<[LocalId]>>,
    memory: memory::Shades,
    blocks: FxHashMap<RefId, blocks::Visit>,
    /// For each output whose blocks are staged, what has been written back to its array.
    arrays: FxHashMap<RefId, Patch>,
    results: Vec<RefId>,
    threads: threads::Log,
    trails: Vec<Trail>,
    trails_judged: usize,
    /// The position of the trail that starts at each load.
    starts: FxHashMap<(Option<StatementId>, RefId, Source), usize>,
    violations: Vec<Violation>,
    doubted: FxHashSet<(RuleId, Option<RefId>)>,
    /// Something happened that a proof could not pass over.
    is_loose: bool,
}

/// The caller sees to it that the launch admits the instance.
pub fn inquire(program: &Program, inquiry: Inquiry, budget: &mut Budget) -> Findings {
    let mut lessons = threads::Lessons::default();
    for _ in 0..MOST_STARTS {
        let inputs = inquiry.instance.map_or(Inputs::of_any(&program.launch), |it| Inputs::new(&program.launch, it));
        let Ok(mut machine) = Machine::new(program, inputs, Schedule::default(), budget, None) else { break };
        machine.shadow = Some(Box::new(Shadow::new(program, inquiry, lessons)));
        let end = machine.launch(false, inquiry.instance.is_some()).err().unwrap_or(End::Finished);
        let (left, mut shadow) = (machine.budget.left, machine.shadow.expect("it was given one"));
        budget.left = left;
        if !shadow.threads.is_stale {
            shadow.violations.truncate(shadow.threads.settled.unwrap_or(usize::MAX));
            let is_complete = !shadow.is_loose && matches!(end, End::Finished | End::NotLaunched);
            return Findings { violations: shadow.violations, is_complete, doubted: shadow.doubted };
        }
        lessons = shadow.threads.lessons;
    }
    Findings { violations: vec![], is_complete: false, doubted: FxHashSet::default() }
}

impl Shadow {
    fn new(program: &Program, inquiry: Inquiry, lessons: threads::Lessons) -> Self {
        let mut memory = memory::Shades::new(program);
        lessons.contested.iter().for_each(|of| memory.foreign[of.0] = true);
        let mut variables = vec![Patch::CLEAN; program.locals.len()];
        variables[Program::WIDE.0] = Patch::MAYBE;
        Shadow {
            only_stores: inquiry.only_stores,
            visited_once: inquiry.visited_once.to_vec(),
            excuses_revisits: inquiry.excuses_revisits,
            landings: landings::Landings::new(program),
            wanted: inquiry.only_stores.then(|| slice::for_stores(program)),
            variables,
            mentions: FxHashMap::default(),
            memory,
            blocks: FxHashMap::default(),
            arrays: FxHashMap::default(),
            results: program.results().collect(),
            threads: threads::Log::new(program, lessons),
            trails: vec![],
            trails_judged: 0,
            starts: FxHashMap::default(),
            violations: vec![],
            doubted: FxHashSet::default(),
            is_loose: false,
        }
    }

    /// What a statement gets when it reads this.
    fn read(&mut self, taint: Taint, from: RefId, read_by: Option<StatementId>) -> Taint {
        let Taint::Blank(source) = taint else { return taint };
        Taint::Garbage(*self.starts.entry((read_by, from, source)).or_insert_with(|| {
            self.trails.push(Trail { source, from, read_by, landing: None });
            self.trails.len() - 1
        }))
    }
}

impl<'p> Machine<'p> {
    fn shade(&mut self) -> &mut Shadow {
        self.shadow.as_mut().expect("the caller has looked")
    }

    fn follows_values(&self) -> bool {
        self.shadow.as_ref().is_some_and(|shadow| !shadow.only_stores)
    }

    pub(super) fn passes_over(&self, statement: &Statement) -> bool {
        self.shadow.as_ref().and_then(|shadow| shadow.wanted.as_ref()).is_some_and(|it| !it.contains(&statement.id))
    }

    /// Does to the patches what the statement is about to do to the values.
    pub(super) fn foreshadow(&mut self, statement: &'p Statement) -> Going {
        if self.shadow.is_none() {
            return Ok(());
        }
        self.steer_by(statement)?;
        let assigned = match &statement.action {
            Action::Read(read) => self.shade_read(read)?,
            Action::Write(write) => self.shade_write(write)?,
            Action::Copy(copy) => self.shade_copy(copy).map(|()| vec![])?,
            Action::Product(product) => self.shade_product(product).map(|()| vec![])?,
            Action::Steal { .. } => {
                self.shade().is_loose = true;
                vec![]
            }
            _ if !self.follows_values() => vec![],
            Action::Assign(pairs) => {
                pairs.iter().map(|&(into, value)| Ok((into, self.patch_of(value)?))).collect::<Going<_>>()?
            }
            Action::Define { into, shape, from } => vec![(*into, self.defined(statement.id, shape, from)?)],
            Action::Havoc { into, shape, of, making: Making::Elementwise, .. } => vec![(*into, self.mixed(shape, of)?)],
            Action::Havoc { into, of, making: Making::Blended, .. } => vec![(*into, self.blended(of)?)],
            Action::Havoc { into, .. } => vec![(*into, Patch::MAYBE)],
            _ => vec![],
        };
        assigned.into_iter().for_each(|(into, patch)| self.shade().variables[into.0] = patch);
        Ok(())
    }

    /// After a block that may or may not have run.
    pub(super) fn shade_skipped(&mut self, carries: &[LocalId], written: &[RefId]) {
        if let Some(shadow) = &mut self.shadow {
            shadow.is_loose = true;
            carries.iter().for_each(|id| shadow.variables[id.0] = Patch::MAYBE);
            for &of in written {
                *shadow.memory.patch(of) = Patch::MAYBE;
                shadow.threads.lose_track(of);
            }
        }
    }
}
