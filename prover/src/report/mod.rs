//! Verdicts, as people and programs read them.

mod advice;
pub mod explain;
mod extent;
pub mod html;
pub mod json;
mod map;
pub mod sarif;
pub mod schema;
mod snippet;
pub mod summary;
pub mod text;
pub mod trace;
mod window;

pub use snippet::{Style, printable};
