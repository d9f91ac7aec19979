//! The loops that change what a semaphore is owed by an amount with a closed form. They need no invariant.

use itertools::Itertools;

use super::counts::{Batch, MOST_OWED, Scale};
use super::course::{Carry, Step};
use super::inquiry::{Facts, Inquiry};
use crate::flow::terms::{Interval, Node, ONE, TRUE, Term, ZERO};
use crate::spec::Result;
use crate::spec::graph::Binary;

/// What the iterations before this one have added, and what they all add if there are any.
#[derive(Clone, Copy)]
pub struct Summary {
    pub so_far: Term,
    pub total: Term,
}

pub struct Summaries {
    scale: Scale,
    found: Vec<Option<Summary>>,
    /// What one iteration of each lap adds, if the loops inside it have summaries.
    nets: Vec<Option<Term>>,
    /// For each lap, its own starts and waits.
    pub batches: Vec<Vec<Batch>>,
}

impl Summaries {
    pub fn of(scale: Scale, inquiry: &mut Inquiry, facts: &mut Facts) -> Result<Self> {
        let count = inquiry.course.laps.len();
        let mut own = Summaries { scale, found: vec![None; count], nets: vec![], batches: vec![] };
        for at in 0..count {
            let inner = inquiry.course.laps[at].inner().collect_vec();
            for (&first, &second) in inner.iter().tuple_combinations() {
                own.match_up([first, second], inquiry, facts)?;
            }
            own.add_up(at, inquiry);
            if let Some(net) = own.nets[at].filter(|_| at != inquiry.course.root()) {
                own.found[at] = own.closed_form(at, net, inquiry, facts)?;
            }
        }
        Ok(own)
    }

    pub fn get(&self, lap: usize) -> Option<Summary> {
        self.found[lap]
    }

    fn add_up(&mut self, at: usize, inquiry: &mut Inquiry) {
        let (course, mut batches, mut totals) = (inquiry.course, Vec::<Batch>::new(), Some(ZERO));
        for step in &course.laps[at].steps {
            match *step {
                Step::Event(when, event) => {
                    if let Some((batch, has_joined)) = self.scale.batch(inquiry, (when, event), batches.last().copied())
                    {
                        batches.truncate(batches.len() - usize::from(has_joined));
                        batches.push(batch);
                    }
                }
                Step::Lap(inner) => {
                    totals = totals.zip(self.found[inner]).map(|(sum, summary)| {
                        let total = inquiry.terms().choose(course.laps[inner].entered, summary.total, ZERO);
                        inquiry.terms().add(sum, total)
                    });
                }
            }
        }
        self.nets.push(totals.map(|sum| batches.iter().fold(sum, |net, batch| batch.added_to(inquiry, net))));
        self.batches.push(batches);
    }

    fn closed_form(&self, at: usize, net: Term, inquiry: &mut Inquiry, facts: &mut Facts) -> Result<Option<Summary>> {
        let (course, lap) = (inquiry.course, &inquiry.course.laps[at]);
        let is_balanced = inquiry.terms().eq(net, ZERO);
        if inquiry.terms().are_equal_sums(net, ZERO) || inquiry.holds(facts, (at, at), is_balanced)? {
            return Ok(Some(Summary { so_far: ZERO, total: ZERO }));
        }
        let Some([count, trips]) = lap.counted else { return Ok(None) };
        let steady = course.is_fixed(inquiry.record(), net, at).then(|| {
            let [so_far, total] = [count, trips].map(|times| times_over(inquiry, net, times));
            Summary { so_far, total }
        });
        // If a carry counts it, a later loop may wait for as much as that carry says.
        let (&[batch], true) = (&self.batches[at][..], steady.is_none() || !lap.carries.is_empty()) else {
            return Ok(steady);
        };
        for (so_far, total) in guesses(at, batch, inquiry) {
            let Some(next) = course.in_the_next(inquiry.record(), so_far, at) else { continue };
            let terms = inquiry.terms();
            let after = terms.add(so_far, net);
            let total = total.unwrap_or(after);
            let (begins, expected) = (terms.eq(so_far, ZERO), terms.choose(lap.continues, next, total));
            let both = [inquiry.implies(lap.is_first, begins), inquiry.terms().eq(after, expected)];
            let goal = inquiry.terms().all(both);
            if inquiry.holds(facts, (at, at), goal)? {
                if lap.inner().all(|inner| self.found[inner].is_some_and(|it| it.total == ZERO)) {
                    note_bounds(at, batch, so_far, inquiry, facts);
                }
                return Ok(Some(Summary { so_far, total }));
            }
        }
        Ok(steady)
    }

