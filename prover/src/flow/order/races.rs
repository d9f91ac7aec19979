//! Proves that nothing touches the watched element of a ref while a copy that conflicts with it may be in flight.
//!
//! Such a copy is in flight from its start until the watched semaphore is owed nothing. At the top of an iteration it
//! was started before the loop, or by an earlier iteration, which gets variables of its own.

use itertools::Itertools;

use super::counts::Counts;
use super::course::Step;
use super::inquiry::Inquiry;
use crate::flow::terms::{FALSE, TRUE, Term, Var, ZERO};
use crate::flow::walk::{Event, Use};
use crate::spec::program::{Owner, RefId};
use crate::spec::{Program, Result, RuleId};

/// Whether a copy on the watched semaphore may be reading the watched element, and whether one may be writing it.
type Flying = [Term; 2];

struct Watch<'c> {
    /// `Unawaited` is about the ends of scopes, and `BufferRace` about accesses.
    rule: RuleId,
    counts: &'c Counts,
    of: RefId,
    ended: usize,
    /// Each with its lap, and how many laps have ended by then.
    goals: Vec<((usize, usize), Term)>,
}

fn uses(event: &Event) -> &[Use] {
    match event {
        Event::Give(_, uses) => uses,
        Event::Use(used) => std::slice::from_ref(used),
        Event::Take(_) | Event::End(_) => &[],
    }
}

/// Returns a ref for which the rule is not proved of the copies on one semaphore.
pub fn in_flight(rule: RuleId, counts: &Counts, inquiry: &mut Inquiry) -> Result<Option<RefId>> {
    let course = inquiry.course;
    let events = course.events_in(inquiry.record(), course.root());
    let copies = events.iter().filter(|(_, event)| counts.scale.tally(event).is_some());
    let is_at_stake = |&of: &RefId| {
        events.iter().any(|(_, event)| match rule {
            RuleId::Unawaited => matches!(event, Event::End(own) if *own == of),
            _ => uses(event).iter().any(|used| used.of == of && used.writes),
        })
    };
    for of in copies.flat_map(|(_, event)| uses(event)).map(|used| used.of).unique().filter(is_at_stake) {
        let mut watch = Watch { rule, counts, of, ended: 0, goals: vec![] };
        watch.follow(course.root(), [FALSE; 2], inquiry);
        for (place, goals) in &watch.goals.into_iter().unique().chunk_by(|goal| goal.0) {
            let goal = inquiry.terms().all(goals.map(|goal| goal.1));
            if goal != TRUE && !counts.holds(inquiry, place, goal)? {
                return Ok(Some(of));
            }
        }
    }
    Ok(None)
}

impl Watch<'_> {
    fn follow(&mut self, lap: usize, mut flying: Flying, inquiry: &mut Inquiry) -> Flying {
        // Only a wait can end a copy, so what is owed matters only after one, and at the edge of a loop.
        let mut may_have_landed = true;
        for (step, owed) in inquiry.course.laps[lap].steps.iter().zip(&self.counts.owed[lap]) {
            let is_a_wait = matches!(step, Step::Event(_, Event::Take(tally)) if tally.of == self.counts.scale.of);
            if may_have_landed && !is_a_wait {
                flying = unless_drained(flying, owed.total(inquiry), inquiry);
            }
            may_have_landed = is_a_wait || matches!(step, Step::Lap(_));
            flying = match *step {
                Step::Event(when, event) => self.pass(lap, when, event, flying, inquiry),
                Step::Lap(inner) => {
                    let earlier = self.started_earlier(inner, inquiry);
                    let top = [0, 1].map(|kind| inquiry.terms().or(flying[kind], earlier[kind]));
                    let (last, own) = (crate::deep(|| self.follow(inner, top, inquiry)), &inquiry.course.laps[inner]);
                    self.ended = inner + 1;
                    [0, 1].map(|kind| inquiry.terms().choose(own.entered, last[kind], flying[kind]))
                }
            };
        }
        flying
    }

    fn pass(&mut self, lap: usize, when: Term, event: &Event, flying: Flying, inquiry: &mut Inquiry) -> Flying {
        let conflicts = match (self.rule, event) {
            (RuleId::Unawaited, &Event::End(of)) => vec![Use { of, hits: TRUE, writes: true }],
            (RuleId::Unawaited, _) => vec![],
            _ => uses(event).to_vec(),
        };
        let terms = inquiry.terms();
        for used in conflicts.into_iter().filter(|used| used.of == self.of) {
            let (rival, hits) =
                (terms.or(flying[1], if used.writes { flying[0] } else { FALSE }), terms.resolve(used.hits));
            if rival != FALSE {
                let clash = terms.all([when, hits, rival]);
                self.goals.push(((lap, self.ended), terms.not(clash)));
            }
        }
        // A copy must not disturb itself either.
        let own = uses(event).iter().filter(|used| used.of == self.of && self.rule == RuleId::BufferRace);
        for (a, b) in own.tuple_combinations().filter(|(a, b)| a.writes || b.writes) {
            let hits = terms.resolve_all([when, a.hits, b.hits]);
            let clash = terms.all(hits);
            self.goals.push(((lap, self.ended), terms.not(clash)));
        }
        let started = self.starts(when, event, inquiry);
        [0, 1].map(|kind| either(flying[kind], started[kind], inquiry))
    }

    fn starts(&self, when: Term, event: &Event, inquiry: &mut Inquiry) -> Flying {
        let mut started = [FALSE; 2];
        let Some((tally, _)) = self.counts.scale.tally(event) else { return started };
        for used in uses(event).iter().filter(|used| used.of == self.of) {
            let hits = inquiry.terms().resolve_all([when, tally.hits, used.hits]);
            let (hits, kind) = (inquiry.terms().all(hits), usize::from(used.writes));
            started[kind] = either(started[kind], hits, inquiry);
        }
        started
    }

    fn started_earlier(&self, at: usize, inquiry: &mut Inquiry) -> Flying {
        let (course, mut started) = (inquiry.course, [FALSE; 2]);
        for (when, event) in course.events_in(inquiry.record(), at) {
            let own = self.starts(when, event, inquiry);
            started = [0, 1].map(|kind| either(started[kind], own[kind], inquiry));
        }
        let indices = course.laps[at].indices.iter().map(|index| inquiry.terms().var(index.0)).collect_vec();
        let mut variables = inquiry.terms().variables([&started[..], &indices].concat());
        variables.retain(|&var| !course.is_outside(inquiry.record(), var, at));
        let twins = twins(variables, inquiry);
        let terms = inquiry.terms();
        let is_earlier = indices.into_iter().rev().fold(FALSE, |if_equal, now| {
            let then = terms.substitute(now, &twins);
            let (is_equal, is_less) = (terms.eq(then, now), terms.lt(then, now));
            terms.choose(is_equal, if_equal, is_less)
        });
        started.map(|own| {
            let then = terms.substitute(own, &twins);
            if then == FALSE { FALSE } else { terms.all([is_earlier, then]) }
        })
    }
}

