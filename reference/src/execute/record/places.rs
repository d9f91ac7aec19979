//! Which allocation a view is of, and which bits or which counter of it.

use std::rc::Rc;

use super::lattice::{Lattice, Pick};
use super::{Going, Recorder, Stop};
use crate::eval::product;
use crate::execute::values::{Known, all_known};
use crate::order::{Access, Allocation, Coordinate, Counter, CounterKind, OpKind, Recast, Space, Who};
use gridproof_model::spec::program::{Change, Item, Memory, Owner, Peer, RefId, RefKind, View};
use gridproof_model::spec::{RuleId, Target};

/// A view, with its indices evaluated.
#[derive(Clone)]
pub struct Spot {
    pub allocation: usize,
    pub lattice: Lattice,
    /// After a recast: the number of that view, and the same elements within it.
    pub recast: Option<(usize, Lattice)>,
}

#[derive(Clone, Copy, Default)]
pub struct Manner {
    pub writes: bool,
    pub atomic: bool,
    /// What lies outside is dropped.
    pub clips: bool,
    /// Some elements may be left out.
    pub is_masked: bool,
}

/// Row-major.
fn unflatten(mut flat: i128, sizes: &[i128]) -> Vec<i128> {
    let mut at = vec![0; sizes.len()];
    for (at, &size) in at.iter_mut().zip(sizes).rev() {
        (*at, flat) = (flat % size.max(1), flat / size.max(1));
    }
    at
}

impl Spot {
    pub fn index(&mut self, picks: &[Pick]) {
        self.each().for_each(|lattice| lattice.index(picks));
    }

    fn each(&mut self) -> impl Iterator<Item = &mut Lattice> {
        [&mut self.lattice].into_iter().chain(self.recast.as_mut().map(|it| &mut it.1))
    }
}

impl<'p> Recorder<'p> {
    fn coordinate(&mut self, what: Coordinate, value: Known, size: i128) -> Going<i128> {
        let value = value.ok_or_else(|| self.lost("the target"))?;
        if (0..size).contains(&value) {
            return Ok(value);
        }
        self.push(OpKind::Stray { what, value, size });
        Err(Stop::Noted)
    }

    /// `None` for here. With `is_in_cluster`, the peer is a block and not a device.
    pub(super) fn peer(&mut self, peer: &Peer, is_in_cluster: bool) -> Going<Option<Who>> {
        if peer.is_here() {
            return Ok(None);
        }
        self.insist()?;
        let (mut who, sizes) =
            (self.who.clone(), if is_in_cluster { &self.layout.cluster } else { &self.layout.mesh }.clone());
        let given = peer.device.iter().map(|&expr| self.known(expr)).collect::<Going<Vec<_>>>()?;
        let axis = if is_in_cluster { Coordinate::ClusterAxis } else { Coordinate::MeshAxis };
        let own = if is_in_cluster { &mut who.block } else { &mut who.device };
        match given[..] {
            [] => {}
            [flat] if peer.logical && !sizes.is_empty() => {
                *own = unflatten(self.coordinate(Coordinate::Logical, flat, product(&sizes))?, &sizes)
            }
            _ if given.len() != sizes.len() => return Err(self.lost("the mesh of the target")),
            _ => {
                *own =
                    (0..sizes.len()).map(|at| self.coordinate(axis(at), given[at], sizes[at])).collect::<Going<_>>()?
            }
        }
        if let Some(core) = peer.core {
            let (core, cores) = (self.known(core)?, self.layout.cores.clone());
            // A core that has no steps does not run the kernel.
            let is_idle = self.program.core_axes.is_empty()
                && !self.program.sparse_core
                && core.is_some_and(|core| core >= self.layout.shares);
            if cores.is_empty() || (is_idle && core < Some(product(&cores))) {
                return Err(self.lost("the core that is the target"));
            }
            who.core = unflatten(self.coordinate(Coordinate::Core, core, product(&cores))?, &cores);
        }
        Ok(Some(who))
    }

