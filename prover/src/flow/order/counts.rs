//! What the watched element of one semaphore is owed, at every moment, and what must be true of that.
//!
//! Amounts are int32, in units of their greatest common divisor. Each is kept small, and so is what is owed after each
//! run of starts, so that nothing wraps unseen.

use itertools::Itertools;
use num_integer::Integer;

use super::course::Step;
use super::inquiry::{Facts, Inquiry};
use super::invariants;
use super::summaries::{Summaries, Summary};
use crate::flow::terms::{Interval, TRUE, Term, Var, ZERO};
use crate::flow::walk::{Event, Tally};
use crate::spec::Result;
use crate::spec::program::RefId;

pub const MOST_OWED: i32 = (1 << 30) - 1;

/// `base + net`, where `base` is zero or chooses between the stand-ins of loops that need an invariant.
#[derive(Clone, Copy)]
pub struct Owed {
    pub base: Term,
    pub net: Term,
}

#[derive(Clone, Copy)]
pub enum Must {
    /// Negative means a wait that hangs.
    BeInRange,
    BeZero,
    /// It is what the invariant of this lap says, of this iteration or of the next.
    Enter(usize),
    Continue(usize),
}

#[derive(Clone, Copy)]
pub struct Demand {
    pub when: Term,
    pub owed: Owed,
    pub must: Must,
}

/// The demands between the edge of one loop and that of the next.
pub struct Stretch {
    pub lap: usize,
    /// How many laps have ended by then.
    pub ended: usize,
    /// The laps around it that have an invariant.
    pub open: Vec<usize>,
    pub demands: Vec<Demand>,
}

/// One semaphore's amounts.
#[derive(Clone, Copy)]
pub struct Scale {
    pub of: RefId,
    unit: i128,
    /// The most that one operation may give or take.
    largest: i32,
}

/// Operations in a row that differ only in their amounts.
#[derive(Clone, Copy)]
pub struct Batch {
    pub when: Term,
    pub hits: Term,
    pub takes: bool,
    pub amount: Term,
}

pub struct Counts {
    pub scale: Scale,
    /// For each lap: what is owed at its top, and after each of its steps.
    pub owed: Vec<Vec<Owed>>,
    pub stretches: Vec<Stretch>,
    /// For each lap that needs an invariant, what stands for that.
    pub stand_ins: Vec<Option<Var>>,
    /// Once they are proved, the value of each stand-in.
    pub invariants: Vec<(Var, Term)>,
    pub facts: Facts,
    pub summaries: Summaries,
}

impl Scale {
    pub fn tally<'t>(&self, event: &'t Event) -> Option<(&'t Tally, bool)> {
        match event {
            Event::Give(tally, _) if tally.of == self.of => Some((tally, false)),
            Event::Take(tally) if tally.of == self.of => Some((tally, true)),
            _ => None,
        }
    }

    /// What an event gives or takes. It joins `latest` if it can, and says whether it did.
    pub fn batch(
        &self,
        inquiry: &mut Inquiry,
        (when, event): (Term, &Event),
        latest: Option<Batch>,
    ) -> Option<(Batch, bool)> {
        let ((tally, takes), terms) = (self.tally(event)?, inquiry.terms());
        let factors = terms.resolve_all(tally.factors.iter().copied());
        let units = terms.int((tally.constant / self.unit) as i32);
        let (amount, hits) =
            (factors.into_iter().fold(units, |all, factor| terms.mul(all, factor)), terms.resolve(tally.hits));
        let latest = latest.filter(|it| (it.when, it.hits, it.takes) == (when, hits, takes));
        let amount = latest.map_or(amount, |latest| terms.add(latest.amount, amount));
        Some((Batch { when, hits, takes, amount }, latest.is_some()))
    }

    /// That an amount is neither negative nor too large.
    fn is_modest(&self, inquiry: &mut Inquiry, tally: &Tally) -> Term {
        let (terms, units) = (inquiry.terms(), (tally.constant / self.unit).max(1));
        let each = (f64::from(self.largest) / units as f64).powf(1.0 / tally.factors.len().max(1) as f64) as i32;
        let stop = terms.int(each);
        let factors = terms.resolve_all(tally.factors.iter().copied());
        let bounded = factors.into_iter().map(|factor| terms.below(factor, stop)).collect_vec();
        terms.all(bounded)
    }
}

