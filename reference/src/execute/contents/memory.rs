//! The patches of refs, and what loads, stores, copies and products do with them.

use super::axes::Axes;
use super::patch::{Patch, Region, Source, Taint};
use super::values::finely;
use crate::eval::{inside, product};
use crate::execute::arrays::positions;
use crate::execute::places::{Place, Strides};
use crate::execute::values::Datum;
use crate::execute::values::all_known;
use crate::execute::{Going, Machine};
use gridproof_model::spec::graph::{Expr, LocalId};
use gridproof_model::spec::program::{
    Action, Contents, Copy, Memory, Overrun, Owner, Product, Read, RefId, RefKind, Value, View, Write, WriteMode,
};
use gridproof_model::spec::{Program, Target};

/// A store through a gather or a reshape is followed for this many elements.
const MOST_SCATTERED: i128 = 4096;

pub struct Shades {
    /// That of an operand which is not staged is of the whole array.
    patches: Vec<Patch>,
    /// For each ref, the one whose patch it uses.
    roots: Vec<RefId>,
    /// Another device, another block or something that is not modelled may write it at any time.
    pub foreign: Vec<bool>,
    pub written: Vec<bool>,
}

impl Shades {
    pub fn new(program: &Program) -> Self {
        let count = program.refs.len();
        let (mut roots, is_direct): (Vec<_>, _) =
            ((0..count).map(RefId).collect(), |of: RefId| program[of].memory == Memory::Global);
        for (at, own) in program.refs.iter().enumerate() {
            own.alias.filter(|&other| is_direct(other) && is_direct(RefId(at))).inspect(|it| roots[it.0] = RefId(at));
        }
        let (mut foreign, mut written) = (vec![false; count], vec![false; count]);
        for statement in program.statements() {
            let far = match &statement.action {
                Action::Write(write) => write.view.remote.as_ref().map(|_| vec![write.view.of]),
                Action::Copy(copy) => copy
                    .destination
                    .as_ref()
                    .filter(|to| to.remote.is_some() || !copy.peer.is_here())
                    .map(|it| vec![it.of]),
                Action::Opaque { refs, .. } => Some(refs.clone()),
                _ => None,
            };
            far.into_iter().flatten().for_each(|of| foreign[roots[of.0].0] = true);
            crate::execute::sharing::written_by(statement).into_iter().for_each(|of| written[roots[of.0].0] = true);
        }
        Shades { patches: vec![Patch::CLEAN; count], roots, foreign, written }
    }

    pub fn root(&self, of: RefId) -> RefId {
        self.roots[of.0]
    }

    pub fn patch(&mut self, of: RefId) -> &mut Patch {
        &mut self.patches[self.roots[of.0].0]
    }
}

/// The first lane at or past a position.
fn lane_from(position: i128, origin: i128, stride: i128) -> i128 {
    (position - origin + stride - 1).div_euclid(stride)
}

impl<'p> Machine<'p> {
    pub(in crate::execute) fn shade_birth(&mut self, of: RefId) {
        let (own, on_a_gpu) = (&self.program[of], self.program.launch.target == Target::MosaicGpu);
        let Some(shadow) = self.shadow.as_mut().filter(|shadow| shadow.memory.root(of) == of) else { return };
        shadow.threads.note_birth(of, on_a_gpu && own.owner != Owner::Thread);
        *shadow.memory.patch(of) = Patch::Uniform(match (&own.kind, &own.contents) {
            (RefKind::Accumulator, Contents::Garbage) if !on_a_gpu => Taint::Maybe,
            (RefKind::Data, Contents::Garbage) => Taint::Blank(Source::Fresh),
            _ => Taint::Clean,
        });
    }

    /// The shape that a ref's patch has.
    pub(super) fn extents(&mut self, of: RefId) -> Going<Option<Vec<i128>>> {
        let program = self.program;
        let sizes: Vec<Expr> = match program.operand_of(of).filter(|blocked| !program.is_staged(blocked)) {
            Some(blocked) => blocked.operand.dims.iter().map(|dim| dim.extent).collect(),
            None => program[of].shape.clone(),
        };
        Ok(all_known(&self.sizes(&sizes)?))
    }

