//! Writes down what one TPU core does to its semaphores and its memory, for the proof of the rules about order.
//!
//! Each ref has one *watched* element, whose index is unknown. An operation is noted with the condition that it touches
//! that element, so what is proved of the watched elements is true of all.

use rustc_hash::FxHashMap;

use super::Walk;
use super::carries::Ending;
use super::views::{How, Seen, Turn};
use crate::flow::record::Scope;
use crate::flow::terms::{Kind, ONE, TRUE, Term, Time, Unknown};
use crate::spec::program::{Action, Amount, Contents, Copy, Owner, Program, RefId, Statement, View};

#[derive(Default)]
pub struct Trail {
    pub events: Vec<(Scope, Event)>,
    /// By loop.
    pub loops: Vec<Bounds>,
    pub watched: FxHashMap<RefId, Vec<Term>>,
    /// Of the launch's tables.
    pub shapes: Vec<Vec<Term>>,
    /// Something that the events leave out, so that they prove nothing.
    pub gap: Option<&'static str>,
    /// Accesses that they leave out, so that they prove nothing about races.
    pub gap_in_accesses: Option<&'static str>,
}

pub struct Bounds {
    pub is_first: Term,
    pub ending: Ending,
}

pub enum Event {
    /// A signal, or the start of a copy with what that uses.
    Give(Tally, Vec<Use>),
    Take(Tally),
    Use(Use),
    /// The end of a scope.
    End(RefId),
}

/// An amount for a semaphore: `constant` times the `factors`. Bytes are counted in bits.
pub struct Tally {
    pub of: RefId,
    pub hits: Term,
    pub constant: i128,
    pub factors: Vec<Term>,
}

#[derive(Clone, Copy)]
pub struct Use {
    /// Of two aliases, the input.
    pub of: RefId,
    pub hits: Term,
    pub writes: bool,
}

/// Whether a semaphore starts at zero, and only its own core can supply it.
fn is_private(program: &Program, of: RefId) -> bool {
    let own = &program[of];
    !own.persistent
        && !matches!(own.owner, Owner::Device | Owner::Cluster)
        && !matches!(own.contents, Contents::Given | Contents::Integers(_))
        && program.operand_of(of).is_none()
}

fn gap_of(program: &Program, statement: &Statement) -> Option<&'static str> {
    let is_a_counter = |view: &&View| !program[view.of].holds_data();
    let counts = |statement: &Statement| statement.views().iter().any(is_a_counter);
    Some(match &statement.action {
        _ if statement.views().iter().any(|view| view.remote.is_some()) => "the memory of another device",
        _ if statement.views().into_iter().filter(is_a_counter).any(|view| !is_private(program, view.of)) => {
            "a semaphore that others can signal"
        }
        Action::Copy(copy) if !copy.peer.is_here() => "a copy to another core",
        Action::Signal { peer, .. } if !peer.is_here() => "a signal to another core",
        Action::Copy(copy) if copy.sent.is_some() || copy.arrive.is_some() => "a copy with two semaphores",
        Action::Copy(copy) if copy.signal.is_some() != copy.destination.is_some() => "a copy with no semaphore",
        Action::Read(_) | Action::Write(_) | Action::Pipeline(_) if counts(statement) => "a semaphore's value",
        Action::Read(read) if read.asynchronous => "an asynchronous load",
        Action::Write(write) if write.asynchronous => "an asynchronous store",
        Action::For(each) if each.independent => "iterations that overlap",
        Action::Fork { count, .. } if program.graph.constant(*count) != Some(1) => "several threads",
        Action::Pipeline(pipeline)
            if pipeline.parallel.contains(&true) && Statement::all(&pipeline.body).any(counts) =>
        {
            "waits in a pipeline that cores share out"
        }
        Action::Opaque { .. } => "an operation that is not modelled",
        Action::Product(_) | Action::Arrive { .. } | Action::WaitPhase { .. } | Action::Steal { .. } => {
            "barriers and products"
        }
        _ => return None,
    })
}

impl<'p> Walk<'p> {
    fn trail(&mut self) -> &mut Trail {
        self.trail.as_mut().expect("the caller has looked")
    }

    fn mark(&mut self, event: Event) {
        let scope = self.scope.clone();
        self.trail().events.push((scope, event));
    }

    /// Before the statement is read.
    pub(super) fn track(&mut self, statement: &'p Statement) {
        if self.trail.as_ref().is_none_or(|trail| trail.gap.is_some()) {
            return;
        }
        self.trail().gap = gap_of(self.program, statement);
        match &statement.action {
            _ if self.trail().gap.is_some() => {}
            Action::Read(read) => self.track_access(&read.view, false),
            Action::Write(write) => self.track_access(&write.view, true),
            Action::Copy(copy) => self.track_copy(copy),
            Action::Signal { semaphore, amount, .. } => {
                let tally = self.tally_of(semaphore, &Amount::Count(*amount));
                self.mark(Event::Give(tally, vec![]));
            }
            Action::Wait { semaphore, amount, decrement: true } => {
                let tally = self.tally_of(semaphore, amount);
                self.mark(Event::Take(tally));
            }
            Action::Wait { .. } => self.trail().gap = Some("a wait that takes nothing"),
            Action::Pipeline(pipeline) if !pipeline.inlined => {
                self.trail().gap_in_accesses = Some("the copies of a pipeline");
            }
            _ => {}
        }
    }