    /// Where a view is, if that is not here. `or` is where its statement sends it.
    pub(super) fn host(&mut self, view: &View, or: Option<&Who>) -> Going<Option<Who>> {
        let is_in_cluster = self.program.launch.target != Target::Tpu && self.program[view.of].memory != Memory::Global;
        match &view.remote {
            Some(peer) if peer.is_here() => Err(self.lost("the access to all devices")),
            Some(peer) => self.peer(peer, is_in_cluster),
            None => Ok(or.cloned()),
        }
    }

    /// The copy of a ref that is alive here, or the same one of `host`'s.
    pub(super) fn allocation(&mut self, of: RefId, host: Option<&Who>) -> Going<usize> {
        if let (Some(allocation), None) = (self.allocations[of.0], host) {
            return Ok(allocation);
        }
        self.machine.spend(48)?;
        let (program, (birth, forks)) = (self.program, self.births[of.0]);
        let (own, is_tpu, mut home) =
            (&program[of], program.launch.target == Target::Tpu, host.unwrap_or(&self.who).clone());
        let is_scoped = self.script.scoped[of.0];
        let threads = if is_scoped { forks } else { home.forks.iter().take_while(|fork| !fork.1).count() };
        home.forks.truncate(if own.owner == Owner::Thread { threads } else { 0 });
        match own.owner {
            Owner::Device => (home.core, home.block) = (vec![], vec![]),
            Owner::Cluster if is_tpu => home.core.truncate(1),
            Owner::Cluster | Owner::Core => home.block.clear(),
            Owner::Block | Owner::Thread => {}
        }
        let key = (of, home, birth);
        let allocation = match self.ledger.allocations.get(&key) {
            Some(&allocation) => allocation,
            None => self.allocate(key)?,
        };
        if host.is_none() && (is_scoped || own.owner != Owner::Thread) {
            self.allocations[of.0] = Some(allocation);
        }
        Ok(allocation)
    }

    fn allocate(&mut self, key: (RefId, Who, usize)) -> Going<usize> {
        let (program, (of, home, birth)) = (self.program, key.clone());
        let (own, is_tpu) = (&program[of], program.launch.target == Target::Tpu);
        let window =
            program.operand_of(of).filter(|blocked| !is_tpu && !program.is_staged(blocked) && own.holds_data());
        let shape =
            window.map_or(own.shape.clone(), |blocked| blocked.operand.dims.iter().map(|dim| dim.extent).collect());
        let shape = all_known(&self.machine.sizes(&shape)?)
            .ok_or_else(|| Stop::Unknown(format!("the shape of `{}` is not followed", own.label)))?;
        // Each entry of a scope gets the same bytes. That shows only if somebody else uses them too.
        let is_shared =
            if is_tpu { self.script.targeted[of.0] || own.owner == Owner::Cluster } else { own.owner != Owner::Thread };
        let birth = if is_shared && self.script.scoped[of.0] { 0 } else { birth };
        let next = self.ledger.memories.len();
        let memory = *self.ledger.memories.entry((self.script.memory_of[of.0], home.clone(), birth)).or_insert(next);
        let space = match own.memory {
            Memory::Smem if !is_tpu => Space::Proxied,
            Memory::Tmem => Space::Tmem,
            _ => Space::Other,
        };
        let bits = if own.holds_data() { own.dtype.map_or(32, |dtype| dtype.bits) } else { 1 };
        let all = &mut self.ledger.trace.allocations;
        all.push(Allocation { of, home, memory, shape, bits, space });
        self.ledger.allocations.insert(key, all.len() - 1);
        Ok(all.len() - 1)
    }

    pub(super) fn whole(&self, allocation: usize) -> Spot {
        let own = &self.ledger.trace.allocations[allocation];
        Spot { allocation, lattice: Lattice::new(&own.shape, own.bits), recast: None }
    }

