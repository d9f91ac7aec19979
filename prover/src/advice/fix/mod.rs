//! Searches for edits after which the whole spec is proved.
//!
//! Each fault suggests a few of the usual repairs. One is kept if it removes that fault and adds none on the
//! instances known to be hard, and the search goes on with the faults that are left. The prover has the last
//! word, and its counterexamples join those instances.
//!
//! A program's spec lacks its order and its state. So there the whole `program` is checked again with the edits, and
//! its `body` has repairs of its own.

mod blocks;
mod body;
mod grid;
mod index;
mod program;
mod sites;

use itertools::Itertools;

use super::draft::{Draft, Edit};
use super::glance;
use crate::check::{self, Check, Fix, Kernel, Options, Patch, Repair, Status};
use crate::reference::{Fault, World};
use crate::rules::Rule;
use crate::spec::{Instance, RuleId, Setting, Spec, Subject};

/// A glance at one check costs one unit, and so does reading this much of a spec.
const BYTES_PER_UNIT: usize = 512;
const UNITS: usize = 6000;
const PROOFS: usize = 4;

/// A repair that is not proved yet, with the edits that make it.
#[derive(Clone)]
pub struct Proposal {
    repair: Repair,
    edits: Vec<Edit>,
}

impl Proposal {
    fn new(action: String, change: Option<&'static str>, edits: Vec<Edit>) -> Self {
        Proposal { repair: Repair { action, change, at: None }, edits }
    }
}

#[derive(Clone)]
struct Finding {
    rule: &'static Rule,
    subject: Subject,
    instance: Instance,
    fault: Fault,
}

/// What a repair is worked out from.
struct Scene<'a> {
    draft: &'a Draft<'a>,
    world: &'a World<'a>,
    subject: Subject,
    fault: &'a Fault,
}

type Idea = fn(&Scene) -> Option<Vec<Proposal>>;

/// The repairs worth trying, with those that keep the kernel's meaning first.
fn ideas(rule: RuleId, subject: Subject) -> &'static [Idea] {
    use {blocks::*, grid::*, sites::*};
    match (rule, subject) {
        (RuleId::Revisit, _) => {
            &[move_innermost, flatten, correct_stride, swap_results, resize, drop_special_case, clamp_blocks]
        }
        // Steps that share a block along a whole axis are a reduction, which a block for each would break.
        (RuleId::Injective, _) => &[correct_stride],
        (RuleId::ParallelRace, Subject::Operand(_)) => {
            &[mark_arbitrary, flatten, correct_stride, multiply, drop_special_case]
        }
        (RuleId::ParallelPrefix, _) => &[parallel_first, mark_arbitrary],
        (RuleId::WindowOverlap, _) => &[multiply],
        (RuleId::BlockBounds, _) => &[
            drop_multiplication,
            swap_results,
            swap_sizes,
            resize,
            correct_stride,
            wrap_blocks,
            clamp_blocks,
            drop_special_case,
        ],
        (RuleId::Coverage, _) => &[
            round_up,
            swap_results,
            swap_sizes,
            drop_multiplication,
            multiply,
            resize,
            flatten,
            correct_stride,
            drop_special_case,
        ],
        (RuleId::RefBounds, _) => &[clamp_table_read, count_from_the_end, wrap_index],
        (RuleId::BarrierBounds, _) => &[count_from_the_end, wrap_index],
        (RuleId::BarrierStride, _) => &[loop_over_barriers],
        (RuleId::Partition | RuleId::Multicast, _) => &[pad_slice],
        (RuleId::PartitionShape, _) => &[fit_buffer],
        (RuleId::PartitionShares, _) => &[drop_block_offset],
        _ => &[],
    }
}

pub fn find(kernel: &Kernel, settings: &[Setting], options: &Options) -> Option<Fix> {
    let (spec, again) = (&kernel.spec, program::Again::new(kernel, settings, options));
    let is_open = |check: &&Check| check.verdict.status() > Status::Proved && !check.rule.id.needs_a_program();
    let open = kernel.checks.iter().filter(is_open).collect_vec();
    // No edit can prove a part that was never analysed, or mend a carry, which the spec does not have.
    (!open.iter().any(|it| matches!(it.subject, Subject::Note(_)) || it.verdict.executed().is_some())).then_some(())?;
    let findings = findings(open.into_iter());
    if let Some(again) = &again
        && findings.iter().any(|each| matches!(each.subject, Subject::Site(_)))
    {
        return body::find(again, &findings);
    }
    findings.iter().all(|each| !ideas(each.rule.id, each.subject).is_empty()).then_some(())?;
    let known = findings.clone();
    let mut search = Search { original: spec, again, settings, options, known, units: UNITS, proofs: PROOFS };
    search.repair(spec, &findings, &[])
}

fn findings<'a>(checks: impl Iterator<Item = &'a Check>) -> Vec<Finding> {
    let finding = |&Check { rule, subject, ref verdict }| {
        let found = verdict.counterexample()?;
        Some(Finding { rule, subject, instance: found.instance.clone(), fault: found.fault.clone() })
    };
    checks.filter_map(finding).collect()
}

