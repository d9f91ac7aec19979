//! Sums and multiples of terms. What holds of them holds in wrapping arithmetic too, whatever overflows.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Node, ONE, Term, Terms, ZERO};
use crate::spec::graph::Binary;

impl Terms {
    fn is_linear(&self, term: Term) -> bool {
        matches!(self[term], Node::Binary(Binary::Add | Binary::Sub | Binary::Mul, ..))
    }

    /// `(slope, rest)` with `root == slope * x + rest`. Any use of `x` that is not linear stays in `rest`.
    pub fn split(&mut self, root: Term, x: Term) -> (i32, Term) {
        let mut parts: FxHashMap<Term, (i32, Term)> = [(x, (1, ZERO))].into_iter().collect();
        for term in self.parts_where([root], |term| self.is_linear(term) && self.traits(term).has_variables) {
            let Node::Binary(op, a, b) = self[term] else { continue };
            let [(left_slope, left), (right_slope, right)] = [a, b].map(|it| *parts.get(&it).unwrap_or(&(0, it)));
            let slope = match (op, self.value(left), self.value(right)) {
                (Binary::Add, ..) => left_slope.wrapping_add(right_slope),
                (Binary::Sub, ..) => left_slope.wrapping_sub(right_slope),
                (_, Some(factor), _) if left_slope == 0 => right_slope.wrapping_mul(factor),
                (_, _, Some(factor)) if right_slope == 0 => left_slope.wrapping_mul(factor),
                _ => continue,
            };
            parts.insert(term, (slope, self.binary(op, left, right)));
        }
        *parts.get(&root).unwrap_or(&(0, root))
    }

    /// Whether the two are the same sum of multiples of the same terms. False means only that this does not show it.
    pub fn are_equal_sums(&self, a: Term, b: Term) -> bool {
        // Each term is newer than its operands, so taking the newest first meets each once.
        let mut pending = BTreeMap::from([(a, 1i32)]);
        let add = |pending: &mut BTreeMap<Term, i32>, term, times: i32| {
            let count = pending.entry(term).or_default();
            *count = count.wrapping_add(times);
        };
        add(&mut pending, b, -1);
        while let Some((term, times)) = pending.pop_last() {
            self.spend(1);
            match self[term] {
                _ if times == 0 || term == ZERO => {}
                Node::Binary(op @ (Binary::Add | Binary::Sub), x, y) => {
                    add(&mut pending, x, times);
                    add(&mut pending, y, if op == Binary::Add { times } else { times.wrapping_neg() });
                }
                Node::Binary(Binary::Mul, x, y) => match (self.value(x), self.value(y)) {
                    (Some(factor), _) => add(&mut pending, y, times.wrapping_mul(factor)),
                    (_, Some(factor)) => add(&mut pending, x, times.wrapping_mul(factor)),
                    _ => return false,
                },
                _ => match self.value(term).filter(|_| term != ONE) {
                    Some(value) => add(&mut pending, ONE, times.wrapping_mul(value)),
                    None => return false,
                },
            }
        }
        true
    }
}
