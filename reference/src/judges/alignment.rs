//! Whether a DMA, a load or a store fits a TPU's tiles.
//!
//! [`refused`] finds what no tiling that the compiler may choose allows. [`margin`] finds what some tiling may not.

use super::moment;
use crate::blocks::Layout;
use crate::view::View;
use crate::{Eval, Fault};
use gridproof_model::spec::{Block, Dtype, IndexKind, Placed, Span, Subject, TpuMemory, Visible};

const LANES: i128 = 128;
const SUBLANES: i128 = 8;

/// What is taken from one axis of the array.
#[derive(Clone, Copy)]
struct Cut {
    axis: usize,
    extent: i128,
    offset: i128,
    size: i128,
    stride: i128,
    is_static: bool,
    is_sized_at_run_time: bool,
    visible: Option<Visible>,
    span: Span,
}

struct Slice<'a> {
    placed: &'a Placed,
    cuts: Vec<Cut>,
    dtype: Dtype,
    is_copied: bool,
    /// "the DMA on `x`".
    name: String,
    moment: String,
}

impl Cut {
    fn is_whole(&self) -> bool {
        self.size == self.extent && self.visible.is_none_or(|it| it.size.is_none())
    }

    fn surely_divisible(&self, by: i128) -> bool {
        self.visible.map_or(self.offset, |it| it.at_least) % by == 0
    }

    fn surely_constant(&self) -> bool {
        self.visible.map_or(self.is_static, |it| it.constant)
    }

    fn surely_sized(&self, by: i128) -> bool {
        self.visible.and_then(|it| it.size).unwrap_or(self.size) % by == 0
    }

    /// The compiler cannot find that `by` divides the offset, whatever its values are.
    fn is_hidden(&self, by: i128) -> bool {
        self.visible.and_then(|it| it.at_most).is_some_and(|most| most % by != 0)
    }
}

fn cuts_of_a_site(eval: &mut Eval, subject: Subject) -> Vec<Cut> {
    let (site, graph) = (eval.spec().site(subject), &eval.spec().graph);
    let view = View::new(eval, site);
    let whole = |(axis, (&extent, offset))| Cut {
        axis,
        extent,
        offset,
        size: extent,
        stride: 1,
        is_static: true,
        is_sized_at_run_time: false,
        visible: None,
        span: site.index_span,
    };
    let mut cuts: Vec<Cut> = view.array.iter().zip(view.origin()).enumerate().map(whole).collect();
    let mut left: Vec<usize> = (0..cuts.len()).collect();
    for picks in &view.indexers {
        for (&axis, pick) in left.iter().zip(picks) {
            let (cut, is_static) = (&mut cuts[axis], graph.uses(pick.index.exprs()).is_static());
            if !is_static || (cut.is_static && pick.size != pick.extent) {
                cut.span = pick.index.span;
            }
            (cut.size, cut.stride, cut.is_static) = (pick.size, cut.stride.max(pick.step), cut.is_static && is_static);
            if let IndexKind::Ds { size, .. } = pick.index.kind {
                cut.is_sized_at_run_time = !graph[size].uses.is_static();
            }
            cut.is_sized_at_run_time &= pick.index.keeps_axis();
        }
        left = left.into_iter().zip(picks).filter(|(_, pick)| pick.index.keeps_axis()).map(|pair| pair.0).collect();
    }
    cuts
}

fn cuts_of_a_block(eval: &mut Eval, subject: Subject) -> Vec<Cut> {
    let layout = Layout::new(eval.world, subject);
    let cuts = layout.operand.dims.iter().zip(&layout.dims).enumerate().map(|(axis, (written, dim))| {
        let is_placed_freely = matches!(written.block, Block::Element { .. } | Block::Bounded { .. });
        let index = eval.value(written.index);
        Cut {
            axis,
            extent: dim.extent,
            offset: if is_placed_freely { index } else { index * dim.size },
            size: dim.size.min(dim.extent),
            stride: 1,
            is_static: false,
            is_sized_at_run_time: false,
            visible: is_placed_freely.then_some(Visible::NOTHING),
            span: written.block_span,
        }
    });
    cuts.collect()
}

