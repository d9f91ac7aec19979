//! Indices and arithmetic, wherever they are computed.

pub mod arithmetic;
pub mod multiple_of;
pub mod ref_bounds;
