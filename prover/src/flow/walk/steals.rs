//! Work stealing: a block that has finished its step takes over that of a block which has not started.
//!
//! Each step is then run exactly once, by some block. So if a loop over stolen steps knows which block runs it only
//! through the carries that hold the step, those carries can be read as the block's own indices: every iteration of
//! the real loop is then an iteration of some block's loop here.

use super::Walk;
use super::arrays::Value;
use crate::flow::record::Frame;
use crate::flow::terms::{Kind, LoopId, ONE, Term, Time, Unknown, Var};
use crate::spec::graph::LocalId;

pub struct Steal {
    taken: Term,
    /// For each axis of the grid, the block's own index and the stolen one. Empty unless it names every axis.
    step: Vec<(Term, Term)>,
}

impl Walk<'_> {
    pub(super) fn steal(&mut self, taken_into: LocalId, into: &[(usize, LocalId)]) {
        let (reason, time) =
            (format!("which block is cancelled{}, if any, is decided at run time", self.place()), self.now());
        let (taken, mut step) = (self.record.maybe(reason.clone(), time), Vec::new());
        self.assign(taken_into, Value::Scalar(taken));
        for &(axis, local) in into {
            let (own, size) = self.record.axes[axis];
            let high = self.record.terms.value(size).map(|size| size.max(1) - 1);
            let valid = self.unknown(
                "taken",
                Unknown { reason: reason.clone(), low: Some(0), high, known: None },
                time,
                vec![],
            );
            let invalid =
                self.unknown("untaken", Unknown { reason: reason.clone(), ..Unknown::default() }, time, vec![]);
            let index = self.record.terms.choose(taken, valid, invalid);
            self.assign(local, Value::Scalar(index));
            step.push((self.record.terms.var(own), index));
        }
        let is_whole = into.len() == self.program.launch.grid.len();
        self.steals.push(Steal { taken, step: if is_whole { step } else { vec![] } });
    }

    /// Returns a limit on the iterations of any loop, and the carries that are now read as the block's own indices.
    /// `before` counts the sites and the mentions that came before the loop.
    pub(super) fn take_over_work(&mut self, id: LoopId, holds: Term, before: [usize; 2]) -> (Term, Vec<Var>) {
        let (carries, terms) = (self.carrying[id.0].carries.clone(), &mut self.record.terms);
        let holds = terms.resolve(holds);
        let going_on = carries.iter().find(|carry| {
            let stand_in = terms.var(carry.stand_in);
            terms.truth(stand_in) == holds
        });
        let next = going_on.map(|carry| terms.resolve(carry.update)).map(|update| terms.truth(update));
        let Some(steal) = self.steals.iter().find(|steal| Some(steal.taken) == next && !steal.step.is_empty()) else {
            return (terms.int(i32::MAX), vec![]);
        };
        let (indices, others): (Vec<_>, Vec<_>) = carries
            .into_iter()
            .partition(|carry| steal.step.contains(&(terms.resolve(carry.initial), terms.resolve(carry.update))));
        let covers_every_axis =
            steal.step.iter().all(|pair| indices.iter().any(|carry| terms.resolve(carry.initial) == pair.0));

        let mut used: Vec<Term> =
            self.record.sites[before[0]..].iter().flat_map(|site| self.record.site_terms(site)).collect();
        used.extend(&self.mentioned[before[1]..]);
        let inner = self.carrying[id.0 + 1..].iter().flat_map(|inner| &inner.carries);
        used.extend(inner.chain(&others).flat_map(|carry| [carry.initial, carry.update]));
        let (began, terms) = (self.record.loops[id.0].began, &mut self.record.terms);
        let used = terms.resolve_all(used);
        let tells = |var: Var| terms[var].time.tick < began && matches!(terms[var].kind, Kind::Axis | Kind::Unknown(_));
        let knows_its_block = terms.variables(used).into_iter().any(tells) || !self.carrying[id.0].memory.is_empty();
        let in_a_loop = self.scope.iter().any(|frame| matches!(frame, Frame::Loop(_)));

        let sizes = self.record.axes[..self.program.launch.grid.len()].iter();
        let steps = sizes.map(|&(_, size)| terms.value(size)).try_fold(1i32, |count, size| count.checked_mul(size?));
        let most = steps.map_or_else(
            || self.record.axes.first().filter(|_| steal.step.len() == 1).map(|axis| axis.1),
            |n| Some(terms.int(n)),
        );
        let most = most.unwrap_or_else(|| terms.int(i32::MAX));
        if knows_its_block || in_a_loop || !covers_every_axis || self.steals.len() != 1 {
            return (terms.binary(crate::spec::graph::Binary::Max, most, ONE), vec![]);
        }
        self.record.loops[id.0].changes_program = true;
        indices.iter().for_each(|carry| terms.define(carry.stand_in, carry.initial));
        (terms.binary(crate::spec::graph::Binary::Max, most, ONE), indices.iter().map(|carry| carry.stand_in).collect())
    }

    /// After the loop, they hold what the last attempt gave.
    pub(super) fn forget_own_indices(&mut self, id: LoopId, indices: &[Var], carried: &[LocalId]) {
        let results =
            self.stand_ins(id).zip(&self.carrying[id.0].results).filter(|(stand_in, _)| indices.contains(stand_in));
        let results: Vec<Value> = results.map(|(_, &result)| Value::Scalar(result)).collect();
        for &local in carried
            .iter()
            .filter(|local| results.iter().any(|&it| self.locals[local.0] == Some(it)))
            .collect::<Vec<_>>()
        {
            let reason = "the index of a step that was not taken over has no meaning".to_owned();
            let value = self.unknown("untaken", Unknown { reason, ..Unknown::default() }, Time::LAST, vec![]);
            self.assign(local, Value::Scalar(value));
        }
    }
}
