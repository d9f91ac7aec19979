use crate::logic::{ONE, Term};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_copy};
use crate::spec::{Behaviour, Direction, RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::PartitionPair,
    finds: "A partitioned copy that is not over exactly one cluster axis of size 2. That axis must be the \
        cluster's last; before JAX 0.12, the whole cluster must have 2 blocks instead.",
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
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_copy(spec, subject, |_, transfer| transfer.partitioned_axis.is_some())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| {
        let transfer = s.spec.copy(subject).1;
        let (old, prefetch) = (!s.spec.jax.has(Behaviour::PairIsLastAxis), transfer.direction == Direction::Prefetch);
        let sizes: Vec<Term> = s.cluster.iter().map(|axis| axis.size).collect();
        let (t, last) = (&mut s.terms, sizes.len() - 1);
        let two = t.int(2);
        let mut ways = Vec::new();
        if !old && transfer.collective == [last] {
            ways.push(t.eq(sizes[last], two));
        }
        for axis in (0..=last).filter(|_| old && (prefetch || transfer.collective.len() == 1)) {
            let pair: Vec<Term> = (0..=last).map(|at| if at == axis { two } else { ONE }).collect();
            ways.push(t.all_equal(&sizes, &pair));
        }
        if prefetch {
            let alone: Vec<Term> = transfer.collective.iter().map(|&axis| t.eq(sizes[axis], ONE)).collect();
            ways.push(t.all(alone));
        }
        t.any(ways)
    })
}
