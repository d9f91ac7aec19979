//! What Triton lowering refuses.

pub mod triton_features;
pub mod triton_grid;
pub mod triton_pow2;
