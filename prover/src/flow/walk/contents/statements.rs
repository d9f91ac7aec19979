//! Gives each statement's results their flows, and adds its stores to the pasts.

use super::flows::{CLEAN, Flow, FlowId, UNCLEAR};
use super::levels::Order;
use super::pasts::{BLANK, GIVEN, Past};
use super::{Birth, Holder, Load, Snapshot, Store, Storing};
use crate::flow::record::Item;
use crate::flow::terms::{FALSE, ONE, TRUE, Term, ZERO};
use crate::flow::walk::Walk;
use crate::flow::walk::arrays::Value;
use crate::flow::walk::views::{How, Pick, Seen, Turn};
use crate::spec::Target;
use crate::spec::graph::{Expr, LocalId};
use crate::spec::program::{
    self, Action, Amount, Contents, Copy, Making, Memory, Overrun, Owner, Product, RefId, RefKind, Statement, View,
    WriteMode,
};

impl<'p> Walk<'p> {
    /// An input in global memory and the output that it aliases are one.
    pub(super) fn holder(&self, of: RefId) -> Holder {
        let (refs, is_direct) = (&self.program.refs, |of: RefId| self.program[of].memory == Memory::Global);
        let output = refs.iter().position(|other| other.alias == Some(of)).map(RefId);
        Holder::Ref(output.filter(|&output| is_direct(of) && is_direct(output)).unwrap_or(of))
    }

    /// The shape that a ref's past is about or, with `of_the_array`, that of the array which it is a block of.
    pub(super) fn extents(&mut self, of: RefId, of_the_array: bool) -> Vec<Term> {
        let program = self.program;
        let sizes: Vec<Expr> = match program.operand_of(of).filter(|it| of_the_array || !program.is_staged(it)) {
            Some(blocked) => blocked.operand.dims.iter().map(|dim| dim.extent).collect(),
            None => program[of].shape.clone(),
        };
        self.terms(&sizes)
    }

    pub(in crate::flow::walk) fn shade_birth(&mut self, of: RefId) {
        let (own, launch, holder) = (&self.program[of], &self.program.launch, self.holder(of));
        let (frames, tick) = (self.scope.len(), self.tick);
        let Some(shadow) = self.shadow.as_mut().filter(|_| holder == Holder::Ref(of)) else { return };
        // The threads of a GPU block each enter a scope, and all get the same memory.
        let is_collective = launch.target == Target::MosaicGpu && own.owner != Owner::Thread;
        let fork = shadow.open.iter().position(|&level| is_collective && shadow.levels[level].order == Order::Threads);
        let levels = shadow.open.len();
        let (private, frames, tick) =
            fork.map_or((levels, frames, tick), |at| (at, 0, shadow.levels[shadow.open[at]].began));
        shadow.births.insert(of, Birth { levels, private, frames, tick });
        let is_zeroed = own.kind == RefKind::Accumulator && launch.target == Target::MosaicGpu;
        let is_blank = matches!(own.contents, Contents::Garbage) && !is_zeroed;
        let is_stored = (0..self.program.refs.len())
            .any(|at| self.sharing.stores[at] > 0 && (at == of.0 || own.alias == Some(RefId(at))));
        if own.holds_data() && (is_blank || is_stored) {
            shadow.now.insert(holder, if is_blank { BLANK } else { GIVEN });
        }
        // What an earlier step left may be there, in place of what it starts with.
        let has_no_order = launch.target == Target::Tpu && launch.grid.iter().any(|axis| axis.parallel);
        let has_threads = launch.launch.num_threads.is_some_and(|count| launch.graph.constant(count) != Some(1));
        let is_forked = self.program.statements().any(|it| matches!(it.action, Action::Fork { warps: false, .. }));
        if (has_no_order && !is_blank && shadow.open.is_empty() && own.owner != Owner::Device)
            || (has_threads && !is_forked)
        {
            shadow.shared.insert(holder);
        }
    }

