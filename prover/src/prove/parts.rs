//! Splits a window into groups of dimensions that share no grid axis.

use super::{Domain, Obligation, Segment};
use crate::logic::{FALSE, ONE, Term, Terms, ZERO};

/// Some dimensions, and the grid cut down to the axes that they use.
pub struct Part {
    pub dims: Vec<usize>,
    pub window: Vec<Segment>,
    pub units: Vec<Term>,
    pub domain: Domain,
}

pub fn any_step_runs(t: &mut Terms, domain: &Domain) -> Term {
    let occupied: Vec<Term> = domain.sizes.iter().map(|&size| t.lt(ZERO, size)).collect();
    t.all(occupied)
}

pub fn split(t: &mut Terms, domain: &Domain, window: &[Segment], units: &[Term]) -> Vec<Part> {
    let mut groups: Vec<(Vec<usize>, Vec<Term>)> = Vec::new();
    for (dim, segment) in window.iter().enumerate() {
        let mut own =
            (vec![dim], [t.mentioned(segment.start, &domain.step), t.mentioned(segment.length, &domain.step)].concat());
        let uses = own.1.clone();
        for (dims, axes) in groups.extract_if(.., |group| group.1.iter().any(|axis| uses.contains(axis))) {
            own.0.extend(dims);
            own.1.extend(axes);
        }
        own.0.sort_unstable();
        groups.push(own);
    }
    let parts = groups.into_iter().map(|(dims, axes)| {
        let (step, sizes): (Vec<Term>, Vec<Term>) =
            domain.step.iter().zip(&domain.sizes).filter(|(axis, _)| axes.contains(axis)).unzip();
        let inside: Vec<Term> = step.iter().zip(&sizes).map(|(&axis, &size)| t.lt(axis, size)).collect();
        let domain = Domain { step, sizes, inside: t.all(inside), ..Domain::NOWHERE };
        Part {
            window: dims.iter().map(|&dim| window[dim]).collect(),
            units: dims.iter().map(|&dim| units[dim]).collect(),
            dims,
            domain,
        }
    });
    parts.collect()
}

impl Part {
    /// If these all hold, then whenever any step runs the part's steps are at least as many as its blocks,
    /// distinct and in bounds, so every block is written.
    pub fn counting(&self, t: &mut Terms) -> Option<[Obligation; 3]> {
        self.window.iter().all(|segment| segment.length == ONE).then_some(())?;
        let (steps, blocks) = (product(t, &self.domain.sizes)?, product(t, &self.units)?);
        let in_bounds: Vec<Term> =
            self.window.iter().zip(&self.units).map(|(segment, &size)| t.below(segment.start, size)).collect();
        Some([
            Obligation::Holds { domain: self.domain.clone(), claim: t.le(blocks, steps) },
            Obligation::Holds { domain: self.domain.clone(), claim: t.all(in_bounds) },
            Obligation::Apart {
                domain: self.domain.clone(),
                window: self.window.clone(),
                key: self.domain.step.clone(),
                tolerant: FALSE,
            },
        ])
    }
}

/// `None` if it could be too large to compute with.
fn product(t: &mut Terms, factors: &[Term]) -> Option<Term> {
    let bits: u32 = factors.iter().map(|&factor| t.range(factor).magnitude_bits()).sum();
    (bits < 120).then(|| factors.iter().fold(ONE, |product, &factor| t.mul(product, factor)))
}
