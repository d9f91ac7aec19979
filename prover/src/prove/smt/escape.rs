//! Asks whether a fault can be avoided by choosing the spec's inexact tables and unknown values differently.

use super::{Settings, solve};
use crate::logic::{ONE, Substitution, Term};
use crate::prove::obligation::Query;
use crate::prove::{Answer, Obligation, Span, Symbolic};
use crate::spec::Point;

/// A candidate avoids the fault, and "proved" means that nothing does. The caller has pinned every exact
/// parameter and table. `block` is the hole, for coverage.
pub fn escape(
    symbolic: &mut Symbolic,
    obligation: &Obligation,
    points: &[Point],
    block: &[i128],
    settings: Settings,
) -> Answer {
    let t = &mut symbolic.terms;
    let query = match (obligation, obligation.violation(t)) {
        (Obligation::Covers { domain, window, .. }, _) => {
            let hole: Vec<Span> = block.iter().map(|&at| Span { start: t.int(at), length: ONE }).collect();
            let written = [domain.inside, Span::overlap(t, window, &hole)];
            Query { formula: t.all(written), points: vec![], order: vec![], tidy: vec![] }
        }
        (_, violation) => {
            let violation = violation.expect("only coverage has no formula");
            let mut at_fault = Substitution::default();
            for (domain, point) in violation.points.iter().zip(points) {
                let vars = domain.program().into_iter().chain(domain.loops.iter().map(|each| each.0));
                let known = vars.zip(point.step.iter().chain(&point.cluster).chain(&point.loops));
                let known = known.filter(|(var, _)| symbolic.unknowns.iter().all(|unknown| unknown.var != *var));
                at_fault.extend(known.map(|(var, &value)| (var, t.int(value))));
            }
            let possible: Vec<Term> =
                symbolic.unknowns.iter().map(|unknown| unknown.inside).chain([t.not(violation.formula)]).collect();
            let possible = t.all(possible);
            Query { formula: t.substitute(possible, &mut at_fault), order: vec![], tidy: vec![], ..violation }
        }
    };
    solve(symbolic, &query, settings)
}
