//! The states of a kernel, and the moves between them.

use rustc_hash::FxHashMap;

use super::hazards::Clearing;
use super::script::{Leave, Place, Script, Stop};
use super::{Breach, Explored, Search};
use crate::order::{CounterKind, Engine, Supply};
use gridproof_model::spec::RuleId;
use gridproof_model::spec::program::Fence;

/// In one list, so that it is quick to copy and to hash: each thread's stop, each flight's stage, each counter's value,
/// each ticket, and whether each hazard stands. A barrier's value is all its arrivals so far.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct State(Box<[i32]>);

/// The stop of a thread that has not been spawned.
const UNBORN: i32 = -1;

/// The stages of a flight. Once its bytes flow, its semaphores have all but the last of them.
pub const UNSTARTED: i32 = 0;
const STARTED: i32 = 1;
const FLOWING: i32 = 2;
pub const READ: i32 = 3;
pub const WRITTEN: i32 = 4;

#[derive(Clone, Copy)]
pub enum Move {
    Thread(usize),
    /// A flight reaches this stage.
    Flight(usize, i32),
}

pub struct Machine<'s, 't> {
    pub script: &'s Script<'t>,
    pub found: Explored,
    search: Search,
    /// Where each part of a state starts, after the stops.
    stages: usize,
    values: usize,
    tickets: usize,
    hazards: usize,
    /// Pairs of uses. One that races is not in order, so it lacks no fence.
    races: FxHashMap<(usize, usize), Breach>,
    unfenced: FxHashMap<(usize, usize), Breach>,
}

impl<'s, 't> Machine<'s, 't> {
    pub fn new(script: &'s Script<'t>, search: Search) -> Self {
        let (stages, (found, races, unfenced)) = (script.threads.len(), Default::default());
        let values = stages + script.flights.len();
        let tickets = values + script.trace.counters.len();
        Machine { script, found, search, stages, values, tickets, hazards: tickets + script.tickets, races, unfenced }
    }

    pub fn start(&mut self) -> State {
        let mut state = State(vec![0; self.hazards + self.script.hazards.len()].into());
        state.0[..self.stages].fill(UNBORN);
        let roots = self.script.trace.threads.iter().enumerate().filter(|(_, thread)| thread.parent.is_none());
        roots.for_each(|(thread, _)| self.spawn(&mut state, thread));
        state
    }

    pub fn conclude(mut self, is_complete: bool) -> Explored {
        for breach in self.races.values() {
            self.found.note(RuleId::BufferRace, *breach, "two accesses are under way at once");
        }
        for (&(a, b), &breach) in self.unfenced.iter().filter(|_| is_complete) {
            if !self.races.contains_key(&(a.min(b), a.max(b))) {
                self.found.note(RuleId::MissingFence, breach, "no fence runs between two accesses");
            }
        }
        Explored { is_complete, ..self.found }
    }

    pub fn stop(&self, state: &State, thread: usize) -> Option<&'s Stop<'t>> {
        self.script.threads[thread].get(usize::try_from(state.0[thread]).ok()?)
    }

    pub fn has_passed(&self, state: &State, place: Place) -> bool {
        state.0[place.thread] > place.stop
    }

    pub fn stage(&self, state: &State, flight: usize) -> i32 {
        state.0[self.stages + flight]
    }

    pub fn value(&self, state: &State, counter: usize) -> i128 {
        state.0[self.values + counter].into()
    }

    /// `None` for a semaphore.
    pub fn completions(&self, state: &State, counter: usize) -> Option<i128> {
        let CounterKind::Barrier { arrivals, .. } = self.script.trace.counters[counter].kind else { return None };
        Some(self.value(state, counter) / arrivals.max(1))
    }

    pub fn is_under_way(&self, state: &State, own: usize) -> bool {
        let own = &self.script.uses[own];
        match own.flight {
            Some(flight) => {
                (STARTED..if own.access.writes { WRITTEN } else { READ }).contains(&self.stage(state, flight))
            }
            None => state.0[own.place.thread] == own.place.stop,
        }
    }

