//! The cells of a table that a loop has filled: which were written, and with what.
//!
//! **By the iteration that wrote it.** Often the iteration's number alone decides whether the body writes a cell, and
//! what with. The cell then holds what the last such iteration wrote, or what it held before if there is none. That
//! iteration is guessed by inverting the store's index. Unless only one can write the cell, an unknown stands for any
//! later one, so a wrong guess loses nothing but precision.
//!
//! **By a frontier.** Otherwise the body may append at a cursor. The cells below the cursor get a state of their own,
//! whose bounds are then not spoilt by the garbage above it. The frontier is the same function of the carries at the
//! end of one iteration and at the top of the next, so this is sound whatever function is chosen.

use rustc_hash::FxHashMap;

use super::Walk;
use super::laps::Laps;
use super::memory::{Contents, ContentsId};
use super::reach::Dependency;
use super::views::Pick;
use crate::deep;
use crate::flow::record::{Frame, Item, State};
use crate::flow::terms::{FALSE, Kind, Known, LoopId, Node, TRUE, Term, Terms, Time, Unknown, Var, ZERO};
use crate::spec::graph::Binary;
use crate::spec::program::RefId;

/// A ref, as a loop leaves it or as an iteration finds it.
#[derive(Clone, Copy)]
pub struct Carried {
    pub of: RefId,
    pub by: LoopId,
    pub after: bool,
}

/// A load from a loop that is still being read.
pub struct Postponed {
    stand_in: Var,
    from: Carried,
    place: Vec<Term>,
    otherwise: Term,
}

#[derive(Clone)]
pub enum Filling {
    ByIteration(Writes),
    Below(Frontier),
    Unclear,
}

/// What one iteration does to the cell at `lanes`.
#[derive(Clone)]
pub struct Writes {
    laps: Laps,
    lanes: Vec<Var>,
    hits: Term,
    value: Term,
    /// The last iteration that hits, if the index can be inverted.
    guess: Option<Term>,
    is_unique: bool,
    /// What the other terms were taken from.
    whole: Term,
}

#[derive(Clone, Copy)]
pub struct Frontier {
    axis: usize,
    /// In terms of the loop's counter and stand-ins.
    at_the_top: Term,
    state: usize,
}

