use crate::logic::FALSE;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_output};
use crate::spec::{RuleId, Spec, Subject, Target};

pub static RULE: Rule = Rule {
    id: RuleId::WindowOverlap,
    finds: "Two different `Element` or `BoundedSlice` windows of an output that share some elements.",
    why: "Each window is stored whole and none is loaded first, so the later one overwrites the shared part. \
        JAX's interpreter compares only equal windows, and misses this.",
    help: "advance the window by at least its size",
    bad: r#"
grid = [3]

[[outputs]]
name = "out"
shape = [16, 128]
block_shape = ["Element(8)", "Element(128)"]
index_map = "lambda i: (i * 4, 0)"
"#,
    good: r#"
grid = [2]

[[outputs]]
name = "out"
shape = [16, 128]
block_shape = ["Element(8)", "Element(128)"]
index_map = "lambda i: (i * 8, 0)"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_output(spec, subject, |operand| spec.target == Target::Tpu && !operand.is_tiled())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let operand = s.operand(subject);
    Obligation::Apart { tolerant: FALSE, window: s.window(operand), key: s.each(&operand.map()), domain: s.steps() }
}
