use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_output};
use crate::spec::{RuleId, Spec, Subject, Waiver};

pub static RULE: Rule = Rule {
    id: RuleId::Coverage,
    finds: "A part of an output that no step writes.",
    why: "Pallas does not initialise outputs, so that part holds whatever was in memory. JAX does not check \
        this.",
    help: "round the grid up with `cdiv`; if the gap is meant, waive `coverage`",
    bad: r#"
grid = ["20 // 8"]

[[outputs]]
name = "out"
shape = [20, 128]
block_shape = [8, 128]
index_map = "lambda i: (i, 0)"
"#,
    good: r#"
grid = ["cdiv(20, 8)"]

[[outputs]]
name = "out"
shape = [20, 128]
block_shape = [8, 128]
index_map = "lambda i: (i, 0)"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    match when_output(spec, subject, |_| true) {
        Applies::Yes if spec.operand(subject).aliased => Applies::Waived(Waiver::AliasedOutput),
        applies => applies,
    }
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let operand = s.operand(subject);
    Obligation::Covers {
        window: s.window(operand),
        units: operand.dims.iter().map(|dim| s.units(dim)).collect(),
        domain: s.steps(),
    }
}
