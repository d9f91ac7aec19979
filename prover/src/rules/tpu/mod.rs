//! What TPU lowering and its interpreter refuse.

pub mod grid_free;
pub mod parallel_prefix;
pub mod tpu_advanced;
pub mod tpu_any;
pub mod tpu_buffering;
pub mod tpu_element;
pub mod tpu_rank0;
pub mod tpu_rank1;
pub mod tpu_space;
pub mod tpu_tiling;

use crate::spec::{Spec, Target};

/// Whether `pallas_call`'s TPU lowering sees this spec's blocks.
fn is_lowered(spec: &Spec) -> bool {
    spec.target == Target::Tpu && !spec.pipeline
}
