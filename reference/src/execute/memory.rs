//! The integers in refs: what each began with, and the cells stored since.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::arrays::{Closure, Elements, positions};
use super::operands::Framing;
use super::places::Place;
use super::values::{Datum, Int, all_known};
use super::{Going, Machine};
use crate::eval::product;
use crate::ops;
use gridproof_model::spec::graph::Binary;
use gridproof_model::spec::program::{Contents, RefId};

/// A store to more elements than this, but not to all, makes the ref unfollowed.
const MOST_STORED: i128 = 1024;

/// One ref's contents at one time. A clone is a snapshot.
#[derive(Clone)]
pub struct Cells<'p> {
    first: Datum<'p>,
    stored: Option<Rc<FxHashMap<Vec<i128>, Int>>>,
}

pub struct Memory<'p> {
    cells: Vec<Cells<'p>>,
    /// For each ref, the part of an array that it is now a block of.
    pub framing: Vec<Framing>,
    /// Whether the body has changed the ref since its birth.
    pub changed: Vec<bool>,
    /// The refs that it has changed since this list was last taken. Some may be listed twice.
    pub recent: Vec<RefId>,
}

impl Cells<'_> {
    pub fn depth(&self) -> usize {
        self.first.depth()
    }

    fn is_blank(&self) -> bool {
        self.first.is_blank() && self.stored.is_none()
    }
}

impl<'p> Memory<'p> {
    pub fn new(refs: usize) -> Self {
        Memory {
            cells: vec![Cells { first: Datum::UNFOLLOWED, stored: None }; refs],
            framing: vec![Framing::Unblocked; refs],
            changed: vec![false; refs],
            recent: vec![],
        }
    }

    pub fn cells(&self, of: RefId) -> Cells<'p> {
        self.cells[of.0].clone()
    }

    pub fn fill(&mut self, of: RefId, first: Datum<'p>) {
        self.cells[of.0] = Cells { first, stored: None };
    }

    /// After a store that was not followed.
    pub fn spoil(&mut self, of: RefId) {
        self.note_change(of);
        self.fill(of, Datum::UNFOLLOWED);
    }

    fn note_change(&mut self, of: RefId) {
        self.changed[of.0] = true;
        if self.recent.last() != Some(&of) {
            self.recent.push(of);
        }
    }
}

impl<'p> Machine<'p> {
    /// Gives a ref what it starts with.
    pub(super) fn bear(&mut self, of: RefId) -> Going {
        self.spend(2)?;
        let first = self.first_contents(of)?;
        self.memory.fill(of, first);
        self.memory.changed[of.0] = false;
        Ok(())
    }

    pub(super) fn first_contents(&mut self, of: RefId) -> Going<Datum<'p>> {
        let declared = &self.program[of];
        match &declared.contents {
            _ if !self.sharing.followed[of.0] => Ok(Datum::UNFOLLOWED),
            Contents::Garbage | Contents::Given => Ok(Datum::UNFOLLOWED),
            Contents::Zeros => Ok(Datum::Scalar(Int::known(0))),
            Contents::Integers(function) => {
                let shape = all_known(&self.sizes(&declared.shape)?);
                self.array(shape, Elements::Computed(Closure::bare(function)))
            }
        }
    }

    pub(super) fn cell(&mut self, cells: &Cells<'p>, of: RefId, at: &[i128]) -> Going<Int> {
        let value = match cells.stored.as_ref().and_then(|stored| stored.get(at)) {
            Some(value) => *value,
            None => self.element(&cells.first, at)?,
        };
        // The program does not say what a narrow type makes of a value that is too wide for it.
        let fits = |value: &i128| match self.program[of].dtype {
            Some(dtype) if dtype.name == "bool" => (0..2).contains(value),
            Some(dtype) if dtype.bits < 32 && dtype.name.starts_with('u') => (0..1 << dtype.bits).contains(value),
            Some(dtype) if dtype.bits < 32 => (-1 << (dtype.bits - 1)..1 << (dtype.bits - 1)).contains(value),
            _ => true,
        };
        Ok(Int { known: value.known.filter(fits), ..value })
    }

    pub(super) fn load(&mut self, place: &Place<'p>) -> Going<Datum<'p>> {
        let cells = self.memory.cells(place.of);
        if cells.is_blank() || !place.keeps_elements {
            return Ok(Datum::UNFOLLOWED);
        }
        self.array(all_known(place.shape()), Elements::Loaded(cells, place.clone()))
    }

    pub(super) fn store(&mut self, place: &Place<'p>, value: &Datum<'p>, mask: Option<&Datum<'p>>, add: bool) -> Going {
        let of = place.of;
        if !self.sharing.followed[of.0] {
            return Ok(());
        }
        let pointless = value.is_blank() && self.memory.cells[of.0].is_blank();
        let Some(shape) = all_known(place.shape()).filter(|_| !pointless) else {
            self.memory.spoil(of);
            return Ok(());
        };
        self.memory.note_change(of);
        if place.is_whole() && mask.is_none() && !add {
            let first = self.array(Some(shape), Elements::Broadcast(value.clone()))?;
            self.memory.fill(of, first);
            return Ok(());
        }
        let Some(changes) = self.changes(place, &shape, value, mask, add)? else {
            self.memory.spoil(of);
            return Ok(());
        };
        let stored = self.memory.cells[of.0].stored.get_or_insert_default();
        let copied = if Rc::strong_count(stored) > 1 { stored.len() } else { 0 };
        Rc::make_mut(stored).extend(changes);
        self.spend(2 * copied)
    }

    /// The cells that a store changes, or `None` if it is not known which.
    fn changes(
        &mut self,
        place: &Place<'p>,
        shape: &[i128],
        value: &Datum<'p>,
        mask: Option<&Datum<'p>>,
        add: bool,
    ) -> Going<Option<FxHashMap<Vec<i128>, Int>>> {
        if product(shape) > MOST_STORED {
            return Ok(None);
        }
        let (before, mut changes) = (self.memory.cells(place.of), FxHashMap::default());
        let wraps = self.program[place.of].dtype.is_some_and(|dtype| dtype.bits == 32);
        for lane in positions(shape) {
            self.spend(8)?;
            let on = mask.map_or(Ok(Int::known(1)), |mask| self.broadcast(mask, &lane))?.known;
            if on == Some(0) {
                continue;
            }
            let Some(at) = self.trace_element(place, &lane)?.position() else { return Ok(None) };
            let mut new = self.broadcast(value, &lane)?;
            if add {
                let old = self.cell(&before, place.of, &at)?;
                let sum = old.known.zip(new.known).map(|(a, b)| ops::int32(Binary::Add, a as i32, b as i32).into());
                new = Int { known: sum.filter(|_| wraps), marks: old.marks.or(new.marks) };
            }
            // Of two lanes that scatter to one cell, either may win.
            let certain = on.is_some() && !changes.contains_key(&at);
            changes.insert(at, if certain { new } else { Int::UNFOLLOWED });
        }
        Ok(Some(changes))
    }
}
