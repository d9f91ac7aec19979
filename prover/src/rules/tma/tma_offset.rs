use crate::logic::Term;
use crate::prove::symbolic::tiles::is_multiple;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_gpu_copy};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TmaOffset,
    finds: "A tiled copy that starts inside a tile.",
    why: "TMA sees the array as whole tiles. Lane lowering accepts such a copy, and it then moves other elements \
        than the slice has.",
    help: "start the slice at a multiple of the tiling, or copy with no tiling",
    bad: r#"
target = "mosaic_gpu"
device = "H100"
grid = [2]
grid_names = ["i"]

[[copies]]
name = "x"
shape = [128, 32]
index = "[ds(i * 4, 64)]"
tiling = [8, 32]
"#,
    good: r#"
target = "mosaic_gpu"
device = "H100"
grid = [2]
grid_names = ["i"]

[[copies]]
name = "x"
shape = [128, 32]
index = "[ds(i * 64, 64)]"
tiling = [8, 32]
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_gpu_copy(spec, subject, |transfer| spec.fit.is_some() && !transfer.tiling.is_empty())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let (site, transfer) = s.spec.copy(subject);
    s.everywhere(subject, |s| {
        let view = s.view(site);
        let (origin, axes) = (view.origin(&mut s.terms), view.array_axes());
        let tiled = axes.into_iter().rev().zip(transfer.tiling.iter().rev());
        let aligned: Vec<Term> = tiled.map(|(axis, &tile)| is_multiple(&mut s.terms, origin[axis], tile)).collect();
        s.terms.all(aligned)
    })
}