impl Batch {
    pub fn added_to(self, inquiry: &mut Inquiry, net: Term) -> Term {
        let terms = inquiry.terms();
        let happens = terms.all([self.when, self.hits]);
        let change = terms.choose(happens, self.amount, ZERO);
        if self.takes { terms.sub(net, change) } else { terms.add(net, change) }
    }
}

impl Owed {
    pub fn total(self, inquiry: &mut Inquiry) -> Term {
        inquiry.terms().add(self.base, self.net)
    }
}

impl Counts {
    /// `None` unless no wait on the semaphore hangs, and it is zero at each of its ends.
    pub fn prove(of: RefId, inquiry: &mut Inquiry) -> Result<Option<Counts>> {
        let (course, mut scale) = (inquiry.course, Scale { of, unit: 1, largest: 0 });
        let events = course.events_in(inquiry.record(), course.root());
        let tallies = events.into_iter().filter_map(|(when, event)| Some((when, scale.tally(event)?.0))).collect_vec();
        scale.unit = tallies.iter().fold(0, |unit: i128, (_, tally)| unit.gcd(&tally.constant)).max(1);
        scale.largest = MOST_OWED / tallies.len() as i32;
        if tallies.iter().any(|(_, tally)| tally.constant / scale.unit > scale.largest.into()) {
            return Ok(None);
        }
        let mut facts = inquiry.facts.clone();
        let summaries = Summaries::of(scale, inquiry, &mut facts)?;
        let (owed, stand_ins) = (vec![vec![]; course.laps.len()], vec![None; course.laps.len()]);
        let mut counts = Counts { scale, owed, stretches: vec![], stand_ins, invariants: vec![], facts, summaries };
        let mut stretch = Stretch { lap: course.root(), ended: 0, open: vec![], demands: vec![] };
        let owed = counts.follow(inquiry, Owed { base: ZERO, net: ZERO }, &mut stretch);
        stretch.demands.push(Demand { when: TRUE, owed, must: Must::BeZero });
        counts.stretches.push(stretch);
        counts.stretches.retain(|stretch| !stretch.demands.is_empty());
        let Some(invariants) = invariants::find(&mut counts, inquiry)? else { return Ok(None) };
        counts.invariants = invariants;
        Ok(counts.are_modest(inquiry)?.then_some(counts))
    }

    /// Follows the steps of the lap that `stretch` is in, and returns what is owed after them.
    fn follow(&mut self, inquiry: &mut Inquiry, mut owed: Owed, stretch: &mut Stretch) -> Owed {
        let (lap, mut latest, mut before) = (stretch.lap, None::<Batch>, owed);
        self.owed[lap].push(owed);
        for step in &inquiry.course.laps[lap].steps {
            match *step {
                Step::Event(when, &Event::End(of)) if of == self.scale.of => {
                    stretch.demands.push(Demand { when, owed, must: Must::BeZero });
                    latest = None;
                }
                Step::Event(when, event) => {
                    if let Some((batch, has_joined)) = self.scale.batch(inquiry, (when, event), latest) {
                        // Along a run of starts, or of waits, the last moment is the worst.
                        if latest.is_some_and(|latest| latest.takes == batch.takes) {
                            stretch.demands.pop();
                        }
                        before = if has_joined { before } else { owed };
                        (latest, owed.net) = (Some(batch), batch.added_to(inquiry, before.net));
                        stretch.demands.push(Demand { when: TRUE, owed, must: Must::BeInRange });
                    }
                }
                Step::Lap(inner) => {
                    (latest, owed) = (None, crate::deep(|| self.follow_loop(inquiry, inner, owed, stretch)));
                }
            }
            self.owed[lap].push(owed);
        }
        owed
    }

