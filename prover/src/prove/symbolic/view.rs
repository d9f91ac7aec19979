//! A site's chain of indexers as terms.

use super::Symbolic;
use crate::logic::{ONE, TRUE, Term, Terms, ZERO};
use crate::spec::{Expr, Index, IndexKind, Site};

/// An arithmetic progression on one axis of the view before it.
pub struct Cut {
    pub extent: Term,
    pub start: Term,
    pub size: Term,
    pub step: Term,
    pub keeps_axis: bool,
    /// A slice that JAX can check while tracing.
    is_static_slice: bool,
    gathered: Vec<Term>,
}

pub struct View {
    pub array: Vec<Term>,
    pub levels: Vec<Vec<Cut>>,
    pub shape: Vec<Term>,
}

impl Symbolic<'_> {
    pub fn view(&mut self, site: &Site) -> View {
        let array = self.each(&site.shape);
        let mut view = View { shape: array.clone(), array, levels: vec![] };
        let static_shape = site.has_static_shape(&self.spec.graph);
        for indexer in &site.indexers {
            let cuts: Vec<Cut> =
                indexer.iter().zip(&view.shape).map(|(index, &extent)| self.cut(index, extent, static_shape)).collect();
            view.shape = cuts.iter().filter(|cut| cut.keeps_axis).map(|cut| cut.size).collect();
            view.levels.push(cuts);
        }
        view
    }

    pub fn has_unit_steps(&mut self, site: &Site) -> Term {
        let steps: Vec<Term> = site.indices().filter_map(Index::step).map(|step| self.term(step)).collect();
        self.terms.all_equal(&steps, &vec![ONE; steps.len()])
    }

    fn cut(&mut self, index: &Index, extent: Term, static_shape: bool) -> Cut {
        let is_static_slice = static_shape && index.step().is_some() && self.spec.graph.uses(index.exprs()).is_static();
        let one = Cut {
            extent,
            start: ZERO,
            size: ONE,
            step: ONE,
            keeps_axis: index.keeps_axis(),
            is_static_slice,
            gathered: vec![],
        };
        match index.kind {
            IndexKind::At(at) | IndexKind::Float(at) => Cut { start: self.term(at), ..one },
            IndexKind::Ds { start, size, step } => {
                Cut { start: self.term(start), size: self.term(size), step: self.term(step), ..one }
            }
            IndexKind::Gather(ref items) => Cut {
                start: self.term(items[0]),
                size: self.terms.int(items.len() as i128),
                gathered: self.each(items),
                ..one
            },
            IndexKind::Clipped { start, stop, step } => {
                let (start, stop, step) =
                    (self.slice_bound(start, ZERO, extent), self.slice_bound(stop, extent, extent), self.term(step));
                let distance = self.terms.sub(stop, start);
                let distance = self.terms.max(distance, ZERO);
                Cut { start, size: self.terms.ceil_div(distance, step), step, ..one }
            }
        }
    }

    /// A bound of a Python slice: counted from the end if negative, then clipped.
    pub fn slice_bound(&mut self, bound: Option<Expr>, default: Term, extent: Term) -> Term {
        let Some(bound) = bound else { return default };
        let bound = self.term(bound);
        let (negative, from_end) = (self.terms.lt(bound, ZERO), self.terms.add(bound, extent));
        let position = self.terms.ite(negative, from_end, bound);
        self.terms.clamp(position, ZERO, extent)
    }
}

impl View {
    pub fn cuts(&self) -> impl Iterator<Item = &Cut> {
        self.levels.iter().flatten()
    }

    /// The array's axis that each axis of the view runs along.
    pub fn array_axes(&self) -> Vec<usize> {
        let keep = |axes: Vec<usize>, cuts: &Vec<Cut>| {
            axes.into_iter().zip(cuts).filter(|(_, cut)| cut.keeps_axis).map(|(axis, _)| axis).collect()
        };
        self.levels.iter().fold((0..self.array.len()).collect(), keep)
    }

