//! Evaluates expressions over known and unfollowed integers.

use std::borrow::Cow;
use std::rc::Rc;

use super::arrays::Closure;
use super::choices::Choices;
use super::values::{Datum, Int, Known, Mark, Marks, all_known};
use super::{Cause, Escape, Going, Level, Machine};
use crate::{World, ops};
use gridproof_model::deep;
use gridproof_model::spec::graph::{Arithmetic, Binary, Expr, LocalId, Op, TableId, Var};
use gridproof_model::spec::program::{RefId, Value};
use gridproof_model::spec::{Instance, Program, RuleId, Spec};

/// The parameters and tables of an instance, without those that the launch describes only loosely.
pub struct Inputs<'p> {
    params: Vec<Known>,
    tables: Vec<Option<Cow<'p, [i32]>>>,
    table_shapes: Vec<Rc<[Known]>>,
    /// For the tables that are left out.
    pub choices: Option<&'p Choices>,
}

impl<'p> Inputs<'p> {
    /// Only what is the same in every instance.
    pub fn of_any(launch: &'p Spec) -> Self {
        let params = launch.params.iter().map(|param| (param.min == param.max).then_some(param.min));
        let tables =
            launch.tables.iter().map(|it| it.values.as_deref().filter(|_| it.inexact.is_none()).map(Cow::from));
        Inputs { params: params.collect(), tables: tables.collect(), table_shapes: vec![], choices: None }
    }

    /// For one device. With `tables`, the others are left out.
    pub fn on_device(
        program: &'p Program,
        instance: Option<&'p Instance>,
        tables: Option<&[bool]>,
        device: &[i128],
    ) -> Self {
        let launch = &program.launch;
        let mut inputs = match (instance, tables) {
            (Some(instance), None) => Inputs::new(launch, instance),
            _ => Inputs::of_any(launch),
        };
        if let Some((instance, tables)) = instance.zip(tables) {
            let world = World::new(launch, instance);
            for n in (0..tables.len()).filter(|&n| tables[n]) {
                inputs.tables[n] = Some(world.values(TableId(n)).to_vec().into());
            }
            inputs.params = instance.params.iter().copied().map(Some).collect();
        }
        program.devices.iter().zip(device).for_each(|(id, &at)| inputs.params[id.0] = Some(at));
        inputs
    }

    /// How many entries had to be worked out or copied.
    pub fn size(&self) -> usize {
        self.tables.iter().flatten().map(|table| if let Cow::Owned(own) = table { own.len() } else { 0 }).sum()
    }

    pub fn new(launch: &Spec, instance: &'p Instance) -> Self {
        let any_loose = launch.tables.iter().any(|table| table.inexact.is_some());
        let pinned = any_loose.then(|| launch.pinned_where_exact(instance));
        let params = launch.params.iter().enumerate().map(|(n, param)| {
            let loose = pinned.as_ref().is_some_and(|spec| spec.params[n].min < spec.params[n].max);
            instance.params.get(n).copied().filter(|value| !loose && (param.min..=param.max).contains(value))
        });
        let world = World::new(launch, instance);
        let tables = launch.tables.iter().enumerate().map(|(n, table)| match table.computed {
            _ if table.inexact.is_some() || (any_loose && launch.is_inexact(TableId(n))) => None,
            Some(_) => Some(world.values(TableId(n)).to_vec().into()),
            None => instance.tables.get(n).map(|values| values[..].into()),
        });
        Inputs { params: params.collect(), tables: tables.collect(), table_shapes: vec![], choices: None }
    }
}

