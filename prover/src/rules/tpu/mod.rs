//! What TPU lowering and its interpreter refuse.

pub mod grid_free;
pub mod parallel_prefix;
pub mod tpu_access;
pub mod tpu_advanced;
pub mod tpu_any;
pub mod tpu_buffering;
pub mod tpu_dma;
pub mod tpu_element;
pub mod tpu_features;
pub mod tpu_rank0;
pub mod tpu_rank1;
pub mod tpu_space;
pub mod tpu_tiling;

use crate::spec::{MemorySpace, Operand, Spec, Target};

/// Whether `pallas_call`'s TPU lowering sees this spec's blocks.
fn is_lowered(spec: &Spec) -> bool {
    spec.target == Target::Tpu && !spec.pipeline
}

/// Whether that lowering moves this operand through buffers, block by block.
fn is_windowed(spec: &Spec, operand: &Operand) -> bool {
    is_lowered(spec)
        && !spec.grid.is_empty()
        && !matches!(operand.memory_space, MemorySpace::Any | MemorySpace::Semaphore)
}
