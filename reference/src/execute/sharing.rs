//! Which refs hold the same integers under every schedule.
//!
//! A ref is *followed* if it holds integers and only the running thread's own stores, in program order, can change it.
//! This looks at every statement, whether it runs or not: a copy that comes later in the text may already be in
//! flight, started by another thread, core or device.

use gridproof_model::spec::Program;
use gridproof_model::spec::program::{Action, Owner, RefId, RefKind, Statement, WriteMode};

pub struct Sharing {
    pub followed: Vec<bool>,
    /// Whether a `scope` names it, so that each birth is other memory.
    pub scoped: Vec<bool>,
    /// Whether the programs of a GPU may have put their stores in order.
    pub may_order_stores: bool,
}

/// What a block may do, for when it is not run.
pub struct Effects {
    /// Sorted.
    pub written: Vec<RefId>,
    pub may_not_end: bool,
    pub statements: usize,
}

impl Effects {
    pub fn of(blocks: [&[Statement]; 2]) -> Self {
        let mut effects = Effects { written: vec![], may_not_end: false, statements: 0 };
        for statement in blocks.into_iter().flat_map(Statement::all) {
            effects.written.extend(written_by(statement));
            effects.may_not_end |= matches!(statement.action, Action::While { .. } | Action::Check(_));
            effects.statements += 1;
        }
        effects.written.sort_unstable();
        effects.written.dedup();
        effects
    }
}

fn written_by(statement: &Statement) -> Vec<RefId> {
    match &statement.action {
        Action::Write(write) => vec![write.view.of],
        Action::Copy(copy) => copy.destination.iter().map(|view| view.of).collect(),
        Action::Product(product) => vec![product.accumulator.of],
        Action::Steal { answer, .. } => vec![answer.of],
        Action::Opaque { refs, .. } => refs.clone(),
        Action::Pipeline(pipeline) => {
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
            scoped: vec![false; count],
            may_order_stores: false,
        };
        let mut written = vec![false; count];
        let threads = program.launch.launch.num_threads.is_some_and(|count| program.graph.constant(count) != Some(1));
        // Each statement, with whether its runs may overlap and whether it is in a loop.
        let mut pending: Vec<_> = program.body.iter().map(|statement| (statement, threads, false)).collect();
        while let Some((statement, overlapping, looping)) = pending.pop() {
            let in_order = matches!(&statement.action, Action::Write(write)
                if write.mode != WriteMode::Atomic && !write.asynchronous && write.view.keeps_elements());
            for of in written_by(statement) {
                written[of.0] = true;
                let private = !matches!(program[of].owner, Owner::Device | Owner::Cluster);
                sharing.followed[of.0] &= in_order && private && !overlapping;
            }
            sharing.may_order_stores |= may_order(program, statement, looping);
            let (overlaps, loops) = match &statement.action {
                Action::Fork { .. } => (true, false),
                Action::For(each) => (each.independent, true),
                Action::While { .. } => (false, true),
                Action::Pipeline(pipeline) => (pipeline.parallel.contains(&true), true),
                Action::Scope { refs, .. } => {
                    refs.iter().for_each(|of| sharing.scoped[of.0] = true);
                    (false, false)
                }
                _ => (false, false),
            };
            let inner = statement.blocks().into_iter().flatten();
            pending.extend(inner.map(|inner| (inner, overlapping || overlaps, looping || loops)));
        }
        sharing.drop_aliases(program, written);
        sharing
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
