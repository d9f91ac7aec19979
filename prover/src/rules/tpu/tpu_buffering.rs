use super::is_lowered;
use crate::logic::{FALSE, TRUE};
use crate::prove::{Obligation, Symbolic};
use crate::reference::Judge;
use crate::reference::judges::tpu;
use crate::rules::{Applies, Rule, when_operand};
use crate::spec::{Spec, Subject};

pub static RULE: Rule = Rule {
    id: "tpu-buffering",
    finds: "A TPU `pallas_call` operand with other than 1 or 2 buffers, with lookahead, or with \
        `RevisitMode.ANY` and 2 buffers.",
    why: "Lowering refuses it. Only `emit_pipeline` has deeper buffering.",
    help: "use 1 or 2 buffers, or move to `emit_pipeline`",
    bad: r#"
grid = [2]

[[inputs]]
name = "x"
shape = [16, 128]
block_shape = [8, 128]
index_map = "lambda i: (i, 0)"
buffers = 3
"#,
    good: r#"
grid = [2]

[[inputs]]
name = "x"
shape = [16, 128]
block_shape = [8, 128]
index_map = "lambda i: (i, 0)"
buffers = 2
"#,
    applies,
    obligation,
    judge: Judge::Once(tpu::buffering),
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_operand(spec, subject, |operand| is_lowered(spec) && (operand.buffers.is_some() || operand.lookahead))
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let operand = s.operand(subject);
    let most = if operand.revisit_any { 1 } else { 2 };
    let fine = !operand.lookahead && operand.buffers.is_none_or(|count| (1..=most).contains(&count));
    s.once(subject, |_| if fine { TRUE } else { FALSE })
}
