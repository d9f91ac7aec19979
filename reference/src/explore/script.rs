//! A trace, laid out for the machine.
//!
//! A thread is a list of *stops*. At a stop it may be making any of the plain accesses since the last one, since no
//! other thread can tell how far it is. It leaves the stop by doing something that others can see.

use rustc_hash::FxHashMap;

use super::hazards::{self, Hazard, Use};
use crate::order::{Engine, Op, OpKind, Supply, Trace, Transfer, Who};
use gridproof_model::spec::Program;
use gridproof_model::spec::program::{Action, Fence, Group, StatementId};

pub struct Script<'t> {
    pub trace: &'t Trace,
    pub threads: Vec<Vec<Stop<'t>>>,
    pub flights: Vec<Flight<'t>>,
    pub uses: Vec<Use<'t>>,
    pub hazards: Vec<Hazard<'t>>,
    /// For each counter and each allocation, the stops that wait on it or end it.
    pub waits: Vec<Vec<Place>>,
    pub ends: Vec<Vec<Place>>,
    /// The loops whose iterations may overlap.
    pub independent: Vec<StatementId>,
    /// How many pairs of a thread and a barrier there are.
    pub tickets: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub thread: usize,
    pub stop: i32,
}

pub struct Stop<'t> {
    pub uses: Vec<usize>,
    pub leave: Leave<'t>,
}

