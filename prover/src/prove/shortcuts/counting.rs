//! Coverage by counting.
//!
//! Dimensions that share no grid axis are written independently, so each group of them can be judged alone,
//! provided that some step runs whenever the array is not empty. Within a group, steps that are in bounds,
//! distinct, and at least as many as the blocks must write every block.

use super::prove;
use crate::logic::{Term, ZERO};
use crate::prove::{Domain, Obligation, Segment, Symbolic, parts};

pub fn covers(symbolic: &mut Symbolic, domain: &Domain, window: &[Segment], units: &[Term]) -> bool {
    let t = &mut symbolic.terms;
    let occupied: Vec<Term> = units.iter().map(|&size| t.lt(ZERO, size)).collect();
    let runs = Obligation::Holds {
        domain: Domain { inside: t.all(occupied), ..Domain::NOWHERE },
        claim: parts::any_step_runs(t, domain),
    };
    let Some(premises) =
        parts::split(t, domain, window, units).iter().map(|part| part.counting(t)).collect::<Option<Vec<_>>>()
    else {
        return false;
    };
    premises.iter().flatten().chain([&runs]).all(|premise| prove(symbolic, premise).is_some())
}
