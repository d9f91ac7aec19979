use super::at_most;
use crate::prove::{Obligation, Symbolic};
use crate::reference::Judge;
use crate::reference::judges::launch;
use crate::rules::{Applies, Rule};
use crate::spec::{Spec, Subject};

pub static RULE: Rule = Rule {
    id: "tmem",
    finds: "A kernel that needs more than 512 columns of tensor memory.",
    why: "A Blackwell SM has no more, and lowering refuses.",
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
    judge: Judge::Once(launch::tmem),
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    Applies::when(subject == Subject::Grid && spec.launch.tmem_columns.is_some())
}

fn obligation(s: &mut Symbolic, _: Subject) -> Obligation {
    at_most(s, s.spec.launch.tmem_columns, 512)
}
