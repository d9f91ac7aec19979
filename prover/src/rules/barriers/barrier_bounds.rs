use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_barrier};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::BarrierBounds,
    finds: "A barrier index outside its axis. A slice stands for its first barrier.",
    why: "JAX does not check it, even for a constant, and -1 does not wrap. The kernel signals another barrier \
        or other shared memory, then hangs or races.",
    help: "take the remainder last, as in `rem(step + 1, num_barriers)`",
    bad: r#"
target = "mosaic_gpu"

[[barriers]]
name = "full"
shape = [4]
index = "[rem(step, 4) + 1]"
loops = ["step in range(64)"]
"#,
    good: r#"
target = "mosaic_gpu"

[[barriers]]
name = "full"
shape = [4]
index = "[rem(step + 1, 4)]"
loops = ["step in range(64)"]
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_barrier(spec, subject)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.everywhere(subject, |s| s.view(s.site(subject)).in_bounds(&mut s.terms, true))
}
