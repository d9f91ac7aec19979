//! What is known of each element of an array: whether it is garbage.
//!
//! Garbage comes in slabs, such as a block's padding. So each axis is cut only where something changes, and one cell
//! stands for all the elements between neighbouring cuts.

use std::rc::Rc;

use crate::execute::arrays::positions;

/// Why memory holds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// Nothing has stored to it since it was allocated.
    Fresh,
    /// An output's block, to which nothing has stored since a step took it.
    Taken,
    /// It lies past the end of the array, on this axis of the array.
    Padding(usize),
    /// A lane that a load's mask leaves out.
    MaskedOff,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taint {
    Clean,
    /// It may be garbage.
    Maybe,
    /// Only memory is blank. A load makes garbage of it.
    Blank(Source),
    /// With a position among the run's trails.
    Garbage(usize),
}

impl Taint {
    /// Of a value that is made from both.
    pub fn and(self, other: Taint) -> Taint {
        match (self, other) {
            (Taint::Garbage(_), _) | (_, Taint::Clean) => self,
            _ => other,
        }
    }

    /// Of a value that is one of the two.
    pub fn or(self, other: Taint) -> Taint {
        let are_garbage = matches!((self, other), (Taint::Garbage(_), Taint::Garbage(_)));
        if self == other || are_garbage { self } else { Taint::Maybe }
    }

    /// Of a value that may or may not be made from this one.
    pub fn perhaps(self) -> Taint {
        self.or(Taint::Clean)
    }
}

/// For each axis, where the cells after the first start.
pub type Cuts = Vec<Vec<i128>>;
/// For each axis, a start and an end that is left out.
pub type Region = Vec<(i128, i128)>;

#[derive(Clone, Debug, PartialEq)]
pub enum Patch {
    Uniform(Taint),
    Cut(Rc<Cells>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cells {
    cuts: Cuts,
    /// In row-major order.
    taints: Vec<Taint>,
}

/// With only the cuts that lie inside `shape`, in order.
pub fn tidy(mut cuts: Cuts, shape: &[i128]) -> Cuts {
    cuts.resize(shape.len(), vec![]);
    for (own, &size) in cuts.iter_mut().zip(shape) {
        own.retain(|cut| (1..size).contains(cut));
        own.sort_unstable();
        own.dedup();
    }
    cuts
}

pub fn count(cuts: &Cuts) -> usize {
    cuts.iter().fold(1, |count: usize, own| count.saturating_mul(own.len() + 1))
}

fn sides(cuts: &Cuts) -> Vec<i128> {
    cuts.iter().map(|own| own.len() as i128 + 1).collect()
}

fn start(cuts: &[i128], cell: i128) -> i128 {
    if cell == 0 { 0 } else { cuts[cell as usize - 1] }
}

/// The first element of each cell, in row-major order.
pub fn corners(cuts: &Cuts) -> impl Iterator<Item = Vec<i128>> + use<'_> {
    let cells: Vec<_> = positions(&sides(cuts)).collect();
    cells.into_iter().map(|cell| cuts.iter().zip(cell).map(|(own, at)| start(own, at)).collect())
}

impl Cells {
    /// `at` may have more axes, as in broadcasting.
    fn position(&self, at: &[i128]) -> usize {
        let at = std::iter::repeat_n(&0, self.cuts.len().saturating_sub(at.len()))
            .chain(&at[at.len().saturating_sub(self.cuts.len())..]);
        self.cuts
            .iter()
            .zip(at)
            .fold(0, |flat, (own, at)| flat * (own.len() + 1) + own.partition_point(|cut| cut <= at))
    }

    fn on(&self, cuts: Cuts) -> Cells {
        Cells { taints: corners(&cuts).map(|at| self.taints[self.position(&at)]).collect(), cuts }
    }
}

impl Patch {
    pub const CLEAN: Patch = Patch::Uniform(Taint::Clean);
    pub const MAYBE: Patch = Patch::Uniform(Taint::Maybe);

    /// Keeps only the cuts across which something changes.
    pub fn new(cuts: Cuts, taints: Vec<Taint>) -> Patch {
        if taints.iter().all(|&taint| taint == taints[0]) {
            return Patch::Uniform(taints[0]);
        }
        let (mut needed, mut stride) = (cuts.clone(), 1);
        for (own, kept) in cuts.iter().zip(&mut needed).rev() {
            let (side, mut changes) = (own.len() + 1, vec![false; own.len()]);
            for at in (0..taints.len()).filter(|at| at / stride % side > 0) {
                changes[at / stride % side - 1] |= taints[at] != taints[at - stride];
            }
            let mut changes = changes.into_iter();
            kept.retain(|_| changes.next() == Some(true));
            stride *= side;
        }
        Patch::Cut(Cells { cuts, taints }.on(needed).into())
    }

    pub fn is_clean(&self) -> bool {
        matches!(self, Patch::Uniform(Taint::Clean))
    }

    pub fn at(&self, at: &[i128]) -> Taint {
        match self {
            Patch::Uniform(taint) => *taint,
            Patch::Cut(cells) => cells.taints[cells.position(at)],
        }
    }

