use crate::logic::{FALSE, ONE, ZERO};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_site};
use crate::spec::{IndexKind, RuleId, SiteKind, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::AccStore,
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
        if !static_slices {
            return FALSE;
        }
        let mut whole = Vec::new();
        for (cut, index) in view.cuts().zip(site.indices()) {
            let [start, stop] = match index.kind {
                IndexKind::Clipped { start, stop, .. } => {
                    [(start, ZERO), (stop, cut.extent)].map(|(end, default)| end.map_or(default, |end| s.term(end)))
                }
                _ => [cut.start, cut.size],
            };
            whole.push(s.terms.all_equal(&[start, stop, cut.step], &[ZERO, cut.extent, ONE]));
        }
        s.terms.all(whole)
    })
}
