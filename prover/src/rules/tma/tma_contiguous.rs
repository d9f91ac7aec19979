use crate::logic::{FALSE, ONE, Term};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_site};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TmaContiguous,
    finds: "A TMA copy to or from a slice of shared memory that has gaps, as a part of each row does.",
    why: "TMA reads and writes one unbroken stretch, and lowering refuses any other.",
    help: "give each part a leading axis of its own, and index that",
    bad: r#"
target = "mosaic_gpu"
device = "H100"

[[accesses]]
name = "buffer"
shape = [64, 64]
index = "[:, :32]"
staged = []
"#,
    good: r#"
target = "mosaic_gpu"
device = "H100"

[[accesses]]
name = "buffer"
shape = [64, 64]
index = "[:32]"
staged = []
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_site(spec, subject, |site| site.fit.staged.is_some() && !site.gathers())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let tiling = s.site(subject).fit.staged.as_deref().unwrap_or_default();
    s.about_slice(subject, |s, view| {
        let (t, mut claims) = (&mut s.terms, Vec::new());
        let mut axes: Vec<[Term; 2]> = view.array.iter().map(|&extent| [extent, ONE]).collect();
        let strides = view.levels.iter().fold(vec![ONE; axes.len()], |strides, cuts| {
            let kept = strides.into_iter().zip(cuts).filter(|(_, cut)| cut.keeps_axis);
            kept.map(|(stride, cut)| t.max(stride, cut.step)).collect()
        });
        for ((axis, &size), stride) in view.array_axes().into_iter().zip(&view.shape).zip(strides) {
            let ways = [t.le(size, ONE), t.eq(stride, ONE)];
            claims.push(t.any(ways));
            axes[axis][1] = size;
        }
        for (axis, &tile) in (axes.len() - tiling.len()..).zip(tiling) {
            let (tile, [extent, size]) = (t.int(tile), axes[axis]);
            axes[axis] = [t.ceil_div(extent, tile), t.ceil_div(size, tile)];
            axes.push([tile, t.min(size, tile)]);
        }
        let mut is_inside_a_run = FALSE;
        for [extent, size] in axes {
            let (is_whole, is_long) = (t.le(extent, size), t.lt(ONE, size));
            claims.push(t.implies(is_inside_a_run, is_whole));
            is_inside_a_run = t.any([is_inside_a_run, is_long]);
        }
        t.all(claims)
    })
}
