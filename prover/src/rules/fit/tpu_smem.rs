use crate::logic::FALSE;
use crate::prove::symbolic::memory::Estimate;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule};
use crate::spec::{MemorySpace, RuleId, Spec, Subject, TpuMemory};

pub static RULE: Rule = Rule {
    id: RuleId::TpuSmem,
    finds: "A TPU kernel whose prefetched tables, SMEM blocks and SMEM scratch do not fit the chip's SMEM. The last \
        axis of each is padded to 128 words.",
    why: "The compiler runs out of memory. It also spills scalars there, which a proof leaves out.",
    help: "flatten the table, pass a part of it to each call, or leave it in HBM and copy in what a step needs",
    bad: r#"
device = "TPU v5e"

[[buffers]]
name = "pages"
shape = [256, 2048]
dtype = "int32"
space = "smem"
"#,
    good: r#"
device = "TPU v5e"

[[buffers]]
name = "pages"
shape = [64, 2048]
dtype = "int32"
space = "smem"
"#,
    applies,
    obligation,
};

pub static MARGIN: Rule = Rule::hidden(RuleId::SmemMargin, margin);

/// The compiler was seen to keep 136 bytes in a kernel that does nothing, and some KiB in others.
const SURELY_KEPT: i128 = 128;
const SHARE_PERHAPS_KEPT: i128 = 128;

fn applies(spec: &Spec, subject: Subject) -> Applies {
    Applies::when(super::uses(spec, subject, MemorySpace::Smem, &[TpuMemory::Smem]))
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| {
        let amounts = s.bytes_in(TpuMemory::Smem, Estimate::Low, |_| true);
        s.fits(amounts, Estimate::Low, |chip| chip.smem - SURELY_KEPT)
    })
}

fn margin(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| {
        let amounts = s.bytes_in(TpuMemory::Smem, Estimate::High, |_| true);
        let fits = s.fits(amounts, Estimate::High, |chip| chip.smem - chip.smem / SHARE_PERHAPS_KEPT);
        if s.fit().sparse_core { FALSE } else { fits }
    })
}
