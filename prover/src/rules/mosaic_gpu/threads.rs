use super::at_most;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule};
use crate::spec::{Behaviour, RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::Threads,
    finds: "A kernel with more than 15 warpgroups, or 16 before JAX 0.12.",
    why: "Each is 128 CUDA threads, and JAX refuses more than 2048 in a block. Newer versions also reserve one of the \
        block's 16 hardware barriers for each warpgroup, and one for the block.",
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
    at_most(s, s.spec.launch.num_threads, if s.spec.jax.has(Behaviour::ReservesBlockBarriers) { 15 } else { 16 })
}
