//! What a Mosaic GPU kernel may ask of the device.

pub mod acc_store;
pub mod cluster_rank;
pub mod cluster_size;
pub mod smem;
pub mod threads;
pub mod tmem;

use crate::logic::TRUE;
use crate::prove::{Obligation, Symbolic};
use crate::spec::devices::Gpu;
use crate::spec::{Expr, Subject};

fn gpu(s: &Symbolic) -> Option<&'static Gpu> {
    s.spec.fit.as_ref()?.gpu()
}

fn at_most(s: &mut Symbolic, amount: Option<Expr>, limit: i128) -> Obligation {
    s.once(Subject::Grid, |s| {
        let Some(amount) = amount else { return TRUE };
        let (amount, limit) = (s.term(amount), s.terms.int(limit));
        s.terms.le(amount, limit)
    })
}
