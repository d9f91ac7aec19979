//! Runs statements in order, and skips the blocks that may or may not run.

use std::rc::Rc;

use super::accesses::Touch;
use super::sharing::Effects;
use super::values::Datum;
use super::{Cause, Counter, End, Going, Machine};
use gridproof_model::deep;
use gridproof_model::spec::RuleId;
use gridproof_model::spec::graph::{Expr, LocalId};
use gridproof_model::spec::program::{Action, Amount, For, Statement};

const STATEMENT_COST: usize = 4;

impl<'p> Machine<'p> {
    pub(super) fn block(&mut self, block: &'p [Statement]) -> Going {
        self.spend(1)?;
        block.iter().try_for_each(|statement| {
            if self.passes_over(statement) {
                return self.spend(1);
            }
            self.spend(STATEMENT_COST)?;
            self.statement = Some(statement.id);
            self.foreshadow(statement)?;
            deep(|| self.act(statement))
        })
    }

    pub(super) fn act(&mut self, statement: &'p Statement) -> Going {
        match &statement.action {
            Action::Assign(pairs) => {
                let values = pairs.iter().map(|&(_, value)| self.datum(value)).collect::<Going<Vec<_>>>()?;
                self.spend(values.len())?;
                pairs.iter().zip(values).for_each(|((id, _), value)| self.variables[id.0] = value);
            }
            Action::Define { into, shape, from } => self.variables[into.0] = self.define(statement.id, shape, from)?,
            Action::Havoc { into, of, .. } => {
                of.iter().try_for_each(|&value| self.datum(value).map(drop))?;
                self.variables[into.0] = Datum::UNFOLLOWED;
            }
            Action::If { test, then, otherwise, carries } => match self.decisive(*test)? {
                Some(truth) => self.block(if truth != 0 { then } else { otherwise })?,
                None => self.skip(statement, carries)?,
            },
            Action::For(For { counter, start, stop, step, carries, .. }) => {
                match (self.decisive(*start)?, self.decisive(*stop)?) {
                    (Some(start), Some(stop)) => self.repeat(statement, *counter, start..stop, *step)?,
                    _ => self.skip(statement, carries)?,
                }
            }
            Action::While { head, test, body, .. } => self.repeat_while(statement, head, *test, body)?,
            Action::Fork { index, count, .. } => match self.decisive(*count)? {
                Some(count) => self.repeat(statement, *index, 0..count, 1)?,
                None => self.skip(statement, &[])?,
            },
            Action::Scope { refs, body } => {
                refs.iter().try_for_each(|&of| self.bear(of))?;
                refs.iter().for_each(|&of| self.shade_birth(of));
                self.block(body)?;
                refs.iter().try_for_each(|&of| self.replace(of))?;
            }
            Action::Pipeline(pipeline) => self.pipeline(statement, pipeline)?,
            Action::Read(read) => self.read(read)?,
            Action::Write(write) => self.write(write)?,
            Action::Copy(copy) => {
                self.compute_all(copy.peer.exprs())?;
                self.copy(copy)?;
            }
            Action::Product(product) => {
                product.values.iter().try_for_each(|&value| self.datum(value).map(drop))?;
                self.compute_all(product.accumulate)?;
                self.touch(&product.accumulator, Touch { writes: true, ..Touch::default() })?;
                for view in product.views.iter().chain(&product.arrive) {
                    self.touch(view, Touch::default())?;
                }
            }
            Action::Signal { semaphore, amount, peer } => {
                self.compute_all(peer.exprs().chain([*amount]))?;
                self.touch(semaphore, Touch::default())?;
            }
            Action::Wait { semaphore, amount, .. } => {
                match amount {
                    Amount::Count(count) => self.compute_all([*count])?,
                    Amount::BytesOf(view) => {
                        self.place(view)?;
                        self.wait_for_copies(semaphore, Some(view))?;
                    }
                }
                self.touch(semaphore, Touch::default())?;
            }
            Action::Arrive { barrier, .. } | Action::WaitPhase { barrier } => {
                self.touch(barrier, Touch::default())?;
                self.wait_for_copies(barrier, None)?;
            }
            Action::WaitGroup { leaving, .. } => self.compute_all([*leaving])?,
            Action::Commit(_) | Action::Fence(_) => {}
            // What it touches is never followed.
            Action::Opaque { .. } => self.exact = false,
            Action::MultipleOf { value, divisor } => self.promise(*value, (*divisor).into())?,
            Action::Check(test) => match self.integer(*test)?.defined() {
                Some(0) => return Err(End::Stopped),
                Some(_) => {}
                None => return Err(End::Unfollowed),
            },
            Action::Steal { answer, taken, step } => {
                self.touch(answer, Touch::default())?;
                self.steal(*taken, step)?;
            }
        }
        Ok(())
    }

