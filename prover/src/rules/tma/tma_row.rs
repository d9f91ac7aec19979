use crate::logic::ONE;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_gpu_copy};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TmaRow,
    finds: "A copy whose box has a last axis that is not a multiple of 16 bytes.",
    why: "TMA moves rows in units of 16 bytes, and lowering refuses.",
    help: "widen the slice's last axis to a multiple of 16 bytes",
    bad: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [64, 32]
index = "[:, :6]"
"#,
    good: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [64, 32]
index = "[:, :8]"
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
        let t = &mut s.terms;
        let last = axes.iter().fold(ONE, |before, axis| t.ite(axis.present, axis.size, before));
        let (row, unit) = (t.scale(last, bits), t.int(128));
        t.divides(unit, row)
    })
}
