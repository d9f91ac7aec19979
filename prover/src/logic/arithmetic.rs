//! Products, quotients and choices.

use super::{FALSE, Linear, Node, ONE, Range, TRUE, Term, Terms, ZERO};
use crate::deep;

impl Terms {
    pub fn mul(&mut self, a: Term, b: Term) -> Term {
        for (a, b) in [(a, b), (b, a)] {
            if let Some(factor) = self.constant(a) {
                return self.scale(b, factor);
            }
        }
        for (a, b) in [(a, b), (b, a)] {
            match *self.node(a) {
                Node::Sum(0, ref parts) if parts.len() == 1 => {
                    let (inner, factor) = parts[0];
                    let product = self.mul(inner, b);
                    return self.scale(product, factor);
                }
                // A flag times a value is a choice, which stays linear.
                Node::Ite(test, yes, no) if self.constant(yes).is_some() && self.constant(no).is_some() => {
                    let (yes, no) = (self.mul(yes, b), self.mul(no, b));
                    return self.ite(test, yes, no);
                }
                _ => {}
            }
        }
        let range = self.range(a).corners(self.range(b), |a, b| a * b);
        self.integer(Node::Mul(a.min(b), a.max(b)), range)
    }

    /// `min(a * b, 2**62)`, for sizes whose product might not be representable.
    pub fn capped_mul(&mut self, a: Term, b: Term) -> Term {
        let cap = self.int(1 << 62);
        let (a, b) = (self.min(a, cap), self.min(b, cap));
        let product = self.mul(a, b);
        self.min(product, cap)
    }

    /// `a * b % modulus`, with small factors.
    pub fn mul_modulo(&mut self, a: Term, b: Term, modulus: i128) -> Term {
        let modulus = self.int(modulus);
        let (a, b) = (self.modulo(a, modulus), self.modulo(b, modulus));
        let product = self.mul(a, b);
        self.modulo(product, modulus)
    }

    /// `a // max(divisor, 1)`.
    pub fn div(&mut self, a: Term, divisor: Term) -> Term {
        let divisor = self.max(divisor, ONE);
        let (whole, rest) = self.split_multiples(a, divisor);
        let part = match (self.node(rest), self.constant(divisor)) {
            (&Node::Div(inner, first), Some(second))
                if self.constant(first).is_some_and(|first| first < 1 << 32 && second < 1 << 32) =>
            {
                let both = self.scale(first, second);
                deep(|| self.div(inner, both))
            }
            (&Node::Ite(test, yes, no), Some(by)) if [yes, no].iter().all(|&arm| self.is_multiple(arm, by)) => {
                let [yes, no] = [yes, no].map(|arm| self.split_multiples(arm, divisor).0);
                self.ite(test, yes, no)
            }
            _ => {
                self.integer(Node::Div(rest, divisor), self.range(rest).corners(self.range(divisor), i128::div_euclid))
            }
        };
        self.add(whole, part)
    }

    /// Whether it is plainly a multiple.
    fn is_multiple(&self, a: Term, of: i128) -> bool {
        let Linear { constant, parts } = self.linear(a);
        constant % of == 0 && parts.iter().all(|part| part.1 % of == 0)
    }

    /// `a % max(divisor, 1)`.
    pub fn modulo(&mut self, a: Term, divisor: Term) -> Term {
        let divisor = self.max(divisor, ONE);
        let rest = self.split_multiples(a, divisor).1;
        let (range, limit) = (self.range(rest), self.range(divisor));
        if let Some(quotient) = range.corners(limit, i128::div_euclid).single() {
            return self.combine(0, [(rest, 1), (divisor, -quotient)]);
        }
        if let Some(simpler) = limit.single().and_then(|modulus| self.congruent(rest, modulus)) {
            return deep(|| self.modulo(simpler, divisor));
        }
        let high = if range.low >= 0 { range.high.min(limit.high - 1) } else { limit.high - 1 };
        self.integer(Node::Mod(rest, divisor), Range::new(0, high))
    }

    /// `(whole, rest)` with `a == whole * divisor + rest`.
    fn split_multiples(&mut self, a: Term, divisor: Term) -> (Term, Term) {
        let Linear { constant, parts } = self.linear(a);
        let modulus = self.constant(divisor);
        let (mut whole, mut rest) = (Vec::new(), Vec::new());
        for (part, scale) in parts {
            match (modulus, self.node(part)) {
                (Some(modulus), _) if scale % modulus == 0 => whole.push((part, scale / modulus)),
                (None, _) if part == divisor => whole.push((ONE, scale)),
                (None, &Node::Mul(x, y)) if x == divisor || y == divisor => {
                    whole.push((if x == divisor { y } else { x }, scale))
                }
                _ => rest.push((part, scale)),
            }
        }
        let (quotient, remainder) = modulus.map_or((0, constant), |modulus| (constant / modulus, constant % modulus));
        (self.combine(quotient, whole), self.combine(remainder, rest))
    }

