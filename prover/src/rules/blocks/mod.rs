//! Which block of an operand each step touches.

pub mod block_bounds;
pub mod block_divides;
pub mod coverage;
pub mod injective;
pub mod parallel_race;
pub mod revisit;
pub mod window_overlap;
