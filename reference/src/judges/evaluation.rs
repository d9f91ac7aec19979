//! Faults inside an expression: undefined arithmetic, stray table reads and broken promises.

use rustc_hash::FxHashSet;

use super::moment;
use crate::eval::inside;
use crate::{Eval, Fault, tuple};
use gridproof_model::spec::graph::{Arithmetic, Binary, Expr, Op};
use gridproof_model::spec::{Evaluated, Subject};

/// The nodes reached from `roots`, operands first. With `results_only`, a `where` skips the arm that it drops.
fn reached(eval: &mut Eval, roots: impl Iterator<Item = Expr>, results_only: bool) -> Vec<Expr> {
    let graph = &eval.spec().graph;
    let (mut pending, mut seen): (Vec<Expr>, _) = (roots.collect(), FxHashSet::default());
    while let Some(expr) = pending.pop() {
        match graph[expr].op {
            _ if !seen.insert(expr) => {}
            Op::Select { test, then, otherwise, lazy } if lazy || results_only => {
                pending.extend([test, if eval.value(test) != 0 { then } else { otherwise }]);
            }
            ref op => pending.extend(op.operands()),
        }
    }
    let mut nodes: Vec<Expr> = seen.into_iter().collect();
    nodes.sort_unstable();
    nodes
}

/// The first used operation that has no defined result, and what is wrong with it.
pub fn undefined(eval: &mut Eval, used: &[Expr]) -> Option<(Expr, &'static str, String)> {
    reached(eval, used.iter().copied(), true).into_iter().find_map(|expr| {
        let node = &eval.spec().graph[expr];
        let Op::Binary(op, _, right) = node.op else { return None };
        match eval.value(right) {
            0 if op.divides() => Some((expr, "divides by zero", "the divisor is 0".to_owned())),
            count if op.shifts() && (count < 0 || (count > 31 && node.arithmetic == Arithmetic::Int32)) => {
                Some((expr, "shifts by a count outside 0..31", format!("the count is {count}")))
            }
            _ => None,
        }
    })
}

pub fn arithmetic(eval: &mut Eval, subject: Subject, evaluated: &Evaluated) -> Option<Fault> {
    let (expr, what, label) = undefined(eval, &evaluated.used)?;
    let message = format!("`{}` {what}{}", eval.spec().label(subject).name, moment(eval, subject));
    Some(Fault::new(eval.spec().graph[expr].span, message, label))
}

pub fn table_reads(eval: &mut Eval, subject: Subject, evaluated: &Evaluated) -> Option<Fault> {
    let spec = eval.spec();
    reached(eval, evaluated.all(), false).into_iter().find_map(|expr| {
        let Op::Read(table, indices) = &spec.graph[expr].op else { return None };
        let (indices, shape) = (eval.values(indices), &eval.world.table_shapes[table.0]);
        (!inside(&indices, shape)).then(|| {
            let (name, table) = (&spec.label(subject).name, &spec.tables[table.0].name);
            let message = format!("`{name}` reads outside table `{table}`{}", moment(eval, subject));
            Fault::new(
                spec.graph[expr].span,
                message,
                format!("the index is {}, and the shape is {}", tuple(indices), tuple(shape)),
            )
        })
    })
}

pub fn promises(eval: &mut Eval, subject: Subject, evaluated: &Evaluated) -> Option<Fault> {
    let spec = eval.spec();
    reached(eval, evaluated.used.iter().copied(), true).into_iter().find_map(|expr| {
        let Op::Binary(Binary::MultipleOf, value, divisor) = spec.graph[expr].op else { return None };
        let (value, divisor) = (eval.value(value), eval.value(divisor));
        (value % divisor != 0).then(|| {
            let message = format!(
                "`{}` promises a multiple of {divisor}, but has {value}{}",
                spec.label(subject).name,
                moment(eval, subject)
            );
            Fault::new(spec.graph[expr].span, message, format!("{value} % {divisor} is {}", value.rem_euclid(divisor)))
        })
    })
}
