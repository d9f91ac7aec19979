//! The evidence for the prover: generated specs and programs, the oracles that judge its answers, and campaigns of both.
//!
//! `docs/fuzzing.md` says how to run it, and `docs/trust.md` what it has shown.

pub mod campaign;
mod case;
mod dice;
mod document;
pub mod generate;
pub mod hunt;
mod inexact;
pub mod oracle;
pub mod programs;
mod round_trip;
mod sample;
pub mod shrink;

pub use case::Case;
pub use dice::{Dice, seeded_bytes};
pub use round_trip::survives_bytes;
