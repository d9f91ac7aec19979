//! One schedule that goes as far as any can, with each transfer ending as it starts.
//!
//! A *lane* is all the threads of one [`Who`], which run one after another. Forks, joins and joints become counters
//! too, so a lane only ever passes a *gate*, which needs a total of one counter, or gives to counters.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{CounterKind, Op, OpKind, Supply, Trace, Who};
use crate::{Budget, Unfinished};

const STEP_COST: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct At {
    pub lane: usize,
    pub position: usize,
}

pub struct Step<'t> {
    pub op: &'t Op,
    /// Its place in the schedule, or `usize::MAX` if it is never passed.
    pub rank: usize,
    /// How many of its lane's gates are at or before it.
    pub gates: usize,
}

/// A step that passes a gate, or gives something.
pub struct Move {
    pub position: usize,
    pub gate: Option<Supply>,
    pub gives: Range<usize>,
}

pub struct Lane<'t> {
    pub who: &'t Who,
    pub team: usize,
    /// Its place in its team.
    pub seat: usize,
    pub steps: Vec<Step<'t>>,
    pub moves: Vec<Move>,
    pub gives: Vec<Supply>,
    /// How many of its steps are ever passed.
    pub reached: usize,
    /// After each gate, for each seat: how many steps of that lane must have been passed.
    pub clocks: Vec<u32>,
}

pub struct Schedule<'t> {
    pub lanes: Vec<Lane<'t>>,
    pub teams: Vec<Vec<usize>>,
    /// The lane of each thread.
    pub lane_of: Vec<usize>,
    /// The steps that are passed.
    pub order: Vec<At>,
    /// For each of the trace's counters, its gates with their totals: those that are passed in order, then the others.
    pub gates: Vec<Vec<(At, i128)>>,
    /// Waits that their barrier can complete twice before.
    pub overruns: Vec<At>,
    pub tally: Tally,
}

/// How far a run has come.
#[derive(Default)]
pub struct Tally {
    pub totals: Vec<i128>,
    pub waiting: Vec<Vec<usize>>,
    pub ready: VecDeque<usize>,
    /// The counter of the first joint and, for each, its size and what it gives when it is whole.
    first_joint: usize,
    joints: Vec<(i128, Vec<Supply>)>,
}

impl Tally {
    pub fn give(&mut self, Supply { counter, amount }: Supply) {
        self.totals[counter] += amount;
        self.ready.extend(self.waiting[counter].drain(..));
        if let Some(joint) = self.joint(counter).filter(|&joint| self.joints[joint].0 == self.totals[counter]) {
            (0..self.joints[joint].1.len()).for_each(|at| self.give(self.joints[joint].1[at]));
        }
    }

    /// The same counters, at the start of a run.
    pub fn emptied(&self) -> Tally {
        let (count, joints) = (self.totals.len(), self.joints.clone());
        Tally { totals: vec![0; count], waiting: vec![vec![]; count], ready: VecDeque::new(), joints, ..*self }
    }

    /// Undoes all that was ever given like this.
    pub fn take_back(&mut self, counter: usize) {
        self.totals[counter] = 0;
        if let Some(joint) = self.joint(counter) {
            self.joints[joint].1.iter().for_each(|supply| self.totals[supply.counter] = 0);
        }
    }

    fn joint(&self, counter: usize) -> Option<usize> {
        counter.checked_sub(self.first_joint).filter(|&joint| joint < self.joints.len())
    }

    fn add_counter(&mut self) -> usize {
        self.totals.push(0);
        self.totals.len() - 1
    }
}

impl<'t> Lane<'t> {
    fn push(&mut self, op: &'t Op, gate: Option<Supply>, gives: impl IntoIterator<Item = Supply>) {
        let (first, before) = (self.gives.len(), self.steps.last().map_or(0, |step| step.gates));
        self.gives.extend(gives);
        if gate.is_some() || self.gives.len() > first {
            self.moves.push(Move { position: self.steps.len(), gate, gives: first..self.gives.len() });
        }
        self.steps.push(Step { op, rank: usize::MAX, gates: before + usize::from(gate.is_some()) });
    }
}

impl<'t> Schedule<'t> {
    pub fn of(trace: &'t Trace, budget: &mut Budget) -> Result<Self, Unfinished> {
        budget.spend(STEP_COST * trace.threads.iter().map(|thread| thread.ops.len() as u64 + 4).sum::<u64>())?;
        let mut schedule = Schedule::lay_out(trace);
        schedule.run(trace);
        schedule.set_clocks(trace, budget)?;
        Ok(schedule)
    }

