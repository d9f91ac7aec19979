//! Which refs change, and which of those change only by this thread's own stores, in order.
//!
//! Only those are *followed*: a load from one gives what the last store put there. A ref that another thread or
//! another program can write may change at any moment, so nothing is known of what it holds.
//!
//! A copy counts as a store if its semaphore or barrier is *counted*: only this thread's own copies add to it, and
//! only its waits take from it. `arrivals` can then tell when the copy has ended.

use crate::spec::program::{
    Action, Amount, Blocked, Change, Contents, Copy, For, Item, Layout, Memory, Owner, Pipeline, Program, RefId,
    RefKind, Statement, View, WriteMode,
};
use crate::spec::{MemorySpace, Target};

/// Sums of the bytes of copies must not wrap.
const MOST_BYTES: i128 = 1 << 26;

pub struct Sharing {
    /// For each ref, how many statements write it.
    pub stores: Vec<usize>,
    volatile: Vec<bool>,
    counted: Vec<bool>,
    /// The refs that a copy which is followed writes or reads.
    in_flight: Vec<bool>,
    /// Those that would be followed, if a copy were known to have ended.
    doubted: Vec<bool>,
    /// How many statements that run their bodies in no order are around the `scope` of each ref.
    born_within: Vec<usize>,
}

/// The refs that a statement itself may write, each with whether that is a plain store.
pub fn written_by(program: &Program, statement: &Statement) -> Vec<(RefId, bool)> {
    match &statement.action {
        Action::Write(write) => {
            let plain = write.mode != WriteMode::Atomic && !write.asynchronous && write.view.remote.is_none();
            vec![(write.view.of, plain)]
        }
        Action::Copy(copy) => copy.destination.iter().map(|view| (view.of, false)).collect(),
        Action::Product(product) => vec![(product.accumulator.of, false)],
        Action::Opaque { refs, .. } => refs.iter().map(|&id| (id, false)).collect(),
        Action::Steal { answer, .. } => vec![(answer.of, false)],
        Action::Pipeline(pipeline) if !pipeline.inlined => {
            let arrays = pipeline
                .operands
                .iter()
                .filter(|blocked| may_store(program, pipeline, blocked))
                .flat_map(|blocked| &blocked.of);
            let blocks = pipeline.operands.iter().map(|blocked| blocked.block);
            arrays.map(|view| view.of).chain(blocks).map(|id| (id, false)).collect()
        }
        _ => vec![],
    }
}

/// A block that is not copied is the array itself, which the body may write.
pub fn may_store(program: &Program, pipeline: &Pipeline, blocked: &Blocked) -> bool {
    let is_on_chip = blocked.of.as_ref().is_some_and(|view| program[view.of].memory != Memory::Global);
    let may_be_the_array = blocked.keeps_contents || is_on_chip || blocked.operand.memory_space == MemorySpace::Any;
    let writes_it = |statement: &Statement| written_by(program, statement).iter().any(|pair| pair.0 == blocked.block);
    let names_it = |statement: &&Statement| match &statement.action {
        Action::Pipeline(_) => statement.views().iter().any(|view| view.of == blocked.block),
        _ => true,
    };
    blocked.operand.output || (may_be_the_array && Statement::all(&pipeline.body).filter(names_it).any(writes_it))
}

/// The semaphore or barrier that tells of a copy's end.
pub fn end_of(copy: &Copy) -> Option<&View> {
    copy.signal.as_ref().or(copy.arrive.as_ref())
}

/// Whether its elements are whole bytes. Those of a recast view are taken for its ref's, unless it says otherwise.
fn has_bytes(program: &Program, view: &View) -> bool {
    let recast =
        view.steps.iter().map(|step| if let Change::Recast { dtype, .. } = step.change { dtype } else { None });
    recast.chain([program[view.of].dtype]).flatten().all(|dtype| dtype.bits >= 8)
}

fn is_small(program: &Program, id: RefId) -> bool {
    let (own, graph) = (&program[id], &program.graph);
    let each = own.dtype.map_or(4, |dtype| (dtype.bits + 7) / 8);
    own.shape
        .iter()
        .try_fold(each, |bytes, &size| bytes.checked_mul(graph.constant(size)?))
        .is_some_and(|it| it <= MOST_BYTES)
}

