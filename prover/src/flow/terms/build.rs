//! Makes terms. It folds constants, and never drops a part whose evaluation could be a fault.

use num_integer::Integer;
use rustc_hash::FxHashMap;

use super::{FALSE, Node, ONE, TRUE, Term, Terms, ZERO};
use crate::spec::graph::{Binary, Unary};

const INT32: Unary = Unary::Cast { bits: 32, signed: true };

impl Terms {
    pub fn int(&mut self, value: i32) -> Term {
        self.intern(Node::Int(value.into()))
    }

    /// A condition as 0 or 1. A spec would take the sum of two conditions for their `or`.
    pub fn number(&mut self, a: Term) -> Term {
        if self.is_boolean(a) { self.unary(INT32, a) } else { a }
    }

    pub fn truth(&mut self, a: Term) -> Term {
        if self.is_boolean(a) { a } else { self.binary(Binary::Ne, a, ZERO) }
    }

    pub fn unary(&mut self, op: Unary, a: Term) -> Term {
        match (op, self.value(a)) {
            (_, Some(n)) => self.int(fold_unary(op, n)),
            (INT32, None) if !self.is_boolean(a) => a,
            (Unary::Invert, None) => {
                let a = self.number(a);
                self.intern(Node::Unary(op, a))
            }
            _ => self.intern(Node::Unary(op, a)),
        }
    }

    pub fn binary(&mut self, op: Binary, a: Term, b: Term) -> Term {
        use Binary::*;
        if let (Some(x), Some(y)) = (self.value(a), self.value(b))
            && let Some(folded) = fold(op, x, y)
        {
            let boolean = matches!(op, Lt | Le | Eq | Ne)
                || (matches!(op, And | Or | Xor | Min | Max) && self.is_boolean(a) && self.is_boolean(b));
            return if boolean { self.intern(Node::Bool(folded != 0)) } else { self.int(folded) };
        }
        let [a, b] = if matches!(op, Add | Mul) { [a, b].map(|each| self.number(each)) } else { [a, b] };
        match (op, self[a].clone(), self.value(b)) {
            (Eq | Ne, Node::Unary(INT32, test), Some(0 | 1)) => self.binary(op, test, b),
            (Eq | Ne, _, Some(n @ (0 | 1))) if self.is_boolean(a) => {
                if (op == Eq) == (n == 1) {
                    a
                } else {
                    self.not(a)
                }
            }
            (Add | Sub, _, Some(0)) | (Mul | FloorDiv | TruncDiv, _, Some(1)) => self.number(a),
            (Add, Node::Int(0), _) | (Mul, Node::Int(1), _) => b,
            (Add, Node::Binary(Add, inner, first), Some(second)) if self.value(first).is_some() => {
                let sum = self.value(first).unwrap_or_default().wrapping_add(second);
                self.offset(inner, sum)
            }
            (Add, ..) => match self[b] {
                Node::Binary(Sub, whole, part) if part == a && !self.traits(a).may_be_undefined => self.number(whole),
                _ => self.intern(Node::Binary(op, a, b)),
            },
            _ => self.intern(Node::Binary(op, a, b)),
        }
    }

    pub fn add(&mut self, a: Term, b: Term) -> Term {
        self.binary(Binary::Add, a, b)
    }

    pub fn sub(&mut self, a: Term, b: Term) -> Term {
        self.binary(Binary::Sub, a, b)
    }

    pub fn mul(&mut self, a: Term, b: Term) -> Term {
        self.binary(Binary::Mul, a, b)
    }

    pub fn lt(&mut self, a: Term, b: Term) -> Term {
        self.binary(Binary::Lt, a, b)
    }

    pub fn le(&mut self, a: Term, b: Term) -> Term {
        self.binary(Binary::Le, a, b)
    }

    pub fn eq(&mut self, a: Term, b: Term) -> Term {
        self.binary(Binary::Eq, a, b)
    }

    pub fn with(&mut self, op: Binary, a: Term, b: i32) -> Term {
        let b = self.int(b);
        self.binary(op, a, b)
    }

    pub fn offset(&mut self, a: Term, by: i32) -> Term {
        self.with(Binary::Add, a, by)
    }

    pub fn not(&mut self, a: Term) -> Term {
        let a = self.truth(a);
        match self[a] {
            Node::Bool(flag) => self.intern(Node::Bool(!flag)),
            Node::Not(inner) => inner,
            Node::Binary(Binary::Lt, x, y) => self.le(y, x),
            Node::Binary(Binary::Le, x, y) => self.lt(y, x),
            Node::Binary(Binary::Eq, x, y) => self.intern(Node::Binary(Binary::Ne, x, y)),
            Node::Binary(Binary::Ne, x, y) => self.intern(Node::Binary(Binary::Eq, x, y)),
            _ => self.intern(Node::Not(a)),
        }
    }

    /// Evaluates both arms, like `jnp.where`.
    pub fn either_arm(&mut self, test: Term, then: Term, otherwise: Term) -> Term {
        match self.truth(test) {
            TRUE if !self.traits(otherwise).may_fault => then,
            FALSE if !self.traits(then).may_fault => otherwise,
            test => self.intern(Node::Select { test, then, otherwise, lazy: false }),
        }
    }

    /// Evaluates one arm, like `lax.cond`.
    pub fn choose(&mut self, test: Term, then: Term, otherwise: Term) -> Term {
        match self.truth(test) {
            TRUE => then,
            FALSE => otherwise,
            test if then == otherwise && !self.traits(test).may_fault => then,
            test if (then, otherwise) == (TRUE, FALSE) => test,
            test => {
                let (then, otherwise) =
                    (if then == test { TRUE } else { then }, if otherwise == test { FALSE } else { otherwise });
                self.intern(Node::Select { test, then, otherwise, lazy: true })
            }
        }
    }

