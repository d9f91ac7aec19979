//! What can be told about a program's synchronisation without running it.

use rustc_hash::FxHashSet;

use super::slice::Slice;
use crate::execute::sharing::{Sharing, written_by};
use gridproof_model::spec::graph::{Graph, Op, TableId};
use gridproof_model::spec::program::{Action, Blocked, Memory, Owner, RefId, RefKind, Statement, View, WriteMode};
use gridproof_model::spec::{Block, Program, RuleId, Target};

pub struct Script {
    /// For each ref, the one that stands for its memory.
    pub memory_of: Vec<RefId>,
    /// The refs whose accesses may race, or outlive them.
    pub watched: Vec<bool>,
    pub scoped: Vec<bool>,
    pub in_a_pipeline: Vec<bool>,
    /// The refs that another device, core or block touches.
    pub targeted: Vec<bool>,
    /// Whether one core or cluster can wait for another.
    pub is_linked: bool,
    /// It may build locks of its own from loads.
    pub may_spin: bool,
    pub steals: bool,
    /// A step that is taken over uses the global memory that it would have used by itself.
    pub keeps_to_its_step: bool,
    pub doubts: Vec<(Option<RuleId>, String)>,
    /// For a whole trace, for a survey of a GPU's grid, and for telling its steps apart.
    pub whole: Slice,
    pub survey: Slice,
    pub probing: Slice,
    /// Steps that agree on these axes do the same, but for where in global memory they do it.
    pub steering_axes: Vec<usize>,
    pub steering_tables: Vec<TableId>,
}

/// Whether a pipeline hands its body a part of the array itself.
pub fn is_in_place(program: &Program, blocked: &Blocked) -> bool {
    let memory = program[blocked.block].memory;
    blocked
        .of
        .as_ref()
        .is_some_and(|view| memory == Memory::Global || (blocked.keeps_contents && memory == program[view.of].memory))
}

/// Whether their BlockSpecs are written alike.
pub fn take_the_same_blocks(graph: &Graph, a: &Blocked, b: &Blocked) -> bool {
    let mut pending = Vec::new();
    let same_kinds = a.operand.dims.iter().zip(&b.operand.dims).all(|(own, other)| {
        pending.push((own.index, other.index));
        pending.extend(match (own.block, other.block) {
            (Block::Whole, Block::Whole) | (Block::Squeezed, Block::Squeezed) => None,
            (Block::Blocked(a), Block::Blocked(b)) => Some((a, b)),
            (Block::Bounded { length: a, .. }, Block::Bounded { length: b, .. }) => Some((a, b)),
            _ => return false,
        });
        true
    });
    let mut seen = FxHashSet::default();
    while let Some((a, b)) = pending.pop() {
        let is_alike = match (&graph[a].op, &graph[b].op) {
            (Op::Const(a), Op::Const(b)) => a == b,
            (Op::Param(a), Op::Param(b)) => a == b,
            (Op::Var(a), Op::Var(b)) => a == b,
            (Op::Read(a, _), Op::Read(b, _)) => a == b,
            (Op::Local(a, _), Op::Local(b, _)) => a == b,
            (Op::Unary(a, _), Op::Unary(b, _)) => a == b,
            (Op::Binary(a, ..), Op::Binary(b, ..)) => a == b,
            (Op::Select { .. }, Op::Select { .. }) => true,
            _ => false,
        };
        if !is_alike {
            return false;
        } else if seen.insert((a, b)) {
            pending.extend(graph[a].op.operands().into_iter().zip(graph[b].op.operands()));
        }
    }
    same_kinds && a.operand.dims.len() == b.operand.dims.len() && a.unchecked.is_none() && b.unchecked.is_none()
}

/// An input and an output of the launch that are one array, and that Pallas copies in different blocks.
fn crossed_alias(program: &Program) -> Option<[&Blocked; 2]> {
    let staged = |of: RefId| program.operand_of(of).filter(|blocked| program.is_staged(blocked));
    let pairs = program
        .operands
        .iter()
        .filter_map(|output| Some([staged(program[output.block].alias?)?, staged(output.block)?]));
    pairs.into_iter().find(|[input, output]| !take_the_same_blocks(&program.graph, input, output))
}

/// With the view that a gather's indices are read from.
pub fn views(statement: &Statement) -> Vec<&View> {
    let indices = if let Action::Copy(copy) = &statement.action { copy.indices.as_ref() } else { None };
    statement.views().into_iter().chain(indices).collect()
}

