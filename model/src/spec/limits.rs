//! What a spec may not exceed. `docs/spec-format.md` lists these for users.

pub const FILE_BYTES: usize = 64 << 20;
pub const EXPRESSION_BYTES: usize = 64 << 10;
pub const EXPRESSION_DEPTH: usize = 256;
pub const RANK: usize = 32;
pub const BLOCK_DEPTH: usize = 100;
pub const LOOPS: usize = 64;
/// Leaves room to multiply any exact value by an int32 inside an `i128`.
pub const EXACT_BITS: i32 = 90;
/// The newest spec format that this release reads.
pub const FORMAT: i128 = 2;
pub const CLUSTER_BITS: u32 = 62;
pub const COMPUTED_ENTRIES: i128 = 1 << 20;
/// `sum()` over a constant stretch of at most this many entries is written out.
pub const WRITTEN_SUMMANDS: i128 = 256;
/// A known table of this many entries is attached to the specs that gridproof writes for itself.
pub const LONG_TABLE: usize = 4096;
/// The entries of `buffers`. Finding the fullest moment takes time with the square of their number.
pub const BUFFERS: usize = 4096;
