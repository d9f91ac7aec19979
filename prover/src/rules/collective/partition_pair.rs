use crate::logic::{FALSE, ONE, TRUE};
use crate::prove::{Obligation, Symbolic};
use crate::reference::Judge;
use crate::reference::judges::collective;
use crate::rules::{Applies, Rule, when_copy};
use crate::spec::{Spec, Subject};

pub static RULE: Rule = Rule {
    id: "partition-pair",
    finds: "A partitioned copy that is not over exactly one cluster axis of size 2. That axis must be the \
        cluster's last; before JAX 0.11, the whole cluster must have 2 blocks instead.",
    why: "The hardware partitions a load only between two neighbouring blocks, and lowering refuses anything \
        else.",
    help: "partition over a last cluster axis of size 2",
    bad: r#"
target = "mosaic_gpu"
cluster = [4]
cluster_names = ["pair"]

[[copies]]
name = "lhs"
shape = [128, 64]
index = "[:, :]"
collective_axes = ["pair"]
partitioned_axis = 0
"#,
    good: r#"
target = "mosaic_gpu"
cluster = [2, 2]
cluster_names = ["outer", "pair"]

[[copies]]
name = "lhs"
shape = [128, 64]
index = "[:, :]"
collective_axes = ["pair"]
partitioned_axis = 0
"#,
    applies,
    obligation,
    judge: Judge::Once(collective::pair),
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_copy(spec, subject, |_, transfer| transfer.partitioned_axis.is_some())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| {
        let &[axis] = &s.spec.copy(subject).1.collective[..] else { return FALSE };
        let (old, two) = (s.spec.jax < (0, 11), s.terms.int(2));
        let mut needs = vec![s.terms.eq(s.cluster[axis].size, two)];
        for other in (0..s.cluster.len()).filter(|&other| other != axis) {
            needs.push(if old {
                s.terms.eq(s.cluster[other].size, ONE)
            } else if other < axis {
                TRUE
            } else {
                FALSE
            });
        }
        s.terms.all(needs)
    })
}
