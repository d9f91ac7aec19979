//! Lists what a TPU program keeps on the chip, besides the blocks of its launch's operands.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use super::document::keys_of;
use super::dropped;
use crate::deep;
use crate::spec::program::{Action, Blocked, Contents, Memory, Owner, Pipeline, RefId, Statement, StatementId};
use crate::spec::{Block, Expr, Program, TpuMemory};

/// `None` for what is in no memory that the rules know.
pub fn memory_of(program: &Program, id: RefId) -> Option<TpuMemory> {
    match (program[id].memory, program[id].owner) {
        _ if !program[id].holds_data() => None,
        (Memory::Global, _) => Some(TpuMemory::Hbm),
        (Memory::Vmem, Owner::Device | Owner::Cluster) if program.sparse_core => Some(TpuMemory::Shared),
        (Memory::Vmem, _) => Some(TpuMemory::Vmem),
        (Memory::Smem, _) => Some(TpuMemory::Smem),
        (Memory::Tmem | Memory::Registers, _) => None,
    }
}

/// A size that uses no variable, as a spec writes it.
pub fn size(program: &Program, size: Expr) -> Value {
    let written = || program.launch.source.slice(program.graph[size].span).into();
    program.graph.constant(size).and_then(|value| i64::try_from(value).ok()).map_or_else(written, Value::from)
}

/// The entries of `buffers`. `listed` are the blocks that the spec has as operands.
pub fn of(program: &Program, listed: &[RefId]) -> Vec<Value> {
    let dropped = dropped::of(program);
    let uses = program.statements().filter(|it| !dropped.contains(&it.id)).filter(|it| match &it.action {
        Action::Read(read) => read.into.is_some(),
        Action::Write(write) => write.into.is_some(),
        _ => true,
    });
    let used = uses.flat_map(Statement::views).map(|view| view.of).collect();
    let mut list =
        List { program, used, dropped, born: FxHashSet::default(), entries: vec![], within: vec![], written_out: 1 };
    list.block(&program.body);
    for id in
        (0..program.refs.len()).map(RefId).filter(|id| !list.born.contains(id) && !listed.contains(id)).collect_vec()
    {
        let (is_given, is_a_table) =
            (!matches!(program[id].contents, Contents::Garbage), program[id].memory == Memory::Smem);
        if program.operand_of(id).is_some() {
            // Its map is not followed, so it may or may not move.
            list.add(id, 1, true);
            list.add(id, 1, false);
        } else if program[id].alias.is_none() {
            // What a kernel is given in VMEM was put there by XLA, outside its limit.
            list.add(id, 1, if is_given || program[id].output { is_a_table } else { list.used.contains(&id) });
        }
    }
    list.entries
}

struct List<'p> {
    program: &'p Program,
    /// The refs whose contents are used. The compiler may drop any other scratch.
    used: FxHashSet<RefId>,
    dropped: FxHashSet<StatementId>,
    born: FxHashSet<RefId>,
    entries: Vec<Value>,
    /// The statements that have opened the scopes around this one.
    within: Vec<usize>,
    /// How many times the loops around this statement unroll it.
    written_out: i128,
}

impl List<'_> {
    fn add(&mut self, id: RefId, copies: i128, is_needed: bool) {
        let (own, program) = (&self.program[id], self.program);
        let Some(memory) = memory_of(program, id).filter(|&it| it != TpuMemory::Hbm) else { return };
        let entry = json!({
            "name": own.label,
            "shape": own.shape.iter().map(|&each| size(program, each)).collect_vec(),
            "dtype": own.dtype.map(|dtype| dtype.name),
            "space": memory.word(),
            "copies": (copies > 1).then_some(copies.min(1 << 20) as i64),
            "within": self.within,
            "optional": !is_needed,
        });
        self.entries.push(keys_of(entry).into());
    }

    /// The unrolled copies of a scope may or may not share their memory.
    fn add_scoped(&mut self, statement: &Statement, id: RefId, copies: i128, is_used: bool) {
        self.add(id, copies, is_used && !self.dropped.contains(&statement.id));
        if self.written_out > 1 {
            self.add(id, copies.saturating_mul(self.written_out - 1), false);
        }
    }

    fn block(&mut self, statements: &[Statement]) {
        statements.iter().for_each(|statement| deep(|| self.statement(statement)));
    }

    fn statement(&mut self, statement: &Statement) {
        let (depth, written_out, graph) = (self.within.len(), self.written_out, &self.program.graph);
        match &statement.action {
            Action::Scope { refs, .. } => {
                self.within.push(statement.id.0);
                self.born.extend(refs);
                refs.iter().for_each(|&id| self.add_scoped(statement, id, 1, self.used.contains(&id)));
            }
            Action::Pipeline(pipeline) => {
                self.within.push(statement.id.0);
                self.born.extend(pipeline.operands.iter().map(|it| it.block));
                for blocked in pipeline.operands.iter().filter(|it| !it.keeps_contents && !pipeline.borrows) {
                    self.add_scoped(statement, blocked.block, self.copies(pipeline, blocked), true);
                }
            }
            Action::For(each) => {
                let bounds = graph.constant(each.start).zip(graph.constant(each.stop));
                let trips = bounds.map_or(i128::MAX, |(start, stop)| (stop - start - 1) / i128::from(each.step) + 1);
                // The iterations that are left over are written out too.
                self.written_out = written_out.saturating_mul(trips.clamp(1, 2 * each.unroll - 1));
            }
            _ => {}
        }
        statement.blocks().into_iter().for_each(|block| self.block(block));
        self.within.truncate(depth);
        self.written_out = written_out;
    }

    /// JAX gives one buffer to a block that is the whole array and that no long axis moves.
    fn copies(&self, pipeline: &Pipeline, blocked: &Blocked) -> i128 {
        let (graph, operand) = (&self.program.graph, &blocked.operand);
        let is_whole = operand.dims.iter().all(|dim| match dim.block {
            Block::Whole => true,
            Block::Blocked(own) => size(self.program, own) == size(self.program, dim.extent),
            _ => false,
        });
        let long = pipeline.counters.iter().zip(&pipeline.grid).filter(|(_, size)| graph.constant(**size) != Some(1));
        let moves = long.map(|pair| pair.0).any(|counter| graph.locals(operand.map()).contains(counter));
        if is_whole && !moves { 1 } else { operand.buffers.unwrap_or(2) }
    }
}
