//! Proves or refutes Pallas kernel specs over the whole grid.
//!
//! Data flows one way: text, [`spec`], [`rules`], obligations in [`prove`], verdicts confirmed by the
//! [`reference`] engine in [`check`], then [`advice`], [`report`] and [`export`].
//! `docs/architecture.md` has the tour.
//!
//! This crate is the inside of the `gridproof` command and Python package. Their interfaces are stable;
//! its Rust items are not.

pub mod advice;
mod cancel;
pub mod check;
pub mod export;
mod logic;
pub mod prove;
pub mod reference;
pub mod report;
pub mod rules;
pub mod spec;

pub use cancel::Cancel;

/// Runs one level of a recursion whose depth the user's input decides.
pub(crate) fn deep<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 4 << 20, level)
}
