//! The runs that together stand for one instance, however its steps are shared out.
//!
//! - The cores of a TPU share the parallel indices in no promised way. If each index is sound on a core of its own,
//!   whatever came before it, so is every sharing. A fault is claimed only for an even split.
//! - A GPU's clusters meet only in global memory. So one step of each *kind* is run in full, where steps are of a kind if
//!   all that steers them has the same values. A *survey* runs just the global accesses of every step, and any that it
//!   finds in each other's way are run in full too.
//! - A run that reads only a few entries of a large table is made once for each choice of those.
//! - A cluster that takes over work is run once for each number of steps that it can take.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::overlaps::Places;
use super::{Excuses, Judgement, OpKind, Plan, TOO_LONG, Trace, judge_excusing};
use crate::eval::product;
use crate::execute::choices::Choices;
use crate::execute::record::{self, Layout, Recording, Script, Slice};
use crate::{Budget, Unfinished, World, admits};
use gridproof_model::spec::graph::TableId;
use gridproof_model::spec::program::RefId;
use gridproof_model::spec::{Instance, Program, RuleId, Target};

/// Faults are looked for with up to so many steps taken over.
const MOST_STOLEN: usize = 5;
const MOST_CHOICES: i128 = 1 << 13;
const FEW_MEETINGS: usize = 8;

type Step = Vec<i128>;

pub struct Examiner<'p> {
    program: &'p Program,
    script: Script,
    has_peers: bool,
    pub excuses: Excuses,
    /// The refs whose accesses are not known to be in bounds.
    pub unbounded: Vec<RefId>,
}

/// An instance, or with less in it all the instances that have that much in common.
#[derive(Clone, Copy, Default)]
pub struct Case<'a> {
    pub instance: Option<&'a Instance>,
    /// If set, only these of its tables are used.
    pub tables: Option<&'a [bool]>,
    /// Each run is then made for every value of the other tables' entries that steer it.
    pub tries_entries: bool,
}

impl<'a> Case<'a> {
    pub fn of(instance: &'a Instance) -> Self {
        Case { instance: Some(instance), ..Case::default() }
    }
}

impl<'p> Examiner<'p> {
    /// Whether a kernel has anything that a rule is about.
    pub fn concerns(program: &Program, rule: RuleId) -> bool {
        record::concerns(program, rule)
    }

    pub fn new(program: &'p Program) -> Self {
        Examiner {
            has_peers: record::concerns(program, RuleId::DeviceBounds),
            program,
            script: Script::new(program),
            excuses: Excuses::default(),
            unbounded: vec![],
        }
    }

    /// Whether a stray index into a ref could break an order rule unseen.
    pub fn relies_on_bounds_of(&self, of: RefId) -> bool {
        self.script.watched[of.0] || !self.program[of].holds_data()
    }

    /// Whether the program itself leaves a rule open, whatever its threads do.
    pub fn doubts(&self, rule: RuleId) -> bool {
        self.script.doubts.iter().any(|doubt| doubt.0.is_none_or(|own| own == rule))
    }

    /// The tables that a trace may read.
    pub fn tables(&self) -> Vec<TableId> {
        self.script.whole.tables(self.program)
    }

    /// Whether every device may be given this instance.
    pub fn admits(&self, instance: &Instance, budget: &mut Budget) -> bool {
        let launch = &self.program.launch;
        let cost = 64 + launch.graph.size() + instance.tables.iter().map(|table| table.len() / 8).sum::<usize>();
        crate::execute::positions(&self.program.mesh()).all(|device| {
            let own = record::on_device(self.program, instance, &device);
            budget.spend(cost as u64).is_ok() && admits(&World::new(launch, &own), budget) == Ok(Ok(()))
        })
    }

