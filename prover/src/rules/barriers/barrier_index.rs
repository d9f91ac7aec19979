use crate::logic::{FALSE, TRUE};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_barrier};
use crate::spec::{IndexKind, RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::BarrierIndex,
    finds: "A barrier indexed with a float or an array.",
    why: "Lowering accepts only integers and slices.",
    help: "use one integer for each barrier operation",
    bad: r#"
target = "mosaic_gpu"

[[barriers]]
name = "full"
shape = [4]
index = "[1.0]"
"#,
    good: r#"
target = "mosaic_gpu"

[[barriers]]
name = "full"
shape = [4]
index = "[1]"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_barrier(spec, subject)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let odd = s.site(subject).indices().any(|index| matches!(index.kind, IndexKind::Float(_) | IndexKind::Gather(_)));
    s.once(subject, |_| if odd { FALSE } else { TRUE })
}
