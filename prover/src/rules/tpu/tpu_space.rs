use crate::logic::{FALSE, TRUE};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_operand};
use crate::spec::{MemorySpace, RuleId, Spec, Subject, Target};

pub static RULE: Rule = Rule {
    id: RuleId::TpuSpace,
    finds: "A TPU operand in a GPU's memory space.",
    why: "Lowering refuses it.",
    help: "use `pl.ANY` where a GPU kernel has GMEM",
    bad: r#"
grid = [2]

[[inputs]]
name = "x"
shape = [16, 128]
block_shape = [16, 128]
memory_space = "gmem"
"#,
    good: r#"
grid = [2]

[[inputs]]
name = "x"
shape = [16, 128]
block_shape = [16, 128]
memory_space = "any"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_operand(spec, subject, |operand| spec.target == Target::Tpu && operand.memory_space != MemorySpace::Default)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| if s.operand(subject).memory_space == MemorySpace::Gmem { FALSE } else { TRUE })
}
