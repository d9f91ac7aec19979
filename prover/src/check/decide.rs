//! Decides one check. This is where the two engines meet: the prover proposes, the reference confirms.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Counterexample, Effort, Options, Reason, Verdict};
use crate::flow::Reply;
use crate::prove::smt::{self, Encoding};
use crate::prove::symbolic::Footprint;
use crate::prove::{Answer, Candidate, Method, Symbolic, shortcuts};
use crate::reference::{self, Budget, Judge, Unfinished, Witness, World};
use crate::rules::Rule;
use crate::spec::{Fact, Instance, Point, RuleId, Spec, Subject};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// Whatever is quickest.
    #[default]
    Auto,
    /// The solver, with one encoding or with all.
    Smt(Option<Encoding>),
    Reference,
    /// Only the arguments that need no solver and no walk. The fuzzer tests them this way.
    Shortcuts,
}

/// Walks, in the reference engine's units of about one step each. Starting the solver costs about as much as
/// a whole short walk, and a probe for an early fault costs little beside the solver.
const PROBE: u64 = 1 << 15;
const SHORT_WALK: u64 = 1 << 21;
const LONGEST_WALK: u64 = 1 << 32;

pub(super) fn decide_as_written(spec: &Spec, rule: &Rule, subject: Subject, options: &Options) -> Verdict {
    let task = Task { spec, rule, subject, options, earliest: true };
    match options.engine {
        Engine::Auto => task.automatically(),
        Engine::Smt(encoding) => task.solve(encoding, |_, _| false),
        Engine::Reference => task.enumerate(),
        Engine::Shortcuts => task.shortcut().unwrap_or_else(|| Verdict::Unknown("no shortcut applies".into())),
    }
}

/// For a caller that needs a proof or a hint. A counterexample can cost more to place and to settle than to find.
pub(super) fn reply(spec: &Spec, rule: &Rule, subject: Subject, options: &Options) -> Reply {
    let is_universal = |fact: &Fact| matches!(fact, Fact::Holds { loops, .. } if !loops.is_empty());
    // Whole tables that meet such assumptions take far longer to build than a proof takes.
    if spec.assumptions.iter().any(|it| is_universal(&it.fact)) && spec.tables.iter().all(|it| it.computed.is_none()) {
        return hint(spec, rule, subject, options);
    }
    let task = Task { spec, rule, subject, options, earliest: false };
    match (!options.cancel.requested()).then(|| guarded(|| task.automatically())) {
        Some(Ok(Verdict::Proved(_))) => Reply::Proved,
        Some(Ok(Verdict::Refuted(mut found))) => {
            found.fault.points.pop().map_or(Reply::Unknown, |point| Reply::Fails(found.instance, point))
        }
        _ => Reply::Unknown,
    }
}

/// The same, sooner: a failure is not confirmed, and its tables need not be whole.
fn hint(spec: &Spec, rule: &Rule, subject: Subject, options: &Options) -> Reply {
    let strategy = smt::Strategy { earliest: false, rough: true, ..options.solver() };
    let answer = guarded(|| {
        let mut symbolic = Symbolic::new(spec);
        let obligation = (rule.obligation)(&mut symbolic, subject);
        smt::decide(&mut symbolic, &obligation, strategy, |symbolic, premise| {
            shortcuts::prove(symbolic, premise).is_some()
        })
    });
    match answer {
        Ok(Answer::Proved(_)) => Reply::Proved,
        Ok(Answer::Candidate(mut found)) => {
            let admitted =
                options.walk(SHORT_WALK, |budget| reference::admits(&World::new(spec, &found.instance), budget));
            match (admitted, found.points.pop()) {
                (Ok(Ok(())), Some(point)) => Reply::Fails(found.instance, point),
                (_, Some(point)) => Reply::Doubtful(found.instance, point),
                (_, None) => Reply::Unknown,
            }
        }
        _ => Reply::Unknown,
    }
}

pub fn decide(spec: &Spec, rule: &Rule, subject: Subject, options: &Options) -> Verdict {
    if options.cancel.requested() {
        return Verdict::Unknown("interrupted".into());
    }
    let verdict = guarded(|| match decide_as_written(spec, rule, subject, options) {
        Verdict::Refuted(found) => settle(spec, rule, subject, found, options),
        Verdict::Unknown(reason) if !reason.internal => Verdict::Unknown(match spec.doubt(subject) {
            Some(doubt) => format!("{doubt}; and {reason}").into(),
            None => reason,
        }),
        verdict => verdict,
    });
    match verdict {
        Ok(Verdict::Unknown(_)) if options.cancel.requested() => Verdict::Unknown("interrupted".into()),
        verdict => verdict.unwrap_or_else(Verdict::Unknown),
    }
}

