//! The typed expression graph. Operands come before their users, and `let` names are shared nodes.

use super::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Expr(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ParamId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TableId(pub usize);

/// A variable of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LocalId(pub usize);

/// A value that changes while the kernel runs. Loops count from the outermost of their own site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Var {
    Axis(usize),
    Cluster(usize),
    Loop(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Neg,
    Invert,
    Abs,
    /// Keeps the low `bits`, as a conversion to a narrow integer type does.
    Cast {
        bits: u32,
        signed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    FloorDiv,
    FloorMod,
    TruncDiv,
    TruncRem,
    UnsignedDiv,
    UnsignedRem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    LogicalShr,
    Min,
    Max,
    Lt,
    Le,
    Eq,
    Ne,
    /// The left operand, with the promise that the right one divides it.
    MultipleOf,
}

impl Binary {
    pub fn divides(self) -> bool {
        use Binary::*;
        matches!(self, FloorDiv | FloorMod | TruncDiv | TruncRem | UnsignedDiv | UnsignedRem)
    }

    pub fn shifts(self) -> bool {
        matches!(self, Binary::Shl | Binary::Shr | Binary::LogicalShr)
    }

    /// Whether it may divide by zero or shift an int32 too far. `right` is that operand, if it is a constant.
    pub fn may_be_undefined(self, right: Option<i128>) -> bool {
        (self.divides() && right.is_none_or(|n| n == 0))
            || (self.shifts() && right.is_none_or(|n| !(0..32).contains(&n)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    Const(i128),
    Param(ParamId),
    Var(Var),
    Read(TableId, Box<[Expr]>),
    /// A scalar, or an element of an array. Only a program has these, and no spec does.
    Local(LocalId, Box<[Expr]>),
    Unary(Unary, Expr),
    Binary(Binary, Expr, Expr),
    /// `where` evaluates both arms. A lazy select, Python's `if`, evaluates only the chosen one.
    Select {
        test: Expr,
        then: Expr,
        otherwise: Expr,
        lazy: bool,
    },
}

impl Op {
    pub fn operands(&self) -> Vec<Expr> {
        match *self {
            Op::Const(_) | Op::Param(_) | Op::Var(_) => vec![],
            Op::Read(_, ref indices) | Op::Local(_, ref indices) => indices.to_vec(),
            Op::Unary(_, a) => vec![a],
            Op::Binary(_, a, b) => vec![a, b],
            Op::Select { test, then, otherwise, .. } => vec![test, then, otherwise],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// Sizes and assumptions.
    Exact,
    /// Index maps and indices.
    Int32,
}

/// What an expression mentions, anywhere inside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Uses {
    /// One bit for each grid axis.
    pub axes: u32,
    /// One bit for each loop.
    pub loops: u64,
    pub cluster: bool,
    pub params: bool,
    pub tables: bool,
    /// A value that JAX learns only at run time, whatever it is made of.
    pub traced: bool,
    /// A division or a shift.
    pub partial: bool,
    pub promise: bool,
}

impl Uses {
    pub fn union(self, other: Uses) -> Uses {
        Uses {
            axes: self.axes | other.axes,
            loops: self.loops | other.loops,
            cluster: self.cluster || other.cluster,
            params: self.params || other.params,
            tables: self.tables || other.tables,
            traced: self.traced || other.traced,
            partial: self.partial || other.partial,
            promise: self.promise || other.promise,
        }
    }

    /// Whether JAX would know the value while tracing.
    pub fn is_static(self) -> bool {
        self.axes == 0 && self.loops == 0 && !self.cluster && !self.tables && !self.traced
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub arithmetic: Arithmetic,
    pub span: Span,
    pub boolean: bool,
    pub uses: Uses,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<Node>,
}

impl Graph {
    pub(super) fn push(&mut self, op: Op, arithmetic: Arithmetic, span: Span, boolean: bool) -> Expr {
        let mut uses = self.uses(op.operands());
        match op {
            Op::Param(_) => uses.params = true,
            Op::Var(Var::Axis(axis)) => uses.axes |= 1 << axis,
            Op::Var(Var::Loop(depth)) => uses.loops |= 1 << depth,
            Op::Var(Var::Cluster(_)) => uses.cluster = true,
            Op::Read(..) => uses.tables = true,
            Op::Local(..) => uses.traced = true,
            Op::Binary(Binary::MultipleOf, ..) => uses.promise = true,
            Op::Binary(op, ..) => uses.partial |= op.divides() || op.shifts(),
            _ => {}
        }
        self.nodes.push(Node { op, arithmetic, span, boolean, uses });
        Expr(self.nodes.len() as u32 - 1)
    }

    /// For trying out a change to a spec without writing it.
    pub fn number(&mut self, value: i128, arithmetic: Arithmetic) -> Expr {
        self.push(Op::Const(value), arithmetic, Span::default(), false)
    }

    /// The same, for `multiple_of(value, divisor)`.
    pub fn promise(&mut self, value: Expr, divisor: i128) -> Expr {
        let divisor = self.number(divisor, Arithmetic::Int32);
        self.push(Op::Binary(Binary::MultipleOf, value, divisor), Arithmetic::Int32, self[value].span, false)
    }

    pub(super) fn mark_traced(&mut self, expr: Expr) {
        self.nodes[expr.index()].uses.traced = true;
    }

    pub fn uses(&self, roots: impl IntoIterator<Item = Expr>) -> Uses {
        roots.into_iter().fold(Uses::default(), |uses, root| uses.union(self[root].uses))
    }

    pub fn constant(&self, expr: Expr) -> Option<i128> {
        match self[expr].op {
            Op::Const(value) => Some(value),
            _ => None,
        }
    }

    /// Whether its form shows that it changes when this axis of the grid alone does.
    pub fn follows(&self, mut expr: Expr, axis: usize) -> bool {
        let has = |it: Expr| self[it].uses.axes >> axis & 1 == 1;
        loop {
            let (op, a, b) = match self[expr].op {
                Op::Var(Var::Axis(own)) => return own == axis,
                Op::Binary(op, a, b) if has(a) != has(b) => (op, a, b),
                _ => return false,
            };
            let (moving, fixed) = if has(a) { (a, b) } else { (b, a) };
            expr = match op {
                Binary::Add | Binary::Sub => moving,
                Binary::Mul if self.constant(fixed).is_some_and(|factor| factor != 0) => moving,
                Binary::MultipleOf if moving == a => moving,
                _ => return false,
            };
        }
    }

    /// Every node that `roots` depend on, operands first.
    pub fn cone(&self, roots: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
        let mut pending: std::collections::BinaryHeap<Expr> = roots.into_iter().collect();
        let mut cone = Vec::new();
        while let Some(expr) = pending.pop() {
            if cone.last() != Some(&expr) {
                cone.push(expr);
                pending.extend(self[expr].op.operands());
            }
        }
        cone.reverse();
        cone
    }

    /// The variables that the nodes from number `first` on mention, each with its place.
    pub(super) fn locals_from(&self, first: usize) -> impl Iterator<Item = (LocalId, Span)> {
        self.nodes[first..].iter().filter_map(|node| match node.op {
            Op::Local(id, _) => Some((id, node.span)),
            _ => None,
        })
    }

    /// The variables that `roots` mention.
    pub fn locals(&self, roots: impl IntoIterator<Item = Expr>) -> impl Iterator<Item = LocalId> {
        let cone = self.cone(roots.into_iter().filter(|&root| self[root].uses.traced));
        cone.into_iter().filter_map(|expr| if let Op::Local(id, _) = self[expr].op { Some(id) } else { None })
    }

    pub fn size(&self) -> usize {
        self.nodes.len()
    }
}

impl Expr {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl std::ops::Index<Expr> for Graph {
    type Output = Node;

    fn index(&self, expr: Expr) -> &Node {
        &self.nodes[expr.index()]
    }
}
