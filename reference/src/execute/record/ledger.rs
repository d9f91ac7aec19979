//! The trace so far, and the numbers that its allocations, counters and lanes have been given.

use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::lattice::Lattice;
use crate::order::{CounterKind, Region, Thread, Trace, Who};
use gridproof_model::spec::program::{Layout, RefId};
use gridproof_model::spec::{Program, RuleId, Target};

/// What was recast, the recast view that this was part of, and what it became.
pub type RecastKey = (Lattice, Option<usize>, Vec<i128>, i128, Vec<i128>, Option<i128>);

#[derive(Default)]
pub struct Ledger {
    pub trace: Trace,
    /// By ref, home and birth.
    pub allocations: FxHashMap<(RefId, Who, usize), usize>,
    pub memories: FxHashMap<(RefId, Who, usize), usize>,
    /// By memory and position.
    pub counters: FxHashMap<(usize, i128), usize>,
    /// What each counter has been given, less what was taken.
    pub balances: Vec<i128>,
    /// By lane: how often it has entered a ref's scope, waited on a barrier, and made a collective copy.
    pub births: FxHashMap<(usize, RefId), usize>,
    waits: FxHashMap<(usize, usize), i128>,
    pub issues: FxHashMap<(usize, Vec<usize>), usize>,
    /// By the block that hears of it, the collective axes, and how many copies came before.
    pub joints: FxHashMap<(Who, Vec<usize>, usize), usize>,
    /// The memories of barriers after whose end another is born.
    pub reused: FxHashSet<usize>,
    /// For each team: the values of the probes.
    pub marks: Vec<Vec<Option<i32>>>,
    recasts: FxHashMap<RecastKey, usize>,
    regions: FxHashSet<Rc<Region>>,
    lanes: FxHashMap<Who, usize>,
    /// Each lane's parent and children.
    family: Vec<(Option<usize>, Vec<usize>)>,
}

impl Ledger {
    /// Returns its number and its lane. `parent` has the same two.
    pub fn add_thread(&mut self, who: &Who, parent: Option<(usize, usize)>, team: usize) -> (usize, usize) {
        let lane = *self.lanes.entry(who.clone()).or_insert(self.family.len());
        if lane == self.family.len() {
            self.family.push((parent.map(|it| it.1), vec![]));
            parent.into_iter().for_each(|it| self.family[it.1].1.push(lane));
        }
        self.trace.threads.push(Thread { who: who.clone(), parent: parent.map(|it| it.0), team, ops: vec![] });
        (self.trace.threads.len() - 1, lane)
    }

    /// The completion that a new wait is for. A thread's wait counts for each of its warps, so it has none if they differ.
    pub fn next_phase(&mut self, lane: usize, counter: usize) -> Option<i128> {
        *self.waits.entry((lane, counter)).or_default() += 1;
        let above = std::iter::successors(self.family[lane].0, |&lane| self.family[lane].0);
        Some(
            above.filter_map(|lane| self.waits.get(&(lane, counter))).sum::<i128>()
                + self.waits_within(lane, counter)?,
        )
    }

    fn waits_within(&self, lane: usize, counter: usize) -> Option<i128> {
        let children = self.family[lane].1.iter().map(|&child| self.waits_within(child, counter));
        let below = match children.dedup().at_most_one() {
            Ok(same) => same.unwrap_or(Some(0))?,
            Err(_) => return None,
        };
        Some(below + self.waits.get(&(lane, counter)).unwrap_or(&0))
    }

    pub fn share(&mut self, region: Region) -> Rc<Region> {
        self.regions.get(&region).cloned().unwrap_or_else(|| {
            let region = Rc::new(region);
            self.regions.insert(region.clone());
            region
        })
    }

    pub fn recast(&mut self, before: (Lattice, Option<usize>), shape: &[i128], bits: i128, layout: &Layout) -> usize {
        let next = self.recasts.len();
        *self
            .recasts
            .entry((before.0, before.1, shape.to_vec(), bits, layout.tiling.clone(), layout.swizzle))
            .or_insert(next)
    }

    pub fn doubt(&mut self, rule: Option<RuleId>, reason: impl FnOnce() -> String) {
        if self.trace.doubts.iter().all(|doubt| doubt.0 != rule) {
            self.trace.doubts.push((rule, reason()));
        }
    }

    /// Fills in what is known only once every thread is there.
    pub fn settle(&mut self, program: &Program) {
        let Trace { counters, allocations, threads, .. } = &mut self.trace;
        let roots = threads.iter().enumerate().filter(|(_, thread)| thread.parent.is_none());
        let entries: FxHashMap<_, _> = match program.launch.target == Target::Tpu && !program.entry_barrier {
            true => roots
                .flat_map(|(at, it)| [((&it.who.device, &it.who.core[..]), at), ((&it.who.device, &[][..]), at)])
                .collect(),
            false => FxHashMap::default(),
        };
        for counter in counters {
            let allocation = &allocations[counter.allocation];
            if let CounterKind::Barrier { is_reused, .. } = &mut counter.kind {
                *is_reused = self.reused.contains(&allocation.memory);
            } else if !program[allocation.of].persistent {
                counter.needs_entry_of = entries.get(&(&allocation.home.device, &allocation.home.core[..])).copied();
            }
        }
    }
}
