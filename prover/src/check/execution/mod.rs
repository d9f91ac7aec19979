//! Refutes by running the program what its flattened specs leave unknown.
//!
//! A flattened spec knows a carry or a stored scalar only by its range, so a fault that needs one is no finding there.
//! Here the reference engine runs the program itself on a few instances. A violation that it sees really happens, so
//! the choice of instances is not trusted: a poor one leaves a check unknown, and nothing worse. Nothing is proved here.
//!
//! One budget, counted in work, covers the whole kernel, so one input gives one answer.

mod blame;
mod finding;
mod instances;
mod miniature;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

pub use finding::Executed;

use self::blame::{Blame, Position};
pub(super) use self::instances::{Instances, admits, completed, simpler};
use super::decide::guarded;
use super::{Check, Effort, Options, Reason, Verdict};
use crate::flow::Flattened;
use crate::reference::Budget;
use crate::reference::execute::{self, Run, Schedule, Violation};
use crate::spec::program::{RefId, StatementId};
use crate::spec::{Instance, Program, RuleId, Spec, Subject};

/// In the executor's units. It comes to about a tenth of a second.
const WORK: u64 = 3 << 20;
/// Among several instances, each run gets this share of the work that is left. The same share of all the work is kept
/// for making counterexamples simpler.
const SHARE: u64 = 5;
const MOST_RUNS: usize = 400;
const MOST_SIMPLER_RUNS: usize = 200;

/// The launch or one of its pipelines, flattened and checked.
pub struct Checked<'a> {
    pub spec: &'a Spec,
    pub pipeline: Option<StatementId>,
    /// For each site, the statements and refs that it stands for.
    pub sites: &'a [Vec<(StatementId, Option<RefId>)>],
    /// For each operand, the ref that holds its block.
    pub operands: &'a [RefId],
    pub checks: &'a mut [Check],
}

impl<'a> Checked<'a> {
    pub fn new(flattened: &'a Flattened, checks: &'a mut [Check]) -> Self {
        let Flattened { spec, pipeline, sites, operands, .. } = flattened;
        Checked { spec, pipeline: *pipeline, sites, operands, checks }
    }
}

/// A violation, with the instance that shows it.
struct Found {
    instance: Instance,
    violation: Violation,
    /// Whether everything before it was judged.
    exact: bool,
}

/// Replaces the verdicts that a run of `program` refutes or contradicts.
pub fn refute(program: &Program, kernels: &mut [Checked], options: &Options) {
    refute_among(program, program.launch.only_instance().as_ref(), kernels, options);
}

/// The same, with one instance of the caller's choice.
pub fn refute_on(program: &Program, instance: &Instance, kernels: &mut [Checked], options: &Options) {
    refute_among(program, Some(instance), kernels, options);
}

fn refute_among(program: &Program, only: Option<&Instance>, kernels: &mut [Checked], options: &Options) {
    let open = blame::checks(kernels).filter(|&(at, check)| is_open(&kernels[at.0], check));
    let open: Vec<Position> = open.map(|(at, _)| at).collect();
    if open.is_empty() || !program.launch_is_followed() {
        return;
    }
    let verdicts = guarded(|| {
        let work = if options.effort == Effort::Full { WORK } else { WORK / 8 };
        let budget = Budget { left: work, cancel: &options.cancel };
        let mut search = Search { program, kernels, budget, shares: 1, found: BTreeMap::new() };
        search.explore(only, &open, options);
        search.verdicts()
    });
    for ((kernel, check), verdict) in verdicts.unwrap_or_else(|reason| vec![(open[0], Verdict::Unknown(reason))]) {
        kernels[kernel].checks[check].verdict = verdict;
    }
}

/// Whether a run might refute it.
fn is_open(kernel: &Checked, check: &Check) -> bool {
    // A pipeline's operand becomes a note if its index map reads state.
    let is_a_map = kernel.pipeline.is_some() && matches!(check.rule.id, RuleId::BlockBounds | RuleId::Revisit);
    matches!(&check.verdict, Verdict::Unknown(reason) if !reason.internal)
        && execute::RULES.contains(&check.rule.id)
        && (is_a_map || !matches!(check.subject, Subject::Note(_)))
}

