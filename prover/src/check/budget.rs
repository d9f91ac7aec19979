//! How much work one kernel gets, and how far the work has come.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Engine, Kernel, Options};
use crate::Meter;
use crate::reference::{Budget, Unfinished};

/// In the solver's units. It comes to a few seconds.
const USUAL_WORK: u64 = 32_000_000;
/// Whoever asks for the reference engine expects it to walk billions of steps.
const WALKS_MORE: u64 = 16;
/// The reference engine's units that take about as long as one of the solver's.
const STEPS_PER_UNIT: u64 = 32;
const MOST_TIMES: f64 = 1000.0;

/// A multiple of the usual work for one kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Multiple(f64);

impl Default for Multiple {
    fn default() -> Self {
        Multiple(1.0)
    }
}

impl Multiple {
    pub fn new(times: f64) -> Result<Self, String> {
        match times > 0.0 && times <= MOST_TIMES {
            true => Ok(Multiple(times)),
            false => Err(format!("the budget must be above 0 and at most {MOST_TIMES}, not {times}")),
        }
    }

    pub(super) fn of(self, units: u64) -> u64 {
        (units as f64 * self.0) as u64
    }

    /// What to tell a user whose budget did not suffice.
    pub(super) fn how_to_raise(self) -> String {
        let more = (4.0 * self.0).ceil().min(MOST_TIMES);
        format!("raise it with `--budget {more}`, `--gridproof-budget {more}` in pytest, or `budget={more}`")
    }
}

impl FromStr for Multiple {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Multiple::new(text.parse().map_err(|_| "expected a number, such as 4")?)
    }
}

impl Options {
    /// With one kernel's budget, unless these options are already drawing on one.
    pub(super) fn for_one_kernel(&self) -> Options {
        let usual = if self.engine == Engine::Reference { WALKS_MORE * USUAL_WORK } else { USUAL_WORK };
        match self.meter.is_endless() {
            true => self.on(&Meter::new(self.budget.of(usual))),
            false => self.clone(),
        }
    }

    /// With what the checks of `kernel` have left of its budget.
    pub fn after(&self, kernel: &Kernel) -> Options {
        self.on(&Meter::new(kernel.spare_work))
    }

    /// Runs the reference engine for at most `steps` of its units, and pays for it.
    pub(super) fn walk<T>(
        &self,
        steps: u64,
        work: impl FnOnce(&mut Budget) -> Result<T, Unfinished>,
    ) -> Result<T, Unfinished> {
        let given = steps.min(self.meter.left().saturating_mul(STEPS_PER_UNIT));
        let mut budget = Budget { left: given, cancel: &self.cancel };
        let result = work(&mut budget);
        self.meter.spend((given - budget.left) / STEPS_PER_UNIT);
        if result.is_err() && given < steps {
            self.meter.fall_short();
        }
        result
    }

    pub(super) fn on(&self, meter: &Meter) -> Options {
        Options { meter: meter.clone(), ..self.clone() }
    }
}

/// Counts for a terminal to show. No verdict depends on them.
#[derive(Clone, Default)]
pub struct Progress(Arc<[AtomicUsize; 3]>);

#[derive(Clone, Copy)]
pub(super) enum Count {
    Claims,
    Planned,
    Decided,
}

impl Progress {
    pub(super) fn add(&self, count: Count, more: usize) {
        self.0[count as usize].fetch_add(more, Relaxed);
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [claims, planned, decided] = self.0.each_ref().map(|count| count.load(Relaxed));
        match (claims, planned) {
            (0, _) => write!(f, "{decided} of {planned} checks"),
            (_, 0) => write!(f, "{claims} claims about state"),
            _ => write!(f, "{claims} claims about state, {decided} of {planned} checks"),
        }
    }
}