    pub(super) fn whole_region(&self, of: RefId) -> Region {
        vec![(i128::MIN, i128::MAX); self.program[of].shape.len()]
    }

    /// The ref's patch, as far as the running statement can count on it when it reads `region`.
    pub(super) fn visible(&mut self, of: RefId, region: Region) -> Going<Patch> {
        let (statement, may_wait) = (self.statement, self.sharing.may_order_stores);
        let is_shared = self.has_rivals && matches!(self.program[of].owner, Owner::Device | Owner::Cluster);
        let shadow = self.shade();
        let of = shadow.memory.root(of);
        let is_written = shadow.memory.written[of.0];
        // Programs run in turn here, and in no order on the device.
        shadow.is_loose |= is_shared && is_written;
        let is_fed = is_written && shadow.threads.note_load(statement, of, region);
        let is_lost = shadow.memory.foreign[of.0] || is_fed || (is_shared && is_written && may_wait);
        Ok(if is_lost { Patch::MAYBE } else { shadow.memory.patch(of).clone() })
    }

    /// In the coordinates of the ref's patch.
    fn reach(&mut self, place: &Place<'p>, shape: &[i128], rank: usize) -> Region {
        match place.strides() {
            Some(strides) => strides.region(shape),
            None => place.outline().map_or(vec![(i128::MIN, i128::MAX); rank], |(strides, own)| strides.region(&own)),
        }
    }

    /// The elements of a view, still blank where they are. Those outside the ref are `outside`.
    pub(super) fn look(&mut self, place: &Place<'p>, outside: Taint) -> Going<Patch> {
        let (Some(shape), Some(extents)) = (all_known(place.shape()), self.extents(place.of)?) else {
            let all = self.visible(place.of, self.whole_region(place.of))?.fold(Taint::or);
            return Ok(Patch::Uniform(all.or(outside).perhaps()));
        };
        let reach = self.reach(place, &shape, extents.len());
        let patch = self.visible(place.of, reach.clone())?;
        if patch.is_clean() && outside == Taint::Clean {
            return Ok(patch);
        }
        let Some(strides) = place.strides() else { return self.look_closely(place, &shape, &patch, &extents, &reach) };
        self.part(&patch, &extents, &strides, &shape, |_| outside)
    }

    /// `outside` is given the axis on which an element leaves the array.
    pub(super) fn part(
        &mut self,
        patch: &Patch,
        extents: &[i128],
        strides: &Strides,
        shape: &[i128],
        outside: impl Fn(usize) -> Taint,
    ) -> Going<Patch> {
        let own = patch.cuts(extents.len());
        let cuts = strides.axes.iter().map(|&(axis, stride)| {
            let ends = [0, extents[axis]].into_iter().chain(own[axis].iter().copied());
            ends.map(|cut| lane_from(cut, strides.origin[axis], stride)).collect()
        });
        self.tabulate(shape, Some(cuts.collect()), |_, lane| {
            let at = strides.at(lane);
            let stray = at.iter().zip(extents).position(|(at, &size)| !(0..size).contains(at));
            Ok(stray.map_or_else(|| patch.at(&at), &outside))
        })
    }

    fn look_closely(
        &mut self,
        place: &Place<'p>,
        shape: &[i128],
        patch: &Patch,
        extents: &[i128],
        reach: &Region,
    ) -> Going<Patch> {
        let meets = |own: &Region| own.iter().zip(reach).all(|(a, b)| a.0 < b.1 && b.0 < a.1);
        self.spend(patch.taints().len())?;
        let met = patch.regions(extents).into_iter().filter(|(own, _)| meets(own));
        match met.map(|pair| pair.1).reduce(Taint::or).unwrap_or(Taint::Clean) {
            _ if shape.contains(&0) => Ok(Patch::CLEAN),
            Taint::Maybe if place.keeps_elements => {
                self.tabulate(shape, finely(vec![vec![]; shape.len()], shape, Axes::MAX), |own, lane| {
                    Ok(own.position_in_patch(place, lane)?.map_or(Taint::Maybe, |at| patch.at(&at)))
                })
            }
            all => Ok(Patch::Uniform(all)),
        }
    }

