use std::ops::RangeInclusive;

use arbitrary::Unstructured;
use rand_core::RngCore;
use rand_pcg::Pcg64;

/// Choices drawn from bytes. Once they run out, every choice is the first.
pub struct Dice<'a>(Unstructured<'a>);

/// The bytes for one case of a campaign, the same on every machine.
pub fn seeded_bytes(seed: u64, index: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    let mut source = Pcg64::new(u128::from(seed) << 64 | u128::from(index), u128::from(index));
    // The first outputs of neighbouring states are alike.
    (0..4).for_each(|_| _ = source.next_u64());
    source.fill_bytes(&mut bytes);
    bytes
}

impl<'a> Dice<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Dice(Unstructured::new(bytes))
    }

    /// An empty range gives its start.
    pub fn int(&mut self, range: RangeInclusive<i128>) -> i128 {
        let (start, end) = range.into_inner();
        self.0.int_in_range(start..=end.max(start)).unwrap_or(start)
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.int(0..=count as i128 - 1) as usize
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) + 1 == count
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for at in 0..items.len() {
            items.swap(at, at + self.below(items.len() - at));
        }
    }

    /// Often at or next to an end of the range, where faults live.
    pub fn edgy(&mut self, range: RangeInclusive<i128>) -> i128 {
        let (start, end) = (*range.start(), *range.end().max(range.start()));
        let value = match self.below(8) {
            0 => start,
            1 => end,
            2 => start + self.int(0..=4),
            3 => end - self.int(0..=4),
            4 => (1 << self.int(0..=31)) + self.int(-1..=1),
            5 => self.int(-2..=8),
            _ => self.int(range),
        };
        value.clamp(start, end)
    }
}
