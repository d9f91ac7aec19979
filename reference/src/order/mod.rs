//! Judges the six rules about order, on the [`Trace`] of one instance.
//!
//! The claim is that the judgement covers every schedule. A counter only ever gains, and each wait needs a fixed total
//! of it, so nothing that one thread does can take a move away from another. Hence:
//!
//! 1. One schedule goes as far as any, and shows whether the kernel hangs ([`schedule`]).
//! 2. A step comes before another in every schedule exactly if holding the first back stops the second. Holding each
//!    thread in turn gives exact vector clocks ([`clocks`]). No wait is ever matched with a signal.
//! 3. A transfer has ended at a wait that needs all that can have been supplied by then ([`endings`]).
//! 4. Two steps that are in no such order can be next at the same time, so they race if they conflict ([`races`]).
//!    Where one is a transfer, a run without its end confirms that ([`delay`]).
//!
//! The premise fails where two threads compete for one semaphore, or a barrier runs ahead of a thread that waits on
//! it. [`counters`] looks for both.

mod clocks;
mod counters;
mod delay;
mod endings;
mod examine;
mod finding;
mod leftovers;
mod overlaps;
mod races;
mod region;
mod rerun;
mod schedule;
mod trace;
mod words;

pub use examine::{Case, Examiner};
pub use finding::{Event, EventKind, Finding};
pub use region::Region;
pub use rerun::{Act, Post, Rerun};
pub use trace::*;

use self::delay::Delay;
use self::endings::Endings;
use self::schedule::{At, Schedule};
use crate::execute::choices::Entry;
pub use crate::execute::record::{Plan, on_device, trace};
use crate::{Budget, Unfinished};
use gridproof_model::spec::program::RefId;
use gridproof_model::spec::{Program, RuleId};

/// The reason for all that is left open when the work runs out.
pub const TOO_LONG: &str = "a run of the kernel takes more than its budget";

/// Each costs a run.
const MOST_FAILED_DELAYS: usize = 16;

/// A rule with neither a finding nor a doubt holds. Each rule has at most one of each.
#[derive(Clone, Debug, Default)]
pub struct Judgement {
    pub findings: Vec<Finding>,
    pub doubts: Vec<(RuleId, String)>,
    /// Entries with which a rule would be broken, if the assumptions allow them.
    pub suspect: Vec<Entry>,
}

/// Overlaps that the caller has waived under an older rule.
#[derive(Clone, Debug, Default)]
pub struct Excuses {
    /// The refs that different steps may both write.
    pub parallel_races: Vec<RefId>,
    /// The refs that a pipeline may write twice.
    pub revisits: Vec<RefId>,
}

impl Judgement {
    pub fn finding(&self, rule: RuleId) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.rule == rule)
    }

    pub fn reason(&self, rule: RuleId) -> Option<&str> {
        self.doubts.iter().find(|doubt| doubt.0 == rule).map(|doubt| doubt.1.as_str())
    }

    pub fn holds(&self, rule: RuleId) -> bool {
        self.finding(rule).is_none() && self.reason(rule).is_none()
    }

    fn doubt(&mut self, rule: RuleId, reason: &str) {
        if self.reason(rule).is_none() {
            self.doubts.push((rule, reason.to_owned()));
        }
    }

    fn doubt_all(&mut self, reason: &str) {
        RuleId::ORDER.into_iter().for_each(|rule| self.doubt(rule, reason));
    }

    /// A hang hides what comes after it, but not which devices that would name.
    fn doubt_timing(&mut self, reason: &str) {
        RuleId::ORDER
            .into_iter()
            .filter(|&rule| rule != RuleId::DeviceBounds)
            .for_each(|rule| self.doubt(rule, reason));
    }

    /// Makes doubts of the findings. `why` says what keeps them from being sure.
    fn soften(&mut self, why: &str) {
        for finding in std::mem::take(&mut self.findings) {
            self.doubts.retain(|doubt| doubt.0 != finding.rule);
            self.doubt(finding.rule, &format!("{why}: {}", finding.message));
        }
    }

    fn add(&mut self, other: Judgement) {
        if self.suspect.is_empty() {
            self.suspect = other.suspect;
        }
        other.doubts.iter().for_each(|(rule, reason)| self.doubt(*rule, reason));
        for finding in other.findings {
            if self.finding(finding.rule).is_none() {
                self.findings.push(finding);
            }
        }
    }
}

