//! Sums, kept flat and sorted so that equal ones are the same term.

use super::{Node, Range, Term, Terms};

#[derive(Clone, Debug, Default)]
pub struct Linear {
    pub constant: i128,
    pub parts: Vec<(Term, i128)>,
}

impl Terms {
    pub fn linear(&self, term: Term) -> Linear {
        match self.node(term) {
            Node::Sum(constant, parts) => Linear { constant: *constant, parts: parts.to_vec() },
            _ => Linear { constant: 0, parts: vec![(term, 1)] },
        }
    }

    /// `constant` plus each term times its scale.
    pub fn combine(&mut self, mut constant: i128, terms: impl IntoIterator<Item = (Term, i128)>) -> Term {
        let mut parts = Vec::new();
        for (term, scale) in terms {
            match self.node(term) {
                Node::Sum(own, inner) => {
                    constant += own * scale;
                    parts.extend(inner.iter().map(|&(part, factor)| (part, factor * scale)));
                }
                _ => parts.push((term, scale)),
            }
        }
        parts.sort_unstable();
        parts.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
            next.0 == kept.0
        });
        parts.retain(|part| part.1 != 0);
        if let (0, &[(only, 1)]) = (constant, &parts[..]) {
            return only;
        }
        let range = parts.iter().fold(Range::point(constant), |total, &(part, scale)| {
            let own = self.range(part).corners(Range::point(scale), |a, b| a * b);
            Range { low: total.low + own.low, high: total.high + own.high }
        });
        self.intern(Node::Sum(constant, parts.into()), range)
    }

    pub fn add(&mut self, a: Term, b: Term) -> Term {
        self.combine(0, [(a, 1), (b, 1)])
    }

    pub fn sub(&mut self, a: Term, b: Term) -> Term {
        self.combine(0, [(a, 1), (b, -1)])
    }

    pub fn offset(&mut self, a: Term, by: i128) -> Term {
        self.combine(by, [(a, 1)])
    }

    pub fn scale(&mut self, a: Term, by: i128) -> Term {
        self.combine(0, [(a, by)])
    }
}
