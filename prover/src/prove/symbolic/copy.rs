//! The box that a Mosaic GPU copy moves, as terms.

use super::{Symbolic, View};
use crate::logic::{ONE, TRUE, Term, ZERO};
use crate::prove::Obligation;
use crate::spec::{Behaviour, Subject, Transfer};

/// One axis of the box that TMA moves.
#[derive(Clone, Copy)]
pub struct BoxAxis {
    pub size: Term,
    /// In elements, capped at a size that no array has.
    pub stride: Term,
    /// The stride modulo 128, which is exact however large the array is.
    pub alignment: Term,
    pub squeezed: bool,
    /// False where JAX drops the axis, because both the array and the box have length 1.
    pub present: Term,
    extent: Term,
}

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

    /// A claim about the slice that one block moves. It is not made where the partition is invalid.
    pub fn about_share(
        &mut self,
        subject: Subject,
        claim: impl FnOnce(&mut Self, &View, Vec<Term>) -> Term,
    ) -> Obligation {
        let (site, transfer) = self.spec.copy(subject);
        self.about_slice(subject, |s, view| {
            let (mut share, mut even) = (view.shape.clone(), TRUE);
            if transfer.partitioned_axis.is_some() {
                let Some(axis) = transfer.valid_axis(site) else { return TRUE };
                let blocks = s.collective_size(transfer);
                (even, share[axis]) = (s.terms.divides(blocks, share[axis]), s.terms.div(share[axis], blocks));
            }
            let claim = claim(s, view, share);
            s.terms.implies(even, claim)
        })
    }

    /// A claim about the box. It is not made where the multicast split fails either.
    pub fn about_box(&mut self, subject: Subject, claim: impl FnOnce(&mut Self, &[BoxAxis]) -> Term) -> Obligation {
        let (_, transfer) = self.spec.copy(subject);
        self.about_share(subject, |s, view, share| {
            let mut axes = s.box_axes(transfer, view, &share);
            let mut left = ONE;
            if transfer.is_multicast() {
                let parts;
                (parts, left) = s.multicast(transfer, &axes.iter().map(|axis| axis.size).collect::<Vec<_>>());
                axes.iter_mut().zip(parts).for_each(|(axis, part)| axis.size = part);
            }
            let (split, claim) = (s.terms.eq(left, ONE), claim(s, &axes));
            s.terms.implies(split, claim)
        })
    }

    /// The squeezed axes, then the sliced ones as tiles.
    fn box_axes(&mut self, transfer: &Transfer, view: &View, share: &[Term]) -> Vec<BoxAxis> {
        let (kept, t) = (view.array_axes(), &mut self.terms);
        let (mut axes, mut stride, mut alignment) = (Vec::new(), ONE, ONE);
        for (at, &extent) in view.array.iter().enumerate().rev() {
            let size = kept.iter().position(|&axis| axis == at).map(|position| share[position]);
            axes.insert(
                0,
                BoxAxis {
                    size: size.unwrap_or(ONE),
                    stride,
                    alignment,
                    squeezed: size.is_none(),
                    present: TRUE,
                    extent,
                },
            );
            (stride, alignment) = (t.capped_mul(stride, extent), t.mul_modulo(alignment, extent, 128));
        }
        axes.sort_by_key(|axis| !axis.squeezed);
        for (at, &tile) in (axes.len() - transfer.tiling.len()..).zip(&transfer.tiling) {
            let (whole, tile) = (axes[at], t.int(tile));
            let inner = t.clamp(whole.extent, ONE, tile);
            let (stride, alignment) = (t.capped_mul(whole.stride, tile), t.mul_modulo(whole.alignment, tile, 128));
            axes[at] = BoxAxis {
                size: t.div(whole.size, tile),
                extent: t.div(whole.extent, inner),
                stride,
                alignment,
                ..whole
            };
            axes.push(BoxAxis { size: tile, extent: inner, ..whole });
        }
        for axis in axes.iter_mut().filter(|_| self.spec.jax.has(Behaviour::TmaDropsUnitAxes)) {
            let unit = t.all_equal(&[axis.extent, axis.size], &[ONE, ONE]);
            axis.present = t.not(unit);
        }
        axes
    }

    /// For each axis, whether no later one is present.
    pub fn is_last(&mut self, axes: &[BoxAxis]) -> Vec<Term> {
        let followed = (0..axes.len()).map(|at| self.terms.any(axes[at + 1..].iter().map(|axis| axis.present)));
        followed.collect::<Vec<_>>().into_iter().map(|followed| self.terms.not(followed)).collect()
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
