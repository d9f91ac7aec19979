//! Mosaic GPU barrier arrays.

pub mod barrier_arrivals;
pub mod barrier_bounds;
pub mod barrier_count;
pub mod barrier_index;
pub mod barrier_single;
pub mod barrier_stride;
pub mod mma_barrier;
