//! The statements that decide which elements of the outputs are stored to. A run of only those skips the main loops.

use rustc_hash::FxHashSet;

use crate::execute::sharing::written_by;
use gridproof_model::spec::Program;
use gridproof_model::spec::graph::LocalId;
use gridproof_model::spec::program::{Action, Lineage, RefId, Statement, StatementId, Value};

pub fn for_stores(program: &Program) -> FxHashSet<StatementId> {
    let outputs = (0..program.refs.len()).filter(|&at| program.refs[at].output).map(RefId);
    let outputs = outputs.flat_map(|of| [of].into_iter().chain(program[of].alias)).collect();
    let mut slice =
        Slice { program, outputs, wanted: Default::default(), variables: Default::default(), refs: Default::default() };
    slice.need(program.operands.iter().flat_map(|blocked| blocked.operand.map()).map(Value::Scalar));
    loop {
        let before = slice.size();
        slice.block(&program.body);
        if slice.size() == before {
            return slice.wanted;
        }
    }
}

struct Slice<'p> {
    program: &'p Program,
    outputs: FxHashSet<RefId>,
    wanted: FxHashSet<StatementId>,
    /// Those whose integers are needed.
    variables: FxHashSet<LocalId>,
    refs: FxHashSet<RefId>,
}

impl Slice<'_> {
    fn size(&self) -> usize {
        self.wanted.len() + self.variables.len() + self.refs.len()
    }

    fn need(&mut self, values: impl IntoIterator<Item = Value>) {
        for value in values {
            match value {
                Value::Array(id) => self.variables.extend([id]),
                Value::Scalar(expr) => {
                    for id in self.program.graph.locals([expr]) {
                        self.variables.insert(id);
                        self.refs.extend(self.program.locals[id.0].of_ref);
                    }
                }
            }
        }
    }

    /// Returns whether any of it is wanted.
    fn block(&mut self, block: &[Statement]) -> bool {
        block.iter().rev().filter(|statement| gridproof_model::deep(|| self.statement(statement))).count() > 0
    }

    fn statement(&mut self, statement: &Statement) -> bool {
        let has_some = statement.blocks().map(|block| self.block(block)).contains(&true);
        let (written, read) = (written_by(statement), statement.views().into_iter().map(|view| view.of));
        let feeds_a_block = matches!(&statement.action, Action::Pipeline(it) if it.operands.iter().any(|it| self.refs.contains(&it.block)));
        let gives = statement.targets().iter().any(|id| self.variables.contains(id))
            || written.iter().any(|of| self.refs.contains(of))
            || feeds_a_block;
        // Whether a copy of integers has landed depends on everything that uses its semaphore.
        let is_traffic = matches!(statement.action, Action::Copy(_) | Action::Wait { .. } | Action::WaitPhase { .. })
            && statement.views().iter().any(|view| self.refs.contains(&view.of) && !self.program[view.of].holds_data());
        let stores = written.iter().any(|of| self.outputs.contains(of));
        if !(has_some
            || gives
            || is_traffic
            || stores
            || matches!(statement.action, Action::Check(_) | Action::Steal { .. }))
        {
            return false;
        }
        self.wanted.insert(statement.id);
        self.need(statement.steering());
        self.refs.extend(read.filter(|_| gives));
        let scalars = |exprs: Vec<_>| exprs.into_iter().map(Value::Scalar).collect();
        self.need(match &statement.action {
            Action::Assign(pairs) => pairs.iter().filter(|it| self.variables.contains(&it.0)).map(|it| it.1).collect(),
            Action::Define { from: Lineage::Move { source, place }, .. } => {
                [vec![*source], scalars(place.results.clone())].concat()
            }
            Action::Define { from: from @ (Lineage::Integers(_) | Lineage::Select { .. }), .. } => from.operands(),
            Action::If { test, .. } | Action::While { test, .. } | Action::Fork { count: test, .. } => {
                scalars(vec![*test])
            }
            Action::For(each) => scalars(vec![each.start, each.stop]),
            Action::Pipeline(it) => {
                scalars(it.operands.iter().flat_map(|it| it.operand.map()).chain(it.grid.clone()).collect())
            }
            Action::Read(read) => read.other.into_iter().collect(),
            Action::Write(write) if gives => write.value.into_iter().collect(),
            _ => vec![],
        });
        true
    }
}