impl<'a> Slice<'a> {
    fn new(eval: &mut Eval<'a>, subject: Subject) -> Option<Self> {
        let (spec, placed) = (eval.spec(), eval.spec().placed(subject)?);
        let (mut cuts, dtype, is_copied, what) = match subject {
            Subject::Site(n) => {
                let site = &spec.sites[n];
                let access = if site.fit.stores { "the store to" } else { "the load from" };
                let what = if site.transfer().is_some() { "the DMA on" } else { access };
                (cuts_of_a_site(eval, subject), site.dtype, site.transfer().is_some(), what)
            }
            _ => (cuts_of_a_block(eval, subject), spec.operand(subject).dtype, true, "the pipeline's copy of"),
        };
        for (cut, &visible) in cuts.iter_mut().rev().zip(placed.visible.iter().rev()) {
            cut.visible = Some(visible);
        }
        // Where `visible` is given, the compiler knows no more of a dynamic size than that says.
        for cut in cuts.iter_mut().filter(|cut| cut.is_sized_at_run_time && !placed.visible.is_empty()) {
            let stated = cut.visible.unwrap_or(Visible::NOTHING);
            cut.visible = Some(Visible { size: stated.size.or(Some(1)), ..stated });
        }
        let name = format!("{what} `{}`", spec.label(subject).name);
        Some(Slice { placed, cuts, dtype, is_copied, name, moment: moment(eval, subject) })
    }

    fn packing(&self) -> i128 {
        (32 / self.dtype.bits_on_a_tpu()).max(1)
    }

    fn lanes(&self) -> Option<Cut> {
        self.cuts.last().copied()
    }

    fn rows(&self) -> Option<Cut> {
        self.cuts.iter().rev().nth(1).copied()
    }

    /// The rows of a tile, which a short array has fewer of.
    fn tile(&self, rows: Cut, sublanes: i128, shortest: i128) -> i128 {
        let mut tile = shortest;
        while tile < sublanes.min(rows.extent) {
            tile *= 2;
        }
        tile
    }

    fn bad_offset(&self, cut: Cut, by: i128) -> Fault {
        let Slice { name, moment, dtype, .. } = self;
        let unit = if cut.axis + 1 == self.cuts.len() { "lanes".into() } else { format!("rows of {}", dtype.name) };
        if cut.offset % by != 0 {
            let message = format!("{name} starts at {} on axis {}{moment}", cut.offset, cut.axis);
            return Fault::new(cut.span, message, format!("it must start at a multiple of {by} {unit}"));
        }
        let message = format!("the compiler cannot tell that {name} starts at a multiple of {by} on axis {}", cut.axis);
        let tallest = match (self.placed.tiled_axes, cut.axis + 1 == self.cuts.len()) {
            (2, true) => LANES,
            (2, false) => SUBLANES * self.packing(),
            _ => LANES * SUBLANES * self.packing(),
        };
        let label = format!("a dynamic offset must be a visible multiple of {by} {unit}");
        Fault { unseen: Some([by, tallest.max(by)]), ..Fault::new(cut.span, message, label) }
    }

    fn refused_copy(&self, cut: Cut, by: i128) -> Option<Fault> {
        let is_promised = cut.visible.is_some() && cut.surely_divisible(by);
        if !is_promised && (cut.offset % by != 0 || (cut.is_hidden(by) && cut.size != cut.extent)) {
            return Some(self.bad_offset(cut, by));
        }
        // The last tile has padding, so a slice that ends with the array may be let through.
        let fits = cut.size % by == 0 || cut.surely_sized(by) || cut.offset + cut.size >= cut.extent;
        let message =
            || format!("{} takes {} of {} on axis {}, which cuts a tile", self.name, cut.size, cut.extent, cut.axis);
        (!fits).then(|| Fault::new(cut.span, message(), format!("it must take a multiple of {by}, or the whole axis")))
    }

    fn refused_access(&self, cut: Cut, by: i128) -> Option<Fault> {
        let is_bad = if cut.visible.is_some() { cut.is_hidden(by) } else { !cut.is_static && cut.offset % by != 0 };
        (is_bad && cut.size != cut.extent).then(|| self.bad_offset(cut, by))
    }

    fn doubt(&self, cut: Cut, what: String) -> Option<Fault> {
        Some(Fault::new(cut.span, format!("the compiler may refuse {}: {what}", self.name), ""))
    }

