//! Decides the checks that need a program's order. The prover has had its turn. What it left is put to the executor,
//! which refutes it, or proves it if one run stands for every instance.

mod remedies;

use super::decide::guarded;
use super::execution::{self, Executed};
use super::{Check, Effort, Kernel, Options, Reason, Status, Verdict};
use crate::flow::{Flattened, Goal};
use crate::prove::Method;
use crate::reference::Budget;
use crate::reference::execute::{self, Findings, Inquiry, Violation};
use crate::rules;
use crate::spec::program::RefId;
use crate::spec::{Instance, Label, Note, NoteKind, Program, RuleId, Subject, Waiver};
pub use remedies::suggest;

/// In the executor's units, for the runs that only store and for the full ones. Each comes to about half a second.
const WORK: u64 = 12 << 20;
/// Among several instances, each run gets this share of the work that is left.
const SHARE: u64 = 4;
const MOST_RUNS: usize = 48;
const MOST_SIMPLER_RUNS: usize = 64;
/// What `None` stands for among the goals.
const STEERING: &str = "indices and guards";

enum Outcome {
    Open,
    Proved(Method),
    Refuted(Instance, Box<Violation>),
    Waived(Waiver),
}

/// Adds a check to `kernel` for each goal. Those that stay unknown are set apart, unless their rule is required.
pub fn decide(program: &Program, flattened: &Flattened, kernel: &mut Kernel, options: &Options) {
    let is_wanted = |goal: &&Goal| options.includes(goal.rule) && !goal.rule.is_about_order();
    let mut goals: Vec<&Goal> = flattened.goals.iter().filter(is_wanted).collect();
    // `coverage` has a check of its own already, which matters only if it is not proved.
    let of_blocks = |kernel: &Kernel, rule: RuleId, of: Option<RefId>| {
        let operand = flattened.operands.iter().position(|&block| Some(block) == of).map(Subject::Operand);
        kernel.checks.iter().position(|check| check.rule.id == rule && Some(check.subject) == operand)
    };
    let status = |rule, of| of_blocks(kernel, rule, of).map(|at| kernel.checks[at].verdict.status());
    goals.retain(|goal| goal.rule != RuleId::Coverage || status(goal.rule, goal.of) > Some(Status::Proved));
    let is_once =
        |of: &RefId| program[*of].alias.is_none() && status(RuleId::Revisit, Some(*of)) == Some(Status::Proved);
    let visited_once: Vec<RefId> = program.results().filter(is_once).collect();

    let first = |goal: &&Goal| match waiver(program, goal, options) {
        Some(waiver) => Outcome::Waived(waiver),
        None if goal.doubt.is_none() && flattened.doubt.is_none() => Outcome::Proved(Method::Flow),
        None => Outcome::Open,
    };
    let mut outcomes: Vec<Outcome> = goals.iter().map(first).collect();
    let suspects = goals.iter().filter_map(|goal| goal.suspect.as_ref().map(|(spec, instance)| (spec, instance)));
    let of_coverage = goals.iter().filter_map(|goal| of_blocks(kernel, RuleId::Coverage, goal.of));
    let of_coverage =
        of_coverage.filter_map(|at| Some((&kernel.spec, &kernel.checks[at].verdict.replayable()?.instance)));
    let mut search = Search { program, goals: &goals, outcomes: &mut outcomes, visited_once: &visited_once, options };
    let failure = guarded(|| search.explore(&of_coverage.chain(suspects).collect::<Vec<_>>())).err();

    for (goal, outcome) in goals.into_iter().zip(outcomes) {
        let label = label_of(program, goal.of);
        let replaced = of_blocks(kernel, goal.rule, goal.of).filter(|_| goal.rule == RuleId::Coverage);
        let verdict = match outcome {
            Outcome::Proved(method) => Verdict::Proved(method),
            Outcome::Waived(waiver) => Verdict::Waived(waiver),
            Outcome::Refuted(instance, violation) => {
                Verdict::Refuted(Executed::of_contents(program, &kernel.spec, &label, instance, *violation).into())
            }
            Outcome::Open => {
                let doubt = goal.doubt.as_ref().or(flattened.doubt.as_ref()).expect("it is not proved");
                Verdict::Unknown(failure.clone().unwrap_or_else(|| Reason::from(doubt)))
            }
        };
        if let Some(at) = replaced {
            kernel.checks[at].verdict = verdict;
            continue;
        }
        let text = verdict.reason().unwrap_or_default().to_owned();
        kernel.spec.notes.push(Note { label, rule: goal.rule, text, kind: NoteKind::Optional });
        let check = Check { rule: rules::get(goal.rule), subject: Subject::Note(kernel.spec.notes.len() - 1), verdict };
        let is_apart = check.verdict.status() == Status::Unknown && !options.require.covers(check.rule);
        if is_apart { &mut kernel.undecided } else { &mut kernel.checks }.push(check);
    }
}

fn label_of(program: &Program, of: Option<RefId>) -> Label {
    let name = of.map_or(STEERING, |of| &program[of].label).to_owned();
    let own = of.and_then(|of| program.operand_of(of)).and_then(|blocked| blocked.operand.label.origin.clone());
    Label { name, origin: own.or_else(|| program.launch.label.origin.clone()), ..Label::default() }
}