fn is_asynchronous(statement: &Statement) -> bool {
    match &statement.action {
        Action::Copy(copy) => copy.destination.is_some(),
        Action::Product(_) => true,
        Action::Read(read) => read.asynchronous,
        Action::Write(write) => write.asynchronous,
        Action::Pipeline(pipeline) => !pipeline.inlined,
        _ => false,
    }
}

/// The views of a statement that are somewhere else.
fn abroad(statement: &Statement) -> Vec<&View> {
    let sent: Vec<&View> = match &statement.action {
        Action::Copy(copy) if !copy.peer.is_here() => copy.destination.iter().chain(&copy.signal).collect(),
        Action::Signal { semaphore, peer, .. } if !peer.is_here() => vec![semaphore],
        _ => vec![],
    };
    statement.views().into_iter().filter(|view| view.remote.is_some()).chain(sent).collect()
}

pub fn names_a_core(statement: &Statement) -> bool {
    match &statement.action {
        Action::Copy(copy) => copy.peer.core.is_some(),
        Action::Signal { peer, .. } => peer.core.is_some(),
        _ => false,
    }
}

/// Whether the kernel has anything that a rule is about.
pub fn concerns(program: &Program, rule: RuleId) -> bool {
    let target = program.launch.target;
    let is_a_barrier = |view: &&View| matches!(program[view.of].kind, RefKind::Barrier { named: false, .. });
    let is_about = |statement: &Statement| match (rule, &statement.action) {
        (RuleId::DeviceBounds, _) => !abroad(statement).is_empty(),
        (RuleId::BarrierPhase, _) => statement.views().iter().any(is_a_barrier),
        (RuleId::MissingFence, _) => target == Target::MosaicGpu && is_asynchronous(statement),
        (_, Action::Opaque { refs, .. }) => refs.iter().any(|&of| !program[of].holds_data()),
        (RuleId::Deadlock, action) => matches!(action, Action::Wait { .. } | Action::WaitPhase { .. }),
        (RuleId::Unawaited, Action::Signal { .. }) => target == Target::Tpu,
        (RuleId::Unawaited, Action::Arrive { barrier, .. }) => is_a_barrier(&barrier),
        (RuleId::Unawaited, Action::Pipeline(_)) => false,
        (RuleId::BufferRace, Action::Fork { count, .. }) => program.graph.constant(*count) != Some(1),
        (RuleId::BufferRace, Action::For(each)) => each.independent,
        (RuleId::BufferRace, Action::Signal { .. }) => true,
        _ => is_asynchronous(statement),
    };
    let has_aliases = rule == RuleId::BufferRace && crossed_alias(program).is_some();
    target != Target::Triton && (has_aliases || program.statements().any(is_about))
}

