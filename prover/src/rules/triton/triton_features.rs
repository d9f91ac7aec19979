use crate::logic::{FALSE, TRUE, ZERO};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule};
use crate::spec::{Block, RuleId, Spec, Subject, Target};

pub static RULE: Rule = Rule {
    id: RuleId::TritonFeatures,
    finds: "A Triton kernel with a dynamic grid bound, an index map that reads a table, `Element` padding or a \
        `pipeline_mode`.",
    why: "The Triton back end has none of these, and lowering refuses.",
    help: "pass the whole array, and index it in the kernel body",
    bad: r#"
grid = [2]
target = "triton"

[[inputs]]
name = "x"
shape = [16, 128]
block_shape = ["Element(8, (4, 0))", "Element(128)"]
index_map = "lambda i: (i * 8, 0)"
"#,
    good: r#"
grid = [2]
target = "triton"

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
    Applies::when(spec.target == Target::Triton && matches!(subject, Subject::Grid | Subject::Operand(_)))
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| {
        if s.spec.graph.uses(s.spec.evaluated(subject).used).tables {
            return FALSE;
        }
        let Subject::Operand(n) = subject else { return TRUE };
        let operand = &s.spec.operands[n];
        let mut padding = Vec::new();
        for dim in &operand.dims {
            if let Block::Element { low, high, .. } = dim.block {
                padding.extend(s.each(&[low, high]));
            }
        }
        let buffered = operand.buffers.is_some() || operand.lookahead || operand.revisit_any;
        if buffered { FALSE } else { s.terms.all_equal(&padding, &vec![ZERO; padding.len()]) }
    })
}
