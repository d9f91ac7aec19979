use super::{Builder, Meaning, Scope};
use crate::deep;
use crate::spec::graph::{Arithmetic, Binary, Expr, Op, TableId, Unary};
use crate::spec::syntax::{Ast, Infix, Kind, Prefix};
use crate::spec::{Axis, Error, Result, Span, Table};

/// Lowers expressions in one scope and one kind of arithmetic.
pub struct Lowering<'a> {
    pub builder: &'a mut Builder,
    pub scope: &'a Scope<'a>,
    pub arithmetic: Arithmetic,
    pub tables: &'a [Table],
    /// Empty where no step is running.
    pub grid: &'a [Axis],
}

impl Lowering<'_> {
    pub fn integer(&mut self, ast: &Ast) -> Result<Expr> {
        let span = ast.span;
        if let Some(value) = literal(ast) {
            return self.constant(value, span);
        }
        deep(|| match &ast.kind {
            Kind::Name(name) => self.name(name, span),
            Kind::Prefix(op, operand) => self.prefix(*op, operand, span),
            Kind::Chain(first, rest) => self.chain(first, rest),
            Kind::Conditional { then, test, otherwise } => {
                let test = self.integer(test)?;
                // Exact constants are folded, and the other arm might divide by zero.
                if let (Arithmetic::Exact, Some(truth)) = (self.arithmetic, self.builder.graph.constant(test)) {
                    return self.integer(if truth != 0 { then } else { otherwise });
                }
                let (then, otherwise) = (self.integer(then)?, self.integer(otherwise)?);
                self.node(Op::Select { test, then, otherwise, lazy: true }, span)
            }
            Kind::Call { function, .. } => self.call(ast, function),
            Kind::Subscript(..) => self.read(ast),
            Kind::Float(text) => Err(Error::at(span, format!("expected an integer, found the float `{text}`"))),
            _ => Err(Error::at(span, "expected an integer expression")),
        })
    }

    pub(super) fn constant(&mut self, value: i128, span: Span) -> Result<Expr> {
        self.builder.constant(value, self.arithmetic, span)
    }

    pub(super) fn node(&mut self, op: Op, span: Span) -> Result<Expr> {
        self.builder.node(op, self.arithmetic, span)
    }

    pub(super) fn binary(&mut self, op: Binary, a: Expr, b: Expr, span: Span) -> Result<Expr> {
        self.node(Op::Binary(op, a, b), span)
    }

    pub(super) fn with_zero(&mut self, op: Binary, a: Expr, span: Span) -> Result<Expr> {
        let zero = self.constant(0, span)?;
        self.binary(op, a, zero, span)
    }

    pub(super) fn invert(&mut self, a: Expr, span: Span) -> Result<Expr> {
        if self.builder.graph[a].boolean {
            self.with_zero(Binary::Eq, a, span)
        } else {
            self.node(Op::Unary(Unary::Invert, a), span)
        }
    }

    fn name(&mut self, name: &str, span: Span) -> Result<Expr> {
        match self.scope.get(name) {
            Some(Meaning::Value(expr)) => Ok(expr),
            Some(Meaning::Fixed(value)) => self.builder.fixed_parameter(value, self.arithmetic, span),
            Some(Meaning::Range { id, min, max }) => {
                let outside = [min, max].into_iter().find(|&end| i32::try_from(end).is_err());
                if let (Arithmetic::Int32, Some(end)) = (self.arithmetic, outside) {
                    return Err(Error::at(span, format!("`{name}` can be {end}, which does not fit int32")));
                }
                self.builder.leaf(Op::Param(id), min.abs().max(max.abs()) as f64, self.arithmetic, span)
            }
            Some(Meaning::Var(var)) => self.node(Op::Var(var), span),
            Some(Meaning::Local { id, rank: 0, boolean }) => self.builder.local(id, vec![], boolean, span),
            Some(Meaning::Local { .. }) => Err(Error::at(span, format!("`{name}` is an array, not an integer"))),
            Some(Meaning::Table { .. }) => Err(Error::at(span, format!("`{name}` is a table, not an integer"))
                .help(format!("read one entry, as in `{name}[0]`"))),
            None if matches!(name, "True" | "False") => self.builder.truth(name == "True", self.arithmetic, span),
            None => Err(self.scope.unknown(name, span)),
        }
    }

    fn prefix(&mut self, op: Prefix, operand: &Ast, span: Span) -> Result<Expr> {
        let a = self.integer(operand)?;
        match op {
            Prefix::Plus => Ok(a),
            Prefix::Minus => self.node(Op::Unary(Unary::Neg, a), span),
            Prefix::Invert => self.invert(a, span),
            Prefix::Not => self.with_zero(Binary::Eq, a, span),
        }
    }

    fn chain(&mut self, first: &Ast, rest: &[(Infix, Ast)]) -> Result<Expr> {
        let mut result = self.integer(first)?;
        let mut previous = result;
        for (at, (op, right)) in rest.iter().enumerate() {
            let span = first.span.to(right.span);
            if *op == Infix::Pow {
                result = self.power(result, right, span)?;
                continue;
            }
            let settled = self.builder.graph.constant(result).filter(|_| self.arithmetic == Arithmetic::Exact);
            if settled.is_some_and(|truth| *op == if truth != 0 { Infix::Or } else { Infix::And }) {
                continue;
            }
            let next = self.integer(right)?;
            result = if op.compares() && at > 0 {
                let link = self.infix(*op, previous, next, span)?;
                self.infix(Infix::And, result, link, span)?
            } else {
                self.infix(*op, result, next, span)?
            };
            previous = next;
        }
        Ok(result)
    }

    pub(super) fn infix(&mut self, op: Infix, a: Expr, b: Expr, span: Span) -> Result<Expr> {
        let graph = &self.builder.graph;
        let traced_booleans = self.arithmetic == Arithmetic::Int32
            && graph[a].boolean
            && graph[b].boolean
            && !graph.uses([a, b]).is_static();
        let op = match op {
            Infix::Or => return self.node(Op::Select { test: a, then: a, otherwise: b, lazy: true }, span),
            Infix::And => return self.node(Op::Select { test: a, then: b, otherwise: a, lazy: true }, span),
            Infix::Gt => return self.binary(Binary::Lt, b, a, span),
            Infix::Ge => return self.binary(Binary::Le, b, a, span),
            // In JAX the sum or product of two booleans is a boolean.
            Infix::Add if traced_booleans => Binary::Or,
            Infix::Mul if traced_booleans => Binary::And,
            Infix::Lt => Binary::Lt,
            Infix::Le => Binary::Le,
            Infix::Eq => Binary::Eq,
            Infix::Ne => Binary::Ne,
            Infix::BitOr => Binary::Or,
            Infix::BitXor => Binary::Xor,
            Infix::BitAnd => Binary::And,
            Infix::Shl => Binary::Shl,
            Infix::Shr => Binary::Shr,
            Infix::Add => Binary::Add,
            Infix::Sub => Binary::Sub,
            Infix::Mul => Binary::Mul,
            Infix::FloorDiv => Binary::FloorDiv,
            Infix::Mod => Binary::FloorMod,
            Infix::Pow => unreachable!("`chain` expands powers"),
        };
        self.binary(op, a, b, span)
    }

    fn power(&mut self, base: Expr, exponent: &Ast, span: Span) -> Result<Expr> {
        let count = self.integer(exponent)?;
        let graph = &self.builder.graph;
        match (graph.constant(base), graph.constant(count)) {
            (Some(base), Some(count @ 0..=127)) => match base.checked_pow(count as u32) {
                Some(value) => self.constant(value, span),
                None => Err(Error::at(span, "this integer is too large")),
            },
            (_, Some(count @ 0..=8)) => {
                let one = self.constant(1, span)?;
                (0..count).try_fold(one, |product, _| self.binary(Binary::Mul, product, base, span))
            }
            (Some(2), None) => {
                let one = self.constant(1, span)?;
                self.binary(Binary::Shl, one, count, span)
            }
            _ => Err(Error::at(exponent.span, "this exponent must be a constant from 0 to 8")),
        }
    }

    pub fn table(&self, ast: &Ast) -> Result<(TableId, usize)> {
        match &ast.kind {
            Kind::Name(name) => match self.scope.get(name) {
                Some(Meaning::Table { id, rank }) => Ok((id, rank)),
                Some(_) => Err(Error::at(ast.span, format!("`{name}` is not a table"))),
                None => Err(self.scope.unknown(name, ast.span)),
            },
            _ => Err(Error::at(ast.span, "expected the name of a table")),
        }
    }

    /// `table[i, j]` or `table[i][j]`.
    fn read(&mut self, ast: &Ast) -> Result<Expr> {
        let (mut base, mut items) = (ast, Vec::new());
        while let Kind::Subscript(inner, more) = &base.kind {
            items.splice(0..0, more);
            base = inner;
        }
        let mut of_rank = |rank: usize| {
            items.retain(|item| rank > 0 || !matches!(item.kind, Kind::Ellipsis));
            let message = format!("`{base}` has rank {rank}, but is given {} indices", items.len());
            if items.len() == rank { Ok(()) } else { Err(Error::at(ast.span, message)) }
        };
        if let Kind::Name(name) = &base.kind
            && let Some(Meaning::Local { id, rank, .. }) = self.scope.get(name)
        {
            of_rank(rank)?;
            let indices = items.into_iter().map(|item| self.integer(item)).collect::<Result<_>>()?;
            return self.builder.local(id, indices, false, ast.span);
        }
        let (id, rank) = self.table(base)?;
        of_rank(rank)?;
        let mut indices = Vec::new();
        for (item, &extent) in items.into_iter().zip(&self.tables[id.0].shape) {
            let index = self.integer(item)?;
            let plain_python = self.arithmetic == Arithmetic::Exact && self.builder.graph[index].uses.is_static();
            indices.push(if plain_python { self.counted_from_the_end(index, extent, item.span)? } else { index });
        }
        self.node(Op::Read(id, indices.into()), ast.span)
    }

    /// In sizes and assumptions, `t[-1]` is the last entry.
    pub(super) fn counted_from_the_end(&mut self, index: Expr, extent: Expr, span: Span) -> Result<Expr> {
        let (test, then) = (self.with_zero(Binary::Lt, index, span)?, self.binary(Binary::Add, extent, index, span)?);
        match self.builder.graph.constant(test) {
            Some(negative) => Ok(if negative != 0 { then } else { index }),
            None => self.node(Op::Select { test, then, otherwise: index, lazy: true }, span),
        }
    }
}

/// A signed literal, so that `-2147483648` and `2**31 - 1` fit int32 although their parts do not.
pub(super) fn literal(ast: &Ast) -> Option<i128> {
    match &ast.kind {
        Kind::Int(value) => Some(*value),
        Kind::Prefix(Prefix::Minus, inner) if matches!(inner.kind, Kind::Int(_)) => literal(inner).map(|value| -value),
        Kind::Prefix(Prefix::Minus, inner) => power(inner).map(|value| -value),
        Kind::Chain(first, rest) => match rest[..] {
            [(Infix::Sub, Ast { kind: Kind::Int(less), .. })] => power(first)?.checked_sub(less),
            _ => None,
        },
        _ => None,
    }
}

fn power(ast: &Ast) -> Option<i128> {
    match &ast.kind {
        Kind::Chain(base, rest) => match (&base.kind, &rest[..]) {
            (Kind::Int(base), [(Infix::Pow, Ast { kind: Kind::Int(count), .. })]) => {
                base.checked_pow(u32::try_from(*count).ok()?)
            }
            _ => None,
        },
        _ => None,
    }
}
