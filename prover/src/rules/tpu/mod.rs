//! What TPU lowering and its interpreter refuse.

pub mod grid_free;
pub mod parallel_prefix;
pub mod tpu_rank1;
pub mod tpu_tiling;