    pub(in crate::flow::walk) fn shade_death(&mut self, of: RefId) {
        self.shadow.iter_mut().for_each(|shadow| _ = shadow.now.remove(&Holder::Ref(of)));
    }

    pub(in crate::flow::walk) fn snapshot(&self, carries: &[LocalId]) -> Snapshot {
        let taken = self
            .shadow
            .as_ref()
            .map(|it| Snapshot(carries.iter().map(|id| it.variables[id.0]).collect(), it.now.clone()));
        taken.unwrap_or_default()
    }

    pub(in crate::flow::walk) fn go_back_to(&mut self, Snapshot(flows, pasts): &Snapshot, carries: &[LocalId]) {
        if let Some(shadow) = &mut self.shadow {
            carries.iter().zip(flows).for_each(|(id, &flow)| shadow.variables[id.0] = flow);
            shadow.now.clone_from(pasts);
        }
    }

    /// After both arms of an `if`, of which the second has just ended.
    pub(in crate::flow::walk) fn join_arms(
        &mut self,
        test: Term,
        Snapshot(flows, pasts): Snapshot,
        carries: &[LocalId],
    ) {
        for (id, then) in carries.iter().zip(flows) {
            let (otherwise, shape) = (self.shade().variables[id.0], self.locals[id.0].map(|it| self.shape_of(it)));
            let merged = Flow::Select { mask: Value::Scalar(test), arms: [then, otherwise] };
            self.shade().variables[id.0] =
                if then == otherwise { then } else { self.flow(&shape.unwrap_or_default(), merged) };
        }
        for (holder, then) in pasts {
            if let Some(&otherwise) = self.shade().now.get(&holder).filter(|&&otherwise| otherwise != then) {
                let merged = self.past(Past::Merged { test, arms: [then, otherwise] });
                self.shade().now.insert(holder, merged);
            }
        }
    }

    pub(in crate::flow::walk) fn steer_by(&mut self, value: program::Value) {
        if self.shadow.is_some() {
            let flow = self.flow_of(value);
            self.steer_with(flow);
        }
    }

    fn steer_with(&mut self, flow: FlowId) {
        let scope = (flow != CLEAN).then(|| self.scope.clone());
        self.shade().steering.extend(scope.map(|scope| (scope, flow)));
    }

    /// An index map reads this cell.
    pub(in crate::flow::walk) fn steer_by_cell(&mut self, of: RefId, place: &[Term]) {
        if self.shadow.is_some() {
            let picks = place.iter().map(|&at| Pick::Plain(Item::At(at)));
            let (how, before) =
                (How::Index { picks: picks.collect(), gathered: 0..0 }, self.terms(&self.program[of].shape));
            let is_changing =
                self.changing_under_maps.contains(&of) || (self.statement.is_none() && self.sharing.stores[of.0] > 0);
            let view = Seen { of, turns: vec![Turn { how, before, after: vec![] }], shape: vec![] };
            let flow = if is_changing { UNCLEAR } else { self.take(view) };
            self.steer_with(flow);
        }
    }

    /// With the window of a block that is no copy. `None` if that is not known.
    fn placed(&mut self, mut view: Seen) -> Option<Seen> {
        let program = self.program;
        if program.operand_of(view.of).is_some_and(|blocked| !program.is_staged(blocked)) {
            let window = &self.windows[&view.of];
            view.turns.splice(..0, (!window.is_whole).then(|| window.turn.clone().ok_or(())).transpose().ok()?);
        }
        Some(view)
    }

    pub(super) fn take(&mut self, view: Seen) -> FlowId {
        let holder = self.holder(view.of);
        let Some(&from) = self.shade().now.get(&holder) else { return CLEAN };
        let Some(view) = self.placed(view).map(Into::into) else { return UNCLEAR };
        self.add_load(Load {
            holder,
            from,
            view,
            scope: self.scope.clone(),
            origin: self.origin(),
            is_written_back: false,
        })
    }

