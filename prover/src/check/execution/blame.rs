//! Which check a violation belongs to.

use rustc_hash::FxHashMap;

use super::{Checked, is_open};
use crate::check::{Check, Status};
use crate::reference::execute::{Cause, Violation};
use crate::spec::program::{Action, Blocked, RefId, StatementId};
use crate::spec::{Label, Program, RuleId, Subject};

/// A kernel, and one of its checks.
pub type Position = (usize, usize);

pub fn checks<'a>(kernels: &'a [Checked]) -> impl Iterator<Item = (Position, &'a Check)> {
    let each = kernels.iter().enumerate();
    each.flat_map(|(kernel, own)| own.checks.iter().enumerate().map(move |(at, check)| ((kernel, at), check)))
}

/// The checks of a statement, each with the ref that it is about. The launch's operands have no statement.
type Judged = Vec<(Option<RefId>, Position)>;

pub struct Blame<'a> {
    kernels: &'a [Checked<'a>],
    by_statement: FxHashMap<(RuleId, Option<StatementId>), Judged>,
    /// For each rule, the checks that are not proved.
    unproved: FxHashMap<RuleId, Vec<Position>>,
}

impl<'a> Blame<'a> {
    pub fn new(program: &Program, kernels: &'a [Checked<'a>]) -> Self {
        let mut blame = Blame { kernels, by_statement: FxHashMap::default(), unproved: FxHashMap::default() };
        let pipelines = program.statements().filter_map(|statement| match &statement.action {
            Action::Pipeline(pipeline) => Some((statement.id, &pipeline.operands[..])),
            _ => None,
        });
        let pipelines: FxHashMap<StatementId, &[Blocked]> = pipelines.collect();
        for (at, check) in checks(kernels) {
            let (flattened, rule) = (&kernels[at.0], check.rule.id);
            let of_site = |n: usize| flattened.sites[n].iter().map(|&(statement, of)| (Some(statement), of));
            let parts: Vec<_> = match check.subject {
                // One check covers all the stores to an array.
                Subject::Site(_) if rule == RuleId::ParallelRace => {
                    flattened.spec.writers(check.subject, rule).into_iter().flat_map(of_site).collect()
                }
                Subject::Site(n) => of_site(n).collect(),
                Subject::Operand(n) => vec![(flattened.pipeline, Some(flattened.operands[n]))],
                Subject::Note(n) => {
                    let operands = flattened.pipeline.and_then(|id| pipelines.get(&id).copied()).unwrap_or_default();
                    let noted =
                        operands.iter().filter(|it| is_about(&flattened.spec.notes[n].label, &it.operand.label));
                    noted.map(|blocked| (flattened.pipeline, Some(blocked.block))).collect()
                }
                Subject::Grid => vec![],
            };
            for (statement, of) in parts {
                blame.by_statement.entry((rule, statement)).or_default().push((of, at));
            }
            if check.verdict.status() != Status::Proved {
                blame.unproved.entry(rule).or_default().push(at);
            }
        }
        blame
    }

    /// An unknown check that the violation refutes, or a proved one that it contradicts. `None` if it is reported
    /// already, or waived, or if no check is about it. `broken` says which checks earlier violations have taken.
    pub fn check_of(&self, violation: &Violation, broken: impl Fn(Position) -> bool) -> Option<Position> {
        let of_statement = |statement, of: Option<RefId>| -> Vec<Position> {
            let judged = self.by_statement.get(&(violation.rule, statement)).into_iter().flatten();
            judged.filter(|(own, _)| of.is_none() || *own == of).map(|&(_, at)| at).collect()
        };
        let own = of_statement(violation.statement, violation.of);
        let unproved = self.unproved.get(&violation.rule).cloned().unwrap_or_default();
        // A fault inside an expression is judged where the value is used, or else where it stops being followed.
        let (groups, may_lie_elsewhere) = match violation.cause {
            Cause::Undefined { by, .. } => (vec![own.clone(), of_statement(by, None), unproved.clone()], true),
            Cause::Promise { by, .. } => (vec![own.clone(), of_statement(by, None)], true),
            Cause::Read { of, .. } if violation.of.is_some() => {
                // A read in an index map is judged with the map, or has a site of its own.
                let sites = self.by_statement.get(&(violation.rule, violation.statement)).into_iter().flatten();
                (vec![sites.filter(|site| site.0 == of).map(|site| site.1).collect(), own.clone()], true)
            }
            Cause::Read { .. } => (vec![own.clone()], true),
            _ => (vec![own.clone()], false),
        };
        let status = |at: Position| if broken(at) { Status::Refuted } else { self.check(at).verdict.status() };
        for group in groups {
            if group.iter().any(|&at| matches!(status(at), Status::Refuted | Status::Waived)) {
                return None;
            } else if let Some(at) = group.into_iter().find(|&at| is_open(&self.kernels[at.0], self.check(at))) {
                return Some(at);
            }
        }
        let might_cover = |at: &Position| may_lie_elsewhere || matches!(self.check(*at).subject, Subject::Note(_));
        let contradicts = !unproved.iter().any(might_cover) && own.iter().all(|&at| status(at) == Status::Proved);
        own.first().copied().filter(|_| contradicts)
    }

    fn check(&self, (kernel, check): Position) -> &Check {
        &self.kernels[kernel].checks[check]
    }
}

/// A note has its operand's line, and its name with perhaps a suffix that makes it unique.
fn is_about(note: &Label, operand: &Label) -> bool {
    let suffix = note.name.strip_prefix(&operand.name);
    note.origin == operand.origin
        && suffix.is_some_and(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
}
