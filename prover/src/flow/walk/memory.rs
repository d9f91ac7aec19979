//! What the integer refs hold.
//!
//! A ref's contents are a history: its first contents, then stores, branches and loops. A load walks back through
//! that history to the last store that it can see. Across the iterations of a loop, or the steps of the grid, a cell at
//! a constant index is a carry like any other. All the cells that other indices reach share one state.

use super::Walk;
use super::arrays::{Made, Value};
use super::filled::Carried;
use super::reach::Dependency;
use super::sharing::written_by;
use super::views::Seen;
use crate::deep;
use crate::flow::results::Entry;
use crate::flow::terms::{FALSE, LoopId, ONE, TRUE, Term, Time, Unknown, ZERO};
use crate::spec::Target;
use crate::spec::graph::Unary;
use crate::spec::program::{self, Read, RefId, Statement, Write, WriteMode};

/// A load looks no further back than this many stores and branches.
const LONGEST_HISTORY: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ContentsId(usize);

#[derive(Clone)]
pub enum Contents {
    /// What the ref starts with.
    Initial(RefId, Time),
    /// Each element is an unknown.
    Unknown {
        of: RefId,
        reason: String,
        time: Time,
    },
    /// An input block of a pipeline, which is a window on `whole`.
    Fetched {
        of: RefId,
        whole: Value,
        time: Time,
    },
    Stored {
        before: ContentsId,
        view: std::rc::Rc<Seen>,
        value: Value,
        mask: Option<Value>,
        add: bool,
    },
    Merged {
        test: Term,
        then: ContentsId,
        otherwise: ContentsId,
    },
    /// At the top of an iteration, or after the loop.
    Carried {
        of: RefId,
        by: LoopId,
        after: bool,
    },
}

/// A state that stands for every cell of a ref.
pub struct Unsettled {
    pub state: usize,
    pub of: RefId,
    pub by: LoopId,
}

impl<'p> Walk<'p> {
    pub(super) fn remember(&mut self, contents: Contents) -> ContentsId {
        match contents {
            Contents::Merged { then, otherwise, .. } if then == otherwise => then,
            _ => {
                if let Contents::Carried { of, by, after: false } = contents {
                    self.tops.insert((of, by), ContentsId(self.contents.len()));
                }
                self.contents.push(contents);
                ContentsId(self.contents.len() - 1)
            }
        }
    }

    pub(super) fn history(&self, id: ContentsId) -> &Contents {
        &self.contents[id.0]
    }

    pub(super) fn bear(&mut self, id: RefId) {
        let time = self.now();
        let initial = self.remember(Contents::Initial(id, time));
        self.initial.insert(id, initial);
        self.shade_birth(id);
        if self.sharing.is_followed(id) {
            self.memory.insert(id, initial);
        }
    }

