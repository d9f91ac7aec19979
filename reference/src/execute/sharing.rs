//! Which refs hold the same integers under every schedule.
//!
//! A ref is *followed* if it holds integers and only the running thread's own stores, in program order, can change it.
//! This looks at every statement, whether it runs or not: a copy that comes later in the text may already be in
//! flight, started by another thread, core or device. The thread's own copies may change it too, if their ends can be
//! told from its own waits.

use gridproof_model::spec::program::{
    Action, Amount, Contents, Copy, Layout, Owner, Ref, RefId, RefKind, Statement, WriteMode,
};
use gridproof_model::spec::{Program, Target};

pub struct Sharing {
    pub followed: Vec<bool>,
    /// Whether it is a semaphore or a barrier that only this thread's own copies and waits use, in program order.
    pub tallied: Vec<bool>,
    /// Whether a `scope` names it, so that each birth is other memory.
    pub scoped: Vec<bool>,
    /// Whether the programs of a GPU may have put their stores in order.
    pub may_order_stores: bool,
}

/// What a block may do, for when it is not run.
pub struct Effects {
    /// Sorted.
    pub written: Vec<RefId>,
    /// The refs that it has a view of, and those that it starts a copy to.
    pub used: Vec<RefId>,
    pub copied_to: Vec<RefId>,
    pub may_not_end: bool,
    pub statements: usize,
}

impl Effects {
    pub fn of(blocks: [&[Statement]; 2]) -> Self {
        let mut effects =
            Effects { written: vec![], used: vec![], copied_to: vec![], may_not_end: false, statements: 0 };
        for statement in blocks.into_iter().flat_map(Statement::all) {
            effects.written.extend(written_by(statement));
            effects.used.extend(statement.views().iter().map(|view| view.of));
            if let Action::Copy(_) = statement.action {
                effects.copied_to.extend(written_by(statement));
            }
            effects.may_not_end |= matches!(statement.action, Action::While { .. } | Action::Check(_));
            effects.statements += 1;
        }
        for refs in [&mut effects.written, &mut effects.used, &mut effects.copied_to] {
            refs.sort_unstable();
            refs.dedup();
        }
        effects
    }
}

pub fn written_by(statement: &Statement) -> Vec<RefId> {
    match &statement.action {
        Action::Write(write) => vec![write.view.of],
        Action::Copy(copy) => copy.destination.iter().map(|view| view.of).collect(),
        Action::Product(product) => vec![product.accumulator.of],
        Action::Steal { answer, .. } => vec![answer.of],
        Action::Opaque { refs, .. } => refs.clone(),
        Action::Pipeline(pipeline) if !pipeline.inlined => {
            let outputs = pipeline.operands.iter().filter(|blocked| blocked.operand.output);
            outputs.flat_map(|blocked| &blocked.of).map(|view| view.of).collect()
        }
        _ => vec![],
    }
}

impl Sharing {
    pub fn new(program: &Program) -> Self {
        let count = program.refs.len();
        let mut sharing = Sharing {
            followed: program.refs.iter().map(|each| each.holds_integers()).collect(),
            tallied: program.refs.iter().map(starts_at_zero).collect(),
            scoped: vec![false; count],
            may_order_stores: false,
        };
        let mut written = vec![false; count];
        let threads = program.launch.launch.num_threads.is_some_and(|count| program.graph.constant(count) != Some(1));
        // For a ref of which each thread has its own, how many forks are around its scope.
        let mut born_within = vec![None; count];
        // Each statement, with the forks around it, whether it is in a loop whose iterations overlap, and whether in any.
        let mut pending: Vec<_> = program.body.iter().map(|it| (it, usize::from(threads), false, false)).collect();
        while let Some((statement, forks, unordered, looping)) = pending.pop() {
            let overlapping = forks > 0 || unordered;
            let in_order = matches!(&statement.action, Action::Write(write)
                if write.mode != WriteMode::Atomic && !write.asynchronous && write.view.keeps_elements());
            let is_own_copy = matches!(&statement.action, Action::Copy(copy) if stays_here(copy));
            let in_order =
                in_order || (is_own_copy && matches!(&statement.action, Action::Copy(copy) if overwrites(copy)));
            let is_a_wait = matches!(
                statement.action,
                Action::Wait { amount: Amount::BytesOf(_), decrement: true, .. } | Action::WaitPhase { .. }
            );
            for view in statement.views() {
                sharing.tallied[view.of.0] &= (is_own_copy || is_a_wait) && view.remote.is_none() && !overlapping;
            }
            for of in written_by(statement) {
                (written[of.0], sharing.tallied[of.0]) = (true, false);
                let is_the_threads_own = born_within[of.0] == Some(forks) && !unordered;
                let private = !matches!(program[of].owner, Owner::Device | Owner::Cluster);
                sharing.followed[of.0] &= in_order && private && (!overlapping || is_the_threads_own);
            }
            sharing.may_order_stores |= may_order(program, statement, looping);
            let (overlaps, loops) = match &statement.action {
                Action::For(each) => (each.independent, true),
                Action::While { .. } => (false, true),
                Action::Pipeline(pipeline) => (pipeline.parallel.contains(&true), true),
                Action::Scope { refs, .. } => {
                    for &of in refs {
                        sharing.scoped[of.0] = true;
                        born_within[of.0] = (program[of].owner == Owner::Thread).then_some(forks);
                    }
                    (false, false)
                }
                _ => (false, false),
            };
            let inner = statement.blocks().into_iter().flatten();
            let forks = forks + usize::from(matches!(statement.action, Action::Fork { .. }));
            pending.extend(inner.map(|inner| (inner, forks, unordered || overlaps, looping || loops)));
        }
        sharing.drop_aliases(program, written);
        sharing.narrow_to_copies(program);
        sharing
    }

