use crate::logic::{FALSE, ONE, TRUE, ZERO};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule};
use crate::spec::{RuleId, Spec, Subject, Target};

pub static RULE: Rule = Rule {
    id: RuleId::TritonGrid,
    finds: "A Triton grid too large to launch. The axes before the last two merge into CUDA's x axis, as do \
        later ones up to the last that exceeds 65,535, and x must stay below 2**31 - 1. Axes that `vmap` adds \
        count as the last.",
    why: "Lowering stops at an assertion.",
    help: "use larger blocks, or loop inside the kernel",
    bad: r#"
target = "triton"
grid = [65536, 65536]

[[accesses]]
name = "x"
shape = [128]
index = "[:]"
"#,
    good: r#"
target = "triton"
grid = [65536, 2]

[[accesses]]
name = "x"
shape = [128]
index = "[:]"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    Applies::when(subject == Subject::Grid && spec.target == Target::Triton && !spec.grid.is_empty())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| {
        let (t, rank) = (&mut s.terms, s.grid.len());
        let (largest_yz, largest_x) = (t.int(65535), t.int(i128::from(i32::MAX) - 1));
        let (mut merged, mut x) = (FALSE, ONE);
        let (vmapped, own) = s.grid.split_at(s.spec.vmapped);
        let launched: Vec<_> = own.iter().chain(vmapped.iter().rev()).collect();
        for (at, axis) in launched.into_iter().enumerate().rev() {
            let ways = [merged, if at + 2 < rank { TRUE } else { t.lt(largest_yz, axis.size) }];
            merged = t.any(ways);
            let size = t.max(axis.size, ZERO);
            let factor = t.ite(merged, size, ONE);
            x = t.capped_mul(x, factor);
        }
        t.le(x, largest_x)
    })
}
