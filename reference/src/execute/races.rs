//! Stores by different programs of a GPU to one element of global memory.
//!
//! Nothing orders two programs unless the kernel builds an order itself. If it has the means to, no race is claimed.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::accesses::Touch;
use super::arrays::positions;
use super::operands::Framing;
use super::places::Place;
use super::values::{Int, all_known};
use super::{Cause, Going, Machine, Moment};
use crate::eval::product;
use gridproof_model::spec::program::{Owner, RefId, StatementId};
use gridproof_model::spec::{RuleId, Target};

/// Of a larger store only the first and last elements are noted, which is where neighbouring tiles meet.
const MOST_NOTED: i128 = 1024;
const NOTE_COST: usize = 16;

/// For each element, the first plain store and the first atomic one. Programs run in turn, so if any store of a kind
/// is another program's, the first is.
#[derive(Default)]
pub struct Stores(FxHashMap<(RefId, Vec<i128>), Firsts>);

type Firsts = [Option<Rc<Store>>; 2];

struct Store {
    moment: Moment,
    by: StatementId,
}

impl<'p> Machine<'p> {
    pub(super) fn note_store(&mut self, place: &Place<'p>, how: Touch<'_, 'p>) -> Going {
        let (of, own) = (place.of, &self.program[place.of]);
        let matters = self.program.launch.target != Target::Tpu && own.owner == Owner::Device && own.kept;
        let matters = matters && self.shadow.is_none();
        let Some(by) = self.statement.filter(|_| matters) else {
            return Ok(());
        };
        let judged = place.keeps_elements && !self.sharing.may_order_stores && !self.sharing.scoped[of.0];
        let Some(shape) = all_known(place.shape()).filter(|_| judged) else {
            self.exact = false;
            return Ok(());
        };
        let lanes = if product(&shape) <= MOST_NOTED {
            positions(&shape).collect()
        } else {
            self.exact = false;
            vec![vec![0; shape.len()], shape.iter().map(|size| size - 1).collect()]
        };
        let store = Rc::new(Store { moment: self.moment(), by });
        for lane in lanes {
            self.spend(NOTE_COST)?;
            let on = how.mask.map_or(Ok(Int::known(1)), |mask| self.broadcast(mask, &lane))?.known;
            if on == Some(0) {
                continue;
            }
            let traced = self.trace_element(place, &lane)?;
            let element = traced.position().filter(|_| on.is_some()).and_then(|at| match &self.memory.framing[of.0] {
                Framing::Unblocked => Some(at),
                Framing::Unfollowed => None,
                Framing::Known(window) => window.in_array(&at),
            });
            match element {
                Some(element) => self.note_element(of, element, &store, how.atomic),
                None => self.exact &= how.clipped && traced.escape.is_some(),
            }
        }
        Ok(())
    }

    fn note_element(&mut self, of: RefId, element: Vec<i128>, store: &Rc<Store>, atomic: bool) {
        let firsts = self.stores.0.entry((of, element.clone())).or_default();
        firsts[usize::from(atomic)].get_or_insert_with(|| store.clone());
        let now = &store.moment;
        let mut rivals = firsts[..if atomic { 1 } else { 2 }].iter().flatten();
        if let Some(rival) = rivals.find(|it| (&it.moment.step, &it.moment.cluster) != (&now.step, &now.cluster)) {
            let cause = Cause::Race { element, earlier: rival.moment.clone(), by: rival.by };
            self.report(RuleId::ParallelRace, Some(of), cause);
        }
    }
}