    pub fn step(&self, at: At) -> &Step<'t> {
        &self.lanes[at.lane].steps[at.position]
    }

    pub fn op(&self, at: At) -> &'t Op {
        self.step(at).op
    }

    /// The step that a lane never passes.
    pub fn stop(&self, lane: usize) -> Option<At> {
        let own = &self.lanes[lane];
        (own.reached < own.steps.len()).then_some(At { lane, position: own.reached })
    }

    fn lay_out(trace: &'t Trace) -> Self {
        let first_joint = trace.counters.len();
        let joints = trace.joints.iter().map(|&size| (size as i128, vec![])).collect();
        let mut tally =
            Tally { totals: vec![0; first_joint + trace.joints.len()], first_joint, joints, ..Tally::default() };
        let never = tally.add_counter();
        let (mut lanes, mut teams, mut lane_of) = (Vec::<Lane>::new(), Vec::<Vec<usize>>::new(), Vec::new());
        let mut known: FxHashMap<(usize, &Who), usize> = FxHashMap::default();
        // For each thread: its parent's fork, and the counters of its start and of its end.
        let mut links: Vec<Option<(&Op, usize, usize)>> = vec![None; trace.threads.len()];
        let one = |counter| Supply { counter, amount: 1 };
        for (number, thread) in trace.threads.iter().enumerate() {
            let at = *known.entry((thread.team, &thread.who)).or_insert_with(|| {
                teams.resize(teams.len().max(thread.team + 1), vec![]);
                let (who, team, seat) = (&thread.who, thread.team, teams[thread.team].len());
                teams[team].push(lanes.len());
                lanes.push(Lane {
                    who,
                    team,
                    seat,
                    steps: vec![],
                    moves: vec![],
                    gives: vec![],
                    reached: 0,
                    clocks: vec![],
                });
                lanes.len() - 1
            });
            lane_of.push(at);
            let (lane, link) = (&mut lanes[at], links[number]);
            link.into_iter().for_each(|(fork, start, _)| lane.push(fork, Some(one(start)), []));
            for op in &thread.ops {
                match (&op.kind, op.transfer().and_then(|transfer| transfer.joint)) {
                    (OpKind::Fork(children), _) => {
                        let (start, end) = (tally.add_counter(), tally.add_counter());
                        children.iter().for_each(|&child| links[child] = Some((op, start, end)));
                        lane.push(op, None, [one(start)]);
                        lane.push(op, Some(Supply { counter: end, amount: children.len() as i128 }), []);
                    }
                    (&OpKind::Wait { counter, .. } | &OpKind::WaitPhase { counter, .. }, _) => {
                        lane.push(op, Some(one(counter)), []);
                    }
                    (OpKind::Stray { .. } | OpKind::Unknown(_), _) => lane.push(op, Some(one(never)), []),
                    (_, Some(joint)) => {
                        tally.joints[joint].1.extend(op.supplies());
                        lane.push(op, None, [one(first_joint + joint)]);
                    }
                    _ => lane.push(op, None, op.supplies().copied()),
                }
            }
            link.into_iter().for_each(|(fork, _, end)| lane.push(fork, None, [one(end)]));
        }
        tally.waiting = vec![vec![]; tally.totals.len()];
        Schedule { lanes, teams, lane_of, order: vec![], gates: vec![vec![]; first_joint], overruns: vec![], tally }
    }

    /// Also gives each wait the total that it needs.
    fn run(&mut self, trace: &Trace) {
        let (tally, mut next) = (&mut self.tally, vec![0; self.lanes.len()]);
        let mut taken = vec![0; trace.counters.len()];
        // For each lane and named barrier, the completion that its latest arrival is part of.
        let mut joined: FxHashMap<(usize, usize), i128> = FxHashMap::default();
        tally.ready.extend(0..self.lanes.len());
        while let Some(at) = tally.ready.pop_front() {
            let lane = &mut self.lanes[at];
            while let Some(Move { position, gate, gives }) = lane.moves.get_mut(next[at]) {
                let kind = &lane.steps[*position].op.kind;
                if let Some(Supply { counter, amount: total }) = gate {
                    match *kind {
                        OpKind::Wait { amount, .. } => *total = taken[*counter] + amount,
                        OpKind::WaitPhase { phase, .. } => {
                            let phase = phase.or_else(|| joined.get(&(at, *counter)).copied()).unwrap_or(0);
                            *total = phase * trace.counters[*counter].arrivals();
                        }
                        _ => {}
                    }
                    if tally.totals[*counter] < *total {
                        tally.waiting[*counter].push(at);
                        break;
                    } else if let OpKind::Wait { decrement: true, .. } = kind {
                        taken[*counter] = *total;
                    }
                    self.gates
                        .get_mut(*counter)
                        .into_iter()
                        .for_each(|all| all.push((At { lane: at, position: *position }, *total)));
                }
                if let &OpKind::Supply(Supply { counter, .. }) = kind
                    && let CounterKind::Barrier { named: true, arrivals, .. } = trace.counters[counter].kind
                {
                    joined.insert((at, counter), tally.totals[counter] / arrivals + 1);
                }
                lane.gives[gives.clone()].iter().for_each(|&supply| tally.give(supply));
                next[at] += 1;
            }
            let reached = lane.moves.get(next[at]).map_or(lane.steps.len(), |next| next.position);
            for position in std::mem::replace(&mut lane.reached, reached)..reached {
                lane.steps[position].rank = self.order.len();
                self.order.push(At { lane: at, position });
            }
        }
        for (at, lane) in self.lanes.iter().enumerate() {
            if let Some(&Move { position, gate: Some(gate), .. }) = lane.moves.get(next[at]) {
                self.gates
                    .get_mut(gate.counter)
                    .into_iter()
                    .for_each(|all| all.push((At { lane: at, position }, gate.amount)));
            }
        }
    }
}
