//! General arguments that settle most obligations in microseconds, with no solver.
//!
//! Each file states its argument at the top. A shortcut either succeeds or says nothing, and the fuzzer
//! holds every one against both the solver and the reference engine.

mod bits;
mod counting;
mod frontier;
mod inequalities;
mod monotone;
mod peel;
mod polynomial;

use self::bits::Bits;
use self::inequalities::Context;
use super::{Answer, Method, Obligation, Symbolic};
use crate::logic::TRUE;

pub fn decide(symbolic: &mut Symbolic, obligation: &Obligation) -> Option<Answer> {
    match prove(symbolic, obligation) {
        Some(method) => Some(Answer::Proved(method)),
        None => frontier::refute(symbolic, obligation).map(|candidate| Answer::Candidate(Box::new(candidate))),
    }
}

pub fn prove(symbolic: &mut Symbolic, obligation: &Obligation) -> Option<Method> {
    match obligation {
        Obligation::Holds { claim: TRUE, .. } => Some(Method::Intervals),
        Obligation::Holds { claim, .. }
            if Bits::of(&symbolic.terms, &[*claim]).is_some_and(|bits| bits.proves(*claim)) =>
        {
            Some(Method::Intervals)
        }
        Obligation::Holds { domain, claim } => {
            Context::new(symbolic, domain).proves(*claim).then_some(Method::Inequalities)
        }
        Obligation::Apart { domain, window, key, .. } => {
            peel::keeps_apart(&mut Context::new(symbolic, domain), domain, window, key).then_some(Method::Peeling)
        }
        Obligation::NoReturn { domain, block } => {
            monotone::never_returns(&mut Context::new(symbolic, domain), domain, block).then_some(Method::Peeling)
        }
        Obligation::Covers { domain, window, units } => {
            counting::covers(symbolic, domain, window, units).then_some(Method::Counting)
        }
    }
}
