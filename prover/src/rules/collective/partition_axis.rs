use crate::logic::{FALSE, ONE, TRUE};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_copy};
use crate::spec::{Behaviour, Direction, RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::PartitionAxis,
    finds: "A partitioned axis that the slice does not have, once integer indices are dropped.",
    why: "JAX does not validate it: one too large raises an unrelated `IndexError`, and -1 can pick a squeezed \
        axis.",
    help: "count the axes that are left after integer indexing, from 0",
    bad: r#"
target = "mosaic_gpu"
cluster = [2]
cluster_names = ["pair"]

[[copies]]
name = "lhs"
shape = [4, 128, 64]
index = "[0, :, :]"
collective_axes = ["pair"]
partitioned_axis = 2
"#,
    good: r#"
target = "mosaic_gpu"
cluster = [2]
cluster_names = ["pair"]

[[copies]]
name = "lhs"
shape = [4, 128, 64]
index = "[0, :, :]"
collective_axes = ["pair"]
partitioned_axis = 1
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_copy(spec, subject, |_, transfer| transfer.partitioned_axis.is_some())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let (site, transfer) = s.spec.copy(subject);
    s.once(subject, |s| match transfer.valid_axis(site) {
        Some(_) => TRUE,
        // Newer JAX ignores the axis of a prefetch that one block makes alone.
        None if transfer.direction == Direction::Prefetch && s.spec.jax.has(Behaviour::LoneBlockIgnoresPartition) => {
            let blocks = s.collective_size(transfer);
            s.terms.eq(blocks, ONE)
        }
        None => FALSE,
    })
}
