//! Faults of counters, and of memory that is not yet there or is there no more.

use super::Breach;
use super::machine::{Machine, READ, State, UNSTARTED, WRITTEN};
use super::script::{Leave, Place};
use crate::order::{CounterKind, Engine, Space, Supply};
use gridproof_model::spec::RuleId;

impl Machine<'_, '_> {
    fn is_dead(&self, state: &State, allocation: usize) -> bool {
        let ends = &self.script.ends[allocation];
        !ends.is_empty() && ends.iter().all(|&end| self.has_passed(state, end))
    }

    /// A counter's value outlasts a scope that is entered again.
    fn is_gone(&self, state: &State, counter: usize) -> bool {
        self.script.lives(self.script.trace.counters[counter].allocation).all(|life| self.is_dead(state, life))
    }

    fn phase_at(&self, place: Place) -> i128 {
        match self.script.threads[place.thread][place.stop as usize].leave {
            Leave::WaitPhase { phase, .. } => phase.unwrap_or(0),
            _ => 0,
        }
    }

    /// How many completions the least eager of a barrier's waiters ever sees. A warp waits for its thread too.
    fn fewest_observed(&self, counter: usize) -> i128 {
        let (script, waits) = (self.script, &self.script.waits[counter]);
        let seen_by = |own: &Place| {
            let kin = waits.iter().filter(|other| script.who(own.thread).is_kin_of(script.who(other.thread)));
            kin.map(|&place| self.phase_at(place)).max()
        };
        waits.iter().filter_map(seen_by).min().unwrap_or(0)
    }

    /// With `is_a_commit`, it only tells of earlier work, which is judged by itself.
    pub fn look_at_arrival(&mut self, state: &State, counter: usize, is_a_commit: bool) {
        let own = &self.script.trace.counters[counter];
        let (CounterKind::Barrier { named: false, .. }, Some(done)) = (own.kind, self.completions(state, counter))
        else {
            return;
        };
        if self.is_gone(state, counter) {
            let firmness = if is_a_commit { Breach::Unclear } else { Breach::Sure };
            self.found.note(RuleId::Unawaited, firmness, "a barrier gets an arrival after its end");
        }
        let is_lapped = |&wait: &Place| self.phase_at(wait) < done && !self.has_passed(state, wait);
        if self.script.waits[counter].iter().any(is_lapped) {
            self.found.note(RuleId::BarrierPhase, Breach::Sure, "a barrier completes again before a wait");
        } else if done >= 2 && done >= self.fewest_observed(counter) + 2 {
            self.found.note(RuleId::BarrierPhase, Breach::Sure, "a barrier completes twice after a thread's last wait");
        }
    }

    pub fn look_at_entry(&mut self, state: &State, counter: usize) {
        let host = self.script.trace.counters[counter].needs_entry_of;
        if host.is_some_and(|thread| !self.has_passed(state, Place { thread, stop: 0 })) {
            self.found.note(RuleId::BufferRace, Breach::Sure, "a device is addressed before it enters the kernel");
        }
    }

    pub fn look_at_start(&mut self, state: &State, flight: usize) {
        let flight = &self.script.flights[flight];
        let supplies = flight.transfer.once_read.iter().chain(&flight.transfer.once_written);
        supplies.for_each(|supply| self.look_at_entry(state, supply.counter));
        for &own in &flight.uses {
            if self.is_dead(state, self.script.uses[own].access.allocation) {
                self.outlives(own);
            }
        }
    }

    /// A transfer touches memory that has died.
    fn outlives(&mut self, own: usize) {
        let own = &self.script.uses[own];
        let in_smem = self.script.trace.allocations[own.access.allocation].space == Space::Proxied;
        if in_smem && !own.access.writes && own.engine() == Some(Engine::Copy) {
            self.found.note(RuleId::Unawaited, Breach::Sure, "a store still reads SMEM at its end");
        } else {
            self.found.note(RuleId::Unawaited, Breach::Unclear, "a transfer outlives its memory");
        }
    }

