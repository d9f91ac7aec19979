//! Copies of integers that are in flight.
//!
//! A copy may land at any moment between its start and the wait that leaves nothing owed on its semaphore. Until
//! then its destination is unfollowed. It stays so if anything else writes there meanwhile, or writes the source.

use super::places::Place;
use super::values::{Datum, all_known};
use super::{Going, Machine};
use crate::eval::product;
use gridproof_model::spec::program::{Change, Copy, RefId, RefKind, View};

/// When copies land.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Landing {
    /// Only what is the same whenever they land is known.
    #[default]
    Whenever,
    /// One real schedule: each as it starts.
    Early,
    /// Another: only when a wait cannot return without it, and the newest first.
    Late,
}

/// One element of a ref of semaphores or barriers.
type Counter = (RefId, Vec<i128>);

struct Flight<'p> {
    counter: Counter,
    amount: i128,
    /// `None` if the destination is not followed.
    ends: Option<[Place<'p>; 2]>,
    value: Datum<'p>,
}

#[derive(Default)]
pub struct Traffic<'p> {
    landing: Landing,
    flights: Vec<Flight<'p>>,
    /// What has landed on each counter, less what was awaited.
    balances: rustc_hash::FxHashMap<Counter, i128>,
}

impl Traffic<'_> {
    pub fn new(landing: Landing) -> Self {
        Traffic { landing, ..Traffic::default() }
    }
}

impl<'p> Machine<'p> {
    fn counter(&mut self, view: &'p View) -> Going<Option<Counter>> {
        let place = self.place(view)?;
        let is_single = all_known(place.shape()).is_some_and(|shape| product(&shape) == 1);
        let at = self.trace_element(&place, &vec![0; place.shape().len()])?.position();
        Ok(at.filter(|_| is_single).map(|at| (view.of, at)))
    }

    fn bits(&self, view: &View, place: &Place) -> Option<i128> {
        let recasts = view.steps.iter().filter_map(|step| match step.change {
            Change::Recast { dtype, .. } => dtype,
            _ => None,
        });
        let each = self.program[view.of].dtype.into_iter().chain(recasts).last().map_or(32, |dtype| dtype.bits);
        let shape = all_known(place.shape()).filter(|shape| shape.iter().all(|&size| size >= 0))?;
        product(&shape).checked_mul(each)
    }

