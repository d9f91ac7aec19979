//! The first few steps at which a check fails, on the instance of its counterexample.

use crate::check::{self, Check, Counterexample, Failing, Options};
use crate::prove::{Answer, Symbolic, smt};
use crate::reference::blocks::{BlockRule, Layout};
use crate::reference::{Budget, Judge, Unfinished, Witness, World, advance};
use crate::spec::{RuleId, Spec, Subject};

/// In the reference engine's units. Past this, the solver takes over.
const WALK: u64 = 1 << 22;
/// How many steps are compared with each other, at most, beyond those that were asked for.
const COMPARED_BLOCKS: usize = 1 << 14;
const COMPARED_WINDOWS: usize = 1 << 11;
const SOLVER_CALLS: usize = 256;

/// `None` if the check is not refuted, or fails before any step runs.
pub fn list(spec: &Spec, check: &Check, count: usize, options: &Options) -> Option<Failing> {
    let found = check.verdict.counterexample()?;
    let blocks = found.fault.points.is_empty();
    let first = if blocks { found.fault.block.clone()? } else { found.fault.points.last()?.step.clone() };
    // With inexact values, only the reported fault is known to happen for all of them. So list no other.
    let sites = spec.writers(check.subject, RuleId::ParallelRace).into_iter().map(Subject::Site);
    if found.executed.is_some() || sites.chain([check.subject]).any(|subject| spec.doubt(subject).is_some()) {
        return Some(Failing { places: vec![first], blocks, more: None });
    }
    let world = World::new(spec, &found.instance);
    // One more than was asked for tells whether there are others.
    let mut search = Search { world: &world, check, found, options, wanted: count.saturating_add(1), places: vec![] };
    let budget = &mut Budget { left: WALK.saturating_add(search.wanted as u64 * 256), cancel: &options.cancel };
    let finished = match blocks {
        true => search.holes(first.clone(), budget).is_ok(),
        false => search.walk(&first, budget).is_none_or(|last| search.solve(last)),
    };
    let mut places = search.places;
    if places.is_empty() {
        places.push(first);
    }
    let more = if places.len() > count { Some(true) } else { finished.then_some(false) };
    places.truncate(count);
    Some(Failing { places, blocks, more })
}

struct Search<'a> {
    world: &'a World<'a>,
    check: &'a Check,
    found: &'a Counterexample,
    options: &'a Options,
    wanted: usize,
    places: Vec<Vec<i128>>,
}

impl Search<'_> {
    fn holes(&mut self, mut block: Vec<i128>, budget: &mut Budget) -> Result<(), Unfinished> {
        let units = Layout::new(self.world, self.check.subject).units();
        self.places.push(block.clone());
        while self.places.len() < self.wanted && advance(&mut block, &units) {
            let witness = Witness { points: vec![], block: Some(block.clone()) };
            budget.spend(16)?;
            let fault = Judge::of(self.check.rule.id).confirm(self.world, self.check.subject, &witness, budget)?;
            self.places.extend(fault.and(witness.block));
        }
        Ok(())
    }

    /// Returns the last step that it looked at, unless nothing is left to do.
    fn walk(&mut self, first: &[i128], budget: &mut Budget) -> Option<Vec<i128>> {
        let (judge, subject) = (Judge::of(self.check.rule.id), self.check.subject);
        if matches!((judge, subject), (Judge::Blocks(rule), Subject::Operand(_)) if rule != BlockRule::Bounds) {
            return self.compare(first);
        }
        let (mut done, mut step) = (self.start(first), first.to_vec());
        while self.found.earliest && advance(&mut step, &self.world.grid) {
            let Some(Ok(fault)) = judge.at_step(self.world, subject, &step, budget) else { return Some(done) };
            self.places.extend(fault.map(|_| step.clone()));
            (self.places.len() < self.wanted).then_some(())?;
            done.clone_from(&step);
        }
        (!self.found.earliest).then_some(done)
    }

    /// Lists the known fault if it is the earliest, and returns a step up to which the list is complete.
    fn start(&mut self, first: &[i128]) -> Vec<i128> {
        self.places = if self.found.earliest { vec![first.to_vec()] } else { vec![] };
        self.places.first().cloned().unwrap_or_else(|| vec![-1; first.len()])
    }

    /// A collision depends on every step before it, so this starts from the beginning.
    fn compare(&mut self, first: &[i128]) -> Option<Vec<i128>> {
        let (world, Check { rule, subject, .. }) = (self.world, self.check);
        let most = match world.spec.operand(*subject).is_tiled() {
            true => COMPARED_BLOCKS.max(self.wanted.saturating_mul(4)),
            false => COMPARED_WINDOWS,
        };
        let mut length = 256;
        loop {
            let steps = check::first_steps(world, length);
            let visits = check::visits(world, *subject, &steps, &[rule]);
            let marked = steps.iter().zip(visits).filter(|(_, visit)| !visit.marks.is_empty());
            self.places = marked.map(|(step, _)| step.clone()).take(self.wanted).collect();
            (self.places.len() < self.wanted && world.steps() > length as i128).then_some(())?;
            if length >= most || self.options.cancel.requested() {
                return if self.places.is_empty() { Some(self.start(first)) } else { steps.last().cloned() };
            }
            length = most.min(length * 8);
        }
    }

    /// Goes on after `step` with the solver. Returns whether the list is complete.
    fn solve(&mut self, mut step: Vec<i128>) -> bool {
        let (spec, Check { rule, subject, .. }) = (self.world.spec, self.check);
        let pinned = spec.pinned(self.world.instance, *subject, None);
        for _ in 0..SOLVER_CALLS.min(self.wanted - self.places.len()) {
            let mut symbolic = Symbolic::assuming(&pinned, 0);
            let obligation = (rule.obligation)(&mut symbolic, *subject);
            let candidate = match smt::later(&mut symbolic, &obligation, &step, self.options.solver()) {
                Some(Answer::Proved(_)) => return true,
                Some(Answer::Candidate(candidate)) if candidate.earliest => candidate,
                _ => return false,
            };
            let verdict = check::confirm(spec, rule, *subject, *candidate, self.options);
            let Some(point) = verdict.counterexample().and_then(|found| found.fault.points.last()) else { break };
            step.clone_from(&point.step);
            self.places.push(step.clone());
        }
        false
    }
}
