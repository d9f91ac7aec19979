use crate::logic::ONE;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_site};
use crate::spec::{Behaviour, RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::BarrierSingle,
    finds: "An array of several barriers used with no index, from JAX 0.10.1 on.",
    why: "An operation acts on one barrier, and lowering refuses to choose.",
    help: "pick one, as in `barrier.at[0]`",
    bad: r#"
target = "mosaic_gpu"

[[barriers]]
name = "full"
shape = [4]
"#,
    good: r#"
target = "mosaic_gpu"

[[barriers]]
name = "full"
shape = [1]
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    let refused = spec.jax.has(Behaviour::WholeBarrierArrayRefused);
    when_site(spec, subject, |site| refused && site.is_barrier() && site.indexers.is_empty())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| {
        let count = s.capped_count(&s.site(subject).shape, 2);
        s.terms.eq(count, ONE)
    })
}
