//! Whether a kernel fits a TPU's memories and tiles.
//!
//! The compiler is closed, and some of its choices depend on the program around the kernel. So each of these rules has
//! two forms. The rule itself is broken only by what every choice refuses. Its *margin* holds only of what every choice
//! accepts, and a check whose margin does not hold is undecided.

pub mod tpu_alignment;
pub mod tpu_smem;
pub mod vmem;

use super::Rule;
use crate::spec::{MemorySpace, RuleId, Spec, Subject, Target, TpuMemory};

pub fn margin(spec: &Spec, rule: RuleId, subject: Subject) -> Option<&'static Rule> {
    match rule {
        RuleId::Vmem => Some(&vmem::MARGIN),
        RuleId::TpuSmem => Some(&tpu_smem::MARGIN),
        RuleId::TpuAlignment if spec.placed(subject)?.visible.is_empty() => Some(&tpu_alignment::MARGIN),
        RuleId::TpuAlignment => Some(&tpu_alignment::VISIBLE_MARGIN),
        _ => None,
    }
}

/// Whether the subject is a launch on a TPU with something in one of these memories.
fn uses(spec: &Spec, subject: Subject, space: MemorySpace, memories: &[TpuMemory]) -> bool {
    let Some(fit) =
        spec.fit.as_ref().filter(|_| subject == Subject::Grid && spec.target == Target::Tpu && !spec.pipeline)
    else {
        return false;
    };
    spec.operands.iter().any(|it| it.memory_space == space)
        || fit.buffers.iter().any(|it| memories.contains(&it.memory))
}
