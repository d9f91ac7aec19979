//! Decides obligations with an SMT solver.
//!
//! `refine` states the spec's facts where a formula needs them, `search` finds the least model, `portfolio` tries the
//! encodings within one budget, and only `z3` knows the solver.

mod complete;
mod cover;
mod escape;
mod inquiry;
mod later;
mod lemmas;
mod portfolio;
mod races;
mod refine;
mod search;
mod z3;

pub use self::escape::escape;
pub use self::inquiry::Inquiry;
pub use self::later::later;
pub use self::lemmas::reads;
pub use self::races::footprints_apart;
pub use self::z3::{Encoding, with_shared_solver};
use super::obligation::Query;
use super::{Answer, Method, Obligation, Symbolic};
use crate::logic::{FALSE, TRUE};
use crate::{Cancel, Meter};

#[derive(Clone, Copy)]
pub struct Strategy<'a> {
    /// Tries only this encoding.
    pub encoding: Option<Encoding>,
    /// In Z3's resource units, which count the same on every machine.
    pub budget: u64,
    /// The kernel's budget, which every query is paid from too.
    pub meter: &'a Meter,
    /// Each single query gets its usual limit divided by this.
    pub query_divisor: u32,
    /// Whether to look for the earliest failing step. If not, any will do.
    pub earliest: bool,
    /// Whether to make more than the failing step small.
    pub tidy: bool,
    pub cancel: &'a Cancel,
}

/// Proves a sub-obligation by some cheaper means, or returns false.
pub type Shortcut = fn(&mut Symbolic, &Obligation) -> bool;

pub fn decide(symbolic: &mut Symbolic, obligation: &Obligation, strategy: Strategy, shortcut: Shortcut) -> Answer {
    match obligation.violation(&mut symbolic.terms) {
        Some(Query { formula: FALSE, .. }) => Answer::Proved(Method::Intervals),
        Some(query) => solve(symbolic, &query, strategy),
        None => self::z3::with_context(strategy.cancel, strategy.budget, || {
            cover::decide(symbolic, obligation, strategy, shortcut)
        }),
    }
}

/// The smallest instance that meets the assumptions, as a candidate. "Proved" means that there is none.
pub fn any_instance(symbolic: &mut Symbolic, strategy: Strategy) -> Answer {
    solve(symbolic, &Query { formula: TRUE, points: vec![], order: vec![], tidy: vec![] }, strategy)
}

fn solve(symbolic: &mut Symbolic, query: &Query, mut strategy: Strategy) -> Answer {
    self::z3::with_context(strategy.cancel, strategy.budget, || {
        refine::find(&mut symbolic.terms, &symbolic.facts, query, &mut strategy).0
    })
}