    pub(super) fn track_end(&mut self, of: RefId) {
        if self.trail.is_some() {
            self.mark(Event::End(of));
        }
    }

    fn track_access(&mut self, view: &View, writes: bool) {
        let used = self.use_of(view, writes);
        self.mark(Event::Use(used));
    }

    fn track_copy(&mut self, copy: &Copy) {
        let (Some(destination), Some(signal)) = (&copy.destination, &copy.signal) else { return };
        let read = [&copy.source].into_iter().chain(&copy.indices).map(|view| (view, false));
        let uses = read.chain([(destination, true)]).map(|(view, writes)| self.use_of(view, writes)).collect();
        let tally = self.tally_of(signal, &Amount::BytesOf(destination.clone()));
        self.mark(Event::Give(tally, uses));
    }

    fn watched_in(&mut self, of: RefId) -> Vec<Term> {
        if !self.trail().watched.contains_key(&of) {
            let index = self.program[of].shape.iter().map(|&size| {
                let last = self.program.graph.constant(size).and_then(|size| i32::try_from(size.max(1) - 1).ok());
                let kind = Kind::Unknown(Unknown { low: Some(0), high: last, ..Unknown::default() });
                let var = self.record.terms.declare("watched", kind, Time::default(), false);
                self.record.terms.var(var)
            });
            let index = index.collect();
            self.trail().watched.insert(of, index);
        }
        self.trail().watched[&of].clone()
    }

    /// If the last turns of a view cannot be followed, the view before them stands for it.
    fn use_of(&mut self, view: &View, writes: bool) -> Use {
        let (program, mut seen) = (self.program, self.see(view));
        let is_direct = |of: RefId| program.operand_of(of).is_none_or(|blocked| !program.is_staged(blocked));
        let aliases = (0..program.refs.len()).map(RefId).filter_map(|of| Some([program[of].alias?, of]));
        let mut of = view.of;
        for pair in aliases.filter(|pair| is_direct(view.of) && pair.contains(&view.of)) {
            let shapes = pair.map(|each| self.terms(&program[each].shape));
            if !pair.into_iter().all(is_direct) || shapes[0] != shapes[1] || program[pair[0]].alias.is_some() {
                self.trail().gap_in_accesses = Some("the blocks of an array that the body also uses directly");
            } else {
                of = pair[0];
            }
        }
        if is_direct(view.of) && self.windows.get(&view.of).is_some_and(|window| !window.is_whole) {
            seen.turns.clear();
        }
        let watched = self.watched_in(of);
        loop {
            match self.find_in(&seen, &watched) {
                Some((hits, _)) => return Use { of, hits, writes },
                None => seen.turns.pop(),
            };
        }
    }

    fn tally_of(&mut self, semaphore: &View, amount: &Amount) -> Tally {
        let (seen, watched) = (self.see(semaphore), self.watched_in(semaphore.of));
        let hits = self.find_in(&seen, &watched).filter(|_| seen.shape.iter().all(|&size| size == ONE));
        let (mut constant, mut factors) = match amount {
            Amount::Count(count) => (1, vec![self.term(*count)]),
            Amount::BytesOf(view) => {
                let seen = self.see(view);
                (self.bits_of(&seen), seen.shape)
            }
        };
        factors.retain(|&factor| {
            let value = self.record.terms.value(factor).filter(|&value| value >= 0);
            constant = constant.saturating_mul(value.unwrap_or(1).into());
            value.is_none()
        });
        if let Amount::Count(_) = amount {
            constant = constant.saturating_mul(8);
        }
        if hits.is_none() || constant % 8 != 0 {
            self.trail().gap = Some("several semaphores at once, or parts of a byte");
        }
        Tally { of: semaphore.of, hits: hits.map_or(TRUE, |found| found.0), constant, factors }
    }

    /// Of one element.
    fn bits_of(&self, view: &Seen) -> i128 {
        let recast = |turn: &Turn| if let How::Recast { dtype, .. } = turn.how { dtype } else { None };
        let dtype = view.turns.iter().rev().find_map(recast).or(self.program[view.of].dtype);
        dtype.map_or(32, |dtype| dtype.bits)
    }

    /// Once the whole program has been read.
    pub fn take_trail(&mut self) -> Trail {
        let program = self.program;
        // After each step, Pallas may write back a block and put another in its place.
        for blocked in program.operands.iter().filter(|blocked| program.is_staged(blocked)) {
            if !self.windows[&blocked.block].is_whole {
                self.mark(Event::Use(Use { of: blocked.block, hits: TRUE, writes: true }));
            }
        }
        let shapes = program.launch.tables.iter().map(|table| self.terms(&table.shape)).collect();
        let bounds = self
            .carrying
            .iter()
            .map(|own| Bounds { is_first: own.is_first, ending: own.ending.expect("every loop has ended") });
        self.record.narrow.extend(self.narrow.values().cloned());
        Trail { loops: bounds.collect(), shapes, ..*self.trail.take().expect("it was read for its order") }
    }
}
