//! Which refs change, and which of those change only by this thread's own stores, in order.
//!
//! Only those are *followed*: a load from one gives what the last store put there. A ref that a copy, another thread
//! or another program can write may change at any moment, so nothing is known of what it holds.

use crate::spec::program::{Action, For, Memory, Owner, Program, RefId, Statement, WriteMode};
use crate::spec::{MemorySpace, Target};

pub struct Sharing {
    /// For each ref, how many statements write it.
    pub stores: Vec<usize>,
    volatile: Vec<bool>,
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
        Action::Pipeline(pipeline) => {
            let arrays =
                pipeline.operands.iter().filter(|blocked| may_store(program, blocked)).flat_map(|blocked| &blocked.of);
            let blocks = pipeline.operands.iter().map(|blocked| blocked.block);
            arrays.map(|view| view.of).chain(blocks).map(|id| (id, false)).collect()
        }
        _ => vec![],
    }
}

/// A block that is not copied is the array itself, which the body may write.
pub fn may_store(program: &Program, blocked: &crate::spec::program::Blocked) -> bool {
    let is_on_chip = blocked.of.as_ref().is_some_and(|view| program[view.of].memory != Memory::Global);
    blocked.operand.output || blocked.keeps_contents || is_on_chip || blocked.operand.memory_space == MemorySpace::Any
}

impl Sharing {
    pub fn of(program: &Program) -> Self {
        let (launch, count) = (&program.launch, program.refs.len());
        let threads =
            usize::from(launch.launch.num_threads.is_some_and(|count| launch.graph.constant(count) != Some(1)));
        let mut sharing = Sharing { stores: vec![0; count], volatile: vec![false; count], born_within: vec![0; count] };
        sharing.scan(program, &program.body, threads);

        let alone = launch.target == Target::Tpu && launch.grid.iter().all(|axis| !axis.parallel);
        for (at, each) in program.refs.iter().enumerate() {
            let others_see_it = matches!(each.owner, Owner::Device | Owner::Cluster) && !alone;
            sharing.volatile[at] |= !each.holds_integers() || (others_see_it && sharing.stores[at] > 0);
            for alias in each.alias.iter().map(|alias| alias.0) {
                (sharing.volatile[at], sharing.volatile[alias]) = (true, true);
            }
        }
        // Format 1 does not say which input an output is aliased to, and a program need not.
        let is_anonymous =
            |blocked: &crate::spec::program::Blocked| blocked.operand.aliased && program[blocked.block].alias.is_none();
        let named = |id: RefId| program.refs.iter().any(|other| other.alias == Some(id));
        for output in program.operands.iter().filter(|blocked| is_anonymous(blocked) && !named(blocked.block)) {
            let inputs = program.operands.iter().filter(|input| input.operand.dtype == output.operand.dtype);
            inputs.for_each(|input| sharing.volatile[input.block.0] = true);
        }
        sharing
    }

    fn scan(&mut self, program: &Program, block: &[Statement], within: usize) {
        for statement in block {
            for (id, plain) in written_by(program, statement) {
                let has_one_user = program[id].owner == Owner::Thread || program.launch.target == Target::Tpu;
                let is_in_order = within == 0 || (has_one_user && self.born_within[id.0] == within);
                self.stores[id.0] += 1;
                self.volatile[id.0] |= !is_in_order || !plain;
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

    /// Whether its stores are followed in order.
    pub fn is_followed(&self, id: RefId) -> bool {
        !self.volatile[id.0] && self.stores[id.0] > 0
    }
}