impl Script {
    pub fn new(program: &Program) -> Self {
        let (count, sharing) = (program.refs.len(), Sharing::new(program));
        let (memory_of, mut doubts) = memories(program);
        let [mut written, mut flying, mut shared, mut targeted, mut in_a_pipeline] =
            [(); 5].map(|()| vec![false; count]);
        let (mut is_linked, mut may_spin, mut steals, mut has_threads) = (false, false, false, false);
        // Each statement, with whether other threads run it too, and whether even a thread's own refs are shared there.
        let mut pending: Vec<_> = program.body.iter().map(|statement| (statement, false, false)).collect();
        while let Some((statement, is_forked, is_crowded)) = pending.pop() {
            let action = &statement.action;
            if !matches!(action, Action::Opaque { .. }) {
                written_by(statement).into_iter().for_each(|of| written[memory_of[of.0].0] = true);
            }
            for view in views(statement) {
                let (own, memory) = (&program[view.of], memory_of[view.of.0].0);
                let is_common = matches!(own.owner, Owner::Device | Owner::Cluster);
                flying[memory] |= is_asynchronous(statement);
                shared[memory] |=
                    is_common || is_crowded || (is_forked && own.owner != Owner::Thread) || view.remote.is_some();
                is_linked |= !own.holds_data()
                    && (own.owner == Owner::Device || (is_common && program.launch.target == Target::Tpu));
            }
            for view in abroad(statement) {
                targeted[view.of.0] = true;
                is_linked |= program.launch.target == Target::Tpu
                    || program[view.of].memory == Memory::Global
                    || view.remote.is_none();
            }
            may_spin |= match action {
                Action::Read(read) => read.volatile || !program[read.view.of].holds_data(),
                Action::Write(write) => write.mode == WriteMode::Atomic && write.into.is_some(),
                _ => false,
            };
            if let Action::Pipeline(pipeline) = action {
                pipeline.operands.iter().for_each(|blocked| in_a_pipeline[blocked.block.0] = true);
            }
            steals |= matches!(action, Action::Steal { .. });
            let forks = matches!(action, Action::Fork { .. });
            let crowds = (forks && is_forked)
                || matches!(action, Action::Fork { warps: true, .. })
                || matches!(action, Action::For(it) if it.independent);
            has_threads |= forks;
            pending.extend(
                statement.blocks().into_iter().flatten().map(|inner| (inner, is_forked || forks, is_crowded || crowds)),
            );
        }
        if !has_threads
            && program.launch.launch.num_threads.is_some_and(|count| program.graph.constant(count) != Some(1))
        {
            doubts.push((None, "the body does not say what each of its threads does".into()));
        }
        let is_recycled = |of: usize| {
            program.launch.target == Target::MosaicGpu && program.refs[of].memory == Memory::Smem && sharing.scoped[of]
        };
        let may_be_inherited = (0..count).any(|of| is_recycled(of) && flying[of]);
        let is_watched = |of: usize| {
            let (own, at) = (&program.refs[memory_of[of].0], memory_of[of].0);
            own.holds_data()
                && ((may_be_inherited && written[at] && is_recycled(at))
                    || (written[at] && (flying[at] || shared[at]))
                    || (flying[at] && own.memory != Memory::Global))
        };
        let watched: Vec<bool> = (0..count).map(is_watched).collect();
        let whole = Slice::whole(program, &watched, &sharing.followed);
        let survey = Slice::survey(program, &watched, &sharing.followed);
        let (probing, steering_axes) = Slice::probing(program, &watched, &sharing.followed, &whole);
        let keeps_to_its_step = steals && super::varying::keeps_to_its_step(program, &survey);
        Script {
            steering_tables: Slice::steering_tables(program, &watched, &sharing.followed),
            keeps_to_its_step,
            memory_of,
            watched,
            scoped: sharing.scoped,
            in_a_pipeline,
            targeted,
            is_linked,
            may_spin,
            steals,
            doubts,
            whole,
            survey,
            probing,
            steering_axes,
        }
    }
}

fn memories(program: &Program) -> (Vec<RefId>, Vec<(Option<RuleId>, String)>) {
    let (mut memory_of, mut doubts) = ((0..program.refs.len()).map(RefId).collect::<Vec<_>>(), Vec::new());
    let mut join = |from: RefId, to: RefId| {
        let (from, to) = (memory_of[from.0], memory_of[to.0]);
        memory_of.iter_mut().filter(|own| **own == from).for_each(|own| *own = to);
    };
    let is_staged = |of: RefId| program.operand_of(of).is_some_and(|blocked| program.is_staged(blocked));
    let is_used = |of: RefId| program.statements().flat_map(views).any(|view| view.of == of);
    for (of, alias) in (0..program.refs.len()).filter_map(|of| Some((RefId(of), program.refs[of].alias?))) {
        match [of, alias].into_iter().filter(|&it| !is_staged(it)).collect::<Vec<_>>()[..] {
            [_, _] if (program[of].owner, program[of].memory) == (program[alias].owner, program[alias].memory) => {
                join(alias, of)
            }
            ref direct if direct.iter().any(|&it| is_used(it)) => {
                let reason = format!(
                    "the body uses `{}` while Pallas copies blocks of the same array",
                    program[direct[0]].label
                );
                doubts.push((Some(RuleId::BufferRace), reason));
            }
            _ => {}
        }
    }
    if let Some([input, output]) = crossed_alias(program).map(|pair| pair.map(|it| &it.operand.label.name)) {
        let reason =
            format!("`{input}` and `{output}` are one array, and a step may fetch a block that another writes back");
        doubts.push((Some(RuleId::BufferRace), reason));
    }
    for statement in program.statements() {
        let Action::Pipeline(pipeline) = &statement.action else { continue };
        for blocked in pipeline.operands.iter().filter(|it| !pipeline.inlined && is_in_place(program, it)) {
            blocked.of.iter().for_each(|view| join(blocked.block, view.of));
        }
    }
    (memory_of, doubts)
}