    pub fn look_at_end(&mut self, state: &State, allocation: usize) {
        let script = self.script;
        if !self.is_dead(state, allocation) {
            return;
        }
        for (at, own) in script.uses.iter().enumerate() {
            if own.access.allocation == allocation && own.flight.is_some() && self.is_under_way(state, at) {
                self.outlives(at);
            }
        }
        let is_its =
            |counter: &usize| script.lives(script.trace.counters[*counter].allocation).any(|it| it == allocation);
        (0..script.trace.counters.len()).filter(is_its).for_each(|counter| self.look_at_counter(state, counter));
    }

    /// At the end of its scope.
    fn look_at_counter(&mut self, state: &State, counter: usize) {
        let (script, value, is_gone) = (self.script, self.value(state, counter), self.is_gone(state, counter));
        let is_coming = |flight: usize| {
            let transfer = script.flights[flight].transfer;
            let is_due = |supplies: &[Supply], stage| {
                supplies.iter().any(|it| it.counter == counter && it.amount > 0)
                    && (UNSTARTED + 1..stage).contains(&self.stage(state, flight))
            };
            is_due(&transfer.once_read, READ) || is_due(&transfer.once_written, WRITTEN)
        };
        let is_owed = (0..script.flights.len()).any(is_coming);
        let firmness = if is_gone { Breach::Sure } else { Breach::Unclear };
        match script.trace.counters[counter].kind {
            CounterKind::Semaphore { drains: true, .. } if value != 0 || is_owed => {
                self.found.note(RuleId::Unawaited, Breach::Sure, "a semaphore is not zero at the end of its scope");
            }
            CounterKind::Barrier { arrivals, named: false, is_reused, .. } => {
                if value % arrivals.max(1) != 0 {
                    self.found.note(RuleId::Unawaited, firmness, "a barrier ends in the middle of a phase");
                } else if is_reused && self.completions(state, counter) > Some(self.fewest_observed(counter)) {
                    self.found.note(RuleId::Unawaited, firmness, "a barrier ends with a completion unobserved");
                } else if is_owed {
                    self.found.note(RuleId::Unawaited, Breach::Unclear, "a scope ends before its barrier's arrival");
                }
            }
            _ => {}
        }
    }

    /// No thread can move, and no transfer that one needs.
    pub fn come_to_rest(&mut self, state: &State) {
        let (script, mut state) = (self.script, state.clone());
        let stops = || (0..script.threads.len()).filter_map(|thread| self.stop(&state, thread));
        let (is_stuck, has_strayed) = (stops().next().is_some(), stops().any(|it| matches!(it.leave, Leave::Stray)));
        // Nobody says what a copy or a signal to nowhere does.
        let firmness = if has_strayed { Breach::Unclear } else { Breach::Sure };
        if is_stuck {
            self.found.note(RuleId::Deadlock, firmness, "a thread waits for ever");
        }
        for flight in 0..script.flights.len() {
            if self.stage(&state, flight) != UNSTARTED && self.can_end(&state, flight) {
                self.fly(&mut state, flight, WRITTEN);
            } else if self.stage(&state, flight) != UNSTARTED {
                self.found.note(RuleId::Unawaited, Breach::Unclear, "a collective copy never ends");
            }
        }
        for (at, counter) in script.trace.counters.iter().enumerate() {
            let is_gone = self.is_gone(&state, at);
            let (is_over, firmness) = (!is_stuck || is_gone, if is_gone { Breach::Sure } else { firmness });
            let drains = matches!(counter.kind, CounterKind::Semaphore { drains: true, .. });
            if drains && is_over && self.value(&state, at) != 0 {
                self.found.note(RuleId::Unawaited, firmness, "a semaphore is not zero at its end");
            }
        }
    }
}
