//! The limits of the Tensor Memory Accelerator, which makes Mosaic GPU's copies.

use super::collective::Copy;
use crate::eval::product;
use crate::view::View;
use crate::{Eval, Fault, tuple};
use gridproof_model::spec::{Behaviour, Direction, Release, Space, Subject};

/// One axis of the transfer, after tiling.
#[derive(Clone, Copy)]
struct Axis {
    /// In the array.
    extent: i128,
    /// In elements. Only its low bits are exact for an absurdly large array.
    stride: i128,
    size: i128,
    squeezed: bool,
}

/// This block's slice, unless the partition is invalid.
fn share(copy: &Copy) -> Option<Vec<i128>> {
    let mut shape = copy.view.shape.clone();
    if copy.transfer.partitioned_axis.is_some() {
        let size = &mut shape[copy.partitioned_axis()?];
        (*size % copy.blocks == 0).then_some(())?;
        *size /= copy.blocks;
    }
    Some(shape)
}

fn stride_of(array: &[i128], axis: usize) -> i128 {
    array[axis + 1..].iter().fold(1i128, |stride, &extent| stride.wrapping_mul(extent))
}

/// The box that JAX hands to the hardware. There is none if splitting it has already failed.
fn tma_box(copy: &Copy, jax: Release) -> Option<Vec<Axis>> {
    let (array, kept) = (&copy.view.array, copy.view.axes());
    let plain = |at: usize, size, squeezed| Axis { extent: array[at], stride: stride_of(array, at), size, squeezed };
    let mut axes: Vec<Axis> =
        (0..array.len()).filter(|&at| kept.iter().all(|axis| axis.0 != at)).map(|at| plain(at, 1, true)).collect();
    axes.extend(kept.iter().zip(share(copy)?).map(|(axis, size)| plain(axis.0, size, false)));

    let first_tiled = axes.len() - copy.transfer.tiling.len();
    for (at, &tile) in (first_tiled..).zip(&copy.transfer.tiling) {
        let (whole, fitted) = (axes[at], tile.min(axes[at].extent).max(1));
        axes[at] = Axis {
            extent: whole.extent / fitted,
            stride: whole.stride.wrapping_mul(tile),
            size: whole.size.div_euclid(tile),
            ..whole
        };
        axes.push(Axis { extent: fitted, size: tile, ..whole });
    }
    let mut sizes: Vec<i128> = axes.iter().map(|axis| axis.size).collect();
    if copy.transfer.is_multicast() && copy.multicast(&mut sizes) > 1 {
        return None;
    }
    let keeps_units = !jax.has(Behaviour::TmaDropsUnitAxes);
    let split = axes.into_iter().zip(sizes).filter(|(axis, _)| keeps_units || (axis.extent, axis.size) != (1, 1));
    Some(split.map(|(axis, size)| Axis { size, ..axis }).collect())
}

fn fault(copy: &Copy, problem: &str, label: String) -> Fault {
    Fault::new(copy.site.index_span, format!("copy `{}` {problem}", copy.name), label)
}

fn shape(axes: &[Axis]) -> String {
    tuple(axes.iter().map(|axis| axis.size))
}

pub fn step(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let copy = Copy::new(eval, subject);
    let pick = copy.view.picks().find(|pick| pick.step != 1)?;
    let message = format!("copy `{}` takes a slice with step {}, which TMA cannot do", copy.name, pick.step);
    Some(Fault::new(pick.index.span, message, "the step must be 1"))
}