    fn follow_loop(&mut self, inquiry: &mut Inquiry, at: usize, entry: Owed, stretch: &mut Stretch) -> Owed {
        let (lap, outer, open) = (&inquiry.course.laps[at], stretch.lap, stretch.open.clone());
        self.cut(stretch, at, open.clone());
        let after = match self.summaries.get(at) {
            Some(Summary { so_far, total }) => {
                let net = inquiry.terms().add(entry.net, so_far);
                self.follow(inquiry, Owed { net, ..entry }, stretch);
                let total = inquiry.terms().choose(lap.entered, total, ZERO);
                Owed { net: inquiry.terms().add(entry.net, total), ..entry }
            }
            None => {
                stretch.demands.push(Demand { when: lap.is_first, owed: entry, must: Must::Enter(at) });
                self.cut(stretch, at, [&open[..], &[at]].concat());
                let (var, base) = inquiry.unknown(Interval::ANY, false);
                self.stand_ins[at] = Some(var);
                let last = self.follow(inquiry, Owed { base, net: ZERO }, stretch);
                stretch.demands.push(Demand { when: lap.continues, owed: last, must: Must::Continue(at) });
                let terms = inquiry.terms();
                let base = terms.choose(lap.entered, last.base, entry.base);
                Owed { base, net: terms.choose(lap.entered, last.net, entry.net) }
            }
        };
        self.cut(stretch, outer, open);
        stretch.ended = at + 1;
        after
    }

    fn cut(&mut self, stretch: &mut Stretch, lap: usize, open: Vec<usize>) {
        let next = Stretch { lap, ended: stretch.ended, open, demands: vec![] };
        self.stretches.push(std::mem::replace(stretch, next));
    }

    /// That an iteration of this lap is one that its invariant allows. An invariant says "never" with a negative value.
    pub fn is_allowed(&self, inquiry: &mut Inquiry, lap: usize) -> Term {
        let Some(var) = self.stand_ins[lap] else { return TRUE };
        let owed = inquiry.terms().var(var);
        let is_allowed = inquiry.terms().le(ZERO, owed);
        inquiry.implies(inquiry.course.laps[lap].reach, is_allowed)
    }

    /// Whether `goal` holds in every iteration of a lap, by the invariants that were proved.
    pub fn holds(&self, inquiry: &mut Inquiry, (lap, ended): (usize, usize), goal: Term) -> Result<bool> {
        let claim = inquiry.implies(inquiry.course.laps[lap].reach, goal);
        let course = inquiry.course;
        let around = (0..course.laps.len()).filter(|&outer| course.holds(outer, lap));
        let allowed = around.map(|outer| self.is_allowed(inquiry, outer)).collect_vec();
        let premise = self.facts.about(inquiry.terms(), [&allowed[..], &[claim]].concat(), ended);
        let premise = inquiry.terms().all(allowed.into_iter().chain([premise]));
        let claim = inquiry.implies(premise, claim);
        let claim = inquiry.terms().substitute(claim, &self.invariants);
        Ok(inquiry.ask(claim)?.is_ok())
    }

    /// It may use no invariant, since those rest on it.
    fn are_modest(&self, inquiry: &mut Inquiry) -> Result<bool> {
        let (course, facts) = (inquiry.course, inquiry.facts.clone());
        for (at, lap) in course.laps.iter().enumerate() {
            let mut goals = Vec::new();
            for step in &lap.steps {
                if let &Step::Event(when, event) = step
                    && let Some((tally, _)) = self.scale.tally(event)
                {
                    let is_modest = self.scale.is_modest(inquiry, tally);
                    goals.push(inquiry.implies(when, is_modest));
                }
            }
            let goal = inquiry.terms().all(goals.into_iter().unique());
            if goal != TRUE && !inquiry.holds(&facts, (at, at), goal)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Must {
    /// `target` is what an invariant says, if it names one.
    pub fn condition(self, inquiry: &mut Inquiry, owed: Term, target: Term) -> Term {
        let terms = inquiry.terms();
        let stop = terms.int(MOST_OWED + 1);
        match self {
            Must::BeInRange => terms.below(owed, stop),
            Must::BeZero => terms.eq(owed, ZERO),
            Must::Enter(_) | Must::Continue(_) => terms.eq(owed, target),
        }
    }
}
