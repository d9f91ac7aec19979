/// The integers from `low` to `high`, both included. It is never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    pub low: i128,
    pub high: i128,
}

impl Range {
    pub const INT32: Range = Range { low: i32::MIN as i128, high: i32::MAX as i128 };
    pub const BOOLEAN: Range = Range { low: 0, high: 1 };

    /// If `high` is below `low`, the caller's own constraints must rule the value out.
    pub fn new(low: i128, high: i128) -> Range {
        Range { low, high: high.max(low) }
    }

    pub fn point(value: i128) -> Range {
        Range { low: value, high: value }
    }

    pub fn single(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn count(self) -> i128 {
        self.high - self.low + 1
    }

    pub fn within(self, outer: Range) -> bool {
        outer.low <= self.low && self.high <= outer.high
    }

    pub fn hull(self, other: Range) -> Range {
        Range { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn nearest(self, value: i128) -> i128 {
        value.clamp(self.low, self.high)
    }

    /// The range of a function that is monotonic in each argument.
    pub fn corners(self, other: Range, function: impl Fn(i128, i128) -> i128) -> Range {
        let edge = |a| Range::point(function(a, other.low)).hull(Range::point(function(a, other.high)));
        edge(self.low).hull(edge(self.high))
    }

    /// The least `k` for which the range lies in `-2**k..2**k`.
    pub fn magnitude_bits(self) -> u32 {
        let bits = |value: i128| 128 - (if value < 0 { !value } else { value }).leading_zeros();
        bits(self.low).max(bits(self.high))
    }
}
