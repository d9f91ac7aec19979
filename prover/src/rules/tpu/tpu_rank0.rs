use super::is_lowered;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_operand};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TpuRank0,
    finds: "A TPU operand of rank 0 that is not in SMEM.",
    why: "Vector memory cannot hold a scalar, and lowering refuses.",
    help: "put it in SMEM, or give it the shape (1, 1)",
    bad: r#"
grid = [2]

[[inputs]]
name = "x"
shape = []
block_shape = []
"#,
    good: r#"
grid = [2]

[[inputs]]
name = "x"
shape = []
block_shape = []
memory_space = "smem"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_operand(spec, subject, |operand| is_lowered(spec) && operand.dims.is_empty())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| s.is_exempt_from_tiling(s.operand(subject)))
}
