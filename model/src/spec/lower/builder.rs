//! Adds nodes to the graph. Exact constants are folded, so that a size can be asked for as a number.

use num_integer::Integer;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::spec::graph::{Arithmetic, Binary, Expr, Graph, LocalId, Op, TableId, Unary};
use crate::spec::{Error, ErrorKind, Result, Size, Span, limits};

#[derive(Default)]
pub struct Builder {
    pub graph: Graph,
    pub sizes: Vec<Size>,
    /// While assumptions are read: the tables whose running totals they need. Those get the next table ids.
    pub totals: Option<Vec<TableId>>,
    /// A bound on each node's absolute value, which keeps both engines inside `i128`.
    magnitudes: Vec<f64>,
    /// The value that Python would give each int32 node that is made of constants.
    unwrapped: FxHashMap<Expr, i128>,
    /// Those of them that use a fixed parameter.
    named: FxHashSet<Expr>,
}

const INT32: f64 = (1u64 << 31) as f64;
const COUNTER: f64 = (1u64 << 40) as f64;

impl Builder {
    pub fn constant(&mut self, value: i128, arithmetic: Arithmetic, span: Span) -> Result<Expr> {
        if arithmetic == Arithmetic::Int32 && i32::try_from(value).is_err() {
            return Err(
                Error::at(span, format!("{value} does not fit int32")).help("index maps and indices compute in int32")
            );
        }
        self.leaf(Op::Const(value), value.unsigned_abs() as f64, arithmetic, span)
    }

    pub fn fixed_parameter(&mut self, value: i128, arithmetic: Arithmetic, span: Span) -> Result<Expr> {
        let expr = self.constant(value, arithmetic, span)?;
        self.named.insert(expr);
        Ok(expr)
    }

    pub fn leaf(&mut self, op: Op, magnitude: f64, arithmetic: Arithmetic, span: Span) -> Result<Expr> {
        self.push(op, magnitude, arithmetic, span, false)
    }

    pub fn truth(&mut self, value: bool, arithmetic: Arithmetic, span: Span) -> Result<Expr> {
        self.push(Op::Const(value.into()), f64::from(value), arithmetic, span, true)
    }

    pub fn node(&mut self, op: Op, arithmetic: Arithmetic, span: Span) -> Result<Expr> {
        let boolean = self.is_boolean(&op);
        if arithmetic == Arithmetic::Int32 {
            let unwrapped = self.unwrapped(&op, span)?;
            let named = unwrapped.is_some() && op.operands().iter().any(|operand| self.named.contains(operand));
            let expr = self.push(op, INT32, arithmetic, span, boolean)?;
            self.named.extend(named.then_some(expr));
            self.unwrapped.extend(unwrapped.map(|value| (expr, value)));
            return Ok(expr);
        }
        let magnitude = self.magnitude(&op);
        // A value past the limit is refused below, and might not fold within `i128`.
        let values: Option<Vec<i128>> = op.operands().into_iter().map(|operand| self.graph.constant(operand)).collect();
        let folded = values.filter(|_| fits(magnitude)).map_or(Ok(None), |values| fold(&op, &values, span))?;
        match folded {
            Some(value) => self.push(Op::Const(value), value.unsigned_abs() as f64, arithmetic, span, boolean),
            None => self.push(op, magnitude, arithmetic, span, boolean),
        }
    }

    pub fn local(&mut self, id: LocalId, indices: Vec<Expr>, boolean: bool, span: Span) -> Result<Expr> {
        self.push(Op::Local(id, indices.into()), INT32, Arithmetic::Int32, span, boolean)
    }

    /// The same value, which is neither folded nor taken for one that Python knows.
    pub fn traced(&mut self, value: Expr, arithmetic: Arithmetic, span: Span) -> Result<Expr> {
        let op = Op::Binary(Binary::Max, value, value);
        let expr = self.push(op, self.magnitudes[value.index()], arithmetic, span, self.graph[value].boolean)?;
        self.graph.mark_traced(expr);
        Ok(expr)
    }

    /// In a kernel, Python multiplies sizes before JAX sees them. That agrees with int32 until a result that has
    /// overflowed is divided or compared, so such a spec has two meanings and is refused.
    fn unwrapped(&self, op: &Op, span: Span) -> Result<Option<i128>> {
        let operands = op.operands();
        let value = |operand: &Expr| self.graph.constant(*operand).or_else(|| self.unwrapped.get(operand).copied());
        let Some(values) = operands.iter().map(value).collect::<Option<Vec<_>>>() else { return Ok(None) };
        use {Binary::*, Unary::*};
        let overflowed = |&at: &usize| i32::try_from(values[at]).is_err() && self.named.contains(&operands[at]);
        match (op, (0..values.len()).find(overflowed)) {
            (Op::Binary(Shl, ..), _) if !(0..32).contains(&values[1]) => return Ok(None),
            (Op::Binary(Add | Sub | Mul | Shl | And | Or | Xor, ..) | Op::Unary(Neg | Invert | Cast { .. }, _), _) => {}
            (Op::Read(..) | Op::Local(..), _) | (_, None) => {}
            (_, Some(at)) => {
                return Err(Error::at(self.graph[operands[at]].span, "this constant overflows int32 on the way")
                    .of_kind(ErrorKind::ConstantOverflow)
                    .help("work it out under [params], which is exact; or write `int32(...)` if it is meant to wrap"));
            }
        }
        Ok(fold(op, &values, span).ok().flatten().map(|value| value.clamp(-1 << 62, 1 << 62)))
    }

