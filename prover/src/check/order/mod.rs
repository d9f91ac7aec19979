//! Decides the rules about order, with one check of each for a kernel. The executor proves a rule if its runs stand for
//! every instance, and the prover if it finds invariants. In what is left, the executor looks for a fault.

mod search;
mod space;

use self::search::{Outcome, Search};
use super::decide::guarded;
use super::execution::Executed;
use super::{Check, Kernel, Options, Reason, Status, Verdict, prove_order};
use crate::flow::Flattened;
use crate::reference::order::{Examiner, Excuses};
use crate::rules;
use crate::spec::program::{Memory, RefId};
use crate::spec::{Label, Note, NoteKind, Program, RuleId, Setting, Subject};

/// The subject of a check that is about no one ref.
const WHOLE: &str = "synchronisation";

/// Adds the checks to the first of `kernels`. Those that stay unknown are set apart, unless their rule is required.
pub fn decide(
    program: &Program,
    settings: &[Setting],
    flattened: &[Flattened],
    kernels: &mut [Kernel],
    options: &Options,
) {
    let is_wanted = |&rule: &RuleId| options.includes(rule) && Examiner::concerns(program, rule);
    let rules: Vec<RuleId> = RuleId::ORDER.into_iter().filter(is_wanted).collect();
    if rules.is_empty() {
        return;
    }
    let mut examiner = Examiner::new(program);
    examiner.excuses = excuses(program, options);
    examiner.unbounded = unbounded(flattened, kernels).filter(|&of| examiner.relies_on_bounds_of(of)).collect();
    // A note is a check of its own, and says that the program does not tell all.
    let note = |rule: RuleId| program.launch.notes.iter().find(|note| note.rule == rule);
    let first = |&rule: &RuleId| match options.waiver(&program.launch.label, rule) {
        Some(waiver) => (rule, Outcome::Settled(Verdict::Waived(waiver))),
        None => (rule, Outcome::Open(None)),
    };
    // The prover takes each index to be in bounds. One into data matters only to races.
    let relies_on = |rule: RuleId, of: RefId| rule == RuleId::BufferRace || !program[of].holds_data();
    let by_flow = || {
        let mut order = prove_order(program, settings, options).unwrap_or_default();
        order
            .proved
            .retain(|&rule| !examiner.doubts(rule) && !examiner.unbounded.iter().any(|&of| relies_on(rule, of)));
        order
    };
    let mut search = Search::new(program, &examiner, rules.iter().map(first).collect(), options);
    let failure = guarded(|| search.explore(&by_flow)).err();

    let (kernel, runs, unproved) = (&mut kernels[0], search.runs, search.doubt);
    for (rule, outcome) in search.outcomes {
        let mut label = Label { name: WHOLE.into(), origin: program.launch.label.origin.clone(), ..Label::default() };
        let verdict = match outcome {
            Outcome::Refuted(instance, finding) => {
                label.name = finding.of.map_or(label.name, |of| program[of].label.clone());
                Verdict::Refuted(Executed::of_order(program, &kernel.spec, instance, finding).into())
            }
            _ if note(rule).is_some() => continue,
            Outcome::Settled(verdict) => verdict,
            Outcome::Open(reason) => Verdict::Unknown(failure.clone().or(reason).unwrap_or_else(|| {
                let stray = examiner
                    .unbounded
                    .first()
                    .map(|&of| format!("`{}` is not proved to stay in bounds", program[of].label));
                let doubt = unproved.clone().or(flattened[0].doubt.clone()).or(stray);
                let doubt =
                    doubt.unwrap_or("it depends on tables or sizes that have too many values to run them all".into());
                Reason::from(format!("{doubt}; {runs} {} no fault", if runs == 1 { "run shows" } else { "runs show" }))
            })),
        };
        let text = verdict.reason().unwrap_or_default().to_owned();
        kernel.spec.notes.push(Note { label, rule, text, kind: NoteKind::Optional });
        let check = Check { rule: rules::get(rule), subject: Subject::Note(kernel.spec.notes.len() - 1), verdict };
        let is_apart = check.verdict.status() == Status::Unknown && !options.require.covers(check.rule);
        if is_apart { &mut kernel.undecided } else { &mut kernel.checks }.push(check);
    }
}

/// Whoever has waived an overlap under an older rule does not get it back as `buffer-race`.
fn excuses(program: &Program, options: &Options) -> Excuses {
    let waived = |rule: RuleId| {
        let is_waived = |&of: &RefId| program.operand_of(of).is_some_and(|blocked| blocked.operand.label.allows(rule));
        let for_all = options.waiver(&program.launch.label, rule).is_some();
        (0..program.refs.len())
            .map(RefId)
            .filter(|of| (for_all && program[*of].memory == Memory::Global) || is_waived(of))
            .collect()
    };
    Excuses { parallel_races: waived(RuleId::ParallelRace), revisits: waived(RuleId::Revisit) }
}

/// The refs of the sites whose bounds are not proved.
fn unbounded<'a>(flattened: &'a [Flattened], kernels: &'a [Kernel]) -> impl Iterator<Item = RefId> {
    kernels
        .iter()
        .zip(flattened)
        .flat_map(|(kernel, flattened)| {
            let is_open = |check: &&Check| {
                matches!(check.rule.id, RuleId::RefBounds | RuleId::BarrierBounds)
                    && check.verdict.status() > Status::Proved
            };
            kernel.checks.iter().chain(&kernel.undecided).filter(is_open).flat_map(|check| match check.subject {
                Subject::Site(site) => &flattened.sites[site][..],
                _ => &[],
            })
        })
        .filter_map(|site| site.1)
}