/// A fault that the reference engine has seen is a finding, unless it rests on something that was not followed.
pub fn settle(spec: &Spec, rule: &Rule, subject: Subject, found: Box<Counterexample>, options: &Options) -> Verdict {
    match &spec.remarks.may_not_run {
        // What is judged once is refused when the kernel is compiled, whether it runs or not.
        Some(reason) if !matches!(Judge::of(rule.id), Judge::Once(_)) => Verdict::Unknown(reason.as_str().into()),
        _ => super::inexact::settle(spec, rule, subject, found, options),
    }
}

/// Turns a panic into the reason for an unknown.
pub(super) fn guarded<T>(work: impl FnOnce() -> T) -> Result<T, Reason> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Reason::internal(cause.unwrap_or("a panic"))
    })
}

/// Replays a candidate on the reference engine. Only this and a walk can give a refutation.
pub fn confirm(spec: &Spec, rule: &Rule, subject: Subject, candidate: Candidate, options: &Options) -> Verdict {
    let Candidate { instance, points, block, earliest, method } = candidate;
    let world = World::new(spec, &instance);
    let fault = options.walk(4 * options.effort.walk(), |budget| match reference::admits(&world, budget)? {
        Ok(()) => Judge::of(rule.id).confirm(&world, subject, &Witness { points, block }, budget),
        Err(_) => Ok(None),
    });
    match fault {
        Ok(Some(fault)) => {
            Verdict::Refuted(Box::new(Counterexample { instance, fault, earliest, method, executed: None }))
        }
        Ok(None) => {
            Verdict::Unknown(Reason::internal("the prover's counterexample did not happen when it was replayed"))
        }
        Err(Unfinished) => {
            Verdict::Unknown("the prover found a likely fault, but confirming it would take too long".into())
        }
    }
}

/// The earliest fault on one instance, by the reference engine alone.
pub fn walk(world: &World, rule: &Rule, subject: Subject, budget: &mut Budget) -> reference::Walked {
    Judge::of(rule.id).walk(world, subject, budget)
}

/// Whether the rule is broken at these very points.
pub fn shows_fault(world: &World, rule: &Rule, subject: Subject, points: &[Point]) -> bool {
    let (witness, cancel) = (Witness { points: points.to_vec(), block: None }, Default::default());
    matches!(
        Judge::of(rule.id).confirm(world, subject, &witness, &mut Budget { left: PROBE, cancel: &cancel }),
        Ok(Some(_))
    )
}

struct Task<'a> {
    spec: &'a Spec,
    rule: &'a Rule,
    subject: Subject,
    options: &'a Options,
    earliest: bool,
}

