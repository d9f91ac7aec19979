//! Proves inequalities by replacing one atom at a time with a bound on it.
//!
//! To show `p <= 0`, write `p = a * f + r` for its newest atom `a`. If `f` has a known sign, then `p` only
//! grows when `a` is replaced by a bound on the right side, so it is enough to show the result `<= 0`.
//! Bounds come from what is known at the point (`i < n`, guards, assumptions) and from what the atom is
//! (`d * (x // d) <= x`). A minimum, maximum or choice is split into its cases. The search ends when plain
//! ranges settle the goal, or when its fuel runs out.

use super::polynomial::Polynomial;
use crate::logic::{FALSE, Node, TRUE, Term, Terms, ZERO};
use crate::prove::facts::{Facts, conjuncts};
use crate::prove::{Domain, Symbolic};

/// Steps of search for each comparison.
const FUEL: u32 = 120;
const DEEPEST: u32 = 24;
/// Comparisons for each context, so that a huge formula is left to the solver.
const COMPARISONS: u32 = 400;

/// What is known at any one point of a domain.
pub struct Context<'a> {
    pub t: &'a mut Terms,
    pub facts: &'a Facts,
    known: Vec<Term>,
    /// The comparisons among `known`, each `<= 0`.
    limits: Vec<Polynomial>,
    fuel: u32,
    comparisons: u32,
    depth: u32,
}

/// `scale * atom` is at most `limit`, or at least `limit` where a lower bound was asked for.
struct Bound {
    scale: i128,
    limit: Polynomial,
}

impl<'a> Context<'a> {
    pub fn new(symbolic: &'a mut Symbolic, domain: &Domain) -> Self {
        let (t, facts) = (&mut symbolic.terms, &symbolic.facts);
        let mut context =
            Context { t, facts, known: vec![], limits: vec![], fuel: 0, comparisons: COMPARISONS, depth: 0 };
        facts.ground.iter().chain([&domain.inside]).for_each(|&fact| context.assume(fact));
        context
    }

    fn assume(&mut self, formula: Term) {
        for fact in conjuncts(self.t, formula) {
            self.known.push(fact);
            let (value, signs) = match *self.t.node(fact) {
                Node::AtMostZero(value) => (value, &[1][..]),
                Node::IsZero(value) => (value, &[1, -1][..]),
                // To rule out a value at one end of a range is to move that end.
                Node::Not(denied) if let Node::IsZero(value) = *self.t.node(denied) => match self.t.range(value) {
                    range if range.high == 0 => (self.t.offset(value, 1), &[1][..]),
                    range if range.low == 0 => (self.t.offset(value, -1), &[-1][..]),
                    _ => continue,
                },
                _ => continue,
            };
            self.limits.extend(signs.iter().filter_map(|&sign| Polynomial::of(self.t, value)?.scaled(sign)));
        }
    }

    fn supposing(&mut self, formulas: &[Term], attempt: impl FnOnce(&mut Self) -> bool) -> bool {
        let (known, limits) = (self.known.len(), self.limits.len());
        formulas.iter().for_each(|&formula| self.assume(formula));
        self.depth += 1;
        let proved = self.depth < DEEPEST && attempt(self);
        self.depth -= 1;
        self.known.truncate(known);
        self.limits.truncate(limits);
        proved
    }

    pub fn proves(&mut self, formula: Term) -> bool {
        if formula == TRUE || self.known.contains(&formula) || self.known.contains(&FALSE) {
            return true;
        }
        let Some(left) = self.comparisons.checked_sub(1) else { return false };
        self.comparisons = left;
        match self.t.node(formula).clone() {
            Node::And(parts) => parts.iter().all(|&part| self.proves(part)),
            Node::AtMostZero(value) => self.settles(value, 1, 0),
            Node::IsZero(value) => self.settles(value, 1, 0) && self.settles(value, -1, 0),
            Node::Not(inner) => match self.t.node(inner).clone() {
                Node::IsZero(value) => self.settles(value, -1, 1) || self.settles(value, 1, 1),
                // Not all of these hold if, given the others, one does not. A conclusion is usually the newest.
                Node::And(parts) => (0..parts.len()).rev().take(3).any(|at| {
                    let denial = self.t.not(parts[at]);
                    self.supposing(&[&parts[..at], &parts[at + 1..]].concat(), |context| context.proves(denial))
                }),
                _ => false,
            },
            _ => false,
        }
    }

    /// `0 <= value < size`.
    pub fn is_below(&mut self, value: Term, size: Term) -> bool {
        let claim = self.t.below(value, size);
        self.proves(claim)
    }

    /// `sign * value + slack <= 0`.
    fn settles(&mut self, value: Term, sign: i128, slack: i128) -> bool {
        self.fuel = FUEL;
        self.at_most_zero(Polynomial::of(self.t, value).and_then(|goal| goal.scaled(sign)?.offset(slack)))
    }