pub enum Leave<'t> {
    Pass,
    Enter,
    Start(usize),
    /// A ticket remembers which completion of a named barrier a thread's latest arrival is part of.
    Supply {
        supply: Supply,
        ticket: usize,
    },
    Wait {
        counter: usize,
        amount: i128,
        decrement: bool,
    },
    WaitPhase {
        counter: usize,
        phase: Option<i128>,
        ticket: usize,
    },
    Await {
        flights: Vec<usize>,
        read_only: bool,
    },
    Fence(Fence),
    Spawn(&'t [usize]),
    Join(&'t [usize]),
    End(&'t [usize]),
    Stray,
}

/// A transfer.
pub struct Flight<'t> {
    pub transfer: &'t Transfer,
    pub uses: Vec<usize>,
    /// The previous and the next transfer that its thread gives to the same engine.
    pub before: Option<usize>,
    pub next: Option<usize>,
    /// Itself, and those that end with it.
    pub joint: Vec<usize>,
}

/// What the threads of one [`Who`] have started. The last group of each kind is open.
#[derive(Default)]
struct Queues {
    groups: [Vec<Vec<usize>>; 3],
    last_product: Option<usize>,
}

impl Queues {
    fn of(&mut self, group: Group) -> &mut Vec<Vec<usize>> {
        let groups = &mut self.groups[group as usize];
        if groups.is_empty() {
            groups.push(vec![]);
        }
        groups
    }
}

impl<'t> Script<'t> {
    pub fn new(program: &Program, trace: &'t Trace) -> Option<Self> {
        let overlaps = |action: &Action| matches!(action, Action::For(each) if each.independent);
        let mut script = Script {
            trace,
            independent: program.statements().filter(|it| overlaps(&it.action)).map(|it| it.id).collect(),
            threads: vec![],
            flights: vec![],
            uses: vec![],
            hazards: vec![],
            waits: vec![vec![]; trace.counters.len()],
            ends: vec![vec![]; trace.allocations.len()],
            tickets: 0,
        };
        let (mut queues, mut tickets) = (FxHashMap::<&Who, Queues>::default(), FxHashMap::default());
        for (number, thread) in trace.threads.iter().enumerate() {
            let mut ticket = |counter: usize| {
                let next = tickets.len();
                *tickets.entry((&thread.who, counter)).or_insert(next)
            };
            script.lay_out(number, queues.entry(&thread.who).or_default(), &mut ticket)?;
        }
        script.tickets = tickets.len();
        for own in 0..script.flights.len() {
            let joint = script.flights[own].transfer.joint;
            let is_in =
                |&other: &usize| other == own || joint.is_some() && script.flights[other].transfer.joint == joint;
            script.flights[own].joint = (0..script.flights.len()).filter(is_in).collect();
        }
        hazards::pair(&mut script);
        (!trace.only_proves).then_some(script)
    }

    pub fn who(&self, thread: usize) -> &'t Who {
        &self.trace.threads[thread].who
    }

    /// The allocations that have this one's memory: aliases, or one for each entry of a scope.
    pub fn lives(&self, allocation: usize) -> impl Iterator<Item = usize> {
        let all = &self.trace.allocations;
        (0..all.len()).filter(move |&other| all[other].memory == all[allocation].memory)
    }

    fn lay_out(&mut self, thread: usize, queues: &mut Queues, ticket: &mut dyn FnMut(usize) -> usize) -> Option<()> {
        let (mut stops, mut plain, mut started) = (Vec::new(), Vec::new(), FxHashMap::default());
        for (position, op) in self.trace.threads[thread].ops.iter().enumerate() {
            let place = Place { thread, stop: stops.len() as i32 };
            let leave = match &op.kind {
                _ if !op.is_sure => return None,
                OpKind::Unknown(_) => return None,
                OpKind::Access(_) => {
                    plain.extend(self.add_uses(op, place, None));
                    continue;
                }
                // Iterations that overlap are no threads, so they can only be given plain accesses.
                _ if op.moment.loops.iter().any(|it| self.independent.contains(&it.statement)) => return None,
                // These race as plain accesses do. That they go on until a fence is a hazard.
                OpKind::Start(transfer) if matches!(transfer.engine, Engine::TmemLoad | Engine::TmemStore) => {
                    plain.extend(self.add_uses(op, place, None));
                    Leave::Pass
                }
                OpKind::Start(transfer) => {
                    started.insert(position, self.flights.len());
                    Leave::Start(self.add_flight(op, transfer, place, queues))
                }
                OpKind::Commit(group) => {
                    queues.of(*group).push(vec![]);
                    continue;
                }
                &OpKind::WaitGroup { group, leaving, read_only } => {
                    let groups = queues.of(group);
                    Leave::Await { flights: groups[..(groups.len() - 1).saturating_sub(leaving)].concat(), read_only }
                }
                OpKind::Finish(position) => Leave::Await { flights: vec![*started.get(position)?], read_only: false },
                OpKind::Enter => Leave::Enter,
                &OpKind::Supply(supply) => Leave::Supply { supply, ticket: ticket(supply.counter) },
                &OpKind::Wait { counter, amount, decrement } => {
                    self.waits[counter].push(place);
                    Leave::Wait { counter, amount, decrement }
                }
                &OpKind::WaitPhase { counter, phase } => {
                    self.waits[counter].push(place);
                    Leave::WaitPhase { counter, phase, ticket: ticket(counter) }
                }
                OpKind::Fence(fence) => Leave::Fence(*fence),
                OpKind::Fork(children) => {
                    stops.push(Stop { uses: std::mem::take(&mut plain), leave: Leave::Spawn(children) });
                    Leave::Join(children)
                }
                OpKind::End(allocations) => {
                    allocations.iter().for_each(|&allocation| self.ends[allocation].push(place));
                    Leave::End(allocations)
                }
                OpKind::Stray { .. } => Leave::Stray,
            };
            stops.push(Stop { uses: std::mem::take(&mut plain), leave });
        }
        stops.push(Stop { uses: plain, leave: Leave::Pass });
        self.threads.push(stops);
        Some(())
    }

    fn add_uses(&mut self, op: &'t Op, place: Place, flight: Option<usize>) -> Vec<usize> {
        let first = self.uses.len();
        self.uses.extend(op.accesses().iter().map(|access| Use::new(op, access, place, flight)));
        (first..self.uses.len()).collect()
    }

    fn add_flight(&mut self, op: &'t Op, transfer: &'t Transfer, start: Place, queues: &mut Queues) -> usize {
        let own = self.flights.len();
        let is_a_product = matches!(transfer.engine, Engine::Wgmma | Engine::TensorCore { .. });
        let before = if is_a_product { queues.last_product.replace(own) } else { None };
        if let Some(before) = before {
            self.flights[before].next = Some(own);
        }
        if let Some(open) = transfer.group.and_then(|group| queues.of(group).last_mut()) {
            open.push(own);
        }
        let uses = self.add_uses(op, start, Some(own));
        self.flights.push(Flight { transfer, uses, before, next: None, joint: vec![] });
        own
    }
}
