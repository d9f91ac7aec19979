//! The operations of statements that have no block.

use super::places::Manner;
use super::{Going, Recorder, Stop};
use crate::execute::arrays::positions;
use crate::order::{Access, CounterKind, Engine, OpKind, Supply, Transfer, Who};
use gridproof_model::spec::Target;
use gridproof_model::spec::program::{
    Action, Amount, Copy, Group, Memory, Overrun, Product, RefKind, Statement, Value, View, WriteMode,
};

impl<'p> Recorder<'p> {
    pub(super) fn operate(&mut self, statement: &'p Statement) -> Going {
        let role = self.slice.role(statement);
        if role.is_recorded && self.is_a_survey() {
            self.survey(statement)?;
        } else if role.is_recorded {
            self.record(statement)?;
        }
        match &statement.action {
            Action::Steal { taken, step, .. } => self.steal(statement, *taken, step),
            _ if role.computes => Ok(self.machine.act(statement)?),
            _ => Ok(()),
        }
    }

    fn is_a_survey(&self) -> bool {
        !std::ptr::eq(self.slice, &self.script.whole)
    }

    /// Lists what a statement touches, as if it did so at once.
    fn survey(&mut self, statement: &'p Statement) -> Going {
        let accesses = match &statement.action {
            Action::Copy(copy) => self.ends_of(copy, None)?,
            Action::Read(_) | Action::Write(_) => return self.record(statement),
            Action::Steal { .. } => vec![],
            _ => return Err(self.lost("the use of global memory")),
        };
        accesses.into_iter().try_for_each(|access| self.emit(OpKind::Access(access)))
    }

    fn record(&mut self, statement: &'p Statement) -> Going {
        match &statement.action {
            Action::Read(read) if !self.program[read.view.of].holds_data() => Ok(()),
            Action::Read(read) => self.load_or_store(&read.view, read.mask, Manner::default(), read.asynchronous),
            Action::Write(write) => {
                let how = Manner { writes: true, atomic: write.mode == WriteMode::Atomic, ..Manner::default() };
                self.load_or_store(&write.view, write.mask, how, write.asynchronous)
            }
            Action::Steal { answer, .. } => self.load_or_store(answer, None, Manner::default(), false),
            Action::Copy(copy) if copy.collective.is_empty() => self.copy(copy),
            Action::Copy(copy) => self.copy_together(copy),
            Action::Product(product) => self.product(product),
            Action::Signal { semaphore, amount, peer } => {
                let host = self.peer(peer, false)?;
                let amount =
                    self.known(*amount)?.filter(|&it| it >= 0).ok_or_else(|| self.lost("the amount of the signal"))?;
                let supply = self.supply_to(semaphore, host.as_ref(), amount)?;
                self.emit(OpKind::Supply(supply))
            }
            Action::Wait { semaphore, amount, decrement } => {
                let amount = match amount {
                    Amount::Count(count) => {
                        self.known(*count)?.filter(|&it| it >= 0).ok_or_else(|| self.lost("the amount of the wait"))?
                    }
                    Amount::BytesOf(view) => self.size(view)?,
                };
                let counter = self.counter_to_wait_on(semaphore)?;
                self.ledger.balances[counter] -= if *decrement { amount } else { 0 };
                self.emit(OpKind::Wait { counter, amount, decrement: *decrement })
            }
            Action::Arrive { barrier, tensor_core: false } => {
                self.arrivals(barrier, None)?.into_iter().try_for_each(|supply| self.emit(OpKind::Supply(supply)))
            }
            Action::Arrive { barrier, .. } => {
                let once_written = self.arrivals(barrier, None)?;
                self.start(Transfer { once_written, ..Transfer::new(Engine::TensorCore { is_a_copy: false }, vec![]) })
            }
            Action::WaitPhase { barrier } => {
                let counter = self.counter_to_wait_on(barrier)?;
                let phase = match self.ledger.trace.counters[counter].kind {
                    CounterKind::Barrier { named: true, .. } => None,
                    _ => Some(
                        self.ledger
                            .next_phase(self.lane, counter)
                            .ok_or_else(|| self.lost("the phase of each warp"))?,
                    ),
                };
                self.emit(OpKind::WaitPhase { counter, phase })
            }
            Action::Commit(group) => self.insist().and_then(|()| self.emit(OpKind::Commit(*group))),
            &Action::WaitGroup { group, leaving, read_only } => {
                let leaving = self
                    .known(leaving)?
                    .and_then(|it| it.try_into().ok())
                    .ok_or_else(|| self.lost("the count of the wait"))?;
                self.insist().and_then(|()| self.emit(OpKind::WaitGroup { group, leaving, read_only }))
            }
            Action::Fence(fence) => self.insist().and_then(|()| self.emit(OpKind::Fence(*fence))),
            Action::Check(test) => match self.known(*test)? {
                Some(0) if self.unsure.is_empty() => {
                    Err(Stop::Unknown(format!("the kernel stops at its own check{}", self.at_line())))
                }
                truth => {
                    self.ledger.trace.only_proves |= truth.is_none_or(|truth| truth == 0);
                    Ok(())
                }
            },
            Action::Opaque { reason, .. } => Err(Stop::Unknown(reason.clone())),
            _ => Ok(()),
        }
    }