pub fn box_size(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let copy = Copy::new(eval, subject);
    let (axes, transfer) = (tma_box(&copy, eval.spec().jax)?, copy.transfer);
    let contiguous = axes.last().is_none_or(|last| last.stride == 1)
        && (0..axes.len()).all(|at| {
            axes[at].size == 1
                || axes[at].stride == axes[at + 1..].iter().fold(1i128, |n, axis| n.wrapping_mul(axis.size))
        });
    let simple =
        transfer.swizzle.is_none() && !transfer.reduction && copy.blocks == 1 && transfer.partitioned_axis.is_none();
    if contiguous && simple && (transfer.direction == Direction::Store || !transfer.zero_fill) {
        return None;
    }
    let packs = eval.spec().jax.has(Behaviour::TmaPacksNarrowTypes);
    let limit = |at: usize| if packs && at + 1 == axes.len() { 256 * (8 / copy.site.dtype.bits).max(1) } else { 256 };
    let at = (0..axes.len()).find(|&at| axes[at].size > limit(at))?;
    Some(fault(
        &copy,
        &format!("moves a box of {}, which is too large for TMA", shape(&axes)),
        format!("{} is more than {}", axes[at].size, limit(at)),
    ))
}

pub fn rank(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let copy = Copy::new(eval, subject);
    let axes = tma_box(&copy, eval.spec().jax)?;
    let squeezed = axes.iter().filter(|axis| axis.squeezed).count();
    let rank = axes.len() - squeezed + squeezed.min(1);
    (rank > 5).then(|| {
        fault(&copy, &format!("moves a box of {}, which needs {rank} axes", shape(&axes)), "TMA has at most 5".into())
    })
}

pub fn stride(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let copy = Copy::new(eval, subject);
    let mut strides: Vec<i128> = tma_box(&copy, eval.spec().jax)?.iter().map(|axis| axis.stride).collect();
    strides.pop();
    if !eval.spec().jax.has(Behaviour::TmaChecksBoxStrides) {
        // This also checks the array's own strides, before axes of length 1 are dropped.
        strides.extend((1..copy.view.array.len()).map(|next| stride_of(&copy.view.array, next - 1)));
    }
    let stride = strides.iter().find(|stride| stride.wrapping_mul(copy.site.dtype.bits) % 128 != 0)?;
    let label = format!("{stride} elements of {} are not a multiple of 16 bytes", copy.site.dtype.name);
    Some(Fault { span: copy.site.shape_span, ..fault(&copy, "has an array whose rows are not aligned for TMA", label) })
}

pub fn row(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let copy = Copy::new(eval, subject);
    let (axes, dtype) = (tma_box(&copy, eval.spec().jax)?, copy.site.dtype);
    let size = axes.last().map_or(1, |axis| axis.size);
    let label = format!("{size} elements of {} are not a multiple of 16 bytes", dtype.name);
    (size * dtype.bits % 128 != 0)
        .then(|| fault(&copy, &format!("moves a box of {}, whose rows TMA cannot move", shape(&axes)), label))
}

pub fn swizzle(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let copy = Copy::new(eval, subject);
    let (bytes, dtype) = (copy.transfer.swizzle?, copy.site.dtype);
    let problem = format!("cannot have a swizzle of {bytes} bytes");
    if ![32, 64, 128].contains(&bytes) {
        return Some(fault(&copy, &problem, "a swizzle is 32, 64 or 128".into()));
    }
    let size = copy.tiled(&share(&copy)?).last().copied().unwrap_or(1);
    (size * dtype.bits != 8 * bytes).then(|| {
        fault(
            &copy,
            &problem,
            format!("the last axis has {size} elements of {}, and needs {}", dtype.name, 8 * bytes / dtype.bits),
        )
    })
}

pub fn tile(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let copy = Copy::new(eval, subject);
    let (shape, axes, tiling) = (share(&copy)?, copy.view.axes(), &copy.transfer.tiling);
    let problem = format!("cannot be cut into tiles of {}", tuple(tiling));
    tiling.iter().rev().zip(shape.iter().zip(&axes).rev()).find_map(|(&tile, (&size, axis))| {
        match copy.view.array[axis.0] {
            _ if size % tile != 0 => {
                Some(fault(&copy, &problem, format!("the slice's {size} is not a multiple of {tile}")))
            }
            extent if extent > tile && extent % tile != 0 => Some(Fault {
                span: copy.site.shape_span,
                ..fault(&copy, &problem, format!("the array's {extent} is not a multiple of {tile}"))
            }),
            _ => None,
        }
    })
}

