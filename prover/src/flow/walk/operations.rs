//! The statements that touch refs.

use serde_json::json;

use super::Walk;
use super::accesses::Touch;
use super::arrays::Value;
use super::reach::Dependency;
use super::views::{How, Seen, Turn};
use crate::flow::record::{Frame, Role, Section};
use crate::flow::terms::Node;
use crate::spec::graph::Binary;
use crate::spec::program::{Action, Amount, Copy, Layout, Memory, Overrun, RefId, RefKind, View, Write, WriteMode};
use crate::spec::{Keys, NoteKind, RuleId, Target};

fn keys<const N: usize>(pairs: [(&str, serde_json::Value); N]) -> Keys {
    let given =
        pairs.into_iter().filter(|(_, value)| !value.is_null() && *value != json!(false) && *value != json!([]));
    given.map(|(key, value)| (key.to_owned(), value)).collect()
}

impl<'p> Walk<'p> {
    pub(super) fn operation(&mut self, action: &'p Action) {
        match action {
            Action::Read(read) => {
                let (view, mask) = (self.see(&read.view), read.mask.map(|mask| self.value(mask)));
                self.touch(&view, Touch { mask, role: Some(Role::Load), ..Touch::default() });
                match self.program[view.of].kind {
                    RefKind::Semaphore | RefKind::DmaSemaphore => self.may_wait("read of a semaphore"),
                    _ if read.volatile => self.may_spin("volatile load"),
                    _ => {}
                }
                if let Some(into) = read.into {
                    let value = self.loaded_by(read, view);
                    self.assign(into, value);
                }
            }
            Action::Write(write) => self.write(write),
            Action::Copy(copy) => self.copy(copy),
            Action::Product(product) => {
                self.use_view(&product.accumulator, Touch { stores: true, ..Touch::default() });
                product.views.iter().for_each(|view| self.use_view(view, Touch::default()));
                product.arrive.iter().for_each(|barrier| self.arrive(barrier, true));
            }
            Action::Signal { semaphore, .. } => self.use_view(semaphore, Touch::default()),
            Action::Wait { semaphore, amount, .. } => {
                self.use_view(semaphore, Touch::default());
                if let Amount::BytesOf(like) = amount {
                    self.note_wait(semaphore, Some(like));
                }
                self.may_wait("wait");
            }
            Action::Arrive { barrier, tensor_core } => self.arrive(barrier, *tensor_core),
            Action::WaitPhase { barrier } => {
                self.use_view(barrier, Touch::default());
                self.note_wait(barrier, None);
            }
            Action::MultipleOf { value, divisor } => {
                let value = self.term(*value);
                let promised = self.record.terms.with(Binary::MultipleOf, value, *divisor);
                let kept = self.record.terms.intern(Node::Binary(Binary::Eq, promised, value));
                self.bare_site("multiple_of", kept);
            }
            Action::Steal { answer, taken, step } => {
                self.use_view(answer, Touch::default());
                self.steal(*taken, step);
            }
            Action::Opaque { reason, optional, refs } => self.opaque(reason, *optional, refs),
            // These touch no ref, and change no integer.
            _ => {}
        }
    }

    fn use_view(&mut self, view: &View, how: Touch) {
        let seen = self.see(view);
        self.touch(&seen, Touch { remote: how.remote || view.remote.is_some(), ..how });
    }

    fn arrive(&mut self, barrier: &View, tensor_core: bool) {
        self.use_view(barrier, Touch { keys: keys([("mma", tensor_core.into())]), ..Touch::default() });
    }

    fn may_wait(&mut self, what: &str) {
        let place = self.place();
        self.record.wait.get_or_insert(format!("the {what}{place}"));
    }

    fn may_spin(&mut self, what: &str) {
        if self.scope.iter().any(|frame| matches!(frame, Frame::Loop(_))) {
            self.may_wait(what);
        }
    }

    fn write(&mut self, write: &Write) {
        let (view, mask) = (self.see(&write.view), write.mask.map(|mask| self.value(mask)));
        let atomic = write.mode == WriteMode::Atomic;
        let to_an_accumulator =
            self.program[view.of].kind == RefKind::Accumulator && self.program.launch.target == Target::MosaicGpu;
        let keys = keys([
            ("atomic", (atomic && self.record.shared.contains(&view.of)).into()),
            ("accumulator", to_an_accumulator.into()),
        ]);
        let (remote, role) = (write.view.remote.is_some(), Some(Role::Store));
        self.touch(&view, Touch { mask, stores: true, remote, role, keys, ..Touch::default() });
        if atomic {
            self.may_spin("atomic");
        }
        let old: Option<Value> = write.into.map(|_| self.contents_of(&write.view, view.clone()));
        let old = old.map(|old| self.under_mask(old, mask, None));
        self.store(write, view);
        write.into.zip(old).into_iter().for_each(|(into, old)| self.assign(into, old));
    }

