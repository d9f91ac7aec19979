use crate::logic::{FALSE, ONE, Term};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_site};
use crate::spec::{Index, RuleId, Spec, Subject, TpuMemory};

pub static RULE: Rule = Rule {
    id: RuleId::TpuAccess,
    finds: "A TPU load or store that its memory does not take: any in HBM, an array in SMEM, or a store of a scalar \
        in VMEM. Also one through an `.at[...]` view that has a stride.",
    why: "Lowering refuses it.",
    help: "copy from HBM with a DMA, keep scalars in SMEM and arrays in VMEM, and put a stride in the last index",
    bad: r#"
device = "any"

[[accesses]]
name = "x"
shape = [8, 128]
space = "smem"
index = "[0]"
"#,
    good: r#"
device = "any"

[[accesses]]
name = "x"
shape = [8, 128]
space = "smem"
index = "[0, 0]"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    let on_a_tensor_core = spec.fit.as_ref().is_some_and(|fit| !fit.sparse_core);
    when_site(spec, subject, |site| on_a_tensor_core && site.fit.placed.is_some() && site.transfer().is_none())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let site = s.site(subject);
    let is_taken = match site.fit.placed.as_ref().map(|placed| placed.memory) {
        Some(TpuMemory::Vmem) => !site.fit.stores || site.rank() > 0,
        Some(TpuMemory::Smem) => site.rank() == 0,
        _ => false,
    };
    s.once(subject, |s| {
        let views = site.indexers.iter().rev().skip(1).flatten();
        let steps: Vec<Term> = views.filter_map(Index::step).map(|step| s.term(step)).collect();
        if is_taken { s.terms.all_equal(&steps, &vec![ONE; steps.len()]) } else { FALSE }
    })
}