pub fn bytes(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let copy = Copy::new(eval, subject);
    let bits = copy.view.shape.iter().fold(copy.site.dtype.bits, |bits, &size| bits.wrapping_mul(size));
    let label =
        format!("{} elements of {} are not a multiple of 128 bytes", product(&copy.view.shape), copy.site.dtype.name);
    (bits % 1024 != 0).then(|| fault(&copy, "cannot share its bytes among a warpgroup's threads", label))
}

pub fn spaces(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let copy = Copy::new(eval, subject);
    let (given, span) = copy.transfer.spaces?;
    let wanted = if copy.transfer.direction == Direction::Store {
        [Space::Smem, Space::Gmem]
    } else {
        [Space::Gmem, Space::Smem]
    };
    let route = |[from, to]: [Space; 2]| {
        format!("from {} to {}", format!("{from:?}").to_uppercase(), format!("{to:?}").to_uppercase())
    };
    (given != wanted).then(|| {
        Fault::new(span, format!("copy `{}` goes {}", copy.name, route(given)), format!("it must go {}", route(wanted)))
    })
}

pub fn smem_shape(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let copy = Copy::new(eval, subject);
    let (written, span) = copy.transfer.smem_shape.as_ref()?;
    let (given, wanted) = (eval.values(written), share(&copy)?);
    let message = format!(
        "copy `{}` has a slice of {} and an SMEM buffer of {}",
        copy.name,
        tuple(&copy.view.shape),
        tuple(&given)
    );
    (given != wanted).then(|| Fault::new(*span, message, format!("this must be {}", tuple(wanted))))
}

pub fn offset(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let (site, transfer) = eval.spec().copy(subject);
    let view = View::new(eval, site);
    let (origin, axes) = (view.origin(), view.axes());
    let mut tiled = axes.iter().rev().zip(transfer.tiling.iter().rev());
    let (&(axis, _), tile) = tiled.find(|&(&(axis, _), tile)| origin[axis] % tile != 0)?;
    let (name, moment) = (&site.label.name, super::moment(eval, subject));
    let message = format!("the tiled copy of `{name}` starts at {} on axis {axis}{moment}", origin[axis]);
    Some(Fault::new(site.index_span, message, format!("that is inside a tile of {tile}")))
}

pub fn contiguous(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let site = eval.spec().site(subject);
    let (view, tiling) = (View::new(eval, site), site.fit.staged.as_ref()?);
    // As it lies in memory: the whole tiles on each axis, and then one tile. Each has its length, and how much is taken.
    let mut axes: Vec<(i128, i128)> = view.array.iter().map(|&extent| (extent, 1)).collect();
    view.axes().iter().zip(&view.shape).for_each(|(&(axis, _), &size)| axes[axis].1 = size);
    for (axis, &tile) in (axes.len() - tiling.len()..).zip(tiling) {
        let (extent, size) = axes[axis];
        axes[axis] = ((extent + tile - 1) / tile, (size + tile - 1) / tile);
        axes.push((tile, size.min(tile)));
    }
    let has_a_gap = axes.iter().skip_while(|axis| axis.1 <= 1).skip(1).any(|(extent, size)| size < extent);
    let skips = view.axes().iter().zip(&view.shape).any(|(&(_, step), &size)| step != 1 && size > 1);
    let message = format!(
        "{} of `{}`, whose shape is {}, is not contiguous",
        tuple(&view.shape),
        site.label.name,
        tuple(&view.array)
    );
    (has_a_gap || skips)
        .then(|| Fault::new(site.index_span, message, "TMA needs one unbroken stretch of shared memory"))
}
