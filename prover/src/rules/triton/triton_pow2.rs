use crate::logic::{Term, ZERO};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_site};
use crate::spec::{RuleId, Spec, Subject, Target};

pub static RULE: Rule = Rule {
    id: RuleId::TritonPow2,
    finds: "A Triton load, store or value whose number of elements is not a power of two. The block itself may \
        have any size.",
    why: "Triton has no other tensors, and lowering refuses.",
    help: "round the slice up to a power of two, and mask the excess",
    bad: r#"
target = "triton"

[[accesses]]
name = "x"
shape = [24, 128]
index = "[:6]"
"#,
    good: r#"
target = "triton"

[[accesses]]
name = "x"
shape = [24, 128]
index = "[:8]"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_site(spec, subject, |_| spec.target == Target::Triton)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.about_slice(subject, |s, view| {
        let t = &mut s.terms;
        // A product is a power of two exactly when each factor is one.
        let powers = view.shape.iter().map(|&size| {
            let candidates: Vec<Term> =
                (0..t.range(size).magnitude_bits()).map(|exponent| t.int(1 << exponent)).collect();
            let equal: Vec<Term> = candidates.into_iter().map(|power| t.eq(size, power)).collect();
            t.any(equal)
        });
        let powers: Vec<Term> = powers.collect();
        let mut ways: Vec<Term> = view.shape.iter().map(|&size| t.eq(size, ZERO)).collect();
        ways.push(t.all(powers));
        t.any(ways)
    })
}
