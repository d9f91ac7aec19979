//! Which device, core or cluster runs each step.

use std::collections::BTreeMap;

use super::blocks::Supplier;
use super::ledger::Ledger;
use super::slice::Slice;
use super::{Going, Plan, Recorder, Script, Stop};
use crate::Budget;
use crate::eval::product;
use crate::execute::arrays::positions;
use crate::execute::copies::Traffic;
use crate::execute::expressions::Inputs;
use crate::execute::sharing::Effects;
use crate::execute::{End, Machine, Schedule};
use crate::order::{OpKind, TOO_LONG, Trace, Who};
use gridproof_model::spec::program::{Memory, Owner, RefId};
use gridproof_model::spec::{Instance, Point, Program, Target};

const THREAD_COST: usize = 64;

/// The sizes of a launch.
#[derive(Clone, Default)]
pub struct Layout {
    pub grid: Vec<i128>,
    pub cluster: Vec<i128>,
    pub mesh: Vec<i128>,
    /// Of a TPU's cores, on each of their axes.
    pub cores: Vec<i128>,
    /// How many indices the parallel axes have, unless each is a core of its own.
    pub shares: i128,
}

pub struct Recording {
    pub trace: Trace,
    pub layout: Layout,
    /// For each team: the values of the probes.
    pub marks: Vec<Vec<Option<i32>>>,
}

impl Recording {
    pub fn of(program: &Program, script: &Script, slice: &Slice, plan: Plan, budget: &mut Budget) -> Self {
        let (mut ledger, mut layout, mesh) = (Ledger::default(), Layout::default(), program.mesh());
        (ledger.trace.doubts, ledger.trace.only_proves) = (script.doubts.clone(), script.may_spin);
        for device in positions(&mesh) {
            let instance = plan.instance.map(|instance| on_device(program, instance, &device));
            let mut inputs = Inputs::on_device(program, instance.as_ref(), plan.tables, &device);
            inputs.choices = plan.choices;
            let mut team = Budget { left: budget.left, cancel: budget.cancel };
            let machine = team
                .spend(inputs.size() as u64 / 4)
                .ok()
                .and_then(|()| Machine::new(program, inputs, Schedule::default(), &team, None).ok());
            let Some(machine) = machine else {
                budget.left = 0;
                ledger.trace.only_proves = true;
                ledger.doubt(None, || TOO_LONG.into());
                break;
            };
            let count = program.refs.len();
            let mut recorder = Recorder {
                machine,
                program,
                script,
                slice,
                plan,
                layout: Layout { mesh: mesh.clone(), ..Layout::default() },
                ledger: &mut ledger,
                who: Who { device, ..Who::default() },
                thread: 0,
                lane: 0,
                moment: Default::default(),
                births: vec![(0, 0); count],
                allocations: vec![None; count],
                frames: vec![None; count],
                unsure: vec![],
                before_overlap: 0,
                dead: vec![],
                unfenced: Default::default(),
                thefts: Default::default(),
            };
            if let Err(stop) = recorder.launch() {
                // It stands for all the threads that are missing.
                recorder.who.core = vec![-1];
                recorder.open(recorder.ledger.trace.threads.last().map_or(0, |last| last.team));
                recorder.close(Err(stop));
            }
            (budget.left, layout) = (recorder.machine.budget.left, recorder.layout);
        }
        ledger.settle(program);
        Recording { trace: ledger.trace, layout, marks: ledger.marks }
    }
}

/// The same instance, with one device's coordinates.
pub fn on_device(program: &Program, instance: &Instance, device: &[i128]) -> Instance {
    let mut instance = instance.clone();
    program.devices.iter().zip(device).for_each(|(id, &at)| instance.params[id.0] = at);
    instance
}

impl<'p> Recorder<'p> {
    fn launch(&mut self) -> Going {
        let launch = &self.program.launch;
        self.machine.measure_tables()?;
        match self.machine.meet_conditions() {
            Err(End::NotLaunched) => return Ok(()),
            Err(End::Unfollowed) => self.ledger.trace.only_proves = true,
            other => other?,
        }
        let mut sizes = |axes| match self.machine.axes(axes) {
            Err(End::Unfollowed) => Err(Stop::Unknown("the size of the grid is not followed".into())),
            other => Ok(other?.into_iter().map(|size| size.max(0)).collect::<Vec<_>>()),
        };
        (self.layout.grid, self.layout.cluster) = (sizes(&launch.grid)?, sizes(&launch.cluster)?);
        let written = Effects::of([&self.program.body, &[]]).written;
        if launch.target == Target::Tpu { self.launch_cores(&written) } else { self.launch_clusters(&written) }
    }

    fn new_team(&self) -> usize {
        self.ledger.trace.threads.last().filter(|_| !self.script.is_linked).map_or(0, |last| last.team + 1)
    }

    fn launch_clusters(&mut self, written: &[RefId]) -> Going {
        let Layout { grid, cluster, .. } = self.layout.clone();
        let stolen = 1..=self.plan.steals;
        let all = positions(&grid).enumerate().filter(|(at, _)| !stolen.contains(at)).map(|it| it.1);
        let steps: Box<dyn Iterator<Item = Vec<i128>>> = match self.plan.steps {
            Some(steps) => Box::new(steps.iter().filter(|step| crate::eval::inside(step, &grid)).cloned()),
            None => Box::new(all),
        };
        for step in steps {
            let team = self.new_team();
            for block in positions(&cluster) {
                (self.who.core, self.who.block) = (step.clone(), block);
                self.run_root(team, std::slice::from_ref(&step), written, false)?;
            }
            self.plan.steals = 0;
        }
        Ok(())
    }

