//! What gridproof knows about a kernel, and how that is read and written.
//!
//! The prover and the reference engine share this crate and nothing else, so it decides nothing.

mod cancel;
pub mod spec;

pub use cancel::Cancel;

/// Runs one level of a recursion whose depth the user's input decides.
pub fn deep<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 4 << 20, level)
}
