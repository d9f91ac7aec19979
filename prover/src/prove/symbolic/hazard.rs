//! Claims about the operations inside an expression, each under the condition that it is reached.

use rustc_hash::FxHashMap;

use super::Symbolic;
use crate::logic::{TRUE, Term, ZERO};
use crate::spec::Evaluated;
use crate::spec::graph::{Arithmetic, Binary, Expr, Op};

impl Symbolic<'_> {
    /// No used division is by zero, and no used shift is out of range.
    pub fn defined(&mut self, evaluated: &Evaluated) -> Term {
        self.wherever_reached(&evaluated.used, false, |s, expr| match s.spec.graph[expr].op {
            Op::Binary(op, _, divisor) if op.divides() => Some(s.truth(divisor)),
            Op::Binary(op, _, count) if op.shifts() => {
                let (count, width) = (s.term(count), s.terms.int(32));
                Some(if s.spec.graph[expr].arithmetic == Arithmetic::Int32 {
                    s.terms.below(count, width)
                } else {
                    s.terms.le(ZERO, count)
                })
            }
            _ => None,
        })
    }

    /// Every table read that happens, used or not, is in bounds.
    pub fn reads_in_bounds(&mut self, evaluated: &Evaluated) -> Term {
        self.wherever_reached(&evaluated.all().collect::<Vec<_>>(), true, |s, expr| {
            let Op::Read(table, indices) = &s.spec.graph[expr].op else { return None };
            let indices = s.each(indices);
            let inside: Vec<Term> = indices
                .iter()
                .zip(&s.facts.tables[table.0].shape)
                .map(|(&at, &size)| s.terms.below(at, size))
                .collect();
            Some(s.terms.all(inside))
        })
    }

    /// Every used `multiple_of` tells the truth.
    pub fn promises_kept(&mut self, evaluated: &Evaluated) -> Term {
        self.wherever_reached(&evaluated.used, false, |s, expr| {
            let Op::Binary(Binary::MultipleOf, value, divisor) = s.spec.graph[expr].op else { return None };
            let (value, divisor) = (s.term(value), s.term(divisor));
            Some(s.terms.divides(divisor, value))
        })
    }

    /// With `dropped_arms`, the arm that a `where` does not choose counts as reached.
    fn wherever_reached(
        &mut self,
        roots: &[Expr],
        dropped_arms: bool,
        claim: impl Fn(&mut Self, Expr) -> Option<Term>,
    ) -> Term {
        let graph = &self.spec.graph;
        let cone = graph.cone(roots.iter().copied());
        let at_risk: FxHashMap<Expr, Term> =
            cone.iter().filter_map(|&expr| Some((expr, claim(self, expr).filter(|&c| c != TRUE)?))).collect();
        if at_risk.is_empty() {
            return TRUE;
        }
        let mut routes: FxHashMap<Expr, Vec<Term>> = roots.iter().map(|&root| (root, vec![TRUE])).collect();
        let mut claims = Vec::new();
        for expr in cone.into_iter().rev() {
            let reached = self.terms.any(routes.remove(&expr).unwrap_or_default());
            claims.extend(at_risk.get(&expr).map(|&claim| self.terms.implies(reached, claim)));
            let onward = match graph[expr].op {
                Op::Select { test, then, otherwise, lazy } if lazy || !dropped_arms => {
                    let chosen = self.truth(test);
                    let skipped = self.terms.not(chosen);
                    vec![
                        (test, reached),
                        (then, self.terms.all([reached, chosen])),
                        (otherwise, self.terms.all([reached, skipped])),
                    ]
                }
                ref op => op.operands().into_iter().map(|operand| (operand, reached)).collect(),
            };
            for (operand, route) in onward {
                routes.entry(operand).or_default().push(route);
            }
        }
        self.terms.all(claims)
    }
}