/// Whether the statement does to `view` only what a ledger has entries for.
fn can_be_counted(program: &Program, statement: &Statement, view: &View) -> bool {
    let is_indexed = view.steps.iter().all(|step| matches!(step.change, Change::Index { .. }));
    let is_one_cell = view
        .steps
        .last()
        .map_or(&program[view.of].shape, |step| &step.shape)
        .iter()
        .all(|&size| program.graph.constant(size) == Some(1));
    let is_plain =
        is_indexed && is_one_cell && view.remote.is_none() && !view.items().any(|it| matches!(it, Item::Array(_)));
    is_plain
        && match &statement.action {
            Action::Copy(copy) => copy.destination.as_ref().is_some_and(|to| {
                let is_local = copy.peer.is_here() && to.remote.is_none() && copy.collective.is_empty() && !copy.leader;
                let has_one_end = copy.sent.is_none() && copy.signal.is_some() != copy.arrive.is_some();
                let is_sized = has_bytes(program, to) && [to, &copy.source].iter().any(|it| is_small(program, it.of));
                is_local && has_one_end && (copy.arrive.is_some() || is_sized)
            }),
            Action::Wait { amount: Amount::BytesOf(like), decrement, .. } => *decrement && has_bytes(program, like),
            Action::WaitPhase { .. } => true,
            _ => false,
        }
}

/// Whether the destination gets the source's elements, one for one.
fn moves_elements(program: &Program, copy: &Copy, to: &View) -> bool {
    let shape = |view: &View| {
        let sizes = view.steps.last().map_or(&program[view.of].shape, |step| &step.shape);
        sizes.iter().map(|&size| program.graph.constant(size)).collect::<Vec<_>>()
    };
    let (from, sizes) = (&copy.source, shape(to));
    let agree = sizes.len() == shape(from).len()
        && sizes.iter().zip(shape(from)).all(|(a, b)| a.zip(b).is_none_or(|(a, b)| a == b));
    let is_plain = to.keeps_elements() && to.layout == Layout::default() && !copy.add;
    // It is not documented where TMA stops in a view of a view.
    let is_clipped_plainly = program.launch.target == Target::Tpu || (from.steps.len() <= 1 && copy.arrive.is_some());
    agree && is_plain && is_clipped_plainly && program[from.of].dtype == program[to.of].dtype
}

impl Sharing {
    /// `doubted` are the refs that a copy may disturb.
    pub fn of(program: &Program, doubted: &[RefId]) -> Self {
        let (launch, count) = (&program.launch, program.refs.len());
        let threads =
            usize::from(launch.launch.num_threads.is_some_and(|count| launch.graph.constant(count) != Some(1)));
        let counted = program.refs.iter().map(|each| {
            let is_of_copies = match &each.kind {
                RefKind::DmaSemaphore => launch.target == Target::Tpu,
                RefKind::Barrier { collective, arrivals, .. } => collective.is_empty() && *arrivals < MOST_BYTES,
                _ => false,
            };
            let is_private = !matches!(each.owner, Owner::Device | Owner::Cluster) && each.alias.is_none();
            is_of_copies && is_private && matches!(each.contents, Contents::Zeros | Contents::Garbage) && !each.output
        });
        let mut sharing = Sharing {
            stores: vec![0; count],
            volatile: vec![false; count],
            counted: counted.collect(),
            in_flight: vec![false; count],
            doubted: vec![false; count],
            born_within: vec![0; count],
        };
        sharing.scan(program, &program.body, threads);
        sharing.admit_copies(program, doubted);

        let alone = launch.target == Target::Tpu && launch.grid.iter().all(|axis| !axis.parallel);
        for (at, each) in program.refs.iter().enumerate() {
            let others_see_it = matches!(each.owner, Owner::Device | Owner::Cluster) && !alone;
            sharing.volatile[at] |= !each.holds_integers() || (others_see_it && sharing.stores[at] > 0);
            for alias in each.alias.iter().map(|alias| alias.0) {
                (sharing.volatile[at], sharing.volatile[alias]) = (true, true);
            }
        }
        // Format 1 does not say which input an output is aliased to, and a program need not.
        let is_anonymous = |blocked: &Blocked| blocked.operand.aliased && program[blocked.block].alias.is_none();
        let named = |id: RefId| program.refs.iter().any(|other| other.alias == Some(id));
        for output in program.operands.iter().filter(|blocked| is_anonymous(blocked) && !named(blocked.block)) {
            let inputs = program.operands.iter().filter(|input| input.operand.dtype == output.operand.dtype);
            inputs.for_each(|input| sharing.volatile[input.block.0] = true);
        }
        sharing
    }