pub fn judge(program: &Program, trace: &Trace, budget: &mut Budget) -> Judgement {
    judge_excusing(program, trace, &Excuses::default(), budget)
}

fn judge_excusing(program: &Program, trace: &Trace, excuses: &Excuses, budget: &mut Budget) -> Judgement {
    let mut verdicts = Verdicts::default();
    let mut judge = || {
        let schedule = Schedule::of(trace, budget)?;
        let court = Court { program, trace, endings: Endings::of(trace, &schedule, budget)?, schedule, excuses };
        court.judge_counters(&mut verdicts);
        court.judge_races(&mut verdicts, budget)?;
        court.judge_leftovers(&mut verdicts);
        // The first to be broken comes first.
        verdicts.found.sort_by_key(|found| found.0);
        Ok::<(), Unfinished>(())
    };
    let is_finished = judge().is_ok();
    let mut judgement = verdicts.judgement;
    judgement.findings = verdicts.found.into_iter().map(|found| found.1).collect();
    for (rule, reason) in &trace.doubts {
        match rule {
            Some(rule) => judgement.doubt(*rule, reason),
            None => judgement.doubt_all(reason),
        }
    }
    if !is_finished {
        judgement.doubt_all(TOO_LONG);
    }
    if trace.only_proves {
        judgement.soften("it depends on values that are not followed whether this can happen");
    }
    judgement
}

/// All that is known of the order of one trace.
struct Court<'t> {
    program: &'t Program,
    trace: &'t Trace,
    schedule: Schedule<'t>,
    endings: Endings,
    excuses: &'t Excuses,
}

#[derive(Default)]
struct Verdicts {
    judgement: Judgement,
    /// Each with the rank of its step.
    found: Vec<(usize, Finding)>,
    /// Waits from which on a real run may go otherwise than the schedule does.
    forks_in_the_road: Vec<At>,
    failed_delays: usize,
}

impl Verdicts {
    fn has(&self, rule: RuleId) -> bool {
        self.found.iter().any(|found| found.1.rule == rule)
    }

    fn doubts(&self, rule: RuleId) -> bool {
        self.judgement.reason(rule).is_some()
    }
}

impl Court<'_> {
    /// A finding that rests on the steps `at`, of which the last is at fault. It is a doubt if they are not sure.
    fn report(&self, verdicts: &mut Verdicts, rule: RuleId, at: &[At], finding: impl FnOnce() -> Finding) {
        self.report_late(verdicts, rule, at, None, finding);
    }

    /// The same, for a finding that may also rest on a transfer being late.
    fn report_late(
        &self,
        verdicts: &mut Verdicts,
        rule: RuleId,
        at: &[At],
        delay: Option<Delay>,
        finding: impl FnOnce() -> Finding,
    ) {
        if verdicts.has(rule) {
            return;
        }
        let follows = |at: &At| verdicts.forks_in_the_road.iter().any(|&wait| self.schedule.leads_to(wait, *at));
        let why = if at.iter().any(follows) {
            "it depends on an earlier fault, or on which thread goes first, whether this can happen"
        } else if at.iter().any(|&at| !self.schedule.step(at).op.is_sure) {
            "it depends on a guard that is not followed whether this can happen"
        } else if delay.is_some_and(|delay| verdicts.failed_delays >= MOST_FAILED_DELAYS || !self.is_possible(delay)) {
            verdicts.failed_delays += 1;
            "no one wait rules this out, though several together may"
        } else {
            let rank = at.last().map_or(0, |&at| self.schedule.step(at).rank);
            let rerun = self.rerun(at, matches!(rule, RuleId::BufferRace | RuleId::MissingFence));
            return verdicts.found.push((rank, Finding { rerun, ..finding() }));
        };
        if !verdicts.doubts(rule) {
            verdicts.judgement.doubt(rule, &format!("{why}: {}", finding().message));
        }
    }
}
