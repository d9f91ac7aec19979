//! Finds the next step that fails, on a grid too large to walk.

use super::{Strategy, solve};
use crate::logic::{Substitution, TRUE, Term, Terms, ZERO};
use crate::prove::obligation::Query;
use crate::prove::{Answer, Domain, Obligation, Symbolic};

/// The earliest fault at a step after `step`. "Proved" means that there is none. Coverage has no steps.
pub fn later(symbolic: &mut Symbolic, obligation: &Obligation, step: &[i128], strategy: Strategy) -> Option<Answer> {
    let t = &mut symbolic.terms;
    let query = obligation.violation(t)?;
    let (last, step): (_, Vec<Term>) = (query.points.last()?, step.iter().map(|&index| t.int(index)).collect());
    let mut conditions = vec![query.formula, t.precedes(&step, &last.step)];
    // Only the step that comes back is a revisit, and not those that then stay.
    if let Obligation::NoReturn { domain, block } = obligation {
        let mut one_earlier = predecessor(t, domain);
        let before = t.substitute_all(block, &mut one_earlier);
        let stays = t.all_equal(&before, block);
        conditions.push(t.not(stays));
    }
    let formula = t.all(conditions);
    Some(solve(symbolic, &Query { formula, ..query }, strategy))
}

fn predecessor(t: &mut Terms, domain: &Domain) -> Substitution {
    let mut borrows = TRUE;
    let axes = domain.step.iter().zip(&domain.sizes).rev().map(|(&axis, &size)| {
        let (wraps, last, lower) = (t.eq(axis, ZERO), t.offset(size, -1), t.offset(axis, -1));
        let moved = t.ite(wraps, last, lower);
        let value = t.ite(borrows, moved, axis);
        borrows = t.all([borrows, wraps]);
        (axis, t.clamp_like(value, axis))
    });
    axes.collect()
}
