//! The waits that cannot return until a transfer has ended.

use std::collections::VecDeque;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::schedule::{At, Schedule};
use super::{Engine, OpKind, Trace};
use crate::{Budget, Unfinished};
use gridproof_model::spec::program::{Fence, Group};

/// The first such step of each lane that has one.
#[derive(Clone, Default)]
pub struct Ending {
    pub of_reads: Vec<At>,
    pub of_writes: Vec<At>,
}

/// Something that a counter is given.
pub struct Gift {
    pub by: At,
    pub amount: i128,
    /// The greatest total that a wait on this counter has surely had before it is given.
    pub floor: i128,
    /// It comes once the writes have ended, and not only the reads.
    pub after_writes: bool,
}

pub struct Endings {
    /// By the rank of a start.
    endings: Vec<Ending>,
    /// For each counter, in the order of the schedule.
    pub gifts: Vec<Vec<Gift>>,
    /// For each joint, its starts that are reached.
    pub joints: Vec<Vec<At>>,
}

/// One kind of a lane's commit groups.
#[derive(Default)]
struct Groups {
    open: Vec<At>,
    /// Without those that have ended.
    closed: VecDeque<Vec<At>>,
    /// How many of those have ended their reads.
    read: usize,
}

fn keep_first(steps: &mut Vec<At>, at: At) {
    match steps.iter_mut().find(|own| own.lane == at.lane) {
        Some(own) => own.position = own.position.min(at.position),
        None => steps.push(at),
    }
}

impl Ending {
    fn note(&mut self, at: At, of_writes: bool) {
        keep_first(&mut self.of_reads, at);
        if of_writes {
            keep_first(&mut self.of_writes, at);
        }
    }

    fn adopt(&mut self, other: &Ending) {
        other.of_reads.iter().for_each(|&at| self.note(at, false));
        other.of_writes.iter().for_each(|&at| self.note(at, true));
    }
}

impl Endings {
    pub fn of(trace: &Trace, schedule: &Schedule, budget: &mut Budget) -> Result<Self, Unfinished> {
        let mut endings = Endings {
            endings: vec![Ending::default(); schedule.order.len()],
            gifts: trace.counters.iter().map(|_| vec![]).collect(),
            joints: vec![vec![]; trace.joints.len()],
        };
        endings.follow_own_waits(schedule);
        endings.list_gifts(trace, schedule);
        for counter in 0..trace.counters.len() {
            endings.follow_counter(schedule, counter, budget)?;
        }
        endings.spread(schedule);
        Ok(endings)
    }

    /// The steps after which an access of the transfer that starts `at` is over.
    pub fn after(&self, schedule: &Schedule, at: At, writes: bool) -> &[At] {
        let ending = &self.endings[schedule.step(at).rank];
        if writes { &ending.of_writes } else { &ending.of_reads }
    }

    /// Commit groups, the fences of TMEM and the ends of pipelines. A thread's waits cover its warps' transfers.
    fn follow_own_waits(&mut self, schedule: &Schedule) {
        let mut groups: Vec<[Groups; 3]> = schedule.lanes.iter().map(|_| Default::default()).collect();
        let mut unfenced: FxHashMap<(usize, bool), Vec<At>> = FxHashMap::default();
        let mut pipelines: Vec<Vec<At>> = vec![vec![]; schedule.lanes.len()];
        let mut families: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
        let slot = |group: Group| group as usize;
        for &at in &schedule.order {
            let mut end = |start: &At, of_writes| self.endings[schedule.step(*start).rank].note(at, of_writes);
            let own = &schedule.lanes[at.lane];
            let parts = || {
                schedule.teams[own.team]
                    .iter()
                    .copied()
                    .filter(|&it| schedule.lanes[it].who.is_part_of(own.who))
                    .collect()
            };
            match &schedule.op(at).kind {
                OpKind::Start(transfer) => match (transfer.group, transfer.engine) {
                    (Some(group), _) => groups[at.lane][slot(group)].open.push(at),
                    (_, Engine::TmemLoad) => unfenced.entry((at.lane, false)).or_default().push(at),
                    (_, Engine::TmemStore) => unfenced.entry((at.lane, true)).or_default().push(at),
                    (_, Engine::Pipeline) => pipelines[at.lane].push(at),
                    _ => {}
                },
                OpKind::Finish(_) => pipelines[at.lane].pop().iter().for_each(|start| end(start, true)),
                &OpKind::Commit(group) => {
                    for &lane in &*families.entry(at.lane).or_insert_with(parts) {
                        let own = &mut groups[lane][slot(group)];
                        own.closed.push_back(std::mem::take(&mut own.open));
                    }
                }
                &OpKind::WaitGroup { group, leaving, read_only } => {
                    for &lane in &*families.entry(at.lane).or_insert_with(parts) {
                        let own = &mut groups[lane][slot(group)];
                        let count = own.closed.len().saturating_sub(leaving);
                        if read_only {
                            own.closed.range(own.read.min(count)..count).flatten().for_each(|start| end(start, false));
                            own.read = own.read.max(count);
                        } else {
                            own.closed.drain(..count).flatten().for_each(|start| end(&start, true));
                            own.read = own.read.saturating_sub(count);
                        }
                    }
                }
                &OpKind::Fence(fence @ (Fence::TmemLoads | Fence::TmemStores)) => {
                    for &lane in &*families.entry(at.lane).or_insert_with(parts) {
                        let starts = unfenced.remove(&(lane, fence == Fence::TmemStores));
                        starts.iter().flatten().for_each(|start| end(start, true));
                    }
                }
                _ => {}
            }
        }
    }

