use super::is_lowered;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_operand};
use crate::spec::{MemorySpace, RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TpuAny,
    finds: "A TPU operand in `ANY` or HBM whose block is not the whole array under a map of literal zeros.",
    why: "Such an operand is not pipelined, so lowering refuses to cut a window from it.",
    help: "drop the block shape and index map, and slice the ref in the body",
    bad: r#"
grid = [2]

[[inputs]]
name = "x"
shape = [16, 128]
block_shape = [8, 128]
index_map = "lambda i: (i, 0)"
memory_space = "any"
"#,
    good: r#"
grid = [2]

[[inputs]]
name = "x"
shape = [16, 128]
block_shape = [16, 128]
index_map = "lambda i: (0, 0)"
memory_space = "any"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_operand(spec, subject, |operand| is_lowered(spec) && operand.memory_space == MemorySpace::Any)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| s.is_trivial(s.operand(subject)))
}
