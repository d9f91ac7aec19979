//! Features that TPU lowering refuses.

use super::block_shape::is_trivial;
use super::{moment, site};
use crate::blocks::Layout;
use crate::view::View;
use crate::{Eval, Fault, tuple};
use gridproof_model::spec::{Block, IndexKind, MemorySpace, Subject, TpuMemory};

pub fn element(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let operand = eval.spec().operand(subject);
    let blocked = operand.dims.iter().find(|dim| matches!(dim.block, Block::Blocked(_)))?;
    let message = format!("`{}` mixes `Element` and blocked dimensions", operand.label.name);
    Some(Fault::new(blocked.block_span, message, "this must be an `Element` too, or squeezed"))
}

pub fn buffering(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let operand = eval.spec().operand(subject);
    let layout = Layout::new(eval.world, subject);
    let label = match operand.buffers {
        _ if operand.memory_space == MemorySpace::Default && is_trivial(eval, &layout) => return None,
        _ if operand.lookahead => "lookahead is not supported".to_owned(),
        Some(2) if operand.revisit_any => "`RevisitMode.ANY` needs 1 buffer, not 2".to_owned(),
        None | Some(1 | 2) => return None,
        Some(count) => format!("it has {count} buffers, and can have 1 or 2"),
    };
    Some(Fault::new(
        operand.label.span,
        format!("`pallas_call` cannot buffer `{}` this way", operand.label.name),
        label,
    ))
}

pub fn space(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let operand = eval.spec().operand(subject);
    let message = format!("`{}` is in a GPU's memory space", operand.label.name);
    (operand.memory_space == MemorySpace::Gmem).then(|| Fault::new(operand.label.span, message, "a TPU has no GMEM"))
}

pub fn advanced(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let site = site(eval, subject);
    let index = site.indices().find(|index| matches!(index.kind, IndexKind::Gather(_)))?;
    Some(Fault::new(
        index.span,
        format!("`{}` is indexed with an array", site.label.name),
        "a TPU ref takes only integers and slices",
    ))
}

pub fn features(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let operand = eval.spec().operand(subject);
    let bounded = operand.dims.iter().find(|dim| matches!(dim.block, Block::Bounded { .. }))?;
    let message = format!("`pallas_call` cannot take a `BoundedSlice` of `{}`", operand.label.name);
    Some(Fault::new(bounded.block_span, message, "only `emit_pipeline` has such blocks"))
}

/// The first stride among these indexers.
fn strided(eval: &mut Eval, subject: Subject, indexers: usize, label: &str) -> Option<Fault> {
    let (site, view) = (site(eval, subject), View::new(eval, site(eval, subject)));
    let pick = view.indexers.iter().take(indexers).flatten().find(|pick| pick.step != 1)?;
    Some(Fault::new(
        pick.index.span,
        format!("this view of `{}` has a stride of {}", site.label.name, pick.step),
        label,
    ))
}

pub fn access(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let site = site(eval, subject);
    let (name, verb) = (&site.label.name, if site.fit.stores { "stores" } else { "loads" });
    let (message, label) = match (site.fit.placed.as_ref()?.memory, site.rank()) {
        (TpuMemory::Hbm | TpuMemory::Shared, _) => (
            format!("the kernel {verb} `{name}` directly, which is not in its VMEM or SMEM"),
            "only a DMA can reach it",
        ),
        (TpuMemory::Smem, 1..) => {
            (format!("the kernel {verb} an array in `{name}`, which is in SMEM"), "SMEM takes only scalars")
        }
        (TpuMemory::Vmem, 0) if site.fit.stores => {
            (format!("the kernel stores a scalar in `{name}`, which is in VMEM"), "VMEM takes only arrays")
        }
        _ => return strided(eval, subject, site.indexers.len().saturating_sub(1), "only the last index can have one"),
    };
    Some(Fault::new(site.index_span, message, label))
}

pub fn dma(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    strided(eval, subject, usize::MAX, "a DMA cannot have one").or_else(|| {
        let site = site(eval, subject);
        let ((dtype, sizes, _), own) = (site.fit.placed.as_ref()?.other.as_ref()?, View::new(eval, site).shape);
        let theirs =
            sizes.iter().enumerate().map(|(axis, size)| size.map(|it| eval.value(it)).or(own.get(axis).copied()));
        let theirs: Vec<i128> = theirs.map(Option::unwrap_or_default).collect();
        let differ = own != theirs || !dtype.is_alike_on_a_tpu(site.dtype);
        let [own, theirs] =
            [(site.dtype, own), (*dtype, theirs)].map(|(dtype, shape)| format!("{} {}", dtype.name, tuple(shape)));
        let message = format!("a DMA has {own} in `{}`, and {theirs} at its other end", site.label.name);
        differ.then(|| Fault::new(site.index_span, message, "both ends must have one shape and type"))
    })
}

pub fn no_store(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let site = site(eval, subject);
    let message = format!("the kernel stores to `{}`{}", site.label.name, moment(eval, subject));
    site.fit.stores.then(|| Fault::new(site.index_span, message, "it was annotated `no_store`"))
}