    /// Its findings are sure only if the case is a whole instance that is admitted.
    pub fn examine(&self, case: Case, budget: &mut Budget) -> Judgement {
        let choices = case.tries_entries.then(|| self.choices());
        let plan = Plan {
            choices: choices.as_ref(),
            instance: case.instance,
            tables: case.tables,
            unbounded: &self.unbounded,
            ..Plan::default()
        };
        let sizes = self.program.launch.grid.iter().chain(&self.program.launch.cluster).map(|axis| axis.size);
        // Each run would have a grid of its own.
        let is_dynamic = self.program.launch.tables_in(sizes).any(|id| case.tables.is_none_or(|given| !given[id.0]));
        let plan = Plan { choices: plan.choices.filter(|_| !is_dynamic), ..plan };
        match self.program.launch.target {
            Target::Tpu => self.on_a_tpu(plan, budget),
            _ => self.on_a_gpu(plan, budget),
        }
    }

    /// Assumptions are left out, so there are more choices than instances.
    fn choices(&self) -> Choices {
        let (program, launch) = (self.program, &self.program.launch);
        let ranges = launch.tables.iter().enumerate().map(|(n, table)| {
            let differs = !program.devices.is_empty() && program.per_device.contains(&table.name);
            (table.is_free() && !differs && self.script.steering_tables.contains(&TableId(n))).then_some(())?;
            let range = launch.graph.constant(table.min?)?..=launch.graph.constant(table.max?)?;
            (!range.is_empty()).then_some(range)
        });
        Choices::new(ranges.collect())
    }

    fn run(&self, plan: Plan, budget: &mut Budget) -> (Judgement, Layout) {
        let Some(choices) = plan.choices else { return self.run_once(plan, budget) };
        let mut all = Judgement::default();
        loop {
            let (mut own, layout) = self.run_once(plan, budget);
            own.suspect = if own.findings.is_empty() { vec![] } else { choices.chosen() };
            own.soften("it depends on the assumptions whether this can happen");
            all.add(own);
            if choices.left() > MOST_CHOICES || self.is_lost(&all) {
                all.doubt_all("the entries that steer it have too many values to run them all");
                choices.forget();
                return (all, layout);
            } else if !choices.advance() {
                return (all, layout);
            }
        }
    }

    /// A trace that is cut short may still show a fault, so some work is kept for judging it.
    fn run_once(&self, plan: Plan, budget: &mut Budget) -> (Judgement, Layout) {
        let kept = budget.left / 3;
        budget.left -= kept;
        let Recording { trace, layout, .. } =
            Recording::of(self.program, &self.script, &self.script.whole, plan, budget);
        budget.left += kept;
        (judge_excusing(self.program, &trace, &self.excuses, budget), layout)
    }

    fn on_a_tpu(&self, plan: Plan, budget: &mut Budget) -> Judgement {
        let program = self.program;
        let names_cores = program.statements().any(record::names_a_core);
        let may_share = program.launch.grid.iter().any(|axis| axis.parallel) || names_cores;
        if program.cores.is_some() || !may_share || !program.core_axes.is_empty() || program.sparse_core {
            return self.on_cores(Plan { cores: program.cores.unwrap_or(1), ..plan }, budget);
        }
        let kept = budget.left / 2;
        budget.left -= kept;
        let mut one = self.on_cores(plan, budget);
        budget.left += kept;
        let mut two = self.on_cores(Plan { cores: 2, ..plan }, budget);
        let both: Vec<_> = one.findings.extract_if(.., |finding| two.finding(finding.rule).is_some()).collect();
        one.soften("no `device` says how many cores there are, and on one");
        two.soften("no `device` says how many cores there are, and on two");
        one.add(two);
        Judgement { findings: both, ..one }
    }

    fn on_cores(&self, plan: Plan, budget: &mut Budget) -> Judgement {
        let kept = if plan.cores > 1 { budget.left / 2 } else { 0 };
        budget.left -= kept;
        let (mut judgement, layout) = self.run(plan, budget);
        budget.left += kept;
        judgement.findings.iter_mut().for_each(|finding| finding.cores = product(&layout.cores));
        if plan.cores > 1 && layout.shares > plan.cores && self.script.is_linked {
            judgement.doubt_all("it is not known which core takes each step, and cores or devices wait for each other");
        } else if plan.cores > 1 && layout.shares > plan.cores && !self.is_lost(&judgement) {
            let mut apart = self.run(Plan { apart: true, ..plan }, budget).0;
            apart.soften("a core may start or stop at any index of the parallel axes, and if it does");
            judgement.add(apart);
        }
        judgement
    }

