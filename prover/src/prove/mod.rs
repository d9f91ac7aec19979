//! Turns a spec into obligations over all steps, parameters and tables, and decides them.

mod computed;
mod facts;
mod invert;
mod obligation;
mod parts;
pub mod shortcuts;
pub mod smt;
pub mod smtlib;
pub mod symbolic;

pub use obligation::{Domain, Obligation, Segment};
pub use symbolic::Symbolic;

use crate::spec::{Instance, Point};

/// How a check was decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    /// JAX raised an error while the kernel was being extracted.
    Jax,
    Intervals,
    Inequalities,
    Peeling,
    Counting,
    Frontier,
    Walk,
    /// A run of the whole program.
    Execution,
    /// By following a program's values back to their stores.
    Flow,
    SmtInt,
    SmtBitVector,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Method::Jax => "jax",
            Method::Intervals => "intervals",
            Method::Inequalities => "inequalities",
            Method::Peeling => "peeling",
            Method::Counting => "counting",
            Method::Frontier => "frontier",
            Method::Walk => "walk",
            Method::Execution => "execution",
            Method::Flow => "flow",
            Method::SmtInt => "smt-int",
            Method::SmtBitVector => "smt-bv",
        }
    }
}

/// The prover's answer. A candidate is not a finding until the reference engine confirms it.
pub enum Answer {
    Proved(Method),
    Candidate(Box<Candidate>),
    Unknown(String),
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub instance: Instance,
    pub points: Vec<Point>,
    /// For coverage, the block that nothing writes.
    pub block: Option<Vec<i128>>,
    /// False if the budget ran out while looking for an earlier step.
    pub earliest: bool,
    pub method: Method,
}
