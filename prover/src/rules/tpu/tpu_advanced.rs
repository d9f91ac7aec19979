use crate::logic::FALSE;
use crate::prove::{Obligation, Symbolic};
use crate::reference::Judge;
use crate::reference::judges::tpu;
use crate::rules::{Applies, Rule, when_site};
use crate::spec::{Spec, Subject, Target};

pub static RULE: Rule = Rule {
    id: "tpu-advanced",
    finds: "A TPU ref indexed with an array of integers.",
    why: "The TensorCore cannot gather from a ref, and both lowering and the interpreter refuse.",
    help: "loop over the indices, or load a slice and gather from the value",
    bad: r#"
[[accesses]]
name = "x"
shape = [16, 128]
index = "[[0, 2], :]"
"#,
    good: r#"
[[accesses]]
name = "x"
shape = [16, 128]
index = "[0:3:2, :]"
"#,
    applies,
    obligation,
    judge: Judge::Once(tpu::advanced),
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_site(spec, subject, |site| spec.target == Target::Tpu && site.gathers())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |_| FALSE)
}
