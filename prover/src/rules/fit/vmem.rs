use crate::logic::{Term, ZERO};
use crate::prove::symbolic::memory::Estimate;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule};
use crate::spec::devices::Tpu;
use crate::spec::{MemorySpace, RuleId, Spec, Subject, TpuMemory};

pub static RULE: Rule = Rule {
    id: RuleId::Vmem,
    finds: "A TPU kernel whose blocks, scratch and pipeline buffers need more VMEM than it may have. Each is padded \
        to whole tiles, and a block that moves is held twice. The limit is `vmem_limit_bytes` or else the chip's \
        default, and never more than the chip has. A SparseCore has its own.",
    why: "The compiler runs out of memory. It also needs room for temporaries, which a proof leaves out.",
    help: "use smaller blocks or fewer buffers, or raise `vmem_limit_bytes`",
    bad: r#"
device = "TPU v5e"
grid = [2]

[[inputs]]
name = "x"
shape = [8192, 1024]
block_shape = [4096, 1024]
index_map = "lambda i: (i, 0)"
"#,
    good: r#"
device = "TPU v5e"
grid = [8]

[[inputs]]
name = "x"
shape = [8192, 1024]
block_shape = [1024, 1024]
index_map = "lambda i: (i, 0)"
"#,
    applies,
    obligation,
};

pub static MARGIN: Rule = Rule::hidden(RuleId::VmemMargin, |s, subject| s.once(subject, |s| fits(s, Estimate::High)));

/// The smallest default of any chip whose default is known.
const SMALLEST_DEFAULT: i128 = 16 << 20;

fn applies(spec: &Spec, subject: Subject) -> Applies {
    Applies::when(super::uses(spec, subject, MemorySpace::Default, &[TpuMemory::Vmem, TpuMemory::Shared]))
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| fits(s, Estimate::Low))
}

fn fits(s: &mut Symbolic, estimate: Estimate) -> Term {
    let (fit, is_low, all) = (s.fit(), estimate == Estimate::Low, s.bytes_in(TpuMemory::Vmem, estimate, |_| true));
    let both = if fit.sparse_core {
        // What the subcores share is cut from the same memory as their own.
        let subcores = fit.likely_tpus().iter().filter_map(|chip| Some(chip.sparse_core?.subcores)).max().unwrap_or(1);
        let private = if is_low { ZERO } else { s.terms.scale(all[0], subcores) };
        let shared = s.bytes_in(TpuMemory::Shared, estimate, |_| false).into_iter().map(|bytes| {
            let (is_none, together) = (s.terms.eq(bytes, ZERO), s.terms.add(bytes, private));
            s.terms.ite(is_none, ZERO, together)
        });
        let shared = shared.collect();
        [
            s.fits(all, estimate, |chip| chip.sparse_core.map_or(0, |it| it.vmem)),
            s.fits(shared, estimate, |chip| chip.sparse_core.map_or(0, |it| it.vmem * it.subcores)),
        ]
    } else {
        let scoped = s.bytes_in(TpuMemory::Vmem, estimate, |operand| !(is_low && operand.resident));
        let stated = |chip: &Tpu| fit.vmem_limit.or(fit.default_vmem_limit).or(chip.default_vmem_limit);
        let limit =
            |chip: &Tpu| chip.vmem.min(stated(chip).unwrap_or(if is_low { chip.vmem } else { SMALLEST_DEFAULT }));
        [s.fits(scoped, estimate, limit), s.fits(all, estimate, |chip| chip.vmem)]
    };
    s.terms.all(both)
}
