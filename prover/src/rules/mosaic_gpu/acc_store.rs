use crate::logic::{FALSE, ONE, Term, ZERO};
use crate::prove::{Obligation, Symbolic};
use crate::reference::Judge;
use crate::reference::judges::slice;
use crate::rules::{Applies, Rule, when_site};
use crate::spec::{SiteKind, Spec, Subject};

pub static RULE: Rule = Rule {
    id: "acc-store",
    finds: "A store to only part of a WGMMA accumulator.",
    why: "An accumulator lives in registers and is replaced whole, so JAX refuses while tracing.",
    help: "load it, update the array, and store all of it",
    bad: r#"
target = "mosaic_gpu"

[[accesses]]
name = "acc"
shape = [64, 128]
index = "[:32]"
accumulator = true
"#,
    good: r#"
target = "mosaic_gpu"

[[accesses]]
name = "acc"
shape = [64, 128]
index = "[...]"
accumulator = true
"#,
    applies,
    obligation,
    judge: Judge::Once(slice::accumulator),
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_site(spec, subject, |site| matches!(site.kind, SiteKind::Accumulator))
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let site = s.site(subject);
    let static_slices =
        site.indices().all(|index| index.step().is_some() && s.spec.graph.uses(index.exprs()).is_static());
    s.once(subject, |s| {
        let view = s.view(site);
        let whole: Vec<Term> = view
            .cuts()
            .map(|cut| s.terms.all_equal(&[cut.start, cut.size, cut.step], &[ZERO, cut.extent, ONE]))
            .collect();
        if static_slices { s.terms.all(whole) } else { FALSE }
    })
}
