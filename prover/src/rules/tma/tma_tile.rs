use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_gpu_copy};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TmaTile,
    finds: "A tiling that does not divide the slice, or does not divide an array that is larger than one tile.",
    why: "TMA sees the array as whole tiles, and lowering refuses a partial one.",
    help: "pad the array and the slice to whole tiles",
    bad: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [68, 32]
index = "[:64]"
tiling = [8, 32]
"#,
    good: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [72, 32]
index = "[:64]"
tiling = [8, 32]
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_gpu_copy(spec, subject, |transfer| !transfer.tiling.is_empty())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let (_, transfer) = s.spec.copy(subject);
    s.about_share(subject, |s, view, share| {
        let (t, mut fits) = (&mut s.terms, Vec::new());
        for (&tile, (size, axis)) in transfer.tiling.iter().rev().zip(share.into_iter().zip(view.array_axes()).rev()) {
            let tile = t.int(tile);
            let array = [t.le(view.array[axis], tile), t.divides(tile, view.array[axis])];
            fits.extend([t.divides(tile, size), t.any(array)]);
        }
        t.all(fits)
    })
}