/// Whoever has waived `coverage` has waived the gaps of an output whose blocks are not written back.
fn waiver(program: &Program, goal: &Goal, options: &Options) -> Option<Waiver> {
    let blocked = goal.of.and_then(|of| program.operand_of(of));
    let is_a_gap = goal.rule == RuleId::Unwritten && blocked.is_none_or(|it| !it.operand.is_pipelined_output());
    [Some(goal.rule), is_a_gap.then_some(RuleId::Coverage)].into_iter().flatten().find_map(|rule| {
        let by_operand = blocked.is_some_and(|it| it.operand.label.allows(rule));
        by_operand.then_some(Waiver::BySpec).or(options.waiver(&program.launch.label, rule))
    })
}

struct Search<'a> {
    program: &'a Program,
    goals: &'a [&'a Goal],
    outcomes: &'a mut [Outcome],
    visited_once: &'a [RefId],
    options: &'a Options,
}

/// Whether a run that only stores can decide it.
fn is_about_places(rule: RuleId) -> bool {
    !matches!(rule, RuleId::Uninitialized | RuleId::Revisit)
}

impl Search<'_> {
    fn is_open(&self, only_stores: bool) -> bool {
        let mut each = self.goals.iter().zip(&*self.outcomes);
        each.any(|(goal, outcome)| matches!(outcome, Outcome::Open) && is_about_places(goal.rule) == only_stores)
    }

    fn budget(&self) -> Budget<'_> {
        let work = if self.options.effort == Effort::Full { self.options.budget.of(WORK) } else { WORK / 32 };
        Budget { left: work, cancel: &self.options.cancel }
    }

    fn explore(&mut self, suspects: &[(&crate::spec::Spec, &Instance)]) {
        let (program, options) = (self.program, self.options);
        let (launch, only) = (&program.launch, program.launch.only_instance());
        let may_run = program.launch_is_followed();
        for only_stores in [true, false] {
            let budget = &mut Budget { left: self.budget().left, cancel: &options.cancel };
            if self.is_open(only_stores) && only.is_none() {
                let findings = self.run(None, only_stores, SHARE / 2, budget);
                self.adopt_proofs(&findings, only_stores);
            }
            if !self.is_open(only_stores) {
                continue;
            } else if let Some(only) = only.as_ref().filter(|only| execution::admits(launch, only, budget)) {
                let findings = self.run(Some(only), only_stores, 1, budget);
                self.adopt_proofs(&findings, only_stores);
                self.adopt_faults(only, findings.violations.into_iter().filter(|_| may_run));
                continue;
            }
            let mut instances = execution::Instances::new(launch, suspects.iter().copied(), budget, options);
            for _ in (0..MOST_RUNS).filter(|_| may_run) {
                let Some(instance) = instances.next(budget).filter(|_| self.is_open(only_stores)) else { break };
                let findings = self.run(Some(&instance), only_stores, SHARE, budget);
                let found = self.adopt_faults(&instance, findings.violations.into_iter());
                found.into_iter().for_each(|at| self.simplify(at, only_stores, budget));
            }
        }
    }

    fn run(&self, instance: Option<&Instance>, only_stores: bool, shares: u64, budget: &mut Budget) -> Findings {
        let is_excused = self.options.allow.iter().any(|rule| rule.id == RuleId::Revisit);
        let inquiry = Inquiry { instance, only_stores, visited_once: self.visited_once, excuses_revisits: is_excused };
        let (given, cancel) = (budget.left / shares, budget.cancel);
        let share = &mut Budget { left: given, cancel };
        let findings = execute::inquire(self.program, inquiry, share);
        budget.left -= given - share.left;
        findings
    }

    fn adopt_proofs(&mut self, findings: &Findings, only_stores: bool) {
        for (goal, outcome) in self.goals.iter().zip(&mut *self.outcomes).filter(|it| matches!(it.1, Outcome::Open)) {
            // A run knows only the quickest way in which an aliased input can be stale.
            let is_judged = goal.rule != RuleId::Revisit && (is_about_places(goal.rule) || !only_stores);
            if is_judged && findings.shows(goal.rule, goal.of) {
                *outcome = Outcome::Proved(Method::Execution);
            }
        }
    }

    /// Returns the positions of the goals that they refute.
    fn adopt_faults(&mut self, instance: &Instance, violations: impl Iterator<Item = Violation>) -> Vec<usize> {
        let found = violations.filter_map(|violation| {
            let at = self.goals.iter().position(|goal| (goal.rule, goal.of) == (violation.rule, violation.of))?;
            matches!(self.outcomes[at], Outcome::Open)
                .then(|| self.outcomes[at] = Outcome::Refuted(instance.clone(), Box::new(violation)))?;
            Some(at)
        });
        found.collect()
    }

    fn simplify(&mut self, at: usize, only_stores: bool, budget: &mut Budget) {
        let mut change = 0;
        for _ in 0..MOST_SIMPLER_RUNS {
            let Outcome::Refuted(instance, known) = &self.outcomes[at] else { return };
            let Some(simpler) = execution::simpler(&self.program.launch, instance, &mut change, budget) else { return };
            let mut violations = self.run(Some(&simpler), only_stores, SHARE, budget).violations.into_iter();
            match violations.find(|it| (it.rule, it.of) == (known.rule, known.of)) {
                Some(violation) => self.outcomes[at] = Outcome::Refuted(simpler, Box::new(violation)),
                None => change += 1,
            }
        }
    }
}
