//! Guesses what is true of state. Nothing here is trusted: `certify` proves each guess or drops it.

mod bounds;
mod forms;

pub use bounds::bounds;
pub use forms::{Form, cycles, evident_form, may_close};
