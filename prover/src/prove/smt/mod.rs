//! Decides obligations with an SMT solver.
//!
//! `search` finds the least model of a formula under the spec's facts, `portfolio` tries the encodings
//! within one budget, and only `z3` knows the solver.

mod complete;
mod cover;
mod escape;
mod later;
mod lemmas;
mod portfolio;
mod search;
mod z3;

pub use self::escape::escape;
pub use self::later::later;
pub use self::z3::{Encoding, with_shared_solver};
use super::obligation::Query;
use super::{Answer, Method, Obligation, Symbolic};
use crate::Cancel;
use crate::logic::{FALSE, TRUE};

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    /// Tries only this encoding.
    pub encoding: Option<Encoding>,
    /// In Z3's resource units, which count the same on every machine.
    pub budget: u64,
    /// Divides the limit of each single query.
    pub haste: u32,
    /// Whether to make more than the failing step small.
    pub tidy: bool,
    pub cancel: &'a Cancel,
}

/// Proves a sub-obligation by some cheaper means, or returns false.
pub type Shortcut = fn(&mut Symbolic, &Obligation) -> bool;

pub fn decide(symbolic: &mut Symbolic, obligation: &Obligation, settings: Settings, shortcut: Shortcut) -> Answer {
    match obligation.violation(&mut symbolic.terms) {
        Some(Query { formula: FALSE, .. }) => Answer::Proved(Method::Intervals),
        Some(query) => solve(symbolic, &query, settings),
        None => self::z3::with_context(settings.cancel, || cover::decide(symbolic, obligation, settings, shortcut)),
    }
}

/// The smallest instance that meets the assumptions, as a candidate. "Proved" means that there is none.
pub fn any_instance(symbolic: &mut Symbolic, settings: Settings) -> Answer {
    solve(symbolic, &Query { formula: TRUE, points: vec![], order: vec![], tidy: vec![] }, settings)
}

fn solve(symbolic: &mut Symbolic, query: &Query, mut settings: Settings) -> Answer {
    self::z3::with_context(settings.cancel, || {
        search::find(&mut symbolic.terms, &symbolic.facts, query, &mut settings).0
    })
}
