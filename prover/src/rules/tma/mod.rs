//! The limits of the Tensor Memory Accelerator, which makes Mosaic GPU's copies.

pub mod copy_space;
pub mod tma_box;
pub mod tma_bytes;
pub mod tma_contiguous;
pub mod tma_offset;
pub mod tma_rank;
pub mod tma_row;
pub mod tma_step;
pub mod tma_stride;
pub mod tma_swizzle;
pub mod tma_tile;
