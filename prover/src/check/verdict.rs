use crate::advice::Advice;
use crate::prove::Method;
use crate::reference::Fault;
use crate::rules::Rule;
use crate::spec::{Instance, Spec, Subject};

pub struct Kernel {
    pub spec: Spec,
    pub checks: Vec<Check>,
    /// Empty until [`advise`](crate::advice::advise) fills it in.
    pub advice: Advice,
}

/// One rule, judged on one subject.
pub struct Check {
    pub rule: &'static Rule,
    pub subject: Subject,
    pub verdict: Verdict,
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Proved(Method),
    Refuted(Box<Counterexample>),
    /// With the reason.
    Unknown(String),
    Waived(&'static str),
}

/// A fault that the reference engine has seen happen.
#[derive(Clone, Debug)]
pub struct Counterexample {
    pub instance: Instance,
    pub fault: Fault,
    /// False if an earlier step might fail too.
    pub earliest: bool,
    pub method: Method,
}

/// Verdicts from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Status {
    Waived,
    Proved,
    Unknown,
    Refuted,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Status::Waived => "waived",
            Status::Proved => "proved",
            Status::Unknown => "unknown",
            Status::Refuted => "refuted",
        }
    }
}

impl Verdict {
    /// How the reason starts when the fault is gridproof's own.
    pub const INTERNAL_ERROR: &str = "internal error";

    pub fn status(&self) -> Status {
        match self {
            Verdict::Proved(_) => Status::Proved,
            Verdict::Refuted(_) => Status::Refuted,
            Verdict::Unknown(_) => Status::Unknown,
            Verdict::Waived(_) => Status::Waived,
        }
    }

    pub fn counterexample(&self) -> Option<&Counterexample> {
        match self {
            Verdict::Refuted(counterexample) => Some(counterexample),
            _ => None,
        }
    }

    pub fn is_internal_error(&self) -> bool {
        matches!(self, Verdict::Unknown(reason) if reason.starts_with(Self::INTERNAL_ERROR))
    }
}

impl Kernel {
    /// The worst verdict of any check.
    pub fn status(&self) -> Status {
        self.checks.iter().map(|check| check.verdict.status()).fold(Status::Proved, Status::max)
    }
}
