use crate::logic::{FALSE, ONE};
use crate::prove::{Obligation, Segment, Symbolic};
use crate::rules::{Applies, Rule, when_operand};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::Injective,
    finds: "Two steps that share an output block, even in a row. It is checked under `--strict`, or for an \
        output with `injective = true`.",
    why: "A kernel that assigns its output instead of accumulating loses the earlier step's result.",
    help: "give every grid axis a part in the block index; a reduction shares its block by design, so leave `strict` off for it",
    bad: r#"
grid = [4, 3]

[[outputs]]
name = "out"
shape = [32, 128]
block_shape = [8, 128]
index_map = "lambda i, j: (i, 0)"
injective = true
"#,
    good: r#"
grid = [4, 3]

[[outputs]]
name = "out"
shape = [96, 128]
block_shape = [8, 128]
index_map = "lambda i, j: (i * 3 + j, 0)"
injective = true
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    match when_operand(spec, subject, |operand| operand.injective || operand.is_pipelined_output()) {
        Applies::Yes if !spec.operand(subject).injective => Applies::IfStrict,
        applies => applies,
    }
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let window = s.block(s.operand(subject)).into_iter().map(|start| Segment { start, length: ONE }).collect();
    let domain = s.steps();
    Obligation::Apart { tolerant: FALSE, key: domain.step.clone(), domain, window }
}
