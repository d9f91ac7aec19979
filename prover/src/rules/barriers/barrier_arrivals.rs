use crate::logic::ONE;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_site};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::BarrierArrivals,
    finds: "A barrier that expects fewer than one arrival.",
    why: "It could never complete a phase, and JAX refuses it.",
    help: "count the warpgroups and copies that arrive on it",
    bad: r#"
target = "mosaic_gpu"

[[barriers]]
name = "done"
shape = [1]
index = "[0]"
num_arrivals = 0
"#,
    good: r#"
target = "mosaic_gpu"

[[barriers]]
name = "done"
shape = [1]
index = "[0]"
num_arrivals = 2
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_site(spec, subject, |site| site.barrier().is_some_and(|barrier| barrier.num_arrivals.is_some()))
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let count = s.site(subject).barrier().and_then(|barrier| barrier.num_arrivals).expect("the rule applies");
    s.once(subject, |s| {
        let count = s.term(count);
        s.terms.le(ONE, count)
    })
}
