//! One growing set of assertions, put to each encoding in turn until one answers.
//!
//! Integers suit products and quotients, and bit-vectors suit bitwise operations. Nonlinear integer
//! queries depend on the seed, so they get several. Every model is checked by evaluating the terms.

use super::z3::{Encoding, Outcome, Session};
use super::{Strategy, lemmas};
use crate::logic::{FALSE, Node, TRUE, Term, Terms, Valuation};
use crate::prove::Method;

/// Each attempt's encoding and its limit for one query. Its position is its seed. The last four need a raised budget.
const ATTEMPTS: [(Encoding, u32); 11] = [
    (Encoding::Int, 300_000),
    (Encoding::BitVector, 1_500_000),
    (Encoding::Int, 1_000_000),
    (Encoding::Int, 1_000_000),
    (Encoding::Int, 2_000_000),
    (Encoding::BitVector, 10_000_000),
    (Encoding::Int, 6_000_000),
    (Encoding::Int, 40_000_000),
    (Encoding::BitVector, 60_000_000),
    (Encoding::Int, 400_000_000),
    (Encoding::BitVector, 600_000_000),
];
const LEAST_LIMIT: u32 = 20_000;
/// Spelling out a bitwise operation in integers pays only for an operand this narrow.
const NARROW_BITS: u32 = 10;
/// In terms. Bit-vectors get nowhere with a larger formula, and take long about it, unless it is about bits.
const MOST_FOR_VECTORS: usize = 300;

/// The budget ran out.
pub struct Undecided;

pub type Model = Valuation<'static>;

pub struct Portfolio {
    assertions: Vec<Term>,
    /// Each attempt's session, and how many assertions it has been given.
    sessions: [Option<(Session, usize)>; ATTEMPTS.len()],
    /// The attempt that answered last, which goes first.
    favourite: usize,
    spelt_out: bool,
}

impl Portfolio {
    pub fn new(t: &mut Terms, formula: Term) -> Self {
        let assertions = vec![formula, lemmas::bit_laws(t, formula)];
        Portfolio { assertions, sessions: Default::default(), favourite: 0, spelt_out: false }
    }

    fn suits_vectors(&self, t: &Terms) -> bool {
        let cone = t.cone(self.assertions.iter().copied());
        cone.len() <= MOST_FOR_VECTORS || cone.iter().any(|&term| matches!(t.node(term), Node::Bit(..)))
    }

    pub fn assert(&mut self, formula: Term) {
        self.assertions.push(formula);
    }

    pub fn method(&self) -> Method {
        match ATTEMPTS[self.favourite].0 {
            _ if self.sessions.iter().all(Option::is_none) => Method::Intervals,
            Encoding::Int => Method::SmtInt,
            Encoding::BitVector => Method::SmtBitVector,
        }
    }

    /// A model of the assertions and `extra`, or `None` if there is provably none.
    pub fn solve(&mut self, t: &mut Terms, extra: Term, strategy: &mut Strategy) -> Result<Option<Model>, Undecided> {
        if extra == FALSE || self.assertions.contains(&FALSE) {
            return Ok(None);
        }
        if extra == TRUE && self.assertions.iter().all(|&assertion| assertion == TRUE) {
            return Ok(Some(Model::default()));
        }
        let (favourite, only) = (self.favourite, strategy.encoding);
        let order = std::iter::once(favourite).chain((0..ATTEMPTS.len()).filter(|&at| at != favourite));
        for at in order.take(strategy.attempts) {
            let encoding = ATTEMPTS[at].0;
            if only.map_or_else(|| encoding == Encoding::Int || self.suits_vectors(t), |only| only == encoding)
                && let Ok(answer) = self.attempt(at, t, extra, strategy)
            {
                self.favourite = at;
                return Ok(answer);
            }
        }
        Err(Undecided)
    }

    fn attempt(
        &mut self,
        at: usize,
        t: &mut Terms,
        extra: Term,
        strategy: &mut Strategy,
    ) -> Result<Option<Model>, Undecided> {
        let (encoding, usual) = (ATTEMPTS[at].0, ATTEMPTS[at].1 / strategy.query_divisor);
        // Most queries need a small part of the first attempt's limit, so it is made with whatever is left.
        let least = if at == 0 { usual.min(LEAST_LIMIT) } else { usual };
        if strategy.budget < usual.into() || !strategy.meter.affords(least.into()) || strategy.cancel.requested() {
            return Err(Undecided);
        }
        let limit = strategy.meter.left().min(usual.into()) as u32;
        let (session, given) = self.sessions[at].get_or_insert_with(|| (Session::new(encoding, at as u32), 0));
        for &assertion in self.assertions[*given..].iter().filter(|&&assertion| assertion != TRUE) {
            session.assert(t, assertion);
        }
        *given = self.assertions.len();
        let (outcome, spent) = session.check(t, extra, limit);
        strategy.budget = strategy.budget.saturating_sub(spent);
        // Each of Z3's units takes longer with bit-vectors.
        strategy.meter.spend(if encoding == Encoding::Int { spent } else { spent + spent / 2 });
        let mut model = match outcome {
            Outcome::Unsatisfiable => return Ok(None),
            Outcome::Satisfiable(leaves) => Model::new(leaves),
            Outcome::OutOfBudget => {
                (limit < usual).then(|| strategy.meter.fall_short());
                return Err(Undecided);
            }
        };
        if self.assertions.iter().chain([&extra]).all(|&formula| model.holds(t, formula)) {
            return Ok(Some(model));
        }
        // Only a bitwise operation left free can lead here.
        if self.spell_out_bits(t) { self.attempt(at, t, extra, strategy) } else { Err(Undecided) }
    }

    fn spell_out_bits(&mut self, t: &mut Terms) -> bool {
        let before = self.assertions.len();
        if !std::mem::replace(&mut self.spelt_out, true) {
            for term in t.cone([self.assertions[0]]) {
                if let Node::Bit(op, a, b) = *t.node(term)
                    && [a, b].iter().any(|&operand| {
                        t.constant(operand).is_some() || t.range(operand).magnitude_bits() <= NARROW_BITS
                    })
                {
                    let exact = t.bit_by_bit(op, a, b);
                    self.assertions.push(t.eq(term, exact));
                }
            }
        }
        self.assertions.len() > before
    }

    /// Makes `term` as small as the assertions allow, and pins it there. `model` follows along.
    pub fn minimise(
        &mut self,
        t: &mut Terms,
        term: Term,
        model: &mut Model,
        strategy: &mut Strategy,
    ) -> Result<(), Undecided> {
        let (mut low, mut result) = (t.range(term).low, Ok(()));
        // Most answers are the least possible value or the first one found, so those are tried first.
        let mut reach = [0, i128::MAX].into_iter().chain((0..).map(|doublings: u32| 1 << (2 * doublings).min(120)));
        while low < model.value(t, term) && result.is_ok() {
            let high = model.value(t, term);
            let probe = match reach.next() {
                Some(i128::MAX) | None => high - 1,
                Some(reach) => low + reach.min((high - low - 1) / 2),
            };
            let bound = t.int(probe);
            let bound = t.le(term, bound);
            match self.solve(t, bound, strategy) {
                Ok(Some(better)) => *model = better,
                Ok(None) => low = probe + 1,
                Err(undecided) => result = Err(undecided),
            }
        }
        let value = t.int(model.value(t, term));
        self.assertions.push(t.eq(term, value));
        result
    }
}