    /// A simpler term that is equal to `a` modulo `modulus`, if there is one.
    fn congruent(&mut self, a: Term, modulus: i128) -> Option<Term> {
        let Linear { constant, parts } = self.linear(a);
        let simpler: Vec<(Term, i128)> = parts
            .iter()
            .map(|&(part, scale)| match *self.node(part) {
                // Only whole wraps are dropped: an inner remainder by a small number keeps the range tight.
                Node::Mod(inner, by)
                    if self.constant(by).is_some_and(|by| by % modulus == 0 && by >= 1 << 32)
                        && scale.abs() < modulus =>
                {
                    (inner, scale)
                }
                _ => (part, scale % modulus),
            })
            .collect();
        if simpler != parts {
            return Some(self.combine(constant, simpler));
        }
        // They are all dropped if that leaves a constant, as in `x - x % 16`.
        let whole = |part: Term| match *self.node(part) {
            Node::Mod(inner, by) if self.constant(by).is_some_and(|by| by % modulus == 0) => inner,
            _ => part,
        };
        let wholes: Vec<(Term, i128)> = parts.iter().map(|&(part, scale)| (whole(part), scale)).collect();
        let wholes = (wholes != parts && parts.len() > 1).then(|| self.combine(0, wholes))?;
        let rest = self.linear(wholes);
        rest.parts.iter().all(|part| part.1 % modulus == 0).then(|| self.int(constant + rest.constant))
    }

    /// Keeps the low `bits`, read as a signed number. It is `a` itself if `a` cannot overflow.
    pub fn wrap(&mut self, a: Term, bits: u32) -> Term {
        let half = 1 << (bits - 1);
        if self.range(a).within(Range::new(-half, half - 1)) {
            return a;
        }
        let (shifted, modulus) = (self.offset(a, half), self.int(2 * half));
        let wrapped = self.modulo(shifted, modulus);
        self.offset(wrapped, -half)
    }

    pub fn ceil_div(&mut self, a: Term, divisor: Term) -> Term {
        let padded = self.combine(-1, [(a, 1), (divisor, 1)]);
        self.div(padded, divisor)
    }

    pub fn min(&mut self, a: Term, b: Term) -> Term {
        match self.ordered(a, b) {
            Some((smaller, _)) => smaller,
            None => self.integer(Node::Min(a, b), self.range(a).corners(self.range(b), i128::min)),
        }
    }

    pub fn max(&mut self, a: Term, b: Term) -> Term {
        match self.ordered(a, b) {
            Some((_, larger)) => larger,
            None => self.integer(Node::Max(a, b), self.range(a).corners(self.range(b), i128::max)),
        }
    }

    fn ordered(&mut self, a: Term, b: Term) -> Option<(Term, Term)> {
        let gap = self.sub(b, a);
        let Range { low, high } = self.range(gap);
        if low >= 0 { Some((a, b)) } else { (high <= 0).then_some((b, a)) }
    }

    pub fn clamp(&mut self, a: Term, low: Term, high: Term) -> Term {
        let capped = self.min(a, high);
        self.max(capped, low)
    }

    /// `value`, made fit to replace `var`.
    pub fn clamp_like(&mut self, value: Term, var: Term) -> Term {
        let Range { low, high } = self.range(var);
        let (low, high) = (self.int(low), self.int(high));
        self.clamp(value, low, high)
    }

    pub fn abs(&mut self, a: Term) -> Term {
        let negated = self.scale(a, -1);
        let larger = self.max(a, negated);
        self.max(larger, ZERO)
    }

    /// Chooses between two integers.
    pub fn ite(&mut self, test: Term, yes: Term, no: Term) -> Term {
        match (test, self.node(test)) {
            (TRUE, _) => return yes,
            (FALSE, _) => return no,
            _ if yes == no => return yes,
            (_, &Node::Not(inner)) => return self.ite(inner, no, yes),
            (_, &Node::AtMostZero(tested)) => {
                // A choice that compares its own arms is their minimum or maximum.
                for (difference, is_min) in [(self.sub(yes, no), true), (self.sub(no, yes), false)] {
                    let slack = self.sub(tested, difference);
                    if matches!(slack, ZERO | ONE) {
                        return if is_min { self.min(yes, no) } else { self.max(yes, no) };
                    }
                }
                let failed = self.combine(1, [(tested, -1)]);
                let (Some(then), Some(otherwise)) = (self.range_where(yes, tested), self.range_where(no, failed))
                else {
                    return self.integer(Node::Ite(test, yes, no), self.range(yes).hull(self.range(no)));
                };
                let [a, b] =
                    [(yes, then), (no, otherwise)].map(|(arm, own)| own.single().map_or(arm, |it| self.int(it)));
                return self.integer(Node::Ite(test, a, b), then.hull(otherwise));
            }
            _ => {}
        }
        self.integer(Node::Ite(test, yes, no), self.range(yes).hull(self.range(no)))
    }

    /// The range of `term` wherever `given <= 0`. `None` if that is nowhere.
    fn range_where(&mut self, term: Term, given: Term) -> Option<Range> {
        let Range { mut low, mut high } = self.range(term);
        let Linear { constant, parts } = self.linear(term);
        if let [(only, scale)] = parts[..]
            && let Node::Div(inner, by) = *self.node(only)
        {
            let quotient = self.range_where(inner, given)?.corners(self.range(by), i128::div_euclid);
            Range { low, high } = quotient.corners(Range::point(scale), |a, b| constant + a * b);
        } else if self.linear(given).parts.iter().any(|other| parts.iter().any(|own| own.0 == other.0)) {
            let [above, below] = [self.sub(term, given), self.add(term, given)];
            (low, high) = (low.max(self.range(below).low), high.min(self.range(above).high));
        }
        (low <= high).then_some(Range { low, high })
    }
}
