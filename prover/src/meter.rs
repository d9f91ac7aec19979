//! Counts work, so that a kernel stays within one budget and gets the same verdicts on every machine.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The work that is left, in Z3's resource units. Clones draw on the same work.
///
/// Only one thread may draw on a meter that can end, or verdicts would depend on timing. Each thread gets a part.
#[derive(Clone, Debug)]
pub struct Meter(Arc<Reading>);

#[derive(Debug)]
struct Reading {
    /// `None` if there is no end to it.
    given: Option<u64>,
    spent: AtomicU64,
    fell_short: AtomicBool,
}

impl Default for Meter {
    fn default() -> Self {
        Meter::with(None)
    }
}

impl Meter {
    pub fn new(units: u64) -> Self {
        Meter::with(Some(units))
    }

    fn with(given: Option<u64>) -> Self {
        Meter(Arc::new(Reading { given, spent: 0.into(), fell_short: false.into() }))
    }

    pub fn is_endless(&self) -> bool {
        self.0.given.is_none()
    }

    pub fn spent(&self) -> u64 {
        self.0.spent.load(Relaxed)
    }

    pub fn left(&self) -> u64 {
        self.0.given.map_or(u64::MAX, |given| given.saturating_sub(self.spent()))
    }

    pub fn spend(&self, units: u64) {
        self.0.spent.fetch_add(units, Relaxed);
    }

    /// Whether this much is left. A refusal is remembered.
    pub fn affords(&self, units: u64) -> bool {
        let enough = units <= self.left();
        self.0.fell_short.fetch_or(!enough, Relaxed);
        enough
    }

    pub fn fall_short(&self) {
        self.0.fell_short.store(true, Relaxed);
    }

    /// Whether anything was left undone that a larger meter would have allowed.
    pub fn fell_short(&self) -> bool {
        self.0.fell_short.load(Relaxed)
    }

    /// Runs `work` on a meter of its own with at most `units`, and pays for it.
    pub fn lend<T>(&self, units: u64, work: impl FnOnce(&Meter) -> T) -> T {
        let part = Meter::new(units.min(self.left()));
        let result = work(&part);
        self.spend(part.spent());
        self.0.fell_short.fetch_or(part.fell_short(), Relaxed);
        result
    }
}
