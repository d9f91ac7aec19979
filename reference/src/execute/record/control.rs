//! Branches, loops, forks and scopes.
//!
//! A block whose guard or trip count is unfollowed is recorded once, as *unsure*. That stands for any number of runs
//! of it, provided that it finds each counter that it uses at zero and leaves it so: it then orders nothing outside.

use std::collections::BTreeSet;

use super::{Going, Recorder, Stop};
use crate::execute::Counter;
use crate::execute::values::{Datum, Int, Known};
use crate::order::OpKind;
use gridproof_model::deep;
use gridproof_model::spec::Target;
use gridproof_model::spec::graph::{Expr, LocalId};
use gridproof_model::spec::program::{Action, For, Memory, RefId, RefKind, Statement};

const STATEMENT_COST: usize = 4;

impl<'p> Recorder<'p> {
    pub(super) fn block(&mut self, block: &'p [Statement]) -> Going {
        self.machine.spend(1 + block.len() / 8)?;
        let mut rest = block;
        while let [statement, later @ ..] = rest {
            rest = later;
            if !self.slice.role(statement).is_wanted {
                continue;
            }
            self.machine.spend(STATEMENT_COST)?;
            self.machine.statement = Some(statement.id);
            if let Action::Scope { refs, body } = &statement.action {
                // The end of a scope does nothing by itself. So a wait right after it comes before any reuse.
                let waits = later.iter().take_while(|it| matches!(it.action, Action::WaitGroup { .. })).count();
                rest = &later[waits..];
                deep(|| self.scope(statement, refs, [body, &later[..waits]]))?;
            } else {
                deep(|| self.statement(statement))?;
            }
        }
        Ok(())
    }

    /// What only a CPU happens to give is not known.
    pub(super) fn known(&mut self, expr: Expr) -> Going<Known> {
        let frame = self.machine.frame(false);
        Ok(self.machine.evaluate(expr, frame)?.defined())
    }

    fn probe(&mut self, statement: &Statement) -> Going {
        for &expr in self.slice.probes.get(&statement.id).into_iter().flatten() {
            let (value, team) = (self.known(expr)?, self.ledger.trace.threads[self.thread].team);
            self.ledger.marks.resize(self.ledger.marks.len().max(team + 1), vec![]);
            self.ledger.marks[team].push(value.map(|value| value as i32));
        }
        Ok(())
    }

    fn statement(&mut self, statement: &'p Statement) -> Going {
        if !matches!(statement.action, Action::While { .. }) {
            self.probe(statement)?;
        }
        match &statement.action {
            Action::If { test, then, otherwise, carries } => match self.known(*test)? {
                Some(truth) => self.block(if truth != 0 { then } else { otherwise }),
                None => [then, otherwise].into_iter().try_for_each(|arm| {
                    self.perhaps(statement, "the condition", |own| own.block(arm))?;
                    Ok(self.machine.blur(statement, carries)?)
                }),
            },
            Action::For(each) => self.repeat(statement, each),
            Action::While { head, test, body, carries } => self.within(statement, None, |own| {
                loop {
                    own.block(head)?;
                    own.machine.statement = Some(statement.id);
                    own.probe(statement)?;
                    match own.known(*test)? {
                        Some(0) => return Ok(()),
                        Some(_) => own.block(body)?,
                        None => {
                            return own.repeat_unsure(statement, carries, |own| {
                                own.block(body).and_then(|()| own.block(head))
                            });
                        }
                    }
                    own.machine.counters.last_mut().into_iter().for_each(|turn| turn.value += 1);
                }
            }),
            Action::Fork { warps, index, count, body } => {
                let count = self.known(*count)?.ok_or_else(|| self.lost("the number of threads"))?;
                self.within(statement, Some(*index), |own| own.fork(statement, *index, (count, *warps), body))
            }
            Action::Pipeline(pipeline) => self.pipeline(statement, pipeline),
            _ => self.operate(statement),
        }
    }

    /// Runs `body` with one more counter around it.
    pub(super) fn within(
        &mut self,
        statement: &Statement,
        variable: Option<LocalId>,
        body: impl FnOnce(&mut Self) -> Going,
    ) -> Going {
        let outer = self.machine.counters.len();
        self.machine.counters.push(Counter { statement: statement.id, variable, value: 0 });
        body(self)?;
        self.machine.counters.truncate(outer);
        Ok(())
    }

