//! From text to a checked [`Spec`]: the one thing that the prover and the reference engine share.

pub mod devices;
pub mod document;
mod dtype;
mod error;
pub mod family;
pub mod graph;
pub mod limits;
mod lower;
mod model;
pub mod program;
mod read;
pub mod releases;
mod rule_id;
mod source;
pub mod syntax;
mod write;

pub use dtype::Dtype;
pub use error::{Error, ErrorKind, Result, closest};
pub use graph::{Expr, Graph};
pub use model::*;
pub use program::Program;
pub use read::{Input, Setting, read, read_any};
pub use releases::{Behaviour, Release};
pub use rule_id::RuleId;
pub use source::{Source, Span};
pub use write::{Keys, to_toml};
