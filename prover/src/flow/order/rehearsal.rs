//! Runs a course on the tables of a counterexample, to show the learner cases that really happen.
//!
//! That costs far less than a query, and tells what is owed where a failed demand tells only how it changes.

use itertools::Itertools;

use super::counts::Counts;
use super::course::Step;
use super::inquiry::Inquiry;
use crate::flow::infer::Sample;
use crate::flow::terms::{Term, Var};

const MOST_ITERATIONS: usize = 400;

/// Is told of the top of each iteration of a lap that has an invariant, and of what is owed there.
type Witness<'w> = dyn FnMut(usize, i32, &mut Sample, &mut Inquiry) -> Option<()> + 'w;

struct Rehearsal<'r, 'w> {
    counts: &'r Counts,
    witness: &'r mut Witness<'w>,
    left: usize,
}

/// It stops early at a value that the sample does not give.
pub fn rehearse(counts: &Counts, sample: &mut Sample, inquiry: &mut Inquiry, witness: &mut Witness) {
    Rehearsal { counts, witness, left: MOST_ITERATIONS }.body(inquiry.course.root(), sample, inquiry);
}

impl Rehearsal<'_, '_> {
    fn body(&mut self, at: usize, sample: &mut Sample, inquiry: &mut Inquiry) -> Option<()> {
        let course = inquiry.course;
        for (step, owed) in course.laps[at].steps.iter().zip(&self.counts.owed[at]) {
            if let Step::Lap(inner) = *step
                && sample.holds(inquiry.terms(), course.laps[inner].entered)?
            {
                let owed = owed.total(inquiry);
                crate::deep(|| self.iterations(inner, owed, sample, inquiry))?;
            }
        }
        Some(())
    }

    fn iterations(&mut self, at: usize, entry: Term, sample: &mut Sample, inquiry: &mut Inquiry) -> Option<()> {
        let (lap, stand_in) = (&inquiry.course.laps[at], self.counts.stand_ins[at]);
        let last = self.counts.owed[at].last()?.total(inquiry);
        let firsts = lap.indices.iter().map(|&(index, [start, _])| (index, start));
        let mut moves = firsts.chain(stand_in.map(|var| (var, entry))).collect_vec();
        loop {
            self.left = self.left.checked_sub(1)?;
            assign(&moves, sample, inquiry);
            if let Some(var) = stand_in {
                let owed = inquiry.terms().var(var);
                (self.witness)(at, sample.value(inquiry.terms(), owed)?, sample, inquiry)?;
            }
            self.body(at, sample, inquiry)?;
            if !sample.holds(inquiry.terms(), lap.continues)? {
                assign(&lap.results, sample, inquiry);
                return Some(());
            }
            moves = lap.next.iter().copied().chain(stand_in.map(|var| (var, last))).collect();
        }
    }
}

/// Every value is worked out before any is assigned.
fn assign(pairs: &[(Var, Term)], sample: &mut Sample, inquiry: &mut Inquiry) {
    let values = pairs.iter().map(|&(var, term)| (var, sample.value(inquiry.terms(), term))).collect_vec();
    sample.assign(values);
}