    /// Evaluates from the left, and stops at the first that is false.
    pub fn all(&mut self, conditions: impl IntoIterator<Item = Term>) -> Term {
        conditions.into_iter().fold(TRUE, |earlier, next| {
            let next = self.truth(next);
            self.choose(earlier, next, FALSE)
        })
    }

    pub fn or(&mut self, a: Term, b: Term) -> Term {
        self.choose(a, TRUE, b)
    }

    /// `0 <= index < size`.
    pub fn below(&mut self, index: Term, size: Term) -> Term {
        let both = [self.le(ZERO, index), self.lt(index, size)];
        self.all(both)
    }

    /// The same operation on other operands.
    pub fn rebuild(&mut self, term: Term, operands: &[Term]) -> Term {
        match (self[term].clone(), operands) {
            (node, _) if node.operands() == operands => term,
            (Node::Read(table, _), _) => self.intern(Node::Read(table, operands.into())),
            (Node::Traced(_), &[a]) => self.intern(Node::Traced(a)),
            (Node::Not(_), &[a]) => self.not(a),
            (Node::Unary(op, _), &[a]) => self.unary(op, a),
            (Node::Binary(op, ..), &[a, b]) => self.binary(op, a, b),
            (Node::Select { lazy: true, .. }, &[test, then, otherwise]) => self.choose(test, then, otherwise),
            (Node::Select { .. }, &[test, then, otherwise]) => self.either_arm(test, then, otherwise),
            (node, _) => unreachable!("{node:?} has no operand that can change"),
        }
    }

    /// The same wherever `root` is defined, and defined everywhere. For terms that the kernel does not compute.
    pub fn total(&mut self, root: Term) -> Term {
        let mut done = FxHashMap::default();
        let is_open = |term: Term| self.traits(term).may_be_undefined && !matches!(self[term], Node::Exact(_));
        for term in self.parts_where([root], is_open) {
            let mut operands: Vec<Term> = self[term].operands().iter().map(|it| *done.get(it).unwrap_or(it)).collect();
            match self[term] {
                Node::Binary(op, _, right) if op.shifts() && self.can_be_undefined(op, right) => {
                    operands[1] = self.with(Binary::And, operands[1], 31);
                }
                Node::Binary(op, _, right) if self.can_be_undefined(op, right) => {
                    let is_zero = self.eq(operands[1], ZERO);
                    operands[1] = self.choose(is_zero, ONE, operands[1]);
                }
                _ => {}
            }
            done.insert(term, self.rebuild(term, &operands));
        }
        *done.get(&root).unwrap_or(&root)
    }

    /// The row-major position of an index.
    pub fn flatten(&mut self, index: &[Term], shape: &[Term]) -> Term {
        index.iter().zip(shape).fold(ZERO, |flat, (&at, &size)| {
            let above = if flat == ZERO { ZERO } else { self.mul(flat, size) };
            self.add(above, at)
        })
    }

    /// Where the element at `index` of `shape` is in a reshaping of it to `other`.
    pub fn reshape(&mut self, index: &[Term], shape: &[Term], other: &[Term]) -> Vec<Term> {
        let (kept, own): (Vec<Term>, Vec<Term>) = index.iter().zip(shape).filter(|(_, size)| **size != ONE).unzip();
        let sizes: Vec<Term> = other.iter().copied().filter(|&size| size != ONE).collect();
        let mut found = kept;
        if own != sizes {
            let flat = self.flatten(index, shape);
            let digits = (0..sizes.len()).map(|axis| {
                let stride = sizes[axis + 1..].iter().fold(ONE, |stride, &size| self.mul(stride, size));
                let above = self.binary(Binary::FloorDiv, flat, stride);
                if axis == 0 { above } else { self.binary(Binary::FloorMod, above, sizes[axis]) }
            });
            found = digits.collect();
        }
        let mut found = found.into_iter();
        other.iter().map(|&size| if size == ONE { ZERO } else { found.next().unwrap_or(ZERO) }).collect()
    }
}

pub fn fold_unary(op: Unary, n: i32) -> i32 {
    match op {
        Unary::Neg => n.wrapping_neg(),
        Unary::Invert => !n,
        Unary::Abs => n.wrapping_abs(),
        Unary::Cast { bits, signed: true } => n << (32 - bits) >> (32 - bits),
        Unary::Cast { bits, .. } => ((n as u32) << (32 - bits) >> (32 - bits)) as i32,
    }
}

/// `None` where the operation is a fault, which must stay in sight.
pub fn fold(op: Binary, a: i32, b: i32) -> Option<i32> {
    use Binary::*;
    if op.may_be_undefined(Some(b.into())) {
        return None;
    }
    let (x, y, unsigned) = (i64::from(a), i64::from(b), |n: i32| i64::from(n as u32));
    let exact = match op {
        Add => x + y,
        Sub => x - y,
        Mul => x * y,
        FloorDiv => Integer::div_floor(&x, &y),
        FloorMod => x.mod_floor(&y),
        TruncDiv => x / y,
        TruncRem => x % y,
        UnsignedDiv => unsigned(a) / unsigned(b),
        UnsignedRem => unsigned(a) % unsigned(b),
        And => x & y,
        Or => x | y,
        Xor => x ^ y,
        Shl => x << y,
        Shr => x >> y,
        LogicalShr => unsigned(a) >> y,
        Min => x.min(y),
        Max => x.max(y),
        Lt => (x < y).into(),
        Le => (x <= y).into(),
        Eq => (x == y).into(),
        Ne => (x != y).into(),
        MultipleOf => return None,
    };
    Some(exact as i32)
}
