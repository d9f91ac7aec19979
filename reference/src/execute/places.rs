//! Views with their indices evaluated, and which elements of the ref they reach.
//!
//! A box of a view's elements is followed back through each change of the chain, one interval for each axis. An
//! interval is *tight* if both its ends are really touched. Slices and transposes keep that, so a large access is
//! judged without a look at its elements. Where a gather or a reshape loses it, the caller goes element by element.

use super::operands::Framing;
pub use super::strides::Strides;
use super::values::{Datum, Known, Marks, all_known};
use super::{Escape, Going, Level, Machine};
use crate::eval::product;
use gridproof_model::spec::program::{Blocked, Change, Item, RefId, View};
use gridproof_model::spec::{Program, Target};

#[derive(Clone)]
pub struct Place<'p> {
    pub of: RefId,
    pub keeps_elements: bool,
    /// Those of its scalar indices.
    pub marks: Marks,
    pub negative_size: Option<i128>,
    /// On Triton, the array that the ref is a block of. It must hold each element too.
    framing: Framing,
    /// The ref's shape, and then the shape after each change.
    shapes: Vec<Vec<Known>>,
    changes: Vec<(&'p Change, Vec<Pick<'p>>)>,
}

#[derive(Clone)]
enum Pick<'p> {
    At(Known),
    Whole,
    Slice { start: Known, stride: i128 },
    Array(Datum<'p>),
}

#[derive(Clone, Copy)]
struct Reach {
    low: i128,
    high: i128,
    tight: bool,
}

/// Where a box of elements ends up.
pub struct Traced {
    pub escape: Option<Escape>,
    /// Single elements might show an escape that the box does not.
    pub coarse: bool,
    /// An index or a size on the way is unfollowed.
    pub unfollowed: bool,
    /// Those of the gathered indices.
    pub marks: Marks,
    reach: Vec<Option<Reach>>,
}

impl Reach {
    fn at(position: i128) -> Self {
        Reach { low: position, high: position, tight: true }
    }

    fn single(reach: &[Option<Reach>]) -> Option<Vec<i128>> {
        reach.iter().map(|each| each.filter(|it| it.tight && it.low == it.high).map(|it| it.low)).collect()
    }

    fn whole(shape: &[Known], tight: bool) -> Vec<Option<Reach>> {
        shape.iter().map(|size| size.map(|size| Reach { low: 0, high: size - 1, tight })).collect()
    }
}

impl Traced {
    /// Where in the ref a single element is, if that is known and it is inside.
    pub fn position(&self) -> Option<Vec<i128>> {
        Reach::single(&self.reach).filter(|_| self.escape.is_none() && !self.coarse && !self.unfollowed)
    }

    /// Whether they surely share no element.
    pub fn misses(&self, other: &Traced) -> bool {
        let mut axes = self.reach.iter().zip(&other.reach);
        axes.any(|(a, b)| a.zip(*b).is_some_and(|(a, b)| a.high < b.low || b.high < a.low))
    }

    fn compare(&mut self, level: Level, reach: &[Option<Reach>], shape: &[Known]) {
        self.unfollowed |= shape.contains(&None) || reach.iter().any(Option::is_none);
        let outside = |(reach, size): (&Option<Reach>, &Known)| {
            reach.is_some_and(|it| it.low < 0 || size.is_some_and(|size| it.high >= size))
        };
        if self.escape.is_none() && reach.iter().zip(shape).any(outside) {
            let tight: Vec<_> = reach.iter().map(|it| it.filter(|it| it.tight).map(|it| (it.low, it.high))).collect();
            self.escape = Escape::find(level, &tight, shape);
            self.coarse |= self.escape.is_none();
        }
    }
}

impl Escape {
    pub(super) fn find(level: Level, reach: &[Option<(i128, i128)>], shape: &[Known]) -> Option<Escape> {
        let axes = || reach.iter().zip(shape);
        let axis = axes()
            .position(|(reach, size)| reach.zip(*size).is_some_and(|((low, high), size)| low < 0 || high >= size))?;
        let (reach, shape) =
            axes().map(|(reach, size)| (size.and(*reach).unwrap_or((0, 0)), size.unwrap_or(1))).unzip();
        Some(Escape { level, axis, shape, reach })
    }
}

