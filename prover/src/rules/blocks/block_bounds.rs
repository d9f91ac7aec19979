use crate::logic::{ONE, Term, Terms, ZERO};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_operand};
use crate::spec::{Block, RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::BlockBounds,
    finds: "An index map that returns a block outside its array. A partial last block is fine: the block only \
        has to start inside.",
    why: "The pipeline copies from or to memory that is not the array's. A TPU halts or corrupts another \
        buffer, and `interpret=True` hides the fault by clamping the index.",
    help: "an index map returns block numbers, not element offsets; check it and the grid's size",
    bad: r#"
grid = [3]

[[inputs]]
name = "x"
shape = [24, 128]
block_shape = [8, 128]
index_map = "lambda i: (i * 8, 0)"
"#,
    good: r#"
grid = [3]

[[inputs]]
name = "x"
shape = [20, 128]
block_shape = [8, 128]
index_map = "lambda i: (i, 0)"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_operand(spec, subject, |_| true)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let operand = s.operand(subject);
    s.everywhere(subject, |s| {
        let mut inside = Vec::new();
        for dim in &operand.dims {
            let (index, extent) = (s.term(dim.index), s.term(dim.extent));
            let count = match dim.block {
                Block::Whole => ONE,
                Block::Blocked(_) | Block::Squeezed => s.units(dim),
                Block::Element { low, high, .. } => {
                    let padded = [(s.term(low), 1), (extent, 1), (s.term(high), 1)];
                    s.terms.combine(0, padded)
                }
                Block::Bounded { bound, length } => {
                    let (bound, length) = (s.term(bound), s.term(length));
                    inside.push(slice_fits(&mut s.terms, index, length, bound, extent));
                    continue;
                }
            };
            inside.push(s.terms.below(index, count));
        }
        s.terms.all(inside)
    })
}

fn slice_fits(t: &mut Terms, start: Term, length: Term, bound: Term, extent: Term) -> Term {
    let end = t.add(start, length);
    let fits = [t.le(ZERO, length), t.le(length, bound), t.le(ZERO, start), t.le(end, extent)];
    let cases = [t.eq(length, ZERO), t.all(fits)];
    t.any(cases)
}
