//! No false alarms from values that the spec describes only loosely.
//!
//! A counterexample that involves an inexact table or an unknown value stands only if the fault shows at
//! the same points whatever those are. If some choice avoids it, the check is run again with that choice,
//! since a fault elsewhere may be unavoidable.

use super::decide::decide_as_written;
use super::{Counterexample, Options, Verdict};
use crate::prove::{Answer, Symbolic, smt};
use crate::rules::Rule;
use crate::spec::{Spec, Subject};

const ROUNDS: usize = 4;

pub fn settle(
    spec: &Spec,
    rule: &Rule,
    subject: Subject,
    mut found: Box<Counterexample>,
    options: &Options,
) -> Verdict {
    let sites: Vec<usize> = found.fault.points.iter().filter_map(|point| point.site).collect();
    let mut involved = sites.iter().map(|&n| Subject::Site(n)).chain([subject]);
    let before_any_step = found.fault.points.is_empty() && found.fault.block.is_none() && subject != Subject::Grid;
    let Some(doubt) = involved.find_map(|subject| spec.doubt(subject)).filter(|_| !before_any_step) else {
        return Verdict::Refuted(found);
    };
    let settings = smt::Settings { tidy: false, ..options.solver() };
    for _ in 0..if sites.is_empty() { ROUNDS } else { 0 } {
        let mut loose = spec.pinned(&found.instance, subject, None);
        loose
            .tables
            .iter_mut()
            .zip(&spec.tables)
            .filter(|(table, _)| table.inexact.is_some())
            .for_each(|(table, original)| table.values.clone_from(&original.values));
        let mut symbolic = Symbolic::new(&loose);
        let obligation = (rule.obligation)(&mut symbolic, subject);
        let (points, block) = (&found.fault.points, found.fault.block.as_deref().unwrap_or_default());
        let avoided = match smt::escape(&mut symbolic, &obligation, points, block, settings) {
            Answer::Proved(_) => return Verdict::Refuted(found),
            Answer::Candidate(avoided) => avoided,
            Answer::Unknown(_) => break,
        };
        match decide_as_written(&spec.pinned(&avoided.instance, subject, avoided.points.last()), rule, subject, options)
        {
            Verdict::Refuted(next) => found = next,
            _ => break,
        }
    }
    Verdict::Unknown(doubt.into())
}
