//! Loads, stores and copies, and the bounds of every view that a statement touches.

use super::arrays::{Elements, positions};
use super::places::{Place, Traced};
use super::values::{Datum, Int, all_known};
use super::{Access, Cause, Going, MOST_LISTED, Machine};
use crate::eval::product;
use gridproof_model::spec::RuleId;
use gridproof_model::spec::program::{Copy, Memory, Overrun, Read, RefKind, View, Write, WriteMode};

/// A larger mask is not looked at if the whole view is in bounds.
const SMALL_MASK: i128 = 256;

/// How a statement uses a view.
#[derive(Clone, Copy, Default)]
pub struct Touch<'t, 'p> {
    pub writes: bool,
    pub atomic: bool,
    pub mask: Option<&'t Datum<'p>>,
    /// The hardware drops what lies outside.
    pub clipped: bool,
}

impl<'p> Machine<'p> {
    pub(super) fn read(&mut self, read: &'p Read) -> Going {
        let mask = read.mask.map(|mask| self.datum(mask)).transpose()?;
        let other = read.other.map(|other| self.datum(other)).transpose()?;
        let place = self.touch(&read.view, Touch { mask: mask.as_ref(), ..Touch::default() })?;
        if let Some(into) = read.into {
            self.variables[into.0] =
                if read.asynchronous { Datum::UNFOLLOWED } else { self.masked_load(&place, mask, other)? };
        }
        Ok(())
    }

    pub(super) fn write(&mut self, write: &'p Write) -> Going {
        let mask = write.mask.map(|mask| self.datum(mask)).transpose()?;
        let value = write.value.map_or(Ok(Datum::UNFOLLOWED), |value| self.datum(value))?;
        let atomic = write.mode == WriteMode::Atomic;
        let place = self.touch(&write.view, Touch { writes: true, atomic, mask: mask.as_ref(), clipped: false })?;
        if let Some(into) = write.into {
            self.variables[into.0] = self.masked_load(&place, mask.clone(), None)?;
        }
        self.store(&place, &value, mask.as_ref(), write.mode == WriteMode::Add)?;
        self.disturb(&place).map(drop)
    }

