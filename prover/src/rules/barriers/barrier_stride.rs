use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_barrier};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::BarrierStride,
    finds: "A barrier view with a slice whose step is not 1, on any axis of any indexer, whatever its length and \
        even if it never runs.",
    why: "Mosaic GPU reduces a barrier view to one base index, and lowering refuses a stride. JAX 0.10.0 drops it \
        silently.",
    help: "index one barrier at a time in a loop, as in `[2 * n]`",
    bad: r#"
target = "mosaic_gpu"

[[barriers]]
name = "full"
shape = [8]
index = "[0:8:2]"
"#,
    good: r#"
target = "mosaic_gpu"

[[barriers]]
name = "full"
shape = [8]
index = "[2 * n]"
loops = ["n in range(4)"]
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_barrier(spec, subject)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| s.has_unit_steps(s.site(subject)))
}
