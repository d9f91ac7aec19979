//! Rules about synchronisation. They need a program, and `check::order` decides them.

pub mod barrier_phase;
pub mod buffer_race;
pub mod deadlock;
pub mod device_bounds;
pub mod missing_fence;
pub mod unawaited;

use super::contents::{no_obligation, to_no_spec};