impl Walk<'_> {
    pub(super) fn filled_cell(&mut self, from: Carried, place: &[Term]) -> Term {
        let resolved = self.record.terms.resolve_all(place.iter().copied());
        let is_constant = resolved.iter().all(|&at| self.record.terms.value(at).is_some());
        if !self.loop_is_open(from.by) {
            return self.cell_of_a_closed_loop(from, place, is_constant, None);
        }
        let otherwise = self.carried_cell(from.of, from.by, from.after, place);
        if is_constant {
            return otherwise;
        }
        let time = self.time_of(self.carrying[from.by.0].times[0], place);
        let stand_in = self.record.terms.declare("cell", Kind::StandIn, time, false);
        self.postponed.push(Postponed { stand_in, from, place: place.to_vec(), otherwise });
        self.record.terms.var(stand_in)
    }

    /// Once every loop has been read.
    pub(super) fn settle_postponed(&mut self) {
        for Postponed { stand_in, from, place, otherwise } in std::mem::take(&mut self.postponed) {
            let value = self.cell_of_a_closed_loop(from, &place, false, Some(otherwise));
            self.record.terms.define(stand_in, value);
        }
    }

    fn cell_of_a_closed_loop(&mut self, from: Carried, place: &[Term], is_constant: bool, known: Option<Term>) -> Term {
        let filling = if place.is_empty() { Filling::Unclear } else { self.filling(from.of, from.by) };
        let otherwise =
            |walk: &mut Self| known.unwrap_or_else(|| walk.carried_cell(from.of, from.by, from.after, place));
        match filling {
            // A cell that is stored to by name does better as a carry.
            Filling::ByIteration(writes) if !is_constant || writes.guess.is_some() => {
                self.last_written(from, &writes, place)
            }
            Filling::Below(frontier) => {
                let otherwise = otherwise(self);
                self.below(from, frontier, place, otherwise)
            }
            _ => otherwise(self),
        }
    }

    fn filling(&mut self, of: RefId, by: LoopId) -> Filling {
        if let Some(filling) = self.fillings.get(&(of, by)) {
            return filling.clone();
        }
        // Working it out may load from this very ref.
        self.fillings.insert((of, by), Filling::Unclear);
        if let Some(writes) = self.writes(of, by) {
            self.fillings.insert((of, by), Filling::ByIteration(writes));
        } else {
            self.seek_frontier(of, by);
        }
        self.fillings[&(of, by)].clone()
    }

    /// Unlike `lanes`, it has a variable on an axis of one element too.
    pub(super) fn any_cell(&mut self, of: RefId) -> (Vec<Var>, Vec<Term>) {
        let (shape, terms) = (self.terms(&self.program[of].shape), &mut self.record.terms);
        let lanes = shape.into_iter().map(|stop| {
            let lane = terms.declare("cell", Kind::Ranged { start: ZERO, stop, of: None }, Time::LAST, false);
            (lane, terms.var(lane))
        });
        lanes.unzip()
    }

    fn writes(&mut self, of: RefId, by: LoopId) -> Option<Writes> {
        let (laps, top) = (Laps::of(&mut self.record, self.program, by)?, *self.tops.get(&(of, by))?);
        let (lanes, place) = self.any_cell(of);
        let old = self.record.terms.declare("old", Kind::StandIn, Time::LAST, false);
        let old = self.record.terms.var(old);
        self.loaded.insert((top, place.clone()), old);
        let whole = self.load(self.carrying[by.0].memory[&of][1], &place);
        let resolved = self.record.terms.resolve(whole);
        let (hits, value) = apart(&mut self.record.terms, resolved, old, &mut FxHashMap::default());
        [hits, value].into_iter().all(|term| laps.decide(&mut self.record, term, &lanes)).then_some(())?;

        let terms = &mut self.record.terms;
        let only = conjuncts(terms, hits).into_iter().find_map(|part| only_solution(terms, part, laps.now, &lanes));
        let guess = only.or_else(|| terms.parts([hits]).into_iter().find_map(|it| last(terms, it, laps.now, &lanes)));
        Some(Writes { laps, lanes, hits, value, guess, is_unique: only.is_some(), whole })
    }

    fn last_written(&mut self, Carried { of, by, after }: Carried, writes: &Writes, place: &[Term]) -> Term {
        let (before, laps) = (self.load(self.carrying[by.0].memory[&of][0], place), &writes.laps);
        let end = if after { laps.stop } else { laps.now };
        let in_iteration = |terms: &mut Terms, number: Term| {
            let mut pairs = laps.at(terms, number);
            pairs.extend(writes.lanes.iter().copied().zip(place.iter().copied()));
            let [hits, value] = [writes.hits, writes.value].map(|term| terms.substitute(term, &pairs));
            let has_run = [terms.le(laps.start, number), terms.lt(number, end), laps.entered];
            (terms.all(has_run.into_iter().chain([hits])), value)
        };
        let terms = &mut self.record.terms;
        let pairs: Vec<_> = writes.lanes.iter().copied().zip(place.iter().copied()).collect();
        let guess = match writes.guess {
            Some(guess) => terms.substitute(guess, &pairs),
            None => terms.offset(end, -1),
        };
        let (wrote, value) = in_iteration(terms, guess);
        let mut cell = terms.choose(wrote, value, before);
        if !writes.is_unique {
            let (own, label) = (&self.carrying[by.0], &self.program[of].label);
            let reason = format!("gridproof does not know when {} last wrote this cell of `{label}`", own.place);
            let time = self.time_of(own.times[usize::from(after)], place);
            let other = self.unknown("writer", Unknown { reason, ..Unknown::default() }, time, vec![]);
            let terms = &mut self.record.terms;
            let (also_wrote, value) = in_iteration(terms, other);
            let is_later = terms.lt(guess, other);
            let prevails = terms.choose(wrote, is_later, TRUE);
            let is_last = terms.all([also_wrote, prevails]);
            cell = terms.choose(is_last, value, cell);
        }
        self.depending(cell, vec![Dependency::Term(writes.whole)]).1
    }

    fn seek_frontier(&mut self, of: RefId, by: LoopId) -> Option<()> {
        let (at_end, mut inner) = (self.carrying[by.0].memory[&of][1], Vec::new());
        let (axis, at_the_top) = self.cursors(at_end, by, &mut inner)?.into_iter().find_map(|(axis, index)| {
            let at_the_top = self.at_the_top(index, by, &inner)?;
            Some((axis, at_the_top))
        })?;
        let (place, own, terms) = (self.any_cell(of).1, &self.carrying[by.0], &mut self.record.terms);
        let mut pairs: Vec<_> = own.carries.iter().map(|carry| (carry.stand_in, carry.update)).collect();
        if let Some(counter) = self.record.loops[by.0].counter {
            let now = terms.var(counter);
            pairs.push((counter, terms.offset(now, 1)));
        }
        let reached = terms.substitute(at_the_top, &pairs);
        let scope = [&own.inner[..], &[Frame::Guard(terms.lt(place[axis], reached))]].concat();
        let state = self.record.states.len();
        self.record.states.push(State::new(by, scope, ZERO, ZERO));
        self.fillings.insert((of, by), Filling::Below(Frontier { axis, at_the_top, state }));
        self.record.states[state].value = self.load(at_end, &place);
        Some(())
    }

    /// Where the loop's last store starts, on each axis. The loops around that store are added to `inner`.
    fn cursors(&self, mut from: ContentsId, by: LoopId, inner: &mut Vec<LoopId>) -> Option<Vec<(usize, Term)>> {
        loop {
            from = match self.history(from) {
                Contents::Stored { view, .. } => {
                    let starts =
                        view.turns.first()?.picks()?.iter().enumerate().filter_map(|(axis, pick)| match *pick {
                            Pick::Plain(Item::At(start) | Item::Slice { start, .. }) => Some((axis, start)),
                            _ => None,
                        });
                    return Some(starts.collect());
                }
                &Contents::Merged { then, otherwise, .. } => then.max(otherwise),
                &Contents::Carried { of, by: other, after: true } if other > by => {
                    inner.push(other);
                    self.carrying[other.0].memory[&of][1]
                }
                _ => return None,
            };
        }
    }

    /// `index` where the `inner` loops begin, if it moves and depends only on what `by` hands on.
    fn at_the_top(&mut self, mut index: Term, by: LoopId, inner: &[LoopId]) -> Option<Term> {
        let terms = &mut self.record.terms;
        let carries = |of: &LoopId| self.carrying[of.0].carries.iter();
        for (depth, of) in inner.iter().enumerate().rev() {
            let outer = inner[..depth].iter().chain([&by]).flat_map(carries);
            let mut pairs: Vec<_> = outer.map(|carry| (carry.stand_in, terms.var(carry.stand_in))).collect();
            pairs.extend(carries(of).map(|carry| (carry.stand_in, carry.initial)));
            pairs.extend(self.carrying[of.0].iteration.map(|iteration| (iteration.position, iteration.first)));
            index = terms.substitute(index, &pairs);
        }
        let moving = terms.declare("moving", Kind::StandIn, Time::LAST, false);
        let own = carries(&by).map(|carry| carry.stand_in).chain(self.record.loops[by.0].counter);
        let pairs: Vec<_> = own.map(|var| (var, terms.var(moving))).collect();
        let outline = terms.substitute(index, &pairs);
        let moves = terms.variables([outline]).contains(&moving);
        (moves && !terms.traits(outline).may_fault && self.record.is_fixed(outline, by, &[moving])).then_some(index)
    }

    fn below(&mut self, Carried { of, by, after }: Carried, frontier: Frontier, place: &[Term], or: Term) -> Term {
        let (own, terms) = (&self.carrying[by.0], &mut self.record.terms);
        let (is_later, scope, reached) = match own.ending.zip(own.iteration).filter(|_| after) {
            Some((ending, iteration)) => {
                let mut pairs: Vec<_> = own.carries.iter().map(|it| it.stand_in).zip(own.results.clone()).collect();
                pairs.push((iteration.position, terms.add(iteration.first, ending.trips)));
                (ending.entered, &own.outer, terms.substitute(frontier.at_the_top, &pairs))
            }
            None if after => return or,
            None => (terms.not(own.is_first), &own.inner, frontier.at_the_top),
        };
        let is_below = terms.lt(place[frontier.axis], reached);
        let is_filled = terms.all([is_later, is_below]);
        let exists = [self.record.guards(scope), vec![is_filled]].concat();
        let reason =
            format!("gridproof knows only bounds for what {} leaves in `{}`", own.place, self.program[of].label);
        let known = Some(Known { state: frontier.state, exists, iterations: ZERO });
        let time = self.time_of(own.times[usize::from(after)], place);
        let value = self.unknown("cell", Unknown { known, ..self.any_element_of(of, reason) }, time, vec![]);
        self.record.terms.choose(is_filled, value, or)
    }
}