    fn position_in_patch(&mut self, place: &Place<'p>, lane: &[i128]) -> Going<Option<Vec<i128>>> {
        Ok(self.trace_element(place, lane)?.position().and_then(|at| place.in_array(at)))
    }

    /// What the running statement gets from a view.
    fn take(&mut self, view: &'p View, outside: Taint) -> Going<Patch> {
        if !self.follows_values() || !self.program[view.of].holds_data() {
            return Ok(Patch::CLEAN);
        } else if view.remote.is_some() {
            let shadow = self.shade();
            let root = shadow.memory.root(view.of);
            let is_as_given = !shadow.memory.written[root.0] && shadow.memory.patch(root).is_clean();
            return Ok(if is_as_given { Patch::CLEAN } else { Patch::MAYBE });
        }
        self.note_stale_read(view.of);
        let (place, statement) = (self.place(view)?, self.statement);
        let patch = self.look(&place, outside)?;
        Ok(patch.map(|taint| self.shade().read(taint, view.of, statement)))
    }

    /// Programs that signal each other need not store in the order of their steps, so garbage may or may not be last.
    fn note_order_of_programs(&mut self, root: RefId, value: &Patch) {
        let (program, launch) = (self.program, &self.program.launch);
        let signals = || program.statements().any(|it| matches!(it.action, Action::Signal { .. }));
        let are_several =
            || launch.target != Target::Tpu || (launch.grid.iter().any(|axis| axis.parallel) && signals());
        let is_shared =
            program[root].owner == Owner::Device && program.operand_of(root).is_none_or(|it| !program.is_staged(it));
        if is_shared && self.sharing.may_order_stores && !value.is_clean() && are_several() {
            self.shade().memory.foreign[root.0] = true;
        }
    }

    /// Writes `value` to the elements of a view.
    pub(super) fn put(&mut self, place: &Place<'p>, value: &Patch) -> Going {
        self.put_under(None, place, value)
    }

    /// A lane that `mask` turns off has its old value already, and may point anywhere.
    fn put_under(&mut self, mask: Option<&Datum<'p>>, place: &Place<'p>, value: &Patch) -> Going {
        let (shape, Some(extents)) = (all_known(place.shape()), self.extents(place.of)?) else {
            *self.shade().memory.patch(place.of) = Patch::MAYBE;
            self.shade().threads.lose_track(place.of);
            return Ok(());
        };
        let anywhere = vec![(i128::MIN, i128::MAX); extents.len()];
        let reach = shape.as_ref().map_or(anywhere, |shape| self.reach(place, shape, extents.len()));
        let root = self.shade().memory.root(place.of);
        self.shade().threads.note_store(root, reach.clone(), value.is_clean());
        self.note_order_of_programs(root, value);
        let mut patch = std::mem::replace(self.shade().memory.patch(root), Patch::MAYBE);
        match (&shape, place.strides(), value) {
            (Some(shape), ..) if shape.contains(&0) => {}
            (Some(shape), Some(strides), _) => self.paint(&mut patch, &extents, &strides, shape, value)?,
            (Some(_), None, &Patch::Uniform(taint)) if place.fills_its_outline(self.program) => {
                self.spend(patch.paint(&extents, &reach, vec![], |_, _| taint))?;
            }
            (Some(shape), ..) if self.scatter(&mut patch, &extents, place, shape, (value, mask))? => {}
            _ => {
                let any = value.fold(Taint::or);
                self.spend(patch.paint(&extents, &reach, vec![], |_, old| old.or(any)))?;
            }
        }
        *self.shade().memory.patch(root) = patch;
        Ok(())
    }