    fn loaded(&mut self, view: &View) -> (FlowId, Vec<Term>) {
        let (seen, holder) = (self.see(view), self.holder(view.of));
        let (shape, is_far) = (seen.shape.clone(), view.remote.is_some() && self.shade().now.contains_key(&holder));
        (if is_far { UNCLEAR } else { self.take(seen) }, shape)
    }

    /// Returns its position among the stores.
    pub(super) fn put(&mut self, view: Seen, value: FlowId, mask: Option<Value>, how: Storing) -> usize {
        let (holder, born, scope) = (self.holder(view.of), view.of, self.scope.clone());
        // A view that cannot be undone hits no cell for sure, and may spoil any.
        let view = self.placed(view.clone()).unwrap_or_else(|| Self::anywhere_in(view)).into();
        let shadow = self.shade();
        shadow.stores.push(Store { holder, view, value, mask, scope, how });
        let (store, level) = (shadow.stores.len() - 1, shadow.open.last().copied());
        let since = &shadow.open[shadow.births.get(&born).map_or(0, |birth| birth.private).min(shadow.open.len())..];
        if how == Storing::Remote || since.iter().any(|&level| shadow.levels[level].order == Order::Threads) {
            shadow.shared.insert(holder);
        }
        if let Some(&before) = shadow.now.get(&holder).filter(|_| how != Storing::Remote) {
            let after = self.past(Past::Stored { before, store, level });
            self.shade().now.insert(holder, after);
        }
        store
    }

    pub(super) fn anywhere_in(mut view: Seen) -> Seen {
        let how = How::Recast { dtype: None, label: String::new() };
        view.turns = vec![Turn { how, before: vec![], after: view.shape.clone() }];
        view
    }

    /// With what the view holds mixed in.
    fn added_to(&mut self, view: &View, value: FlowId) -> FlowId {
        let (old, shape) = self.loaded(view);
        self.flow(&shape, Flow::Mix(vec![old, value]))
    }

    fn under(&mut self, view: &View, mask: Option<program::Value>, other: Option<program::Value>) -> FlowId {
        let (loaded, shape) = self.loaded(view);
        let Some(mask) = mask else { return loaded };
        let (mask, other) = (self.mask_of(mask), other.map_or(UNCLEAR, |other| self.flow_of(other)));
        self.flow(&shape, Flow::Select { mask, arms: [loaded, other] })
    }

    /// Before the statement itself is read.
    pub(in crate::flow::walk) fn foreshadow(&mut self, statement: &'p Statement) {
        if self.shadow.is_none() {
            return;
        }
        statement.steering().into_iter().for_each(|value| self.steer_by(value));
        let flows = match &statement.action {
            Action::Assign(pairs) => pairs.iter().map(|pair| self.flow_of(pair.1)).collect(),
            Action::Define { shape, from, .. } => vec![self.defined_flow(shape, from)],
            Action::Havoc { making: Making::Opaque, .. } => vec![UNCLEAR],
            Action::Havoc { shape, of, making, .. } => {
                let (shape, parts): (_, Vec<_>) = (self.terms(shape), of.iter().map(|&it| self.flow_of(it)).collect());
                vec![if *making == Making::Elementwise {
                    self.flow(&shape, Flow::Mix(parts))
                } else {
                    self.blend(&parts)
                }]
            }
            Action::Read(read) => read.into.iter().map(|_| self.under(&read.view, read.mask, read.other)).collect(),
            Action::Write(write) => {
                let old = write.into.iter().map(|_| self.under(&write.view, write.mask, None)).collect();
                let value = write.value.map_or(UNCLEAR, |value| self.flow_of(value));
                let value = if write.combines { self.added_to(&write.view, value) } else { value };
                let how = match write.mode {
                    _ if write.view.remote.is_some() => Storing::Remote,
                    WriteMode::Atomic => Storing::Atomic,
                    _ => Storing::Plain,
                };
                let (view, mask) = (self.see(&write.view), write.mask.map(|mask| self.mask_of(mask)));
                self.put(view, value, mask, how);
                old
            }
            action => {
                self.shade_operation(action);
                vec![]
            }
        };
        statement.targets().into_iter().zip(flows).for_each(|(id, flow)| self.shade().variables[id.0] = flow);
    }

