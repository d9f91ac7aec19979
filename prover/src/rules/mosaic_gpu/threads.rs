use super::at_most;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::Threads,
    finds: "A kernel with more than 8 warpgroups.",
    why: "Each is 128 CUDA threads, and CUDA launches at most 1024 in a block. JAX itself lets more through.",
    help: "use fewer warpgroups, and more blocks",
    bad: r#"
target = "mosaic_gpu"
num_threads = 32

[[accesses]]
name = "x"
shape = [128]
"#,
    good: r#"
target = "mosaic_gpu"
num_threads = 3

[[accesses]]
name = "x"
shape = [128]
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    Applies::when(subject == Subject::Grid && spec.launch.num_threads.is_some())
}

fn obligation(s: &mut Symbolic, _: Subject) -> Obligation {
    at_most(s, s.spec.launch.num_threads, 8)
}
