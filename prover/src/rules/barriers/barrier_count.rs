use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_barrier};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::BarrierCount,
    finds: "A barrier array of more than 32 barriers, over all its axes.",
    why: "The phases of an array are the bits of one 32-bit register, and lowering refuses more.",
    help: "split the array in two, or use fewer pipeline stages",
    bad: r#"
target = "mosaic_gpu"

[[barriers]]
name = "full"
shape = [3, 11]
index = "[0, 0]"
"#,
    good: r#"
target = "mosaic_gpu"

[[barriers]]
name = "full"
shape = [4, 8]
index = "[0, 0]"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_barrier(spec, subject)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| {
        let (count, limit) = (s.capped_count(&s.site(subject).shape, 33), s.terms.int(32));
        s.terms.le(count, limit)
    })
}