    fn start(&mut self, transfer: Transfer) -> Going {
        if transfer.engine != Engine::Copy || transfer.once_written.is_empty() {
            self.insist()?;
        }
        self.emit(OpKind::Start(transfer.into()))
    }

    fn load_or_store(&mut self, view: &'p View, mask: Option<Value>, how: Manner, is_asynchronous: bool) -> Going {
        let is_on = match mask {
            Some(Value::Scalar(mask)) => self.known(mask)?,
            Some(Value::Array(_)) => None,
            None => Some(1),
        };
        if is_on == Some(0) {
            return Ok(());
        }
        let Some(access) = self.access(view, None, Manner { is_masked: is_on.is_none(), ..how })? else {
            return Ok(());
        };
        match (is_asynchronous, self.program[view.of].memory) {
            (false, _) => self.emit(OpKind::Access(access)),
            (true, Memory::Tmem) => {
                self.start(Transfer::new(if how.writes { Engine::TmemStore } else { Engine::TmemLoad }, vec![access]))
            }
            (true, _) => Err(self.lost("the end of the asynchronous access")),
        }
    }

    fn supply_to(&mut self, view: &'p View, host: Option<&Who>, amount: i128) -> Going<Supply> {
        let counter = self.counter(view, host)?;
        self.ledger.balances[counter] += amount;
        Ok(Supply { counter, amount })
    }

    fn counter_to_wait_on(&mut self, view: &'p View) -> Going<usize> {
        let counter = self.counter(view, None)?;
        let is_from_outside =
            !self.script.scoped[view.of.0] || self.ledger.trace.counters[counter].allocation + 1 < self.before_overlap;
        if self.before_overlap > 0 && is_from_outside {
            return Err(self.lost("the order of the overlapping iterations' waits"));
        }
        Ok(counter)
    }

    /// An arrival on a cluster's barrier also goes to each block that differs along one of its axes.
    fn arrivals(&mut self, barrier: &'p View, host: Option<&Who>) -> Going<Vec<Supply>> {
        let mut supplies = vec![self.supply_to(barrier, host, 1)?];
        if let (RefKind::Barrier { collective, .. }, None) = (&self.program[barrier.of].kind, &barrier.remote) {
            for &axis in collective {
                let own = host.unwrap_or(&self.who).clone();
                for other in self.along(&[axis]).into_iter().filter(|other| other.block != own.block) {
                    supplies.push(self.supply_to(barrier, Some(&other), 1)?);
                }
            }
        }
        Ok(supplies)
    }

    /// The blocks that differ from this one only on these axes of the cluster.
    fn along(&self, axes: &[usize]) -> Vec<Who> {
        let sizes: Vec<i128> = axes.iter().map(|&axis| self.layout.cluster[axis]).collect();
        let block = |at: Vec<i128>| {
            let mut who = self.who.clone();
            axes.iter().zip(at).for_each(|(&axis, at)| who.block[axis] = at);
            who
        };
        positions(&sizes).map(block).collect()
    }

    fn ends_of(&mut self, copy: &'p Copy, host: Option<&Who>) -> Going<Vec<Access>> {
        let clips = |view: &View| copy.tma && self.program[view.of].memory == Memory::Global;
        let source = Manner { clips: clips(&copy.source) && copy.overrun != Overrun::Promised, ..Manner::default() };
        let written = copy
            .destination
            .as_ref()
            .map(|view| (view, Manner { writes: true, atomic: copy.add, clips: clips(view), is_masked: false }));
        let mut accesses = Vec::new();
        accesses.extend(self.access(&copy.source, None, source)?);
        if let Some(view) = &copy.indices {
            accesses.extend(self.access(view, None, Manner::default())?);
        }
        if let Some((view, how)) = written {
            accesses.extend(self.access(view, host, how)?);
        }
        Ok(accesses)
    }

