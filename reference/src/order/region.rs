//! A regular set of bits of one allocation, whose elements are taken to lie in row-major order.

/// The bits `start + i * stride + ... + k`, with one `i` below `count` for each level, and `k` below `run`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    pub start: i128,
    /// `(count, stride)`, the longest stride first.
    pub levels: Vec<(i128, i128)>,
    pub run: i128,
}

/// A region, or one of the pieces of its first level.
#[derive(Clone, Copy)]
struct Part<'r> {
    start: i128,
    levels: &'r [(i128, i128)],
    run: i128,
}

/// The most pairs of pieces that one comparison looks at.
const MOST_PIECES: u64 = 1 << 12;

impl Region {
    /// Each axis is a count above 0, and a stride. The bits of one element are an axis too.
    pub fn new(mut start: i128, axes: impl IntoIterator<Item = (i128, i128)>) -> Self {
        let mut levels: Vec<_> = axes.into_iter().filter(|&(count, stride)| count > 1 && stride != 0).collect();
        for (count, stride) in levels.iter_mut().filter(|level| level.1 < 0) {
            start += (*count - 1) * *stride;
            *stride = -*stride;
        }
        levels.push((1, 1));
        levels.sort_unstable_by_key(|&(count, stride)| (stride, count));
        levels.dedup_by(|outer, inner| {
            let joins = outer.1 == inner.0 * inner.1;
            inner.0 *= if joins { outer.0 } else { 1 };
            joins
        });
        let run = levels.remove(0).0;
        levels.reverse();
        Region { start, levels, run }
    }

    /// One past its last bit.
    pub fn end(&self) -> i128 {
        self.part().end()
    }

    /// Whether they share a bit. `None` if that takes too long to tell.
    pub fn meets(&self, other: &Region) -> Option<bool> {
        self.part().meets(other.part(), &mut { MOST_PIECES })
    }

    fn part(&self) -> Part<'_> {
        Part { start: self.start, levels: &self.levels, run: self.run }
    }
}

impl Part<'_> {
    fn end(self) -> i128 {
        self.start + self.run + self.levels.iter().map(|(count, stride)| (count - 1) * stride).sum::<i128>()
    }

    fn stride(self) -> i128 {
        self.levels.first().map_or(0, |level| level.1)
    }

    fn piece(self, at: i128) -> Self {
        Part { start: self.start + at * self.stride(), levels: &self.levels[1..], ..self }
    }

    fn meets(self, other: Part, left: &mut u64) -> Option<bool> {
        *left = left.checked_sub(1)?;
        if self.end() <= other.start || other.end() <= self.start {
            return Some(false);
        } else if self.stride() < other.stride() {
            return other.meets(self, left);
        }
        let Some(&(count, stride)) = self.levels.first() else { return Some(true) };
        // With one stride, only the distance between two pieces matters.
        let (other, lowest) =
            if other.stride() == stride { (other.piece(0), 1 - other.levels[0].0) } else { (other, 0) };
        let first = (other.start - self.piece(0).end()).div_euclid(stride) + 1;
        let last = (other.end() - 1 - self.start).div_euclid(stride);
        for at in first.max(lowest)..=last.min(count - 1) {
            if self.piece(at).meets(other, left)? {
                return Some(true);
            }
        }
        Some(false)
    }
}

#[cfg(test)]
mod tests {
    use itertools::{Itertools, iproduct};

    use super::Region;

    #[test]
    fn regions_meet_exactly_when_they_share_a_bit() {
        let shapes = iproduct!([0, 1, 7, 13], [(1, 0), (2, 12), (3, 10), (2, -12)], [(1, 0), (2, 3), (3, 2)], [1, 2]);
        let regions = shapes.map(|(start, outer, inner, run)| {
            let bits = iproduct!(0..outer.0, 0..inner.0, 0..run).map(|(i, j, k)| start + i * outer.1 + j * inner.1 + k);
            (Region::new(start, [outer, inner, (run, 1)]), bits.collect_vec())
        });
        for ((a, own), (b, other)) in regions.collect_vec().iter().tuple_combinations() {
            assert_eq!(a.meets(b), Some(own.iter().any(|bit| other.contains(bit))), "{a:?} {b:?}");
        }
    }
}
