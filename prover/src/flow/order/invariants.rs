//! Finds what a semaphore is owed at the top of each loop, and proves every demand with that.
//!
//! A demand that fails gives a point of the kernel, from which the [`Learner`] makes a better guess. The search ends
//! only when the prover has accepted all the demands under one and the same guess.

use itertools::Itertools;

use super::counts::{Counts, Demand, Must, Stretch};
use super::features::Features;
use super::inquiry::Inquiry;
use super::learner::{Learner, Lesson, Reading, Then, Tree};
use super::rehearsal::rehearse;
use crate::flow::infer::Sample;
use crate::flow::terms::{Node, TRUE, Term, Var, ZERO};
use crate::spec::Result;
use crate::spec::graph::Binary;

const MOST_LESSONS: usize = 150;

struct Search<'c> {
    counts: &'c Counts,
    /// By lap.
    features: Vec<Features>,
    learner: Learner,
    /// Each lap's invariant, of this iteration and of the next.
    guesses: Vec<[Term; 2]>,
}

/// The value of each stand-in.
pub fn find(counts: &mut Counts, inquiry: &mut Inquiry) -> Result<Option<Vec<(Var, Term)>>> {
    let mut features = Vec::new();
    for at in 0..counts.stand_ins.len() {
        let Some(var) = counts.stand_ins[at] else {
            features.push(Features::default());
            continue;
        };
        let (own, is_allowed) = (Features::of(at, counts, inquiry), counts.is_allowed(inquiry, at));
        let mentions = mention(inquiry, own.terms(0).collect());
        [is_allowed, mentions].into_iter().for_each(|fact| counts.facts.add(var, 0, fact));
        // The invariant held in the last iteration too.
        inquiry.course.laps[at].next.iter().for_each(|&(var, _)| counts.facts.add(var, at + 1, is_allowed));
        features.push(own);
    }
    let learner = Learner::new(features.iter().map(|own| [own.plain, own.values.len()]).collect());
    let counts = &*counts;
    let mut search = Search { counts, guesses: vec![[ZERO; 2]; features.len()], features, learner };
    let (mut stretches, mut accepted, mut lessons) = (counts.stretches.iter().cycle(), 0, 0..MOST_LESSONS);
    while let Some(stretch) = stretches.next().filter(|_| accepted < counts.stretches.len()) {
        let (claim, heads) = search.claim(stretch, inquiry);
        let Err(sample) = inquiry.ask(claim)? else {
            accepted += 1;
            continue;
        };
        let improved = sample.zip(lessons.next()).and_then(|(mut sample, _)| {
            search.learn(stretch, &heads, &mut sample, inquiry)?;
            if inquiry.is_latest_admitted() {
                rehearse(counts, &mut sample, inquiry, &mut |lap, owed, sample, inquiry| {
                    let reading = search.reading((lap, 0), sample, inquiry)?;
                    search.learner.add(Lesson::new(vec![], None, owed, Then::Equals(reading)));
                    Some(())
                });
            }
            search.guess(inquiry)
        });
        if improved.is_none() {
            return Ok(None);
        }
        accepted = 0;
    }
    Ok(Some(search.invariants()))
}

/// A condition that is always true, and makes a counterexample give values to all that these terms use.
fn mention(inquiry: &mut Inquiry, roots: Vec<Term>) -> Term {
    let terms = inquiry.terms();
    let leaves = terms.parts(roots).into_iter().unique_by(|&part| match terms[part] {
        Node::Read(table, _) => Err(table),
        _ => Ok(part),
    });
    let leaves =
        leaves.filter(|&part| matches!(terms[part], Node::Var(_) | Node::Param(_) | Node::Read(..))).collect_vec();
    let same = leaves.into_iter().map(|leaf| terms.intern(Node::Binary(Binary::Eq, leaf, leaf))).collect_vec();
    terms.all(same)
}

