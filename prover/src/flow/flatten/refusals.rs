//! What lowering refuses of a load, a store or a copy, where the keys of its site cannot show that.
//!
//! A site describes one run of indices, between two changes of shape. These look at the whole view.

use super::buffers::memory_of;
use crate::spec::program::{Action, Change, Contents, Item, Statement, Step, View};
use crate::spec::{Block, Dtype, NoteKind, Program, RuleId, TpuMemory};

/// The rule, the words, and whether the refusal is certain.
pub type Remark = (RuleId, &'static str, NoteKind);

pub fn is_an_index(step: &Step) -> bool {
    matches!(step.change, Change::Index { .. })
}

pub fn items(step: &Step) -> &[Item] {
    if let Change::Index { items, .. } = &step.change { items } else { &[] }
}

pub fn is_a_slice(step: &Step) -> bool {
    items(step).iter().any(|item| !matches!(item, Item::Whole))
}

pub fn has_a_stride(step: &Step) -> bool {
    items(step).iter().any(|item| matches!(item, Item::Slice { stride, .. } if *stride != 1))
}

pub fn is_transposed(view: &View) -> bool {
    view.steps.iter().any(|step| matches!(step.change, Change::Transpose { .. }))
}

pub fn dtype_of(program: &Program, view: &View) -> Option<Dtype> {
    let recast = view.steps.iter().rev().find_map(|step| match step.change {
        Change::Recast { dtype, .. } => dtype,
        _ => None,
    });
    recast.or(program[view.of].dtype)
}

/// The steps that a site leaves out: those up to the last change of shape before the last slice.
pub fn before_the_site(view: &View) -> &[Step] {
    let last = view.steps.iter().rposition(is_a_slice).unwrap_or(0);
    &view.steps[..view.steps[..last].iter().rposition(|step| !is_an_index(step)).map_or(0, |at| at + 1)]
}

/// Whether it takes a part of each of several rows.
pub fn may_leave_gaps(program: &Program, step: &Step) -> bool {
    let takes_one = |item: &&Item| match item {
        Item::Slice { size, .. } => program.graph.constant(*size) == Some(1),
        _ => matches!(item, Item::At(_)),
    };
    has_a_stride(step) || items(step).iter().skip_while(takes_one).skip(1).any(|item| !matches!(item, Item::Whole))
}

/// For a load or a store on a TPU. `has_a_site` says that `tpu-access` is applied to its keys.
pub fn of_an_access(program: &Program, statement: &Statement, view: &View, has_a_site: bool) -> Option<Remark> {
    let (own, memory) = (&program[view.of], memory_of(program, view.of)?);
    let refused = |text| Some((RuleId::TpuAccess, text, NoteKind::Rejected));
    let doubted = |text| Some((RuleId::TpuAccess, text, NoteKind::Optional));
    let is_scalar = view.steps.last().map_or(&own.shape, |step| &step.shape).is_empty();
    let is_a_load = matches!(statement.action, Action::Read(_));
    let has_a_bad_mask = match &statement.action {
        Action::Read(read) => read.mask.is_some(),
        Action::Write(write) => {
            let is_narrow = dtype_of(program, view).is_none_or(|dtype| dtype.bits != 32);
            write.mask.is_some() && (is_narrow || view.steps.iter().any(has_a_stride))
        }
        _ => false,
    };
    let changed = view.steps.iter().rposition(|step| !is_an_index(step)).unwrap_or(0);
    let views = &view.steps[..if has_a_site { changed } else { view.steps.len().saturating_sub(1) }];
    match memory {
        TpuMemory::Hbm | TpuMemory::Shared if program.sparse_core => {
            doubted("lowering may refuse a SparseCore's load or store outside its own VMEM and SMEM")
        }
        _ if program.sparse_core => None,
        TpuMemory::Hbm if !has_a_site => refused("the kernel loads or stores directly outside its VMEM and SMEM"),
        TpuMemory::Smem if !is_scalar && own.dtype.is_none() => doubted("lowering may refuse an array of keys in SMEM"),
        TpuMemory::Smem if !is_scalar && !has_a_site => refused("the kernel loads or stores an array in SMEM"),
        TpuMemory::Vmem if is_a_load && own.shape.is_empty() && program.operand_of(view.of).is_none() => {
            let text = "the kernel loads from a ref in VMEM that has no axis";
            if matches!(own.contents, Contents::Garbage) { refused(text) } else { doubted(text) }
        }
        _ if views.iter().any(has_a_stride) => refused("a load or store is through a view that has a stride"),
        _ if has_a_bad_mask => doubted("lowering may take a mask only on a store of 32-bit elements with no stride"),
        _ if is_transposed(view) => doubted("lowering may refuse a load or store through a transposed view"),
        _ => None,
    }
}

/// Whether it is a block of `pallas_call` with a squeezed axis, so that lowering sees another shape than the kernel.
pub fn hides_an_axis(program: &Program, view: &View) -> bool {
    let dims = program.operand_of(view.of).map_or(&[][..], |blocked| &blocked.operand.dims);
    dims.iter().any(|dim| matches!(dim.block, Block::Squeezed))
}

/// For one end of a TPU's DMA.
pub fn of_an_end(program: &Program, view: &View) -> Option<Remark> {
    let (text, kind) = if is_transposed(view) {
        ("a DMA has a transposed view at one end", NoteKind::Rejected)
    } else if before_the_site(view).iter().any(has_a_stride) {
        ("a DMA is through a view that has a stride", NoteKind::Rejected)
    } else if hides_an_axis(program, view) {
        ("lowering may refuse a DMA on a block with a squeezed axis, which it keeps at length 1", NoteKind::Optional)
    } else {
        return None;
    };
    Some((RuleId::TpuDma, text, kind))
}