    pub(super) fn spot(&mut self, view: &'p View, host: Option<&Who>) -> Going<Spot> {
        let mut spot = match self.frames[view.of.0].clone() {
            Some(frame) => {
                let of = self.ledger.trace.allocations[frame.allocation].of;
                Spot { allocation: if host.is_some() { self.allocation(of, host)? } else { frame.allocation }, ..frame }
            }
            None => self.allocation(view.of, host).map(|allocation| self.whole(allocation))?,
        };
        for step in &view.steps {
            self.machine.spend(8)?;
            match &step.change {
                Change::Index { items, gathered, gathered_at } => {
                    let picks = items.iter().map(|item| self.pick(item)).collect::<Going<Vec<_>>>()?;
                    spot.index(&picks);
                    let gathered = self.machine.sizes(gathered)?;
                    spot.each().for_each(|lattice| lattice.insert(*gathered_at, &gathered));
                }
                Change::Transpose { order } => spot.each().for_each(|lattice| lattice.transpose(order)),
                change => {
                    let shape = self.machine.sizes(&step.shape)?;
                    self.reshape(&mut spot, view, change, &shape);
                }
            }
        }
        Ok(spot)
    }

    fn pick(&mut self, item: &Item) -> Going<Pick> {
        Ok(match *item {
            Item::At(at) => Pick::At(self.known(at)?),
            Item::Whole => Pick::Whole,
            Item::Array(_) => Pick::At(None),
            Item::Slice { start, size, stride } => match self.known(size)? {
                Some(..0) => return Err(Stop::Unknown(format!("the slice{} has a negative size", self.at_line()))),
                size => Pick::Slice { start: self.known(start)?, size, stride },
            },
        })
    }

    fn reshape(&mut self, spot: &mut Spot, view: &View, change: &Change, shape: &[Known]) {
        let before =
            spot.recast.as_ref().map_or((spot.lattice.clone(), None), |(view, lattice)| (lattice.clone(), Some(*view)));
        let (bits, scrambled) = match change {
            // A TPU's bitcast packs rows. Other layouts tile the last two axes.
            Change::Recast { dtype, label } => {
                let keeps_rows = label == "bitcast" && shape.last().copied().flatten() == before.0.last_size();
                (
                    dtype.map_or(before.0.bits, |dtype| dtype.bits),
                    if keeps_rows && view.layout.tiling.is_empty() { 1 } else { 2 },
                )
            }
            _ => (before.0.bits, 0),
        };
        let is_known = before.0.is_exact && !before.0.overruns() && !shape.contains(&None);
        let shape: Vec<i128> = shape.iter().map(|size| size.unwrap_or(i32::MAX.into())).collect();
        let is_regular = spot.each().map(|lattice| lattice.reshape(&shape, bits, scrambled)).last() == Some(true);
        if !is_known {
            (spot.lattice.is_exact, spot.recast) = (false, None);
        } else if !is_regular || scrambled > 0 {
            spot.recast = Some((self.ledger.recast(before, &shape, bits, &view.layout), Lattice::new(&shape, bits)));
        }
    }

    /// `None` if it touches nothing.
    pub(super) fn access_at(&mut self, spot: &Spot, how: Manner) -> Going<Option<Access>> {
        let (own, of) =
            (spot.recast.as_ref().map_or(&spot.lattice, |it| &it.1), self.ledger.trace.allocations[spot.allocation].of);
        let label = &self.program[of].label;
        let is_loose = !own.is_exact || how.is_masked;
        if own.overruns() && !how.clips && !is_loose {
            return Err(Stop::Unknown(format!("the access{} goes outside `{label}`", self.at_line())));
        } else if is_loose && self.plan.unbounded.contains(&of) {
            self.ledger.doubt(Some(RuleId::BufferRace), || format!("an access to `{label}` may be out of bounds"));
        }
        let Some((region, inner)) = spot.lattice.region().zip(own.region()) else { return Ok(None) };
        let recast =
            spot.recast.as_ref().map(|it| Rc::new(Recast { view: it.0, region: inner, fills: spot.lattice.is_exact }));
        let Manner { writes, atomic, .. } = how;
        Ok(Some(Access {
            allocation: spot.allocation,
            region: self.ledger.share(region),
            writes,
            atomic,
            is_exact: !is_loose,
            recast,
        }))
    }

