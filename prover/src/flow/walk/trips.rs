//! How often a `while` loop runs.
//!
//! If a part of its test compares a fixed value with one that moves by a fixed step, that part first fails after a
//! known number of iterations. If it is the whole test, the loop runs exactly that often, and otherwise at most.
//! Any other loop runs an unknown number of times, and each iteration but the first only where its test holds.

use super::Walk;
use super::loops::Open;
use super::reach::Dependency;
use crate::flow::terms::{FALSE, Kind, LoopId, Node, Term, Unknown, ZERO};
use crate::spec::graph::Binary;

/// Between these, neither side of a comparison wraps before it fails.
const SAFE: i32 = (1 << 30) - 1;

enum Bound {
    /// The whole test is that a counter, which goes up by one, is below a limit.
    Range([Term; 2]),
    /// The part fails after `trips` iterations, provided that `valid` holds.
    Steps { trips: Term, valid: Term, alone: bool },
}

impl Walk<'_> {
    /// Sets the loop's range and guard, and returns its number of iterations. There are at most `most`.
    pub(super) fn count_trips(&mut self, open: &Open, entered: Term, holds: Term, most: Term) -> Term {
        let own = &self.carrying[open.id.0];
        let (is_first, time) = (own.is_first, own.times[0]);
        let reason = format!("gridproof does not follow how often {} runs", own.place);
        self.dependencies.insert(open.counter, vec![Dependency::Term(holds), Dependency::Term(entered)]);
        let bound = self.bound(open.id, holds);
        let range = |start, stop| Kind::Ranged { start, stop, of: Some(open.id) };
        if let Some(Bound::Range([start, stop])) = bound {
            self.record.terms[open.counter].kind = range(start, stop);
            let trips = self.record.terms.sub(stop, start);
            return self.depending(trips, vec![Dependency::Term(holds)]).1;
        }
        let (high, now) = (self.record.terms.value(most), self.now());
        let unknown = Unknown { reason: reason.clone(), low: Some(1), high: high.map(|high| high.max(1)), known: None };
        let some = self.unknown("trips", unknown, now, vec![Dependency::Term(holds)]);
        let (goes_on, terms) = (self.record.maybe(reason, time), &mut self.record.terms);
        let later = terms.all([goes_on, holds]);
        let reached = terms.or(is_first, later);
        let (trips, valid, exact) = match bound {
            Some(Bound::Steps { trips, valid, alone }) => (trips, valid, if alone { valid } else { FALSE }),
            _ => (most, FALSE, FALSE),
        };
        let (stop, runs) = (terms.choose(valid, trips, most), terms.or(exact, reached));
        terms[open.counter].kind = range(ZERO, stop);
        self.record.loops[open.id.0].guard = terms.all([entered, runs]);
        let at_most = if valid == FALSE { some } else { terms.binary(Binary::Min, some, stop) };
        let trips = terms.choose(exact, trips, at_most);
        self.depending(trips, vec![Dependency::Term(holds)]).1
    }

    fn bound(&mut self, id: LoopId, holds: Term) -> Option<Bound> {
        let (position, terms) = (self.carrying[id.0].iteration?.position, &mut self.record.terms);
        let (k, mut pending, mut parts) = (terms.var(position), vec![terms.resolve(holds)], Vec::new());
        while let Some(test) = pending.pop().filter(|_| parts.len() < 64) {
            match terms[test] {
                Node::Binary(Binary::And, a, b) if terms.is_boolean(test) => pending.extend([b, a]),
                Node::Select { test: a, then: b, otherwise: FALSE, lazy: true } => pending.extend([b, a]),
                _ => parts.push(test),
            }
        }
        let alone = parts.len() == 1;
        parts.into_iter().find_map(|part| {
            let terms = &mut self.record.terms;
            let Node::Binary(op @ (Binary::Lt | Binary::Le), lesser, greater) = terms[part] else { return None };
            let ((rise, low), (fall, high)) = (terms.split(lesser, k), terms.split(greater, k));
            let (gap, closing) = (terms.sub(high, low), rise.checked_sub(fall)?);
            // A later part may be undefined where an earlier one stops the loop.
            let is_safe = alone || !terms.traits(gap).may_fault;
            ((rise == 0 || fall == 0) && (1..=SAFE).contains(&closing) && is_safe).then_some(())?;
            self.record.is_fixed(gap, id, &[]).then_some(())?;
            let terms = &mut self.record.terms;
            if (op, rise, alone) == (Binary::Lt, 1, true) {
                return Some(Bound::Range([low, high]));
            }
            let least = terms.int(-SAFE);
            let valid = [low, high].map(|end| [terms.le(least, end), terms.with(Binary::Le, end, SAFE)]);
            let reach = terms.with(Binary::Sub, gap, i32::from(op == Binary::Lt));
            let later = terms.with(Binary::FloorDiv, reach, closing);
            Some(Bound::Steps { trips: terms.offset(later, 1), valid: terms.all(valid.concat()), alone })
        })
    }
}
