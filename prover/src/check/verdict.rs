use std::fmt;
use std::sync::Arc;

use super::{Advice, Executed, Multiple};
use crate::prove::Method;
use crate::reference::Fault;
use crate::rules::Rule;
use crate::spec::program::{RefId, StatementId};
use crate::spec::{Instance, Origin, Program, RuleId, Spec, Subject, Waiver};

pub struct Kernel {
    pub spec: Spec,
    pub checks: Vec<Check>,
    /// Unknown checks that earlier releases did not make, and that the caller does not require. They change no verdict.
    pub undecided: Vec<Check>,
    /// For a program: the claims that its facts about state rest on, each as an access that is proved in bounds.
    pub induction: Option<Spec>,
    /// Empty until `advice::advise` fills it in.
    pub advice: Advice,
    /// What is left of its budget, for the advice.
    pub spare_work: u64,
    pub part_of: Option<PartOf>,
}

/// The program that a kernel's spec was flattened from.
pub struct PartOf {
    pub program: Arc<Program>,
    /// The statement that starts the kernel, if it is a pipeline.
    pub pipeline: Option<StatementId>,
    /// For each site, the statements that it stands for and the ref that each touches there.
    pub sites: Vec<Vec<(StatementId, Option<RefId>)>>,
    /// In any of the program's kernels.
    pub undecided: Vec<RuleId>,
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
    Unknown(Reason),
    Waived(Waiver),
}

/// Why a check is unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reason {
    pub text: String,
    /// The fault is gridproof's own.
    pub internal: bool,
    /// An instance with a fault that may not be real, since it rests on an inexact value.
    pub suspect: Option<Box<Instance>>,
}

impl Reason {
    pub fn internal(cause: &str) -> Self {
        let text = format!(
            "internal error: {cause}. This is a fault in gridproof {}, not in the kernel. Please report it as an issue \
             of the gridproof project, with this message and the kernel or its spec",
            env!("CARGO_PKG_VERSION")
        );
        Reason { text, internal: true, suspect: None }
    }

    /// The same reason, for a check that more work might have decided.
    pub(super) fn for_want_of_work(self, budget: Multiple) -> Self {
        let cause = if self.text.contains("budget") { "" } else { "the kernel's budget ran out, so " };
        if self.internal { self } else { Reason { text: format!("{self}; {cause}{}", budget.how_to_raise()), ..self } }
    }

    /// The same reason, as the cause of something else.
    pub fn behind(self, effect: &str) -> Self {
        if self.internal { self } else { format!("{effect}: {self}").into() }
    }
}

impl<T: Into<String>> From<T> for Reason {
    fn from(text: T) -> Self {
        Reason { text: text.into(), internal: false, suspect: None }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A fault that the reference engine has seen happen.
#[derive(Clone, Debug)]
pub struct Counterexample {
    pub instance: Instance,
    pub fault: Fault,
    /// False if an earlier step might fail too.
    pub earliest: bool,
    pub method: Method,
    /// Set if a run of the program found it. The kernel's spec then cannot replay it: `instance` may lack tables, and
    /// the fault's points have no loops.
    pub executed: Option<Box<Executed>>,
}

impl Counterexample {
    /// The parameters and tables to show, and the spec that declares them.
    pub fn inputs<'a>(&'a self, spec: &'a Spec) -> (&'a Spec, &'a Instance) {
        self.executed.as_ref().map_or((spec, &self.instance), |run| (&run.launch, &run.instance))
    }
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

    /// The counterexample, if the kernel's spec alone can replay it.
    pub fn replayable(&self) -> Option<&Counterexample> {
        self.counterexample().filter(|found| found.executed.is_none())
    }

    pub fn executed(&self) -> Option<&Executed> {
        self.counterexample()?.executed.as_deref()
    }

    /// Why it is unknown or waived.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Verdict::Unknown(reason) => Some(&reason.text),
            Verdict::Waived(waiver) => Some(waiver.text()),
            Verdict::Proved(_) | Verdict::Refuted(_) => None,
        }
    }

    pub fn is_internal_error(&self) -> bool {
        matches!(self, Verdict::Unknown(Reason { internal: true, .. }))
    }
}

impl Kernel {
    pub fn new(spec: Spec, checks: Vec<Check>) -> Self {
        Kernel {
            spec,
            checks,
            undecided: vec![],
            induction: None,
            advice: Advice::default(),
            spare_work: 0,
            part_of: None,
        }
    }

    /// The worst verdict of any check. One that is waived passes, as one that is proved does.
    pub fn status(&self) -> Status {
        self.standing().max(Status::Proved)
    }

    /// The same for a summary, where a kernel with every check waived is not called proved.
    pub fn standing(&self) -> Status {
        self.checks.iter().map(|check| check.verdict.status()).fold(Status::Waived, Status::max)
    }

    /// The line of Python to point at for a check.
    pub fn origin<'a>(&'a self, check: &'a Check) -> Option<&'a Origin> {
        let of_the_run = check.verdict.executed().and_then(|run| run.origin.as_ref());
        of_the_run.or(self.spec.label(check.subject).origin.as_ref()).or(self.spec.label.origin.as_ref())
    }

    pub fn has_internal_error(&self) -> bool {
        self.checks.iter().any(|check| check.verdict.is_internal_error())
    }

    pub fn undecided_rules(&self) -> impl Iterator<Item = &'static str> {
        self.undecided.iter().map(|check| check.rule.id.name())
    }
}
