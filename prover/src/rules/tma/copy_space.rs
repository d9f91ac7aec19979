use crate::logic::{FALSE, TRUE};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_copy};
use crate::spec::{Direction, RuleId, Space, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::CopySpace,
    finds: "A load that does not go from GMEM to SMEM, or a store that does not go from SMEM to GMEM.",
    why: "TMA moves data only between those two, and JAX refuses while tracing.",
    help: "check the order of the source and the destination",
    bad: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [64, 32]
index = "[...]"
spaces = ["smem", "gmem"]
"#,
    good: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [64, 32]
index = "[...]"
spaces = ["gmem", "smem"]
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_copy(spec, subject, |_, transfer| transfer.spaces.is_some())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let (_, transfer) = s.spec.copy(subject);
    let right = matches!(
        (transfer.direction, transfer.spaces),
        (Direction::Store, Some(([Space::Smem, Space::Gmem], _)))
            | (Direction::Load | Direction::Prefetch, Some(([Space::Gmem, Space::Smem], _)))
    );
    s.once(subject, |_| if right { TRUE } else { FALSE })
}
