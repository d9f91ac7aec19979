use crate::logic::FALSE;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_output};
use crate::spec::{RuleId, Spec, Subject, Waiver};

pub static RULE: Rule = Rule {
    id: RuleId::ParallelRace,
    finds: "Two steps that differ on a parallel axis and write overlapping output windows. On a GPU every axis \
        is parallel, and \
        the stores that a spec lists with `writes` are compared element by element.",
    why: "Parallel steps can run on different cores at once, so the result depends on which stores last. One \
        core gives the right answer, which hides the fault until the kernel moves to a chip with two.",
    help: "give each step of a parallel axis a part of its own; an offset is the block's number times its size",
    bad: r#"
grid = [2, 4]
dimension_semantics = ["parallel", "parallel"]

[[outputs]]
name = "out"
shape = [16, 128]
block_shape = [8, 128]
index_map = "lambda i, k: (i, 0)"
"#,
    good: r#"
grid = [2, 4]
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
    if let Subject::Site(n) = subject {
        // One check covers all the stores to an array.
        return Applies::when(spec.writers(subject, RuleId::ParallelRace).first() == Some(&n));
    }
    let mut arrays = spec.sites.iter().filter_map(|site| site.store.as_ref()).map(|store| &store.array);
    match when_output(spec, subject, |_| spec.grid.iter().any(|axis| axis.parallel)) {
        Applies::Yes if !spec.operand(subject).stores_checked => Applies::Yes,
        Applies::Yes if !arrays.any(|array| *array == spec.label(subject).name) => {
            Applies::Waived(Waiver::NoListedStore)
        }
        _ => Applies::No,
    }
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    if matches!(subject, Subject::Site(_)) {
        return s.stores(&s.spec.writers(subject, RuleId::ParallelRace));
    }
    let key = s.grid.iter().zip(&s.spec.grid).filter(|(_, axis)| axis.parallel).map(|(axis, _)| axis.var).collect();
    Obligation::Apart { tolerant: FALSE, window: s.window(s.operand(subject)), domain: s.steps(), key }
}