    fn at_most_zero(&mut self, goal: Option<Polynomial>) -> bool {
        let (Some(goal), Some(fuel)) = (goal, self.fuel.checked_sub(1)) else { return false };
        self.fuel = fuel;
        let range = goal.range(self.t);
        if range.is_some_and(|range| range.high <= 0) {
            return true;
        }
        let follows = |limit: &Polynomial| {
            goal.clone().plus(limit, -1).and_then(|gap| gap.range(self.t)).is_some_and(|gap| gap.high <= 0)
        };
        range.is_none_or(|range| range.low <= 0)
            && (self.limits.iter().any(follows)
                || self.supposing(&[], |context| context.eliminate(&goal) == Some(true)))
    }

    fn eliminate(&mut self, goal: &Polynomial) -> Option<bool> {
        let atom = goal.newest_atom()?;
        let (factor, rest) = goal.divide(atom)?;
        let upper = match factor.range(self.t)? {
            range if range.low >= 0 => true,
            range if range.high <= 0 => false,
            _ => return None,
        };
        // `scale * goal < scale` is enough, since the goal is an integer.
        let replaced = |Bound { scale, limit }| limit.times(&factor)?.plus(&rest, scale)?.offset(1 - scale);
        for bound in self.bounds(atom, upper) {
            if self.at_most_zero(replaced(bound)) {
                return Some(true);
            }
        }
        let as_case = |context: &mut Self, test: Term, value: Term| {
            let goal = Polynomial::of(context.t, value).and_then(|limit| replaced(Bound { scale: 1, limit }));
            context.supposing(&[test], |context| context.at_most_zero(goal))
        };
        let (test, yes, no) = match *self.t.node(atom) {
            Node::Min(a, b) => (self.t.le(a, b), a, b),
            Node::Max(a, b) => (self.t.le(b, a), a, b),
            Node::Ite(test, yes, no) => (test, yes, no),
            // A remainder that never comes into play, such as an int32 wrap that cannot happen.
            Node::Mod(value, divisor) => {
                let (low, high) = (Polynomial::of(self.t, value)?, Polynomial::of(self.t, divisor)?);
                let idle = self.at_most_zero(low.scaled(-1)) && self.at_most_zero(low.plus(&high, -1)?.offset(1));
                return Some(idle && as_case(self, TRUE, value));
            }
            // `x // d <= n` exactly when `x < (n + 1) * d`.
            Node::Div(value, divisor) if factor.as_constant() == Some(1) => {
                let next = rest.scaled(-1)?.offset(1)?.times(&Polynomial::of(self.t, divisor)?)?;
                return Some(self.at_most_zero(Polynomial::of(self.t, value)?.plus(&next, -1)?.offset(1)));
            }
            _ => return None,
        };
        let otherwise = self.t.not(test);
        Some(as_case(self, test, yes) && as_case(self, otherwise, no))
    }

    /// Upper or lower bounds on an atom in terms of older ones, the most promising first.
    fn bounds(&mut self, atom: Term, upper: bool) -> Vec<Bound> {
        let mut bounds = Vec::new();
        for limit in self.limits.iter().rev().filter(|limit| limit.newest_atom() == Some(atom)) {
            let solved = limit.divide(atom).and_then(|(factor, rest)| {
                let scale = factor.as_constant().filter(|&scale| (scale > 0) == upper)?;
                Some(Bound { scale: scale.abs(), limit: rest.scaled(-scale.signum())? })
            });
            bounds.extend(solved);
        }
        let plain: Vec<(i128, Term, i128)> = match *self.t.node(atom) {
            Node::Min(a, b) if upper => vec![(1, a, 0), (1, b, 0)],
            Node::Max(a, b) if !upper => vec![(1, a, 0), (1, b, 0)],
            Node::Mod(_, divisor) if upper => vec![(1, divisor, -1)],
            Node::Div(value, divisor) => {
                let exact = self.t.divides(divisor, value);
                let slack = |scale: i128| if upper || self.known.contains(&exact) { 0 } else { 1 - scale };
                self.t.constant(divisor).map(|scale| (scale, value, slack(scale))).into_iter().collect()
            }
            Node::Read(table, ..) if self.facts.tables[table.0].occupied == TRUE => {
                let table = &self.facts.tables[table.0];
                vec![(1, if upper { table.max } else { table.min }, 0)]
            }
            _ => vec![],
        };
        let range = self.t.range(atom);
        let plain = plain.into_iter().chain([(1, ZERO, if upper { range.high } else { range.low })]);
        bounds.extend(plain.filter_map(|(scale, term, offset)| {
            Some(Bound { scale, limit: Polynomial::of(self.t, term)?.offset(offset)? })
        }));
        bounds
    }
}
