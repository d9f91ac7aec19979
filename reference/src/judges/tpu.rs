//! Features that TPU lowering refuses.

use super::block_shape::is_trivial;
use super::site;
use crate::blocks::Layout;
use crate::{Eval, Fault};
use gridproof_model::spec::{Block, IndexKind, MemorySpace, Subject};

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
