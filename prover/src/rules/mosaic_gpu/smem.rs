use super::{at_most, gpu};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::Smem,
    finds: "A kernel that needs more shared memory than its device gives one block. With no device, that is the \
        232,448 bytes of an H100 or B200.",
    why: "Lowering refuses it.",
    help: "use smaller tiles or fewer pipeline stages",
    bad: r#"
target = "mosaic_gpu"
smem_bytes = 464896

[[accesses]]
name = "x"
shape = [128]
"#,
    good: r#"
target = "mosaic_gpu"
smem_bytes = 232448

[[accesses]]
name = "x"
shape = [128]
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    Applies::when(subject == Subject::Grid && spec.launch.smem_bytes.is_some())
}

fn obligation(s: &mut Symbolic, _: Subject) -> Obligation {
    at_most(s, s.spec.launch.smem_bytes, gpu(s).map_or(232_448, |gpu| gpu.smem))
}