    pub fn list_moves(&self, state: &State, moves: &mut Vec<Move>) {
        moves.clear();
        let mut needed = Vec::new();
        for thread in 0..self.stages {
            let Some(stop) = self.stop(state, thread) else { continue };
            if !self.can_leave(state, stop) {
                needed.extend(if let Leave::Wait { counter, .. } = stop.leave { Some(counter) } else { None });
            } else if self.search == Search::Reduced && self.only_enables(thread, stop) {
                moves.clear();
                return moves.push(Move::Thread(thread));
            } else {
                moves.push(Move::Thread(thread));
            }
        }
        let is_seen = |supplies: &[Supply]| {
            let is_seen = |it: &Supply| needed.contains(&it.counter) || self.completions(state, it.counter).is_some();
            self.search == Search::Plain || supplies.iter().any(is_seen)
        };
        for (own, flight) in self.script.flights.iter().enumerate() {
            match self.stage(state, own) {
                UNSTARTED | WRITTEN => {}
                STARTED => moves.push(Move::Flight(own, FLOWING)),
                _ if !self.can_end(state, own) => {}
                stage => {
                    moves.extend(
                        (stage < READ && is_seen(&flight.transfer.once_read)).then_some(Move::Flight(own, READ)),
                    );
                    moves.extend(is_seen(&flight.transfer.once_written).then_some(Move::Flight(own, WRITTEN)));
                }
            }
        }
    }

    pub fn can_end(&self, state: &State, own: usize) -> bool {
        let flight = &self.script.flights[own];
        let needed = flight.transfer.joint.map_or(1, |joint| self.script.trace.joints[joint]);
        flight.joint.iter().filter(|&&other| self.stage(state, other) != UNSTARTED).count() >= needed
    }

    fn can_leave(&self, state: &State, stop: &Stop) -> bool {
        match stop.leave {
            Leave::Wait { counter, amount, .. } => self.value(state, counter) >= amount,
            // The hardware compares one bit, so two completions look like none.
            Leave::WaitPhase { counter, phase: Some(phase), .. } => {
                self.completions(state, counter).is_some_and(|done| done % 2 == phase % 2)
            }
            Leave::WaitPhase { counter, phase: None, ticket } => {
                self.completions(state, counter) >= Some(state.0[self.tickets + ticket].into())
            }
            Leave::Await { ref flights, .. } => flights.iter().all(|&flight| self.can_end(state, flight)),
            Leave::Join(children) => children.iter().all(|&child| self.stop(state, child).is_none()),
            Leave::Stray => false,
            _ => true,
        }
    }

    /// Whether leaving the stop ends no access that matters, and takes nothing that another thread could have.
    fn only_enables(&self, thread: usize, stop: &Stop) -> bool {
        let script = self.script;
        let harmless = match stop.leave {
            Leave::Pass | Leave::Spawn(_) | Leave::Join(_) => true,
            Leave::End(allocations) => allocations.iter().all(|&it| script.lives(it).count() == 1),
            Leave::Enter => script.trace.counters.iter().all(|counter| counter.needs_entry_of != Some(thread)),
            Leave::Start(flight) => {
                let flight = &script.flights[flight];
                flight.transfer.engine != Engine::Wgmma
                    && flight.uses.iter().all(|&it| script.uses[it].fears.is_empty())
            }
            Leave::Supply { supply, .. } => {
                supply.amount >= 0
                    && matches!(script.trace.counters[supply.counter].kind, CounterKind::Semaphore { .. })
            }
            Leave::Wait { counter, .. } => script.waits[counter].iter().all(|place| place.thread == thread),
            Leave::Fence(_) => script.hazards.is_empty(),
            Leave::WaitPhase { .. } | Leave::Await { .. } | Leave::Stray => false,
        };
        harmless && stop.uses.iter().all(|&it| script.uses[it].is_idle())
    }

    pub fn after(&mut self, state: &State, next: Move) -> State {
        let mut state = state.clone();
        match next {
            Move::Thread(thread) => self.leave(&mut state, thread),
            Move::Flight(flight, stage) => self.fly(&mut state, flight, stage),
        }
        state
    }

    fn leave(&mut self, state: &mut State, thread: usize) {
        let (script, stop) = (self.script, self.stop(state, thread).expect("it can move"));
        stop.uses.iter().for_each(|&own| self.end_use(state, own));
        state.0[thread] += 1;
        match stop.leave {
            Leave::Await { ref flights, read_only } => {
                flights.iter().for_each(|&flight| self.fly(state, flight, if read_only { READ } else { WRITTEN }));
            }
            Leave::Spawn(children) => children.iter().for_each(|&child| self.spawn(state, child)),
            Leave::End(allocations) => allocations.iter().for_each(|&allocation| self.look_at_end(state, allocation)),
            Leave::Start(flight) => {
                state.0[self.stages + flight] = STARTED;
                script.flights[flight].uses.iter().for_each(|&own| self.start_use(state, own));
                self.look_at_start(state, flight);
                if self.search == Search::Reduced {
                    self.fly(state, flight, FLOWING);
                }
            }
            Leave::Supply { supply, ticket } => {
                if let CounterKind::Barrier { named: true, .. } = script.trace.counters[supply.counter].kind {
                    state.0[self.tickets + ticket] = self.completions(state, supply.counter).unwrap_or(0) as i32 + 1;
                }
                self.look_at_entry(state, supply.counter);
                self.add(state, supply.counter, supply.amount, false);
            }
            Leave::Wait { counter, amount, decrement: true } => state.0[self.values + counter] -= amount as i32,
            Leave::WaitPhase { counter, .. } => {
                if let CounterKind::Barrier { orders_tensor_core: true, .. } = script.trace.counters[counter].kind {
                    self.clear(state, Clearing::TensorCoreWait);
                }
            }
            Leave::Fence(Fence::Smem) => self.clear(state, Clearing::SmemFence),
            Leave::Fence(fence) => self.clear(state, Clearing::OwnFence(script.who(thread), fence)),
            _ => {}
        }
        self.reach_stop(state, thread);
    }

