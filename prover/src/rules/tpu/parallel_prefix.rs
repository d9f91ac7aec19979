use super::is_lowered;
use crate::logic::{FALSE, TRUE};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::ParallelPrefix,
    finds: "A parallel grid axis after an arbitrary one, on a TPU.",
    why: "JAX's TPU interpreter refuses the kernel, so it cannot be tested on a CPU. Lowering accepts it.",
    help: "move the parallel axes to the front of the grid, or mark this one \"arbitrary\"",
    bad: r#"
grid = [1, 2]
dimension_semantics = ["arbitrary", "parallel"]

[[outputs]]
name = "out"
shape = [16, 128]
block_shape = [8, 128]
index_map = "lambda k, i: (i, 0)"
"#,
    good: r#"
grid = [2, 1]
dimension_semantics = ["parallel", "arbitrary"]

[[outputs]]
name = "out"
shape = [16, 128]
block_shape = [8, 128]
index_map = "lambda i, k: (i, 0)"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    Applies::when(subject == Subject::Grid && is_lowered(spec) && spec.grid.iter().any(|axis| axis.parallel))
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let in_order = s.spec.grid.is_sorted_by_key(|axis| !axis.parallel);
    s.once(subject, |_| if in_order { TRUE } else { FALSE })
}
