//! A view as a regular grid of the bits of its allocation.

use crate::execute::values::Known;
use crate::order::Region;

/// A longer stride could overflow.
const LONGEST: i128 = 1 << 80;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Lattice {
    start: i128,
    axes: Vec<Axis>,
    pub bits: i128,
    /// Axes of which it takes some positions, and it is not known which.
    spread: Vec<(i128, i128)>,
    pub is_exact: bool,
    is_outside: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Axis {
    size: i128,
    stride: i128,
    /// The positions that lie inside every view before.
    low: i128,
    high: i128,
    /// After a recast, a position on this axis does not say which of its bits are meant.
    is_scrambled: bool,
}

#[derive(Clone, Copy)]
pub enum Pick {
    At(Known),
    Whole,
    Slice { start: Known, size: Known, stride: i128 },
}

impl Axis {
    fn new(size: i128, stride: i128) -> Self {
        Axis { size, stride, low: 0, high: size, is_scrambled: false }
    }

    fn is_whole(&self) -> bool {
        (self.low, self.high) == (0, self.size)
    }
}

impl Lattice {
    pub fn new(shape: &[i128], bits: i128) -> Self {
        let (mut axes, mut stride) = (vec![Axis::new(0, 0); shape.len()], bits);
        for (axis, &size) in axes.iter_mut().zip(shape).rev() {
            *axis = Axis::new(size, stride);
            stride = stride.saturating_mul(size.max(1)).min(LONGEST);
        }
        Lattice { start: 0, axes, bits, spread: vec![], is_exact: stride < LONGEST, is_outside: false }
    }

    /// Whether some of its elements lie outside a view before it.
    pub fn overruns(&self) -> bool {
        self.axes.iter().all(|axis| axis.size > 0) && (self.is_outside || !self.axes.iter().all(Axis::is_whole))
    }

    /// Where its first element is.
    pub fn start(&self) -> i128 {
        self.start
    }

    /// The part that lies inside, unless that is empty.
    pub fn region(&self) -> Option<Region> {
        let axes = self.axes.iter().map(|axis| (axis.high - axis.low, axis.stride)).chain(self.spread.iter().copied());
        let start = self.start + self.axes.iter().map(|axis| axis.low * axis.stride).sum::<i128>();
        (!self.is_outside && axes.clone().all(|axis| axis.0 > 0))
            .then(|| Region::new(start, axes.chain([(self.bits, 1)])))
    }

    fn widen(&mut self, axis: Axis) {
        self.start += axis.low * axis.stride;
        self.spread.push((axis.high - axis.low, axis.stride));
    }

    pub fn index(&mut self, picks: &[Pick]) {
        let mut kept = 0;
        for (at, &pick) in picks.iter().enumerate() {
            let axis = self.axes[at];
            self.axes[kept] = match pick {
                Pick::Whole => axis,
                Pick::Slice { start: Some(0), size: Some(size), stride: 1 } if size == axis.size => axis,
                Pick::At(Some(position)) if !axis.is_scrambled || axis.size == 1 => {
                    self.is_outside |= !(axis.low..axis.high).contains(&position);
                    self.start += position * axis.stride;
                    continue;
                }
                Pick::Slice { start: Some(start), size: Some(size), stride }
                    if !axis.is_scrambled && stride > 0 && stride.saturating_mul(axis.stride) < LONGEST =>
                {
                    self.start += start * axis.stride;
                    let [low, high] =
                        [axis.low, axis.high].map(|end| (-(start - end).div_euclid(stride)).clamp(0, size));
                    Axis { size, stride: stride * axis.stride, low, high, is_scrambled: false }
                }
                Pick::At(_) | Pick::Slice { .. } => {
                    self.is_exact = false;
                    self.widen(axis);
                    let Pick::Slice { size, .. } = pick else { continue };
                    Axis { is_scrambled: true, ..Axis::new(size.unwrap_or(axis.size), 0) }
                }
            };
            kept += 1;
        }
        self.axes.truncate(kept);
    }

    /// Adds the axes of a gather, whose items were not followed.
    pub fn insert(&mut self, at: usize, sizes: &[Known]) {
        self.axes
            .splice(at..at, sizes.iter().map(|size| Axis { is_scrambled: true, ..Axis::new(size.unwrap_or(1), 0) }));
    }

    pub fn transpose(&mut self, order: &[usize]) {
        self.axes = order.iter().map(|&axis| self.axes[axis]).collect();
    }

    /// The same bits in another shape, of which the last `scrambled` axes are in an order that is not known. Returns
    /// false if that is no regular grid: all of its axes are then scrambled.
    pub fn reshape(&mut self, shape: &[i128], bits: i128, scrambled: usize) -> bool {
        let tail = self.axes.iter().skip_while(|axis| !axis.is_scrambled).map(|axis| axis.size).collect::<Vec<_>>();
        let is_plain =
            self.axes.iter().all(Axis::is_whole) && (tail.is_empty() || (shape.ends_with(&tail) && bits == self.bits));
        let strides = self.strides_for(shape, bits).filter(|_| is_plain);
        let first = shape.len().saturating_sub(scrambled.max(tail.len()));
        if strides.is_none() {
            self.is_exact &= !self.overruns();
            std::mem::take(&mut self.axes).into_iter().for_each(|axis| self.widen(axis));
            self.spread.push((self.bits, 1));
        }
        let axis = |(at, &size): (usize, &i128)| match &strides {
            Some(strides) => Axis { is_scrambled: at >= first, ..Axis::new(size, strides[at]) },
            None => Axis { is_scrambled: true, ..Axis::new(size, 0) },
        };
        (self.axes, self.bits) =
            (shape.iter().enumerate().map(axis).collect(), if strides.is_some() { bits } else { 1 });
        strides.is_some()
    }

    fn strides_for(&self, shape: &[i128], bits: i128) -> Option<Vec<i128>> {
        // The stretches that are contiguous, as a count and a stride, the innermost first.
        let mut runs = vec![(self.bits, 1)];
        for axis in self.axes.iter().rev().filter(|axis| axis.size != 1) {
            match runs.last_mut().filter(|run| run.0.checked_mul(run.1) == Some(axis.stride)) {
                Some(run) => run.0 = run.0.checked_mul(axis.size)?,
                None => runs.push((axis.size, axis.stride)),
            }
        }
        let (mut runs, mut run, mut strides) = (runs.into_iter(), (1, 1), Vec::new());
        for &size in [bits].iter().chain(shape.iter().rev()) {
            while run.0 == 1 && size != 1 {
                run = runs.next()?;
            }
            (size > 0 && run.0 > 0 && run.0 % size == 0).then(|| strides.push(run.1))?;
            run = (run.0 / size, run.1 * size);
        }
        strides.reverse();
        (strides.pop() == Some(1) && run.0 == 1 && runs.all(|run| run.0 == 1)).then_some(strides)
    }

    pub fn last_size(&self) -> Option<i128> {
        self.axes.last().map(|axis| axis.size)
    }
}
