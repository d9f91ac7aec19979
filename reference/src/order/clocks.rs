//! Which steps come before which in every schedule.
//!
//! One lane is let go a move at a time, and after each the others of its team run as far as they can. The number of
//! its steps that it has passed when a gate first opens is that gate's clock for it.

use super::schedule::{At, Schedule};
use super::{OpKind, Trace};
use crate::{Budget, Unfinished};

/// So many moves take as long as one unit of work.
const MOVES_PER_UNIT: u64 = 2;

impl Schedule<'_> {
    /// Whether `later` cannot be passed unless `earlier` has been. A step leads to itself.
    pub fn leads_to(&self, earlier: At, later: At) -> bool {
        earlier.position < self.passed(earlier.lane, later)
    }

    /// How many steps of a lane have surely been passed once `by` has.
    pub fn passed(&self, lane: usize, by: At) -> usize {
        let (other, own) = (&self.lanes[lane], &self.lanes[by.lane]);
        // A gate that never opens has learnt nothing.
        match own.steps[by.position.min(own.reached.saturating_sub(1))].gates.checked_sub(1) {
            _ if lane == by.lane => by.position + 1,
            Some(gate) if other.team == own.team => own.clocks[gate * self.teams[own.team].len() + other.seat] as usize,
            _ => 0,
        }
    }

    pub(super) fn set_clocks(&mut self, trace: &Trace, budget: &mut Budget) -> Result<(), Unfinished> {
        for team in self.teams.clone() {
            let moves: usize = team.iter().map(|&lane| self.lanes[lane].moves.len() + 1).sum();
            budget.spend((moves as u64).saturating_mul(team.len() as u64) / MOVES_PER_UNIT)?;
            for &at in &team {
                let lane = &mut self.lanes[at];
                lane.clocks = vec![0; lane.steps.last().map_or(0, |step| step.gates) * team.len()];
            }
            team.iter().for_each(|&held| self.hold(trace, &team, held));
        }
        self.overruns.sort_by_key(|&at| self.lanes[at.lane].steps[at.position].rank);
        Ok(())
    }

    fn hold(&mut self, trace: &Trace, team: &[usize], held: usize) {
        let tally = &mut self.tally;
        for lane in team.iter().map(|&lane| &self.lanes[lane]) {
            lane.gives.iter().for_each(|supply| tally.take_back(supply.counter));
            lane.moves.iter().flat_map(|it| it.gate).for_each(|gate| tally.waiting[gate.counter].clear());
        }
        tally.ready.extend(team.iter().filter(|&&lane| lane != held));
        let (seat, mut next, mut passed, mut is_overrun) = (self.lanes[held].seat, vec![0; team.len()], 0, false);
        loop {
            while let Some(at) = tally.ready.pop_front() {
                let lane = &mut self.lanes[at];
                while let Some(own) = lane.moves.get(next[lane.seat]).filter(|own| own.position < lane.reached) {
                    if let Some(gate) = own.gate {
                        if tally.totals[gate.counter] < gate.amount {
                            tally.waiting[gate.counter].push(at);
                            break;
                        }
                        lane.clocks[(lane.steps[own.position].gates - 1) * team.len() + seat] = passed;
                    }
                    lane.gives[own.gives.clone()].iter().for_each(|&supply| tally.give(supply));
                    next[lane.seat] += 1;
                }
            }
            let lane = &self.lanes[held];
            let Some(own) = lane.moves.get(next[seat]).filter(|own| own.position < lane.reached) else { return };
            if let (Some(gate), OpKind::WaitPhase { phase: Some(_), .. }) =
                (own.gate, &lane.steps[own.position].op.kind)
                && tally.totals[gate.counter] >= gate.amount + trace.counters[gate.counter].arrivals()
                && !std::mem::replace(&mut is_overrun, true)
            {
                self.overruns.push(At { lane: held, position: own.position });
            }
            lane.gives[own.gives.clone()].iter().for_each(|&supply| tally.give(supply));
            (next[seat], passed) = (next[seat] + 1, own.position as u32 + 1);
        }
    }
}
