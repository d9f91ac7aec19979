use super::is_windowed;
use crate::logic::{FALSE, TRUE};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_operand};
use crate::spec::{Block, RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TpuElement,
    finds: "A TPU block that mixes `Element` dimensions with blocked ones. Squeezed ones may join either.",
    why: "Lowering refuses it.",
    help: "make every dimension an `Element`, and return element offsets for all of them",
    bad: r#"
grid = [2]

[[inputs]]
name = "x"
shape = [16, 128]
block_shape = ["Element(8)", 128]
index_map = "lambda i: (i * 8, 0)"
"#,
    good: r#"
grid = [2]

[[inputs]]
name = "x"
shape = [16, 128]
block_shape = ["Element(8)", "Element(128)"]
index_map = "lambda i: (i * 8, 0)"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_operand(spec, subject, |operand| {
        // A `BoundedSlice` belongs to `emit_pipeline`, which allows the mix.
        let has = |test: fn(&Block) -> bool| operand.dims.iter().any(|dim| test(&dim.block));
        is_windowed(spec, operand)
            && has(|block| matches!(block, Block::Element { .. }))
            && !has(|block| matches!(block, Block::Bounded { .. }))
    })
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let mixed = s.operand(subject).dims.iter().any(|dim| matches!(dim.block, Block::Blocked(_)));
    s.once(subject, |_| if mixed { FALSE } else { TRUE })
}
