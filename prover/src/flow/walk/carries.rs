//! What a loop hands from one iteration to the next: variables, and cells of memory.
//!
//! The body is read with a stand-in for each carry. A carry whose closed form is certified then gets it. Any other is
//! its initial value in the first iteration, and after that an unknown with a *state*, for which facts are sought later.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Walk;
use super::memory::{ContentsId, Unsettled};
use super::reach::Dependency;
use crate::flow::intervals::Intervals;
use crate::flow::record::{Carry, Frame, Iteration, Scope, Stage, State};
use crate::flow::terms::{Kind, Known, LoopId, TRUE, Term, Time, Unknown, Var, ZERO};
use crate::flow::{certify, infer};
use crate::spec::Origin;
use crate::spec::program::{Action, RefId, Statement};

const FEW_CELLS: usize = 8;
const MOST_RESULTS: usize = 6;

pub struct Carrying {
    /// Around the loop, and in its body.
    pub outer: Scope,
    pub inner: Scope,
    /// `None` for the grid, whose steps may run in any order.
    pub iteration: Option<Iteration>,
    /// Whether an iteration may be the first, and whether it may follow another. Both hold on the grid at some steps.
    pub is_first: Term,
    pub place: String,
    /// Its counter's time, and a moment after its end.
    pub times: [Time; 2],
    pub carries: Vec<Carry>,
    /// What each ref that it stores to holds before the loop, and at the end of an iteration.
    pub memory: FxHashMap<RefId, [ContentsId; 2]>,
    /// For each cell at a constant index, its position among `carries`.
    pub cells: FxHashMap<(RefId, Vec<Term>), usize>,
    pub all_cells: FxHashMap<RefId, usize>,
    /// Each carry's value after the loop, once that is known.
    pub results: Vec<Term>,
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy)]
pub struct Ending {
    pub entered: Term,
    /// At the end of an iteration, whether another follows.
    pub continues: Term,
    /// It means something only if the loop is entered.
    pub trips: Term,
}

