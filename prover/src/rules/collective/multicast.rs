use crate::logic::ONE;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_copy};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::Multicast,
    finds: "A multicast copy whose leading axes cannot be divided among the blocks. Each axis in turn must be a \
        multiple of the blocks that are left, or divide them. A swizzled copy cannot use its last axis.",
    why: "Each block issues one part of the load, and lowering refuses a slice that it cannot split.",
    help: "make the slice's first axis a multiple of the number of blocks",
    bad: r#"
target = "mosaic_gpu"
cluster = [4]
cluster_names = ["x"]

[[copies]]
name = "lhs"
shape = [6, 64]
index = "[:, :]"
collective_axes = ["x"]
"#,
    good: r#"
target = "mosaic_gpu"
cluster = [4]
cluster_names = ["x"]

[[copies]]
name = "lhs"
shape = [2, 64]
index = "[:, :]"
collective_axes = ["x"]
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_copy(spec, subject, |_, transfer| transfer.is_multicast())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let (_, transfer) = s.spec.copy(subject);
    s.about_slice(subject, |s, view| {
        let tiled = s.tiled(transfer, &view.shape);
        let left = s.multicast(transfer, &tiled).1;
        s.terms.eq(left, ONE)
    })
}
