//! Applies a site's chain of indexers to its array.

use super::Eval;
use gridproof_model::spec::{Index, IndexKind, Site};

/// What one index takes from one axis of the view before it.
#[derive(Clone, Debug)]
pub struct Pick<'a> {
    pub index: &'a Index,
    /// The length of the axis.
    pub extent: i128,
    pub start: i128,
    pub size: i128,
    pub step: i128,
    /// The positions, if the index is an array.
    pub gathered: Vec<i128>,
}

pub struct View<'a> {
    pub array: Vec<i128>,
    pub indexers: Vec<Vec<Pick<'a>>>,
    pub shape: Vec<i128>,
}

/// A position that lies outside the axis that `pick` applies to.
pub struct Escape<'a, 'v> {
    pub pick: &'v Pick<'a>,
    pub depth: usize,
    pub axis: usize,
    pub low: i128,
    pub high: i128,
}

/// One bound of a Python slice, on an axis of `length`.
pub fn clip_bound(bound: i128, length: i128) -> i128 {
    (if bound < 0 { bound + length } else { bound }).clamp(0, length.max(0))
}

impl<'a> View<'a> {
    pub fn new(eval: &mut Eval, site: &'a Site) -> Self {
        let array = eval.values(&site.shape);
        let (mut indexers, mut shape) = (Vec::new(), array.clone());
        for indexer in &site.indexers {
            let picks: Vec<Pick> = indexer.iter().zip(shape).map(|(index, extent)| pick(eval, index, extent)).collect();
            shape = picks.iter().filter(|pick| pick.index.keeps_axis()).map(|pick| pick.size).collect();
            indexers.push(picks);
        }
        View { array, indexers, shape }
    }

    pub fn picks(&self) -> impl Iterator<Item = &Pick<'a>> {
        self.indexers.iter().flatten()
    }

    /// Follows the view's elements (or only its first) back through each indexer, to the first axis that they leave.
    pub fn escape(&self, first_only: bool) -> Option<Escape<'a, '_>> {
        let mut touched: Vec<(i128, i128)> =
            self.shape.iter().map(|size| (0, if first_only { 0 } else { size - 1 })).collect();
        for (depth, picks) in self.indexers.iter().enumerate().rev() {
            let mut kept = touched.into_iter();
            touched = Vec::new();
            for (axis, pick) in picks.iter().enumerate() {
                let (first, last) = if pick.index.keeps_axis() { kept.next()? } else { (0, 0) };
                let low = pick.gathered.iter().copied().min().unwrap_or(pick.start + first * pick.step);
                let high = pick.gathered.iter().copied().max().unwrap_or(pick.start + last * pick.step);
                if low < 0 || high >= pick.extent {
                    return Some(Escape { pick, depth, axis, low, high });
                }
                touched.push((low, high));
            }
        }
        None
    }

    /// Where the view's first element is in the array.
    pub fn origin(&self) -> Vec<i128> {
        let mut position = vec![0i128; self.shape.len()];
        for picks in self.indexers.iter().rev() {
            let mut kept = position.into_iter();
            let mut offset = |pick: &Pick| if pick.index.keeps_axis() { kept.next().unwrap_or(0) } else { 0 };
            position =
                picks.iter().map(|pick| pick.start.saturating_add(offset(pick).saturating_mul(pick.step))).collect();
        }
        position
    }

    /// For each axis of the view, the array's axis that it runs along and its step there.
    pub fn axes(&self) -> Vec<(usize, i128)> {
        let whole: Vec<(usize, i128)> = (0..self.array.len()).map(|axis| (axis, 1)).collect();
        self.indexers.iter().fold(whole, |axes, picks| {
            let kept = axes.into_iter().zip(picks).filter(|(_, pick)| pick.index.keeps_axis());
            kept.map(|((axis, step), pick)| (axis, step.saturating_mul(pick.step))).collect()
        })
    }

    /// The row-major index of the view's first element.
    pub fn base(&self) -> i128 {
        self.origin()
            .iter()
            .zip(&self.array)
            .fold(0i128, |flat, (&at, &size)| flat.saturating_mul(size).saturating_add(at))
    }
}

fn pick<'a>(eval: &mut Eval, index: &'a Index, extent: i128) -> Pick<'a> {
    let mut gathered = vec![];
    let (start, size, step) = match index.kind {
        IndexKind::At(at) | IndexKind::Float(at) => (eval.value(at), 1, 1),
        IndexKind::Ds { start, size, step } => (eval.value(start), eval.value(size), eval.value(step)),
        IndexKind::Clipped { start, stop, step } => {
            let start = start.map_or(0, |start| clip_bound(eval.value(start), extent));
            let stop = stop.map_or(extent.max(0), |stop| clip_bound(eval.value(stop), extent));
            let step = eval.value(step).max(1);
            (start, ((stop - start).max(0) + step - 1) / step, step)
        }
        IndexKind::Gather(ref items) => {
            gathered = eval.values(items);
            (gathered[0], gathered.len() as i128, 1)
        }
    };
    Pick { index, extent, start, size, step, gathered }
}
