//! Verdicts, as people and programs read them.

pub mod explain;
pub mod json;
mod snippet;
pub mod text;
pub mod trace;

pub use snippet::Style;
