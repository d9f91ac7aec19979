//! The functions of the language, under their plain names and JAX's.

use super::{Lowering, Meaning};
use crate::spec::graph::{Arithmetic, Binary, Expr, Op, Unary, Uses, Var};
use crate::spec::syntax::{Ast, Infix, Kind, Name};
use crate::spec::{Error, Result, Span};

#[derive(Clone, Copy)]
enum Function {
    Operator(Infix),
    Binary(Binary),
    Unary(Unary),
    Int,
    Traced,
    Exact,
    Extreme(Binary),
    Logical(Binary),
    LogicalNot,
    Invert,
    Sign,
    Where,
    SelectN,
    Clip,
    Clamp,
    Cdiv,
    Sum,
    ProgramId,
    NumPrograms,
    AxisIndex,
}

const fn cast(bits: u32, signed: bool) -> Function {
    Function::Unary(Unary::Cast { bits, signed })
}

const FUNCTIONS: &[(&[&str], Function)] = &[
    (&["min"], Function::Extreme(Binary::Min)),
    (&["max"], Function::Extreme(Binary::Max)),
    (&["minimum", "jnp.minimum", "lax.min"], Function::Binary(Binary::Min)),
    (&["maximum", "jnp.maximum", "lax.max"], Function::Binary(Binary::Max)),
    (&["abs", "jnp.abs", "jnp.absolute", "lax.abs"], Function::Unary(Unary::Abs)),
    (&["where", "jnp.where", "lax.select"], Function::Where),
    (&["lax.select_n"], Function::SelectN),
    (&["clip", "jnp.clip"], Function::Clip),
    (&["lax.clamp"], Function::Clamp),
    (&["cdiv", "pl.cdiv"], Function::Cdiv),
    (&["div", "lax.div"], Function::Binary(Binary::TruncDiv)),
    (&["rem", "lax.rem", "jnp.fmod"], Function::Binary(Binary::TruncRem)),
    (&["udiv"], Function::Binary(Binary::UnsignedDiv)),
    (&["urem"], Function::Binary(Binary::UnsignedRem)),
    (&["shift_right_logical", "lax.shift_right_logical"], Function::Binary(Binary::LogicalShr)),
    (&["multiple_of", "pl.multiple_of"], Function::Binary(Binary::MultipleOf)),
    (&["sign", "jnp.sign", "lax.sign"], Function::Sign),
    (&["jnp.negative", "lax.neg"], Function::Unary(Unary::Neg)),
    (&["jnp.add", "lax.add"], Function::Operator(Infix::Add)),
    (&["jnp.subtract", "lax.sub"], Function::Operator(Infix::Sub)),
    (&["jnp.multiply", "lax.mul"], Function::Operator(Infix::Mul)),
    (&["jnp.floor_divide"], Function::Operator(Infix::FloorDiv)),
    (&["jnp.mod", "jnp.remainder"], Function::Operator(Infix::Mod)),
    (&["jnp.bitwise_and", "lax.bitwise_and"], Function::Operator(Infix::BitAnd)),
    (&["jnp.bitwise_or", "lax.bitwise_or"], Function::Operator(Infix::BitOr)),
    (&["jnp.bitwise_xor", "lax.bitwise_xor"], Function::Operator(Infix::BitXor)),
    (&["jnp.bitwise_not", "jnp.invert", "lax.bitwise_not"], Function::Invert),
    (&["jnp.left_shift", "lax.shift_left"], Function::Operator(Infix::Shl)),
    (&["jnp.right_shift", "lax.shift_right_arithmetic"], Function::Operator(Infix::Shr)),
    (&["jnp.less", "lax.lt"], Function::Operator(Infix::Lt)),
    (&["jnp.less_equal", "lax.le"], Function::Operator(Infix::Le)),
    (&["jnp.greater", "lax.gt"], Function::Operator(Infix::Gt)),
    (&["jnp.greater_equal", "lax.ge"], Function::Operator(Infix::Ge)),
    (&["jnp.equal", "lax.eq"], Function::Operator(Infix::Eq)),
    (&["jnp.not_equal", "lax.ne"], Function::Operator(Infix::Ne)),
    (&["jnp.logical_and"], Function::Logical(Binary::And)),
    (&["jnp.logical_or"], Function::Logical(Binary::Or)),
    (&["jnp.logical_xor"], Function::Logical(Binary::Xor)),
    (&["jnp.logical_not"], Function::LogicalNot),
    (&["sum"], Function::Sum),
    (&["int"], Function::Int),
    (&["traced"], Function::Traced),
    (&["exact"], Function::Exact),
    (&["int32", "jnp.int32"], cast(32, true)),
    (&["int16", "jnp.int16"], cast(16, true)),
    (&["int8", "jnp.int8"], cast(8, true)),
    (&["uint16", "jnp.uint16"], cast(16, false)),
    (&["uint8", "jnp.uint8"], cast(8, false)),
    (&["program_id", "pl.program_id"], Function::ProgramId),
    (&["num_programs", "pl.num_programs"], Function::NumPrograms),
    (&["axis_index", "lax.axis_index"], Function::AxisIndex),
];