    /// Whether further runs could prove nothing, and are not needed to refute.
    fn is_lost(&self, judgement: &Judgement) -> bool {
        RuleId::ORDER.into_iter().all(|rule| !judgement.holds(rule) || rule == RuleId::DeviceBounds && !self.has_peers)
    }

    fn on_a_gpu(&self, plan: Plan, budget: &mut Budget) -> Judgement {
        if self.script.is_linked {
            let mut judgement = self.run(plan, budget).0;
            if self.script.steals {
                judgement.doubt_all("blocks that wait for each other also take over each other's steps");
            }
            return judgement;
        }
        let first = [vec![0; self.program.launch.grid.len()]];
        let (mut judgement, layout) = self.run(Plan { steps: Some(&first), ..plan }, budget);
        let steps = product(&layout.grid);
        for steals in (1..=MOST_STOLEN).filter(|&steals| self.script.steals && (steals as i128) < steps) {
            if judgement.findings.is_empty() {
                judgement.add(self.run(Plan { steps: Some(&first), steals, ..plan }, budget).0);
            }
        }
        if steps > 1 && !judgement.findings.is_empty() {
            judgement.doubt_all("only the first step was run, since it breaks another rule");
        } else if steps > 1 && self.survey(plan, &layout.grid, &mut judgement, budget).is_err() {
            judgement.doubt_all(TOO_LONG);
        }
        if steps > 1 && self.script.steals && !self.is_lost(&judgement) {
            self.steal_any(Plan { steps: Some(&first), steals_any: true, ..plan }, steps, &mut judgement, budget);
        }
        judgement
    }

    /// Runs only a slice of some steps, and also returns those. What it cannot follow is doubted.
    fn skim(
        &self,
        slice: &Slice,
        plan: Plan,
        judgement: &mut Judgement,
        budget: &mut Budget,
    ) -> (Recording, Vec<Step>) {
        let kept = budget.left / 3;
        budget.left -= kept;
        let recording = Recording::of(self.program, &self.script, slice, plan, budget);
        budget.left += kept;
        let Trace { threads, doubts, .. } = &recording.trace;
        for op in threads.iter().flat_map(|thread| &thread.ops) {
            if let OpKind::Unknown(reason) = &op.kind {
                judgement.doubt_all(reason);
            }
        }
        doubts.iter().filter_map(|it| Some((it.0?, &it.1))).for_each(|(rule, reason)| judgement.doubt(rule, reason));
        let steps = threads.iter().dedup_by(|a, b| a.team == b.team).map(|thread| thread.who.core.clone()).collect();
        (recording, steps)
    }

    /// One step of each kind.
    fn kinds(
        &self,
        plan: Plan,
        grid: &[i128],
        judgement: &mut Judgement,
        budget: &mut Budget,
    ) -> Result<Vec<Step>, Unfinished> {
        let sizes = (0..grid.len()).map(|axis| if self.script.steering_axes.contains(&axis) { grid[axis] } else { 1 });
        let sizes = sizes.collect_vec();
        budget.spend(u64::try_from(product(&sizes).saturating_mul(16)).unwrap_or(u64::MAX))?;
        let steps = crate::execute::positions(&sizes).collect_vec();
        if plan.choices.is_some() {
            return Ok(steps);
        }
        let (recording, steps) =
            self.skim(&self.script.probing, Plan { steps: Some(&steps), ..plan }, judgement, budget);
        let marks = |team: usize| recording.marks.get(team).map_or(&[][..], Vec::as_slice);
        Ok(steps.into_iter().enumerate().unique_by(|it| marks(it.0)).map(|it| it.1).collect())
    }

