//! Finds what reaches a site through a value that is not followed.
//!
//! An unknown can be any int32, so the bounds of a site hold whatever went into it. But two things would go unseen. A
//! division by zero on the way is a fault of its own, and gets a site here. And a 64-bit value on the way may be no
//! int32 at all, so the claims that it is one are gathered, for the prover.

use rustc_hash::FxHashSet;

use super::Walk;
use super::arrays::{ArrayId, Made, Value};
use crate::flow::record::{Frame, Scope, Site};
use crate::flow::terms::{LoopId, Node, Term, Time, Var};
use crate::spec::graph::Binary;
use crate::spec::program::{RefId, Statement};

/// Something that a variable was made from, and that its term does not show.
#[derive(Clone)]
pub enum Dependency<'p> {
    Term(Term),
    /// A value that stops being followed here.
    Lost {
        scope: Scope,
        value: Value,
        statement: Option<&'p Statement>,
    },
    /// Whatever an array of unknowns was made from.
    Array(ArrayId),
    /// Whatever is stored to a ref.
    Stores(RefId),
    /// The arrays that a loop hands on.
    Carried(LoopId),
}

#[derive(PartialEq, Eq, Hash)]
enum Visited {
    Var(Var),
    State(usize),
    Array(ArrayId),
    Stores(RefId),
    Carried(LoopId),
}

impl<'p> Walk<'p> {
    pub(super) fn lost(&self, value: Value) -> Dependency<'p> {
        Dependency::Lost { scope: self.scope.clone(), value, statement: self.statement }
    }

    pub(super) fn hand_on_arrays(&mut self, by: LoopId, arrays: &[Value]) {
        let lost = arrays.iter().map(|&array| self.lost(array)).collect();
        self.handed_on.insert(by, lost);
    }

    pub(super) fn follow_dependencies(&mut self) {
        let mut roots = self.record.roots();
        for (test, site) in std::mem::take(&mut self.open_tests) {
            let resolved = self.record.terms.resolve(test);
            roots.push(test);
            self.record.sites.extend(self.record.terms.traits(resolved).may_be_undefined.then_some(site));
        }
        let (mut visited, mut pending, mut seen) = (FxHashSet::default(), Vec::new(), FxHashSet::default());
        while !roots.is_empty() || !pending.is_empty() {
            self.settle_cells();
            let terms = &self.record.terms;
            let parts =
                terms.parts_where(roots.drain(..), |term| terms.traits(term).has_variables && !seen.contains(&term));
            seen.extend(parts.iter().copied());
            for part in parts {
                let Node::Var(var) = self.record.terms[part] else { continue };
                if visited.insert(Visited::Var(var)) {
                    pending.extend(self.made_from(var, &mut visited));
                }
            }
            while let Some(dependency) = pending.pop() {
                match dependency {
                    Dependency::Term(term) => roots.push(term),
                    Dependency::Lost { scope, value, statement } => {
                        roots.extend(self.check_lost(scope, value, statement))
                    }
                    Dependency::Array(id) if visited.insert(Visited::Array(id)) => {
                        if let Made::Unknown(_, from) = &*self.array_of(id).made {
                            pending.extend(from.iter().cloned());
                        }
                    }
                    Dependency::Stores(id) if visited.insert(Visited::Stores(id)) => {
                        pending.extend(self.stored.remove(&id).unwrap_or_default())
                    }
                    Dependency::Carried(id) if visited.insert(Visited::Carried(id)) => {
                        pending.extend(self.handed_on.remove(&id).unwrap_or_default())
                    }
                    _ => {}
                }
            }
        }
        self.settle_cells();
    }

    fn made_from(&mut self, var: Var, visited: &mut FxHashSet<Visited>) -> Vec<Dependency<'p>> {
        let mut terms: Vec<Term> =
            self.record.terms.definition(var).into_iter().chain(self.record.range(var).into_iter().flatten()).collect();
        if let Some(claim) = self.narrow.remove(&var) {
            terms.extend(self.record.scope_terms(&claim.scope));
            self.record.narrow.push(claim);
        }
        let state = self.record.state_of(var).filter(|&state| visited.insert(Visited::State(state)));
        let state = state.map(|state| &self.record.states[state]);
        let lost = state.map(|state| Dependency::Lost {
            scope: state.scope.clone(),
            value: Value::Scalar(state.value),
            statement: self.loop_statements.get(&state.of).copied(),
        });
        let own = self.dependencies.remove(&var).unwrap_or_default();
        terms.into_iter().map(Dependency::Term).chain(lost).chain(own).collect()
    }

    /// Returns the terms that the value and its scope are made of.
    fn check_lost(&mut self, scope: Scope, value: Value, statement: Option<&'p Statement>) -> Vec<Term> {
        let lanes = self.lanes(&self.shape_of(value));
        let (term, around) = (self.element(value, &lanes), self.record.scope_terms(&scope));
        let resolved = self.record.terms.resolve(term);
        if self.record.terms.traits(resolved).may_be_undefined {
            let used =
                self.record.maybe("gridproof does not follow whether this result reaches an index".into(), Time::LAST);
            let evaluated = self.record.terms.intern(Node::Binary(Binary::Eq, term, term));
            let scope = [scope, vec![Frame::Guard(used), Frame::Guard(evaluated)]].concat();
            let origin = statement.and_then(|statement| self.program.origin(statement)).cloned();
            let uses = statement.iter().map(|statement| (statement.id, None)).collect();
            self.record.sites.push(Site { origin, uses, ..Site::bare("division", scope) });
        }
        [around, vec![term]].concat()
    }
}
