//! Judges the six rules about order, on the [`Trace`] of one instance.

mod finding;
mod region;
mod trace;

pub use finding::{Event, EventKind, Finding};
pub use region::Region;
pub use trace::*;
