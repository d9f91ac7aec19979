use crate::logic::ONE;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::ClusterSize,
    finds: "A cluster of more than 16 blocks, or of more than one on a GPU before Hopper.",
    why: "It compiles, and then CUDA refuses to launch it.",
    help: "use a smaller cluster; 8 blocks fit every GPU that has clusters",
    bad: r#"
target = "mosaic_gpu"
device = "H100"
cluster = [32]

[[accesses]]
name = "x"
shape = [128]
"#,
    good: r#"
target = "mosaic_gpu"
device = "H100"
cluster = [2]

[[accesses]]
name = "x"
shape = [128]
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    Applies::when(subject == Subject::Grid && !spec.cluster.is_empty() && spec.fit.is_some())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| {
        let most = s.terms.int(if s.fit().gpu().is_none_or(|gpu| gpu.has_clusters()) { 16 } else { 1 });
        let blocks = s.cluster.iter().fold(ONE, |blocks, axis| s.terms.mul(blocks, axis.size));
        s.terms.le(blocks, most)
    })
}
