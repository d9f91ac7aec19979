//! Verdicts, as people and programs read them.

mod advice;
pub mod devices;
mod events;
pub mod explain;
pub mod export;
mod extent;
pub mod html;
pub mod json;
mod map;
mod phrases;
pub mod sarif;
pub mod schema;
mod snippet;
pub mod summary;
pub mod text;
pub mod trace;
mod window;

pub use snippet::{Style, printable, printable_json};

/// On the first line of every file that gridproof writes, so that it never replaces anyone else's.
const MARK: &str = "Written by gridproof";
