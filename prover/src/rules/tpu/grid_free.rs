use super::is_lowered;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_operand};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::GridFree,
    finds: "A TPU kernel with no grid whose block is not the whole array at index 0.",
    why: "With no grid there is no pipeline to cut a window, and lowering refuses the call.",
    help: "drop the block shape, or use `grid = [1]`",
    bad: r#"
grid = []

[[inputs]]
name = "x"
shape = [16, 128]
block_shape = [8, 128]
index_map = "lambda: (0, 0)"
"#,
    good: r#"
grid = []

[[inputs]]
name = "x"
shape = [16, 128]
block_shape = [16, 128]
index_map = "lambda: (0, 0)"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_operand(spec, subject, |_| is_lowered(spec) && spec.grid.is_empty())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| s.is_trivial(s.operand(subject)))
}
