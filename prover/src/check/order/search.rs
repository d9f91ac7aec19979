//! The runs that prove an order rule, and those that look for a fault.

use std::sync::Arc;

use super::space::Space;
use crate::check::execution::{self, Instances};
use crate::check::{Effort, Options, Reason, Verdict};
use crate::flow::Order;
use crate::prove::Method;
use crate::reference::Budget;
use crate::reference::execute::choices::Entry;
use crate::reference::order::{Case, Examiner, Finding, Judgement, TOO_LONG};
use crate::spec::{Instance, Program, RuleId, Spec};

/// In the executor's units, of which about 30 million take a second.
const WORK_TO_PROVE: u64 = 120 << 20;
const WORK_TO_REFUTE: u64 = 24 << 20;
const WORK_TO_SIMPLIFY: u64 = 12 << 20;
/// Among several instances, each run gets this share of the work that is left.
const SHARE: u64 = 3;
/// Running so many instances is quicker than asking the prover.
const FEW: usize = 64;
const MOST_RUNS: usize = 200;
const MOST_SIMPLER_RUNS: usize = 200;

/// An instance that may lack some tables, and some entries of those.
type Faulty = (Instance, Vec<Entry>);

pub enum Outcome {
    /// With what a run of a whole instance could not settle.
    Open(Option<Reason>),
    Refuted(Instance, Finding),
    Settled(Verdict),
}

pub struct Search<'a> {
    program: &'a Program,
    examiner: &'a Examiner<'a>,
    options: &'a Options,
    pub outcomes: Vec<(RuleId, Outcome)>,
    /// Of whole instances.
    pub runs: usize,
    /// What the prover could not prove.
    pub doubt: Option<String>,
}

impl<'a> Search<'a> {
    pub fn new(
        program: &'a Program,
        examiner: &'a Examiner,
        outcomes: Vec<(RuleId, Outcome)>,
        options: &'a Options,
    ) -> Self {
        Search { program, examiner, options, outcomes, runs: 0, doubt: None }
    }

    fn open(&self) -> Vec<RuleId> {
        self.outcomes.iter().filter(|it| matches!(it.1, Outcome::Open(_))).map(|it| it.0).collect()
    }