    fn spawn(&mut self, state: &mut State, thread: usize) {
        state.0[thread] = 0;
        self.reach_stop(state, thread);
    }

    fn reach_stop(&mut self, state: &State, thread: usize) {
        let Some(stop) = self.stop(state, thread) else { return };
        stop.uses.iter().for_each(|&own| self.start_use(state, own));
        if let Leave::Stray = stop.leave {
            self.found.note(RuleId::DeviceBounds, Breach::Sure, "a thread addresses a peer that does not exist");
        }
    }

    /// Takes a flight through each stage up to `stage`, with those that cannot lag behind it.
    pub fn fly(&mut self, state: &mut State, own: usize, stage: i32) {
        let (script, flight) = (self.script, &self.script.flights[own]);
        let (from, transfer) = (self.stage(state, own), flight.transfer);
        if from >= stage {
            return;
        }
        state.0[self.stages + own] = stage;
        if let Some(before) = flight.before.filter(|_| stage == WRITTEN && transfer.engine != Engine::Wgmma) {
            self.fly(state, before, WRITTEN);
        }
        let reaches = |step: i32| from < step && step <= stage;
        for (supplies, last) in [(&transfer.once_read, READ), (&transfer.once_written, WRITTEN)] {
            for &Supply { counter, amount } in supplies {
                let early = if self.completions(state, counter).is_none() { (amount - 1).max(0) } else { 0 };
                let now = early * i128::from(reaches(FLOWING)) + (amount - early) * i128::from(reaches(last));
                self.add(state, counter, now, transfer.engine != Engine::Copy && transfer.accesses.is_empty());
            }
        }
        if stage == WRITTEN {
            flight.uses.iter().for_each(|&own| self.end_use(state, own));
            script.flights[own].joint.iter().for_each(|&other| self.fly(state, other, WRITTEN));
        }
    }

    fn add(&mut self, state: &mut State, counter: usize, amount: i128, is_a_commit: bool) {
        state.0[self.values + counter] += amount as i32;
        if amount != 0 {
            self.look_at_arrival(state, counter, is_a_commit);
        }
    }

    fn start_use(&mut self, state: &State, own: usize) {
        let uses = &self.script.uses;
        for &(rival, breach) in &uses[own].rivals {
            if self.is_under_way(state, rival) {
                // JAX's document has each wgmma wait for those before it, and its lowering does not.
                let flight = uses[rival].flight.filter(|_| uses[rival].engine() == Some(Engine::Wgmma));
                let next = flight.and_then(|flight| self.script.flights[flight].next);
                let is_disputed = next.is_some_and(|next| self.stage(state, next) != UNSTARTED);
                let breach = if is_disputed { breach.min(Breach::Disputed) } else { breach };
                let known = self.races.entry((own.min(rival), own.max(rival))).or_insert(breach);
                *known = breach.max(*known);
            }
        }
        for &(hazard, breach) in uses[own].fears.iter().filter(|fear| state.0[self.hazards + fear.0] != 0) {
            let known = self.unfenced.entry((self.script.hazards[hazard].left_by, own)).or_insert(breach);
            *known = breach.max(*known);
        }
    }

    fn end_use(&self, state: &mut State, own: usize) {
        self.script.uses[own].leaves.iter().for_each(|hazard| state.0[self.hazards + hazard] = 1);
    }

    fn clear(&self, state: &mut State, by: Clearing) {
        let cleared = self.script.hazards.iter().enumerate().filter(|(_, hazard)| hazard.cleared_by == by);
        cleared.for_each(|(hazard, _)| state.0[self.hazards + hazard] = 0);
    }
}
