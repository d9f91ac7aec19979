use crate::logic::TRUE;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::MultipleOf,
    finds: "A `pl.multiple_of(x, n)` whose `x` is not a multiple of `n`.",
    why: "The compiler trusts the promise and emits aligned accesses, which then touch the wrong elements with \
        no error.",
    help: "promise only a divisor that every value has",
    bad: r#"
[[accesses]]
name = "chunk"
shape = [1024]
index = "[ds(multiple_of(t * 64, 128), 64)]"
loops = ["t in range(4)"]
"#,
    good: r#"
[[accesses]]
name = "chunk"
shape = [1024]
index = "[ds(multiple_of(t * 64, 64), 64)]"
loops = ["t in range(4)"]
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    Applies::when(spec.graph.uses(spec.exprs(subject)).promise)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.throughout(subject, |s, evaluated| s.promises_kept(evaluated), |_| TRUE)
}
