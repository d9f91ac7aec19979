//! Claims under which no copy is disturbed while it is in flight.
//!
//! A wait names no copy. It shows that copies have ended only when it *drains* its semaphore: all that was started on
//! that semaphore has then been awaited. So the starts and waits since the last drain are kept in a *ledger*, each
//! with the condition under which it is still open. A touch must miss every start that is open.
//!
//! For a loop, the ledger at the top of an iteration is guessed: what was open before the loop, or else what the
//! iteration before has started. It is claimed that the iteration leaves no more than that open. A ledger that lists a
//! start too many is harmless, since a wait that would drain it then never returns.
//!
//! The claims are written in the walk's values, which are right up to the first disturbance. So if all hold, there
//! is no first one.

use rustc_hash::FxHashSet;

use super::copies::{Event, Part, Tally, What};
use super::laps::Laps;
use crate::deep;
use crate::flow::record::{Claim, Frame, Record};
use crate::flow::terms::{FALSE, LoopId, TRUE, Term, Terms, ZERO};
use crate::spec::Program;
use crate::spec::program::RefId;

/// With the limit on a copy's size, this keeps a ledger's sum from wrapping.
const LONGEST_LEDGER: usize = 30;
/// A loop is gone through twice for each time that the one around it is.
const MOST_STEPS: usize = 100_000;

#[derive(Clone)]
struct Entry {
    open: Term,
    tally: Tally,
    /// `None` for a wait, whose amount counts against the starts.
    uses: Option<Vec<(Part, RefId)>>,
}

struct Audit<'a, 'p> {
    record: &'a mut Record<'p>,
    program: &'a Program,
    /// The refs whose values were used, and rest on this semaphore.
    at_stake: Vec<RefId>,
    claims: Vec<(Claim, Vec<RefId>)>,
    steps: usize,
}

/// Each claim comes with the refs that cannot be followed without it. Only those that were `loaded` from matter.
pub fn claims(
    record: &mut Record,
    program: &Program,
    events: &[Event],
    loaded: &FxHashSet<RefId>,
) -> Vec<(Claim, Vec<RefId>)> {
    let mut all = Vec::new();
    for semaphore in (0..program.refs.len()).map(RefId) {
        let (mut cells, mut at_stake) = (Vec::new(), Vec::new());
        for event in events {
            if let What::Start(tally, uses) = &event.what
                && tally.of == semaphore
                && uses.iter().any(|used| loaded.contains(&used.1))
            {
                cells.push(&tally.cell);
                at_stake.extend(uses.iter().map(|used| used.1).filter(|of| loaded.contains(of)));
            }
        }
        if cells.is_empty() {
            continue;
        }
        let bears = |event: &&Event| match &event.what {
            What::Start(tally, _) | What::Wait(tally) => {
                tally.of == semaphore && cells.iter().any(|cell| !are_apart(&record.terms, cell, &tally.cell))
            }
            What::Touch(_) => true,
        };
        let events: Vec<&Event> = events.iter().filter(bears).collect();
        let grid = record.loops.iter().position(|each| each.counter.is_none()).map(LoopId);
        let mut audit = Audit { record, program, at_stake, claims: vec![], steps: 0 };
        match grid {
            Some(grid) => audit.repeat(grid, &events, &[], TRUE, vec![]),
            None => audit.run(&events, 0, vec![]),
        };
        if audit.steps > MOST_STEPS {
            audit.claim(&[], FALSE, audit.at_stake.clone());
        }
        all.append(&mut audit.claims);
    }
    all
}

fn are_apart(terms: &Terms, a: &[Term], b: &[Term]) -> bool {
    a.iter().zip(b).any(|(&a, &b)| terms.value(a).zip(terms.value(b)).is_some_and(|(a, b)| a != b))
}

impl Audit<'_, '_> {
    fn claim(&mut self, scope: &[Frame], condition: Term, refs: Vec<RefId>) {
        if condition != TRUE {
            self.claims.push((Claim { scope: scope.to_vec(), condition }, refs));
        }
    }

    /// Goes through a loop's body, whose events share their first `depth` frames.
    fn run(&mut self, mut events: &[&Event], depth: usize, mut ledger: Vec<Entry>) -> Vec<Entry> {
        while let Some(Event { scope, what }) = events.first().filter(|_| self.steps <= MOST_STEPS) {
            self.steps += if ledger.len() > LONGEST_LEDGER { MOST_STEPS } else { 1 };
            let guards =
                scope[depth..].iter().map_while(|it| if let Frame::Guard(test) = it { Some(*test) } else { None });
            let guards: Vec<Term> = guards.collect();
            let (inside, reached) = (depth + guards.len() + 1, self.record.terms.all(guards));
            let mut count = 1;
            match (scope.get(inside - 1), what) {
                (Some(&Frame::Loop(id)), _) => {
                    count = events.iter().take_while(|event| event.scope.starts_with(&scope[..inside])).count();
                    ledger = deep(|| self.repeat(id, &events[..count], &scope[..inside], reached, ledger));
                }
                (_, What::Start(tally, uses)) => {
                    ledger.push(Entry { open: reached, tally: tally.clone(), uses: Some(uses.clone()) })
                }
                (_, What::Wait(tally)) => self.wait(&mut ledger, tally, reached),
                (_, What::Touch(part)) => self.touch(&ledger, part, scope),
            }
            ledger.retain(|entry| entry.open != FALSE);
            events = &events[count..];
        }
        ledger
    }

