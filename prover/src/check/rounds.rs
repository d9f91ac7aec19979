//! Shares one budget among a kernel's checks, so that a few hard ones cannot starve the easy ones.
//!
//! Every check first gets a little work. Those that fell short are tried again with more, round after round, for as
//! long as there is clearly more to give. A round deals its checks into *lanes*. Each lane has its own part of the work
//! and its own solver, and goes through its checks in order. Lanes run in parallel, but how they are dealt depends only
//! on counts, so the verdicts do not depend on the number of threads.

use rayon::prelude::*;

use super::budget::Count;
use super::{Options, Status, Verdict, decide};
use crate::Meter;
use crate::prove::smt;
use crate::rules::Rule;
use crate::spec::{Spec, Subject};

/// Enough for nearly every check that is not about a computed table.
const FIRST_ALLOWANCE: u64 = 250_000;
const GROWTH: u64 = 12;
const MOST_LANES: usize = 8;
/// A lane's solver costs about as much to make as it saves on this many easy checks.
const EASY_CHECKS_PER_LANE: usize = 128;

pub struct Job<'a> {
    spec: &'a Spec,
    rule: &'static Rule,
    subject: Subject,
    verdict: Option<Verdict>,
    /// The work that it was last given, and whether that was too little.
    allowance: u64,
    fell_short: bool,
}

impl<'a> Job<'a> {
    pub fn new(spec: &'a Spec, rule: &'static Rule, subject: Subject) -> Self {
        Job { spec, rule, subject, verdict: None, allowance: 0, fell_short: true }
    }

    fn attempt(&mut self, meter: &Meter, options: &Options) {
        self.allowance = meter.left();
        let verdict = decide(self.spec, self.rule, self.subject, &options.on(meter));
        // A refutation that fell short may yet be made earlier or smaller.
        self.fell_short = meter.fell_short() && verdict.status() != Status::Proved && !verdict.is_internal_error();
        options.progress.add(Count::Decided, usize::from(!self.fell_short));
        let is_refuted = |verdict: &Verdict| verdict.status() == Status::Refuted;
        if !self.verdict.as_ref().is_some_and(is_refuted) || is_refuted(&verdict) || verdict.is_internal_error() {
            self.verdict = Some(verdict);
        }
    }

    fn conclude(self, options: &Options) -> Verdict {
        options.progress.add(Count::Decided, usize::from(self.fell_short));
        match self.verdict.expect("the first round tries every check") {
            Verdict::Unknown(reason) if self.fell_short && reason.suspect.is_none() => {
                Verdict::Unknown(reason.for_want_of_work(options.budget))
            }
            verdict => verdict,
        }
    }
}

/// The verdicts, in order, for at most `work` of the options' meter.
pub fn decide_all(mut jobs: Vec<Job>, work: u64, options: &Options) -> Vec<Verdict> {
    options.progress.add(Count::Planned, jobs.len());
    let (mut left, mut least) = (work, FIRST_ALLOWANCE);
    let mut open: Vec<&mut Job> = jobs.iter_mut().collect();
    let mut lanes = open.len().div_ceil(EASY_CHECKS_PER_LANE);
    while !open.is_empty() && (!options.cancel.requested() || least <= FIRST_ALLOWANCE) {
        let length = open.len().div_ceil(lanes.clamp(1, MOST_LANES));
        let each = left / open.len().div_ceil(length) as u64;
        let spent = open.par_chunks_mut(length).map(|lane| run_lane(lane, &Meter::new(each), least, options)).sum();
        options.meter.spend(spent);
        (left, least) = (left.saturating_sub(spent), least.saturating_mul(GROWTH));
        open.retain(|job| job.fell_short && is_clearly_more(left, job.allowance));
        lanes = open.len().min((left / least) as usize);
    }
    jobs.into_iter().map(|job| job.conclude(options)).collect()
}

/// Returns the work that it took.
fn run_lane(lane: &mut [&mut Job], meter: &Meter, least: u64, options: &Options) -> u64 {
    smt::with_shared_solver(|| {
        for (waiting, job) in (1..=lane.len() as u64).rev().zip(lane) {
            let is_first = job.verdict.is_none();
            let allowance = if is_first { least } else { least.max(meter.left() / waiting) }.min(meter.left());
            if is_first || is_clearly_more(allowance, job.allowance) {
                meter.lend(allowance, |meter| job.attempt(meter, options));
            }
        }
    });
    meter.spent()
}

/// A check starts afresh each time, so a little more work would only repeat what it did.
fn is_clearly_more(work: u64, before: u64) -> bool {
    work >= 2 * before.max(FIRST_ALLOWANCE / 2)
}
