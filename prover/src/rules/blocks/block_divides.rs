use crate::logic::Term;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_operand};
use crate::spec::{Block, RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::BlockDivides,
    finds: "A block size that does not divide its array dimension. It is checked under `--strict`.",
    why: "The last block is padded with garbage. That is legal, but a kernel that reduces over the block \
        without a mask folds the garbage into its result.",
    help: "pad the array, or choose a block size that divides it",
    bad: r#"
grid = [3]

[[inputs]]
name = "x"
shape = [20, 128]
block_shape = [8, 128]
index_map = "lambda i: (i, 0)"
"#,
    good: r#"
grid = [3]

[[inputs]]
name = "x"
shape = [24, 128]
block_shape = [8, 128]
index_map = "lambda i: (i, 0)"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    match when_operand(spec, subject, |_| true) {
        Applies::Yes => Applies::IfStrict,
        applies => applies,
    }
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let blocked = s.operand(subject).dims.iter().filter(|dim| matches!(dim.block, Block::Blocked(_)));
    s.once(subject, |s| {
        let even = blocked.map(|dim| {
            let (size, extent) = (s.block_size(dim), s.term(dim.extent));
            s.terms.divides(size, extent)
        });
        let even: Vec<Term> = even.collect();
        s.terms.all(even)
    })
}