/// Whether `cell` takes an arm other than `old`, and its value if it does.
fn apart(terms: &mut Terms, cell: Term, old: Term, done: &mut FxHashMap<Term, (Term, Term)>) -> (Term, Term) {
    if let Some(&parts) = done.get(&cell) {
        return parts;
    }
    let parts = match terms[cell] {
        _ if cell == old => (FALSE, ZERO),
        Node::Select { test, then, otherwise, lazy: true } => {
            match [then, otherwise].map(|arm| deep(|| apart(terms, arm, old, done))) {
                [(TRUE, _), (TRUE, _)] => (TRUE, cell),
                [(hits, value), (FALSE, _)] => (terms.choose(test, hits, FALSE), value),
                [(FALSE, _), (hits, value)] => (terms.choose(test, FALSE, hits), value),
                [then, otherwise] => (terms.choose(test, then.0, otherwise.0), terms.choose(test, then.1, otherwise.1)),
            }
        }
        _ => (TRUE, cell),
    };
    done.insert(cell, parts);
    parts
}

/// Some conditions that `condition` implies.
fn conjuncts(terms: &Terms, condition: Term) -> Vec<Term> {
    let (mut pending, mut found) = (vec![condition], Vec::new());
    while let Some(part) = pending.pop().filter(|_| found.len() < 64) {
        match terms[part] {
            Node::Select { test, then, otherwise: FALSE, .. } => pending.extend([test, then]),
            _ => found.push(part),
        }
    }
    found
}