    fn doubt_offset(&self, cut: Cut, by: i128) -> Option<Fault> {
        let is_fine = cut.surely_divisible(by) || (!self.is_copied && cut.surely_constant());
        let fault =
            self.doubt(cut, format!("it may need to see that the offset on axis {} is a multiple of {by}", cut.axis))?;
        (!is_fine).then_some(Fault { unseen: Some([by; 2]), ..fault })
    }

    fn doubt_size(&self, cut: Cut, by: i128) -> Option<Fault> {
        self.doubt(cut, format!("it may need to see that the size on axis {} is a multiple of {by}", cut.axis))
            .filter(|_| self.is_copied && !cut.surely_sized(by))
    }
}

pub fn refused(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let slice = Slice::new(eval, subject)?;
    let is_known = matches!(slice.placed.memory, TpuMemory::Hbm | TpuMemory::Vmem) && slice.placed.tiled_axes > 0;
    let is_plain = slice.cuts.iter().all(|cut| cut.stride == 1 && cut.size > 0);
    if !is_known || !is_plain || eval.spec().fit.as_ref()?.sparse_core {
        return None;
    }
    let (lanes, packing) = (slice.lanes()?, slice.packing());
    let on_lanes = if slice.is_copied { slice.refused_copy(lanes, LANES) } else { slice.refused_access(lanes, LANES) };
    let Some(rows) = slice.rows().filter(|_| on_lanes.is_none() && slice.placed.tiled_axes == 2) else {
        return on_lanes;
    };
    // Within 128 lanes, rows follow each other in memory whatever the tile is. And a few rows of one tile do too.
    let (tile, is_wide) = (slice.tile(rows, SUBLANES, packing), lanes.size > LANES);
    if !slice.is_copied {
        return slice.refused_access(rows, if is_wide && rows.size >= SUBLANES { tile } else { packing });
    }
    let is_in_one_tile = rows.size < tile && rows.offset.rem_euclid(tile) + rows.size <= tile;
    slice.refused_copy(rows, if is_wide && !is_in_one_tile { tile } else { packing })
}

pub fn margin(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let (slice, fit) = (Slice::new(eval, subject)?, eval.spec().fit.as_ref()?);
    let (lanes, rows, packing, chips) = (slice.lanes()?, slice.rows(), slice.packing(), fit.likely_tpus());
    let is_untouched = |cut: &Cut| cut.is_whole() && cut.stride == 1;
    if slice.cuts.iter().all(is_untouched) {
        return None;
    }
    let last = || rows.into_iter().chain([lanes]);
    let is_unknown = fit.sparse_core || slice.placed.memory == TpuMemory::Smem || slice.placed.tiled_axes == 0;
    let is_one_column = packing == 1 && lanes.extent == LANES && lanes.is_whole();
    if let Some(cut) = last().find(|cut| cut.stride != 1 && (is_unknown || !is_one_column || cut.axis == lanes.axis)) {
        return slice.doubt(cut, format!("it takes only some strides on axis {}", cut.axis));
    } else if is_unknown {
        let cut = last().find(|cut| !cut.is_whole() && (slice.is_copied || !cut.surely_constant()))?;
        return slice.doubt(cut, format!("it is cut on axis {}, and its tiles are not known", cut.axis));
    }
    let (Some(rows), 2) = (rows, slice.placed.tiled_axes) else {
        // An array with one axis has a whole tile of rows laid end to end.
        let by = LANES * SUBLANES * packing;
        return slice.doubt_offset(lanes, by).or_else(|| slice.doubt_size(lanes, by)).filter(|_| !lanes.is_whole());
    };
    let sublanes = chips.iter().map(|chip| chip.sublanes).max()?;
    let tile = slice.tile(rows, sublanes, if chips.iter().any(|it| it.generation < 4) { 2 * packing } else { packing });
    let may_be_tall = packing > 2 || chips.iter().any(|chip| chip.generation >= 6);
    let tallest = if may_be_tall && rows.extent >= sublanes * packing { tile.max(sublanes * packing) } else { tile };
    let is_one_row = packing == 1
        && !slice.is_copied
        && rows.size == 1
        && lanes.is_whole()
        && rows.visible.is_none_or(|it| it.size.is_none());
    let on_rows = || slice.doubt_offset(rows, tallest).or_else(|| slice.doubt_size(rows, tile));
    let on_lanes = slice.doubt_offset(lanes, LANES).or_else(|| slice.doubt_size(lanes, LANES));
    on_lanes.or_else(|| on_rows().filter(|_| !is_one_column && !is_one_row))
}