    fn survey(
        &self,
        plan: Plan,
        grid: &[i128],
        judgement: &mut Judgement,
        budget: &mut Budget,
    ) -> Result<(), Unfinished> {
        let kinds = self.kinds(plan, grid, judgement, budget)?.into_iter().map(|step| vec![step]);
        let mut meetings = Vec::new();
        if self.script.survey.roles.iter().any(|role| role.is_wanted) {
            let (recording, steps) = self.skim(&self.script.survey, Plan { choices: None, ..plan }, judgement, budget);
            let named = |pair: [usize; 2]| pair.into_iter().dedup().map(|team| steps[team].clone()).collect_vec();
            meetings.extend(self.meetings(&recording.trace, budget)?.into_iter().map(named));
        }
        if self.script.steals && !meetings.is_empty() {
            judgement.doubt(RuleId::BufferRace, "a step that is taken over uses the same global memory more than once");
        }
        let (alone, together): (Vec<_>, Vec<_>) = meetings.into_iter().partition(|steps| steps.len() == 1);
        let is_the_first = |steps: &[Step]| steps.iter().flatten().all(|&index| index == 0);
        for (at, steps) in together.into_iter().chain(kinds).chain(alone).unique().enumerate() {
            // Nothing orders two clusters, so the pairs that are left could only show the same again.
            if is_the_first(&steps) || (steps.len() > 1 && at >= FEW_MEETINGS && !judgement.holds(RuleId::BufferRace)) {
                continue;
            }
            judgement.add(self.run(Plan { steps: Some(&steps), ..plan }, budget).0);
            budget.spend(1)?;
            if (plan.choices.is_some() || !judgement.findings.is_empty()) && self.is_lost(judgement) {
                break;
            }
        }
        Ok(())
    }

    /// The teams of a survey that touch one place, where one of them writes. A team may meet itself.
    fn meetings(&self, trace: &Trace, budget: &mut Budget) -> Result<Vec<[usize; 2]>, Unfinished> {
        let (mut places, mut users) = (Places::default(), Vec::<Vec<_>>::new());
        for thread in &trace.threads {
            for access in thread.ops.iter().flat_map(|op| op.accesses()) {
                let place = places.number(trace, access);
                users.resize(users.len().max(place + 1), vec![]);
                users[place].push((thread.team, access));
            }
        }
        let mut meetings = FxHashSet::default();
        for (place, neighbours) in places.neighbours(budget)?.into_iter().enumerate() {
            for (other, _) in neighbours.into_iter().filter(|it| it.0 >= place) {
                let (own, others) = (&users[place], &users[other]);
                if own.iter().chain(others).all(|it| it.1.atomic) {
                    continue;
                }
                budget.spend((own.len() * others.len()) as u64)?;
                for (&(team, a), &(rival, b)) in own.iter().cartesian_product(others) {
                    let is_excused = team != rival
                        && a.writes
                        && b.writes
                        && self.excuses.parallel_races.contains(&trace.allocations[a.allocation].of);
                    if !std::ptr::eq(a, b) && (a.writes || b.writes) && !(a.atomic && b.atomic) && !is_excused {
                        meetings.insert([team.min(rival), team.max(rival)]);
                    }
                }
            }
        }
        Ok(meetings.into_iter().sorted().collect())
    }

    fn steal_any(&self, plan: Plan, steps: i128, judgement: &mut Judgement, budget: &mut Budget) {
        if !self.script.keeps_to_its_step {
            judgement
                .doubt(RuleId::BufferRace, "it is not followed which global memory a step uses once it is taken over");
        }
        for steals in 1..steps {
            let before = budget.left;
            let mut own = self.run(Plan { steals: steals as usize, ..plan }, budget).0;
            own.soften(&format!("if a block takes over {steals} steps"));
            judgement.add(own);
            // No later run is shorter.
            let least = i128::from(before - budget.left).saturating_mul(steps - 1 - steals);
            if least > budget.left.into() {
                let reason = format!(
                    "a block may take over any number of the {steps} steps, and running each number takes more than the budget"
                );
                return judgement.doubt_all(&reason);
            } else if self.is_lost(judgement) {
                return;
            }
        }
    }
}
