use crate::prove::symbolic::tiles::truth;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_site};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::NoStore,
    finds: "A store to a ref that the kernel has annotated with `pltpu.annotate(ref, no_store=True)`.",
    why: "The compiler trusts the promise, and loads a value again in place of keeping it. It may then get the new \
        one, with no error.",
    help: "drop `no_store`, or annotate only a part that is never stored to",
    bad: r#"
device = "any"

[[accesses]]
name = "x"
shape = [8, 128]
no_store = true
stores = true
"#,
    good: r#"
device = "any"

[[accesses]]
name = "x"
shape = [8, 128]
no_store = true
stores = false
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_site(spec, subject, |site| site.fit.no_store)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.everywhere(subject, |s| truth(!s.site(subject).fit.stores))
}
