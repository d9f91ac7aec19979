use crate::logic::TRUE;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::Arithmetic,
    finds: "A division by zero, or a shift by a count outside 0..31, whose result is used. The arm that a \
        `where` drops is not used.",
    why: "The result is undefined on an accelerator, although a CPU returns a value.",
    help: "guard it with `where`, or keep the divisor positive with `max(d, 1)`",
    bad: r#"
grid = [4]

[[inputs]]
name = "x"
shape = [32, 128]
block_shape = [8, 128]
index_map = "lambda i: (i % i, 0)"
"#,
    good: r#"
grid = [4]

[[inputs]]
name = "x"
shape = [32, 128]
block_shape = [8, 128]
index_map = "lambda i: (where(i > 0, 3 // i, 0), 0)"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    Applies::when(spec.graph.uses(spec.exprs(subject)).partial)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.throughout(subject, |s, evaluated| s.defined(evaluated), |_| TRUE)
}