    fn budget(&self, work: u64) -> Budget<'a> {
        let left = if self.options.effort == Effort::Full { self.options.budget.of(work) } else { work / 32 };
        Budget { left, cancel: &self.options.cancel }
    }

    pub fn explore(&mut self, by_flow: &dyn Fn() -> Order) {
        if self.open().is_empty() {
            return;
        }
        let budget = &mut self.budget(WORK_TO_PROVE);
        let space = Space::of(self.program, &self.examiner.tables(), budget);
        let may_run = self.program.launch_is_followed();
        let only = space.as_ref().filter(|space| space.is_whole && space.instances.len() == 1 && may_run);
        if let Some(space) = only {
            let Some(judgement) = self.run(&space.instances[0], budget) else { return };
            self.note_doubts(&judgement, |_| true);
            self.prove(self.open().into_iter().filter(|&rule| judgement.holds(rule)), Method::Execution);
            if judgement.findings.is_empty() {
                self.ask(by_flow);
            }
            return;
        }
        if space.as_ref().is_none_or(|space| space.instances.len() > 1) {
            self.prove_by([Case::default()], budget);
        }
        let are_few = space.as_ref().is_some_and(|space| space.instances.len() <= FEW);
        let mut suspect = if are_few { None } else { self.ask(by_flow) };
        let cases = |tries_entries| {
            space.iter().flat_map(move |space| {
                space.instances.iter().map(move |instance| Case {
                    instance: Some(instance),
                    tables: Some(&space.tables),
                    tries_entries,
                })
            })
        };
        let mut faulty = if space.is_some() { self.prove_by(cases(false), budget) } else { vec![] };
        if are_few && faulty.is_empty() {
            suspect = self.ask(by_flow);
        }
        if faulty.is_empty() && space.as_ref().is_some_and(|space| !space.is_whole) {
            faulty = self.prove_by(cases(true), &mut self.budget(WORK_TO_PROVE / 2));
        }
        if may_run && !self.open().is_empty() {
            let work = (self.budget(WORK_TO_PROVE).left - budget.left).max(self.budget(WORK_TO_REFUTE).left);
            self.refute(&faulty, suspect.as_ref(), &mut Budget { left: work, ..*budget });
        }
    }

    /// Gives the prover its turn. Returns where one of its claims seemed to fail.
    fn ask(&mut self, by_flow: &dyn Fn() -> Order) -> Option<(Spec, Instance)> {
        let (open, Order { proved, doubt, suspect }) =
            Some(self.open()).filter(|it| !it.is_empty()).map(|it| (it, by_flow()))?;
        self.prove(proved.into_iter().filter(|rule| open.contains(rule)), Method::Flow);
        self.doubt = doubt;
        suspect
    }

    fn prove(&mut self, rules: impl IntoIterator<Item = RuleId>, method: Method) {
        for rule in rules {
            let own = self.outcomes.iter_mut().filter(|it| it.0 == rule);
            own.for_each(|it| it.1 = Outcome::Settled(Verdict::Proved(method)));
        }
    }

    /// The cases stand for every instance. Returns the first that seems to break each rule.
    fn prove_by<'c>(&mut self, cases: impl IntoIterator<Item = Case<'c>>, budget: &mut Budget) -> Vec<Faulty> {
        let (mut holding, mut unseen, mut faulty) = (self.open(), self.open(), Vec::new());
        let mut patience = 0..MOST_RUNS;
        for case in cases {
            if holding.is_empty() && (unseen.is_empty() || faulty.is_empty() || patience.next().is_none()) {
                break;
            }
            let judgement = self.examiner.examine(case, budget);
            holding.retain(|&rule| judgement.holds(rule));
            let is_new = unseen.extract_if(.., |rule| judgement.finding(*rule).is_some()).count() > 0;
            if is_new || (faulty.is_empty() && !judgement.suspect.is_empty()) {
                faulty.extend(case.instance.map(|instance| (instance.clone(), judgement.suspect.clone())));
            }
            if case.instance.is_some() && !case.tries_entries {
                self.note_doubts(&judgement, |reason| reason == TOO_LONG);
            }
        }
        self.prove(holding, Method::Execution);
        faulty
    }

    fn note_doubts(&mut self, judgement: &Judgement, is_telling: impl Fn(&str) -> bool) {
        for (rule, outcome) in &mut self.outcomes {
            if let (Outcome::Open(known @ None), Some(reason)) =
                (outcome, judgement.reason(*rule).filter(|it| is_telling(it)))
            {
                let wants_work = reason.contains("budget");
                *known = Some(if wants_work {
                    Reason::from(reason).for_want_of_work(self.options.budget)
                } else {
                    reason.into()
                });
            }
        }
    }

    /// Adopts the faults of one instance, if it is admitted.
    fn run(&mut self, instance: &Instance, budget: &mut Budget) -> Option<Judgement> {
        self.examiner.admits(instance, budget).then_some(())?;
        let judgement = self.examiner.examine(Case::of(instance), budget);
        for (rule, outcome) in self.outcomes.iter_mut().filter(|it| matches!(it.1, Outcome::Open(_))) {
            judgement
                .finding(*rule)
                .into_iter()
                .for_each(|found| *outcome = Outcome::Refuted(instance.clone(), found.clone()));
        }
        self.note_doubts(&judgement, |reason| reason != TOO_LONG);
        self.runs += 1;
        Some(judgement)
    }

    fn refute(&mut self, faulty: &[Faulty], suspect: Option<&(Spec, Instance)>, budget: &mut Budget) {
        let launch = &self.program.launch;
        let mut instances =
            Instances::new(launch, suspect.into_iter().map(|(spec, instance)| (spec, instance)), budget, self.options);
        let Some(first) = instances.next(budget) else { return };
        let whole = |(partial, entries): &Faulty| {
            let mut instance = execution::completed(launch, partial, &first, budget)?;
            for &(table, position, value) in entries {
                *Arc::make_mut(&mut instance.tables[table.0]).get_mut(position)? = value;
            }
            Some(instance)
        };
        let mut waiting: Vec<Instance> = faulty.iter().filter_map(whole).collect();
        waiting.push(first);
        waiting.reverse();
        for _ in 0..MOST_RUNS {
            let Some(instance) = waiting.pop().or_else(|| instances.next(budget)).filter(|_| !self.open().is_empty())
            else {
                break;
            };
            let given = if self.runs == 0 { budget.left - budget.left / SHARE } else { budget.left / SHARE };
            let share = &mut Budget { left: given, ..*budget };
            self.run(&instance, share);
            budget.left -= given - share.left;
        }
        let budget = &mut self.budget(WORK_TO_SIMPLIFY);
        (0..self.outcomes.len()).for_each(|at| self.simplify(at, budget));
    }

    fn simplify(&mut self, at: usize, budget: &mut Budget) {
        let mut change = 0;
        for _ in 0..MOST_SIMPLER_RUNS {
            let (rule, Outcome::Refuted(instance, _)) = &self.outcomes[at] else { return };
            let Some(simpler) = execution::simpler(&self.program.launch, instance, &mut change, budget) else { return };
            let case = Case::of(&simpler);
            let judgement = self.examiner.admits(&simpler, budget).then(|| self.examiner.examine(case, budget));
            match judgement.and_then(|it| it.finding(*rule).cloned()) {
                Some(finding) => self.outcomes[at].1 = Outcome::Refuted(simpler, finding),
                None => change += 1,
            }
        }
    }
}
