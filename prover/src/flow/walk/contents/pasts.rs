//! The stores that a ref has had, and the condition under which one of its cells is written, or clean.

use itertools::Itertools;

use super::flows::FlowId;
use super::lemmas::{Key, Lemma};
use super::{Holder, Store};
use crate::deep;
use crate::flow::terms::{FALSE, TRUE, Term, ZERO};
use crate::flow::walk::Walk;
use crate::flow::walk::views::{How, Seen, Turn};
use crate::spec::graph::Binary;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PastId(pub usize);

pub const BLANK: PastId = PastId(0);
pub const GIVEN: PastId = PastId(1);

#[derive(Clone, Copy)]
pub enum Past {
    Blank,
    Given,
    /// It was filled with this.
    Filled(FlowId),
    /// With a position among the stores, and the innermost level that was open.
    Stored {
        before: PastId,
        store: usize,
        level: Option<usize>,
    },
    Merged {
        test: Term,
        arms: [PastId; 2],
    },
    /// At the top of one of a level's iterations, or after them all.
    Around {
        holder: Holder,
        level: usize,
        after: bool,
    },
    /// With a position among the waits.
    Awaited {
        before: PastId,
        holder: Holder,
        wait: usize,
    },
}

/// What is asked of a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wanted {
    /// It has been stored to, as far as this thread can know.
    Written,
    /// The same, by this thread's own stores.
    WrittenHere,
    /// Some program has stored to it by the end of the launch.
    Covered,
    Clean,
    /// It is clean, or has not been stored to.
    Unspoilt,
}

impl<'p> Walk<'p> {
    pub(super) fn past(&mut self, past: Past) -> PastId {
        let pasts = &mut self.shade().pasts;
        pasts.push(past);
        PastId(pasts.len() - 1)
    }

    pub(super) fn clean_load(&mut self, id: usize, lane: &[Term]) -> Term {
        if self.assumes(Lemma::Load(id)) {
            return TRUE;
        }
        if self.shade().loads[id].is_written_back { FALSE } else { self.clean_when_loaded(id, lane, Wanted::Written) }
    }

    /// `written` is what to ask of a ref whose stores are all clean.
    pub(super) fn clean_when_loaded(&mut self, id: usize, lane: &[Term], written: Wanted) -> Term {
        let load = &self.shade().loads[id];
        let (holder, from, view) = (load.holder, load.from, load.view.clone());
        let wanted = match holder {
            Holder::Ref(_) if self.assumes(Lemma::Pure(holder)) => written,
            _ if self.shade().shared.contains(&holder) => return FALSE,
            _ => Wanted::Clean,
        };
        // Any element of a recast view may be made from any of those before it.
        match view.turns.iter().position(|turn| matches!(turn.how, How::Recast { .. })) {
            None => self.back_through(&view.turns, lane).map_or(FALSE, |place| self.holds(from, &place, wanted)),
            Some(at) => self.for_any_index(&view.turns[at].before, |walk, lane| {
                walk.back_through(&view.turns[..at], lane).map_or(FALSE, |place| walk.holds(from, &place, wanted))
            }),
        }
    }

    pub(super) fn holds(&mut self, id: PastId, place: &[Term], wanted: Wanted) -> Term {
        let past = self.shade().pasts[id.0];
        match past {
            Past::Blank => [FALSE, TRUE][usize::from(wanted == Wanted::Unspoilt)],
            Past::Given => TRUE,
            _ if self.is_overworked() => FALSE,
            past => {
                self.record.terms.spend(8);
                self.remembered(Key::Past(id, place.to_vec(), wanted), |walk| {
                    deep(|| walk.look_into(past, place, wanted))
                })
            }
        }
    }

    fn look_into(&mut self, past: Past, place: &[Term], wanted: Wanted) -> Term {
        match past {
            Past::Blank | Past::Given => unreachable!("these need no work"),
            Past::Filled(flow) => self.clean(flow, place),
            Past::Merged { test, arms } => {
                let [then, otherwise] = arms.map(|arm| self.holds(arm, place, wanted));
                self.pick_one(test, then, otherwise)
            }
            Past::Around { holder, level, after } => self.holds_around(holder, level, after, place, wanted),
            Past::Awaited { before, holder, wait } => {
                let old = self.holds(before, place, wanted);
                // A step that is taken over may never come to its wait.
                let is_told = wanted == Wanted::Written || (wanted == Wanted::Covered && self.steals.is_empty());
                let new = if is_told && old != TRUE { self.handed_over(holder, wait, place) } else { FALSE };
                self.either(new, old)
            }
            Past::Stored { before, level, .. } if wanted == Wanted::Covered && !self.surely_runs(level) => {
                self.holds(before, place, wanted)
            }
            Past::Stored { before, store, .. } => {
                let store = self.shade().stores[store].clone();
                self.after_store(before, &store, place, wanted)
            }
        }
    }