impl Place<'_> {
    pub fn shape(&self) -> &[Known] {
        &self.shapes[self.changes.len()]
    }

    /// Whether it is the ref itself.
    pub fn is_whole(&self) -> bool {
        self.changes.iter().all(|(change, picks)| {
            matches!(change, Change::Index { .. }) && picks.iter().all(|pick| matches!(pick, Pick::Whole))
        })
    }

    /// How many of its first changes only pick a regular grid, and that grid. On Triton it is of the whole array.
    fn regular_part(&self) -> Option<(usize, Strides)> {
        let mut strides = match &self.framing {
            Framing::Unblocked => Strides::whole(self.shapes[0].len()),
            Framing::Known(window) => window.strides(),
            Framing::Unfollowed => return None,
        };
        for (depth, (change, picks)) in self.changes.iter().enumerate() {
            let mut inner = Strides { origin: vec![0; strides.axes.len()], axes: vec![] };
            match change {
                Change::Transpose { order } => inner.axes = order.iter().map(|&axis| (axis, 1)).collect(),
                Change::Index { .. } => {
                    for (axis, pick) in picks.iter().enumerate() {
                        match *pick {
                            Pick::Whole => inner.axes.push((axis, 1)),
                            Pick::At(Some(at)) => inner.origin[axis] = at,
                            Pick::Slice { start: Some(start), stride: stride @ 1..=0xffff } => {
                                inner.origin[axis] = start;
                                inner.axes.push((axis, stride));
                            }
                            _ => return Some((depth, strides)),
                        }
                    }
                }
                _ => return Some((depth, strides)),
            }
            strides = strides.then(&inner);
            if strides.axes.iter().any(|axis| axis.1 > i32::MAX.into()) {
                return None;
            }
        }
        Some((self.changes.len(), strides))
    }

    /// `None` unless it is a regular grid.
    pub fn strides(&self) -> Option<Strides> {
        self.regular_part().filter(|part| part.0 == self.changes.len()).map(|part| part.1)
    }

    /// A regular grid that has all its elements, with that grid's shape.
    pub fn outline(&self) -> Option<(Strides, Vec<i128>)> {
        let (depth, strides) = self.regular_part()?;
        Some((strides, all_known(&self.shapes[depth])?))
    }

    /// Whether it has all the memory in the box around its outline.
    pub fn fills_its_outline(&self, program: &Program) -> bool {
        let Some((depth, strides)) = self.regular_part() else { return false };
        let (mut bits, mut sizes) = (program[self.of].dtype.map(|dtype| dtype.bits), Vec::new());
        for (at, shape) in self.shapes.iter().enumerate().skip(depth) {
            match at.checked_sub(1).filter(|&before| before >= depth).map(|before| &self.changes[before]) {
                Some((Change::Recast { dtype, .. }, _)) => bits = dtype.map(|dtype| dtype.bits),
                Some((_, picks)) if !picks.iter().all(|pick| matches!(pick, Pick::Whole)) => return false,
                _ => {}
            }
            let each = if self.keeps_elements { Some(1) } else { bits };
            sizes.push(all_known(shape).zip(each).and_then(|(shape, each)| product(&shape).checked_mul(each)));
        }
        strides.axes.iter().all(|axis| axis.1 == 1) && sizes.iter().all(|size| size.is_some() && *size == sizes[0])
    }

    /// Where an element of its ref is in the array, on Triton.
    pub fn in_array(&self, at: Vec<i128>) -> Option<Vec<i128>> {
        match &self.framing {
            Framing::Unblocked => Some(at),
            Framing::Unfollowed => None,
            Framing::Known(window) => window.in_array(&at),
        }
    }

    pub fn depth(&self) -> usize {
        let picks = self.changes.iter().flat_map(|(_, picks)| picks);
        picks.map(|pick| if let Pick::Array(indices) = pick { indices.depth() } else { 0 }).max().unwrap_or(0)
    }
}

impl<'p> Machine<'p> {
    pub(super) fn place(&mut self, view: &'p View) -> Going<Place<'p>> {
        self.spend(8 + 8 * view.steps.len())?;
        // A GPU's block in global memory is no copy. Only a run that follows garbage needs to know where it lies.
        let is_placed = |blocked: &Blocked| self.shadow.is_some() && !self.program.is_staged(blocked);
        let on_triton =
            self.program.launch.target == Target::Triton || self.program.operand_of(view.of).is_some_and(is_placed);
        let mut place = Place {
            of: view.of,
            keeps_elements: view.keeps_elements(),
            marks: Marks::NONE,
            negative_size: None,
            framing: if on_triton { self.memory.framing[view.of.0].clone() } else { Framing::Unblocked },
            shapes: vec![self.sizes(&self.program[view.of].shape)?],
            changes: vec![],
        };
        for step in &view.steps {
            let items = if let Change::Index { items, .. } = &step.change { &items[..] } else { &[] };
            let picks = items.iter().map(|item| self.pick(item, &mut place)).collect::<Going<_>>()?;
            place.changes.push((&step.change, picks));
            place.shapes.push(self.sizes(&step.shape)?);
        }
        view.remote.iter().flat_map(|peer| peer.exprs()).try_for_each(|expr| self.integer(expr).map(drop))?;
        Ok(place)
    }

    fn pick(&mut self, item: &Item, place: &mut Place) -> Going<Pick<'p>> {
        let mut index = |expr| {
            let value = self.integer(expr)?;
            place.marks = place.marks.or(value.marks);
            Going::Ok(value.known)
        };
        Ok(match *item {
            Item::At(at) => Pick::At(index(at)?),
            Item::Whole => Pick::Whole,
            Item::Slice { start, size, stride } => {
                let (start, size) = (index(start)?, index(size)?);
                place.negative_size = place.negative_size.or(size.filter(|&size| size < 0));
                Pick::Slice { start, stride }
            }
            Item::Array(id) => Pick::Array(self.variables[id.0].clone()),
        })
    }