struct Search<'a> {
    program: &'a Program,
    kernels: &'a [Checked<'a>],
    budget: Budget<'a>,
    shares: u64,
    /// For each check that a run has broken, whether it was unknown or proved.
    found: BTreeMap<Position, Found>,
}

impl Search<'_> {
    fn explore(&mut self, only: Option<&Instance>, open: &[Position], options: &Options) {
        let launch = &self.program.launch;
        let blame = Blame::new(self.program, self.kernels);
        if let Some(only) = only {
            if instances::admits(launch, only, &mut self.budget) {
                self.try_instance(only, &blame);
            }
            return;
        }
        let kept = self.budget.left / SHARE;
        self.shares = SHARE;
        let doubted = open.iter().filter_map(|&(kernel, check)| match &self.kernels[kernel].checks[check].verdict {
            Verdict::Unknown(reason) => Some((self.kernels[kernel].spec, reason.suspect.as_deref()?)),
            _ => None,
        });
        let mut instances = Instances::new(launch, doubted, &mut self.budget, options);
        for _ in 0..MOST_RUNS {
            let Some(instance) = instances.next(&mut self.budget) else { break };
            self.try_instance(&instance, &blame);
            if self.budget.left < kept || open.iter().all(|at| self.found.contains_key(at)) {
                break;
            }
        }
        self.simplify();
    }

    fn run(&mut self, instance: &Instance) -> Run {
        let given = self.budget.left / self.shares;
        let share = &mut Budget { left: given, cancel: self.budget.cancel };
        let mut greedy = Vec::new();
        if execute::can_take_over(self.program) {
            let (half, schedule) =
                (&mut Budget { left: given / 2, ..*share }, Schedule { steals: true, ..Schedule::default() });
            greedy = execute::run_with(schedule, self.program, instance, half, None).violations;
            share.left -= given / 2 - half.left;
        }
        let mut run = execute::run(self.program, instance, share, None);
        run.violations.extend(greedy);
        self.budget.left -= given - share.left;
        run
    }

    fn try_instance(&mut self, instance: &Instance, blame: &Blame) {
        let Run { violations, exact, .. } = self.run(instance);
        for violation in violations {
            let at = blame.check_of(&violation, |at| self.found.contains_key(&at));
            if let Some(Entry::Vacant(entry)) = at.map(|at| self.found.entry(at)) {
                entry.insert(Found { instance: instance.clone(), violation, exact });
            }
        }
    }

    /// Spends what is left on smaller instances with the same violations.
    fn simplify(&mut self) {
        let (launch, mut runs) = (&self.program.launch, 0..MOST_SIMPLER_RUNS);
        for at in self.found.keys().copied().collect::<Vec<_>>() {
            let mut change = 0;
            while let Some(simpler) =
                instances::simpler(launch, &self.found[&at].instance, &mut change, &mut self.budget)
            {
                let (Some(_), run) = (runs.next(), self.run(&simpler)) else { return };
                let key = |it: &Violation| (it.rule, it.statement, it.of);
                let same = run.violations.into_iter().find(|it| key(it) == key(&self.found[&at].violation));
                match same {
                    Some(violation) => {
                        _ = self.found.insert(at, Found { instance: simpler, violation, exact: run.exact })
                    }
                    None => change += 1,
                }
            }
        }
    }

    fn verdicts(self) -> Vec<(Position, Verdict)> {
        let verdicts = self.found.into_iter().map(|((kernel, check), found)| {
            let (flattened, own) = (&self.kernels[kernel], &self.kernels[kernel].checks[check]);
            let counterexample =
                finding::counterexample(self.program, self.kernels[0].spec, flattened, own.subject, found);
            let verdict = match own.verdict {
                Verdict::Proved(_) => Verdict::Unknown(Reason::internal(&format!(
                    "this was proved, but in a run of the program {}",
                    counterexample.fault.message
                ))),
                _ => Verdict::Refuted(counterexample.into()),
            };
            ((kernel, check), verdict)
        });
        verdicts.collect()
    }
}
