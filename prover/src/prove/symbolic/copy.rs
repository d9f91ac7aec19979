//! The box that a Mosaic GPU copy moves, as terms.

use super::Symbolic;
use crate::logic::{ONE, TRUE, Term, ZERO};
use crate::spec::Transfer;

impl Symbolic<'_> {
    /// How many blocks take part in a copy.
    pub fn collective_size(&mut self, transfer: &Transfer) -> Term {
        transfer.collective.iter().fold(ONE, |size, &axis| self.terms.mul(size, self.cluster[axis].size))
    }

    /// `shape` as tiles: the untiled axes, the number of tiles on the others, then one tile.
    pub fn tiled(&mut self, transfer: &Transfer, shape: &[Term]) -> Vec<Term> {
        let tile: Vec<Term> = transfer.tiling.iter().map(|&size| self.terms.int(size)).collect();
        let mut outer = shape.to_vec();
        for (size, &tile) in outer.iter_mut().rev().zip(tile.iter().rev()) {
            *size = self.terms.div(*size, tile);
        }
        [outer, tile].concat()
    }

    /// Each block's part of `shape`, and the factor of the blocks that no axis could absorb.
    pub fn multicast(&mut self, transfer: &Transfer, shape: &[Term]) -> (Vec<Term>, Term) {
        let (mut left, mut going, mut part) = (self.collective_size(transfer), TRUE, shape.to_vec());
        let usable = shape.len().saturating_sub(transfer.swizzle.is_some().into());
        let t = &mut self.terms;
        for size in &mut part[..usable] {
            let absorbs_all = [going, t.divides(left, *size)];
            let absorbs_all = t.all(absorbs_all);
            let absorbs_some = [going, t.not(absorbs_all), t.lt(ZERO, *size), t.divides(*size, left)];
            going = t.all(absorbs_some);
            let (share, rest) = (t.div(*size, left), t.div(left, *size));
            let (unless_all, left_unless_all) = (t.ite(going, ONE, *size), t.ite(going, rest, left));
            (*size, left) = (t.ite(absorbs_all, share, unless_all), t.ite(absorbs_all, ONE, left_unless_all));
        }
        (part, left)
    }
}
