use crate::logic::ZERO;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_gpu_copy};
use crate::spec::{Direction, RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TmaBytes,
    finds: "Under the Lane lowering, a load that is not a multiple of 128 bytes, unless its barrier orders the \
        tensor core.",
    why: "Each of a warpgroup's 128 threads accounts for an equal part of the bytes, and lowering refuses.",
    help: "pad the slice to a multiple of 128 bytes",
    bad: r#"
target = "mosaic_gpu"
lowering = "lane"

[[copies]]
name = "tile"
shape = [64, 16]
index = "[:1]"
"#,
    good: r#"
target = "mosaic_gpu"
lowering = "lane"

[[copies]]
name = "tile"
shape = [64, 16]
index = "[:2]"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_gpu_copy(spec, subject, |transfer| {
        spec.lane_lowering && transfer.direction == Direction::Load && !transfer.orders_tensor_core
    })
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.about_slice(subject, |s, view| {
        let bits = s.terms.int(s.site(subject).dtype.bits);
        let leftover = view.shape.iter().fold(bits, |bits, &size| s.terms.mul_modulo(bits, size, 1024));
        s.terms.eq(leftover, ZERO)
    })
}
