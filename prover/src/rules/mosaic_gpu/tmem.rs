use super::{at_most, gpu};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::Tmem,
    finds: "A kernel that needs more than 512 columns of tensor memory, or any on a device that has none.",
    why: "Only the Blackwells of data centres have tensor memory, and they have no more than that.",
    help: "use a narrower accumulator, or fewer of them",
    bad: r#"
target = "mosaic_gpu"
tmem_columns = 1024

[[accesses]]
name = "x"
shape = [128]
"#,
    good: r#"
target = "mosaic_gpu"
tmem_columns = 512

[[accesses]]
name = "x"
shape = [128]
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    Applies::when(subject == Subject::Grid && spec.launch.tmem_columns.is_some())
}

fn obligation(s: &mut Symbolic, _: Subject) -> Obligation {
    at_most(s, s.spec.launch.tmem_columns, if gpu(s).is_none_or(|gpu| gpu.has_tensor_memory()) { 512 } else { 0 })
}
