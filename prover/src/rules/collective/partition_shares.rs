use crate::logic::ZERO;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_copy};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::PartitionShares,
    finds: "A partitioned copy whose blocks name different slices, so that their shares are not disjoint parts \
        of one slice.",
    why: "Each block adds its own share's offset to the slice that it names. If the index already depends on \
        the block's place in the pair, the offset is applied twice and some rows are never loaded.",
    help: "give both blocks the whole slice: the copy adds each block's offset itself",
    bad: r#"
target = "mosaic_gpu"
cluster = [2]
cluster_names = ["pair"]

[[copies]]
name = "lhs"
shape = [512, 64]
index = "[ds(pair * 64, 128), :]"
collective_axes = ["pair"]
partitioned_axis = 0
"#,
    good: r#"
target = "mosaic_gpu"
cluster = [2]
cluster_names = ["pair"]

[[copies]]
name = "lhs"
shape = [512, 64]
index = "[ds(0, 128), :]"
collective_axes = ["pair"]
partitioned_axis = 0
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_copy(spec, subject, |_, transfer| transfer.partitioned_axis.is_some())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let (site, transfer) = s.spec.copy(subject);
    s.everywhere(subject, |s| {
        let view = s.view(site);
        let own = [view.origin(&mut s.terms), view.shape].concat();
        let mut first_block = transfer.collective.iter().map(|&axis| (s.cluster[axis].var, ZERO)).collect();
        let leaders = s.terms.substitute_all(&own, &mut first_block);
        s.terms.all_equal(&own, &leaders)
    })
}
