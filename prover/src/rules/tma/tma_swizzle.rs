use crate::logic::{FALSE, ONE, ZERO};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_gpu_copy};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TmaSwizzle,
    finds: "A swizzle that is not 32, 64 or 128 bytes, or that differs from the bytes in the last axis of a \
        tile.",
    why: "The swizzle permutes exactly one row, and JAX refuses any other width.",
    help: "make the last tile size the swizzle divided by the element's bytes",
    bad: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [64, 64]
index = "[...]"
tiling = [8, 64]
swizzle = 128
"#,
    good: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [64, 64]
index = "[...]"
tiling = [8, 32]
swizzle = 128
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_gpu_copy(spec, subject, |transfer| transfer.swizzle.is_some())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let (site, transfer) = s.spec.copy(subject);
    let Some(bytes @ (32 | 64 | 128)) = transfer.swizzle else { return s.about_slice(subject, |_, _| FALSE) };
    s.about_share(subject, |s, _, share| {
        let last = s.tiled(transfer, &share).last().copied().unwrap_or(ONE);
        let excess = s.terms.combine(-8 * bytes, [(last, site.dtype.bits)]);
        s.terms.eq(excess, ZERO)
    })
}