impl Search<'_> {
    fn stand_ins(&self) -> impl Iterator<Item = (usize, Var)> {
        self.counts.stand_ins.iter().enumerate().filter_map(|(lap, var)| Some((lap, (*var)?)))
    }

    fn invariants(&self) -> Vec<(Var, Term)> {
        self.stand_ins().map(|(lap, var)| (var, self.guesses[lap][0])).collect()
    }

    /// That the demands hold under the present guesses. Also returns the laps whose invariants it relies on.
    fn claim(&self, stretch: &Stretch, inquiry: &mut Inquiry) -> (Term, Vec<usize>) {
        let (mut goals, mut given) = (Vec::new(), vec![inquiry.course.laps[stretch.lap].reach]);
        for &Demand { when, owed, must } in &stretch.demands {
            let target = target(must).map(|(lap, moment)| {
                given.push(mention(inquiry, self.features[lap].terms(moment).collect()));
                self.guesses[lap][moment]
            });
            let owed = owed.total(inquiry);
            let condition = must.condition(inquiry, owed, target.unwrap_or(ZERO));
            goals.push(inquiry.implies(when, condition));
        }
        given.extend(stretch.open.iter().map(|&lap| self.counts.is_allowed(inquiry, lap)));
        let terms = inquiry.terms();
        given.push(self.counts.facts.about(terms, [&goals[..], &given].concat(), stretch.ended));
        let (given, goal) = (terms.all(given), terms.all(goals));
        let (claim, used) = (terms.choose(given, goal, TRUE), terms.variables([given, goal]));
        let heads = self.stand_ins().filter(|(_, var)| used.contains(var)).map(|pair| pair.0).collect();
        (terms.substitute(claim, &self.invariants()), heads)
    }

    fn reading(
        &mut self,
        (lap, moment): (usize, usize),
        sample: &mut Sample,
        inquiry: &mut Inquiry,
    ) -> Option<Reading> {
        let (own, terms) = (&self.features[lap], &*inquiry.terms());
        let outcomes = own.tests.iter().map(|test| sample.holds(terms, test[moment])).collect::<Option<_>>()?;
        let values = own.values.iter().map(|value| sample.value(terms, value[moment])).collect::<Option<_>>()?;
        Some(Reading { case: self.learner.case(lap, outcomes), values })
    }

    fn learn(&mut self, stretch: &Stretch, heads: &[usize], sample: &mut Sample, inquiry: &mut Inquiry) -> Option<()> {
        let value = |term: Term, sample: &mut Sample, inquiry: &mut Inquiry| {
            let term = inquiry.terms().total(term);
            sample.value(inquiry.terms(), term)
        };
        let mut readings = Vec::new();
        for &lap in heads {
            if value(inquiry.course.laps[lap].reach, sample, inquiry)? != 0 {
                readings.push((lap, self.reading((lap, 0), sample, inquiry)?));
            }
        }
        let numbers = self.stand_ins().map(|(lap, var)| (var, inquiry.terms().int(lap as i32 + 1))).collect_vec();
        for &Demand { when, owed, must } in &stretch.demands {
            if value(when, sample, inquiry)? == 0 {
                continue;
            }
            let source = inquiry.terms().substitute(owed.base, &numbers);
            let (source, net) = (value(source, sample, inquiry)?, value(owed.net, sample, inquiry)?);
            let from = readings.iter().find(|reading| reading.0 as i32 + 1 == source).map(|reading| &reading.1);
            let then = match target(must) {
                Some(target) => Then::Equals(self.reading(target, sample, inquiry)?),
                None if matches!(must, Must::BeZero) => Then::Zero,
                None => Then::NotNegative,
            };
            self.learner.add(Lesson::new(readings.iter().map(|it| it.1.case).collect(), from, net, then));
        }
        Some(())
    }

    /// `None` unless there is a new guess that fits all the lessons.
    fn guess(&mut self, inquiry: &mut Inquiry) -> Option<()> {
        let trees = self.learner.trees()?.into_iter().zip(&self.features);
        let guesses = trees.map(|(tree, own)| [0, 1].map(|moment| spelt(&tree, own, moment, inquiry))).collect_vec();
        (guesses != self.guesses).then(|| self.guesses = guesses)
    }
}

/// The lap whose invariant a demand names, and 1 if that is of the next iteration.
fn target(must: Must) -> Option<(usize, usize)> {
    match must {
        Must::Enter(lap) => Some((lap, 0)),
        Must::Continue(lap) => Some((lap, 1)),
        Must::BeInRange | Must::BeZero => None,
    }
}

fn spelt(tree: &Tree, features: &Features, moment: usize, inquiry: &mut Inquiry) -> Term {
    match tree {
        Tree::Never => inquiry.terms().int(-1),
        Tree::Value(at) => features.values.get(*at).map_or(ZERO, |value| value[moment]),
        Tree::Split(at, arms) => {
            let [otherwise, then] = [&arms[0], &arms[1]].map(|arm| spelt(arm, features, moment, inquiry));
            inquiry.terms().choose(features.tests[*at][moment], then, otherwise)
        }
    }
}
