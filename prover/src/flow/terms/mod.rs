//! The int32 expressions that a program's variables stand for.
//!
//! They are written in the variables of loops and the grid, and in *unknowns*: values that are not followed. Equal
//! terms are one [`Term`]. They are printed into a spec, so unlike those of `logic` they stay close to what was written.

mod build;
mod interval;
mod ring;
mod sizes;
mod text;
mod variables;

pub use build::{fold, fold_unary};
pub use interval::Interval;
use rustc_hash::{FxHashMap, FxHashSet};
pub use text::{Leaf, Printer, spelling};
pub use variables::{Kind, Known, LoopId, Substitution, Time, Unknown, Var, Variable};

use crate::spec::graph::{Binary, ParamId, TableId, Unary};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(u32);

pub const ZERO: Term = Term(0);
pub const ONE: Term = Term(1);
pub const FALSE: Term = Term(2);
pub const TRUE: Term = Term(3);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// Outside `Exact`, it fits int32.
    Int(i128),
    Bool(bool),
    Param(ParamId),
    Var(Var),
    Read(TableId, Box<[Term]>),
    /// A size, worked out without wrapping. It has no variables.
    Exact(Term),
    /// A value that JAX learns only at run time, however constant it looks.
    Traced(Term),
    Not(Term),
    Unary(Unary, Term),
    Binary(Binary, Term, Term),
    Select {
        test: Term,
        then: Term,
        otherwise: Term,
        lazy: bool,
    },
}

#[derive(Clone, Copy, Default)]
pub struct Traits {
    pub boolean: bool,
    pub has_variables: bool,
    /// It may divide by zero or shift too far.
    pub may_be_undefined: bool,
    /// It may be undefined, read outside a table or break a promise, so leaving it out could hide a fault.
    pub may_fault: bool,
    pub depth: u32,
}

pub struct Terms {
    nodes: Vec<(Node, Traits)>,
    known: FxHashMap<Node, Term>,
    variables: Vec<Variable>,
    /// What `resolve` has worked out since the last definition.
    resolved: Substitution,
    /// Nodes made or visited so far.
    pub work: std::cell::Cell<u64>,
}

impl Node {
    pub fn operands(&self) -> Vec<Term> {
        match *self {
            Node::Int(_) | Node::Bool(_) | Node::Param(_) | Node::Var(_) => vec![],
            Node::Read(_, ref indices) => indices.to_vec(),
            Node::Exact(a) | Node::Traced(a) | Node::Not(a) | Node::Unary(_, a) => vec![a],
            Node::Binary(_, a, b) => vec![a, b],
            Node::Select { test, then, otherwise, .. } => vec![test, then, otherwise],
        }
    }
}

impl Default for Terms {
    fn default() -> Self {
        let mut terms = Terms {
            nodes: vec![],
            known: FxHashMap::default(),
            variables: vec![],
            resolved: Substitution::default(),
            work: 0.into(),
        };
        for node in [Node::Int(0), Node::Int(1), Node::Bool(false), Node::Bool(true)] {
            terms.intern(node);
        }
        terms
    }
}

impl Terms {
    /// The node as it is, with nothing folded.
    pub fn intern(&mut self, node: Node) -> Term {
        self.spend(1);
        if let Some(&term) = self.known.get(&node) {
            return term;
        }
        let (term, traits) = (Term(self.nodes.len() as u32), self.traits_of(&node));
        self.nodes.push((node.clone(), traits));
        self.known.insert(node, term);
        term
    }

    fn traits_of(&self, node: &Node) -> Traits {
        use Binary::*;
        let mut traits =
            node.operands().into_iter().map(|operand| self.traits(operand)).fold(Traits::default(), |a, b| Traits {
                boolean: false,
                has_variables: a.has_variables || b.has_variables,
                may_be_undefined: a.may_be_undefined || b.may_be_undefined,
                may_fault: a.may_fault || b.may_fault,
                depth: a.depth.max(b.depth + 1),
            });
        match *node {
            Node::Bool(_) | Node::Not(_) | Node::Binary(Lt | Le | Eq | Ne, ..) => traits.boolean = true,
            Node::Var(var) => {
                (traits.has_variables, traits.boolean) = (true, self[var].boolean);
                traits.depth = self.definition(var).map_or(0, |definition| self.traits(definition).depth);
            }
            Node::Read(_, ref indices) => traits.may_fault |= !indices.is_empty(),
            Node::Traced(a) => traits.boolean = self.is_boolean(a),
            Node::Binary(And | Or | Xor | Min | Max, a, b) | Node::Select { then: a, otherwise: b, .. } => {
                traits.boolean = self.is_boolean(a) && self.is_boolean(b);
            }
            Node::Binary(MultipleOf, ..) => traits.may_fault = true,
            Node::Binary(op, _, right) if self.can_be_undefined(op, right) => {
                (traits.may_be_undefined, traits.may_fault) = (true, true);
            }
            _ => {}
        }
        traits
    }

    pub fn can_be_undefined(&self, op: Binary, right: Term) -> bool {
        op.may_be_undefined(self.value(right).map(i128::from))
    }

    pub fn traits(&self, term: Term) -> Traits {
        self.nodes[term.0 as usize].1
    }

    pub fn is_boolean(&self, term: Term) -> bool {
        self.traits(term).boolean
    }

    pub fn value(&self, term: Term) -> Option<i32> {
        match self[term] {
            Node::Int(value) => value.try_into().ok(),
            Node::Bool(flag) => Some(flag.into()),
            _ => None,
        }
    }

    pub fn spend(&self, units: u64) {
        self.work.set(self.work.get() + units);
    }

    /// Every part of `roots` that `enter` lets through, each once and after its operands.
    pub fn parts_where(&self, roots: impl IntoIterator<Item = Term>, enter: impl Fn(Term) -> bool) -> Vec<Term> {
        let (mut seen, mut order) = (FxHashSet::default(), Vec::new());
        let mut pending: Vec<(Term, bool)> = roots.into_iter().map(|root| (root, false)).collect();
        pending.reverse();
        while let Some((term, ready)) = pending.pop() {
            if ready {
                order.push(term);
            } else if enter(term) && seen.insert(term) {
                pending.push((term, true));
                pending.extend(self[term].operands().into_iter().rev().map(|operand| (operand, false)));
            }
        }
        self.spend(order.len() as u64);
        order
    }

    pub fn parts(&self, roots: impl IntoIterator<Item = Term>) -> Vec<Term> {
        self.parts_where(roots, |_| true)
    }
}

impl std::ops::Index<Term> for Terms {
    type Output = Node;

    fn index(&self, term: Term) -> &Node {
        &self.nodes[term.0 as usize].0
    }
}
