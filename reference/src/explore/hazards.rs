//! Which accesses must not be under way at once, and which need a fence between them.

use itertools::Itertools;

use super::Breach;
use super::script::{Place, Script};
use crate::order::{Access, Engine, Op, Space, Who};
use gridproof_model::spec::program::{Fence, StatementId};

/// One access of one operation.
pub struct Use<'t> {
    pub op: &'t Op,
    pub access: &'t Access,
    pub place: Place,
    /// `None` if the thread makes it itself.
    pub flight: Option<usize>,
    /// Those that it would race with.
    pub rivals: Vec<(usize, Breach)>,
    /// The hazards that it leaves when it ends, and those that must be gone when it starts.
    pub leaves: Vec<usize>,
    pub fears: Vec<(usize, Breach)>,
}

/// An access that has ended, and that others cannot count on until something clears it.
pub struct Hazard<'t> {
    pub left_by: usize,
    pub cleared_by: Clearing<'t>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clearing<'t> {
    SmemFence,
    OwnFence(&'t Who, Fence),
    /// A wait on a barrier that orders the tensor core.
    TensorCoreWait,
}

impl<'t> Use<'t> {
    pub fn new(op: &'t Op, access: &'t Access, place: Place, flight: Option<usize>) -> Self {
        Use { op, access, place, flight, rivals: vec![], leaves: vec![], fears: vec![] }
    }

    pub fn engine(&self) -> Option<Engine> {
        self.op.transfer().map(|transfer| transfer.engine)
    }

    /// Whether it can make no difference when it happens.
    pub fn is_idle(&self) -> bool {
        self.rivals.is_empty() && self.leaves.is_empty() && self.fears.is_empty()
    }
}

pub fn pair(script: &mut Script) {
    for (a, b) in (0..script.uses.len()).tuple_combinations() {
        let Some(breach) = clash(script, &script.uses[a], &script.uses[b]) else { continue };
        if can_race(script, &script.uses[a], &script.uses[b]) {
            script.uses[a].rivals.push((b, breach));
            script.uses[b].rivals.push((a, breach));
        }
        for (first, second) in [(a, b), (b, a)] {
            for (cleared_by, firmness) in fences_between(script, &script.uses[first], &script.uses[second]) {
                let known = script.uses[first].leaves.iter().find(|&&it| script.hazards[it].cleared_by == cleared_by);
                let hazard = known.copied().unwrap_or_else(|| {
                    script.uses[first].leaves.push(script.hazards.len());
                    script.hazards.push(Hazard { left_by: first, cleared_by });
                    script.hazards.len() - 1
                });
                script.uses[second].fears.push((hazard, breach.min(firmness)));
            }
        }
    }
}

/// Whether they share a byte, and one writes.
fn clash(script: &Script, a: &Use, b: &Use) -> Option<Breach> {
    let (a, b, memory) = (a.access, b.access, |access: &Access| script.trace.allocations[access.allocation].memory);
    if memory(a) != memory(b) || !(a.writes || b.writes) || a.atomic && b.atomic {
        return None;
    }
    let (meets, is_located) = match (&a.recast, &b.recast) {
        (Some(own), Some(other)) if own.view == other.view => (own.region.meets(&other.region), true),
        _ => (a.region.meets(&b.region), [a, b].iter().flat_map(|it| &it.recast).all(|recast| recast.fills)),
    };
    match meets {
        Some(true) if a.is_exact && b.is_exact && is_located => Some(Breach::Sure),
        Some(false) => None,
        _ => Some(Breach::Unclear),
    }
}

/// If one thread lists both, it lists `a` first.
fn can_race(script: &Script, a: &Use, b: &Use) -> bool {
    let (own, other) = (script.who(a.place.thread), script.who(b.place.thread));
    let (Some(first), Some(second)) = (a.flight, b.flight) else {
        let are_plain = a.flight.is_none() && b.flight.is_none();
        return !are_plain
            || a.place.thread != b.place.thread
            || in_independent_iterations(a.op, b.op, &script.independent);
    };
    let are_one = script.flights[first].joint.contains(&second);
    match (script.flights[first].transfer.engine, script.flights[second].transfer.engine) {
        (Engine::Pipeline, Engine::Pipeline) if first == second => false,
        (Engine::Wgmma, Engine::Wgmma) => own != other,
        (Engine::TensorCore { is_a_copy }, Engine::TensorCore { is_a_copy: false }) if own == other => {
            !(is_a_copy || are_one || a.access.writes && b.access.writes)
        }
        // A copy whose two ends overlap races with itself.
        _ => !are_one || first == second,
    }
}

fn in_independent_iterations(a: &Op, b: &Op, independent: &[StatementId]) -> bool {
    let parting = a.moment.loops.iter().zip(&b.moment.loops).find(|(own, other)| own != other);
    let is_of_one_loop = parting.filter(|(own, other)| own.statement == other.statement);
    a.moment.step == b.moment.step && is_of_one_loop.is_some_and(|(own, _)| independent.contains(&own.statement))
}

/// What must lie between them, if `first` comes first.
fn fences_between<'t>(script: &Script<'t>, first: &Use, second: &Use) -> Vec<(Clearing<'t>, Breach)> {
    let (own, other) = (script.who(first.place.thread), script.who(second.place.thread));
    if first.place.thread == second.place.thread && first.place.stop > second.place.stop {
        return vec![];
    }
    match script.trace.allocations[first.access.allocation].space {
        Space::Proxied if first.engine().is_none() && second.op.transfer().is_some_and(|it| !it.is_fenced) => {
            vec![(Clearing::SmemFence, if first.access.writes { Breach::Sure } else { Breach::Disputed })]
        }
        Space::Tmem => {
            let in_the_thread = match first.engine() {
                Some(Engine::TmemLoad) => Some(Clearing::OwnFence(own, Fence::TmemLoads)),
                Some(Engine::TmemStore) => Some(Clearing::OwnFence(own, Fence::TmemStores)),
                _ => None,
            };
            let between_threads = (own != other).then_some(Clearing::TensorCoreWait);
            let firmness = if own.is_kin_of(other) || own.forks.len() != other.forks.len() {
                Breach::Unclear
            } else {
                Breach::Sure
            };
            in_the_thread
                .map(|it| (it, Breach::Sure))
                .into_iter()
                .chain(between_threads.map(|it| (it, firmness)))
                .collect()
        }
        _ => vec![],
    }
}