    /// One loop starts copies of any sizes, and a later one waits for the same. Their sum then needs no closed form.
    fn match_up(&mut self, pair: [usize; 2], inquiry: &mut Inquiry, facts: &mut Facts) -> Result<()> {
        let (course, [first, second]) = (inquiry.course, pair.map(|at| &inquiry.course.laps[at]));
        let (Some(gives), Some(takes), Some([_, trips]), Some([count, other_trips]), [None, None]) =
            (self.nets[pair[0]], self.nets[pair[1]], first.counted, second.counted, pair.map(|at| self.found[at]))
        else {
            return Ok(());
        };
        let (counter, [start, _]) = first.indices[0];
        let variables = inquiry.terms().variables([gives]).into_iter().filter(|&var| var != counter).collect_vec();
        if !variables.into_iter().all(|var| course.is_outside(inquiry.record(), var, pair[0])) {
            return Ok(());
        }
        let (most_trips, terms) = (inquiry.interval(trips).high.max(1), inquiry.terms());
        let (stop, same_turn) = (terms.int((i64::from(MOST_OWED / 4) / most_trips) as i32), terms.add(start, count));
        let given = terms.substitute(gives, &[(counter, same_turn)]);
        let (is_modest, sum) = (terms.below(gives, stop), terms.add(given, takes));
        let alike = [first.entered, terms.eq(trips, other_trips), terms.eq(sum, ZERO)];
        let alike = terms.all(alike);
        let is_counted = terms.with(Binary::Le, trips, most_trips as i32);
        let is_modest = terms.all([is_counted, is_modest]);
        if !inquiry.holds(facts, (pair[0], pair[0]), is_modest)? || !inquiry.holds(facts, (pair[1], pair[1]), alike)? {
            return Ok(());
        }
        let range = Interval::new(0, MOST_OWED / 4);
        let total = inquiry.unknown(range, false).1;
        for (at, amount) in pair.into_iter().zip([gives, given]) {
            // What the iterations before this one account for.
            let ((var, done), terms) = (inquiry.unknown(range, false), inquiry.terms());
            let with_this = terms.add(done, amount);
            let is_part = terms.le(with_this, total);
            facts.add(var, 0, terms.choose(course.laps[at].reach, is_part, TRUE));
            let [so_far, total] = [done, total].map(|it| if at == pair[0] { it } else { terms.sub(ZERO, it) });
            self.found[at] = Some(Summary { so_far, total });
        }
        Ok(())
    }
}

/// A loop whose one batch is all that it does has added no more than that for each iteration.
fn note_bounds(at: usize, batch: Batch, so_far: Term, inquiry: &mut Inquiry, facts: &mut Facts) {
    let lap = &inquiry.course.laps[at];
    let (each, trips) = (inquiry.interval(batch.amount), lap.counted.map(|[_, trips]| inquiry.interval(trips).high));
    let Some(most) =
        trips.map(|trips| trips.max(0) * each.high).filter(|&most| each.low >= 0 && most < MOST_OWED.into())
    else {
        return;
    };
    let terms = inquiry.terms();
    let (size, stop) = (if batch.takes { terms.sub(ZERO, so_far) } else { so_far }, terms.int(most as i32 + 1));
    let is_bounded = terms.below(size, stop);
    let fact = inquiry.implies(lap.reach, is_bounded);
    lap.next.iter().for_each(|&(var, _)| facts.add(var, 0, fact));
}

/// `net * times`, with the choices of `net` kept outside, so that a constant stays a constant factor.
fn times_over(inquiry: &mut Inquiry, net: Term, times: Term) -> Term {
    match inquiry.terms()[net].clone() {
        _ if net == ZERO => ZERO,
        Node::Select { test, then, otherwise, .. } => {
            let [then, otherwise] = [then, otherwise].map(|arm| crate::deep(|| times_over(inquiry, arm, times)));
            inquiry.terms().choose(test, then, otherwise)
        }
        Node::Binary(op @ (Binary::Add | Binary::Sub), a, b) if inquiry.terms().traits(net).depth < 16 => {
            let [a, b] = [a, b].map(|part| times_over(inquiry, part, times));
            inquiry.terms().binary(op, a, b)
        }
        _ => inquiry.terms().mul(net, times),
    }
}

/// For a loop with one start or wait: what it may have added so far, and in all if that has a form of its own.
fn guesses(at: usize, batch: Batch, inquiry: &mut Inquiry) -> Vec<(Term, Option<Term>)> {
    let (course, lap, mut found) = (inquiry.course, &inquiry.course.laps[at], Vec::new());
    let ((counter, [start, _]), Some([count, trips])) = (lap.indices[0], lap.counted) else { return found };
    let over = |inquiry: &mut Inquiry, amount: Term| Batch { when: TRUE, amount, ..batch }.added_to(inquiry, ZERO);
    let now = inquiry.terms().var(counter);

    // It happens until the counter reaches a limit.
    for part in inquiry.terms().parts([batch.when]) {
        if let Node::Binary(Binary::Lt, index, limit) = inquiry.terms()[part]
            && let (1, offset) = inquiry.terms().split(index, now)
        {
            let terms = inquiry.terms();
            let first = terms.add(start, offset);
            let room = terms.sub(limit, first);
            let room = terms.binary(Binary::Max, room, ZERO);
            let [so_far, total] = [count, trips].map(|times| {
                let times = inquiry.terms().binary(Binary::Min, times, room);
                let amount = inquiry.terms().mul(batch.amount, times);
                over(inquiry, amount)
            });
            found.extend(course.is_fixed(inquiry.record(), total, at).then_some((so_far, Some(total))));
        }
    }
    // A carry counts it, or what is left of it.
    let factor = match inquiry.terms()[batch.amount].clone() {
        Node::Binary(Binary::Mul, factor, _) if inquiry.terms().value(factor).is_some() => factor,
        Node::Int(_) => batch.amount,
        _ => ONE,
    };
    for &Carry { initial, now: carry, .. } in &lap.carries {
        let terms = inquiry.terms();
        for moved in [terms.sub(carry, initial), terms.sub(initial, carry)] {
            let amount = inquiry.terms().mul(factor, moved);
            found.push((over(inquiry, amount), None));
        }
    }
    found
}
