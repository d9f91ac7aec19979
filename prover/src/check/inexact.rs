//! Keeps inexact values, for which the spec allows more than the kernel can produce, from raising false alarms.
//!
//! A counterexample that involves one stands only if the fault shows at the same points for every choice of the
//! inexact values, since the real values are then among those that fail. If some choice avoids the fault, the check
//! is run again with that choice: a fault elsewhere may be unavoidable. After a few rounds, the check is unknown.

use super::decide::decide_as_written;
use super::{Counterexample, Options, Reason, Verdict};
use crate::prove::{Answer, Symbolic, smt};
use crate::rules::Rule;
use crate::spec::graph::TableId;
use crate::spec::{RuleId, Spec, Subject};

const ROUNDS: usize = 4;

pub fn settle(
    spec: &Spec,
    rule: &Rule,
    subject: Subject,
    mut found: Box<Counterexample>,
    options: &Options,
) -> Verdict {
    let stores: Vec<usize> = found.fault.points.iter().filter_map(|point| point.site).collect();
    let doubt = match stores[..] {
        // A senseless size is an error in the spec as written, and breaks no rule.
        _ if rule.id == RuleId::Sizes => None,
        [] => spec.doubt(subject),
        _ => stores.iter().find_map(|&n| spec.doubt_of_indices(Subject::Site(n))),
    };
    let Some(doubt) = doubt else { return Verdict::Refuted(found) };
    let strategy = smt::Strategy { tidy: false, ..options.solver() };
    // Two stores may meet at another element for each choice, which no single query can rule out. And a table that is
    // computed from an inexact one is known too little for that to be proved.
    let is_loose = |table: TableId| spec.tables[table.0].computed.is_some() && spec.is_inexact(table);
    let is_hopeless = !stores.is_empty() || spec.tables_in(spec.exprs(subject)).any(is_loose);
    for _ in 0..if is_hopeless { 0 } else { ROUNDS } {
        let pinned = spec.pinned_where_exact(&found.instance);
        let mut symbolic = Symbolic::new(&pinned);
        let obligation = (rule.obligation)(&mut symbolic, subject);
        let (points, block) = (&found.fault.points, found.fault.block.as_deref().unwrap_or_default());
        let avoided = match smt::escape(&mut symbolic, &obligation, points, block, strategy) {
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
    Verdict::Unknown(Reason { suspect: Some(found.instance.into()), ..doubt.into() })
}