/// `ds` for `pl.ds`, and likewise for Pallas's other names.
pub fn pallas_name(name: &str) -> &str {
    ["pl.", "pltpu.", "plgpu.", "jax."].iter().find_map(|module| name.strip_prefix(module)).unwrap_or(name)
}

/// Matches a call's arguments to `names`, of which the first `required` must be given and not `None`.
pub fn arguments<'a, const N: usize>(call: &'a Ast, names: [&str; N], required: usize) -> Result<[Option<&'a Ast>; N]> {
    let Kind::Call { function, args, keywords } = &call.kind else { unreachable!("callers match a call first") };
    let arity = || {
        let count = if required == N { N.to_string() } else { format!("{required} to {N}") };
        Error::at(call.span, format!("`{}` takes {count} arguments: {}", function.text, names.join(", ")))
    };
    if args.len() > N {
        return Err(arity());
    }
    let mut bound: [Option<&Ast>; N] = std::array::from_fn(|at| args.get(at));
    for (name, value) in keywords {
        let at = names.iter().position(|known| *known == name.text);
        let at = at.ok_or_else(|| Error::unknown(name.span, "argument", &name.text, names))?;
        if bound[at].replace(value).is_some() {
            return Err(Error::at(name.span, format!("`{}` is given twice", name.text)));
        }
    }
    let bound = bound.map(|arg| arg.filter(|ast| !matches!(&ast.kind, Kind::Name(name) if name == "None")));
    if bound[..required].iter().any(Option::is_none) { Err(arity()) } else { Ok(bound) }
}

fn find(name: &Name) -> Result<Function> {
    let short = name.text.strip_prefix("jax.").unwrap_or(&name.text).replacen("numpy.", "jnp.", 1);
    if let Some(row) = FUNCTIONS.iter().find(|row| row.0.contains(&short.as_str())) {
        return Ok(row.1);
    }
    Err(match pallas_name(&short) {
        "all" | "is_sorted" | "is_distinct" => {
            Error::at(name.span, format!("`{short}` can only be a whole assumption, or be joined to others with `and`"))
        }
        "ds" | "dslice" => Error::at(name.span, "expected an integer, found a slice")
            .help("an index map returns `ds` only for a `BoundedSlice`"),
        _ => Error::unknown(name.span, "function", &name.text, FUNCTIONS.iter().flat_map(|row| row.0).copied()),
    })
}

