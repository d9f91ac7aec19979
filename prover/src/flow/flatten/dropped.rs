//! Finds the statements that JAX's lowering or the compiler may drop, because a constant keeps them from running.

use rustc_hash::FxHashSet;

use crate::spec::Program;
use crate::spec::program::{Action, Statement, StatementId};

pub fn of(program: &Program) -> FxHashSet<StatementId> {
    let (graph, mut dropped) = (&program.graph, FxHashSet::default());
    for statement in program.statements() {
        let block = match &statement.action {
            _ if dropped.contains(&statement.id) => None,
            Action::If { test, then, otherwise, .. } => {
                graph.constant(*test).map(|test| if test == 0 { then } else { otherwise })
            }
            Action::For(each) => {
                let bounds = graph.constant(each.start).zip(graph.constant(each.stop));
                bounds.filter(|(start, stop)| stop <= start).map(|_| &each.body)
            }
            _ => None,
        };
        dropped.extend(block.into_iter().flat_map(|block| Statement::all(block)).map(|it| it.id));
    }
    dropped
}
