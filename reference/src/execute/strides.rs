//! A view that is a regular grid of its ref's elements.

#[derive(Clone)]
pub struct Strides {
    /// Where its first element is.
    pub origin: Vec<i128>,
    /// For each of its axes, the ref's axis that it runs along, and the step between its elements.
    pub axes: Vec<(usize, i128)>,
}

impl Strides {
    pub fn whole(rank: usize) -> Self {
        Strides { origin: vec![0; rank], axes: (0..rank).map(|axis| (axis, 1)).collect() }
    }

    pub fn at(&self, lane: &[i128]) -> Vec<i128> {
        let mut at = self.origin.clone();
        self.axes.iter().zip(lane).for_each(|(&(axis, stride), lane)| at[axis] += lane * stride);
        at
    }

    /// `None` for a position between its elements.
    pub fn lane_at(&self, at: &[i128]) -> Option<Vec<i128>> {
        let offsets = self.axes.iter().map(|&(axis, stride)| (at[axis] - self.origin[axis], stride));
        offsets.map(|(offset, stride)| (offset % stride == 0).then_some(offset / stride)).collect()
    }

    /// The box around its elements, with its end left out.
    pub fn region(&self, shape: &[i128]) -> Vec<(i128, i128)> {
        let last = self.at(&shape.iter().map(|size| size - 1).collect::<Vec<_>>());
        self.origin.iter().zip(last).map(|(&first, last)| (first, last + 1)).collect()
    }

    /// A view of this view.
    pub fn then(&self, inner: &Strides) -> Strides {
        let axes = inner.axes.iter().map(|&(axis, stride)| (self.axes[axis].0, self.axes[axis].1 * stride));
        Strides { origin: self.at(&inner.origin), axes: axes.collect() }
    }
}
