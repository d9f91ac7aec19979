//! Programs (format 2) under test: a generator, and the oracle that holds the prover against the executor.

mod claims;
mod generate;
pub mod hunt;
pub mod oracle;
mod order;
mod runs;
pub mod trace;
mod twin;

pub use generate::{about, case, nth};