    fn shade_operation(&mut self, action: &'p Action) {
        match action {
            Action::Copy(copy) => self.shade_copy(copy),
            Action::Product(product) => self.shade_product(product),
            Action::Arrive { barrier, .. } => self.note_arrival(barrier, true),
            Action::Signal { semaphore, peer, .. } => self.note_arrival(semaphore, peer.is_here()),
            Action::WaitPhase { barrier } => self.note_awaited(barrier, TRUE),
            Action::Wait { semaphore, amount, .. } => {
                let sizes = match amount {
                    Amount::Count(count) => vec![self.term(*count)],
                    Amount::BytesOf(like) => self.see(like).shape,
                };
                let some: Vec<Term> = sizes.into_iter().map(|size| self.record.terms.le(ONE, size)).collect();
                let blocks = self.record.terms.all(some);
                self.note_awaited(semaphore, blocks);
            }
            Action::Opaque { refs, .. } => {
                for &of in refs {
                    let (holder, shadow) = (self.holder(of), self.shade());
                    shadow.opaque.insert(holder);
                    shadow.shared.insert(holder);
                    self.note_any_arrival(of);
                }
            }
            _ => {}
        }
    }

    fn shade_copy(&mut self, copy: &Copy) {
        let Some(to) = &copy.destination else { return };
        let ((mut value, shape), view) = (self.loaded(&copy.source), self.see(to));
        if copy.overrun == Overrun::Undefined {
            let source = self.see(&copy.source);
            let inside = self.flow(&shape, Flow::Inside(source));
            value = self.flow(&shape, Flow::Mix(vec![value, inside]));
        }
        if shape != view.shape || !copy.collective.is_empty() {
            value = self.blend(&[value]);
        }
        let value = if copy.add { self.added_to(to, value) } else { value };
        let is_remote = !copy.peer.is_here() || to.remote.is_some();
        let is_clipped =
            copy.tma && self.program.launch.target == Target::MosaicGpu && self.program[to.of].memory == Memory::Global;
        let how = match (is_remote, is_clipped, copy.add) {
            (true, ..) => Storing::Remote,
            (_, true, _) => Storing::Clipped,
            (.., true) => Storing::Atomic,
            _ => Storing::Plain,
        };
        let store = self.put(view, value, None, how);
        for end in [&copy.signal, &copy.arrive].into_iter().flatten() {
            if is_remote { self.note_delivery(end, store) } else { self.note_arrival(end, true) }
        }
        copy.sent.iter().for_each(|end| self.note_arrival(end, true));
    }

    fn shade_product(&mut self, product: &Product) {
        let rank = |value| if let program::Value::Array(id) = value { self.program.locals[id.0].rank } else { 0 };
        let ranks: Vec<usize> = product.values.iter().map(|&value| rank(value)).collect();
        let mut operands: Vec<_> =
            product.values.iter().zip(ranks).map(|(&value, rank)| (self.flow_of(value), rank)).collect();
        operands.extend(product.views.iter().map(|view| self.loaded(view)).map(|(flow, shape)| (flow, shape.len())));
        let view = self.see(&product.accumulator);
        let value = match operands[..] {
            [left @ (_, 2), right @ (_, 2)] if view.shape.len() == 2 && product.collective.is_empty() => {
                self.contraction(&view.shape, [left, right], &[vec![1], vec![0]], &[vec![], vec![]])
            }
            _ => self.blend(&operands.iter().map(|operand| operand.0).collect::<Vec<_>>()),
        };
        let adds = product.accumulate.map_or(TRUE, |flag| self.term(flag));
        let sum = if [FALSE, ZERO].contains(&adds) { value } else { self.added_to(&product.accumulator, value) };
        let value = self.flow(&view.shape, Flow::Select { mask: Value::Scalar(adds), arms: [sum, value] });
        self.put(view, value, None, Storing::Plain);
        product.arrive.iter().for_each(|end| self.note_arrival(end, true));
    }
}
