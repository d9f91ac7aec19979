use crate::logic::{FALSE, TRUE};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_site};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::MmaBarrier,
    finds: "A barrier without `orders_tensor_core` that is given to `tcgen05_mma` or `tcgen05_commit_arrive`.",
    why: "Waiting on it would not order the tensor core's accesses, and JAX refuses it.",
    help: "create the barrier with `orders_tensor_core=True`",
    bad: r#"
target = "mosaic_gpu"

[[barriers]]
name = "done"
shape = [1]
index = "[0]"
mma = true
"#,
    good: r#"
target = "mosaic_gpu"

[[barriers]]
name = "done"
shape = [1]
index = "[0]"
mma = true
orders_tensor_core = true
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_site(spec, subject, |site| site.barrier().is_some_and(|barrier| barrier.mma))
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let ordered = s.site(subject).barrier().is_some_and(|barrier| barrier.orders_tensor_core);
    s.once(subject, |_| if ordered { TRUE } else { FALSE })
}