    fn repeat(&mut self, statement: &'p Statement, each: &'p For) -> Going {
        let (range, at, outer) =
            (self.known(each.start)?.zip(self.known(each.stop)?), self.machine.counters.len(), self.before_overlap);
        if each.independent {
            self.before_overlap = self.ledger.trace.allocations.len() + 1;
        }
        self.within(statement, Some(each.counter), |own| match range {
            Some((start, stop)) => (start..stop).step_by(each.step.max(1) as usize).try_for_each(|value| {
                own.machine.set_counter(at, each.counter, value);
                own.block(&each.body)
            }),
            // It takes two iterations to overlap.
            None => (0..1 + i128::from(each.independent)).try_for_each(|turn| {
                own.machine.counters[at].value = turn;
                own.machine.variables[each.counter.0] = Datum::UNFOLLOWED;
                own.repeat_unsure(statement, &each.carries, |own| own.block(&each.body))
            }),
        })?;
        self.before_overlap = outer;
        Ok(())
    }

    pub(super) fn repeat_unsure(
        &mut self,
        statement: &Statement,
        carries: &[LocalId],
        body: impl FnOnce(&mut Self) -> Going,
    ) -> Going {
        self.machine.blur(statement, carries)?;
        self.perhaps(statement, "the number of iterations", body)?;
        Ok(self.machine.blur(statement, carries)?)
    }

    /// Records a block as unsure. `what` decides whether it runs.
    pub(super) fn perhaps(
        &mut self,
        statement: &Statement,
        what: &str,
        body: impl FnOnce(&mut Self) -> Going,
    ) -> Going {
        let first = self.ops().len();
        self.unsure.push(vec![]);
        let outcome = body(self);
        let used = self.unsure.pop().unwrap_or_default();
        match outcome {
            Ok(()) if used.iter().all(|&counter| self.ledger.balances[counter] == 0) => return Ok(()),
            Err(Stop::OutOfBudget) => return outcome,
            _ => self.ops().truncate(first),
        }
        self.machine.statement = Some(statement.id);
        Err(self.lost(what))
    }

    /// For an operation that orders more than the block that it is in.
    pub(super) fn insist(&self) -> Going {
        if self.unsure.is_empty() { Ok(()) } else { Err(self.lost("the guard of the operation")) }
    }

    fn fork(
        &mut self,
        statement: &Statement,
        index: LocalId,
        (count, warps): (i128, bool),
        body: &'p [Statement],
    ) -> Going {
        self.insist()?;
        let (parent, depth, dead) = ((self.thread, self.lane), self.machine.counters.len(), self.dead.len());
        let (before, mut after) = (self.unfenced.clone(), BTreeSet::new());
        let (team, mut children, mut all_end) = (self.ledger.trace.threads[self.thread].team, Vec::new(), true);
        for at in 0..count {
            self.who.forks.push((at, warps));
            (self.thread, self.lane) = self.ledger.add_thread(&self.who, Some(parent), team);
            children.push(self.thread);
            self.dead.truncate(dead);
            self.unfenced.clone_from(&before);
            self.machine.set_counter(depth - 1, index, at);
            let (overlap, outcome) =
                (self.before_overlap, self.machine.spend(32).map_err(Stop::from).and_then(|()| self.block(body)));
            all_end &= self.close(outcome);
            after.append(&mut self.unfenced);
            self.machine.counters.truncate(depth);
            self.before_overlap = overlap;
            self.who.forks.pop();
            // A thread that is cut short stands for those that are missing.
            if self.machine.budget.left == 0 && !all_end {
                break;
            }
        }
        ((self.thread, self.lane), self.machine.statement) = (parent, Some(statement.id));
        self.push(OpKind::Fork(children));
        self.unfenced = after;
        if all_end { Ok(()) } else { Err(Stop::Noted) }
    }