/// A comparison about a cell, as that of `slope * now + rest` with zero.
fn as_a_line(terms: &mut Terms, comparison: Term, now: Term, lanes: &[Var]) -> Option<(Binary, i32, Term)> {
    let Node::Binary(op @ (Binary::Eq | Binary::Le | Binary::Lt), left, right) = terms[comparison] else { return None };
    let difference = terms.sub(left, right);
    let (slope, rest) = terms.split(difference, now);
    let (used, moving) = (terms.variables([rest]), terms.variables([now]));
    let is_straight = moving.iter().all(|var| !used.contains(var)) && !terms.traits(rest).may_be_undefined;
    (is_straight && slope != 0 && lanes.iter().any(|lane| used.contains(lane))).then_some((op, slope, rest))
}

/// The one iteration at which `comparison` can hold, even if its arithmetic wraps.
fn only_solution(terms: &mut Terms, comparison: Term, now: Term, lanes: &[Var]) -> Option<Term> {
    match as_a_line(terms, comparison, now, lanes)? {
        (Binary::Eq, 1, rest) => Some(negated(terms, rest)),
        (Binary::Eq, -1, rest) => Some(rest),
        _ => None,
    }
}

/// The last iteration at which `comparison` seems to hold.
fn last(terms: &mut Terms, comparison: Term, now: Term, lanes: &[Var]) -> Option<Term> {
    let (op, slope, rest) = as_a_line(terms, comparison, now, lanes).filter(|it| it.0 == Binary::Eq || it.1 > 0)?;
    let room = negated(terms, rest);
    let room = terms.offset(room, -i32::from(op == Binary::Lt));
    Some(terms.with(Binary::FloorDiv, room, slope))
}

fn negated(terms: &mut Terms, term: Term) -> Term {
    match terms[term] {
        Node::Binary(Binary::Sub, a, b) => terms.sub(b, a),
        _ => terms.sub(ZERO, term),
    }
}