impl Lowering<'_> {
    pub(super) fn call(&mut self, call: &Ast, name: &Name) -> Result<Expr> {
        let span = call.span;
        match find(name)? {
            Function::Operator(op) => {
                let [a, b] = self.integers(call, ["x", "y"])?;
                self.infix(op, a, b, span)
            }
            Function::Binary(op) => {
                let int32_only =
                    matches!(op, Binary::UnsignedDiv | Binary::UnsignedRem | Binary::LogicalShr | Binary::MultipleOf);
                if int32_only && self.arithmetic == Arithmetic::Exact {
                    return Err(Error::at(name.span, format!("`{}` is for index maps and indices only", name.text)));
                }
                let [a, b] = self.integers(call, ["x", "y"])?;
                if op == Binary::MultipleOf {
                    self.builder.require(b, 1, "the divisor of `multiple_of`")?;
                }
                self.binary(op, a, b, span)
            }
            Function::Unary(op) => {
                let [a] = self.integers(call, ["x"])?;
                self.node(Op::Unary(op, a), span)
            }
            Function::Int => {
                let ([a], zero) = (self.integers(call, ["x"])?, self.constant(0, span)?);
                self.binary(Binary::Add, a, zero, span)
            }
            Function::Traced => {
                let [a] = self.integers(call, ["x"])?;
                self.builder.traced(a, self.arithmetic, span)
            }
            Function::Exact => {
                let mut exactly = Lowering { builder: self.builder, arithmetic: Arithmetic::Exact, ..*self };
                let [a] = exactly.integers(call, ["x"])?;
                if !(Uses { tables: false, ..self.builder.graph[a].uses }).is_static() {
                    return Err(Error::at(span, "`exact` can use only literals, parameters and tables"));
                }
                self.node(Op::Unary(Unary::Cast { bits: 32, signed: true }, a), span)
            }
            Function::Extreme(op) => {
                let args = self.variadic(call)?;
                args[1..].iter().try_fold(args[0], |a, &b| self.binary(op, a, b, span))
            }
            Function::Logical(op) => {
                let [a, b] = self.integers(call, ["x", "y"])?;
                let (a, b) = (self.with_zero(Binary::Ne, a, span)?, self.with_zero(Binary::Ne, b, span)?);
                self.binary(op, a, b, span)
            }
            Function::LogicalNot => {
                let [a] = self.integers(call, ["x"])?;
                self.with_zero(Binary::Eq, a, span)
            }
            Function::Invert => {
                let [a] = self.integers(call, ["x"])?;
                self.invert(a, span)
            }
            Function::Sign => {
                let ([a], low, high) = (self.integers(call, ["x"])?, self.constant(-1, span)?, self.constant(1, span)?);
                self.clip(a, Some(low), Some(high), span)
            }
            Function::Where => {
                let [test, then, otherwise] = self.integers(call, ["condition", "x", "y"])?;
                self.node(Op::Select { test, then, otherwise, lazy: false }, span)
            }
            Function::SelectN => self.select_n(call),
            Function::Clip => {
                let [x, low, high] =
                    arguments(call, ["x", "min", "max"], 1)?.map(|arg| arg.map(|ast| self.integer(ast)).transpose());
                self.clip(x?.expect("required"), low?, high?, span)
            }
            Function::Clamp => {
                let [low, x, high] = self.integers(call, ["min", "x", "max"])?;
                self.clip(x, Some(low), Some(high), span)
            }
            Function::Cdiv => {
                let ([a, b], one) = (self.integers(call, ["a", "b"])?, self.constant(1, span)?);
                let slack = self.binary(Binary::Sub, b, one, span)?;
                let padded = self.binary(Binary::Add, a, slack, span)?;
                self.binary(Binary::TruncDiv, padded, b, span)
            }
            Function::Sum => self.sum(call),
            Function::ProgramId => {
                let axis = self.grid_axis(call)?;
                self.node(Op::Var(Var::Axis(axis)), span)
            }
            Function::NumPrograms => {
                let size = self.grid[self.grid_axis(call)?].size;
                self.node(Op::Unary(Unary::Cast { bits: 32, signed: true }, size), span)
            }
            Function::AxisIndex => match arguments(call, ["axis_name"], 1)? {
                [Some(Ast { kind: Kind::Str(name), span })] => match self.scope.get(name) {
                    Some(Meaning::Var(var @ (Var::Axis(_) | Var::Cluster(_)))) => self.node(Op::Var(var), call.span),
                    _ => Err(Error::at(*span, format!("`{name}` is not in `grid_names` or `cluster_names`"))),
                },
                _ => Err(Error::at(span, "`axis_index` takes an axis name in quotes")),
            },
        }
    }

    fn integers<const N: usize>(&mut self, call: &Ast, names: [&str; N]) -> Result<[Expr; N]> {
        let args = arguments(call, names, N)?.into_iter().flatten();
        let lowered: Vec<Expr> = args.map(|arg| self.integer(arg)).collect::<Result<_>>()?;
        Ok(lowered.try_into().expect("all are required"))
    }

    fn variadic(&mut self, call: &Ast) -> Result<Vec<Expr>> {
        match &call.kind {
            Kind::Call { args, keywords, .. } if args.len() >= 2 && keywords.is_empty() => {
                args.iter().map(|arg| self.integer(arg)).collect()
            }
            _ => Err(Error::at(call.span, "this function takes 2 or more positional arguments")),
        }
    }

    fn clip(&mut self, x: Expr, low: Option<Expr>, high: Option<Expr>, span: Span) -> Result<Expr> {
        let raised = low.map_or(Ok(x), |low| self.binary(Binary::Max, x, low, span))?;
        high.map_or(Ok(raised), |high| self.binary(Binary::Min, raised, high, span))
    }

    /// A selector outside the cases picks the nearest one, as XLA does.
    fn select_n(&mut self, call: &Ast) -> Result<Expr> {
        let args = self.variadic(call)?;
        let mut chosen = args[1];
        for (number, &then) in (1..).zip(&args[2..]) {
            let number = self.constant(number, call.span)?;
            let test = self.binary(Binary::Le, number, args[0], call.span)?;
            chosen = self.node(Op::Select { test, then, otherwise: chosen, lazy: false }, call.span)?;
        }
        Ok(chosen)
    }

    fn grid_axis(&mut self, call: &Ast) -> Result<usize> {
        let [axis] = self.integers(call, ["axis"])?;
        let axis = self.builder.graph.constant(axis).and_then(|n| usize::try_from(n).ok());
        axis.filter(|&axis| axis < self.grid.len())
            .ok_or_else(|| Error::at(call.span, "no such grid axis is in scope here"))
    }
}
