//! Copies that the blocks of a cluster make together.

pub mod multicast;
pub mod partition;
pub mod partition_axis;
pub mod partition_pair;
pub mod partition_shape;
pub mod partition_shares;
