use rustc_hash::FxHashSet;

use super::steps::{Batch, Steps};
use crate::Unfinished;
use crate::eval::product;

/// Marks a block that has no bit. So many bits are 512 MiB, of which only the touched pages take memory.
pub const NO_BIT: u32 = u32::MAX;
/// More windows than this in a hash table would take gigabytes.
pub const MOST_HASHED: usize = 1 << 23;

/// A set of blocks: a bit for each one in the array, and a hash table for the rest.
pub struct Seen {
    counts: Vec<u32>,
    words: Vec<u64>,
    others: FxHashSet<Box<[i32]>>,
}

impl Seen {
    pub fn new(steps: &Steps) -> Self {
        let counts: Vec<i128> = steps.layout.dims.iter().map(|dim| dim.count.min(1 << 31)).collect();
        let blocks = product(&counts);
        let dense = (1..=steps.count().saturating_mul(4096).min(NO_BIT.into())).contains(&blocks);
        let words = vec![0; if dense { (blocks as usize).div_ceil(64) } else { 0 }];
        Seen { counts: counts.iter().map(|&count| count as u32).collect(), words, others: FxHashSet::default() }
    }

    #[inline]
    fn bit(&self, block: &[i32]) -> u32 {
        block.iter().zip(&self.counts).fold(self.origin(), |bit, (&index, &count)| deeper(bit, index, count))
    }

    /// The bit of each row's block, a column at a time.
    pub fn bits(&self, batch: &Batch) -> Vec<u32> {
        let mut bits = vec![self.origin(); batch.length];
        for (column, &count) in batch.results.iter().zip(&self.counts) {
            bits.iter_mut().zip(*column).for_each(|(bit, &index)| *bit = deeper(*bit, index, count));
        }
        bits
    }

    fn origin(&self) -> u32 {
        if self.words.is_empty() { NO_BIT } else { 0 }
    }

    #[inline]
    pub fn contains(&self, block: &[i32]) -> bool {
        match self.bit(block) {
            NO_BIT => self.others.contains(block),
            bit => self.words[bit as usize / 64] >> (bit % 64) & 1 == 1,
        }
    }

    /// Whether the block is new.
    #[inline]
    pub fn insert(&mut self, block: &[i32]) -> bool {
        match self.bit(block) {
            NO_BIT => self.others.insert(block.into()),
            bit => self.insert_bit(bit),
        }
    }

    #[inline]
    pub fn insert_bit(&mut self, bit: u32) -> bool {
        let (word, mask) = (&mut self.words[bit as usize / 64], 1 << (bit % 64));
        std::mem::replace(word, *word | mask) & mask == 0
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.others.len() > MOST_HASHED
    }

    /// A walk that stopped because this set was full has no answer.
    pub fn unless_full<T>(&self, found: T) -> Result<T, Unfinished> {
        if self.is_full() { Err(Unfinished) } else { Ok(found) }
    }
}

/// Adds one dimension to a row-major number. A negative index reads as 2**31 or more, so it is outside too.
#[inline]
fn deeper(bit: u32, index: i32, count: u32) -> u32 {
    if bit == NO_BIT || index as u32 >= count { NO_BIT } else { bit.wrapping_mul(count).wrapping_add(index as u32) }
}
