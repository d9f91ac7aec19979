//! Proves or refutes Pallas kernel specs over the whole grid.
//!
//! Data flows one way: text, [`spec`], [`rules`], obligations in [`prove`], verdicts confirmed by the
//! [`mod@reference`] engine in [`check`], then [`advice`]. `docs/architecture.md` has the tour.
//!
//! This crate is the inside of the `gridproof` command and Python package. Their interfaces are stable;
//! its Rust items are not.

pub mod advice;
pub mod check;
pub mod flow;
mod logic;
mod meter;
pub mod prove;
pub mod rules;

use gridproof_model::deep;
pub use gridproof_model::{Cancel, spec};
pub use gridproof_reference as reference;
pub use meter::Meter;
