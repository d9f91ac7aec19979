//! Rules about what memory holds. They need a program, and `check::contents` decides them.

pub mod uninitialized;
pub mod unwritten;

use super::Applies;
use crate::prove::{Obligation, Symbolic};
use crate::spec::{Spec, Subject};

pub(super) fn to_no_spec(_: &Spec, _: Subject) -> Applies {
    Applies::No
}

pub(super) fn no_obligation(_: &mut Symbolic, _: Subject) -> Obligation {
    unreachable!("the rule applies to no spec")
}
