//! Puts claims about a [`Course`] to the prover.
//!
//! A claim has no loops around it. Each of its variables is a plain unknown, and all that is known of those is in its
//! premise. So a loop that never runs hides nothing.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::course::Course;
use crate::flow::flatten::Context;
use crate::flow::intervals::Intervals;
use crate::flow::questions::{Answer, Questions};
use crate::flow::record::{Claim, Record};
use crate::flow::terms::{Interval, Kind, Node, TRUE, Term, Terms, Time, Unknown, Var, ZERO};
use crate::flow::walk::Trail;
use crate::spec::graph::Binary;
use crate::spec::{Instance, Result, Spec};

/// The solver would not decide a larger claim within its own budget.
const LARGEST_CLAIM: usize = 12_000;
/// In terms that are visited. It comes to about two seconds.
const WORK: u64 = 8_000_000;

/// What is known of variables. A fact is used by claims that mention its variable, once so many laps have ended.
#[derive(Clone, Default)]
pub struct Facts(FxHashMap<Var, Vec<(usize, Term)>>);

pub struct Inquiry<'a, 'p> {
    context: Context<'p>,
    questions: Questions<'a>,
    pub course: &'a Course<'a>,
    trail: &'a Trail,
    /// What each loop's last iteration is like.
    pub facts: Facts,
    most_work: u64,
}

impl Facts {
    pub fn add(&mut self, var: Var, ended: usize, fact: Term) {
        self.0.entry(var).or_default().push((ended, fact));
    }

    /// All that bears on `roots`.
    pub fn about(&self, terms: &mut Terms, roots: Vec<Term>, ended: usize) -> Term {
        let (mut seen, mut found, mut pending) = (FxHashSet::default(), Vec::new(), roots);
        while !pending.is_empty() {
            let variables = terms.variables(pending).into_iter().filter(|&var| seen.insert(var));
            let facts = variables.filter_map(|var| self.0.get(&var)).flatten();
            pending = facts.filter(|fact| fact.0 <= ended).map(|fact| fact.1).collect();
            found.extend(&pending);
        }
        terms.all(found.into_iter().unique())
    }
}

impl<'a, 'p> Inquiry<'a, 'p> {
    pub fn new(mut context: Context<'p>, questions: Questions<'a>, course: &'a Course, trail: &'a Trail) -> Self {
        let (mut facts, terms) = (Facts::default(), &mut context.record.terms);
        // Outermost first, so that each lap is told whether the one around it is reached.
        let mut outer = vec![TRUE; course.laps.len()];
        for (at, lap) in course.laps.iter().enumerate().rev() {
            lap.inner().for_each(|inner| outer[inner] = lap.reach);
            let mut last = vec![lap.within, terms.not(lap.continues)];
            last.extend(lap.counted.map(|[count, trips]| {
                let done = terms.offset(count, 1);
                terms.eq(done, trips)
            }));
            let (runs, last) = (terms.all([outer[at], lap.entered]), terms.all(last));
            let last = terms.choose(runs, last, TRUE);
            lap.next.iter().for_each(|&(var, _)| facts.add(var, at + 1, last));
            for &(var, value) in &lap.results {
                let result = terms.var(var);
                let is_equal = terms.eq(result, value);
                facts.add(var, at + 1, terms.choose(lap.reach, is_equal, TRUE));
            }
        }
        let most_work = terms.work.get() + WORK;
        Inquiry { context, questions, course, trail, facts, most_work }
    }

    pub fn record(&mut self) -> &mut Record<'p> {
        &mut self.context.record
    }

    pub fn terms(&mut self) -> &mut Terms {
        &mut self.context.record.terms
    }

    pub fn suspect(&mut self) -> Option<(Spec, Instance)> {
        self.questions.suspect.take()
    }

    pub fn is_latest_admitted(&self) -> bool {
        self.questions.is_latest_admitted
    }

    /// How many elements a ref has, as far as its sizes are constant.
    pub fn elements_of(&mut self, of: crate::spec::program::RefId) -> i64 {
        let sizes = self.trail.watched[&of].iter().map(|&index| self.interval(index).high + 1).collect_vec();
        sizes.into_iter().fold(1, i64::saturating_mul)
    }

    pub fn interval(&self, term: Term) -> Interval {
        Intervals::new(&self.context.record, self.context.launch()).of(term).unwrap_or(Interval::ANY)
    }

    /// A variable that is in no loop's `next`, and outside none.
    pub fn unknown(&mut self, range: Interval, boolean: bool) -> (Var, Term) {
        let var = self.terms().declare("any", plain(range), Time::LAST, boolean);
        (var, self.terms().var(var))
    }

    pub fn implies(&mut self, given: Term, then: Term) -> Term {
        self.terms().choose(given, then, TRUE)
    }

    /// Whether `goal` holds in every iteration of a lap, from what is known once the laps before `ended` have ended.
    pub fn holds(&mut self, facts: &Facts, (lap, ended): (usize, usize), goal: Term) -> Result<bool> {
        let reach = self.course.laps[lap].reach;
        let claim = self.implies(reach, goal);
        let premise = facts.about(self.terms(), vec![claim], ended);
        let claim = self.implies(premise, claim);
        Ok(self.ask(claim)?.is_ok())
    }

    pub fn ask(&mut self, claim: Term) -> Result<Answer<'a>> {
        if self.interval(claim) == Interval::point(1) {
            return Ok(Ok(()));
        } else if self.terms().work.get() > self.most_work || self.terms().parts([claim]).len() > LARGEST_CLAIM {
            return Ok(Err(None));
        }
        let condition = self.harmless(claim);
        for var in self.terms().variables([condition]) {
            if !matches!(self.terms()[var].kind, Kind::Axis) {
                let own = self.terms().var(var);
                self.terms()[var].kind = plain(self.interval(own));
            }
        }
        self.questions.forget_failures();
        self.questions.answer(&mut self.context, &Claim { scope: vec![], condition })
    }

    /// The same wherever the kernel itself computes it without a fault, and free of faults everywhere.
    pub fn harmless(&mut self, root: Term) -> Term {
        let (root, mut done) = (self.terms().total(root), FxHashMap::default());
        let terms = &self.context.record.terms;
        for term in terms.parts_where([root], |term| terms.traits(term).may_fault) {
            let node = self.terms()[term].clone();
            let mut operands = node.operands().iter().map(|it| *done.get(it).unwrap_or(it)).collect_vec();
            if let Node::Read(table, _) = node {
                for (index, &size) in operands.iter_mut().zip(&self.trail.shapes[table.0]) {
                    let (range, most) = (self.interval(*index), self.interval(size).low);
                    if range.low < 0 || range.high >= most {
                        let terms = self.terms();
                        let last = terms.offset(size, -1);
                        let below = terms.binary(Binary::Min, *index, last);
                        *index = terms.binary(Binary::Max, below, ZERO);
                    }
                }
            }
            let is_a_promise = matches!(node, Node::Binary(Binary::MultipleOf, ..));
            done.insert(term, if is_a_promise { operands[0] } else { self.terms().rebuild(term, &operands) });
        }
        *done.get(&root).unwrap_or(&root)
    }
}

fn plain(range: Interval) -> Kind {
    Kind::Unknown(Unknown {
        reason: "any".into(),
        low: Some(range.low as i32),
        high: Some(range.high as i32),
        known: None,
    })
}
