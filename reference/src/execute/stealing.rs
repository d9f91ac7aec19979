//! Work stealing, under two of its schedules: nothing is ever taken over, or the first step takes over all the others.

use rustc_hash::FxHashMap;

use super::values::{Datum, Int};
use super::{Going, Machine};
use gridproof_model::spec::Program;
use gridproof_model::spec::graph::LocalId;
use gridproof_model::spec::program::Action;

type Indices = Vec<i128>;

#[derive(Default)]
pub struct Thefts {
    /// The grid, if its first step takes over the others.
    pub of: Option<Vec<i128>>,
    /// The index in each fork around the running statement.
    pub thread: Vec<i128>,
    /// The step that each thread of each block in the cluster was last given. All of them hear the same answers.
    last: FxHashMap<(Indices, Indices), Option<Indices>>,
}

/// Whether each answer is surely to a request of its own, and names a whole step.
pub fn can_take_over(program: &Program) -> bool {
    let mut steals = program.statements().filter_map(|statement| match &statement.action {
        Action::Steal { step, .. } => Some(step.len()),
        _ => None,
    });
    steals.next() == Some(program.launch.grid.len()) && steals.next().is_none()
}

impl Machine<'_> {
    pub(super) fn steal(&mut self, taken: LocalId, into: &[(usize, LocalId)]) -> Going {
        self.spend(into.len())?;
        let (Thefts { of, thread, last }, point) = (&mut self.thefts, &self.point);
        let given = of.as_ref().and_then(|grid| {
            let step = last.entry((point.cluster.clone(), thread.clone())).or_insert(Some(point.step.clone()));
            step.take_if(|step| !crate::advance(step, grid));
            step.as_ref()
        });
        self.variables[taken.0] = Datum::Scalar(Int::known(given.is_some().into()));
        for &(axis, id) in into {
            self.variables[id.0] = given.map_or(Datum::UNFOLLOWED, |step| Datum::Scalar(Int::known(step[axis])));
        }
        self.exact = false;
        Ok(())
    }
}