    /// Leaves followed only the destinations whose copies can be taken for stores, and are worth it.
    fn admit_copies(&mut self, program: &Program, doubted: &[RefId]) {
        let (mut has_values, mut is_stored) = (vec![false; program.refs.len()], vec![false; program.refs.len()]);
        let mut copies = Vec::new();
        for statement in program.statements() {
            match &statement.action {
                Action::Write(write) => is_stored[write.view.of.0] = true,
                Action::Copy(copy) => copies.extend(copy.destination.iter().map(|to| (&**copy, to))),
                _ => {}
            }
        }
        for &(copy, to) in &copies {
            let from = copy.source.of;
            let is_given = program.operands.iter().any(|blocked| blocked.block == from && blocked.contents.is_some());
            let is_known = matches!(program[from].contents, Contents::Zeros | Contents::Integers(_));
            has_values[to.of.0] |= is_given || is_known || self.stores[from.0] > 0;
        }
        for (copy, to) in copies {
            let is_counted = end_of(copy).is_some_and(|end| self.counted[end.of.0]);
            // On a GPU, a store and a copy are in order only across a fence.
            let is_unfenced =
                program.launch.target != Target::Tpu && (is_stored[to.of.0] || is_stored[copy.source.of.0]);
            let is_worth_it = has_values[to.of.0] || is_stored[to.of.0];
            self.volatile[to.of.0] |= !is_worth_it || is_unfenced || !moves_elements(program, copy, to);
            let indices = copy.indices.iter().map(|view| view.of).filter(|of| self.stores[of.0] > 0);
            for of in indices.chain([to.of]) {
                self.doubted[of.0] |= !is_counted && (is_worth_it || of != to.of);
                (self.volatile[of.0], self.in_flight[of.0]) = (self.volatile[of.0] || !is_counted, true);
            }
            self.in_flight[copy.source.of.0] = true;
        }
        doubted.iter().for_each(|of| (self.volatile[of.0], self.doubted[of.0]) = (true, true));
    }

    fn is_in_order(&self, program: &Program, id: RefId, within: usize) -> bool {
        let has_one_user = program[id].owner == Owner::Thread || program.launch.target == Target::Tpu;
        within == 0 || (has_one_user && self.born_within[id.0] == within)
    }

    fn scan(&mut self, program: &Program, block: &[Statement], within: usize) {
        for statement in block {
            for (id, plain) in written_by(program, statement) {
                let is_a_copy = matches!(statement.action, Action::Copy(_));
                self.stores[id.0] += 1;
                self.volatile[id.0] |= !self.is_in_order(program, id, within) || !(plain || is_a_copy);
                self.counted[id.0] = false;
            }
            for view in statement.views() {
                let id = view.of;
                self.counted[id.0] &= self.is_in_order(program, id, within) && can_be_counted(program, statement, view);
            }
            // Threads that start after a thread's ref was born each have a copy of their own.
            for id in statement.views().into_iter().map(|view| view.of).filter(|_| program.launch.target != Target::Tpu)
            {
                self.volatile[id.0] |= program[id].owner == Owner::Thread && self.born_within[id.0] < within;
            }
            let is_unordered = match &statement.action {
                Action::Fork { count, .. } => program.graph.constant(*count) != Some(1),
                Action::For(For { independent, .. }) => *independent,
                Action::Pipeline(pipeline) => pipeline.parallel.contains(&true),
                Action::Scope { refs, .. } => {
                    refs.iter().for_each(|id| self.born_within[id.0] = within);
                    false
                }
                _ => false,
            };
            let within = within + usize::from(is_unordered);
            statement.blocks().into_iter().for_each(|inner| crate::deep(|| self.scan(program, inner, within)));
        }
    }

    pub fn is_volatile(&self, id: RefId) -> bool {
        self.volatile[id.0]
    }

    pub fn is_counted(&self, id: RefId) -> bool {
        self.counted[id.0]
    }

    pub fn is_doubted(&self, id: RefId) -> bool {
        self.doubted[id.0]
    }

    pub fn may_be_in_flight(&self, id: RefId) -> bool {
        self.in_flight[id.0] && self.is_followed(id)
    }

    /// For a pipeline's block: whether nothing but the pipeline writes it.
    pub fn is_only_fetched(&self, id: RefId) -> bool {
        self.stores[id.0] == 1 && !self.doubted[id.0]
    }

    /// Whether its stores are followed in order.
    pub fn is_followed(&self, id: RefId) -> bool {
        !self.volatile[id.0] && self.stores[id.0] > 0
    }
}