fn either(a: Term, b: Term, inquiry: &mut Inquiry) -> Term {
    if b == FALSE { a } else { inquiry.terms().or(a, b) }
}

fn unless_drained(flying: Flying, owed: Term, inquiry: &mut Inquiry) -> Flying {
    let is_drained = inquiry.terms().eq(owed, ZERO);
    flying.map(|own| if own == FALSE { FALSE } else { inquiry.terms().choose(is_drained, FALSE, own) })
}

/// A new unknown for each variable, with the same bounds.
fn twins(variables: Vec<Var>, inquiry: &mut Inquiry) -> Vec<(Var, Term)> {
    let twin = |var: Var| {
        let (own, boolean) = (inquiry.terms().var(var), inquiry.terms()[var].boolean);
        let twin = inquiry.unknown(inquiry.interval(own), false).1;
        (var, if boolean { inquiry.terms().truth(twin) } else { twin })
    };
    variables.into_iter().map(twin).collect()
}

/// Nothing orders two indices of the parallel axes. Returns a ref in which they are not proved to keep apart.
pub fn between_cores(program: &Program, inquiry: &mut Inquiry) -> Result<Option<RefId>> {
    let course = inquiry.course;
    let is_common = |used: &&Use| {
        let is_a_block = program.operand_of(used.of).is_some_and(|blocked| program.is_staged(blocked));
        !course.shared.is_empty() && !is_a_block && matches!(program[used.of].owner, Owner::Device | Owner::Cluster)
    };
    let events = course.events_in(inquiry.record(), course.root());
    let all =
        events.into_iter().flat_map(|(when, event)| uses(event).iter().filter(is_common).map(move |used| (when, used)));
    let all = all.collect_vec();
    for of in all.iter().filter(|(_, used)| used.writes).map(|(_, used)| used.of).unique() {
        let (mut touches, mut writes) = (FALSE, FALSE);
        for &(when, used) in all.iter().filter(|(_, used)| used.of == of) {
            let hits = inquiry.terms().resolve(used.hits);
            let hits = inquiry.terms().all([when, hits]);
            touches = either(touches, hits, inquiry);
            writes = either(writes, if used.writes { hits } else { FALSE }, inquiry);
        }
        let axes = course.shared.iter().map(|&(axis, _)| inquiry.terms().var(axis)).collect_vec();
        let mut variables = inquiry.terms().variables([&axes[..], &[touches]].concat());
        variables.retain(|&var| !course.is_watched(var));
        let (twins, terms) = (twins(variables, inquiry), inquiry.terms());
        let (mut meet, mut same) = (vec![writes, terms.substitute(touches, &twins)], Vec::new());
        for (&axis, &(_, size)) in axes.iter().zip(&course.shared) {
            let twin = terms.substitute(axis, &twins);
            meet.push(terms.below(twin, size));
            same.push(terms.eq(axis, twin));
        }
        let (meet, same) = (terms.all(meet), terms.all(same));
        let claim = inquiry.implies(meet, same);
        if inquiry.ask(claim)?.is_err() {
            return Ok(Some(of));
        }
    }
    Ok(None)
}
