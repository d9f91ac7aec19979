use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_copy};
use crate::spec::{RuleId, Spec, Subject, Target};

pub static RULE: Rule = Rule {
    id: RuleId::TmaStep,
    finds: "A Mosaic GPU copy whose GMEM slice has a step other than 1.",
    why: "The default lowering drops the step without a word, so `0:64:2` copies rows 0 to 31.",
    help: "reshape the array so that the wanted rows are a plain slice of it",
    bad: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [64, 32]
index = "[0:64:2]"
"#,
    good: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [32, 2, 32]
index = "[:, 0]"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_copy(spec, subject, |_, _| spec.target == Target::MosaicGpu)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| s.has_unit_steps(s.site(subject)))
}
