use crate::logic::{FALSE, TRUE};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::ClusterRank,
    finds: "A cluster of more than 3 axes.",
    why: "CUDA's clusters have three, and JAX refuses more.",
    help: "merge two axes, and recover them with `//` and `%`",
    bad: r#"
target = "mosaic_gpu"
cluster = [1, 1, 2, 2]

[[accesses]]
name = "x"
shape = [128]
"#,
    good: r#"
target = "mosaic_gpu"
cluster = [1, 2, 2]

[[accesses]]
name = "x"
shape = [128]
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    Applies::when(subject == Subject::Grid && !spec.cluster.is_empty())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| if s.cluster.len() <= 3 { TRUE } else { FALSE })
}