    fn scope(&mut self, statement: &Statement, refs: &'p [RefId], blocks: [&'p [Statement]; 2]) -> Going {
        let (program, slice) = (self.program, self.slice);
        let valued = || refs.iter().copied().filter(|of| slice.valued[of.0]);
        valued().try_for_each(|of| self.machine.bear(of))?;
        let is_recorded =
            |of: &RefId| slice.role(statement).is_recorded && (slice.watched[of.0] || !program[*of].holds_data());
        let recorded: Vec<RefId> = refs.iter().copied().filter(is_recorded).collect();
        for &of in &recorded {
            self.bear(of);
            self.take_over_memory(of)?;
        }
        blocks.into_iter().try_for_each(|block| self.block(block))?;
        self.machine.statement = Some(statement.id);
        valued().try_for_each(|of| self.machine.replace(of))?;
        self.end(&recorded)
    }

    pub(super) fn bear(&mut self, of: RefId) {
        let births = self.ledger.births.entry((self.lane, of)).or_default();
        *births += 1;
        (self.births[of.0], self.allocations[of.0]) = ((*births, self.who.forks.len()), None);
    }

    /// A new ref may be given the memory of one that has ended.
    fn take_over_memory(&mut self, of: RefId) -> Going {
        let is_a_barrier = |of: RefId| matches!(self.program[of].kind, RefKind::Barrier { named: false, .. });
        let is_a_target =
            self.script.targeted[of.0] && self.program[of].holds_data() && self.program.launch.target == Target::Tpu;
        let may_lack_a_fence =
            self.program[of].holds_data() && self.program[of].memory == Memory::Smem && !self.unfenced.is_empty();
        if !is_a_barrier(of) && !is_a_target && !may_lack_a_fence {
            return Ok(());
        }
        let allocation = self.allocation(of, None)?;
        let all = &self.ledger.trace.allocations;
        if may_lack_a_fence {
            // What was stored to the old memory may have been stored to any part of this.
            let is_left = |dead: &usize| self.unfenced.contains(dead) && all[*dead].memory != all[allocation].memory;
            return if self.dead.iter().any(is_left) { self.touch_all(allocation, true, false) } else { Ok(()) };
        }
        let (own, program) = (&all[allocation], self.program);
        let mut others = self.dead.iter().map(|&dead| &all[dead]).filter(|dead| dead.memory != own.memory);
        if !is_a_target {
            self.ledger.reused.extend(others.filter(|dead| !program[dead.of].holds_data()).map(|dead| dead.memory));
            self.dead.retain(|&dead| !self.ledger.reused.contains(&all[dead].memory));
        } else if others.any(|dead| program[dead.of].holds_data()) {
            return self.touch_all(allocation, true, false);
        }
        Ok(())
    }

    pub(super) fn end(&mut self, refs: &[RefId]) -> Going {
        let allocations = refs.iter().map(|&of| self.allocation(of, None)).collect::<Going<Vec<_>>>()?;
        for (&of, &allocation) in refs.iter().zip(&allocations) {
            let all = &self.ledger.trace.allocations;
            self.dead.retain(|&dead| all[dead].of != of);
            self.dead.push(allocation);
        }
        if allocations.is_empty() { Ok(()) } else { self.emit(OpKind::End(allocations)) }
    }

    /// All the threads of a cluster hear the same answers.
    pub(super) fn steal(&mut self, statement: &Statement, taken: LocalId, into: &[(usize, LocalId)]) -> Going {
        self.insist()?;
        let (own, asked) = self.thefts.entry(self.lane).or_insert((statement.id, 0));
        *asked += 1;
        let (asked, grid) = (*asked, &self.layout.grid);
        if *own != statement.id {
            return Err(self.lost("which request is answered"));
        }
        let flat = self.who.core.iter().zip(grid).fold(0, |flat, (at, size)| flat * size + at) + asked as i128;
        let is_taken = asked <= self.plan.steals && (self.plan.steals_any || flat < crate::eval::product(grid));
        self.machine.variables[taken.0] = Datum::Scalar(Int::known(is_taken.into()));
        for &(axis, id) in into {
            let at = flat / crate::eval::product(&grid[axis + 1..]) % grid[axis];
            self.machine.variables[id.0] =
                if is_taken && !self.plan.steals_any { Datum::Scalar(Int::known(at)) } else { Datum::UNFOLLOWED };
        }
        Ok(())
    }
}
