//! The variables of terms, and putting other terms in their place.

use rustc_hash::FxHashMap;

use super::{Node, Term, Terms};
use crate::deep;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Var(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LoopId(pub usize);

/// When a value comes about: how far into the body, and inside which loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time {
    pub tick: usize,
    pub inside: Option<LoopId>,
}

impl Time {
    /// For a value that differs each time that it is used.
    pub const LAST: Time = Time { tick: usize::MAX, inside: None };
}

pub struct Variable {
    /// What to call it in a spec.
    pub hint: String,
    pub kind: Kind,
    pub time: Time,
    pub boolean: bool,
    pub(super) definition: Option<Term>,
}

#[derive(Clone)]
pub enum Kind {
    Axis,
    Cluster,
    /// It gets a definition once more of the body has been read.
    StandIn,
    /// It really takes each value of `range(start, stop)`: a lane, a thread, or the counter of this loop.
    Ranged {
        start: Term,
        stop: Term,
        of: Option<LoopId>,
    },
    Unknown(Unknown),
}

/// The bounds are inclusive.
#[derive(Clone, Default)]
pub struct Unknown {
    pub reason: String,
    pub low: Option<i32>,
    pub high: Option<i32>,
    pub known: Option<Known>,
}

/// An unknown that is the value of some state after an iteration, so that the facts about that state hold of it.
#[derive(Clone)]
pub struct Known {
    /// A position among the record's `states`.
    pub state: usize,
    /// There is such an iteration only where these hold.
    pub exists: Vec<Term>,
    /// How many iterations have run by then.
    pub iterations: Term,
}

/// Replaces some variables by terms, and every other by its definition.
#[derive(Default)]
pub struct Substitution(FxHashMap<Term, Term>);

impl Terms {
    pub fn declare(&mut self, hint: &str, kind: Kind, time: Time, boolean: bool) -> Var {
        self.variables.push(Variable { hint: hint.to_owned(), kind, time, boolean, definition: None });
        Var(self.variables.len() - 1)
    }

    pub fn var(&mut self, var: Var) -> Term {
        self.intern(Node::Var(var))
    }

    pub fn define(&mut self, var: Var, definition: Term) {
        // Terms were built on whether it is a condition.
        let definition = if self[var].boolean { self.truth(definition) } else { self.number(definition) };
        self[var].definition = Some(definition);
        self.resolved = Substitution::default();
    }

    pub fn definition(&self, var: Var) -> Option<Term> {
        self[var].definition
    }

    pub fn unknown(&self, var: Var) -> Option<&Unknown> {
        if let Kind::Unknown(unknown) = &self[var].kind { Some(unknown) } else { None }
    }

    /// Oldest first. Definitions are not entered.
    pub fn variables(&self, roots: impl IntoIterator<Item = Term>) -> Vec<Var> {
        let parts = self.parts_where(roots, |term| self.traits(term).has_variables).into_iter();
        let mut found: Vec<Var> =
            parts.filter_map(|term| if let Node::Var(var) = self[term] { Some(var) } else { None }).collect();
        found.sort_unstable();
        found
    }

    /// With every variable that has a definition replaced by it.
    pub fn resolve(&mut self, root: Term) -> Term {
        let mut resolved = std::mem::take(&mut self.resolved);
        let term = self.apply(root, &mut resolved);
        self.resolved = resolved;
        term
    }

    pub fn resolve_all(&mut self, roots: impl IntoIterator<Item = Term>) -> Vec<Term> {
        roots.into_iter().map(|root| self.resolve(root)).collect()
    }

    pub fn substitute(&mut self, root: Term, pairs: &[(Var, Term)]) -> Term {
        let pairs: Vec<(Term, Term)> = pairs.iter().map(|&(var, term)| (self.var(var), term)).collect();
        self.replace(root, &pairs)
    }

    /// With the second of each pair in place of the first.
    pub fn replace(&mut self, root: Term, pairs: &[(Term, Term)]) -> Term {
        self.apply(root, &mut Substitution(pairs.iter().copied().collect()))
    }

    fn apply(&mut self, root: Term, done: &mut Substitution) -> Term {
        for term in self.parts_where([root], |term| self.traits(term).has_variables && !done.0.contains_key(&term)) {
            let new = match self[term] {
                Node::Var(var) => self[var].definition.map_or(term, |it| deep(|| self.apply(it, done))),
                ref node => {
                    let operands: Vec<Term> = node.operands().iter().map(|it| *done.0.get(it).unwrap_or(it)).collect();
                    self.rebuild(term, &operands)
                }
            };
            done.0.insert(term, new);
        }
        *done.0.get(&root).unwrap_or(&root)
    }
}

impl std::ops::Index<Var> for Terms {
    type Output = Variable;

    fn index(&self, var: Var) -> &Variable {
        &self.variables[var.0]
    }
}

impl std::ops::IndexMut<Var> for Terms {
    fn index_mut(&mut self, var: Var) -> &mut Variable {
        &mut self.variables[var.0]
    }
}
