//! Lists what a TPU program keeps on the chip, besides the blocks of its launch's operands.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use super::document::keys_of;
use crate::deep;
use crate::spec::program::{Action, Blocked, Contents, Memory, Owner, Pipeline, RefId, Statement};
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
    let views = program.statements().flat_map(Statement::views);
    let touched = views.map(|view| view.of).collect();
    let mut list =
        List { program, touched, born: FxHashSet::default(), entries: vec![], within: vec![], is_dead: false };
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
            list.add(id, 1, if is_given || program[id].output { is_a_table } else { list.touched.contains(&id) });
        }
    }
    list.entries
}

struct List<'p> {
    program: &'p Program,
    /// The compiler may drop any other scratch.
    touched: FxHashSet<RefId>,
    born: FxHashSet<RefId>,
    entries: Vec<Value>,
    /// The statements that have opened the scopes around this one.
    within: Vec<usize>,
    is_dead: bool,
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
            "optional": !is_needed || self.is_dead,
        });
        self.entries.push(keys_of(entry).into());
    }

    fn block(&mut self, statements: &[Statement]) {
        statements.iter().for_each(|statement| deep(|| self.statement(statement)));
    }

    fn statement(&mut self, statement: &Statement) {
        let (depth, was_dead, graph) = (self.within.len(), self.is_dead, &self.program.graph);
        match &statement.action {
            Action::Scope { refs, .. } => {
                self.within.push(statement.id.0);
                self.born.extend(refs);
                refs.iter().for_each(|&id| self.add(id, 1, self.touched.contains(&id)));
            }
            Action::Pipeline(pipeline) => {
                self.within.push(statement.id.0);
                self.born.extend(pipeline.operands.iter().map(|it| it.block));
                for blocked in pipeline.operands.iter().filter(|it| !it.keeps_contents && !pipeline.borrows) {
                    self.add(blocked.block, self.copies(pipeline, blocked), true);
                }
            }
            _ => {}
        }
        for (block, is_first) in statement.blocks().into_iter().zip([true, false]) {
            self.is_dead = was_dead
                || match &statement.action {
                    Action::If { test, .. } => graph.constant(*test).is_some_and(|test| (test != 0) != is_first),
                    Action::For(each) => {
                        graph.constant(each.stop).zip(graph.constant(each.start)).is_some_and(|(a, b)| a <= b)
                    }
                    _ => false,
                };
            self.block(block);
        }
        self.within.truncate(depth);
        self.is_dead = was_dead;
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
