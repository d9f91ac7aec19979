//! The rule `unawaited`: what is left when memory dies.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::delay::Delay;
use super::schedule::At;
use super::{Access, CounterKind, Court, Engine, OpKind, Verdicts};
use gridproof_model::spec::RuleId;

const RULE: RuleId = RuleId::Unawaited;

/// The steps that end something, in the order of the schedule.
type Ends = FxHashMap<usize, Vec<At>>;

impl Court<'_> {
    pub(super) fn judge_leftovers(&self, verdicts: &mut Verdicts) {
        let (mut of_allocations, mut of_memories) = (Ends::default(), Ends::default());
        for (lane, own) in self.schedule.lanes.iter().enumerate() {
            for (position, step) in own.steps.iter().enumerate() {
                for &allocation in if let OpKind::End(all) = &step.op.kind { &all[..] } else { &[] } {
                    let at = At { lane, position };
                    of_allocations.entry(allocation).or_default().push(at);
                    of_memories.entry(self.trace.allocations[allocation].memory).or_default().push(at);
                }
            }
        }
        // A thread that is not followed to its end might yet wait, unless the memory is not its own.
        let teams = 0..self.schedule.teams.len();
        let is_cut = |at: At| !matches!(self.schedule.op(at).kind, OpKind::Wait { .. } | OpKind::WaitPhase { .. });
        let cut = teams.map(|team| self.stops(team).any(is_cut)).collect_vec();
        let is_sure = |at: &At| {
            let lane = &self.schedule.lanes[at.lane];
            at.position < lane.reached && (!cut[lane.team] || lane.who.forks.is_empty())
        };
        [&mut of_allocations, &mut of_memories]
            .into_iter()
            .for_each(|ends| ends.retain(|_, ends| ends.iter().all(is_sure)));

        for (counter, own) in self.trace.counters.iter().enumerate() {
            let Some(ends) = of_memories.get(&self.trace.allocations[own.allocation].memory) else { continue };
            match own.kind {
                CounterKind::Semaphore { drains: true, .. } => self.judge_semaphore(counter, ends, verdicts),
                CounterKind::Barrier { named: false, is_reused, .. }
                    if !cut[self.schedule.lanes[ends[0].lane].team] =>
                {
                    self.judge_barrier(counter, is_reused, ends, verdicts);
                }
                _ => {}
            }
        }
        for &at in &self.schedule.order {
            for access in self.schedule.op(at).accesses() {
                of_allocations
                    .get(&access.allocation)
                    .into_iter()
                    .for_each(|ends| self.judge_use(at, access, ends, verdicts));
            }
        }
    }

    /// Whether what `at` does is over by the time that all of `ends` are passed.
    fn is_over(&self, at: At, writes: bool, ends: &[At]) -> bool {
        let is_instant = self.schedule.op(at).transfer().is_none();
        let after = if is_instant { std::slice::from_ref(&at) } else { self.endings.after(&self.schedule, at, writes) };
        after.iter().any(|&at| ends.iter().rev().any(|&end| self.schedule.leads_to(at, end)))
    }

    fn last_of(&self, ends: &[At]) -> At {
        *ends.iter().max_by_key(|&&at| self.schedule.step(at).rank).expect("something ends it")
    }

    fn judge_semaphore(&self, counter: usize, ends: &[At], verdicts: &mut Verdicts) {
        let (schedule, gifts, end) = (&self.schedule, &self.endings.gifts[counter], self.last_of(ends));
        let takes = |at: At| matches!(schedule.op(at).kind, OpKind::Wait { decrement: true, .. });
        let taken = || schedule.gates[counter].iter().filter(|gate| takes(gate.0));
        let (supplied, awaited) =
            (gifts.iter().map(|gift| gift.amount).sum(), taken().map(|gate| gate.1).max().unwrap_or(0));
        if supplied > awaited {
            let at = gifts.iter().map(|gift| gift.by).chain(taken().map(|gate| gate.0)).chain([end]).collect_vec();
            self.report(verdicts, RULE, &at, || self.surplus(counter, end, supplied, awaited));
            return self.doubt_what_follows(&at, verdicts);
        }
        // Each entry of a scope has the same semaphore, so what another device sends for the next may count in this.
        for (&end, _) in ends.iter().tuple_windows().filter(|(end, next)| end.lane == next.lane) {
            let awaited = taken().filter(|gate| schedule.leads_to(gate.0, end)).map(|gate| gate.1).max().unwrap_or(0);
            if gifts.iter().filter(|gift| !schedule.leads_to(end, gift.by)).map(|gift| gift.amount).sum::<i128>()
                > awaited
            {
                let name = self.counter_name(counter);
                return verdicts.judgement.doubt(
                    RULE,
                    &format!("{name} may be signalled for the next entry of its scope before this one ends"),
                );
            }
        }
    }

    /// A block that is not followed stands for any number of runs only if it leaves nothing behind.
    fn doubt_what_follows(&self, at: &[At], verdicts: &mut Verdicts) {
        if at.iter().any(|&at| !self.schedule.op(at).is_sure) {
            verdicts.judgement.doubt_timing("something is left in flight under a guard that is not followed");
        }
    }

    fn judge_barrier(&self, counter: usize, is_reused: bool, ends: &[At], verdicts: &mut Verdicts) {
        let (gifts, end) = (&self.endings.gifts[counter], self.last_of(ends));
        for by in gifts.iter().map(|gift| gift.by).filter(|&by| !self.is_over(by, true, ends)) {
            match self.schedule.op(by).transfer() {
                // A commit stands for the work before it.
                Some(commit) if commit.accesses.is_empty() && self.has_nothing_behind(by, ends) => {}
                Some(_) => {
                    let delay = Some(Delay { at: by, writes: true, by: ends });
                    return self.report_late(verdicts, RULE, &[by, end], delay, || self.pending(counter, by, end));
                }
                None => {
                    let reason = format!(
                        "another block may arrive on {} after its own block has ended",
                        self.counter_name(counter)
                    );
                    verdicts.judgement.doubt(RULE, &reason);
                }
            }
        }
        let (count, each) = (gifts.len() as i128, self.trace.counters[counter].arrivals());
        let seen = self.last_waits(counter).into_iter().map(|wait| wait.1).min().unwrap_or(0);
        if let Some(last) = gifts.last().filter(|_| count % each != 0 || (is_reused && count / each > seen)) {
            self.report(verdicts, RULE, &[last.by, end], || self.unfinished(counter, last.by, end));
        }
    }

    fn has_nothing_behind(&self, commit: At, ends: &[At]) -> bool {
        let mut earlier = (0..commit.position).rev().map(|position| At { position, ..commit });
        let is_work = |at: &At| {
            let transfer = self.schedule.op(*at).transfer();
            transfer.is_some_and(|it| matches!(it.engine, Engine::TensorCore { .. }) && !it.accesses.is_empty())
        };
        earlier.find(is_work).is_none_or(|at| self.is_over(at, true, ends))
    }

    fn judge_use(&self, at: At, access: &Access, ends: &[At], verdicts: &mut Verdicts) {
        if verdicts.has(RULE) || self.is_over(at, access.writes, ends) {
            return;
        }
        let end = self.last_of(ends);
        match self.schedule.op(at).transfer().map(|transfer| transfer.engine) {
            Some(Engine::TmemLoad | Engine::TmemStore) => {}
            Some(Engine::Copy) if access.is_exact => {
                let delay = Some(Delay { at, writes: access.writes, by: ends });
                self.report_late(verdicts, RULE, &[at, end], delay, || self.outlives(at, access, end));
                self.doubt_what_follows(&[at], verdicts);
            }
            _ if verdicts.doubts(RULE) => {}
            _ => verdicts
                .judgement
                .doubt(RULE, &format!("it may do no harm that {}", self.outlives(at, access, end).message)),
        }
    }
}
