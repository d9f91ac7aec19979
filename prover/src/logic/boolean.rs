//! Comparisons and connectives.

use num_integer::Integer;

use super::{FALSE, Linear, Node, ONE, Range, TRUE, Term, Terms, ZERO};

impl Terms {
    pub fn le(&mut self, a: Term, b: Term) -> Term {
        let difference = self.sub(a, b);
        self.compare(difference, false)
    }

    pub fn lt(&mut self, a: Term, b: Term) -> Term {
        let difference = self.combine(1, [(a, 1), (b, -1)]);
        self.compare(difference, false)
    }

    pub fn eq(&mut self, a: Term, b: Term) -> Term {
        let difference = self.sub(a, b);
        self.compare(difference, true)
    }

    pub fn ne(&mut self, a: Term, b: Term) -> Term {
        let equal = self.eq(a, b);
        self.not(equal)
    }

    /// `0 <= a < size`.
    pub fn below(&mut self, a: Term, size: Term) -> Term {
        let both = [self.le(ZERO, a), self.lt(a, size)];
        self.all(both)
    }

    pub fn divides(&mut self, divisor: Term, a: Term) -> Term {
        let remainder = self.modulo(a, divisor);
        self.eq(remainder, ZERO)
    }

    pub fn all_equal(&mut self, a: &[Term], b: &[Term]) -> Term {
        let pairs: Vec<Term> = a.iter().zip(b).map(|(&a, &b)| self.eq(a, b)).collect();
        self.all(pairs)
    }

    /// Whether `a` comes strictly before `b` in row-major order.
    pub fn precedes(&mut self, a: &[Term], b: &[Term]) -> Term {
        a.iter().zip(b).rev().fold(FALSE, |later, (&a, &b)| {
            let tie = [self.eq(a, b), later];
            let cases = [self.lt(a, b), self.all(tie)];
            self.any(cases)
        })
    }

    /// Compares `difference` with zero, for equality or else for at most.
    fn compare(&mut self, difference: Term, equality: bool) -> Term {
        let holds = |value: i128| if equality { value == 0 } else { value <= 0 };
        let Range { low, high } = self.range(difference);
        let folds = low == high || !self.keeps_comparisons;
        if folds && (low > 0 || (equality && high < 0)) {
            return FALSE;
        }
        if folds && holds(low) && holds(high) {
            return TRUE;
        }
        let Linear { constant, parts } = self.linear(difference);
        if let [(only, scale)] = parts[..]
            && let Node::Ite(test, yes, no) = *self.node(only)
            && let (Some(yes), Some(no)) = (self.constant(yes), self.constant(no))
        {
            return match (holds(constant + scale * yes), holds(constant + scale * no)) {
                (true, true) => TRUE,
                (true, false) => test,
                (false, true) => self.not(test),
                (false, false) => FALSE,
            };
        }
        let common = parts.iter().fold(0, |common: i128, part| common.gcd(&part.1));
        if equality && constant % common != 0 {
            return FALSE;
        }
        let common = if equality && parts[0].1 < 0 { -common } else { common };
        let reduced = self.combine(
            Integer::div_ceil(&constant, &common),
            parts.into_iter().map(|(part, scale)| (part, scale / common)),
        );
        self.intern(if equality { Node::IsZero(reduced) } else { Node::AtMostZero(reduced) }, Range::BOOLEAN)
    }

    pub fn not(&mut self, a: Term) -> Term {
        match *self.node(a) {
            Node::Not(inner) => inner,
            Node::AtMostZero(inner) => self.lt(ZERO, inner),
            _ => self.intern(Node::Not(a), Range::BOOLEAN),
        }
    }

    pub fn all(&mut self, terms: impl IntoIterator<Item = Term>) -> Term {
        let mut flat = Vec::new();
        for term in terms {
            match self.node(term) {
                _ if term == FALSE => return FALSE,
                Node::And(inner) => flat.extend(inner),
                _ => flat.push(term),
            }
        }
        flat.sort_unstable();
        flat.dedup();
        let contradicts =
            |term: &Term| matches!(self.node(*term), Node::Not(inner) if flat.binary_search(inner).is_ok());
        match flat[..] {
            _ if flat.iter().any(contradicts) => FALSE,
            [only] => only,
            _ => self.intern(Node::And(flat.into()), Range::BOOLEAN),
        }
    }

    pub fn any(&mut self, terms: impl IntoIterator<Item = Term>) -> Term {
        let negated: Vec<Term> = terms.into_iter().map(|term| self.not(term)).collect();
        let none = self.all(negated);
        self.not(none)
    }

    pub fn implies(&mut self, given: Term, then: Term) -> Term {
        let failure = [given, self.not(then)];
        let failure = self.all(failure);
        self.not(failure)
    }

    /// 1 where `test` holds, and 0 elsewhere.
    pub fn flag(&mut self, test: Term) -> Term {
        self.ite(test, ONE, ZERO)
    }
}
