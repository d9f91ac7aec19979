use super::is_windowed;
use crate::logic::{FALSE, TRUE};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_operand};
use crate::spec::{MemorySpace, RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TpuBuffering,
    finds: "A TPU `pallas_call` operand with other than 1 or 2 buffers, with lookahead, or with \
        `RevisitMode.ANY` and 2 buffers. From Python, also a pair of counts there, and an output of `emit_pipeline` with \
        lookahead or a `RevisitMode`.",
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
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_operand(spec, subject, |operand| {
        is_windowed(spec, operand) && (operand.buffers.is_some() || operand.lookahead)
    })
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let operand = s.operand(subject);
    let most = if operand.revisit_any { 1 } else { 2 };
    let fine = !operand.lookahead && operand.buffers.is_none_or(|count| (1..=most).contains(&count));
    s.once(subject, |s| match operand.memory_space {
        _ if fine => TRUE,
        // A whole array in VMEM gets one buffer, whatever it asks for.
        MemorySpace::Default => s.is_trivial(operand),
        _ => FALSE,
    })
}
