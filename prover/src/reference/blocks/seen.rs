use rustc_hash::FxHashSet;

use super::Steps;
use crate::reference::Unfinished;
use crate::reference::eval::product;

/// 2**32 blocks are 512 MiB, of which only the pages that are touched take memory.
const MOST_BITS: i128 = 1 << 32;
/// More windows than this in a hash table would take gigabytes.
pub const MOST_HASHED: usize = 1 << 23;

/// A set of blocks: a bit for each one in the array, and a hash table for the rest.
pub struct Seen {
    counts: Vec<u64>,
    bits: Option<Vec<u64>>,
    others: FxHashSet<Box<[i32]>>,
}

impl Seen {
    pub fn new(steps: &Steps) -> Self {
        let counts: Vec<i128> = steps.layout.dims.iter().map(|dim| dim.count).collect();
        let blocks = product(&counts);
        let dense = (1..=MOST_BITS.min(steps.count().saturating_mul(4096))).contains(&blocks);
        let bits = dense.then(|| vec![0; (blocks as usize).div_ceil(64)]);
        Seen { counts: counts.iter().map(|&count| count as u64).collect(), bits, others: FxHashSet::default() }
    }

    #[inline]
    fn bit(&self, block: &[i32]) -> Option<usize> {
        self.bits.as_ref()?;
        let flat = block.iter().zip(&self.counts).try_fold(0, |flat: u64, (&index, &count)| {
            u64::try_from(index)
                .ok()
                .filter(|&index| index < count)
                .map(|index| flat.wrapping_mul(count).wrapping_add(index))
        });
        flat.map(|flat| flat as usize)
    }

    #[inline]
    pub fn contains(&self, block: &[i32]) -> bool {
        match (self.bit(block), &self.bits) {
            (Some(bit), Some(bits)) => bits[bit / 64] >> (bit % 64) & 1 == 1,
            _ => self.others.contains(block),
        }
    }

    /// Whether the block is new.
    #[inline]
    pub fn insert(&mut self, block: &[i32]) -> bool {
        match (self.bit(block), &mut self.bits) {
            (Some(bit), Some(bits)) => {
                let (word, mask) = (&mut bits[bit / 64], 1 << (bit % 64));
                std::mem::replace(word, *word | mask) & mask == 0
            }
            _ => self.others.insert(block.into()),
        }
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