impl Walk<'_> {
    pub(super) fn carry(&mut self, by: LoopId, initial: Term, boolean: bool) -> (usize, Term) {
        let stand_in = self.record.terms.declare("carry", Kind::StandIn, self.carrying[by.0].times[0], boolean);
        let term = self.record.terms.var(stand_in);
        self.carrying[by.0].carries.push(Carry { stand_in, initial, update: term });
        (self.carrying[by.0].carries.len() - 1, term)
    }

    pub(super) fn carried_cell(&mut self, of: RefId, by: LoopId, after: bool, place: &[Term]) -> Term {
        let place = self.record.terms.resolve_all(place.iter().copied());
        if place.iter().any(|&at| self.record.terms.value(at).is_none()) {
            return self
                .one_of_few_cells(of, by, after, &place)
                .unwrap_or_else(|| self.any_carried_cell(of, by, after, &place));
        }
        let key = (of, place);
        if !self.carrying[by.0].cells.contains_key(&key) {
            let initial = self.load(self.carrying[by.0].memory[&of][0], &key.1);
            // Loading what it starts with may have come round to this very cell.
            if !self.carrying[by.0].cells.contains_key(&key) {
                let (at, _) = self.carry(by, initial, false);
                self.carrying[by.0].cells.insert(key.clone(), at);
                if !self.loop_is_open(by) {
                    self.carrying[by.0].carries[at].update = self.load(self.carrying[by.0].memory[&of][1], &key.1);
                    self.define_carry(by, at, vec![]);
                }
            }
        }
        let at = self.carrying[by.0].cells[&key];
        if after { self.result(by, at) } else { self.record.terms.var(self.carrying[by.0].carries[at].stand_in) }
    }

    /// If an index can reach only a few cells, each is followed by itself, and the index chooses between them.
    ///
    /// A load outside the ref, which is a fault of its own, gives the last of them.
    fn one_of_few_cells(&mut self, of: RefId, by: LoopId, after: bool, place: &[Term]) -> Option<Term> {
        let mut intervals = Intervals::new(&self.record, &self.program.launch);
        let spans = place.iter().zip(&self.program[of].shape).map(|(&at, &size)| {
            let span = intervals.of(at)?.between(0, i64::try_from(self.program.graph.constant(size)?).ok()? - 1)?;
            Some(span.low as i32..=span.high as i32)
        });
        let cells = spans.collect::<Option<Vec<_>>>()?.into_iter().multi_cartesian_product();
        let cells = Some(cells.take(FEW_CELLS + 1).collect_vec()).filter(|cells| cells.len() <= FEW_CELLS)?;
        cells.into_iter().rev().fold(None, |later, cell| {
            let cell = cell.into_iter().map(|at| self.record.terms.int(at)).collect_vec();
            let (value, terms) = (self.carried_cell(of, by, after, &cell), &mut self.record.terms);
            let same = place.iter().zip(cell).map(|(&at, own)| terms.eq(at, own)).collect_vec();
            let same = terms.all(same);
            Some(later.map_or(value, |later| terms.choose(same, value, later)))
        })
    }

    /// Why a carry, or a cell of this ref, is an unknown.
    fn only_bounds(&self, by: LoopId, of: Option<RefId>) -> String {
        let place = &self.carrying[by.0].place;
        let Some(of) = of else { return format!("gridproof knows only bounds for a value that {place} carries") };
        let within = self.loop_statements.get(&by).map_or(&self.program.body[..], |&own| std::slice::from_ref(own));
        let stores =
            Statement::all(within).filter(|it| matches!(&it.action, Action::Write(write) if write.view.of == of));
        let line = stores.filter_map(|store| self.program.origin(store)).last();
        let line = line.map(|origin| format!(" at {}", line_of(origin))).unwrap_or_default();
        format!("gridproof knows only bounds for what {place} leaves in `{}`{line}", self.program[of].label)
    }

    fn any_carried_cell(&mut self, of: RefId, by: LoopId, after: bool, place: &[Term]) -> Term {
        let before = self.load(self.carrying[by.0].memory[&of][0], place);
        let (reason, own) = (self.only_bounds(by, Some(of)), &mut self.carrying[by.0]);
        let state = *own.all_cells.entry(of).or_insert_with(|| {
            self.unsettled.push(Unsettled { state: self.record.states.len(), of, by });
            self.record
                .states
                .push(State { cell: Some((of, vec![])), ..State::new(by, own.inner.clone(), ZERO, ZERO) });
            self.record.states.len() - 1
        });
        let (is_later, scope) = match own.ending.filter(|_| after) {
            Some(ending) => (ending.entered, own.outer.clone()),
            None => (self.record.terms.not(own.is_first), own.inner.clone()),
        };
        let (time, exists) = (own.times[usize::from(after)], [self.record.guards(&scope), vec![is_later]].concat());
        let unknown =
            Unknown { known: Some(Known { state, exists, iterations: ZERO }), ..self.any_element_of(of, reason) };
        let time = self.time_of(time, place);
        let value = self.unknown("cell", unknown, time, vec![]);
        self.record.terms.choose(is_later, value, before)
    }

    /// Works out what each cell is at the end of an iteration. That can load more cells, so the list grows.
    pub(super) fn update_cells(&mut self, by: LoopId) {
        let mut updated = 0;
        while updated < self.carrying[by.0].cells.len() {
            let mut cells: Vec<_> = self.carrying[by.0].cells.iter().map(|(key, &at)| (at, key.clone())).collect();
            cells.sort_unstable();
            for (at, (of, place)) in cells.drain(updated..) {
                self.carrying[by.0].carries[at].update = self.load(self.carrying[by.0].memory[&of][1], &place);
                updated += 1;
            }
        }
    }

    /// Defines each carry whose closed form is evident.
    pub(super) fn close_forms(&mut self, by: LoopId) {
        let (carries, iteration) = (self.carrying[by.0].carries.clone(), self.carrying[by.0].iteration);
        let mut pending: Vec<&Carry> = carries.iter().collect();
        loop {
            let count = pending.len();
            pending.retain(|carry| {
                let guess = infer::evident_form(&mut self.record, carry);
                !certify::evident_form(&mut self.record, carry, guess, by, iteration)
            });
            if pending.len() == count || self.is_overworked() {
                break;
            }
        }
    }

    /// Ends a loop whose trips are known, and defines the carries that are left.
    pub(super) fn end_loop(&mut self, by: LoopId, ending: Ending) {
        (self.record.loops[by.0].ended, self.carrying[by.0].times[1]) = (self.tick + 1, self.now());
        self.carrying[by.0].ending = Some(ending);
        let carries = self.carrying[by.0].carries.clone();
        let forms = infer::cycles(&mut self.record, &carries, by);
        for (at, forms) in forms.into_iter().enumerate() {
            self.define_carry(by, at, forms);
        }
    }

    fn result(&mut self, by: LoopId, at: usize) -> Term {
        // A cell that is first loaded after its loop can be asked for while its own update is being worked out.
        let known = self.carrying[by.0].results.get(at).copied().filter(|&result| result != NOT_YET);
        known.unwrap_or_else(|| self.too_much_work())
    }

    fn define_carry(&mut self, by: LoopId, at: usize, forms: Vec<Term>) {
        let own = &self.carrying[by.0];
        let (carry, iteration) = (own.carries[at], own.iteration);
        let ending = own.ending.expect("the loop has ended");
        let stand_in = self.record.terms.var(carry.stand_in);
        if carry.update == stand_in && self.record.terms.definition(carry.stand_in).is_none() {
            self.record.terms.define(carry.stand_in, carry.initial);
        }
        self.dependencies.insert(carry.stand_in, vec![Dependency::Term(carry.initial), Dependency::Term(carry.update)]);
        let last = match (self.record.terms.definition(carry.stand_in), iteration) {
            (Some(_), Some(iteration)) => {
                let end = self.record.terms.add(iteration.first, ending.trips);
                self.record.terms.substitute(stand_in, &[(iteration.position, end)])
            }
            (Some(_), None) => carry.initial,
            (None, _) => self.unknown_carry(by, at, forms, ending),
        };
        let result = self.record.terms.choose(ending.entered, last, carry.initial);
        let result = if result == last { result } else { self.cut_short(by, carry, result) };
        let (_, result) = self.depending(result, vec![Dependency::Term(stand_in)]);
        let results = &mut self.carrying[by.0].results;
        results.resize(results.len().max(at + 1), NOT_YET);
        results[at] = result;
    }

    /// After many loops that may not run, a value would choose between the results of them all. It gets a state instead.
    fn cut_short(&mut self, by: LoopId, carry: Carry, result: Term) -> Term {
        let record = &mut self.record;
        let Some(last) = record.states.last().filter(|last| last.stand_in == Some(carry.stand_in)) else {
            return result;
        };
        let (cell, resolved) = (last.cell.clone(), record.terms.resolve(result));
        let earlier =
            infer::made_from(&record.terms, vec![resolved]).into_iter().filter_map(|var| record.state_of(var));
        if earlier.filter(|&state| record.states[state].stage != Stage::Running).count() <= MOST_RESULTS {
            return result;
        }
        let (scope, time) = (self.carrying[by.0].outer.clone(), self.carrying[by.0].times[1]);
        let exists = record.guards(&scope);
        self.with_state(
            carry,
            State { stage: Stage::After, cell, ..State::new(by, scope, result, ZERO) },
            (exists, ZERO, time),
        )
    }

    /// An unknown with this state. `used` says where it exists, how many iterations have then run, and when that is.
    fn with_state(&mut self, carry: Carry, state: State, used: (Vec<Term>, Term, Time)) -> Term {
        let ((exists, iterations, time), terms) = (used, &self.record.terms);
        let (low, high) = if terms[carry.stand_in].boolean { (Some(0), Some(1)) } else { (None, None) };
        let known = Some(Known { state: self.record.states.len(), exists, iterations });
        let reason = self.only_bounds(state.of, state.cell.as_ref().map(|cell| cell.0));
        let hint = if state.stage == Stage::Running { "carry" } else { "result" };
        let (value, terms) =
            (self.unknown(hint, Unknown { reason, low, high, known }, time, vec![]), &mut self.record.terms);
        self.record.states.push(State {
            stand_in: Some(carry.stand_in),
            unknown: terms.variables([value]).pop(),
            ..state
        });
        if high.is_some() { terms.truth(value) } else { value }
    }

    /// Returns its value after the last iteration.
    fn unknown_carry(&mut self, by: LoopId, at: usize, forms: Vec<Term>, ending: Ending) -> Term {
        let own = &self.carrying[by.0];
        let (carry, cell) = (own.carries[at], own.cells.iter().find(|cell| *cell.1 == at).map(|cell| cell.0.clone()));
        let (inner, outer, is_first, times) = (own.inner.clone(), own.outer.clone(), own.is_first, own.times);
        let (counter, terms) = (self.record.loops[by.0].counter, &mut self.record.terms);
        let (axes, sizes): (Vec<_>, Vec<_>) =
            self.record.loops[by.0].axes.iter().map(|it| (terms.var(it.0), it.1)).unzip();
        let done = match own.iteration {
            Some(iteration) => iteration.count(terms),
            None => terms.flatten(&axes, &sizes),
        };
        // A grid with no order counts no iterations, so its facts must be proved with the count that they are used with.
        let after = terms.offset(done, (own.iteration.is_some() || !axes.is_empty()).into());
        let is_later = terms.not(is_first);
        let is_last = if counter.is_some() { terms.eq(after, ending.trips) } else { TRUE };
        let set_at = counter.and_then(|counter| {
            let ([start, _], terms) = (self.record.range(counter)?, &mut self.record.terms);
            let (now, steps) = (terms.var(counter), terms.offset(ending.trips, -1));
            Some([terms.offset(now, -1), terms.add(start, steps)])
        });
        let stages = [
            (Stage::Running, ending.continues, after, (&inner, is_later, done)),
            (Stage::Last, is_last, ending.trips, (&outer, ending.entered, ending.trips)),
        ];
        let [running, last] = stages.map(|(stage, when, iterations, (scope, exists, count))| {
            let (source, at) = ([&inner[..], &[Frame::Guard(when)]].concat(), usize::from(stage == Stage::Last));
            let (initial, set_at) = (Some(carry.initial), set_at.map(|both| both[at]));
            let (forms, cell) = (forms.clone(), cell.clone());
            let state =
                State { stage, initial, forms, set_at, cell, ..State::new(by, source, carry.update, iterations) };
            self.with_state(carry, state, ([self.record.guards(scope), vec![exists]].concat(), count, times[at]))
        });
        let definition = self.record.terms.choose(is_first, carry.initial, running);
        self.record.terms.define(carry.stand_in, definition);
        last
    }

    pub(super) fn stand_ins(&self, by: LoopId) -> impl Iterator<Item = Var> {
        self.carrying[by.0].carries.iter().map(|carry| carry.stand_in)
    }
}

/// As "kernel.py:12".
pub fn line_of(origin: &Origin) -> String {
    format!("{}:{}", origin.file.rsplit(['/', '\\']).next().unwrap_or_default(), origin.line)
}

/// No result is this term, since each is a variable.
const NOT_YET: Term = ZERO;