    /// For their table reads.
    fn compute_all(&mut self, exprs: impl IntoIterator<Item = Expr>) -> Going {
        exprs.into_iter().try_for_each(|expr| self.integer(expr).map(drop))
    }

    fn promise(&mut self, expr: Expr, divisor: i128) -> Going {
        // A promise steers nothing by itself, so garbage may pass through it.
        let promised = self.integer(expr)?;
        self.rely_on(promised.marks, None);
        match promised.known {
            Some(value) if value % divisor != 0 => {
                self.report(RuleId::MultipleOf, None, Cause::Promise { expr, by: self.statement, value, divisor });
            }
            known => self.exact &= known.is_some(),
        }
        Ok(())
    }

    fn repeat(&mut self, statement: &'p Statement, counter: LocalId, range: std::ops::Range<i128>, step: i32) -> Going {
        let at = self.counters.len();
        self.counters.push(Counter { statement: statement.id, variable: Some(counter), value: 0 });
        let is_a_fork = matches!(statement.action, Action::Fork { .. });
        let overlaps = is_a_fork || matches!(&statement.action, Action::For(each) if each.independent);
        let mut values = range.step_by(step.max(1) as usize).peekable();
        while let Some(value) = values.next() {
            self.set_counter(at, counter, value);
            if !overlaps {
                self.block(statement.blocks()[0])?;
                continue;
            }
            let outer = self.thefts.thread.len();
            self.thefts.thread.extend(is_a_fork.then_some(value));
            self.enter_thread(value);
            self.block(statement.blocks()[0])?;
            self.leave_thread(values.peek().is_none())?;
            self.thefts.thread.truncate(outer);
        }
        self.counters.pop();
        Ok(())
    }

    fn repeat_while(
        &mut self,
        statement: &Statement,
        head: &'p [Statement],
        test: Expr,
        body: &'p [Statement],
    ) -> Going {
        let at = self.counters.len();
        self.counters.push(Counter { statement: statement.id, variable: None, value: 0 });
        loop {
            self.block(head)?;
            self.statement = Some(statement.id);
            if self.decisive(test)?.ok_or(End::Unfollowed)? == 0 {
                self.counters.pop();
                return Ok(());
            }
            self.block(body)?;
            self.counters[at].value += 1;
        }
    }

    /// Goes on after a statement without knowing whether, or how often, its blocks ran.
    pub(super) fn skip(&mut self, statement: &Statement, carries: &[LocalId]) -> Going {
        self.exact = false;
        if self.effects(statement)?.may_not_end {
            return Err(End::Unfollowed);
        }
        self.blur(statement, carries)
    }

    /// Forgets all that the blocks of a statement may change.
    pub(super) fn blur(&mut self, statement: &Statement, carries: &[LocalId]) -> Going {
        let effects = self.effects(statement)?;
        self.spend(carries.len() + effects.written.len())?;
        carries.iter().for_each(|id| self.variables[id.0] = Datum::UNFOLLOWED);
        effects.written.iter().for_each(|&of| self.memory.spoil(of));
        self.shade_skipped(carries, &effects.written);
        self.lose_track(&effects.written, &effects.used, &effects.copied_to)
    }

    pub(super) fn effects(&mut self, statement: &Statement) -> Going<Rc<Effects>> {
        if let Some(effects) = self.effects.get(&statement.id) {
            return Ok(effects.clone());
        }
        let effects = Rc::new(Effects::of(statement.blocks()));
        self.spend(effects.statements)?;
        self.effects.insert(statement.id, effects.clone());
        Ok(effects)
    }
}
