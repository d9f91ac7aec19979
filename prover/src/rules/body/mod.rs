//! Indices and arithmetic, wherever they are computed.

pub mod arithmetic;
pub mod multiple_of;
pub mod no_store;
pub mod ref_bounds;