    fn list_gifts(&mut self, trace: &Trace, schedule: &Schedule) {
        for &at in &schedule.order {
            let op = schedule.op(at);
            let starts = match op.transfer().and_then(|transfer| transfer.joint) {
                Some(joint) => {
                    self.joints[joint].push(at);
                    if self.joints[joint].len() < trace.joints[joint] {
                        continue;
                    }
                    &self.joints[joint][..]
                }
                None => std::slice::from_ref(&at),
            };
            for &by in starts {
                let early = schedule.op(by).transfer().map_or(0, |transfer| transfer.once_read.len());
                for (number, supply) in schedule.op(by).supplies().enumerate().filter(|it| it.1.amount > 0) {
                    let gift = Gift { by, amount: supply.amount, floor: 0, after_writes: number >= early };
                    self.gifts[supply.counter].push(gift);
                }
            }
        }
    }

    /// A total is *full* if no more than it can be supplied before a wait has had it. Such a wait needs every gift.
    fn follow_counter(&mut self, schedule: &Schedule, counter: usize, budget: &mut Budget) -> Result<(), Unfinished> {
        // For each lane that waits: its gates, each with the greatest total so far.
        let mut waiters: Vec<(usize, Vec<(usize, i128)>)> = Vec::new();
        let passed = || schedule.gates[counter].iter().filter(|gate| schedule.step(gate.0).rank != usize::MAX);
        for (lane, gates) in &passed().sorted_by_key(|gate| gate.0.lane).chunk_by(|gate| gate.0.lane) {
            let rising = gates.scan(0, |most, &(at, total)| {
                *most = total.max(*most);
                Some((at.position, *most))
            });
            waiters.push((lane, rising.collect()));
        }
        let gifts = &mut self.gifts[counter];
        budget.spend((gifts.len() * (1 + waiters.len())) as u64)?;
        for gift in gifts.iter_mut() {
            let joint = schedule.op(gift.by).transfer().and_then(|transfer| transfer.joint);
            for &start in joint.map_or(std::slice::from_ref(&gift.by), |joint| &self.joints[joint]) {
                for (lane, gates) in &waiters {
                    let passed = schedule.passed(*lane, start);
                    let before = &gates[..gates.partition_point(|gate| gate.0 < passed)];
                    gift.floor = before.last().map_or(gift.floor, |gate| gate.1.max(gift.floor));
                }
            }
        }
        let (mut rising, mut possible) = (gifts.iter().sorted_by_key(|gift| gift.floor).peekable(), 0);
        let full = passed().map(|gate| gate.1).sorted().dedup().filter(|&total| {
            possible += rising.peeking_take_while(|gift| gift.floor < total).map(|gift| gift.amount).sum::<i128>();
            possible <= total
        });
        let full = full.collect_vec();
        for gift in gifts.iter().filter(|gift| schedule.op(gift.by).transfer().is_some()) {
            let Some(&total) = full.get(full.partition_point(|&total| total <= gift.floor)) else { continue };
            for &(lane, ref gates) in &waiters {
                if let Some(&(position, _)) = gates.get(gates.partition_point(|gate| gate.1 < total)) {
                    self.endings[schedule.step(gift.by).rank].note(At { lane, position }, gift.after_writes);
                }
            }
        }
        Ok(())
    }

    /// To the rest of a joint, and to the tensor core's earlier work.
    fn spread(&mut self, schedule: &Schedule) {
        for starts in &self.joints {
            let mut all = Ending::default();
            starts.iter().for_each(|&at| all.adopt(&self.endings[schedule.step(at).rank]));
            starts.iter().for_each(|&at| self.endings[schedule.step(at).rank] = all.clone());
        }
        for lane in &schedule.lanes {
            let mut later = Ending::default();
            for step in lane.steps[..lane.reached].iter().rev() {
                if step.op.transfer().is_some_and(|transfer| matches!(transfer.engine, Engine::TensorCore { .. })) {
                    later.adopt(&self.endings[step.rank]);
                    self.endings[step.rank] = later.clone();
                }
            }
        }
    }
}