    fn after_store(&mut self, before: PastId, store: &Store, place: &[Term], wanted: Wanted) -> Term {
        let minds_values = matches!(wanted, Wanted::Clean | Wanted::Unspoilt);
        let (hit, new) = match self.find_in(&store.view, place) {
            Some((FALSE, _)) => (FALSE, TRUE),
            Some((inside, lane)) => {
                let mask = store.mask.map_or(TRUE, |mask| self.broadcast(mask, &lane));
                (
                    self.record.terms.all([inside, mask]),
                    if minds_values { self.clean(store.value, &lane) } else { TRUE },
                )
            }
            None => {
                let new = if minds_values { self.wholly_clean(store.value) } else { TRUE };
                let whole = store.mask.is_none().then(|| self.fills_its_outline(&store.view, place)).flatten();
                let hit = whole.or_else(|| self.scatters_to(store, place));
                let old = self.holds(before, place, wanted);
                let either = self.either(hit.unwrap_or(FALSE), old);
                return self.both(new, either);
            }
        };
        let old = if hit == TRUE { new } else { self.holds(before, place, wanted) };
        self.pick_one(hit, new, old)
    }

    /// A condition under which a store with arrays of indices reaches `place`. The lane is guessed from their slopes, as
    /// suits `start + arange(n)`, and the condition says that the guess is right.
    fn scatters_to(&mut self, store: &Store, place: &[Term]) -> Option<Term> {
        let view = &store.view;
        let any: Vec<Term> = view.shape.iter().map(|_| self.anything(Some(0), None)).collect();
        let (moving, first) =
            (self.back_through(&view.turns, &any)?, self.back_through(&view.turns, &vec![ZERO; any.len()])?);
        let (terms, mut lane) = (&mut self.record.terms, vec![ZERO; any.len()]);
        for ((moving, first), &at) in moving.into_iter().zip(first).zip(place) {
            let (moving, mut rest) = (terms.resolve(moving), terms.sub(at, first));
            let slopes = any.iter().map(|&own| terms.split(moving, own).0).enumerate().filter(|it| it.1 > 0);
            for (axis, slope) in slopes.sorted_by_key(|it| -it.1) {
                lane[axis] = terms.with(Binary::FloorDiv, rest, slope);
                rest = terms.with(Binary::FloorMod, rest, slope);
            }
        }
        let reached = self.back_through(&view.turns, &lane)?;
        let mut all = vec![self.within(&lane, &view.shape)];
        all.extend(store.mask.map(|mask| self.broadcast(mask, &lane)));
        all.extend(reached.into_iter().zip(place).map(|(own, &at)| self.equal_numbers(own, at)));
        Some(self.record.terms.all(all))
    }

    /// Whether a recast view has all the bits of the cell at `place`. `None` if it is not of the same size.
    fn fills_its_outline(&mut self, view: &Seen, place: &[Term]) -> Option<Term> {
        let at = view.turns.iter().position(|turn| matches!(turn.how, How::Recast { .. }))?;
        let (terms, mut dtype) = (&self.record.terms, self.program[view.of].dtype);
        let bits = |shape: &[Term], each: i128| {
            shape.iter().try_fold(each, |all, &size| all.checked_mul(terms.value(size)?.into()))
        };
        let before = bits(&view.turns[at].before, dtype?.bits)?;
        for Turn { how, after, .. } in &view.turns[at..] {
            if let How::Recast { dtype: own, .. } = how {
                dtype = *own;
            }
            (bits(after, dtype?.bits)? == before).then_some(())?;
        }
        (!view.turns[at..].iter().any(Turn::gathers)).then_some(())?;
        Some(self.find_in(&Seen { turns: view.turns[..at].to_vec(), ..view.clone() }, place)?.0)
    }
}
