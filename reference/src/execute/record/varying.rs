//! Which values may differ between two runs of the body that take the same branches.

use rustc_hash::FxHashSet;

use super::slice::{Slice, computed, control, recorded, window};
use crate::execute::sharing::written_by;
use gridproof_model::spec::Program;
use gridproof_model::spec::graph::{Expr, LocalId, Op, Var};
use gridproof_model::spec::program::{Action, RefId, Statement, Value};

pub struct Varying<'p> {
    program: &'p Program,
    /// One bit for each axis of the grid on which the runs may differ.
    axes: u32,
    variables: FxHashSet<LocalId>,
    refs: FxHashSet<RefId>,
}

impl<'p> Varying<'p> {
    /// Those that depend on these axes of the grid.
    pub fn along(program: &'p Program, slice: &Slice, axes: u32) -> Self {
        let mut varying = Varying { program, axes, variables: FxHashSet::default(), refs: FxHashSet::default() };
        for statement in program.statements() {
            match &statement.action {
                Action::Pipeline(pipeline) => varying.refs.extend(pipeline.operands.iter().map(|it| it.block)),
                Action::Steal { step, .. } => varying.variables.extend(step.iter().map(|it| it.1)),
                _ => {}
            }
        }
        let moves = |expr: Expr| varying.has(expr) || program.graph.locals([expr]).next().is_some();
        let moving: Vec<RefId> =
            program.operands.iter().filter(|it| window(it).any(moves)).map(|it| it.block).collect();
        varying.refs.extend(moving);
        let statements: Vec<_> = program.statements().filter(|it| slice.role(it).computes).collect();
        loop {
            let before = varying.variables.len() + varying.refs.len();
            for statement in &statements {
                let changed = varying.changed_by(statement);
                varying.variables.extend(changed);
                if varying.reaches(statement) {
                    varying.refs.extend(written_by(statement));
                }
            }
            if varying.variables.len() + varying.refs.len() == before {
                return varying;
            }
        }
    }

    fn reaches(&self, statement: &Statement) -> bool {
        statement.views().iter().any(|view| self.refs.contains(&view.of))
            || computed(statement).into_iter().any(|value| self.has_value(value))
    }

    fn changed_by(&self, statement: &Statement) -> Vec<LocalId> {
        match &statement.action {
            Action::Assign(pairs) => pairs.iter().filter(|it| self.has_value(it.1)).map(|it| it.0).collect(),
            Action::Steal { .. } => vec![],
            _ if self.reaches(statement) => statement.targets(),
            _ => vec![],
        }
    }

    pub fn has(&self, expr: Expr) -> bool {
        let graph = &self.program.graph;
        graph[expr].uses.axes & self.axes != 0 || graph.locals([expr]).any(|id| self.variables.contains(&id))
    }

    fn has_value(&self, value: Value) -> bool {
        match value {
            Value::Scalar(expr) => self.has(expr),
            Value::Array(id) => self.variables.contains(&id),
        }
    }
}

/// Whether each turn of a loop that takes over steps uses the global memory that its step would have used by itself.
///
/// So it is if all of that memory is used in the loop, and what places and guards it there changes from one turn to the
/// next only through variables that hold an axis of the grid at first, and the same axis of the new step ever after.
pub fn keeps_to_its_step(program: &Program, survey: &Slice) -> bool {
    let uses = |statement: &&Statement| statement.views().iter().any(|view| survey.watched[view.of.0]);
    let steals = |statement: &Statement| matches!(statement.action, Action::Steal { .. });
    let loops = program
        .statements()
        .filter(|it| matches!(it.action, Action::While { .. }) && it.blocks()[1].iter().any(steals));
    let is_sound = |turns: &Statement| {
        let (Action::While { head, test, body, carries }, graph) = (&turns.action, &program.graph) else {
            return false;
        };
        let inside: Vec<&Statement> = Statement::all(body).collect();
        let Some(Action::Steal { taken, step, .. }) = body.iter().find(|it| steals(it)).map(|it| &it.action) else {
            return false;
        };
        // What a variable is given before the loop and by the last statement of a turn, if nothing else assigns it.
        let given = |id: LocalId| {
            let mut all = program.statements().filter(|it| it.targets().contains(&id));
            let value = |statement: &Statement| match &statement.action {
                Action::Assign(pairs) => Some(&graph[pairs.iter().find(|it| it.0 == id)?.1.scalar()?].op),
                _ => None,
            };
            let (first, last) = (all.next()?, all.next()?);
            (all.next().is_none() && first.id < turns.id && last.id == body.last()?.id)
                .then_some([value(first)?, value(last)?])
        };
        let is_an_axis = |id: LocalId| matches!(given(id), Some([Op::Var(Var::Axis(axis)), Op::Local(new, _)]) if step.contains(&(*axis, *new)));
        let goes_on = matches!(graph[*test].op, Op::Local(id, _) if matches!(given(id), Some([Op::Const(1), Op::Local(new, _)]) if new == taken));
        let is_other = |id: &LocalId| !is_an_axis(*id);
        let mut varying = Varying::along(program, survey, u32::MAX);
        varying.refs.extend(program.statements().flat_map(written_by));
        varying.variables = carries.iter().copied().chain(step.iter().map(|it| it.1)).chain([*taken]).collect();
        varying.variables.retain(is_other);
        // Here a branch that may differ makes all that it assigns differ too.
        let is_steered = |varying: &Varying, it: &Statement| {
            it.id != turns.id && control(it).into_iter().any(|expr| varying.has(expr))
        };
        loop {
            let before = varying.variables.len();
            for statement in program.statements().filter(|it| survey.role(it).is_wanted) {
                let inner = statement.blocks().into_iter().flat_map(Statement::all).flat_map(Statement::targets);
                let changed: Vec<LocalId> =
                    if is_steered(&varying, statement) { inner.collect() } else { varying.changed_by(statement) };
                varying.variables.extend(changed.into_iter().filter(is_other));
            }
            if varying.variables.len() == before {
                break;
            }
        }
        let holds = |outer: &Statement, inner: &Statement| {
            outer.blocks().into_iter().flat_map(Statement::all).any(|it| it.id == inner.id)
        };
        let is_repeated =
            |it: &Statement| matches!(it.action, Action::For(_) | Action::While { .. }) && holds(it, turns);
        let is_fixed = |user: &Statement| {
            inside.iter().any(|it| it.id == user.id)
                && !recorded(program, user, &survey.watched).into_iter().any(|expr| varying.has(expr))
                && !program.statements().any(|it| is_steered(&varying, it) && holds(it, user))
        };
        let is_framed =
            program.operands.iter().any(|it| survey.watched[it.block.0] && window(it).any(|expr| varying.has(expr)));
        head.is_empty()
            && goes_on
            && !is_framed
            && !program.statements().any(is_repeated)
            && program.statements().filter(uses).all(is_fixed)
    };
    program.statements().all(|it| !uses(&it)) || loops.into_iter().any(is_sound)
}
