//! The places where garbage is a fault: the kept elements of outputs, indices and guards.

use super::Trail;
use super::axes::bit;
use super::patch::{Patch, Region, Source, Taint};
use crate::execute::arrays::{Closure, positions};
use crate::execute::expressions::Frame;
use crate::execute::places::Strides;
use crate::execute::values::all_known;
use crate::execute::{Cause, Going, Machine, Moment, Spot, Violation};
use gridproof_model::spec::graph::Expr;
use gridproof_model::spec::program::{Action, RefId, Statement, StatementId, Value};
use gridproof_model::spec::{RuleId, Target};

const BOTH: [RuleId; 2] = [RuleId::Uninitialized, RuleId::Unwritten];

impl<'p> Machine<'p> {
    pub(super) fn find(
        &mut self,
        rule: RuleId,
        of: Option<RefId>,
        by: Option<StatementId>,
        moment: Moment,
        cause: Cause,
    ) {
        let shadow = self.shade();
        shadow.doubted.insert((rule, of));
        if !shadow.violations.iter().any(|it| (it.rule, it.of) == (rule, of)) {
            shadow.violations.push(Violation { rule, statement: by, of, moment, cause });
        }
    }

    fn steer(&mut self, taint: Taint) {
        match taint {
            Taint::Garbage(trail) => {
                let cause = Cause::Garbage { trail: self.shade().trails[trail].clone(), spot: None };
                self.find(RuleId::Uninitialized, None, self.statement, self.moment(), cause);
            }
            Taint::Clean => {}
            _ => _ = self.shade().doubted.insert((RuleId::Uninitialized, None)),
        }
    }

    /// A guard, a bound, or the result of an index map.
    pub(in crate::execute) fn steer_with(&mut self, expr: Expr, frame: Frame<'_, 'p>) -> Going {
        if self.follows_values() {
            let taint = self.taint_of(expr, frame)?;
            self.steer(taint);
        }
        Ok(())
    }

    pub(super) fn steer_by(&mut self, statement: &'p Statement) -> Going {
        let mask = match &statement.action {
            _ if !self.follows_values() => return Ok(()),
            Action::Read(read) => read.mask,
            Action::Write(write) => write.mask,
            Action::Assign(_) | Action::Define { .. } | Action::Havoc { .. } => return Ok(()),
            _ => None,
        };
        let is_the_mask = |value: Value| match (value, mask) {
            (Value::Array(a), Some(Value::Array(b))) => a == b,
            (Value::Scalar(a), Some(Value::Scalar(b))) => a == b,
            _ => false,
        };
        for value in statement.steering() {
            let taint = self.patch_of(value)?.fold(Taint::and);
            // The index of a lane that is masked off is not used.
            self.steer(if mask.is_none() || is_the_mask(value) { taint } else { taint.perhaps() });
        }
        Ok(())
    }

    /// Notes on any garbage in `value` that the running statement is storing it to an output.
    pub(super) fn landing_in(&mut self, of: RefId, value: Patch) -> Patch {
        let root = self.shade().memory.root(of);
        if !self.program[root].output || !value.taints().iter().any(|taint| matches!(taint, Taint::Garbage(_))) {
            return value;
        }
        let (landing, mut renamed) = (Some((self.statement, self.moment())), rustc_hash::FxHashMap::default());
        let trails = &mut self.shade().trails;
        value.map(|taint| {
            let Taint::Garbage(trail) = taint else { return taint };
            Taint::Garbage(*renamed.entry(trail).or_insert_with(|| {
                trails.push(Trail { landing: landing.clone(), ..trails[trail] });
                trails.len() - 1
            }))
        })
    }

    /// `place` says where the block's data are in the array.
    pub(super) fn judge_block(
        &mut self,
        of: RefId,
        block: &Patch,
        (strides, shape): (&Strides, &[i128]),
        extents: &[i128],
        last: &Moment,
    ) -> Going {
        if block.is_clean() || !self.shade().results.contains(&of) {
            return Ok(());
        }
        for (lanes, taint) in block.regions(shape) {
            let (first, sizes): (Vec<_>, Vec<_>) = lanes.iter().map(|&(from, to)| (from, to - from)).unzip();
            let region = Strides { origin: strides.at(&first), axes: strides.axes.clone() }.region(&sizes);
            let region = region.into_iter().map(|(from, to)| (from.max(0), to)).collect();
            self.judge_region(of, region, taint, extents, Some(last))?;
        }
        Ok(())
    }

