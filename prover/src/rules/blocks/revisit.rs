use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_output};
use crate::spec::{RuleId, Spec, Subject, Target, Waiver};

pub static RULE: Rule = Rule {
    id: RuleId::Revisit,
    finds: "An output block that the grid leaves and later returns to. Steps in a row may share a block: that is \
        how a reduction accumulates.",
    why: "A TPU stores an output block when the index changes, and does not load it again. On the second visit \
        the buffer holds other data, so the first result is overwritten with garbage.",
    help: "make the steps that share a block consecutive, usually by moving the reduction axis to the end of \
        the grid",
    bad: r#"
grid = [3, 4]

[[outputs]]
name = "out"
shape = [32, 128]
block_shape = [8, 128]
index_map = "lambda k, i: (i, 0)"
"#,
    good: r#"
grid = [4, 3]

[[outputs]]
name = "out"
shape = [32, 128]
block_shape = [8, 128]
index_map = "lambda i, k: (i, 0)"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    match when_output(spec, subject, |_| spec.target == Target::Tpu) {
        Applies::Yes if spec.operand(subject).aliased => Applies::Waived(Waiver::AliasedOutput),
        Applies::Yes if spec.operand(subject).revisit_any => Applies::Waived(Waiver::RevisitModeAny),
        applies => applies,
    }
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    Obligation::NoReturn { block: s.block(s.operand(subject)), domain: s.steps() }
}