    pub fn taints(&self) -> &[Taint] {
        match self {
            Patch::Uniform(taint) => std::slice::from_ref(taint),
            Patch::Cut(cells) => &cells.taints,
        }
    }

    /// Its cuts, as broadcasting to this rank puts them.
    pub fn cuts(&self, rank: usize) -> Cuts {
        let own = if let Patch::Cut(cells) = self { &cells.cuts[..] } else { &[] };
        let leading = std::iter::repeat_n(vec![], rank.saturating_sub(own.len()));
        leading.chain(own[own.len().saturating_sub(rank)..].iter().cloned()).collect()
    }

    pub fn map(&self, mut change: impl FnMut(Taint) -> Taint) -> Patch {
        match self {
            Patch::Uniform(taint) => Patch::Uniform(change(*taint)),
            Patch::Cut(cells) => Patch::new(cells.cuts.clone(), cells.taints.iter().copied().map(change).collect()),
        }
    }

    pub fn fold(&self, join: fn(Taint, Taint) -> Taint) -> Taint {
        self.taints().iter().copied().reduce(join).expect("it has a cell")
    }

    /// Each element is made from a whole line along `axes`, which are then left with no cuts.
    pub fn collapsed(&self, axes: &[usize]) -> Patch {
        let Patch::Cut(cells) = self else { return self.clone() };
        let mut cuts = cells.cuts.clone();
        axes.iter().for_each(|&axis| cuts[axis].clear());
        let mut result = Cells { taints: vec![Taint::Clean; count(&cuts)], cuts };
        for (at, &taint) in corners(&cells.cuts).zip(&cells.taints) {
            let at = result.position(&at);
            result.taints[at] = result.taints[at].and(taint);
        }
        Patch::new(result.cuts, result.taints)
    }

    /// Each cell with its elements.
    pub fn regions(&self, shape: &[i128]) -> Vec<(Region, Taint)> {
        let cuts = tidy(self.cuts(shape.len()), shape);
        let end = |axis: usize, from: i128| *cuts[axis].iter().find(|&&cut| cut > from).unwrap_or(&shape[axis]);
        let region = |at: &[i128]| at.iter().enumerate().map(|(axis, &from)| (from, end(axis, from))).collect();
        corners(&cuts).filter(|_| !shape.contains(&0)).map(|at| (region(&at), self.at(&at))).collect()
    }

    /// Changes the cells in `region`, after cutting at its ends and at `more`. Returns the work that this took.
    pub fn paint(
        &mut self,
        shape: &[i128],
        region: &[(i128, i128)],
        mut more: Cuts,
        mut change: impl FnMut(&[i128], Taint) -> Taint,
    ) -> usize {
        let region: Region = region.iter().zip(shape).map(|(&(from, to), &size)| (from.max(0), to.min(size))).collect();
        if region.iter().any(|(from, to)| from >= to) {
            return 1;
        }
        more.resize(shape.len(), vec![]);
        more.iter_mut().zip(&region).for_each(|(own, &(from, to))| own.extend([from, to]));
        let mut wanted = tidy(more, shape);
        if let Patch::Uniform(taint) = *self {
            if count(&wanted) == 1 {
                *self = Patch::Uniform(change(&vec![0; shape.len()], taint));
                return 1;
            }
            *self = Patch::Cut(Cells { cuts: vec![vec![]; shape.len()], taints: vec![taint] }.into());
        }
        let Patch::Cut(cells) = self else { unreachable!("it was just cut") };
        let (cells, mut work) = (Rc::make_mut(cells), 0);
        if wanted.iter().zip(&cells.cuts).any(|(new, old)| new.iter().any(|cut| old.binary_search(cut).is_err())) {
            // Cuts that no longer separate anything go first, so that a frontier does not leave a trail of them.
            let needed = Patch::new(cells.cuts.clone(), cells.taints.clone()).cuts(shape.len());
            let is_small = cells.taints.len() <= FEW_CELLS || count(&needed) * 4 <= cells.taints.len();
            wanted.iter_mut().zip(if is_small { &needed } else { &cells.cuts }).for_each(|(new, old)| new.extend(old));
            let wanted = tidy(wanted, shape);
            work = cells.taints.len() + count(&wanted);
            if work > MOST_CELLS {
                *self = Patch::MAYBE;
                return FEW_CELLS;
            }
            *cells = cells.on(wanted);
        }
        let firsts = cells.cuts.iter().zip(&region).map(|(own, &(from, to))| {
            let inside = &own[own.partition_point(|&cut| cut <= from)..own.partition_point(|&cut| cut < to)];
            [&[from], inside].concat()
        });
        let firsts: Cuts = firsts.collect();
        for cell in positions(&firsts.iter().map(|own| own.len() as i128).collect::<Vec<_>>()) {
            let at: Vec<i128> = firsts.iter().zip(cell).map(|(own, cell)| own[cell as usize]).collect();
            let position = cells.position(&at);
            cells.taints[position] = change(&at, cells.taints[position]);
            work += 1;
        }
        work
    }
}

const FEW_CELLS: usize = 64;
/// A patch that would need more becomes `Maybe` throughout.
pub const MOST_CELLS: usize = 1 << 17;
