//! The reference engine: runs one instance of a spec step by step, as JAX would.
//!
//! It is the judge of the prover, so it shares nothing with it but the parsed spec. It has two jobs:
//! [`Judge::walk`] looks for the earliest fault, and [`Judge::confirm`] replays a fault that someone
//! else claims. Every message about a fault is written here, from concrete values.

pub mod blocks;
mod by_rule;
mod computed;
mod eval;
pub mod execute;
pub mod explore;
mod instances;
pub mod judges;
mod ops;
pub mod order;
mod points;
mod stores;
pub mod view;

use std::fmt::Display;

pub use eval::{Eval, World, advance};
pub use instances::{Search, admits, each_instance};
use itertools::Itertools;

use gridproof_model::Cancel;
use gridproof_model::spec::{Evaluated, Point, Span, Subject};

/// A rule broken on one instance.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fault {
    pub message: String,
    /// The part of the spec to underline, and what to write under it.
    pub span: Span,
    pub label: String,
    /// In execution order. Empty if the fault does not depend on the step.
    pub points: Vec<Point>,
    pub block: Option<Vec<i128>>,
    /// The flat index of the barrier that is used.
    pub base: Option<i128>,
    /// If the compiler cannot see that an offset is aligned: the divisor that it needs, and the most that it may.
    pub unseen: Option<[i128; 2]>,
    /// If memory runs out: what is in it, the largest first.
    pub tenants: Vec<judges::memory::Tenant>,
}

impl Fault {
    fn new(span: Span, message: String, label: impl Into<String>) -> Self {
        Fault { message, span, label: label.into(), ..Fault::default() }
    }
}

/// Where a fault is claimed to be.
#[derive(Clone, Debug, Default)]
pub struct Witness {
    pub points: Vec<Point>,
    /// For `coverage`, a block that no step writes.
    pub block: Option<Vec<i128>>,
}

/// The work ran out, or was cancelled, before there was an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unfinished;

pub type Walked = Result<Option<Fault>, Unfinished>;

/// How much work may still be done. One step of an index map costs about one unit.
pub struct Budget<'a> {
    pub left: u64,
    pub cancel: &'a Cancel,
}

impl Budget<'_> {
    pub fn spend(&mut self, units: u64) -> Result<(), Unfinished> {
        let left = self.left.checked_sub(units).filter(|_| !self.cancel.requested());
        self.left = left.unwrap_or(0);
        left.map(drop).ok_or(Unfinished)
    }
}

pub type PointTest = fn(&mut Eval, Subject) -> Option<Fault>;
pub type EvaluationTest = fn(&mut Eval, Subject, &Evaluated) -> Option<Fault>;

/// How one rule is judged concretely.
#[derive(Clone, Copy)]
pub enum Judge {
    /// Once for each instance, whether or not the subject ever runs: JAX decides these while compiling.
    Once(PointTest),
    /// As `Once`, but at every point if the spec gives the slice a size that JAX could not.
    SliceShape(PointTest),
    /// At every point that runs.
    Points(PointTest),
    /// On every expression as it is computed, loop bounds and guards included, then on the point.
    Evaluation(EvaluationTest, PointTest),
    /// On an operand's blocks or, for races, on the stores to one array.
    Blocks(blocks::BlockRule),
}

impl Judge {
    /// The earliest fault.
    pub fn walk(self, world: &World, subject: Subject, budget: &mut Budget) -> Walked {
        match self.resolve(world, subject) {
            Judge::Once(test) => Ok(test(&mut Eval::at_start(world, subject), subject)),
            Judge::SliceShape(test) | Judge::Points(test) => points::walk(world, subject, None, test, budget),
            Judge::Evaluation(each, test) => points::walk(world, subject, Some(each), test, budget),
            Judge::Blocks(_) if matches!(subject, Subject::Site(_)) => stores::walk(world, subject, budget),
            Judge::Blocks(rule) => rule.walk(world, subject, budget),
        }
    }

    /// The first fault at one step of the grid, or `None` if the rule does not judge a step by itself.
    pub fn at_step(self, world: &World, subject: Subject, step: &[i128], budget: &mut Budget) -> Option<Walked> {
        Some(match self.resolve(world, subject) {
            Judge::SliceShape(test) | Judge::Points(test) => {
                points::walk_step(world, subject, None, test, step, budget)
            }
            Judge::Evaluation(each, test) => points::walk_step(world, subject, Some(each), test, step, budget),
            Judge::Blocks(blocks::BlockRule::Bounds) => {
                let points = vec![Point { step: step.to_vec(), ..Point::default() }];
                budget.spend(16).and_then(|()| self.confirm(world, subject, &Witness { points, block: None }, budget))
            }
            Judge::Once(_) | Judge::Blocks(_) => return None,
        })
    }

    /// The fault at `witness`, if there really is one.
    pub fn confirm(self, world: &World, subject: Subject, witness: &Witness, budget: &mut Budget) -> Walked {
        match (self.resolve(world, subject), &witness.points[..]) {
            (Judge::Once(_), _) => self.walk(world, subject, budget),
            (Judge::SliceShape(test) | Judge::Points(test), [point]) => {
                Ok(points::replay(world, subject, None, test, point))
            }
            (Judge::Evaluation(each, test), [point]) => Ok(points::replay(world, subject, Some(each), test, point)),
            (Judge::Blocks(_), [a, b]) if matches!(subject, Subject::Site(_)) => Ok(stores::race(world, subject, a, b)),
            (Judge::Blocks(rule), _) => rule.confirm(world, subject, witness, budget),
            _ => Ok(None),
        }
    }

    fn resolve(self, world: &World, subject: Subject) -> Judge {
        match (self, subject) {
            (Judge::SliceShape(test), Subject::Site(n)) if world.spec.sites[n].has_static_shape(&world.spec.graph) => {
                Judge::Once(test)
            }
            _ => self,
        }
    }
}

/// `(1, 0)`, as Python prints a tuple.
pub fn tuple<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    match items.into_iter().exactly_one() {
        Ok(only) => format!("({only},)"),
        Err(items) => format!("({})", items.format(", ")),
    }
}
