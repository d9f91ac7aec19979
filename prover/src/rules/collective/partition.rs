use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_copy};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::Partition,
    finds: "A partitioned copy whose slice does not split evenly among the blocks. The axis counts from after \
        integer indices are dropped.",
    why: "Each block loads an equal share, so an odd extent leaves a row that nobody loads. JAX refuses it, \
        except in a Warpgroup prefetch.",
    help: "pad the slice to an even length on the partitioned axis",
    bad: r#"
target = "mosaic_gpu"
cluster = [2]
cluster_names = ["pair"]

[[copies]]
name = "lhs"
shape = [4, 128, 64]
index = "[0, 0:5, :]"
collective_axes = ["pair"]
partitioned_axis = 0
"#,
    good: r#"
target = "mosaic_gpu"
cluster = [2]
cluster_names = ["pair"]

[[copies]]
name = "lhs"
shape = [4, 128, 64]
index = "[0, 0:6, :]"
collective_axes = ["pair"]
partitioned_axis = 0
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_copy(spec, subject, |site, transfer| transfer.valid_axis(site).is_some())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let (site, transfer) = s.spec.copy(subject);
    let axis = transfer.valid_axis(site).expect("the rule applies");
    s.about_slice(subject, |s, view| {
        // Block r takes r * share..(r + 1) * share. These abut, so they make up the slice if the last ends with it.
        let blocks = s.collective_size(transfer);
        s.terms.divides(blocks, view.shape[axis])
    })
}