    /// Between GPU programs. Only a race could overwrite the garbage that one has left in an output.
    pub(super) fn judge_landings(&mut self) -> Going {
        let is_final = self.program.launch.target != Target::Tpu && !self.sharing.may_order_stores;
        let count = self.shade().trails.len();
        if is_final && std::mem::replace(&mut self.shade().trails_judged, count) < count {
            self.judge_arrays(|taint| matches!(taint, Taint::Garbage(_)))?;
        }
        Ok(())
    }

    /// Once every step has run.
    pub(in crate::execute) fn judge_results(&mut self) -> Going {
        if self.shadow.is_some() { self.judge_arrays(|_| true) } else { Ok(()) }
    }

    fn judge_arrays(&mut self, wanted: fn(Taint) -> bool) -> Going {
        for of in self.shade().results.clone() {
            let program = self.program;
            let (patch, extents) = match program.operand_of(of).filter(|blocked| program.is_staged(blocked)) {
                Some(blocked) => {
                    let extents: Vec<Expr> = blocked.operand.dims.iter().map(|dim| dim.extent).collect();
                    (self.array_of(blocked).clone(), all_known(&self.sizes(&extents)?))
                }
                None if self.shade().memory.foreign[of.0] => (Patch::MAYBE, self.extents(of)?),
                None => (self.shade().memory.patch(of).clone(), self.extents(of)?),
            };
            let Some(extents) = extents else {
                self.shade().is_loose = true;
                continue;
            };
            self.spend(patch.taints().len())?;
            if patch.taints().iter().any(|&taint| wanted(taint)) {
                for (region, taint) in patch.map(|taint| taint).regions(&extents).into_iter().filter(|it| wanted(it.1))
                {
                    self.judge_region(of, region, taint, &extents, None)?;
                }
            }
        }
        Ok(())
    }

    /// `last` is the last step of the visit that left it so.
    fn judge_region(
        &mut self,
        of: RefId,
        region: Region,
        taint: Taint,
        extents: &[i128],
        last: Option<&Moment>,
    ) -> Going {
        let has_blocks = self.program.operand_of(of).is_some_and(|blocked| blocked.operand.is_pipelined_output());
        let rules = match taint {
            Taint::Clean => return Ok(()),
            Taint::Maybe if has_blocks && last.is_none() => &[RuleId::Coverage, BOTH[0], BOTH[1]][..],
            Taint::Maybe => &BOTH,
            Taint::Blank(Source::Fresh) if has_blocks && last.is_none() => &[RuleId::Coverage],
            Taint::Blank(_) => &[RuleId::Unwritten],
            Taint::Garbage(_) => &[RuleId::Uninitialized],
        };
        let (is_sure, element) = self.kept_in(of, &region)?;
        if element.is_some() || !is_sure {
            self.shade().doubted.extend(rules.iter().map(|&rule| (rule, Some(of))));
        }
        let Some(element) = element else { return Ok(()) };
        let spot = Spot { element, region, shape: extents.to_vec() };
        match taint {
            Taint::Blank(source) => {
                let cause = Cause::Unstored { spot, in_a_block: source == Source::Taken };
                self.find(rules[0], Some(of), None, last.cloned().unwrap_or_default(), cause);
            }
            Taint::Garbage(trail) => {
                let trail = self.shade().trails[trail].clone();
                let (by, moment) = trail.landing.clone().unwrap_or_default();
                self.find(rules[0], Some(of), by, moment, Cause::Garbage { trail, spot: Some(spot) });
            }
            Taint::Clean | Taint::Maybe => {}
        }
        Ok(())
    }

    /// Whether it is known of every element before it, and the first in `region` that the caller uses.
    fn kept_in(&mut self, of: RefId, region: &Region) -> Going<(bool, Option<Vec<i128>>)> {
        let first: Vec<i128> = region.iter().map(|ends| ends.0).collect();
        if region.iter().any(|(from, to)| from >= to) {
            return Ok((true, None));
        }
        let Some(closure) = self.program[of].matters.as_ref().map(Closure::bare) else {
            return Ok((true, Some(first)));
        };
        let (test, mut is_sure) = (closure.function.results[0], true);
        let changing = self.lanes_in(test, &closure)?;
        let sides = region.iter().enumerate();
        let sides = sides.map(|(axis, (from, to))| if changing & bit(axis, region.len()) != 0 { to - from } else { 1 });
        for offset in positions(&sides.collect::<Vec<_>>()) {
            let at: Vec<i128> = first.iter().zip(offset).map(|(from, offset)| from + offset).collect();
            let frame = Frame::of_element(self.frame(false), &closure, &at);
            match self.evaluate(test, frame)?.defined() {
                Some(0) => {}
                Some(_) => return Ok((is_sure, Some(at))),
                None => is_sure = false,
            }
        }
        Ok((is_sure, None))
    }
}