    /// Where `position` of the view lies on each axis of each level, the array's first.
    pub fn trail(&self, t: &mut Terms, position: Vec<Term>) -> Vec<Vec<Term>> {
        let mut trail = vec![position];
        for cuts in self.levels.iter().rev() {
            let mut inner = trail[0].clone().into_iter();
            let outer = cuts.iter().map(|cut| {
                let along = cut.keeps_axis.then(|| inner.next()).flatten().map_or(ZERO, |at| t.mul(at, cut.step));
                t.add(cut.start, along)
            });
            trail.insert(0, outer.collect());
        }
        trail
    }

    /// Where the view's first element is in the array.
    pub fn origin(&self, t: &mut Terms) -> Vec<Term> {
        self.trail(t, vec![ZERO; self.shape.len()]).swap_remove(0)
    }

    /// Every element (or with `first_only`, the first) stays inside each view of the chain, and the array.
    pub fn in_bounds(&self, t: &mut Terms, first_only: bool) -> Term {
        // No step is negative, so the first and last elements are the extremes.
        let last = self
            .shape
            .iter()
            .zip(self.kept())
            .map(|(&size, gathered)| if first_only || gathered { ZERO } else { t.offset(size, -1) });
        let last: Vec<Term> = last.collect();
        let (lows, highs) = (self.trail(t, vec![ZERO; last.len()]), self.trail(t, last));
        let mut inside = Vec::new();
        for ((cut, &low), &high) in self.cuts().zip(lows.iter().flatten()).zip(highs.iter().flatten()) {
            inside.extend([t.le(ZERO, low), t.lt(high, cut.extent)]);
        }
        for (axis, cut) in self.levels.last().into_iter().flatten().enumerate() {
            inside.extend(cut.gathered.iter().map(|&at| self.gathered_in_bounds(t, axis, at)));
        }
        let occupied: Vec<Term> =
            self.shape.iter().map(|&size| if first_only { TRUE } else { t.ne(size, ZERO) }).collect();
        let (occupied, inside) = (t.all(occupied), t.all(inside));
        let mut claims = vec![t.implies(occupied, inside)];
        claims.extend(self.cuts().flat_map(|cut| [t.le(ZERO, cut.size), cut.passes_tracing(t)]));
        t.all(claims)
    }

    /// For each axis of the view, whether it comes from an array of indices.
    fn kept(&self) -> Vec<bool> {
        match self.levels.last() {
            Some(cuts) => cuts.iter().filter(|cut| cut.keeps_axis).map(|cut| !cut.gathered.is_empty()).collect(),
            None => vec![false; self.shape.len()],
        }
    }

    /// Follows one entry of an index array, on `axis` of the last indexer, back to the array.
    fn gathered_in_bounds(&self, t: &mut Terms, mut axis: usize, mut at: Term) -> Term {
        let (last, earlier) = self.levels.split_last().expect("an index array is in an indexer");
        let mut inside = vec![t.below(at, last[axis].extent)];
        for cuts in earlier.iter().rev() {
            let (outer, cut) =
                cuts.iter().enumerate().filter(|(_, cut)| cut.keeps_axis).nth(axis).expect("ranks were checked");
            let along = t.mul(at, cut.step);
            (axis, at) = (outer, t.add(cut.start, along));
            inside.push(t.below(at, cut.extent));
        }
        t.all(inside)
    }
}

impl Cut {
    /// JAX refuses a static slice that ends past its axis, even if only part of it is used.
    fn passes_tracing(&self, t: &mut Terms) -> Term {
        if !self.is_static_slice {
            return TRUE;
        }
        let steps = t.offset(self.size, -1);
        let steps = t.max(steps, ZERO);
        let reach = t.mul(steps, self.step);
        let last = t.add(self.start, reach);
        let fine = [t.lt(last, self.extent), t.all_equal(&[self.start, self.size], &[ZERO, ZERO])];
        t.any(fine)
    }
}
