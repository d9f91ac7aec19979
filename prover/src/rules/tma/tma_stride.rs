use crate::logic::{Term, ZERO};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_gpu_copy};
use crate::spec::{Behaviour, RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TmaStride,
    finds: "A copy from or to an array whose strides, other than the last, are not multiples of 16 bytes.",
    why: "TMA needs aligned rows, and lowering refuses.",
    help: "pad the array's last axis to a multiple of 16 bytes",
    bad: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [64, 34]
index = "[:, :32]"
"#,
    good: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [64, 36]
index = "[:, :32]"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_gpu_copy(spec, subject, |_| true)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let bits = s.site(subject).dtype.bits;
    s.about_box(subject, |s, axes| {
        // Older JAX also looks at the array as it is given, where every stride is a multiple of one row.
        let row = match s.site(subject).shape[..] {
            [.., _, row] if !s.spec.jax.has(Behaviour::TmaChecksBoxStrides) => s.term(row),
            _ => ZERO,
        };
        let (is_last, t) = (s.is_last(axes), &mut s.terms);
        let aligned = axes.iter().zip(is_last).map(|(axis, is_last)| {
            let (stride, unit) = (t.scale(axis.alignment, bits), t.int(128));
            let ways = [is_last, t.not(axis.present), t.divides(unit, stride)];
            t.any(ways)
        });
        let mut aligned: Vec<Term> = aligned.collect();
        let (row, unit) = (t.scale(row, bits), t.int(128));
        aligned.push(t.divides(unit, row));
        t.all(aligned)
    })
}
