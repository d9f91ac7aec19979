//! Asks whether a fault can be avoided by choosing the spec's inexact values differently.

use super::{Strategy, solve};
use crate::logic::{FALSE, ONE, Substitution, Term};
use crate::prove::obligation::Query;
use crate::prove::{Answer, Method, Obligation, Segment, Symbolic};
use crate::spec::Point;

/// A candidate avoids the fault, and "proved" means that nothing does. The caller has pinned every exact
/// parameter and table. `block` is the hole, for coverage.
pub fn escape(
    symbolic: &mut Symbolic,
    obligation: &Obligation,
    points: &[Point],
    block: &[i128],
    strategy: Strategy,
) -> Answer {
    let t = &mut symbolic.terms;
    let query = match (obligation, obligation.violation(t)) {
        (Obligation::Covers { domain, window, units }, _) => {
            let hole: Vec<Segment> = block.iter().map(|&at| Segment { start: t.int(at), length: ONE }).collect();
            let written = [domain.inside, Segment::overlap(t, window, &hole)];
            // An inexact size may make the output too small to have that block.
            let mut ways = vec![t.all(written)];
            ways.extend(hole.iter().zip(units).map(|(at, &count)| t.le(count, at.start)));
            Query { formula: t.any(ways), points: vec![], order: vec![], tidy: vec![] }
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
            let mut possible: Vec<Term> = vec![t.not(violation.formula)];
            for unknown in &symbolic.unknowns {
                // With no value to take, the site does not run, which avoids the fault too.
                let ways = [unknown.inside, t.le(unknown.stop, unknown.start)];
                possible.push(t.any(ways));
            }
            let possible = t.all(possible);
            Query { formula: t.substitute(possible, &mut at_fault), order: vec![], tidy: vec![], ..violation }
        }
    };
    // Most faults that JAX finds while compiling mention nothing inexact, and need no solver.
    if query.formula == FALSE { Answer::Proved(Method::Intervals) } else { solve(symbolic, &query, strategy) }
}
