//! One module for each subcommand. Its `run` returns an error only for bad usage.

pub mod check;
pub mod completions;
pub mod explain;
pub mod fuzz;
pub mod run;
pub mod trace;
