//! Files with which to check gridproof's answers by other means: replays for JAX, and obligations for a solver.

mod files;
mod replay;

pub use files::{File, Folder, PageFile, stems};
use itertools::Itertools;

use crate::{MARK, printable};
use gridproof::check::{self, Check, Kernel, Options, Status};
use gridproof::rules;
use gridproof::spec::{RuleId, Spec, Subject};

/// A script for each refuted check. `stem` starts each file's name.
pub fn replays<'a>(kernel: &'a Kernel, stem: &str) -> impl Iterator<Item = File> + 'a {
    named(kernel, stem)
        .filter(|(check, _)| !is_a_note(check) || check.verdict.executed().is_some())
        .filter_map(|(check, name)| Some(File { name: name + ".py", text: replay::script(kernel, check)? }))
}

/// An SMT-LIB script for each check that is not waived, and for each induction step that the checks rest on.
pub fn obligations<'a>(kernel: &'a Kernel, stem: &str, options: &Options) -> impl Iterator<Item = File> + use<'a> {
    let spec = &kernel.spec;
    // Unless the assumptions can be met and the sizes are valid, `unsat` would prove nothing.
    let decided = kernel.checks.iter().all(|check| check.verdict.status() != Status::Unknown);
    let meaningful = decided || matches!(check::admit(spec, options), Ok(None));
    let wanted = named(kernel, stem)
        .filter(move |(check, _)| meaningful && !is_a_note(check) && check.verdict.status() != Status::Waived);
    let checks = wanted.map(move |(check, name)| {
        let about = format!("{} of `{}` in {}", check.rule.id, spec.label(check.subject).name, spec.name);
        let header = format!(
            "; {MARK}.\n; Check: {}\n; Verdict: {}\n; `unsat` means that the check is proved, and a model is a counterexample.\n",
            printable(&about),
            check.verdict.status().name(),
        );
        File { name: name + ".smt2", text: header + &check.rule.smtlib(spec, check.subject) }
    });
    checks.chain(induction_steps(kernel.induction.as_ref().filter(|_| meaningful), stem.to_owned()))
}

fn induction_steps(claims: Option<&Spec>, stem: String) -> impl Iterator<Item = File> {
    claims.into_iter().flat_map(|spec| (0..spec.sites.len()).map(move |at| (spec, at))).map(move |(spec, at)| {
        let header = format!(
            "; {MARK}.\n; Check: step {} of {}\n; Verdict: proved\n; `unsat` means that facts about state, which the \
             other scripts assume, still hold after it is set.\n",
            at + 1,
            printable(&spec.name),
        );
        let script = rules::get(RuleId::RefBounds).smtlib(spec, Subject::Site(at));
        File { name: format!("{stem}.induction.{}.smt2", at + 1), text: header + &script }
    })
}

/// What extraction only noted has no obligation, and nothing to replay unless a run refuted it.
fn is_a_note(check: &Check) -> bool {
    matches!(check.subject, Subject::Note(_))
}

/// Each check, with a name that no other has.
fn named<'a>(kernel: &'a Kernel, stem: &str) -> impl Iterator<Item = (&'a Check, String)> + use<'a> {
    let subjects = kernel.spec.subjects().collect_vec();
    let names = stems(subjects.iter().map(|&subject| kernel.spec.label(subject).name.as_str()));
    let stem = stem.to_owned();
    kernel.checks.iter().filter_map(move |check| {
        Some((check, format!("{stem}.{}.{}", names[subjects.binary_search(&check.subject).ok()?], check.rule.id)))
    })
}
