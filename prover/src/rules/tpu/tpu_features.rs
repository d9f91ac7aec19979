use super::is_windowed;
use crate::prove::symbolic::tiles::truth;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_operand};
use crate::spec::{Block, RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TpuFeatures,
    finds: "A TPU `pallas_call` with a `BoundedSlice` block. From Python, also a barrier semaphore with no \
        `collective_id`, or a `collective_id` with no barrier semaphore.",
    why: "Lowering refuses it.",
    help: "move a `BoundedSlice` into `emit_pipeline`; give a kernel a `collective_id` exactly if it has a barrier semaphore",
    bad: r#"
device = "any"
grid = [4]

[[inputs]]
name = "x"
shape = [32, 128]
block_shape = ["BoundedSlice(8)", 128]
index_map = "lambda i: (ds(i * 8, 8), 0)"
"#,
    good: r#"
device = "any"
grid = [4]

[[inputs]]
name = "x"
shape = [32, 128]
block_shape = ["Element(8)", "Element(128)"]
index_map = "lambda i: (i * 8, 0)"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_operand(spec, subject, |operand| spec.fit.is_some() && is_windowed(spec, operand) && !operand.is_tiled())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| truth(!s.operand(subject).dims.iter().any(|dim| matches!(dim.block, Block::Bounded { .. }))))
}
