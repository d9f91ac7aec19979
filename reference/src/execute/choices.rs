//! Values for just those entries of a table that a run reads, so that a few runs can stand for a large table.
//!
//! It counts like an odometer that gains a wheel whenever a run reads an entry that has none. A run depends only on the
//! entries that it has read so far, so the runs together meet every way in which it can go.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use gridproof_model::spec::graph::TableId;

/// A table, a position in it, and a value.
pub type Entry = (TableId, usize, i32);

struct Wheel {
    entry: (TableId, i128),
    /// Its value now, and those that are to come.
    values: RangeInclusive<i128>,
}

pub struct Choices {
    /// By table. One with no range is not chosen.
    ranges: Vec<Option<RangeInclusive<i128>>>,
    wheels: RefCell<Vec<Wheel>>,
}

impl Choices {
    pub fn new(ranges: Vec<Option<RangeInclusive<i128>>>) -> Self {
        Choices { ranges, wheels: RefCell::default() }
    }

    pub fn value(&self, table: TableId, position: i128) -> Option<i128> {
        let (values, mut wheels) = (self.ranges[table.0].clone()?, self.wheels.borrow_mut());
        let at = wheels.iter().position(|wheel| wheel.entry == (table, position)).unwrap_or_else(|| {
            wheels.push(Wheel { entry: (table, position), values });
            wheels.len() - 1
        });
        Some(*wheels[at].values.start())
    }

    /// How many runs are left, this one included, if each reads the same entries.
    pub fn left(&self) -> i128 {
        let counts = self.wheels.borrow().iter().map(|it| it.values.end() - it.values.start() + 1).collect::<Vec<_>>();
        counts.into_iter().fold(1, i128::saturating_mul)
    }

    pub fn chosen(&self) -> Vec<Entry> {
        self.wheels.borrow().iter().map(|it| (it.entry.0, it.entry.1 as usize, *it.values.start() as i32)).collect()
    }

    pub fn forget(&self) {
        self.wheels.borrow_mut().clear();
    }

    /// False once every choice has been made.
    pub fn advance(&self) -> bool {
        let mut wheels = self.wheels.borrow_mut();
        while let Some(last) = wheels.last_mut() {
            last.values = last.values.start() + 1..=*last.values.end();
            if !last.values.is_empty() {
                return true;
            }
            wheels.pop();
        }
        false
    }
}