    /// The followed refs that exist now, and that these blocks may store to.
    pub(super) fn followed_stores(&self, blocks: &[&'p [Statement]]) -> Vec<RefId> {
        if self.memory.is_empty() {
            return vec![];
        }
        let statements = blocks.iter().flat_map(|block| Statement::all(block));
        let written = statements.flat_map(|statement| written_by(self.program, statement)).map(|(id, _)| id);
        let mut refs: Vec<RefId> = written.filter(|id| self.memory.contains_key(id)).collect();
        refs.sort_unstable();
        refs.dedup();
        refs
    }

    pub(super) fn forgotten(&mut self, of: RefId, reason: String) -> ContentsId {
        let time = self.now();
        self.remember(Contents::Unknown { of, reason, time })
    }

    pub(super) fn holds_now(&mut self, id: RefId) -> ContentsId {
        match self.memory.get(&id).or(self.initial.get(&id)) {
            Some(&contents) if !self.sharing.is_volatile(id) => contents,
            _ => self.fetched.get(&id).copied().unwrap_or_else(|| self.not_followed(id)),
        }
    }

    fn not_followed(&mut self, id: RefId) -> ContentsId {
        let why = if self.sharing.is_doubted(id) { ": a copy may still be in flight when it is used" } else { "" };
        let label = &self.program[id].label;
        self.forgotten(id, format!("gridproof does not follow what `{label}` holds{}{why}", self.place()))
    }

    pub(super) fn loaded_by(&mut self, read: &Read, view: Seen) -> Value {
        let [mask, other] = [read.mask, read.other].map(|value| value.map(|value| self.value(value)));
        let value = self.contents_of(&read.view, view);
        self.under_mask(value, mask, other)
    }

    pub(super) fn under_mask(&mut self, value: Value, mask: Option<Value>, other: Option<Value>) -> Value {
        let (shape, Some(mask)) = (self.shape_of(value), mask) else { return value };
        let otherwise = other.unwrap_or_else(|| {
            let reason = format!("a lane that is masked off{} has no defined value", self.place());
            self.array(shape.clone(), Made::Unknown(Unknown { reason, ..Unknown::default() }, vec![]))
        });
        self.array(shape, Made::Chosen { mask, then: value, otherwise, lazy: true })
    }

    pub(super) fn contents_of(&mut self, written: &program::View, view: Seen) -> Value {
        let (shape, of) = (view.shape.clone(), view.of);
        if written.keeps_elements() {
            self.note_touch(&view, false);
            let from = self.holds_now(of);
            return self.array(shape, Made::Loaded { from, view });
        }
        let reason =
            format!("gridproof does not follow what this view of `{}` holds{}", self.program[of].label, self.place());
        self.array(shape, Made::Unknown(Unknown { reason, ..Unknown::default() }, vec![Dependency::Stores(of)]))
    }

    /// Only a TPU kernel of one step is followed to its end.
    pub(super) fn load_results(&mut self) {
        let program = self.program;
        if program.launch.target != Target::Tpu || self.record.axes.iter().any(|axis| axis.1 != ONE) {
            return;
        }
        for of in (0..program.refs.len()).map(RefId) {
            let is_the_launchs = program.operands.iter().any(|blocked| blocked.block == of);
            let is_whole = self.windows.get(&of).is_none_or(|window| window.is_whole && is_the_launchs);
            if program[of].output && is_whole && program[of].dtype.is_some_and(|dtype| dtype.name == "int32") {
                self.note_read_of_all(of);
                self.consulted.insert(of);
                let (from, (lanes, place)) = (self.holds_now(of), self.any_cell(of));
                let value = self.load(from, &place);
                self.record.results.push(Entry { of, lanes, value });
            }
        }
        self.settle_cells();
    }

    pub(super) fn store(&mut self, write: &Write, view: Seen) {
        let (id, value) = (view.of, write.value.map(|value| self.value(value)));
        let mask = write.mask.map(|mask| self.value(mask));
        let lost: Vec<_> = value.into_iter().map(|value| self.lost(value)).collect();
        self.stored.entry(id).or_default().extend(lost);
        let Some(&before) = self.memory.get(&id) else { return };
        self.note_touch(&view, true);
        let after = match value {
            Some(value) => {
                let add = write.mode == WriteMode::Add;
                self.remember(Contents::Stored { before, view: view.into(), value, mask, add })
            }
            None => self.not_followed(id),
        };
        self.memory.insert(id, after);
    }

    pub(super) fn load(&mut self, from: ContentsId, place: &[Term]) -> Term {
        self.load_within(from, place, LONGEST_HISTORY)
    }

    fn load_within(&mut self, from: ContentsId, place: &[Term], history: usize) -> Term {
        if let Some(&term) = self.loaded.get(&(from, place.to_vec())) {
            return term;
        }
        self.record.terms.spend(4);
        let term = deep(|| self.look_back(from, place, history));
        *self.loaded.entry((from, place.to_vec())).or_insert(term)
    }

    fn look_back(&mut self, from: ContentsId, place: &[Term], history: usize) -> Term {
        match self.contents[from.0].clone() {
            _ if self.is_overworked() => self.too_much_work(),
            Contents::Initial(id, time) => self.first_contents(id, time, place),
            Contents::Unknown { of, reason, time } => self.unknown_element(of, reason, time, place),
            Contents::Carried { of, by, after } => self.filled_cell(Carried { of, by, after }, place),
            Contents::Fetched { of, whole, time } => match self.place_in_array(of, place) {
                Some((inside, index)) => {
                    let value = self.element(whole, &index);
                    self.padded(of, inside, value, time, place)
                }
                None => self.padded(of, FALSE, ZERO, time, place),
            },
            Contents::Merged { test, then, otherwise } => {
                let [then, otherwise] =
                    [then, otherwise].map(|arm| self.load_within(arm, place, history.saturating_sub(1)));
                self.record.terms.choose(test, then, otherwise)
            }
            Contents::Stored { before, view, value, mask, add } => {
                let Some((inside, lane)) = self.find_in(&view, place).filter(|_| history > 0) else {
                    let reason = format!("gridproof does not follow every store to `{}`", self.program[view.of].label);
                    return self.unknown_element(view.of, reason, Time::LAST, place);
                };
                let mask = mask.filter(|_| inside != FALSE).map(|mask| self.broadcast(mask, &lane));
                let hit = self.record.terms.all([inside].into_iter().chain(mask));
                let old = if hit == TRUE && !add { ZERO } else { self.load_within(before, place, history - 1) };
                if hit == FALSE {
                    return old;
                }
                let new = self.broadcast(value, &lane);
                let new = if add { self.record.terms.add(old, new) } else { new };
                let new = self.as_element_of(view.of, new);
                self.record.terms.choose(hit, new, old)
            }
        }
    }

    fn as_element_of(&mut self, id: RefId, value: Term) -> Term {
        let (terms, dtype) = (&mut self.record.terms, self.program[id].dtype);
        match dtype.filter(|dtype| dtype.bits < 32) {
            Some(dtype) if dtype.name == "bool" => {
                let flag = terms.truth(value);
                terms.number(flag)
            }
            Some(dtype) => {
                terms.unary(Unary::Cast { bits: dtype.bits as u32, signed: dtype.name.starts_with('i') }, value)
            }
            None => terms.number(value),
        }
    }

    pub(super) fn any_element_of(&self, id: RefId, reason: String) -> Unknown {
        let range =
            self.program[id].dtype.filter(|_| self.program[id].holds_integers()).and_then(|dtype| match dtype.name {
                "bool" => Some((0, 1)),
                _ if dtype.bits >= 32 => None,
                name if name.starts_with('u') => Some((0, (1 << dtype.bits) - 1)),
                _ => Some((-(1 << (dtype.bits - 1)), (1 << (dtype.bits - 1)) - 1)),
            });
        Unknown { reason, low: range.map(|range| range.0), high: range.map(|range| range.1), known: None }
    }

    pub(super) fn unknown_element(&mut self, id: RefId, reason: String, time: Time, place: &[Term]) -> Term {
        let (unknown, time) = (self.any_element_of(id, reason), self.time_of(time, place));
        let value = self.unknown("unknown", unknown, time, vec![Dependency::Stores(id)]);
        let is_wide = self.program[id].holds_integers() && self.program[id].dtype.is_some_and(|dtype| dtype.bits > 32);
        if is_wide { self.narrowed(value, FALSE) } else { value }
    }

    fn first_contents(&mut self, id: RefId, time: Time, place: &[Term]) -> Term {
        match (self.block_element(id, place), &self.program[id].contents) {
            (Some((inside, value)), _) => self.padded(id, inside, value, time, place),
            (None, program::Contents::Zeros) => ZERO,
            (None, program::Contents::Integers(function)) => self.call(&self.closure(function), place)[0],
            (None, program::Contents::Garbage | program::Contents::Given) => self.padded(id, FALSE, ZERO, time, place),
        }
    }

    /// `value` where `inside` holds, and an unknown elsewhere.
    fn padded(&mut self, id: RefId, inside: Term, value: Term, time: Time, place: &[Term]) -> Term {
        if inside == TRUE {
            return value;
        }
        let reason = format!("gridproof does not follow what `{}` holds at first", self.program[id].label);
        let padding = self.unknown_element(id, reason, time, place);
        self.record.terms.choose(inside, value, padding)
    }

    /// Gives each state that stands for all the cells of a ref its value: that of any one cell at an iteration's end.
    pub(super) fn settle_cells(&mut self) {
        while let Some(Unsettled { state, of, by }) = self.unsettled.pop() {
            let shape = self.terms(&self.program[of].shape);
            let (lanes, at_end) = (self.lanes(&shape), self.carrying[by.0].memory[&of][1]);
            self.record.states[state].value = self.load(at_end, &lanes);
        }
    }
}