impl Finding {
    fn is_about(&self, rule: &Rule, subject: Subject) -> bool {
        (self.rule.id, self.subject) == (rule.id, subject)
    }
}

struct Search<'a> {
    original: &'a Spec,
    again: Option<program::Again<'a>>,
    settings: &'a [Setting],
    options: &'a Options,
    /// Every counterexample that the prover has given.
    known: Vec<Finding>,
    units: usize,
    proofs: usize,
}

impl Search<'_> {
    /// `None` once the budget is gone.
    fn spend(&mut self, units: usize) -> Option<()> {
        self.units = self.units.saturating_sub(units);
        (self.units > 0 && self.proofs > 0 && !self.options.cancel.requested()).then_some(())
    }

    fn repair(&mut self, spec: &Spec, open: &[Finding], done: &[Proposal]) -> Option<Fix> {
        let (target, reading) = (open.first()?, 1 + spec.source.text.len() / BYTES_PER_UNIT);
        self.spend(reading)?;
        let (draft, world) = (&Draft::new(spec)?, &World::new(spec, &target.instance));
        let scene = Scene { draft, world, subject: target.subject, fault: &target.fault };
        let repairs = ideas(target.rule.id, target.subject).iter().flat_map(|idea| idea(&scene).unwrap_or_default());
        let mut partial = Vec::new();
        for mut repair in repairs.filter(|repair| !repair.edits.is_empty()) {
            repair.repair.at = spec.label(target.subject).origin.clone().or_else(|| spec.label.origin.clone());
            self.spend(reading)?;
            let Some(repaired) = draft.apply(&repair.edits, self.settings) else { continue };
            let Some(mut left) = self.faults(&repaired, open) else { continue };
            let repairs = [done, &[repair]].concat();
            if left.is_empty() {
                self.proofs -= 1;
                let Ok(kernel) = check::check(repaired.clone(), self.options) else { continue };
                if kernel.status() == Status::Proved {
                    match self.conclude(&repaired, repairs) {
                        None => continue,
                        fix => return fix,
                    }
                }
                left = findings(kernel.checks.iter());
                self.known.extend(left.clone());
            }
            if left.iter().all(|fault| open[1..].iter().any(|old| old.is_about(fault.rule, fault.subject))) {
                partial.push((repaired, left, repairs));
            }
        }
        partial.sort_by_key(|(_, left, _)| left.len());
        partial.iter().find_map(|(repaired, left, repairs)| self.repair(repaired, left, repairs))
    }

    fn conclude(&self, repaired: &Spec, proposals: Vec<Proposal>) -> Option<Fix> {
        let (old, repairs) = (&self.original.source, proposals.into_iter().map(|proposal| proposal.repair).collect());
        let outline = self.again.as_ref().map_or(Some(Default::default()), |again| again.with_launch_of(repaired))?;
        // Under its own name, a program would be patched with lines that it does not have.
        let path = old.path.clone() + if old.derived { ".flattened" } else { "" };
        let patch = Patch { path, before: old.text.clone(), after: repaired.source.text.clone() };
        Some(Fix {
            repairs,
            patches: Some(patch).filter(|_| !self.original.is_from_python()).into_iter().collect(),
            outline,
        })
    }

    /// The faults that a glance still finds. `None` if one of them is the first of `open`, or is new.
    fn faults(&mut self, spec: &Spec, open: &[Finding]) -> Option<Vec<Finding>> {
        let mut planned = check::plan(spec, self.options);
        planned.retain(|check| check.waived.is_none());
        planned.sort_by_key(|check| !open[0].is_about(check.rule, check.subject));
        let (known, mut left) = (self.known.clone(), Vec::<Finding>::new());
        for instance in known.iter().map(|each| &each.instance).dedup() {
            let world = World::new(spec, instance);
            let here = || known.iter().filter(|each| each.instance == *instance);
            glance::has_valid_sizes(spec, &world).then_some(())?;
            for &check::Planned { rule, subject, .. } in &planned {
                self.spend(1)?;
                let seen = here().find(|each| each.is_about(rule, subject)).map(|each| &each.fault);
                if !left.iter().any(|each| each.is_about(rule, subject))
                    && let Ok(Some(fault)) = glance::fault(&world, rule, subject, seen)
                {
                    open[1..].iter().any(|old| old.is_about(rule, subject)).then_some(())?;
                    left.push(Finding { rule, subject, instance: instance.clone(), fault });
                }
            }
            // Code that no longer runs is proved, but not fixed.
            let before = World::new(self.original, instance);
            let silenced =
                |subject| glance::runs(&world, subject) == Ok(false) && glance::runs(&before, subject) != Ok(false);
            (!here().any(|each| silenced(each.subject))).then_some(())?;
        }
        Some(left)
    }
}

impl Scene<'_> {
    fn name(&self) -> &str {
        &self.draft.spec.label(self.subject).name
    }
}