    fn launch_cores(&mut self, written: &[RefId]) -> Going {
        let (program, grid) = (self.program, self.layout.grid.clone());
        let parallel: Vec<usize> = (0..grid.len()).filter(|&axis| program.launch.grid[axis].parallel).collect();
        let own_axes = if program.core_axes.is_empty() && program.sparse_core { &parallel } else { &program.core_axes };
        let pick = |of: &[i128], axes: &[usize]| axes.iter().map(|&axis| of[axis]).collect::<Vec<_>>();
        let cores = program.cores.unwrap_or(self.plan.cores).max(1);
        (self.layout.cores, self.layout.shares) = match own_axes[..] {
            [] => (vec![cores], product(&pick(&grid, &parallel))),
            _ => (pick(&grid, own_axes), 1),
        };
        let (mut shares, mut latest) = (BTreeMap::<Vec<i128>, Vec<Vec<i128>>>::new(), -1);
        // A step costs more than this, so there is no work to run those that are left out.
        let listed = (self.machine.budget.left / 32) as usize;
        let mut steps = positions(&grid);
        for (number, step) in steps.by_ref().take(listed).enumerate() {
            let share = parallel.iter().fold(0, |flat, &axis| flat * grid[axis] + step[axis]);
            let core = match shares.last_key_value() {
                _ if !own_axes.is_empty() => pick(&step, own_axes),
                Some((core, _)) if self.plan.apart && share == latest => core.clone(),
                _ if self.plan.apart => vec![number as i128],
                _ => vec![share.saturating_mul(cores.min(self.layout.shares)) / self.layout.shares],
            };
            latest = share;
            shares.entry(core).or_default().push(step);
        }
        let is_short = steps.next().is_some();
        for (number, (core, steps)) in shares.into_iter().enumerate() {
            self.who.core = if self.plan.apart { vec![number as i128] } else { core };
            self.run_root(self.new_team(), &steps, written, is_short)?;
        }
        if is_short { Err(Stop::OutOfBudget) } else { Ok(()) }
    }

    fn open(&mut self, team: usize) {
        (self.thread, self.lane) = self.ledger.add_thread(&self.who, None, team);
        self.machine.statement = None;
        self.push(OpKind::Enter);
    }

    /// One core, or one block. With `is_short`, it has more steps than these.
    fn run_root(&mut self, team: usize, steps: &[Vec<i128>], written: &[RefId], is_short: bool) -> Going {
        self.machine.spend(THREAD_COST + self.program.refs.len())?;
        self.machine.point =
            Point { step: steps[0].clone(), cluster: self.who.block.clone(), ..Point::default() }.into();
        self.machine.counters.clear();
        self.open(team);
        let followed = (self.machine.sharing.followed.clone(), self.machine.sharing.tallied.clone());
        let outcome =
            self.run_steps(steps, written).and_then(|()| if is_short { Err(Stop::OutOfBudget) } else { self.leave() });
        self.close(outcome);
        (self.machine.sharing.followed, self.machine.sharing.tallied) = followed;
        Ok(())
    }

    fn run_steps(&mut self, steps: &[Vec<i128>], written: &[RefId]) -> Going {
        let program = self.program;
        (self.machine.traffic, self.before_overlap) = (Traffic::default(), 0);
        self.births.fill((0, 0));
        self.allocations.fill(None);
        self.dead.clear();
        self.unfenced.clear();
        (0..program.refs.len()).filter(|&of| self.slice.valued[of]).try_for_each(|of| self.machine.bear(RefId(of)))?;
        let suppliers = program.operands.iter().map(|blocked| self.supplier(blocked, &[], false));
        let mut suppliers: Vec<Supplier> = suppliers.filter_map(Result::transpose).collect::<Going<_>>()?;
        if self.plan.apart {
            written.iter().for_each(|&of| self.machine.memory.spoil(of));
        }
        for step in steps {
            self.machine.spend(16 + step.len())?;
            let known = if self.plan.steals_any { vec![] } else { step.clone() };
            self.machine.point = Point { step: known, cluster: self.who.block.clone(), ..Point::default() }.into();
            self.machine.statement = None;
            self.machine.memory.recent.clear();
            suppliers.iter_mut().try_for_each(|supplier| self.supply(supplier, step, written).map(drop))?;
            self.block(&program.body)?;
        }
        Ok(())
    }

    /// Ends the refs that last as long as the kernel.
    fn leave(&mut self) -> Going {
        let (program, script) = (self.program, self.script);
        let lasts = |&of: &RefId| {
            let own = &program[of];
            let is_own = !script.scoped[of.0] && !script.in_a_pipeline[of.0] && own.owner != Owner::Thread;
            is_own && (!own.holds_data() || (self.slice.watched[of.0] && own.memory != Memory::Global))
        };
        let refs: Vec<RefId> = (0..program.refs.len()).map(RefId).filter(lasts).collect();
        self.machine.statement = None;
        self.end(&refs)
    }
}
