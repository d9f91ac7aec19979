//! The prover's own language: formulas over exact integers.
//!
//! Nothing here wraps or is undefined. Int32 wrap-around is a `Mod`, written only where a term's range
//! allows overflow, and a divisor is at least 1 by construction. Terms are shared, lightly simplified,
//! and each carries a range that holds whenever every leaf is within its own.

mod arithmetic;
mod bits;
mod boolean;
mod linear;
mod range;
mod valuation;

pub use linear::Linear;
pub use range::Range;
use rustc_hash::FxHashMap;
pub use valuation::Valuation;

use crate::deep;
use crate::spec::graph::TableId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BitOp {
    And,
    Or,
    Xor,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Var(u32),
    /// An entry of a table, with the range that the table's entries have.
    Read(TableId, Box<[Term]>, Range),
    /// A constant plus multiples of terms that are not sums.
    Sum(i128, Box<[(Term, i128)]>),
    Mul(Term, Term),
    /// Floors.
    Div(Term, Term),
    Mod(Term, Term),
    Min(Term, Term),
    Max(Term, Term),
    /// On two's complement of unlimited width.
    Bit(BitOp, Term, Term),
    Ite(Term, Term, Term),
    AtMostZero(Term),
    IsZero(Term),
    Not(Term),
    And(Box<[Term]>),
}

pub const TRUE: Term = Term(0);
pub const FALSE: Term = Term(1);
pub const ZERO: Term = Term(2);
pub const ONE: Term = Term(3);

/// Replacements for variables. It also remembers each term that has been rewritten.
pub type Substitution = FxHashMap<Term, Term>;

pub struct Terms {
    nodes: Vec<(Node, Range)>,
    known: FxHashMap<Node, Term>,
    /// Keeps a comparison that the ranges already decide, for another solver to decide again.
    pub keeps_comparisons: bool,
}

impl Default for Terms {
    fn default() -> Self {
        let mut terms = Terms {
            nodes: Vec::with_capacity(64),
            known: FxHashMap::with_capacity_and_hasher(64, Default::default()),
            keeps_comparisons: false,
        };
        terms.intern(Node::And([].into()), Range::point(1));
        terms.intern(Node::Not(TRUE), Range::point(0));
        terms.int(0);
        terms.int(1);
        terms
    }
}

impl Terms {
    pub fn node(&self, term: Term) -> &Node {
        &self.nodes[term.index()].0
    }

    pub fn range(&self, term: Term) -> Range {
        self.nodes[term.index()].1
    }

    pub fn constant(&self, term: Term) -> Option<i128> {
        self.range(term).single()
    }

    pub fn int(&mut self, value: i128) -> Term {
        self.intern(Node::Sum(value, [].into()), Range::point(value))
    }

    /// A new variable. One with a single possible value is that value.
    pub fn var(&mut self, range: Range) -> Term {
        self.integer(Node::Var(self.nodes.len() as u32), range)
    }

    pub fn read(&mut self, table: TableId, indices: Vec<Term>, range: Range) -> Term {
        self.integer(Node::Read(table, indices.into(), range), range)
    }

    fn integer(&mut self, node: Node, range: Range) -> Term {
        match range.single() {
            Some(value) => self.int(value),
            None => self.intern(node, range),
        }
    }

    fn intern(&mut self, node: Node, range: Range) -> Term {
        *self.known.entry(node).or_insert_with_key(|node| {
            self.nodes.push((node.clone(), range));
            Term(self.nodes.len() as u32 - 1)
        })
    }

    /// Every term inside `roots`, operands first.
    pub fn cone(&self, roots: impl IntoIterator<Item = Term>) -> Vec<Term> {
        let mut pending: std::collections::BinaryHeap<Term> = roots.into_iter().collect();
        let mut cone = Vec::new();
        while let Some(term) = pending.pop() {
            if cone.last() != Some(&term) {
                cone.push(term);
                self.node(term).each_operand(|operand| pending.push(operand));
            }
        }
        cone.reverse();
        cone
    }

    /// Which of `vars` appear in `term`.
    pub fn mentioned(&self, term: Term, vars: &[Term]) -> Vec<Term> {
        let is_var = |inner: &Term| matches!(self.node(*inner), Node::Var(_)) && vars.contains(inner);
        self.cone([term]).into_iter().filter(is_var).collect()
    }

    /// Each replacement must stay within its variable's range, on which simplifications have relied.
    pub fn substitute(&mut self, term: Term, with: &mut Substitution) -> Term {
        if self.constant(term).is_some() {
            return term;
        }
        if let Some(&done) = with.get(&term) {
            return done;
        }
        let node = self.node(term).clone();
        let mut new = Vec::new();
        node.each_operand(|operand| new.push(deep(|| self.substitute(operand, with))));
        let rebuilt = match (node, &new[..]) {
            (Node::Var(_), _) => term,
            (Node::Read(table, _, range), _) => self.read(table, new, range),
            (Node::Sum(constant, parts), _) => {
                self.combine(constant, new.iter().zip(parts).map(|(&part, (_, scale))| (part, scale)))
            }
            (Node::Mul(..), &[a, b]) => self.mul(a, b),
            (Node::Div(..), &[a, b]) => self.div(a, b),
            (Node::Mod(..), &[a, b]) => self.modulo(a, b),
            (Node::Min(..), &[a, b]) => self.min(a, b),
            (Node::Max(..), &[a, b]) => self.max(a, b),
            (Node::Bit(op, ..), &[a, b]) => self.bit(op, a, b),
            (Node::Ite(..), &[test, a, b]) => self.ite(test, a, b),
            (Node::AtMostZero(_), &[a]) => self.le(a, ZERO),
            (Node::IsZero(_), &[a]) => self.eq(a, ZERO),
            (Node::Not(_), &[a]) => self.not(a),
            (Node::And(_), _) => self.all(new),
            _ => unreachable!("each node has its own number of operands"),
        };
        with.insert(term, rebuilt);
        rebuilt
    }

    pub fn substitute_all(&mut self, terms: &[Term], with: &mut Substitution) -> Vec<Term> {
        terms.iter().map(|&term| self.substitute(term, with)).collect()
    }
}

impl Term {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Node {
    pub fn each_operand(&self, mut visit: impl FnMut(Term)) {
        match *self {
            Node::Var(_) => {}
            Node::Read(_, ref operands, _) | Node::And(ref operands) => operands.iter().copied().for_each(visit),
            Node::Sum(_, ref parts) => parts.iter().for_each(|part| visit(part.0)),
            Node::Mul(a, b)
            | Node::Div(a, b)
            | Node::Mod(a, b)
            | Node::Min(a, b)
            | Node::Max(a, b)
            | Node::Bit(_, a, b) => {
                [a, b].into_iter().for_each(visit);
            }
            Node::Ite(test, a, b) => [test, a, b].into_iter().for_each(visit),
            Node::AtMostZero(a) | Node::IsZero(a) | Node::Not(a) => visit(a),
        }
    }

    pub fn is_boolean(&self) -> bool {
        matches!(self, Node::AtMostZero(_) | Node::IsZero(_) | Node::Not(_) | Node::And(_))
    }
}