/// What an expression's variables mean, and whom to blame for its reads.
#[derive(Clone, Copy)]
pub struct Frame<'f, 'p> {
    stamp: u64,
    /// Whether a read outside a table is reported.
    pub judged: bool,
    /// For an element of an array: the array's function, and the element's indices.
    pub element: Option<(&'f Closure<'p>, &'f [i128])>,
    /// For an index map: the ref that holds its block, and the sorted refs that may change while it runs ahead.
    pub map: Option<(RefId, &'f [RefId])>,
}

impl<'p> Machine<'p> {
    /// Good until a variable or the memory changes.
    pub(super) fn frame<'f>(&mut self, judged: bool) -> Frame<'f, 'p> {
        self.stamps += 1;
        Frame { stamp: self.stamps, judged, element: None, map: None }
    }

    pub(super) fn measure_tables(&mut self) -> Going {
        for table in &self.program.launch.tables {
            let shape = self.sizes(&table.shape)?;
            self.inputs.table_shapes.push(shape.into());
        }
        Ok(())
    }

    pub(super) fn integer(&mut self, expr: Expr) -> Going<Int> {
        let frame = self.frame(true);
        self.evaluate(expr, frame)
    }

    /// A guard or a bound.
    pub(super) fn decisive(&mut self, expr: Expr) -> Going<Known> {
        let frame = self.frame(true);
        let value = self.evaluate(expr, frame)?;
        self.steer_with(expr, frame)?;
        self.rely_on(value.marks, None);
        Ok(value.known)
    }

    pub(super) fn datum(&mut self, value: Value) -> Going<Datum<'p>> {
        match value {
            Value::Scalar(expr) => self.integer(expr).map(Datum::Scalar),
            Value::Array(id) => Ok(self.variables[id.0].clone()),
        }
    }

    /// A negative size means nothing, so it is unfollowed.
    pub(super) fn sizes(&mut self, exprs: &[Expr]) -> Going<Vec<Known>> {
        let frame = self.frame(false);
        exprs.iter().map(|&expr| Ok(self.evaluate(expr, frame)?.known.filter(|&size| size >= 0))).collect()
    }

    pub(super) fn evaluate(&mut self, expr: Expr, frame: Frame<'_, 'p>) -> Going<Int> {
        self.spend(1)?;
        let node = &self.program.graph[expr];
        if let Op::Const(value) = node.op {
            return Ok(Int::known(value));
        } else if self.cache[expr.index()].0 == frame.stamp {
            return Ok(self.cache[expr.index()].1);
        }
        let mut value = deep(|| self.compute(expr, frame))?;
        if node.arithmetic == Arithmetic::Int32 {
            value.known = value.known.map(|exact| (exact as i32).into());
        }
        self.cache[expr.index()] = (frame.stamp, value);
        Ok(value)
    }

    /// The values, and the marks of them all.
    pub(super) fn indices(&mut self, exprs: &[Expr], frame: Frame<'_, 'p>) -> Going<(Vec<Known>, Marks)> {
        let (mut values, mut marks) = (Vec::with_capacity(exprs.len()), Marks::NONE);
        for &expr in exprs {
            let value = self.evaluate(expr, frame)?;
            marks = marks.or(value.marks);
            values.push(value.known);
        }
        Ok((values, marks))
    }

    fn compute(&mut self, expr: Expr, frame: Frame<'_, 'p>) -> Going<Int> {
        let plain = |known| Int { known, marks: Marks::NONE };
        let point = frame.element.map_or(&self.point, |(closure, _)| &closure.point);
        Ok(match self.program.graph[expr].op {
            Op::Const(value) => Int::known(value),
            Op::Param(id) => plain(self.inputs.params[id.0]),
            Op::Var(Var::Axis(n)) => plain(point.step.get(n).copied()),
            Op::Var(Var::Cluster(n)) => plain(point.cluster.get(n).copied()),
            Op::Var(Var::Loop(_)) => Int::UNFOLLOWED,
            Op::Read(table, ref indices) => {
                let (at, marks) = self.indices(indices, frame)?;
                if frame.judged {
                    self.rely_on(Marks { broken_promise: None, ..marks }, frame.map.map(|(block, _)| block));
                }
                plain(self.entry(expr, table, &at, frame)).after(marks)
            }
            Op::Local(id, ref indices) => {
                let (at, marks) = self.indices(indices, frame)?;
                self.local(expr, id, &at, frame)?.after(marks)
            }
            Op::Unary(op, a) => {
                let a = self.evaluate(a, frame)?;
                Int { known: a.known.map(|a| ops::unary(op, a)), ..a }
            }
            Op::Binary(op, a, b) => {
                let operands = [self.evaluate(a, frame)?, self.evaluate(b, frame)?];
                let absorbed = self.absorbed(op, operands[0].known, b).or(self.absorbed(op, operands[1].known, a));
                let result = self.binary(expr, op, operands, frame);
                Int { known: result.known.or(absorbed), ..result }
            }
            Op::Select { test, then, otherwise, lazy } => {
                let test = self.evaluate(test, frame)?;
                for arm in [then, otherwise] {
                    let reads = frame.judged && (self.program.graph[arm].uses.tables || frame.map.is_some());
                    if reads && !lazy {
                        self.evaluate(arm, frame)?;
                    }
                    self.exact &= !(reads && lazy && test.known.is_none());
                }
                match test.known {
                    Some(truth) => self.evaluate(if truth != 0 { then } else { otherwise }, frame)?.after(test.marks),
                    None => test,
                }
            }
        })
    }

