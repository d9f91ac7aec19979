use crate::logic::{FALSE, TRUE};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_site};
use crate::spec::{RuleId, Spec, Subject, Target};

pub static RULE: Rule = Rule {
    id: RuleId::TpuAdvanced,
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
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    // Saying of every plain index that it is one would only pad the report.
    match when_site(spec, subject, |_| spec.target == Target::Tpu) {
        Applies::Yes if !spec.site(subject).gathers() => Applies::IfStrict,
        applies => applies,
    }
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| if s.site(subject).gathers() { FALSE } else { TRUE })
}