    fn wait(&mut self, ledger: &mut Vec<Entry>, tally: &Tally, reached: Term) {
        let terms = &mut self.record.terms;
        ledger.push(Entry { open: reached, tally: tally.clone(), uses: None });
        let (mut sums, mut counted) = ([ZERO; 2], Vec::new());
        for entry in ledger.iter() {
            let axes = entry.tally.cell.iter().zip(&tally.cell).filter(|(a, b)| a != b);
            let equal: Vec<Term> = axes.map(|(&a, &b)| terms.eq(a, b)).collect();
            let open = if entry.open == reached { TRUE } else { entry.open };
            let is_here = if are_apart(terms, &entry.tally.cell, &tally.cell) { FALSE } else { terms.all(equal) };
            let counts = if is_here == FALSE { FALSE } else { terms.all([open, is_here]) };
            let (amount, sum) =
                (terms.choose(counts, entry.tally.amount, ZERO), &mut sums[usize::from(entry.uses.is_some())]);
            *sum = terms.add(*sum, amount);
            counted.push(counts);
        }
        let drains = if terms.are_equal_sums(sums[0], sums[1]) { TRUE } else { terms.eq(sums[0], sums[1]) };
        for (entry, counts) in ledger.iter_mut().zip(counted).filter(|pair| pair.1 != FALSE && drains != FALSE) {
            let closes = terms.all([if entry.open == reached { TRUE } else { reached }, counts, drains]);
            let stays = terms.not(closes);
            entry.open = if stays == FALSE { FALSE } else { terms.all([entry.open, stays]) };
        }
    }

    fn touch(&mut self, ledger: &[Entry], touched: &Part, scope: &[Frame]) {
        for entry in ledger {
            for (part, doubted) in entry.uses.iter().flatten() {
                if part.of == touched.of && (part.writes || touched.writes) && self.at_stake.contains(doubted) {
                    let terms = &mut self.record.terms;
                    let axes = part.ends.iter().zip(&touched.ends);
                    let meet: Vec<Term> =
                        axes.flat_map(|(a, b)| [terms.le(a[0], b[1]), terms.le(b[0], a[1])]).collect();
                    let disturbs =
                        if meet.contains(&FALSE) { FALSE } else { terms.all([entry.open].into_iter().chain(meet)) };
                    let condition = terms.not(disturbs);
                    self.claim(scope, condition, vec![*doubted]);
                }
            }
        }
    }

    /// `scope` is that of the loop's body, and `reached` says whether its statement is.
    fn repeat(
        &mut self,
        id: LoopId,
        events: &[&Event],
        scope: &[Frame],
        reached: Term,
        before: Vec<Entry>,
    ) -> Vec<Entry> {
        if events.iter().all(|event| matches!(event.what, What::Touch(_))) {
            return self.run(events, scope.len(), before);
        }
        let claimed = self.claims.len();
        let left = self.run(events, scope.len(), vec![]);
        self.claims.truncate(claimed);
        let starts: Vec<Entry> = left.iter().filter(|entry| entry.uses.is_some()).cloned().collect();
        let laps = Laps::of(self.record, self.program, id).filter(|laps| {
            let mut parts = starts.clone().into_iter().flat_map(|mut it| it.terms().map(|it| *it).collect::<Vec<_>>());
            !left.is_empty() && parts.all(|term| laps.decide(self.record, term, &[]))
        });
        let Some(laps) = laps else {
            let at_end = self.run(events, scope.len(), before.clone());
            self.claim_no_more(scope, at_end, &before);
            return before;
        };
        let terms = &mut self.record.terms;
        let (is_first, ran) = (terms.eq(laps.now, laps.start), terms.all([reached, laps.entered]));
        let handed_to = |terms: &mut Terms, number: Term, has_one_before: Term| {
            let previous = terms.offset(number, -1);
            let (pairs, has_none) = (laps.at(terms, previous), terms.not(has_one_before));
            let (mut old, mut new) = (before.clone(), starts.clone());
            new.iter_mut().flat_map(Entry::terms).for_each(|term| *term = terms.substitute(*term, &pairs));
            old.iter_mut().for_each(|entry| entry.open = terms.all([has_none, entry.open]));
            new.iter_mut().for_each(|entry| entry.open = terms.all([has_one_before, entry.open]));
            [old, new].concat()
        };
        let is_later = terms.not(is_first);
        let (top, after) = (handed_to(terms, laps.now, is_later), handed_to(terms, laps.stop, ran));
        let at_end = self.run(events, scope.len(), top);
        self.claim_no_more(scope, at_end, &starts);
        after
    }

    /// Claims that each entry which is open is one of `allowed`, and that this is open too.
    fn claim_no_more(&mut self, scope: &[Frame], ledger: Vec<Entry>, allowed: &[Entry]) {
        let mut allowed = allowed.to_vec();
        let terms = &mut self.record.terms;
        let mut conditions = Vec::new();
        for entry in ledger {
            let twin = allowed
                .iter()
                .position(|other| other.tally == entry.tally && other.uses == entry.uses)
                .map(|at| allowed.remove(at));
            conditions.push(match twin {
                Some(twin) if twin.open == entry.open => TRUE,
                Some(twin) if entry.uses.is_some() => terms.choose(entry.open, twin.open, TRUE),
                Some(twin) => terms.eq(entry.open, twin.open),
                None => terms.not(entry.open),
            });
        }
        // A wait that is listed and has been closed would make a later one seem to drain.
        conditions.extend(allowed.iter().filter(|entry| entry.uses.is_none()).map(|entry| terms.not(entry.open)));
        let condition = terms.all(conditions);
        self.claim(scope, condition, self.at_stake.clone());
    }
}

impl Entry {
    fn terms(&mut self) -> impl Iterator<Item = &mut Term> {
        let ends = self.uses.iter_mut().flatten().flat_map(|used| used.0.ends.iter_mut().flatten());
        [&mut self.open, &mut self.tally.amount].into_iter().chain(&mut self.tally.cell).chain(ends)
    }
}
