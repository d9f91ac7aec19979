//! The run behind a finding, cut down to what another interpreter needs to judge it: all that synchronises, and the
//! two accesses at fault.

use indexmap::IndexSet;
use itertools::Itertools;

use super::schedule::At;
use super::{Coordinate, CounterKind, Court, Engine, OpKind, Space, Supply};
use gridproof_model::spec::Target;
use gridproof_model::spec::program::{Fence, Group};

const MOST_ACTS: usize = 600;
const MOST_DEVICES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rerun {
    /// For each device of a TPU, or each thread of a GPU's block. Each act has the line that it came from.
    pub threads: Vec<Vec<(Act, Option<usize>)>>,
    /// Each device has them all.
    pub counters: Vec<CounterKind>,
}

/// An amount for a counter of some thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Post {
    pub thread: usize,
    pub counter: usize,
    pub amount: i128,
}

/// `writes` is set for one that touches the memory at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    Touch {
        writes: bool,
    },
    /// A GPU's store is never `done`: it joins a group.
    Copy {
        writes: Option<bool>,
        done: Option<Post>,
        sent: Option<Post>,
    },
    Supply(Post),
    Wait(Post),
    Commit,
    WaitForStores {
        leaving: usize,
        read_only: bool,
    },
    Fence,
}

impl Court<'_> {
    /// `at` is as for a report. With `is_a_clash`, it is the two steps that conflict.
    pub(super) fn rerun(&self, at: &[At], is_a_clash: bool) -> Option<Rerun> {
        let (schedule, is_tpu) = (&self.schedule, self.program.launch.target == Target::Tpu);
        if let OpKind::Stray { what, value, size } = schedule.op(*at.last()?).kind {
            return stray(what, value, size).filter(|_| is_tpu);
        }
        let team = at.iter().map(|at| schedule.lanes[at.lane].team).all_equal_value().ok()?;
        let lanes = &schedule.teams[team];
        let who = |lane: &usize| schedule.lanes[*lane].who;
        let is_plain = match is_tpu {
            true => lanes.len() <= MOST_DEVICES && lanes.iter().map(|lane| &who(lane).device).all_unique(),
            false => lanes
                .iter()
                .all(|lane| who(lane).is_beside(who(&lanes[0])) && matches!(who(lane).forks[..], [] | [(_, false)])),
        };
        let contested = if is_a_clash { self.contested(at)? } else { vec![] };
        let mut counters = IndexSet::new();
        let mut threads = Vec::new();
        for &lane in is_plain.then_some(lanes)? {
            let mut acts = Vec::new();
            for position in 0..schedule.lanes[lane].steps.len() {
                let here = At { lane, position };
                let writes = contested.iter().find(|it| it.0 == here).map(|it| it.1);
                let act = self.act(here, writes, lanes, &mut counters)?;
                acts.extend(act.map(|act| (act, self.line_number(here))));
                (acts.len() + threads.iter().map(Vec::len).sum::<usize>() <= MOST_ACTS).then_some(())?;
            }
            threads.push(acts);
        }
        // What a block does before it forks is not something that its threads can be given.
        if !is_tpu && lanes.len() > 1 {
            threads.remove(0).is_empty().then_some(())?;
        }
        Some(Rerun { threads, counters: counters.into_iter().map(|key: Key| key.2).collect() })
    }

    /// Each of two steps, with whether it writes the memory that they share.
    fn contested(&self, at: &[At]) -> Option<Vec<(At, bool)>> {
        let &[first, second] = at else { return None };
        let ([own, other], all) = ([first, second].map(|at| self.schedule.op(at)), &self.trace.allocations);
        let (a, b) = own.accesses().iter().cartesian_product(other.accesses()).find(|(a, b)| {
            let is_shared =
                all[a.allocation].memory == all[b.allocation].memory && a.region.meets(&b.region) != Some(false);
            is_shared && (a.writes || b.writes)
        })?;
        let is_shown = self.program.launch.target == Target::Tpu || all[a.allocation].space == Space::Proxied;
        // The interpreters run a thread's plain accesses in order.
        let can_overlap = first.lane != second.lane || own.transfer().or(other.transfer()).is_some();
        (is_shown && can_overlap).then(|| vec![(first, a.writes), (second, b.writes)])
    }

    /// `None` for what the interpreters cannot do, and then `None` for what they need not.
    fn act(&self, at: At, writes: Option<bool>, lanes: &[usize], counters: &mut IndexSet<Key>) -> Option<Option<Act>> {
        let is_tpu = self.program.launch.target == Target::Tpu;
        let mut post = |&Supply { counter, amount }: &Supply| {
            let own = &self.trace.counters[counter];
            let allocation = &self.trace.allocations[own.allocation];
            let is_known = matches!(
                (own.kind, is_tpu),
                (CounterKind::Semaphore { .. }, true) | (CounterKind::Barrier { named: false, .. }, false)
            );
            let thread =
                lanes.iter().position(|&lane| self.schedule.lanes[lane].who.device == allocation.home.device)?;
            let counter = counters.insert_full((allocation.of.0, own.index.clone(), own.kind)).0;
            is_known.then_some(Post { thread, counter, amount })
        };
        Some(match &self.schedule.op(at).kind {
            OpKind::Access(_) => writes.map(|writes| Act::Touch { writes }),
            OpKind::Start(transfer) if transfer.engine == Engine::Copy => {
                (transfer.joint.is_none() && transfer.group != Some(Group::Loads)).then_some(())?;
                let mut only = |all: &[Supply]| all.first().map_or(Some(None), |own| post(own).map(Some));
                let (done, sent) = (only(&transfer.once_written)?, only(&transfer.once_read)?);
                (done.is_some() || !is_tpu).then_some(Some(Act::Copy { writes, done, sent }))?
            }
            OpKind::Start(transfer) => (writes.is_none() && transfer.once_written.is_empty()).then_some(None)?,
            OpKind::Supply(supply) => Some(Act::Supply(post(supply)?)),
            &OpKind::Wait { counter, amount, decrement: true } => Some(Act::Wait(post(&Supply { counter, amount })?)),
            &OpKind::WaitPhase { counter, .. } => Some(Act::Wait(post(&Supply { counter, amount: 1 })?)),
            OpKind::Commit(Group::Stores) => Some(Act::Commit),
            &OpKind::WaitGroup { group: Group::Stores, leaving, read_only } => {
                Some(Act::WaitForStores { leaving, read_only })
            }
            OpKind::Fence(Fence::Smem) => Some(Act::Fence),
            OpKind::Wait { .. } | OpKind::Stray { .. } | OpKind::Unknown(_) => return None,
            _ => None,
        })
    }

    fn line_number(&self, at: At) -> Option<usize> {
        let statement = self.program.statements().find(|it| Some(it.id) == self.schedule.op(at).statement)?;
        self.program.origin(statement).map(|origin| origin.line)
    }
}

/// A counter's ref, its index there, and its kind.
type Key = (usize, Vec<i128>, CounterKind);

/// One signal to a device past the last. JAX's interpreter lets a negative id count from the end.
fn stray(what: Coordinate, value: i128, size: i128) -> Option<Rerun> {
    let devices = usize::try_from(size).ok().filter(|size| (1..=MOST_DEVICES).contains(size))?;
    let mut threads = vec![vec![]; devices];
    threads[0].push((Act::Supply(Post { thread: value.try_into().ok()?, counter: 0, amount: 1 }), None));
    let counters = vec![CounterKind::Semaphore { of_bytes: false, drains: true }];
    matches!(what, Coordinate::MeshAxis(_) | Coordinate::Logical).then_some(Rerun { threads, counters })
}
