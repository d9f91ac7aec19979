use crate::logic::FALSE;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_copy};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TpuDma,
    finds: "A TPU DMA with a stride, or whose two ends differ in shape or type. A size that is dynamic at one end \
        must be dynamic at the other.",
    why: "Lowering refuses it.",
    help: "slice both ends to one shape, with no stride",
    bad: r#"
device = "any"

[[copies]]
name = "x"
shape = [32, 128]
index = "[0:16]"
other_end = { shape = [8, 128] }
"#,
    good: r#"
device = "any"

[[copies]]
name = "x"
shape = [32, 128]
index = "[0:8]"
other_end = { shape = [8, 128] }
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_copy(spec, subject, |site, _| site.fit.placed.is_some() && !site.gathers())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let site = s.site(subject);
    s.about_slice(subject, |s, view| {
        let mut claims = vec![s.has_unit_steps(site)];
        if let Some((dtype, sizes, _)) = site.fit.placed.as_ref().and_then(|placed| placed.other.as_ref()) {
            let own = view.shape.clone();
            claims.extend((!dtype.is_alike_on_a_tpu(site.dtype) || sizes.len() != own.len()).then_some(FALSE));
            for (size, own) in sizes.iter().zip(own).filter_map(|(size, own)| Some(((*size)?, own))) {
                let size = s.term(size);
                claims.push(s.terms.eq(size, own));
            }
        }
        s.terms.all(claims)
    })
}