    fn copy(&mut self, copy: &Copy) {
        let (source, destination) = (self.see(&copy.source), copy.destination.as_ref().map(|view| self.see(view)));
        if let Some(destination) = &destination {
            self.stored.entry(destination.of).or_default().push(Dependency::Stores(source.of));
            self.start_copy(copy, &source, destination);
        }
        let is_global = |view: &Seen| self.program[view.of].memory == Memory::Global;
        let remote = !copy.peer.is_here() || copy.destination.as_ref().is_some_and(|view| view.remote.is_some());
        let store = Touch { stores: true, remote, ..Touch::default() };
        let layout = |view: Option<&View>| view.map(|view| view.layout.clone()).unwrap_or_default();
        let (read, role) = (Touch { role: Some(Role::Source), ..Touch::default() }, Some(Role::Destination));
        match &destination {
            Some(destination) if self.program.launch.target == Target::Tpu => {
                self.touch(&source, Touch { section: Section::Copies, ..read });
                self.touch(destination, Touch { section: Section::Copies, role, ..store });
            }
            Some(destination) if copy.tma && is_global(destination) && !is_global(&source) => {
                self.touch(&source, read);
                let keys =
                    keys([("direction", "store".into()), ("reduction", copy.add.into()), ("atomic", copy.add.into())]);
                self.transfer(destination, Some((&source, layout(Some(&copy.source)))), Touch { keys, ..store });
            }
            Some(destination) if copy.tma && is_global(&source) && !is_global(destination) => {
                self.touch(destination, Touch { role, ..store });
                // Only TMA makes up for a slice that leaves its array.
                if copy.overrun == Overrun::Promised {
                    self.touch(&source, Touch::default());
                }
                let smem = (destination, layout(copy.destination.as_ref()));
                self.transfer(&source, Some(smem), Touch { keys: self.load_keys(copy), ..Touch::default() });
            }
            Some(destination) => {
                self.touch(&source, Touch::default());
                self.touch(destination, store);
            }
            None => self.transfer(&source, None, Touch { keys: self.load_keys(copy), ..Touch::default() }),
        }
        for view in [&copy.signal, &copy.sent, &copy.arrive].into_iter().flatten() {
            self.use_view(view, Touch::default());
        }
    }

    fn load_keys(&self, copy: &Copy) -> Keys {
        let orders =
            |view: &View| matches!(self.program[view.of].kind, RefKind::Barrier { orders_tensor_core: true, .. });
        let names = copy.collective.iter().map(|&axis| self.program.launch.cluster[axis].name.clone());
        let mode = match copy.overrun {
            Overrun::Zeros => None,
            Overrun::Undefined => Some("undefined"),
            Overrun::Promised => Some("promise_in_bounds"),
        };
        keys([
            ("direction", copy.destination.is_none().then_some("prefetch").into()),
            ("collective_axes", names.collect()),
            ("partitioned_axis", copy.partitioned_axis.map(|axis| axis as i64).into()),
            ("oob_mode", mode.into()),
            ("orders_tensor_core", copy.arrive.as_ref().is_some_and(orders).into()),
        ])
    }

    /// The global side of a TMA copy.
    fn transfer(&mut self, global: &Seen, smem: Option<(&Seen, Layout)>, mut how: Touch) {
        if global.turns.iter().any(Turn::gathers) {
            return self.opaque("gridproof does not follow a copy that gathers or scatters rows", false, &[global.of]);
        }
        if let Some((smem, Layout { tiling, swizzle })) = smem {
            let tiling: Vec<i64> =
                tiling.iter().map(|&size| size as i64).filter(|_| tiling.len() <= global.shape.len()).collect();
            how.keys.extend(keys([("tiling", tiling.into()), ("swizzle", swizzle.map(|bytes| bytes as i64).into())]));
            let transposed = smem.turns.iter().chain(&global.turns).any(|turn| matches!(turn.how, How::Transpose(_)));
            let ends_in_an_index = global.turns.last().is_none_or(|turn| turn.picks().is_some());
            how.smem_shape = (!transposed && ends_in_an_index).then(|| smem.shape.clone());
        }
        self.touch(global, Touch { section: Section::Copies, ..how });
    }

    fn opaque(&mut self, reason: &str, optional: bool, refs: &[RefId]) {
        let kind = if optional { NoteKind::Optional } else { NoteKind::Unchecked };
        for &id in refs {
            let own = &self.program[id];
            let bounds =
                if matches!(own.kind, RefKind::Barrier { .. }) { RuleId::BarrierBounds } else { RuleId::RefBounds };
            let races = (self.record.shared.contains(&id) && own.kept).then_some(RuleId::ParallelRace);
            [bounds].into_iter().chain(races).for_each(|rule| self.note(&own.label, rule, reason.to_owned(), kind));
        }
        // One that is optional and is given no ref can only put things in order, which no rule about indices minds.
        if refs.is_empty() && !optional {
            self.note("operation", RuleId::RefBounds, reason.to_owned(), kind);
        }
    }
}
