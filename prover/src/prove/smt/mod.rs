//! Decides obligations with an SMT solver.
//!
//! `refine` states the spec's facts where a formula needs them, `search` finds the least model, `portfolio` tries the
//! encodings within one budget, and only `z3` knows the solver.

mod cases;
mod complete;
mod cover;
mod escape;
mod inquiry;
mod later;
mod lemmas;
mod lumps;
mod portfolio;
mod races;
mod refine;
mod search;
mod z3;

pub use self::escape::escape;
pub use self::inquiry::Inquiry;
pub use self::later::later;
pub use self::lemmas::{Read, reads};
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
    /// How many of the portfolio's attempts each query may make.
    pub attempts: usize,
    /// Whether to look for the earliest failing step. If not, any will do.
    pub earliest: bool,
    /// Whether to make more than the failing step small.
    pub tidy: bool,
    /// Whether a candidate will do whose tables meet the assumptions only around the entries that matter.
    pub rough: bool,
    pub cancel: &'a Cancel,
}

impl Strategy<'_> {
    /// Runs `work`, if `is_brief` with only a fraction of the solver's first attempt for each query.
    fn briefly<T>(&mut self, is_brief: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let usual = *self;
        if is_brief && self.encoding != Some(Encoding::BitVector) {
            (self.query_divisor, self.attempts) = (self.query_divisor.max(BRIEF), 1);
        }
        let result = work(self);
        *self = Strategy { budget: self.budget, ..usual };
        result
    }
}

const BRIEF: u32 = 5;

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
        let (t, facts) = (&mut symbolic.terms, &symbolic.facts);
        match cases::decide(t, facts, query, &mut strategy) {
            Some(Answer::Candidate(any)) if strategy.earliest || strategy.tidy => {
                match refine::find(t, facts, query, &mut strategy).0 {
                    Answer::Unknown(_) => Answer::Candidate(any),
                    least => least,
                }
            }
            Some(answer) => answer,
            None => refine::find(t, facts, query, &mut strategy).0,
        }
    })
}
