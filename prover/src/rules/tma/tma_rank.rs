use crate::logic::{Term, ZERO};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_gpu_copy};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TmaRank,
    finds: "A copy that needs more than 5 axes. Tiling adds axes; those of length 1 in both the array and the \
        box are dropped from JAX 0.10.1 on, and squeezed ones merge into one.",
    why: "A TMA descriptor has 5 axes, and lowering refuses more.",
    help: "reshape the array so that neighbouring axes merge",
    bad: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [2, 2, 2, 2, 2, 32]
index = "[...]"
"#,
    good: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [2, 2, 2, 2, 2, 32]
index = "[0, 0]"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_gpu_copy(spec, subject, |_| true)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.about_box(subject, |s, axes| {
        let t = &mut s.terms;
        let merged = t.any(axes.iter().filter(|axis| axis.squeezed).map(|axis| axis.present));
        let counted = axes.iter().filter(|axis| !axis.squeezed).map(|axis| axis.present).chain([merged]);
        let flags: Vec<(Term, i128)> = counted.map(|present| (t.flag(present), 1)).collect();
        let excess = t.combine(-5, flags);
        t.le(excess, ZERO)
    })
}