    /// For a view that is not empty.
    pub(super) fn trace_all(&mut self, place: &Place<'p>) -> Going<Traced> {
        self.trace(place, Reach::whole(place.shape(), true))
    }

    /// `ends` has the first and last position on each axis.
    pub(super) fn trace_box(&mut self, place: &Place<'p>, ends: &[(i128, i128)]) -> Going<Traced> {
        self.trace(place, ends.iter().map(|&(low, high)| Some(Reach { low, high, tight: true })).collect())
    }

    pub(super) fn trace_element(&mut self, place: &Place<'p>, at: &[i128]) -> Going<Traced> {
        self.trace(place, at.iter().map(|&at| Some(Reach::at(at))).collect())
    }

    fn trace(&mut self, place: &Place<'p>, mut reach: Vec<Option<Reach>>) -> Going<Traced> {
        let mut traced = Traced { escape: None, coarse: false, unfollowed: false, marks: Marks::NONE, reach: vec![] };
        self.spend(4 + reach.len())?;
        for (depth, (change, picks)) in place.changes.iter().enumerate().rev() {
            let (before, after) = (&place.shapes[depth], &place.shapes[depth + 1]);
            self.spend(4 + before.len())?;
            reach = match change {
                Change::Index { gathered, gathered_at, .. } => {
                    let lanes: Vec<_> = reach.drain(*gathered_at..gathered_at + gathered.len()).collect();
                    self.before_index(picks, reach, Reach::single(&lanes), &mut traced)?
                }
                Change::Transpose { order } => {
                    let mut moved = reach.clone();
                    order.iter().zip(reach).for_each(|(&axis, reach)| moved[axis] = reach);
                    moved
                }
                Change::Reshape => before_reshape(&reach, before, after),
                Change::Recast { .. } => Reach::whole(before, false),
            };
            traced.compare(if depth == 0 { Level::Ref } else { Level::View }, &reach, before);
        }
        match &place.framing {
            Framing::Unblocked => {}
            Framing::Unfollowed => traced.unfollowed = true,
            Framing::Known(window) => {
                let shift = |(reach, (offset, extent)): (&Option<Reach>, (i128, i128))| {
                    let moved = |it: Reach| Reach {
                        low: it.low.saturating_add(offset),
                        high: it.high.saturating_add(offset),
                        ..it
                    };
                    (reach.map(moved), Some(extent))
                };
                let (shifted, extents): (Vec<_>, Vec<_>) = reach.iter().zip(window.kept_axes()).map(shift).unzip();
                traced.compare(Level::Array, &shifted, &extents);
            }
        }
        Ok(Traced { reach, ..traced })
    }

    /// `sliced` has an entry for each slice, and `lane` is the one element of the index arrays that is wanted.
    fn before_index(
        &mut self,
        picks: &[Pick<'p>],
        sliced: Vec<Option<Reach>>,
        lane: Option<Vec<i128>>,
        traced: &mut Traced,
    ) -> Going<Vec<Option<Reach>>> {
        let mut sliced = sliced.into_iter();
        let reach = picks.iter().map(|pick| {
            Ok(match (pick, &lane) {
                (Pick::At(at), _) => at.map(Reach::at),
                (Pick::Whole, _) => sliced.next().flatten(),
                (Pick::Slice { start, stride }, _) => sliced.next().flatten().zip(*start).map(|(reach, start)| {
                    let [a, b] = [reach.low, reach.high].map(|at| start.saturating_add(at.saturating_mul(*stride)));
                    Reach { low: a.min(b), high: a.max(b), ..reach }
                }),
                (Pick::Array(indices), Some(lane)) => {
                    let index = self.broadcast(indices, lane)?;
                    traced.marks = traced.marks.or(index.marks);
                    index.known.map(Reach::at)
                }
                (Pick::Array(indices), None) => {
                    traced.coarse |= !indices.is_blank();
                    None
                }
            })
        });
        reach.collect()
    }
}

fn before_reshape(reach: &[Option<Reach>], before: &[Known], after: &[Known]) -> Vec<Option<Reach>> {
    let shapes = all_known(before).zip(all_known(after));
    let agree =
        |(from, to): &(Vec<i128>, Vec<i128>)| product(from) == product(to) && (1..i128::MAX).contains(&product(to));
    let Some((from, to)) = shapes.filter(agree) else { return vec![None; before.len()] };
    // The first and last elements have the lowest and highest position on every axis.
    let spans = |(reach, &size): (&Option<Reach>, &i128)| {
        reach.is_some_and(|it| it.tight && (it.low, it.high) == (0, size - 1))
    };
    match Reach::single(reach).filter(|at| crate::eval::inside(at, &to)) {
        Some(at) => {
            let mut flat = at.iter().zip(&to).fold(0, |flat, (at, size)| flat * size + at);
            let mut position = vec![None; from.len()];
            for (at, size) in position.iter_mut().zip(&from).rev() {
                (*at, flat) = (Some(Reach::at(flat % size)), flat / size);
            }
            position
        }
        None => Reach::whole(before, reach.iter().zip(&to).all(spans)),
    }
}
