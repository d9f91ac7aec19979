//! Rules about a block's shape against its array's.

use crate::blocks::Layout;
use crate::{Eval, Fault, tuple};
use gridproof_model::spec::{Behaviour, Block, MemorySpace, Subject};

/// The whole array, under a map that JAX sees as literal zeros.
pub(super) fn is_trivial(eval: &mut Eval, layout: &Layout) -> bool {
    let graph = &eval.spec().graph;
    let literal_zero =
        |dim: &gridproof_model::spec::Dim| graph[dim.index].uses.is_static() && eval.value(dim.index) == 0;
    layout.dims.iter().all(|dim| dim.size == dim.extent) && layout.operand.dims.iter().all(literal_zero)
}

/// The layout, unless TPU lowering skips this operand's shape.
fn staged<'a>(eval: &mut Eval<'a>, subject: Subject) -> Option<Layout<'a>> {
    let layout = Layout::new(eval.world, subject);
    let exempt = match layout.operand.memory_space {
        MemorySpace::Semaphore => true,
        MemorySpace::Smem => is_trivial(eval, &layout),
        _ => false,
    };
    (!exempt).then_some(layout)
}

fn shapes(layout: &Layout) -> String {
    let (block, array) = (layout.dims.iter().map(|dim| dim.size), layout.dims.iter().map(|dim| dim.extent));
    format!("block {} of {}, whose shape is {},", tuple(block), layout.name(), tuple(array))
}

/// A pipeline rounds a ragged last block to whole tiles, so its other blocks must be whole tiles too.
fn in_a_pipeline(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let layout = Layout::new(eval.world, subject);
    let mut axes = layout.operand.dims.iter().zip(&layout.dims).zip(&layout.operand.tiling);
    let ((written, dim), tile) = axes.find(|((written, dim), tile)| match written.block {
        Block::Whole | Block::Squeezed => false,
        Block::Blocked(_) => dim.extent % dim.size != 0 && dim.size % *tile != 0,
        Block::Element { .. } | Block::Bounded { .. } => dim.size % *tile != 0,
    })?;
    let message = format!("{} may end inside a tile, which a pipeline cannot copy", shapes(&layout));
    Some(Fault::new(written.block_span, message, format!("{} is not a multiple of {tile}", dim.size)))
}

pub fn tpu_tiling(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    if eval.spec().pipeline {
        return in_a_pipeline(eval, subject);
    }
    let layout = staged(eval, subject)?;
    let rank = layout.dims.len();
    let (operand, rows) = (layout.operand, layout.dims[rank - 2].size);
    let is_retiled = eval.spec().jax.has(Behaviour::RetilesShortBlocks)
        && operand.memory_space == MemorySpace::Default
        && [1, 2, 4].contains(&rows)
        && rows >= 32 / if operand.dtype.name == "bool" { 32 } else { operand.dtype.bits };
    let misfits = |&(at, tile): &(usize, i128)| {
        let is_excused = layout.dims[at].size == layout.dims[at].extent || (at == rank - 2 && is_retiled);
        !is_excused && layout.dims[at].size % tile != 0
    };
    let (at, tile) = [(rank - 1, 128), (rank - 2, 8)].into_iter().find(misfits)?;
    let (dim, written) = (&layout.dims[at], &layout.operand.dims[at]);
    let size = if matches!(written.block, Block::Squeezed) {
        "a squeezed axis counts as 1, which".to_owned()
    } else {
        dim.size.to_string()
    };
    let label = format!("{size} is neither a multiple of {tile} nor the array's {}", dim.extent);
    Some(Fault::new(written.block_span, format!("{} does not fit the TPU's (8, 128) tiles", shapes(&layout)), label))
}

pub fn tpu_rank1(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let layout = staged(eval, subject)?;
    let (dim, dtype) = (&layout.dims[0], layout.operand.dtype);
    let smallest = 128 * (32 / if dtype.name == "bool" { 32 } else { dtype.bits });
    let fits = dim.size == dim.extent || dim.size % 1024 == 0 || (dim.size >= smallest && dim.size.count_ones() == 1);
    let label =
        format!("{} is not the array's size, a multiple of 1024 or a power of two of at least {smallest}", dim.size);
    (!fits).then(|| {
        Fault::new(layout.operand.dims[0].block_span, format!("{} cannot be laid out on a TPU", shapes(&layout)), label)
    })
}

pub fn tpu_rank0(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let layout = staged(eval, subject)?;
    Some(Fault::new(
        layout.operand.block_span,
        format!("{} has rank 0", layout.name()),
        "only SMEM can hold a scalar block",
    ))
}

pub fn tpu_any(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    window_where_none_is_allowed(eval, subject, "it stays in HBM")
}

pub fn grid_free(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    window_where_none_is_allowed(eval, subject, "the kernel has no grid")
}

fn window_where_none_is_allowed(eval: &mut Eval, subject: Subject, because: &str) -> Option<Fault> {
    let layout = Layout::new(eval.world, subject);
    if is_trivial(eval, &layout) {
        return None;
    }
    let message = format!("{} is a window, but {because}", shapes(&layout));
    Some(match layout.dims.iter().all(|dim| dim.size == dim.extent) {
        true => Fault::new(layout.operand.map_span, message, "this must be all literal zeros"),
        false => Fault::new(layout.operand.block_span, message, "this must be the whole array"),
    })
}

pub fn block_divides(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let layout = Layout::new(eval.world, subject);
    let ragged = |at: &usize| {
        matches!(layout.operand.dims[*at].block, Block::Blocked(_))
            && layout.dims[*at].extent % layout.dims[*at].size != 0
    };
    let at = (0..layout.dims.len()).find(ragged)?;
    let dim = &layout.dims[at];
    let label = format!("{} % {} is {}", dim.extent, dim.size, dim.extent % dim.size);
    Some(Fault::new(
        layout.operand.dims[at].block_span,
        format!("{} leaves a partial block on axis {at}", shapes(&layout)),
        label,
    ))
}
