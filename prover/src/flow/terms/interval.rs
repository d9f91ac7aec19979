//! What each operation gives, if all that is known of its operands is a least and a greatest value.

use num_integer::Integer;

use crate::spec::graph::{Binary, Unary};

/// Both ends are included, and are int32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub low: i64,
    pub high: i64,
}

impl Interval {
    pub const ANY: Interval = Interval { low: i32::MIN as i64, high: i32::MAX as i64 };
    pub const FLAG: Interval = Interval { low: 0, high: 1 };

    /// A value that may leave int32 wraps, and can then be anything.
    pub fn new(low: impl Into<i128>, high: impl Into<i128>) -> Self {
        match (i32::try_from(low.into()), i32::try_from(high.into())) {
            (Ok(low), Ok(high)) => Interval { low: low.into(), high: high.max(low).into() },
            _ => Interval::ANY,
        }
    }

    pub fn point(value: impl Into<i128> + Copy) -> Self {
        Interval::new(value, value)
    }

    pub fn single(self) -> Option<i64> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn is_within(self, other: Interval) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    pub fn hull(self, other: Interval) -> Self {
        Interval { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    /// `None` if they have no value in common.
    pub fn meet(self, other: Interval) -> Option<Self> {
        self.between(other.low, other.high)
    }

    pub fn between(self, low: i64, high: i64) -> Option<Self> {
        let (low, high) = (self.low.max(low), self.high.min(high));
        (low <= high).then_some(Interval { low, high })
    }

    /// Only an end can be taken away.
    pub fn without(self, other: Interval) -> Option<Self> {
        let is_taken = |end| i64::from(other.single() == Some(end));
        self.between(self.low + is_taken(self.low), self.high - is_taken(self.high))
    }

    fn decided(holds: bool, fails: bool) -> Self {
        Interval { low: holds.into(), high: (!fails).into() }
    }

    /// For an operation that moves one way with each operand while the other stands still.
    fn corners(self, other: Interval, apply: impl Fn(i64, i64) -> i64) -> Self {
        let all = [self.low, self.high].map(|a| [other.low, other.high].map(|b| apply(a, b)));
        let (low, high) = all.as_flattened().iter().fold((i64::MAX, i64::MIN), |(a, b), &n| (a.min(n), b.max(n)));
        Interval::new(low, high)
    }

    pub fn unary(self, op: Unary) -> Self {
        let Interval { low, high } = self;
        match op {
            Unary::Neg => Interval::new(-high, -low),
            Unary::Invert => Interval::new(!high, !low),
            Unary::Abs => Interval::new(low.max(-high).max(0), high.max(-low)),
            Unary::Cast { bits, signed } => {
                let least = if signed { -(1i64 << (bits - 1)) } else { 0 };
                let all = Interval::new(least, least + (1 << bits) - 1);
                if self.is_within(all) { self } else { all }
            }
        }
    }

    pub fn binary(self, op: Binary, b: Interval) -> Self {
        use Binary::*;
        let a = self;
        let is_undefined = (op.divides() && b.low <= 0) || (op.shifts() && (b.low < 0 || b.high > 31));
        match op {
            _ if is_undefined => Interval::ANY,
            UnsignedDiv | UnsignedRem | LogicalShr if a.low < 0 => Interval::ANY,
            Add => a.corners(b, |x, y| x + y),
            Sub => a.corners(b, |x, y| x - y),
            Mul => a.corners(b, |x, y| x * y),
            FloorDiv => a.corners(b, |x, y| Integer::div_floor(&x, &y)),
            TruncDiv | UnsignedDiv => a.corners(b, |x, y| x / y),
            FloorMod | TruncRem | UnsignedRem if a.low >= 0 && a.high < b.low => a,
            FloorMod if a.low < 0 => Interval::new(0, b.high - 1),
            FloorMod | TruncRem | UnsignedRem => Interval::new(a.low.clamp(1 - b.high, 0), a.high.clamp(0, b.high - 1)),
            Shl => a.corners(b, |x, y| x << y),
            Shr | LogicalShr => a.corners(b, |x, y| x >> y),
            Min => a.corners(b, i64::min),
            Max => a.corners(b, i64::max),
            And | Or if a.hull(b).is_within(Interval::FLAG) => a.binary(if op == And { Min } else { Max }, b),
            And => {
                let most = [a, b].into_iter().filter(|each| each.low >= 0).map(|each| each.high).min();
                most.map_or(Interval::ANY, |most| Interval::new(0, most))
            }
            Or | Xor if a.low < 0 || b.low < 0 => Interval::ANY,
            Or | Xor => Interval::new(0, (a.high.max(b.high) as u64 + 1).next_power_of_two() - 1),
            Lt => Interval::decided(a.high < b.low, a.low >= b.high),
            Le => Interval::decided(a.high <= b.low, a.low > b.high),
            Eq => Interval::decided(a.without(b).is_none(), a.meet(b).is_none()),
            Ne => Interval::decided(a.meet(b).is_none(), a.without(b).is_none()),
            MultipleOf => a,
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::{Itertools, iproduct};

    use super::super::build::{fold, fold_unary};
    use super::*;

    #[test]
    fn every_result_is_in_its_interval() {
        use Binary::*;
        let ends = [i32::MIN, i32::MIN + 1, -129, -3, -1, 0, 1, 2, 4, 7, 31, 32, 256, i32::MAX];
        let spans = ends.iter().enumerate().flat_map(|(at, _)| (at..ends.len()).map(move |last| at..=last));
        let spans =
            spans.map(|span| (Interval::new(ends[*span.start()], ends[*span.end()]), &ends[span])).collect_vec();
        let arithmetic = [Add, Sub, Mul, FloorDiv, FloorMod, TruncDiv, TruncRem, UnsignedDiv, UnsignedRem, Min, Max];
        let others = [And, Or, Xor, Shl, Shr, LogicalShr, Lt, Le, Eq, Ne];
        for (op, &(a, xs), &(b, ys)) in iproduct!(arithmetic.into_iter().chain(others), &spans, &spans) {
            let (all, mut results) = (a.binary(op, b), iproduct!(xs, ys).filter_map(|(&x, &y)| fold(op, x, y)));
            assert!(results.all(|result| Interval::point(result).is_within(all)), "{op:?} of {a:?} and {b:?}");
        }
        let casts = iproduct!([8, 16, 32], [true, false]).map(|(bits, signed)| Unary::Cast { bits, signed });
        for (op, &(a, xs)) in iproduct!(casts.chain([Unary::Neg, Unary::Invert, Unary::Abs]), &spans) {
            assert!(xs.iter().all(|&x| Interval::point(fold_unary(op, x)).is_within(a.unary(op))), "{op:?} of {a:?}");
        }
    }
}