    pub(super) fn paint(
        &mut self,
        patch: &mut Patch,
        extents: &[i128],
        strides: &Strides,
        shape: &[i128],
        value: &Patch,
    ) -> Going {
        let mut cuts = vec![vec![]; extents.len()];
        for ((&(axis, stride), own), &size) in strides.axes.iter().zip(value.cuts(shape.len())).zip(shape) {
            self.spend(if stride == 1 { 1 } else { size as usize })?;
            let origin = strides.origin[axis];
            cuts[axis] = match stride {
                1 => own.into_iter().map(|cut| origin + cut).collect(),
                _ => (0..size).flat_map(|lane| [0, 1].map(|past| origin + lane * stride + past)).collect(),
            };
        }
        let change = |at: &[i128], old| strides.lane_at(at).map_or(old, |lane| value.at(&lane));
        self.spend(patch.paint(extents, &strides.region(shape), cuts, change))
    }

    /// Returns whether it was known where each element goes.
    fn scatter(
        &mut self,
        patch: &mut Patch,
        extents: &[i128],
        place: &Place<'p>,
        shape: &[i128],
        (value, mask): (&Patch, Option<&Datum<'p>>),
    ) -> Going<bool> {
        if !place.keeps_elements || product(shape) > MOST_SCATTERED {
            return Ok(false);
        }
        let mut changes = rustc_hash::FxHashMap::<Vec<i128>, Taint>::default();
        for lane in positions(shape) {
            if mask.map(|mask| self.broadcast(mask, &lane)).transpose()?.is_some_and(|on| on.defined() == Some(0)) {
                continue;
            }
            let Some(at) = self.position_in_patch(place, &lane)? else { return Ok(false) };
            // Of two lanes that go to one element, either may win.
            let taint = value.at(&lane);
            changes.entry(at).and_modify(|other| *other = other.or(taint)).or_insert(taint);
        }
        let mut changes: Vec<_> = changes.into_iter().filter(|(at, _)| inside(at, extents)).collect();
        changes.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (at, taint) in changes {
            let region: Region = at.iter().map(|&at| (at, at + 1)).collect();
            self.spend(patch.paint(extents, &region, vec![], |_, _| taint))?;
        }
        Ok(true)
    }

    /// A store by the running statement, of the lanes that `mask` keeps.
    fn deposit(&mut self, view: &'p View, value: Patch, mask: Option<Value>) -> Going {
        if view.remote.is_some() {
            return Ok(());
        }
        let (place, mut value) = (self.place(view)?, self.landing_in(view.of, value));
        let mask = mask.map(|mask| self.datum(mask)).transpose()?;
        if let Some(mask) = &mask {
            let old = self.peek(&place)?;
            value = match all_known(place.shape()) {
                Some(shape) => self.choose(&shape, mask, [&value, &old])?,
                None => Patch::MAYBE,
            };
        }
        self.put_under(mask.as_ref(), &place, &value)
    }

    /// What a view holds, for a statement that does not depend on it.
    pub(super) fn peek(&mut self, place: &Place<'p>) -> Going<Patch> {
        let (Some(shape), Some(extents)) = (all_known(place.shape()), self.extents(place.of)?) else {
            return Ok(Patch::MAYBE);
        };
        let (patch, reach) = (self.shade().memory.patch(place.of).clone(), self.reach(place, &shape, extents.len()));
        match place.strides() {
            Some(strides) => self.part(&patch, &extents, &strides, &shape, |_| Taint::Clean),
            None => self.look_closely(place, &shape, &patch, &extents, &reach),
        }
    }

    fn shape_of(&mut self, view: &'p View) -> Going<Option<Vec<i128>>> {
        Ok(all_known(self.place(view)?.shape()))
    }

    /// With what the view holds mixed in.
    fn added_to(&mut self, view: &'p View, value: Patch) -> Going<Patch> {
        let old = self.take(view, Taint::Clean)?;
        if old.is_clean() {
            return Ok(value);
        }
        self.shape_of(view)?.map_or(Ok(Patch::MAYBE), |shape| self.mix(&shape, &[&old, &value]))
    }

    fn under_mask(&mut self, view: &'p View, mask: Option<Value>, other: Option<Value>) -> Going<Patch> {
        let (loaded, statement) = (self.take(view, Taint::Clean)?, self.statement);
        let Some(mask) = mask.filter(|_| self.follows_values()) else { return Ok(loaded) };
        let other = match other {
            Some(other) => self.patch_of(other)?,
            None => Patch::Uniform(self.shade().read(Taint::Blank(Source::MaskedOff), view.of, statement)),
        };
        let mask = self.datum(mask)?;
        self.shape_of(view)?.map_or(Ok(Patch::MAYBE), |shape| self.choose(&shape, &mask, [&loaded, &other]))
    }

    pub(super) fn shade_read(&mut self, read: &'p Read) -> Going<Vec<(LocalId, Patch)>> {
        read.into.iter().map(|&into| Ok((into, self.under_mask(&read.view, read.mask, read.other)?))).collect()
    }

    pub(super) fn shade_write(&mut self, write: &'p Write) -> Going<Vec<(LocalId, Patch)>> {
        let old = write.into.iter().map(|&into| Ok((into, self.under_mask(&write.view, write.mask, None)?)));
        let old = old.collect::<Going<_>>()?;
        let value = match write.value {
            Some(value) => self.patch_of(value)?,
            None if self.follows_values() => Patch::MAYBE,
            None => Patch::CLEAN,
        };
        let value = if write.combines { self.added_to(&write.view, value)? } else { value };
        self.note_landing(&write.view, write.mask.is_none(), write.mode != WriteMode::Atomic)?;
        self.deposit(&write.view, value, write.mask).map(|()| old)
    }

    pub(super) fn shade_copy(&mut self, copy: &'p Copy) -> Going {
        let Some(to) = copy.destination.as_ref().filter(|_| copy.peer.is_here()) else { return Ok(()) };
        let outside = if copy.overrun == Overrun::Undefined { Taint::Blank(Source::Padding(0)) } else { Taint::Clean };
        let mut value = self.take(&copy.source, outside)?;
        if !value.is_clean() && (self.shape_of(&copy.source)? != self.shape_of(to)? || !copy.collective.is_empty()) {
            value = Patch::Uniform(value.fold(Taint::or));
        }
        let value = if copy.add { self.added_to(to, value)? } else { value };
        if copy.tma && self.program.launch.target == Target::MosaicGpu {
            self.note_clipping(to)?;
        }
        self.note_landing(to, true, !copy.add)?;
        self.deposit(to, value, None)
    }

    pub(super) fn shade_product(&mut self, product: &'p Product) -> Going {
        let mut operands = Vec::new();
        for &value in &product.values {
            operands.push((self.patch_of(value)?, self.rank_of(value)));
        }
        for view in &product.views {
            operands.push((self.take(view, Taint::Clean)?, self.place(view)?.shape().len()));
        }
        let shape = self.shape_of(&product.accumulator)?.filter(|it| it.len() == 2 && product.collective.is_empty());
        let value = match (&operands[..], shape) {
            _ if operands.iter().all(|operand| operand.0.is_clean()) => Patch::CLEAN,
            ([(left, 2), (right, 2)], Some(shape)) => {
                self.contraction(&shape, [left, right], [2, 2], &[vec![1], vec![0]], &[vec![], vec![]])?
            }
            _ => {
                // The other block of a pair gets some of it too.
                self.shade().is_loose |= !product.collective.is_empty();
                Patch::MAYBE
            }
        };
        let value = match product.accumulate.map(|flag| self.integer(flag)).transpose()?.map(|flag| flag.defined()) {
            Some(Some(0)) => value,
            Some(None) => self.added_to(&product.accumulator, value)?.map(Taint::perhaps),
            _ => self.added_to(&product.accumulator, value)?,
        };
        self.deposit(&product.accumulator, value, None)
    }
}
