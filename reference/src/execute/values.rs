//! What a variable or a cell of memory holds.

use std::rc::Rc;

use super::arrays::Array;
use gridproof_model::spec::Expr;
use gridproof_model::spec::program::StatementId;

/// A size or a position. `None` if it is unfollowed.
pub type Known = Option<i128>;

#[derive(Clone, Copy)]
pub struct Int {
    pub known: Known,
    pub marks: Marks,
}

/// What went wrong on the way to a value. It is a fault only if the value is relied on.
#[derive(Clone, Copy)]
pub struct Marks {
    pub undefined: Option<Mark>,
    pub broken_promise: Option<Mark>,
}

#[derive(Clone, Copy)]
pub struct Mark {
    pub expr: Expr,
    pub by: Option<StatementId>,
    pub operands: [i32; 2],
}

#[derive(Clone)]
pub enum Datum<'p> {
    /// Also an array of any shape that has this everywhere.
    Scalar(Int),
    Array(Rc<Array<'p>>),
}

impl Marks {
    pub const NONE: Marks = Marks { undefined: None, broken_promise: None };

    pub fn or(self, later: Marks) -> Marks {
        Marks {
            undefined: self.undefined.or(later.undefined),
            broken_promise: self.broken_promise.or(later.broken_promise),
        }
    }
}

impl Int {
    pub const UNFOLLOWED: Int = Int { known: None, marks: Marks::NONE };

    pub fn known(value: i128) -> Int {
        Int { known: Some(value), marks: Marks::NONE }
    }

    /// The same value, computed from one with these marks.
    pub fn after(self, marks: Marks) -> Int {
        Int { marks: marks.or(self.marks), ..self }
    }

    /// Its value, unless that is only what a CPU happens to give.
    pub fn defined(self) -> Known {
        self.known.filter(|_| self.marks.undefined.is_none())
    }
}

impl Datum<'_> {
    pub const UNFOLLOWED: Self = Datum::Scalar(Int::UNFOLLOWED);

    pub fn is_blank(&self) -> bool {
        matches!(self, Datum::Scalar(Int { known: None, marks: Marks { undefined: None, broken_promise: None } }))
    }

    /// The longest chain of arrays that it is made from.
    pub fn depth(&self) -> usize {
        if let Datum::Array(array) = self { array.depth } else { 0 }
    }
}

pub fn all_known(sizes: &[Known]) -> Option<Vec<i128>> {
    sizes.iter().copied().collect()
}