    fn masked_load(
        &mut self,
        place: &Place<'p>,
        mask: Option<Datum<'p>>,
        other: Option<Datum<'p>>,
    ) -> Going<Datum<'p>> {
        let loaded = self.load(place)?;
        let Some(mask) = mask else { return Ok(loaded) };
        // Only a followed ref's type is sure to keep `other` as it is.
        let other = other.filter(|_| self.program[place.of].holds_integers() && place.keeps_elements);
        self.array(all_known(place.shape()), Elements::Selected([mask, loaded, other.unwrap_or(Datum::UNFOLLOWED)]))
    }

    pub(super) fn copy(&mut self, copy: &'p Copy) -> Going {
        let is_global = |view: &View| self.program[view.of].memory == Memory::Global;
        let (from, to) = (is_global(&copy.source), copy.destination.as_ref().is_some_and(is_global));
        let clipped = copy.tma && from && !to && copy.overrun != Overrun::Promised;
        let source = self.touch(&copy.source, Touch { clipped, ..Touch::default() })?;
        if let Some(view) = &copy.destination {
            let how = Touch { writes: true, atomic: copy.add, mask: None, clipped: copy.tma && to && !from };
            let place = self.place(view)?;
            self.judge(&place, how)?;
            if copy.peer.is_here() {
                self.note_store(&place, how)?;
            }
            self.take_off(copy, [source, place])?;
        }
        let ends = [&copy.signal, &copy.sent, &copy.arrive].into_iter().flatten();
        ends.into_iter().try_for_each(|view| self.touch(view, Touch::default()).map(drop))
    }

    pub(super) fn touch(&mut self, view: &'p View, how: Touch<'_, 'p>) -> Going<Place<'p>> {
        let place = self.place(view)?;
        self.judge(&place, how)?;
        if how.writes {
            self.note_store(&place, how)?;
        }
        Ok(place)
    }

    fn judge(&mut self, place: &Place<'p>, how: Touch<'_, 'p>) -> Going {
        self.observe(place, how)?;
        let lanes = match how.mask {
            Some(Datum::Scalar(guard)) if !self.is_on(*guard, place) => return Ok(()),
            mask => mask.filter(|mask| matches!(mask, Datum::Array(_))),
        };
        let is_barrier = matches!(self.program[place.of].kind, RefKind::Barrier { .. });
        let rule = if is_barrier { RuleId::BarrierBounds } else { RuleId::RefBounds };
        if lanes.is_none() {
            self.rely_on(place.marks, Some(place.of));
        }
        match (place.negative_size, all_known(place.shape())) {
            _ if how.clipped => {}
            (Some(size), _) if lanes.is_none() => self.report(rule, Some(place.of), Cause::NegativeSize(size)),
            (None, _) if is_barrier => {
                let first = self.trace_element(place, &vec![0; place.shape().len()])?;
                self.conclude(rule, place, first);
            }
            (None, Some(shape)) if shape.contains(&0) => {}
            (None, Some(shape)) => self.judge_elements(place, &shape, lanes)?,
            _ => self.exact = false,
        }
        Ok(())
    }

    fn judge_elements(&mut self, place: &Place<'p>, shape: &[i128], mask: Option<&Datum<'p>>) -> Going {
        let all = self.trace_all(place)?;
        let suspect = all.coarse || all.escape.is_some();
        if mask.is_none() && (all.escape.is_some() || !all.coarse) {
            self.conclude(RuleId::RefBounds, place, all);
            return Ok(());
        } else if !suspect && product(shape) > SMALL_MASK {
            self.exact = false;
            return Ok(());
        }
        for lane in positions(shape) {
            let on = mask.map_or(Ok(Int::known(1)), |mask| self.broadcast(mask, &lane))?;
            if self.is_on(on, place) {
                let traced = self.trace_element(place, &lane)?;
                self.rely_on(place.marks, Some(place.of));
                self.conclude(RuleId::RefBounds, place, traced);
            }
        }
        Ok(())
    }

    /// Whether a lane is known to be touched.
    fn is_on(&mut self, mask: Int, place: &Place) -> bool {
        self.rely_on(mask.marks, Some(place.of));
        self.exact &= mask.known.is_some();
        mask.known.is_some_and(|truth| truth != 0)
    }

    pub(super) fn conclude(&mut self, rule: RuleId, place: &Place, traced: Traced) {
        self.rely_on(traced.marks, Some(place.of));
        self.exact &= !traced.unfollowed && !traced.coarse;
        if let Some(escape) = traced.escape {
            self.report(rule, Some(place.of), Cause::Escape(escape));
        }
    }

    fn observe(&mut self, place: &Place<'p>, how: Touch<'_, 'p>) -> Going {
        let (Some(statement), true) = (self.statement, self.observer.is_some()) else { return Ok(()) };
        let shape = all_known(place.shape());
        let elements = match &shape {
            Some(shape) if product(shape) <= MOST_LISTED => self.list(place, shape, how.mask)?,
            _ => None,
        };
        let access = Access { statement, of: place.of, writes: how.writes, moment: self.moment(), shape, elements };
        self.observer.iter_mut().for_each(|observer| observer(&access));
        Ok(())
    }

    fn list(&mut self, place: &Place<'p>, shape: &[i128], mask: Option<&Datum<'p>>) -> Going<Option<Vec<Vec<i128>>>> {
        let mut elements = Vec::new();
        for lane in positions(shape) {
            let on = mask.map_or(Ok(Int::known(1)), |mask| self.broadcast(mask, &lane))?.known;
            match (on, self.trace_element(place, &lane)?.position()) {
                (Some(0), _) => {}
                (Some(_), Some(at)) => elements.push(at),
                _ => return Ok(None),
            }
        }
        Ok(Some(elements))
    }
}
