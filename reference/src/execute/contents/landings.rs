//! Stores to an output that miss it altogether, or that meet those of another TPU core.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::patch::Region;
use crate::execute::values::all_known;
use crate::execute::{Cause, Escape, Going, Level, Machine, Moment};
use gridproof_model::spec::program::{Action, Memory, RefId, RefKind, StatementId, View};
use gridproof_model::spec::{Program, RuleId, Target};

/// The indices on the parallel axes.
type Core = Vec<i128>;
type Landing = (Core, Region, Rc<(Moment, StatementId)>);

pub struct Landings {
    /// The cores may have put their stores in order, or share out a pipeline's steps in a way that is not known.
    is_unclear: bool,
    stores: FxHashMap<RefId, Vec<Landing>>,
}

impl Landings {
    pub fn new(program: &Program) -> Self {
        let is_unclear = program.statements().any(|statement| match &statement.action {
            Action::Wait { semaphore, .. } => program[semaphore.of].kind == RefKind::Semaphore,
            Action::Copy(copy) => !copy.peer.is_here(),
            Action::Pipeline(pipeline) => pipeline.parallel.contains(&true),
            Action::Opaque { .. } => true,
            _ => false,
        });
        Landings { is_unclear, stores: FxHashMap::default() }
    }
}

impl<'p> Machine<'p> {
    /// The output that a view is of, if that is in global memory, and the box that the view fills, if it fills one.
    fn box_in_an_output(&mut self, view: &'p View) -> Going<Option<(RefId, Option<Region>)>> {
        let of = self.shade().memory.root(view.of);
        if view.remote.is_some() || self.program[of].memory != Memory::Global || !self.shade().results.contains(&of) {
            return Ok(None);
        }
        let place = self.place(view)?;
        let strides = place.strides().filter(|it| it.axes.iter().all(|axis| axis.1 == 1));
        Ok(Some((of, strides.zip(all_known(place.shape())).map(|(strides, shape)| strides.region(&shape)))))
    }

    /// For a TMA store, which may overhang its array.
    pub(super) fn note_clipping(&mut self, view: &'p View) -> Going {
        let Some((of, region)) = self.box_in_an_output(view)? else { return Ok(()) };
        let Some((region, shape)) = region.zip(self.extents(of)?) else {
            self.shade().doubted.insert((RuleId::RefBounds, Some(of)));
            return Ok(());
        };
        if let Some(axis) =
            region.iter().zip(&shape).position(|(&(from, to), &size)| from < to && (to <= 0 || from >= size))
        {
            let escape = Escape {
                level: Level::Ref,
                axis,
                shape,
                reach: region.iter().map(|&(from, to)| (from, to - 1)).collect(),
            };
            self.find(RuleId::RefBounds, Some(of), self.statement, self.moment(), Cause::Lost(escape));
        }
        Ok(())
    }

    pub(super) fn note_landing(&mut self, view: &'p View, is_whole: bool, is_plain: bool) -> Going {
        let launch = &{ self.program }.launch;
        let (true, Some(by)) = (launch.target == Target::Tpu && self.has_rivals && is_plain, self.statement) else {
            return Ok(());
        };
        let Some((of, region)) = self.box_in_an_output(view)? else { return Ok(()) };
        let core: Core = launch.grid.iter().zip(&self.point.step).filter(|it| it.0.parallel).map(|it| *it.1).collect();
        let (now, shadow) = (Rc::new((self.moment(), by)), self.shade());
        let Some(region) = region.filter(|_| is_whole && !shadow.landings.is_unclear) else {
            shadow.doubted.insert((RuleId::ParallelRace, Some(of)));
            return Ok(());
        };
        let earlier = shadow.landings.stores.entry(of).or_default();
        let common = |other: &Region| {
            other.iter().zip(&region).map(|(a, b)| Some(a.0.max(b.0)).filter(|&at| at < a.1.min(b.1))).collect()
        };
        let rival = earlier.iter().filter(|it| it.0 != core).find_map(|(_, other, store)| {
            Some((common(other), store.clone())).filter(|it: &(Option<_>, _)| it.0.is_some())
        });
        let work = earlier.len();
        earlier.push((core, region, now.clone()));
        if let Some((Some(element), store)) = rival {
            self.find(
                RuleId::ParallelRace,
                Some(of),
                Some(by),
                now.0.clone(),
                Cause::Race { element, earlier: store.0.clone(), by: store.1 },
            );
        }
        self.spend(work / 4)
    }
}
