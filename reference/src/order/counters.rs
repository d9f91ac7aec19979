//! The rules about waits: `deadlock`, `barrier-phase` and `device-bounds`, and whether the schedule stands for all.

use itertools::{Itertools, iproduct};

use super::schedule::At;
use super::{CounterKind, Court, OpKind, Verdicts};
use gridproof_model::spec::RuleId;

impl Court<'_> {
    pub(super) fn judge_counters(&self, verdicts: &mut Verdicts) {
        (0..self.schedule.teams.len()).for_each(|team| self.judge_stops(team, verdicts));
        (0..self.trace.counters.len()).for_each(|counter| self.look_for_rivals(counter, verdicts));
        if let Some(&wait) = self.schedule.overruns.first() {
            self.report(verdicts, RuleId::BarrierPhase, &[wait], || self.overrun(wait));
            let reason = "a barrier can run ahead of a thread that waits on it, and that thread may then hang";
            verdicts.judgement.doubt(RuleId::Deadlock, reason);
        }
        verdicts.forks_in_the_road.extend(&self.schedule.overruns);
        for counter in 0..self.trace.counters.len() {
            self.judge_last_phases(counter, verdicts);
            self.judge_entry(counter, verdicts);
        }
    }

    /// The steps at which a team's lanes stop for good.
    pub(super) fn stops(&self, team: usize) -> impl Iterator<Item = At> {
        self.schedule.teams[team].iter().filter_map(|&lane| self.schedule.stop(lane))
    }

    /// The total that a wait needs is fixed only if no other thread can get in before it.
    fn look_for_rivals(&self, counter: usize, verdicts: &mut Verdicts) {
        let (schedule, gates) = (&self.schedule, &self.schedule.gates[counter]);
        let mut rivals = Vec::new();
        match self.trace.counters[counter].kind {
            CounterKind::Semaphore { .. } => {
                let (mut taker, mut lookers) = (None, Vec::new());
                for &(at, _) in gates {
                    let takes = matches!(schedule.op(at).kind, OpKind::Wait { decrement: true, .. });
                    let (just_before, looked) =
                        (At { position: at.position - 1, ..at }, if takes { &lookers[..] } else { &[] });
                    let mut earlier =
                        taker.iter().chain(looked).filter(|it: &&At| schedule.step(**it).rank != usize::MAX);
                    rivals.extend(
                        earlier.find(|&&it| !schedule.leads_to(it, just_before)).into_iter().flat_map(|&it| [it, at]),
                    );
                    if takes && schedule.step(at).rank != usize::MAX {
                        (taker, lookers) = (Some(at), vec![]);
                    } else {
                        lookers.push(at);
                    }
                }
            }
            CounterKind::Barrier { named: true, arrivals, .. } => {
                let phases = self.endings.gifts[counter].chunks(usize::try_from(arrivals).unwrap_or(usize::MAX));
                let mut pairs = phases.tuple_windows().flat_map(|(earlier, later)| iproduct!(earlier, later));
                if pairs.any(|(earlier, later)| !schedule.leads_to(earlier.by, later.by)) {
                    rivals.extend(gates.iter().map(|gate| gate.0).unique_by(|at| at.lane));
                }
            }
            CounterKind::Barrier { .. } => {}
        }
        if !rivals.is_empty() {
            let name = self.counter_name(counter);
            verdicts.judgement.doubt_timing(&format!("threads compete for {name}, and it is not followed which wins"));
            // A loser may get by in another schedule, so anything that it does could come before anything else.
            let lanes = &schedule.teams[schedule.lanes[rivals[0].lane].team];
            verdicts.forks_in_the_road.extend(lanes.iter().map(|&lane| At { lane, position: 0 }));
        }
    }

    fn judge_stops(&self, team: usize, verdicts: &mut Verdicts) {
        let (mut blocked, mut is_cut) = (Vec::new(), false);
        for at in self.stops(team) {
            match &self.schedule.op(at).kind {
                OpKind::Unknown(reason) => verdicts.judgement.doubt_all(reason),
                OpKind::Stray { .. } => {
                    self.report(verdicts, RuleId::DeviceBounds, &[at], || self.stray(at));
                    verdicts.judgement.doubt_timing("a copy or a signal goes to somewhere that does not exist");
                }
                OpKind::Wait { .. } | OpKind::WaitPhase { .. } => {
                    blocked.push(at);
                    continue;
                }
                _ => continue,
            }
            is_cut = true;
        }
        if !blocked.is_empty() && !is_cut {
            // A thread that sleeps through two completions only hangs sooner, so an overrun makes no difference here.
            self.report(verdicts, RuleId::Deadlock, &blocked, || self.hang(&blocked));
        }
        if !blocked.is_empty() {
            verdicts.judgement.doubt_timing("a run hangs before its end");
            let lanes = self.schedule.teams[team].iter().map(|&lane| &self.schedule.lanes[lane]);
            let mut hidden = lanes.flat_map(|lane| &lane.steps[lane.reached..]);
            if hidden.any(|step| matches!(step.op.kind, OpKind::Stray { .. } | OpKind::Unknown(_))) {
                verdicts.judgement.doubt(RuleId::DeviceBounds, "a run hangs before its end");
            }
        }
    }

    /// For each thread that waits on a barrier, its last wait and the completion that it saw. Warps are part of theirs.
    pub(super) fn last_waits(&self, counter: usize) -> Vec<(At, i128)> {
        let (who, each) = (|at: At| self.schedule.lanes[at.lane].who, self.trace.counters[counter].arrivals());
        let last = self.schedule.gates[counter].iter().rev().unique_by(|gate| gate.0.lane).collect_vec();
        let goes_on = |&&(own, seen): &&(At, i128)| {
            last.iter()
                .any(|&&(at, total)| total > seen && (who(at).is_part_of(who(own)) || who(own).is_part_of(who(at))))
        };
        last.iter().filter(|gate| !goes_on(gate)).map(|&&(at, total)| (at, total / each)).collect()
    }

    /// Completions after a thread's last wait.
    fn judge_last_phases(&self, counter: usize, verdicts: &mut Verdicts) {
        let CounterKind::Barrier { arrivals, named: false, .. } = self.trace.counters[counter].kind else { return };
        let (gifts, waits) = (&self.endings.gifts[counter], self.last_waits(counter));
        let completions = gifts.len() as i128 / arrivals;
        let (least, most) = waits.iter().map(|wait| wait.1).minmax().into_option().unwrap_or((0, 0));
        if completions < least + 2 || self.stops(self.schedule.lanes[gifts[0].by.lane].team).next().is_some() {
            return;
        } else if completions >= most + 2 {
            let at = [1, 2].map(|more| gifts[((most + more) * arrivals - 1) as usize].by);
            return self.report(verdicts, RuleId::BarrierPhase, &at, || self.unobserved(counter, most + 1, at));
        }
        let reason = format!(
            "a thread stops waiting on {} while it goes on completing, which JAX's documents forbid and its interpreter allows",
            self.counter_name(counter)
        );
        verdicts.judgement.doubt(RuleId::BarrierPhase, &reason);
    }

    /// Until a device has entered the kernel, its memory is another kernel's.
    fn judge_entry(&self, counter: usize, verdicts: &mut Verdicts) {
        let Some(thread) = self.trace.counters[counter].needs_entry_of else { return };
        let entry = At { lane: self.schedule.lane_of[thread], position: 0 };
        let device = |at: At| &self.schedule.lanes[at.lane].who.device;
        let mut gifts = self.endings.gifts[counter].iter().map(|gift| gift.by);
        if let Some(at) = gifts.find(|&by| device(by) != device(entry) && !self.schedule.leads_to(entry, by)) {
            self.report(verdicts, RuleId::BufferRace, &[at], || self.too_early(counter, at, entry));
        }
    }
}