    /// `None` too if its ref is not watched.
    pub(super) fn access(&mut self, view: &'p View, host: Option<&Who>, how: Manner) -> Going<Option<Access>> {
        let host = self.host(view, host)?;
        if !self.slice.watched[view.of.0] || (self.plan.steals_any && self.script.survey.watched[view.of.0]) {
            return Ok(None);
        }
        let spot = self.spot(view, host.as_ref())?;
        self.access_at(&spot, how)
    }

    /// Something that Pallas does to a whole allocation.
    pub(super) fn touch_all(&mut self, allocation: usize, writes: bool, is_exact: bool) -> Going {
        let access = self.access_at(&self.whole(allocation), Manner { writes, ..Manner::default() })?;
        access.map_or(Ok(()), |access| self.emit(OpKind::Access(Access { is_exact, ..access })))
    }

    pub(super) fn counter(&mut self, view: &'p View, host: Option<&Who>) -> Going<usize> {
        let (host, own) = (self.host(view, host)?, &self.program[view.of]);
        let Spot { allocation, lattice, .. } = self.spot(view, host.as_ref())?;
        let is_single =
            lattice.region().is_some_and(|it| it.end() == it.start + 1) || matches!(own.kind, RefKind::Barrier { .. });
        if lattice.overruns() || lattice.region().is_none() {
            return Err(Stop::Unknown(format!("the index of `{}`{} is out of bounds", own.label, self.at_line())));
        } else if !lattice.is_exact || !is_single {
            return Err(self.lost(&format!("the index of `{}`", own.label)));
        }
        let (trace, is_tpu) = (&mut self.ledger.trace, self.program.launch.target == Target::Tpu);
        let Allocation { memory, shape, .. } = &trace.allocations[allocation];
        let counter = *self.ledger.counters.entry((*memory, lattice.start())).or_insert(trace.counters.len());
        if counter == trace.counters.len() {
            let kind = match own.kind {
                RefKind::Barrier { arrivals, orders_tensor_core, ref collective, named } => {
                    let blocks = 1 + collective.iter().map(|&axis| self.layout.cluster[axis] - 1).sum::<i128>();
                    CounterKind::Barrier {
                        arrivals: arrivals.saturating_mul(blocks).clamp(1, i64::MAX.into()),
                        orders_tensor_core,
                        named,
                        is_reused: false,
                    }
                }
                _ => CounterKind::Semaphore { of_bytes: own.kind == RefKind::DmaSemaphore, drains: is_tpu },
            };
            trace.counters.push(Counter {
                allocation,
                index: unflatten(lattice.start(), shape),
                kind,
                needs_entry_of: None,
            });
            self.ledger.balances.push(0);
        }
        let is_private = is_tpu
            && !self.script.targeted[view.of.0]
            && !matches!(own.owner, Owner::Device | Owner::Cluster)
            && self.who.forks.is_empty();
        for at in (0..self.unsure.len()).filter(|&at| !self.unsure[at].contains(&counter)).collect::<Vec<_>>() {
            if !is_private || self.ledger.balances[counter] != 0 {
                self.insist()?;
            }
            self.unsure[at].push(counter);
        }
        Ok(counter)
    }

    /// In bytes.
    pub(super) fn size(&mut self, view: &View) -> Going<i128> {
        let own = &self.program[view.of];
        let recasts = view
            .steps
            .iter()
            .filter_map(|step| if let Change::Recast { dtype, .. } = step.change { dtype } else { None });
        let bits = own.dtype.into_iter().chain(recasts).last().map_or(32, |dtype| dtype.bits);
        let shape = all_known(&self.machine.sizes(view.steps.last().map_or(&own.shape, |step| &step.shape))?);
        let bits = shape.and_then(|shape| product(&shape).checked_mul(bits)).filter(|&bits| bits < 1 << 80);
        Ok((bits.ok_or_else(|| self.lost("the size of the copy"))? + 7) / 8)
    }
}
