//! The steps of the launch and of pipelines.

use super::arrays::positions;
use super::sharing::Effects;
use super::values::{Datum, Known, all_known};
use super::{Counter, End, Going, Machine};
use gridproof_model::spec::program::{Pipeline, RefId, Statement};
use gridproof_model::spec::{Axis, Point, Target};

impl<'p> Machine<'p> {
    /// With `tested`, it runs only if the conditions around the launch hold.
    pub(super) fn launch(&mut self, steals: bool, tested: bool) -> Going {
        let (program, launch) = (self.program, &self.program.launch);
        self.measure_tables()?;
        if tested {
            self.meet_conditions()?;
        }
        let (grid, cluster) = (self.axes(&launch.grid)?, self.axes(&launch.cluster)?);
        (0..program.refs.len()).try_for_each(|n| self.bear(RefId(n)))?;
        (0..program.refs.len()).for_each(|n| self.shade_birth(RefId(n)));
        let mut axes = launch.grid.iter().zip(&grid).chain(launch.cluster.iter().zip(&cluster));
        self.has_rivals = axes.any(|(axis, &size)| size > 1 && (axis.parallel || launch.target != Target::Tpu));
        let written = Effects::of([&program.body, &[]]).written;
        let mut feeds =
            program.operands.iter().map(|blocked| self.feed(blocked, &[], false)).collect::<Going<Vec<_>>>()?;
        self.thefts.of = steals.then(|| grid.clone());
        for step in positions(&grid) {
            self.spend(4 + step.len())?;
            for cluster in positions(&cluster) {
                self.begin(Point { step: step.clone(), cluster, ..Point::default() })?;
                feeds.iter_mut().try_for_each(|feed| self.fetch(feed, &step, &written))?;
                self.block(&program.body)?;
            }
            if steals {
                // Which steps it left to others depends on when it stopped asking.
                return Err(End::Unfollowed);
            }
        }
        feeds.iter().try_for_each(|feed| self.leave_block(feed).map(drop))?;
        self.judge_results()
    }

    pub(super) fn meet_conditions(&mut self) -> Going {
        let (frame, mut end) = (self.frame(false), Ok(()));
        for condition in &self.program.conditions {
            match condition.test.map(|test| self.evaluate(test, frame)).transpose()?.and_then(|test| test.defined()) {
                Some(0) => return Err(End::NotLaunched),
                Some(_) => {}
                None => end = Err(End::Unfollowed),
            }
        }
        end
    }

    pub(super) fn axes(&mut self, axes: &[Axis]) -> Going<Vec<i128>> {
        let frame = self.frame(false);
        axes.iter().map(|axis| self.evaluate(axis.size, frame)?.known.ok_or(End::Unfollowed)).collect()
    }

    /// Moves to the next program, and drops what it cannot count on finding in memory.
    fn begin(&mut self, point: Point) -> Going {
        let launch = &self.program.launch;
        let mut axes = launch.grid.iter().zip(&point.step).zip(&self.point.step);
        let may_change_core = axes.any(|((axis, now), before)| axis.parallel && now != before);
        (self.point, self.statement) = (point.into(), None);
        self.shade_step(may_change_core)?;
        let mut changed = std::mem::take(&mut self.memory.recent);
        self.spend(changed.len())?;
        changed.sort_unstable();
        changed.dedup();
        if launch.target != Target::Tpu || may_change_core {
            self.abandon_copies()?;
        }
        if launch.target != Target::Tpu {
            changed.into_iter().try_for_each(|of| self.bear(of))?;
        } else if may_change_core {
            changed.into_iter().for_each(|of| self.memory.fill(of, Datum::UNFOLLOWED));
        } else {
            self.memory.recent = changed;
        }
        Ok(())
    }

    pub(super) fn pipeline(&mut self, statement: &'p Statement, pipeline: &'p Pipeline) -> Going {
        if pipeline.inlined && self.shadow.is_some() {
            return Ok(());
        }
        let grid = pipeline.grid.iter().map(|&size| self.decisive(size)).collect::<Going<Vec<Known>>>()?;
        let effects = self.effects(statement)?;
        let feeds = pipeline.operands.iter().map(|blocked| self.feed(blocked, &effects.written, pipeline.inlined));
        let mut feeds = feeds.collect::<Going<Vec<_>>>()?;
        let Some(grid) = all_known(&grid) else { return self.skip(statement, &[]) };
        let outer = self.counters.len();
        let counter = |&id| Counter { statement: statement.id, variable: Some(id), value: 0 };
        self.counters.extend(pipeline.counters.iter().map(counter));
        for step in positions(&grid) {
            self.spend(4 + step.len())?;
            for (axis, (&id, &value)) in pipeline.counters.iter().zip(&step).enumerate() {
                self.set_counter(outer + axis, id, value);
            }
            self.statement = Some(statement.id);
            feeds.iter_mut().try_for_each(|feed| self.fetch(feed, &step, &effects.written))?;
            self.block(&pipeline.body)?;
        }
        feeds.iter().try_for_each(|feed| self.leave_block(feed).map(drop))?;
        self.counters.truncate(outer);
        Ok(())
    }
}
