//! Decides one check. This is where the two engines meet: the prover proposes, the reference confirms.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Counterexample, Options, Verdict};
use crate::prove::smt::{self, Encoding};
use crate::prove::{Answer, Candidate, Method, Symbolic};
use crate::reference::{self, Budget, Judge, Unfinished, Witness, World};
use crate::rules::Rule;
use crate::spec::{Instance, Spec, Subject};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// Whatever is quickest.
    #[default]
    Auto,
    /// The solver, with one encoding or with all.
    Smt(Option<Encoding>),
    Reference,
}

/// In Z3's units: a few seconds.
pub(super) const SOLVER_BUDGET: u64 = 40_000_000;
/// In the reference engine's units, of about one step each.
const SHORT_WALK: u64 = 1 << 14;
const LONG_WALK: u64 = 1 << 27;
const LONGEST_WALK: u64 = 1 << 32;

pub(super) fn decide_as_written(spec: &Spec, rule: &Rule, subject: Subject, options: &Options) -> Verdict {
    let task = Task { spec, rule, subject, options };
    match options.engine {
        Engine::Auto => task.automatically(),
        Engine::Smt(encoding) => task.solve(encoding),
        Engine::Reference => task.enumerate(),
    }
}

pub fn decide(spec: &Spec, rule: &Rule, subject: Subject, options: &Options) -> Verdict {
    let verdict = catch_unwind(AssertUnwindSafe(|| match decide_as_written(spec, rule, subject, options) {
        Verdict::Refuted(found) => super::inexact::settle(spec, rule, subject, found, options),
        verdict => verdict,
    }));
    match verdict {
        Ok(Verdict::Unknown(_)) if options.cancel.requested() => Verdict::Unknown("interrupted".into()),
        Ok(verdict) => verdict,
        Err(panic) => {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            internal_error(cause.unwrap_or("a panic"))
        }
    }
}

fn internal_error(cause: &str) -> Verdict {
    Verdict::Unknown(format!("{}: {cause}; please report it, with this spec", Verdict::INTERNAL_ERROR))
}

/// Replays a candidate on the reference engine. Only this and a walk can give a refutation.
pub fn confirm(spec: &Spec, rule: &Rule, subject: Subject, candidate: Candidate, options: &Options) -> Verdict {
    let Candidate { instance, points, block, earliest, method } = candidate;
    let (world, budget) = (World::new(spec, &instance), &mut Budget { left: 4 * LONG_WALK, cancel: &options.cancel });
    let fault = reference::admits(&world, budget).and_then(|admitted| match admitted {
        Ok(()) => rule.judge.confirm(&world, subject, &Witness { points, block }, budget),
        Err(_) => Ok(None),
    });
    match fault {
        Ok(Some(fault)) => Verdict::Refuted(Box::new(Counterexample { instance, fault, earliest, method })),
        Ok(None) => internal_error("the prover's counterexample did not happen when it was replayed"),
        Err(Unfinished) => {
            Verdict::Unknown("the prover found a likely fault, but confirming it would take too long".into())
        }
    }
}

struct Task<'a> {
    spec: &'a Spec,
    rule: &'a Rule,
    subject: Subject,
    options: &'a Options,
}

impl Task<'_> {
    fn automatically(&self) -> Verdict {
        let only = self.spec.only_instance();
        let walk = |units| only.as_ref().and_then(|instance| self.walk(instance, units).ok());
        if let Some(verdict) = walk(SHORT_WALK) {
            return verdict;
        }
        match self.solve(None) {
            verdict if verdict.is_internal_error() => verdict,
            Verdict::Refuted(found) if !found.earliest => {
                self.walk(&found.instance, LONG_WALK).unwrap_or(Verdict::Refuted(found))
            }
            unknown @ Verdict::Unknown(_) => self.each_instance(LONG_WALK).unwrap_or(unknown),
            verdict => verdict,
        }
    }

    fn solve(&self, encoding: Option<Encoding>) -> Verdict {
        let mut symbolic = Symbolic::new(self.spec);
        let obligation = (self.rule.obligation)(&mut symbolic, self.subject);
        let settings =
            smt::Settings { encoding, budget: SOLVER_BUDGET, tidy: !self.options.terse, cancel: &self.options.cancel };
        match smt::decide(&mut symbolic, &obligation, settings, |_, _| false) {
            Answer::Proved(method) => Verdict::Proved(method),
            Answer::Candidate(candidate) => confirm(self.spec, self.rule, self.subject, *candidate, self.options),
            Answer::Unknown(reason) => Verdict::Unknown(reason),
        }
    }

    fn enumerate(&self) -> Verdict {
        let (walked, limit) = match self.spec.only_instance() {
            // A grid that cannot be finished is still walked for a while, to find an early fault.
            Some(instance) => {
                let batched = matches!((self.rule.judge, self.subject), (Judge::Blocks(_), Subject::Operand(_)));
let finishes = batched && World::new(self.spec, &instance).steps() < LONGEST_WALK.into();
                (self.walk(&instance, if finishes { LONGEST_WALK } else { LONG_WALK }), "step")
            }
            None => (self.each_instance(LONG_WALK), "parameter value and table"),
        };
        walked.unwrap_or_else(|_| {
            Verdict::Unknown(format!("the reference engine found no fault, but could not try every {limit}"))
        })
    }

    fn walk(&self, instance: &Instance, units: u64) -> Result<Verdict, Unfinished> {
        let found = self
            .walk_world(&World::new(self.spec, instance), &mut Budget { left: units, cancel: &self.options.cancel })?;
        Ok(found.unwrap_or(Verdict::Proved(Method::Walk)))
    }

    fn each_instance(&self, units: u64) -> Result<Verdict, Unfinished> {
        let budget = &mut Budget { left: units, cancel: &self.options.cancel };
        let found = reference::each_instance(self.spec, budget, |world, budget| self.walk_world(world, budget))?;
        Ok(found.unwrap_or(Verdict::Proved(Method::Walk)))
    }

    fn walk_world(&self, world: &World, budget: &mut Budget) -> reference::Search<Verdict> {
        let fault = self.rule.judge.walk(world, self.subject, budget)?;
        let found =
            |fault| Counterexample { instance: world.instance.clone(), fault, earliest: true, method: Method::Walk };
        Ok(fault.map(|fault| Verdict::Refuted(Box::new(found(fault)))))
    }
}
