//! What the rules about fit need beyond one obligation: their margins, and the step that best shows a bad offset.

use super::rounds::{self, Job};
use super::{Check, Effort, Options, Status, Verdict, decide};
use crate::reference::{Fault, World};
use crate::rules;
use crate::spec::{IndexKind, RuleId, Spec, Subject};

/// Whether the first release made no such check, so that it fails no caller by being unknown.
pub fn is_new(spec: &Spec, check: &Check) -> bool {
    check.rule.id.needs_a_device() || (check.rule.id == RuleId::TpuTiling && spec.pipeline)
}

/// Takes back each proof whose margin does not hold.
pub fn refine(spec: &Spec, checks: &mut [Check], options: &Options) {
    for check in checks.iter_mut().filter(|it| it.rule.id == RuleId::TpuAlignment) {
        show_a_misaligned_step(spec, check, options);
    }
    for check in checks.iter_mut().filter(|it| matches!(it.rule.id, RuleId::Vmem | RuleId::TpuSmem)) {
        spare_large_sizes(spec, check, options);
    }
    let proved = checks.iter_mut().filter(|check| check.verdict.status() == Status::Proved);
    let (checks, jobs): (Vec<&mut Check>, Vec<Job>) = proved
        .filter_map(|check| {
            rules::margin(spec, check.rule.id, check.subject).map(|it| (Job::new(spec, it, check.subject), check))
        })
        .map(|(job, check)| (check, job))
        .unzip();
    for (check, margin) in checks.into_iter().zip(rounds::decide_all(jobs, options.meter.left() / 2, options)) {
        match margin {
            Verdict::Refuted(found) => {
                let promise = promise(spec, check.subject, &found.fault, options).map(|it| format!("; {it}"));
                let reason = found.fault.message + &promise.unwrap_or_default();
                check.verdict = Verdict::Unknown(reason.into());
            }
            Verdict::Unknown(_) => check.verdict = margin,
            Verdict::Proved(_) | Verdict::Waived(_) => {}
        }
    }
}

/// Any buffer outgrows every chip if its size is symbolic. A caller who names no device has not asked where that starts.
fn spare_large_sizes(spec: &Spec, check: &mut Check, options: &Options) {
    if spec.is_extracted()
        && spec.fit.as_ref().is_some_and(|fit| fit.device.is_none())
        && let Verdict::Refuted(found) = &check.verdict
        && let Ok(Ok(smallest)) = super::smallest_instance(spec, options)
        && !super::shows_fault(&World::new(spec, &smallest), check.rule, check.subject, &found.fault.points)
    {
        let reason = format!("at large sizes {}; name a `device` to find the sizes that fit", found.fault.message);
        check.verdict = Verdict::Unknown(reason.into());
    }
}

/// An offset that the compiler cannot follow is refused at its first step, where it is often 0. A later one says more.
fn show_a_misaligned_step(spec: &Spec, check: &mut Check, options: &Options) {
    let (Subject::Site(n), Verdict::Refuted(_)) = (check.subject, &check.verdict) else { return };
    let mut by_value = spec.clone();
    by_value.sites[n].fit.placed.iter_mut().for_each(|placed| placed.visible.clear());
    if let Verdict::Refuted(found) = decide(&by_value, check.rule, check.subject, options)
        && super::shows_fault(&World::new(spec, &found.instance), check.rule, check.subject, &found.fault.points)
    {
        check.verdict = Verdict::Refuted(found);
    }
}

/// The `pl.multiple_of` that is proved of the offset at fault, if the compiler needs to be told of one.
pub fn promise(spec: &Spec, subject: Subject, fault: &Fault, options: &Options) -> Option<String> {
    let (Subject::Site(n), Some([needed, enough]), span) = (subject, fault.unseen, fault.span) else { return None };
    let (IndexKind::At(offset) | IndexKind::Ds { start: offset, .. }) =
        spec.sites[n].indices().find(|it| it.span == span)?.kind
    else {
        return None;
    };
    let (mut trial, quick) = (spec.clone(), Options { effort: Effort::Quick, ..options.clone() });
    let divisors = std::iter::successors(Some(needed), |&it| (it < enough).then_some(2 * it));
    let proved = divisors.take_while(|&divisor| {
        let promised = trial.graph.promise(offset, divisor);
        let index = trial.sites[n].indexers.iter_mut().flatten().find(|it| it.span == span);
        if let Some(IndexKind::At(start) | IndexKind::Ds { start, .. }) = index.map(|it| &mut it.kind) {
            *start = promised;
        }
        decide(&trial, rules::get(RuleId::MultipleOf), subject, &quick).status() == Status::Proved
    });
    proved.last().map(|divisor| {
        format!("the offset is proved to be a multiple of {divisor}, so wrap it in `pl.multiple_of(offset, {divisor})`")
    })
}