    fn transfer_of(&mut self, copy: &'p Copy, host: Option<&Who>) -> Going<Transfer> {
        // Only the TMA goes through the asynchronous proxy.
        Ok(Transfer { is_fenced: copy.fenced || !copy.tma, ..Transfer::new(Engine::Copy, self.ends_of(copy, host)?) })
    }

    fn copy(&mut self, copy: &'p Copy) -> Going {
        let (host, Some(destination)) = (self.peer(&copy.peer, false)?, &copy.destination) else { return Ok(()) };
        let mut transfer = self.transfer_of(copy, host.as_ref())?;
        if let Some(sent) = &copy.sent {
            let amount = self.size(&copy.source)?;
            transfer.once_read.push(self.supply_to(sent, None, amount)?);
        }
        if let Some(signal) = &copy.signal {
            let amount = self.size(destination)?;
            transfer.once_written.push(self.supply_to(signal, host.as_ref(), amount)?);
        }
        if let Some(barrier) = &copy.arrive {
            transfer.once_written.push(self.supply_to(barrier, host.as_ref(), 1)?);
        }
        if transfer.once_written.is_empty() && self.program.launch.target != Target::Tpu {
            let is_a_store = self.program[destination.of].memory == Memory::Global;
            transfer.group = Some(if is_a_store { Group::Stores } else { Group::Loads });
        }
        self.start(transfer)
    }

    /// Each block's part of a multicast goes to every block, so each barrier waits for all the parts.
    fn copy_together(&mut self, copy: &'p Copy) -> Going {
        let barrier = copy
            .arrive
            .as_ref()
            .filter(|_| copy.peer.is_here())
            .ok_or_else(|| self.lost("the end of the collective copy"))?;
        self.insist()?;
        let (blocks, own) = (self.along(&copy.collective), self.who.clone());
        self.machine.spend(16 * blocks.len())?;
        let issues = self.ledger.issues.entry((self.lane, copy.collective.clone())).or_default();
        let number = std::mem::replace(issues, *issues + 1);
        let hosts = if copy.partitioned_axis.is_some() { std::slice::from_ref(&own) } else { &blocks };
        for host in hosts {
            let (listener, size) = if copy.leader {
                (&blocks[0], blocks.len() * hosts.len())
            } else {
                (host, if hosts.len() == 1 { 1 } else { blocks.len() })
            };
            let joints = &mut self.ledger.trace.joints;
            let joint =
                *self.ledger.joints.entry((listener.clone(), copy.collective.clone(), number)).or_insert(joints.len());
            joints.resize(joints.len().max(joint + 1), size);
            let mut transfer =
                Transfer { joint: Some(joint), ..self.transfer_of(copy, Some(host).filter(|&host| *host != own))? };
            if *listener == own && *host == own {
                transfer.once_written.push(self.supply_to(barrier, None, 1)?);
            }
            self.start(transfer)?;
        }
        Ok(())
    }

    fn product(&mut self, product: &'p Product) -> Going {
        let is_a_copy = product.views.len() == 1 && product.values.is_empty();
        let in_tmem = self.program[product.accumulator.of].memory == Memory::Tmem || product.arrive.is_some();
        let mut transfer =
            Transfer::new(if in_tmem { Engine::TensorCore { is_a_copy } } else { Engine::Wgmma }, vec![]);
        transfer.group = (!in_tmem).then_some(Group::Products);
        // It is for this block and the other of its pair.
        let mut partner = None;
        if let Some(&axis) =
            product.collective.last().filter(|&&axis| (self.who.block[axis] ^ 1) < self.layout.cluster[axis])
        {
            partner.insert(self.who.clone()).block[axis] ^= 1;
        }
        for host in [None].into_iter().chain(partner.as_ref().map(Some)) {
            transfer.accesses.extend(self.access(
                &product.accumulator,
                host,
                Manner { writes: true, ..Manner::default() },
            )?);
            for view in &product.views {
                transfer.accesses.extend(self.access(view, host, Manner::default())?);
            }
            if let Some(barrier) = &product.arrive {
                transfer.once_written.push(self.supply_to(barrier, host, 1)?);
            }
        }
        self.start(transfer)
    }
}