    /// Records that `value` must be at least `at_least`, and refuses a constant that is not.
    pub fn require(&mut self, value: Expr, at_least: i128, what: &'static str) -> Result<Expr> {
        let node = &self.graph[value];
        if !node.uses.is_static() {
            return Err(Error::at(
                node.span,
                format!("{what} must be static: it can use only literals and parameters"),
            ));
        }
        match self.graph.constant(value) {
            Some(n) if n < at_least => {
                return Err(Error::at(node.span, format!("{what} must be at least {at_least}, but is {n}")));
            }
            Some(_) => {}
            None => self.sizes.push(Size { value, at_least, what }),
        }
        Ok(value)
    }

    /// Bounds that an exact value cannot leave. They are tight only for a constant.
    pub fn outer_bounds(&self, value: Expr) -> (i128, i128) {
        let magnitude = self.magnitudes[value.index()];
        // Floats round above 2**53, so large magnitudes get slack.
        let outer = (if magnitude < 1e15 { magnitude } else { magnitude * 1.001 }).ceil() as i128;
        self.graph.constant(value).map_or((-outer, outer), |n| (n, n))
    }

    /// Refuses a bound of `all(...)` so large that its counter could break the magnitudes above.
    pub fn require_countable(&self, bound: Expr) -> Result<()> {
        if self.magnitudes[bound.index()] > COUNTER {
            return Err(Error::at(self.graph[bound].span, "this range can exceed the limit of 2**40"));
        }
        Ok(())
    }

    fn push(&mut self, op: Op, magnitude: f64, arithmetic: Arithmetic, span: Span, boolean: bool) -> Result<Expr> {
        if !fits(magnitude) {
            return Err(Error::at(span, format!("this value can exceed the limit of 2**{}", limits::EXACT_BITS)));
        }
        self.magnitudes.push(magnitude);
        Ok(self.graph.push(op, arithmetic, span, boolean))
    }

    fn is_boolean(&self, op: &Op) -> bool {
        use Binary::*;
        match *op {
            Op::Binary(Lt | Le | Eq | Ne, ..) => true,
            Op::Binary(And | Or | Xor | Min | Max, a, b) | Op::Select { then: a, otherwise: b, .. } => {
                self.graph[a].boolean && self.graph[b].boolean
            }
            _ => false,
        }
    }

    fn magnitude(&self, op: &Op) -> f64 {
        use Binary::*;
        let of = |expr: Expr| self.magnitudes[expr.index()];
        match *op {
            Op::Const(_) | Op::Param(_) => unreachable!("leaves bring their own magnitude"),
            Op::Var(_) => COUNTER / 2.0,
            Op::Read(..) | Op::Local(..) | Op::Unary(Unary::Cast { .. }, _) => INT32,
            Op::Unary(_, a) => of(a) + 1.0,
            Op::Select { then, otherwise, .. } => of(then).max(of(otherwise)),
            Op::Binary(op, a, b) => match op {
                Add | Sub => of(a) + of(b),
                Mul => of(a) * of(b),
                Shl => of(a).max(1.0) * of(b).exp2(),
                FloorDiv | TruncDiv => (of(a) / self.graph.constant(b).map_or(1.0, |_| of(b).max(1.0)) + 1.0).max(2.0),
                FloorMod => of(b),
                TruncRem | Shr | MultipleOf => of(a),
                UnsignedDiv | UnsignedRem | LogicalShr => INT32,
                And | Or | Xor => 2.0 * of(a).max(of(b)) + 1.0,
                Min | Max => of(a).max(of(b)),
                Lt | Le | Eq | Ne => 1.0,
            },
        }
    }
}

fn fold(op: &Op, values: &[i128], span: Span) -> Result<Option<i128>> {
    use Binary::*;
    Ok(Some(match (op, values) {
        (Op::Unary(Unary::Neg, _), &[a]) => -a,
        (Op::Unary(Unary::Invert, _), &[a]) => !a,
        (Op::Unary(Unary::Abs, _), &[a]) => a.abs(),
        (Op::Select { .. }, &[test, then, otherwise]) => {
            if test != 0 {
                then
            } else {
                otherwise
            }
        }
        (Op::Binary(op, ..), &[_, 0]) if op.divides() => return Err(Error::at(span, "division by zero")),
        (Op::Binary(op, ..), &[_, ..0]) if op.shifts() => return Err(Error::at(span, "negative shift count")),
        (Op::Binary(op, ..), &[a, b]) => match op {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            FloorDiv => Integer::div_floor(&a, &b),
            FloorMod => a.mod_floor(&b),
            TruncDiv => a / b,
            TruncRem => a % b,
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            Shl => a << b,
            Shr => a >> b.min(127),
            Min => a.min(b),
            Max => a.max(b),
            Lt => (a < b).into(),
            Le => (a <= b).into(),
            Eq => (a == b).into(),
            Ne => (a != b).into(),
            UnsignedDiv | UnsignedRem | LogicalShr | MultipleOf => return Ok(None),
        },
        _ => return Ok(None),
    }))
}

fn fits(magnitude: f64) -> bool {
    magnitude <= f64::from(limits::EXACT_BITS).exp2()
}