    /// What an operation gives whatever its other operand is.
    fn absorbed(&self, op: Binary, known: Option<i128>, other: Expr) -> Option<i128> {
        use Binary::*;
        let is_a_flag = matches!(self.program.graph[other].op, Op::Binary(Lt | Le | Eq | Ne, ..));
        known.filter(|&known| matches!((op, known), (And | Mul, 0)) || ((op, known) == (Or, 1) && is_a_flag))
    }

    fn binary(&self, expr: Expr, op: Binary, [a, b]: [Int; 2], frame: Frame) -> Int {
        let is_int32 = self.program.graph[expr].arithmetic == Arithmetic::Int32;
        let known = a.known.zip(b.known).map(|(a, b)| match is_int32 {
            true => ops::int32(op, a as i32, b as i32).into(),
            false => ops::exact(op, a, b),
        });
        let undefined = b.known.is_some_and(|right| {
            (op.divides() && right == 0) || (op.shifts() && (right < 0 || (right > 31 && is_int32)))
        });
        let broken = op == Binary::MultipleOf && a.known.zip(b.known).is_some_and(|(a, b)| b > 0 && a % b != 0);
        let by = frame.element.map_or(self.statement, |(closure, _)| closure.statement);
        let mark = Mark { expr, by, operands: [a, b].map(|it| it.known.unwrap_or(0) as i32) };
        let own = Marks { undefined: undefined.then_some(mark), broken_promise: broken.then_some(mark) };
        Int { known, marks: a.marks.or(b.marks).or(own) }
    }

    fn entry(&mut self, expr: Expr, table: TableId, at: &[Known], frame: Frame) -> Known {
        let shape = self.inputs.table_shapes.get(table.0)?.clone();
        let (at, shape) = (self.within(expr, at, &shape, frame)?, all_known(&shape)?);
        let flat = at.iter().zip(shape).try_fold(0i128, |flat, (&at, size)| flat.checked_mul(size)?.checked_add(at))?;
        match &self.inputs.tables[table.0] {
            Some(values) => values.get(usize::try_from(flat).ok()?).map(|&value| value.into()),
            None => self.inputs.choices?.value(table, flat),
        }
    }

    fn local(&mut self, expr: Expr, id: LocalId, at: &[Known], frame: Frame<'_, 'p>) -> Going<Int> {
        if let Some(of) = self.program.locals[id.0].of_ref {
            let shape = self.sizes(&self.program[of].shape)?;
            let settled = frame.map.is_none_or(|(_, changing)| changing.binary_search(&of).is_err());
            return match self.within(expr, at, &shape, frame) {
                Some(at) if settled => self.cell(&self.memory.cells(of), of, &at),
                _ => Ok(Int::UNFOLLOWED),
            };
        }
        let datum = match frame.element {
            Some((closure, lanes)) => closure.variable(id, lanes),
            None => self.variables[id.0].clone(),
        };
        all_known(at).map_or(Ok(Int::UNFOLLOWED), |at| self.element(&datum, &at))
    }

    /// The position that `expr` reads, if that is known to lie inside `shape`.
    fn within(&mut self, expr: Expr, at: &[Known], shape: &[Known], frame: Frame) -> Option<Vec<i128>> {
        let reach: Vec<_> = at.iter().map(|at| at.map(|at| (at, at))).collect();
        if let Some(escape) = Escape::find(Level::Ref, &reach, shape) {
            if frame.judged {
                let of = match self.program.graph[expr].op {
                    Op::Local(id, _) => self.program.locals[id.0].of_ref,
                    _ => None,
                };
                self.report(RuleId::RefBounds, frame.map.map(|(block, _)| block), Cause::Read { expr, of, escape });
            }
            return None;
        }
        let inside = all_known(at).filter(|_| !shape.contains(&None));
        self.exact &= inside.is_some() || !frame.judged;
        inside
    }
}
