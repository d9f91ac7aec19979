//! Copies of integers. The walk takes each for a store that happens at its start.
//!
//! That is right if nothing touches the destination, and nothing writes the source, until the copy has ended. So the
//! walk lists the starts, the waits and the touches, and `arrivals` says what must be proved of them.

use super::Walk;
use super::arrays::{Made, Value};
use super::memory::Contents;
use super::sharing::end_of;
use super::views::{How, Pick, Seen, Turn};
use crate::flow::record::{Item, Scope};
use crate::flow::terms::{ONE, Term, Unknown, ZERO};
use crate::spec::Target;
use crate::spec::program::{Copy, RefId, RefKind, View};

pub struct Event {
    pub scope: Scope,
    pub what: What,
}

pub enum What {
    /// Each part that the copy uses comes with the ref that is in doubt if that part is disturbed.
    Start(Tally, Vec<(Part, RefId)>),
    Wait(Tally),
    Touch(Part),
}

/// So many bytes on a semaphore, or arrivals at a barrier.
#[derive(Clone, PartialEq)]
pub struct Tally {
    pub of: RefId,
    pub cell: Vec<Term>,
    pub amount: Term,
}

/// A box around some elements of a ref.
#[derive(Clone, PartialEq)]
pub struct Part {
    pub of: RefId,
    pub writes: bool,
    /// The first and last position on each axis. It is empty for the whole ref.
    pub ends: Vec<[Term; 2]>,
}

impl Walk<'_> {
    fn happen(&mut self, what: What) {
        self.events.push(Event { scope: self.scope.clone(), what });
    }

    fn part(&mut self, view: &Seen, writes: bool) -> Part {
        let ascends = |pick: &Pick| matches!(pick, Pick::Plain(Item::At(_) | Item::Slice { stride: 1.., .. }));
        let is_a_box = view.turns.iter().all(|turn| turn.picks().is_some_and(|picks| picks.iter().all(ascends)));
        let last: Vec<Term> = view.shape.iter().map(|&size| self.record.terms.offset(size, -1)).collect();
        let corners = [vec![ZERO; last.len()], last];
        let [first, last] =
            corners.map(|at| is_a_box.then(|| self.back_through(&view.turns, &at)).flatten().unwrap_or_default());
        Part { of: view.of, writes, ends: first.into_iter().zip(last).map(Into::into).collect() }
    }

    pub(super) fn note_touch(&mut self, view: &Seen, writes: bool) {
        if self.sharing.may_be_in_flight(view.of) {
            let part = self.part(view, writes);
            self.happen(What::Touch(part));
        }
    }

    pub(super) fn note_read_of_all(&mut self, of: RefId) {
        self.note_touch(&Seen { of, turns: vec![], shape: vec![] }, false);
    }

    /// It is about to be other memory, or another block.
    pub(super) fn note_replacement(&mut self, of: RefId) {
        if !self.events.is_empty() {
            self.happen(What::Touch(Part { of, writes: true, ends: vec![] }));
        }
    }

    fn tally(&mut self, view: &View, amount: Term) -> Tally {
        let seen = self.see(view);
        let cell = self.back_through(&seen.turns, &vec![ZERO; seen.shape.len()]);
        Tally { of: view.of, cell: cell.expect("a semaphore that is counted is only indexed"), amount }
    }

    fn bytes(&mut self, view: &Seen) -> Term {
        let recast = |turn: &Turn| if let How::Recast { dtype, .. } = turn.how { dtype } else { None };
        let dtype = view.turns.iter().rev().find_map(recast).or(self.program[view.of].dtype);
        let each = self.record.terms.int(dtype.map_or(4, |dtype| dtype.bits as i32 / 8));
        view.shape.iter().fold(each, |bytes, &size| self.record.terms.mul(bytes, size))
    }

    pub(super) fn start_copy(&mut self, copy: &Copy, source: &Seen, destination: &Seen) {
        let mut uses = Vec::new();
        if self.memory.contains_key(&destination.of) {
            let value = self.copied(copy, source);
            self.note_touch(destination, true);
            let (before, view) = (self.memory[&destination.of], destination.clone().into());
            let after = self.remember(Contents::Stored { before, view, value, mask: None, add: false });
            self.memory.insert(destination.of, after);
            uses.extend([(self.part(destination, true), destination.of), (self.part(source, false), destination.of)]);
        }
        if let Some(indices) = copy.indices.as_ref() {
            let indices = self.see(indices);
            uses.push((self.part(&indices, false), indices.of));
        }
        if let Some(end) = end_of(copy).filter(|end| self.sharing.is_counted(end.of)) {
            let amount = if copy.signal.is_some() { self.bytes(destination) } else { ONE };
            let tally = self.tally(end, amount);
            self.happen(What::Start(tally, uses));
        }
    }

    fn copied(&mut self, copy: &Copy, source: &Seen) -> Value {
        let value = self.contents_of(&copy.source, source.clone());
        if self.program.launch.target == Target::Tpu {
            return value;
        }
        let reason = format!("the copy{} may reach past the end of `{}`", self.place(), self.program[source.of].label);
        let filler = self.array(source.shape.clone(), Made::Unknown(Unknown { reason, ..Unknown::default() }, vec![]));
        let mask = self.array(source.shape.clone(), Made::Inside(source.clone()));
        self.array(source.shape.clone(), Made::Chosen { mask, then: value, otherwise: filler, lazy: true })
    }

    /// `like` has the bytes that it waits for. A wait on a barrier has none.
    pub(super) fn note_wait(&mut self, on: &View, like: Option<&View>) {
        if self.sharing.is_counted(on.of) {
            let amount = match (like.map(|like| self.see(like)), &self.program[on.of].kind) {
                (Some(like), _) => self.bytes(&like),
                (None, &RefKind::Barrier { arrivals, .. }) => self.record.terms.int(arrivals as i32),
                (None, _) => unreachable!("only a barrier has phases"),
            };
            let tally = self.tally(on, amount);
            self.happen(What::Wait(tally));
        }
    }
}
