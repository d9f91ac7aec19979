use crate::logic::TRUE;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::RefBounds,
    finds: "A load, store or TPU DMA that leaves its ref or a view of it, or a read outside a table. A Mosaic \
        GPU copy may run past its array, since TMA fills with zeros.",
    why: "Unlike a partial block, a slice in the body is not padded: it reads or overwrites whatever lies next \
        in memory.",
    help: "guard a slice that runs ahead with `pl.when`, take a slot with `%`, or pad the array; `-1` is not the last entry",
    bad: r#"
[[accesses]]
name = "chunk"
shape = [50000]
index = "[ds(t * 32768, 32768)]"
loops = ["t in range(cdiv(50000, 32768))"]
"#,
    good: r#"
[[accesses]]
name = "chunk"
shape = [50000]
index = "[ds(t * 25000, 25000)]"
loops = ["t in range(2)"]
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    let sliced = matches!(subject, Subject::Site(n) if spec.sites[n].must_stay_in_bounds(spec.target));
    Applies::when(sliced || spec.graph.uses(spec.exprs(subject)).tables)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.throughout(
        subject,
        |s, evaluated| s.reads_in_bounds(evaluated),
        |s| match subject {
            Subject::Site(n) if s.spec.sites[n].must_stay_in_bounds(s.spec.target) => {
                s.view(s.site(subject)).in_bounds(&mut s.terms, false)
            }
            _ => TRUE,
        },
    )
}
