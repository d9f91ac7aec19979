use crate::logic::FALSE;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_copy};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::PartitionShape,
    finds: "A copy whose SMEM buffer does not have the shape of one block's share of the slice.",
    why: "JAX refuses it. A partitioned copy names the whole slice, but each block's buffer holds only its own \
        half.",
    help: "give the buffer the slice's shape, halved on the partitioned axis",
    bad: r#"
target = "mosaic_gpu"
cluster = [2]
cluster_names = ["pair"]

[[copies]]
name = "tile"
shape = [128, 64]
index = "[...]"
collective_axes = ["pair"]
partitioned_axis = 0
smem_shape = [128, 64]
"#,
    good: r#"
target = "mosaic_gpu"
cluster = [2]
cluster_names = ["pair"]

[[copies]]
name = "tile"
shape = [128, 64]
index = "[...]"
collective_axes = ["pair"]
partitioned_axis = 0
smem_shape = [64, 64]
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_copy(spec, subject, |_, transfer| transfer.smem_shape.is_some())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let (buffer, _) = s.spec.copy(subject).1.smem_shape.as_ref().expect("the rule applies");
    s.about_share(subject, |s, _, share| {
        let buffer = s.each(buffer);
        if buffer.len() == share.len() { s.terms.all_equal(&buffer, &share) } else { FALSE }
    })
}
