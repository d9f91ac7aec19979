//! Runs every rule that applies to a spec, and gathers the verdicts.

mod admit;
mod budget;
mod contents;
mod decide;
mod execution;
mod fit;
mod inexact;
mod order;
mod program;
mod remedies;
mod rounds;
mod stray_reads;
mod verdict;
mod visits;

pub use admit::{admit, smallest_instance};
pub use budget::{Multiple, Progress};
pub use decide::{Engine, confirm, decide, settle, shows_fault, walk};
pub use execution::{Checked, Executed, refute, refute_on};
pub use fit::promise;
pub use program::{check_flattened, check_input, check_program, flatten, prove_order, results};
pub use remedies::{Advice, Condition, Failing, Fix, Patch, Repair};
pub use verdict::{Check, Counterexample, Kernel, PartOf, Reason, Status, Verdict};
pub use visits::{Mark, Visit, first_steps, visits};

use self::rounds::Job;
use crate::prove::{Method, smt};
use crate::reference::Fault;
use crate::rules::{self, Applies, Rule};
pub use crate::spec::read as load;
use crate::spec::{self, Label, Note, NoteKind, RuleId, Spec, Subject, Waiver};
use crate::{Cancel, Meter};

/// The checks leave this share of the work to what comes after them.
const SHARE_FOR_ADVICE: u64 = 8;

#[derive(Clone, Default)]
pub struct Options {
    pub engine: Engine,
    /// Adds `injective` and `block-divides`.
    pub strict: bool,
    pub allow: Vec<&'static Rule>,
    /// If not empty, no other rule is checked.
    pub only: Vec<&'static Rule>,
    pub require: Require,
    pub effort: Effort,
    pub budget: Multiple,
    /// The budget that is being drawn on. If it is endless, each kernel that is checked gets its own.
    pub meter: Meter,
    pub progress: Progress,
    pub cancel: Cancel,
}

/// The rules whose undecided checks are ordinary unknown ones.
#[derive(Clone, Default)]
pub struct Require {
    all: bool,
    rules: Vec<&'static Rule>,
}

impl Require {
    /// Each word is `all`, the id of a rule or the name of a family.
    pub fn parse<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let mut require = Require::default();
        for word in words {
            match word {
                "all" => require.all = true,
                _ => require
                    .rules
                    .extend(rules::select(word, &["all"]).map_err(|why| format!("cannot require the {why}"))?),
            }
        }
        Ok(require)
    }

    fn covers(&self, rule: &Rule) -> bool {
        self.all || self.rules.iter().any(|other| other.id == rule.id)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effort {
    /// As much as the kernel's budget allows.
    #[default]
    Full,
    /// A small budget and no tidying of counterexamples, for callers that ask many questions.
    Quick,
    /// A fraction of that, for the fuzzer: a few hard queries would otherwise take most of its time.
    Minimal,
}

impl Effort {
    /// The longest walk that is worth making, in steps.
    fn walk(self) -> u64 {
        if self == Effort::Full { 1 << 27 } else { 1 << 16 }
    }
}

impl Options {
    /// For `only`. A family leaves out the rules that `strict` adds, unless it is set.
    pub fn selecting(mut self, selected: impl IntoIterator<Item = Vec<&'static Rule>>) -> Self {
        for rules in selected {
            let is_wanted = |rule: &&&Rule| {
                self.strict || rules.len() == 1 || !matches!(rule.id, RuleId::Injective | RuleId::BlockDivides)
            };
            let wanted: Vec<&'static Rule> = rules.iter().filter(is_wanted).copied().collect();
            self.only.extend(wanted);
        }
        self
    }

    fn includes(&self, rule: RuleId) -> bool {
        self.only.is_empty() || self.only.iter().any(|own| own.id == rule)
    }

    /// Who has waived `rule` for what has this label.
    fn waiver(&self, label: &Label, rule: RuleId) -> Option<Waiver> {
        let by_caller = self.allow.iter().any(|own| own.id == rule);
        label.allows(rule).then_some(Waiver::BySpec).or(by_caller.then_some(Waiver::ByCaller))
    }

    pub(crate) fn solver(&self) -> smt::Strategy<'_> {
        let tidy = self.effort == Effort::Full;
        let query_divisor = if self.effort == Effort::Minimal { 10 } else { 1 };
        let budget =
            if tidy { self.budget.of(64_000_000).max(64_000_000) } else { 2_000_000 / u64::from(query_divisor) };
        let (meter, cancel) = (&self.meter, &self.cancel);
        smt::Strategy {
            rough: false,
            encoding: None,
            budget,
            meter,
            query_divisor,
            attempts: usize::MAX,
            earliest: true,
            tidy,
            cancel,
        }
    }
}

/// Decides every check, in parallel. Sizes that make no sense and contradictory assumptions are errors.
pub fn check(spec: Spec, options: &Options) -> spec::Result<Kernel> {
    let options = &options.for_one_kernel();
    let doubt = admit_within_budget(&spec, options)?;
    let mut kernel = check_admitted(vec![(spec, doubt)], options).remove(0);
    kernel.spare_work = options.meter.left();
    Ok(kernel)
}