impl Task<'_> {
    fn automatically(&self) -> Verdict {
        if let Some(verdict) = self.shortcut() {
            return verdict;
        }
        let long_walk = self.options.effort.walk();
        if let Some(instance) = self.spec.only_instance() {
            // A solver reads a known table far more slowly than a walk does.
            let affordable = if instance.tables.iter().any(|values| values.len() > 1024) {
                long_walk
            } else {
                SHORT_WALK.min(long_walk)
            };
            let units = if self.is_batched() && World::new(self.spec, &instance).steps() > affordable.into() {
                PROBE
            } else {
                affordable
            };
            if let Ok(verdict) = self.walk(&instance, if self.is_batched() { units } else { units / 16 }) {
                return verdict;
            }
        }
        match self.solve(None, |symbolic, premise| shortcuts::prove(symbolic, premise).is_some()) {
            verdict if verdict.is_internal_error() => verdict,
            Verdict::Refuted(found) if self.earliest && !found.earliest => {
                // A walk takes every value of an unknown, which seldom ends.
                let units = if self.spec.doubt(self.subject).is_some() { PROBE } else { long_walk };
                self.walk(&found.instance, units).unwrap_or(Verdict::Refuted(found))
            }
            unknown @ Verdict::Unknown(_) => {
                // No walk gets far through the values of a table.
                let has_unknown_table = self.spec.tables.iter().any(|table| table.values.is_none());
                self.each_instance(if has_unknown_table { SHORT_WALK.min(long_walk) } else { long_walk })
                    .unwrap_or(unknown)
            }
            verdict => verdict,
        }
    }

    /// Whether a walk evaluates whole batches of steps, at about one unit each.
    fn is_batched(&self) -> bool {
        matches!((Judge::of(self.rule.id), self.subject), (Judge::Blocks(_), Subject::Operand(_)))
    }

    /// For a race between stores, the boxes that hold them.
    fn footprints(&self) -> Option<(Symbolic<'_>, Vec<Footprint>)> {
        (self.rule.id == RuleId::ParallelRace && matches!(self.subject, Subject::Site(_))).then_some(())?;
        let mut symbolic = Symbolic::new(self.spec);
        let footprints = symbolic.footprints(&self.spec.writers(self.subject, self.rule.id))?;
        Some((symbolic, footprints))
    }

    fn shortcut(&self) -> Option<Verdict> {
        if let Some((mut symbolic, footprints)) = self.footprints()
            && let Ok([only]) = <[Footprint; 1]>::try_from(footprints)
            && let Some(method) = shortcuts::prove(&mut symbolic, &only.apart())
        {
            return Some(Verdict::Proved(method));
        }
        let mut symbolic = Symbolic::new(self.spec);
        let obligation = (self.rule.obligation)(&mut symbolic, self.subject);
        shortcuts::decide(&mut symbolic, &obligation).map(|answer| self.verdict(answer))
    }

    fn solve(&self, encoding: Option<Encoding>, shortcut: smt::Shortcut) -> Verdict {
        let strategy = smt::Strategy { encoding, earliest: self.earliest, ..self.options.solver() };
        if let Some((mut symbolic, footprints)) = self.footprints() {
            // The stores themselves keep some of the work, since only they can show a race.
            let proved = self.options.meter.lend(self.options.meter.left() / 8 * 7, |meter| {
                smt::footprints_apart(&mut symbolic, &footprints, smt::Strategy { meter, ..strategy }, shortcut)
            });
            if let Some(method) = proved {
                return Verdict::Proved(method);
            }
        }
        let mut symbolic = Symbolic::new(self.spec);
        let obligation = (self.rule.obligation)(&mut symbolic, self.subject);
        self.verdict(smt::decide(&mut symbolic, &obligation, strategy, shortcut))
    }

    fn verdict(&self, answer: Answer) -> Verdict {
        match answer {
            Answer::Proved(method) => Verdict::Proved(method),
            Answer::Candidate(candidate) => confirm(self.spec, self.rule, self.subject, *candidate, self.options),
            Answer::Unknown(reason) => Verdict::Unknown(reason.into()),
        }
    }

    fn enumerate(&self) -> Verdict {
        let (walked, limit) = match self.spec.only_instance() {
            // A grid that cannot be finished is still walked for a while, to find an early fault.
            Some(instance) => {
                let finishes = self.options.effort == Effort::Full
                    && self.is_batched()
                    && World::new(self.spec, &instance).steps() < LONGEST_WALK.into();
                (self.walk(&instance, if finishes { LONGEST_WALK } else { self.options.effort.walk() }), "step")
            }
            None => (self.each_instance(self.options.effort.walk()), "parameter value and table"),
        };
        walked.unwrap_or_else(|_| {
            Verdict::Unknown(format!("the reference engine found no fault, but could not try every {limit}").into())
        })
    }

    fn walk(&self, instance: &Instance, units: u64) -> Result<Verdict, Unfinished> {
        let found = self.options.walk(units, |budget| self.walk_world(&World::new(self.spec, instance), budget))?;
        Ok(found.unwrap_or(Verdict::Proved(Method::Walk)))
    }

    fn each_instance(&self, units: u64) -> Result<Verdict, Unfinished> {
        let found = self.options.walk(units, |budget| {
            reference::each_instance(self.spec, budget, |world, budget| self.walk_world(world, budget))
        })?;
        Ok(found.unwrap_or(Verdict::Proved(Method::Walk)))
    }

    fn walk_world(&self, world: &World, budget: &mut Budget) -> reference::Search<Verdict> {
        let fault = walk(world, self.rule, self.subject, budget)?;
        if fault.is_none() && world.has_rival_writers() {
            return Err(Unfinished);
        }
        let found = |fault| Counterexample {
            instance: world.instance.clone(),
            fault,
            earliest: true,
            method: Method::Walk,
            executed: None,
        };
        Ok(fault.map(|fault| Verdict::Refuted(Box::new(found(fault)))))
    }
}