    pub(super) fn take_off(&mut self, copy: &'p Copy, [from, to]: [Place<'p>; 2]) -> Going {
        let (Some(view), Some(end)) = (&copy.destination, copy.signal.as_ref().or(copy.arrive.as_ref())) else {
            return Ok(());
        };
        if !self.sharing.tallied[end.of.0] {
            return self.forget_copies_to(to.of);
        }
        let amount = if copy.signal.is_some() { self.bits(view, &to) } else { Some(1) };
        let (Some(counter), Some(amount)) = (self.counter(end)?, amount) else {
            self.lose_count(end.of)?;
            return self.forget_copies_to(to.of);
        };
        let is_followed = self.sharing.followed[to.of.0];
        let value = if is_followed { self.payload(&from, &to)? } else { Datum::UNFOLLOWED };
        let mut flight = Flight { counter, amount, ends: is_followed.then_some([from, to]), value };
        match (self.traffic.landing, &flight.ends) {
            (Landing::Early, _) => return self.land(flight),
            (Landing::Whenever, Some([from, to])) => {
                self.store(to, &Datum::UNFOLLOWED, None, false)?;
                if self.disturb(to)? || self.meet(from, to)? {
                    flight.value = Datum::UNFOLLOWED;
                }
            }
            _ => {}
        }
        self.spend(self.traffic.flights.len())?;
        self.traffic.flights.push(flight);
        Ok(())
    }

    fn payload(&mut self, from: &Place<'p>, to: &Place<'p>) -> Going<Datum<'p>> {
        let is_alike = from.shape() == to.shape() && self.program[from.of].dtype == self.program[to.of].dtype;
        if is_alike { self.load(from) } else { Ok(Datum::UNFOLLOWED) }
    }

    fn land(&mut self, flight: Flight<'p>) -> Going {
        *self.traffic.balances.entry(flight.counter).or_default() += flight.amount;
        let Some([from, to]) = &flight.ends else { return Ok(()) };
        let value = if self.traffic.landing == Landing::Late { self.payload(from, to)? } else { flight.value };
        self.store(to, &value, None, false)
    }

    /// `like` has the size that it waits for. A barrier's wait is for one phase.
    pub(super) fn wait_for_copies(&mut self, on: &'p View, like: Option<&'p View>) -> Going {
        if !self.sharing.tallied[on.of.0] {
            return Ok(());
        }
        let amount = match (like, &self.program[on.of].kind) {
            (Some(like), _) => self.place(like).map(|place| self.bits(like, &place))?,
            (None, RefKind::Barrier { arrivals, .. }) => Some(*arrivals),
            (None, _) => None,
        };
        let (Some(counter), Some(amount)) = (self.counter(on)?, amount) else { return self.lose_count(on.of) };
        *self.traffic.balances.entry(counter.clone()).or_default() -= amount;
        self.spend(self.traffic.flights.len())?;
        let is_own = |flight: &Flight| flight.counter == counter;
        let coming: i128 = self.traffic.flights.iter().filter(|it| is_own(it)).map(|it| it.amount).sum();
        let spare = self.traffic.balances[&counter] + coming;
        if spare < 0 {
            // The kernel hangs here, and is taken to go on.
            return self.lose_count(on.of);
        }
        while let Some(newest) = self.traffic.flights.iter().rposition(is_own) {
            let is_needed = self.traffic.landing == Landing::Late && self.traffic.balances[&counter] < 0;
            if spare > 0 && !is_needed {
                break;
            }
            let flight = self.traffic.flights.remove(newest);
            self.land(flight)?;
        }
        Ok(())
    }

    /// After a write to `written`. Returns whether a copy may yet overwrite some of it.
    pub(super) fn disturb(&mut self, written: &Place<'p>) -> Going<bool> {
        let mut is_raced = false;
        let count = if self.traffic.landing == Landing::Whenever { self.traffic.flights.len() } else { 0 };
        self.spend(count)?;
        for at in 0..count {
            let Some([from, to]) = self.traffic.flights[at].ends.clone() else { continue };
            let races = self.meet(&to, written)?;
            if races {
                self.store(&to, &Datum::UNFOLLOWED, None, false)?;
            }
            if races || self.meet(&from, written)? {
                self.traffic.flights[at].value = Datum::UNFOLLOWED;
            }
            is_raced |= races;
        }
        Ok(is_raced)
    }

    /// Whether they may share an element.
    fn meet(&mut self, a: &Place<'p>, b: &Place<'p>) -> Going<bool> {
        Ok(a.of == b.of && !self.trace_all(a)?.misses(&self.trace_all(b)?))
    }

    /// After something that was not run, and may have written or used these refs.
    pub(super) fn lose_track(&mut self, written: &[RefId], used: &[RefId], copied_to: &[RefId]) -> Going {
        used.iter().try_for_each(|&of| self.lose_count(of))?;
        copied_to.iter().try_for_each(|&of| self.forget_copies_to(of))?;
        let ends = self.traffic.flights.iter().flat_map(|flight| &flight.ends);
        let spoilt: Vec<RefId> = ends.filter(|ends| written.contains(&ends[0].of)).map(|ends| ends[1].of).collect();
        spoilt.into_iter().try_for_each(|of| self.forget_copies_to(of))
    }

    /// The ref is about to be other memory, or another block.
    pub(super) fn replace(&mut self, of: RefId) -> Going {
        let is_landed_in = self.traffic.flights.iter().flat_map(|flight| &flight.ends).any(|ends| ends[1].of == of);
        self.lose_track(&[of], &[], is_landed_in.then_some(of).as_slice())
    }

    /// When another core or block may take over, with semaphores of its own.
    pub(super) fn abandon_copies(&mut self) -> Going {
        let flying = self.traffic.flights.iter().map(|flight| &flight.counter);
        let unsettled = self.traffic.balances.iter().filter(|(_, balance)| **balance != 0).map(|pair| pair.0);
        let counters: Vec<RefId> = flying.chain(unsettled).map(|counter| counter.0).collect();
        self.traffic.balances.clear();
        counters.into_iter().try_for_each(|of| self.lose_count(of))
    }

    fn lose_count(&mut self, of: RefId) -> Going {
        if !std::mem::take(&mut self.sharing.tallied[of.0]) {
            return Ok(());
        }
        let lost = self.traffic.flights.extract_if(.., |flight| flight.counter.0 == of);
        let destinations: Vec<RefId> = lost.filter_map(|flight| Some(flight.ends?[1].of)).collect();
        destinations.into_iter().try_for_each(|of| self.forget_copies_to(of))
    }

    /// A copy may land in it at any time from now on.
    fn forget_copies_to(&mut self, of: RefId) -> Going {
        if std::mem::take(&mut self.sharing.followed[of.0]) {
            self.memory.spoil(of);
            return self.lose_track(&[of], &[], &[]);
        }
        Ok(())
    }
}