fn admit_within_budget(spec: &Spec, options: &Options) -> spec::Result<Option<Reason>> {
    let meter = Meter::new(options.meter.left() / 2);
    let doubt = smt::with_shared_solver(|| admit(spec, &options.on(&meter)));
    options.meter.spend(meter.spent());
    Ok(doubt?.map(|reason| if meter.fell_short() { reason.for_want_of_work(options.budget) } else { reason }))
}

/// One kernel for each spec, on one budget. With a spec comes the reason, if any, that a proof about it says nothing.
fn check_admitted(specs: Vec<(Spec, Option<Reason>)>, options: &Options) -> Vec<Kernel> {
    let plans: Vec<Vec<Planned>> = specs.iter().map(|(spec, _)| plan(spec, options)).collect();
    let jobs = specs.iter().zip(&plans).flat_map(|((spec, _), plan)| {
        let judged = plan.iter().filter(|it| it.waived.is_none() && !matches!(it.subject, Subject::Note(_)));
        judged.map(|it| Job::new(spec, it.rule, it.subject))
    });
    let left = options.meter.left();
    let mut verdicts = rounds::decide_all(jobs.collect(), left - left / SHARE_FOR_ADVICE, options).into_iter();
    let kernels = specs.into_iter().zip(plans).map(|((spec, doubt), plan)| {
        let checks = plan.into_iter().map(|Planned { rule, subject, waived }| {
            let verdict = match (waived, subject) {
                (Some(reason), _) => Verdict::Waived(reason),
                (_, Subject::Note(n)) => noted(&spec, &spec.notes[n], options),
                _ => match (verdicts.next().expect("each job has a verdict"), &doubt) {
                    (Verdict::Proved(_), Some(doubt)) => Verdict::Unknown(doubt.clone()),
                    (verdict, _) => verdict,
                },
            };
            Check { rule, subject, verdict }
        });
        let mut checks: Vec<Check> = checks.collect();
        fit::refine(&spec, &mut checks, options);
        set_undecided_apart(spec, checks, options)
    });
    kernels.collect()
}

fn set_undecided_apart(spec: Spec, checks: Vec<Check>, options: &Options) -> Kernel {
    let is_optional = |check: &Check| {
        let is_noted_so = matches!(check.subject, Subject::Note(n) if spec.notes[n].kind == NoteKind::Optional);
        is_noted_so || (fit::is_new(&spec, check) && !check.verdict.is_internal_error())
    };
    let (undecided, checks) = checks.into_iter().partition(|check| {
        check.verdict.status() == Status::Unknown && is_optional(check) && !options.require.covers(check.rule)
    });
    Kernel { undecided, ..Kernel::new(spec, checks) }
}

fn noted(spec: &Spec, note: &Note, options: &Options) -> Verdict {
    match (note.kind == NoteKind::Rejected).then(|| smallest_instance(spec, options)) {
        Some(Ok(Ok(instance))) => {
            let fault = Fault {
                message: note.text.clone(),
                span: note.label.span,
                label: "JAX refuses this".into(),
                ..Fault::default()
            };
            Verdict::Refuted(Box::new(Counterexample {
                instance,
                fault,
                earliest: true,
                method: Method::Jax,
                executed: None,
            }))
        }
        _ => Verdict::Unknown(reason_of(note)),
    }
}

pub fn reason_of(note: &Note) -> Reason {
    if note.kind == NoteKind::Internal { Reason::internal(&note.text) } else { note.text.as_str().into() }
}

pub struct Planned {
    pub rule: &'static Rule,
    pub subject: Subject,
    pub waived: Option<Waiver>,
}

/// The checks that a spec calls for, in the order of the report.
pub fn plan(spec: &Spec, options: &Options) -> Vec<Planned> {
    let mut planned = Vec::new();
    for subject in spec.subjects() {
        if let Subject::Note(n) = subject
            && spec.notes[n].kind == NoteKind::Internal
        {
            // An internal error stands for all the checks that it prevented, so `only` and `allow` must not hide it.
            planned.push(Planned { rule: rules::get(spec.notes[n].rule), subject, waived: None });
            continue;
        }
        // So does the note on a kernel that was not read at all.
        let is_all = matches!(subject, Subject::Note(_)) && spec.operands.is_empty() && spec.sites.is_empty();
        for &rule in rules::ALL.iter().filter(|rule| is_all || options.includes(rule.id)) {
            let applies = match subject {
                Subject::Note(n) if spec.notes[n].rule == rule.id => Applies::Yes,
                Subject::Note(_) => Applies::No,
                _ => (rule.applies)(spec, subject),
            };
            let waived = match applies {
                Applies::No => continue,
                Applies::IfStrict if !options.strict && options.only.is_empty() => continue,
                Applies::Waived(reason) => Some(reason),
                _ if spec.label(subject).allows(rule.id) => Some(Waiver::BySpec),
                _ => options.waiver(&spec.label, rule.id),
            };
            planned.push(Planned { rule, subject, waived });
        }
    }
    planned
}