    /// A destination needs its counter, and a counter is only worth keeping for a destination.
    fn narrow_to_copies(&mut self, program: &Program) {
        let mut needed = vec![false; program.refs.len()];
        let is_stored =
            |of| program.statements().any(|it| matches!(&it.action, Action::Write(write) if write.view.of == of));
        for statement in program.statements() {
            let Action::Copy(copy) = &statement.action else { continue };
            let end = copy.signal.as_ref().or(copy.arrive.as_ref()).filter(|end| self.tallied[end.of.0]);
            let Some(to) = copy.destination.as_ref().filter(|to| self.followed[to.of.0]) else { continue };
            // Without a fence, a GPU does not keep a store and a copy in order.
            let is_unfenced = program.launch.target != Target::Tpu && (is_stored(to.of) || is_stored(copy.source.of));
            match end.filter(|_| !is_unfenced) {
                Some(end) => needed[end.of.0] = true,
                None => self.followed[to.of.0] = false,
            }
        }
        self.tallied = needed;
    }

    fn drop_aliases(&mut self, program: &Program, mut written: Vec<bool>) {
        // An output's block is written back even if the body never stores to it.
        let outputs = || program.operands.iter().filter(|blocked| blocked.operand.output);
        outputs().for_each(|blocked| written[blocked.block.0] = true);
        let pairs = program.refs.iter().enumerate().filter_map(|(n, each)| Some([n, each.alias?.0]));
        let aliased: Vec<usize> = pairs.flatten().collect();
        if aliased.iter().any(|&n| written[n]) {
            aliased.into_iter().for_each(|n| self.followed[n] = false);
        }
        // An aliased output does not say which input it is.
        let mut types: Vec<_> = outputs().filter(|it| it.operand.aliased).map(|it| it.operand.dtype.name).collect();
        types.sort_unstable();
        types.dedup();
        for blocked in &program.operands {
            self.followed[blocked.block.0] &= !types.contains(&blocked.operand.dtype.name);
        }
    }
}

fn starts_at_zero(own: &Ref) -> bool {
    let is_of_copies = match &own.kind {
        RefKind::Barrier { collective, .. } => collective.is_empty(),
        kind => *kind == RefKind::DmaSemaphore,
    };
    let is_private = !matches!(own.owner, Owner::Device | Owner::Cluster) && own.alias.is_none() && !own.output;
    is_of_copies && is_private && matches!(own.contents, Contents::Zeros | Contents::Garbage)
}

/// Whether it lands here, and tells only one semaphore or barrier.
fn stays_here(copy: &Copy) -> bool {
    let is_alone = copy.peer.is_here() && copy.collective.is_empty() && !copy.leader && copy.sent.is_none();
    let has_one_end = copy.signal.is_some() != copy.arrive.is_some();
    is_alone && has_one_end && copy.destination.as_ref().is_some_and(|to| to.remote.is_none())
}

fn overwrites(copy: &Copy) -> bool {
    !copy.add && copy.destination.as_ref().is_some_and(|to| to.keeps_elements() && to.layout == Layout::default())
}

fn may_order(program: &Program, statement: &Statement, looping: bool) -> bool {
    match &statement.action {
        Action::Wait { .. } | Action::Opaque { .. } => true,
        Action::WaitPhase { barrier } => {
            matches!(&program[barrier.of].kind, RefKind::Barrier { collective, .. } if !collective.is_empty())
        }
        Action::Read(read) => looping && (read.volatile || !program[read.view.of].holds_data()),
        Action::Write(write) => looping && write.mode == WriteMode::Atomic,
        _ => false,
    }
}
