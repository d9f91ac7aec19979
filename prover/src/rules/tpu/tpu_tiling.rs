use super::is_lowered;
use crate::logic::{TRUE, Term};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_operand};
use crate::spec::{Behaviour, Block, MemorySpace, Operand, RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TpuTiling,
    finds: "A TPU block of rank 2 or more whose last two sizes are not multiples of 8 and 128, or the array's \
        own. A squeezed axis counts as size 1. From JAX 0.12.2, a VMEM block may also have 1, 2 or 4 rows if they fill a sublane. \
        In `emit_pipeline`: a block that is not whole tiles, unless it is plain and divides its array.",
    why: "Vector memory is laid out in (8, 128) tiles, and lowering refuses a block that cuts one.",
    help: "make the last two block sizes multiples of 8 and 128, or equal to the array's",
    bad: r#"
grid = [4]

[[outputs]]
name = "out"
shape = [48, 128]
block_shape = [12, 128]
index_map = "lambda i: (i, 0)"
"#,
    good: r#"
grid = [2]

[[outputs]]
name = "out"
shape = [16, 128]
block_shape = [8, 128]
index_map = "lambda i: (i, 0)"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_operand(spec, subject, |operand| (is_lowered(spec) && operand.dims.len() >= 2) || operand.placed.is_some())
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let operand = s.operand(subject);
    if s.spec.pipeline {
        return s.once(subject, |s| in_a_pipeline(s, operand));
    }
    let is_retiled = s.spec.jax.has(Behaviour::RetilesShortBlocks) && operand.memory_space == MemorySpace::Default;
    let bits = if operand.dtype.name == "bool" { 32 } else { operand.dtype.bits };
    let short: Vec<i128> = [1, 2, 4].into_iter().filter(|rows| is_retiled && rows * bits >= 32).collect();
    s.once(subject, |s| {
        let fits = operand.dims.iter().rev().zip([128, 8]).map(|(dim, tile)| {
            let (is_rows, size, tile) = (tile == 8, s.block_size(dim), s.terms.int(tile));
            let mut ways = vec![s.spans_whole(dim), s.terms.divides(tile, size)];
            for &rows in short.iter().filter(|_| is_rows) {
                let rows = s.terms.int(rows);
                ways.push(s.terms.eq(size, rows));
            }
            s.terms.any(ways)
        });
        let fits: Vec<Term> = fits.collect();
        let ways = [s.terms.all(fits), s.is_exempt_from_tiling(operand)];
        s.terms.any(ways)
    })
}

fn in_a_pipeline(s: &mut Symbolic, operand: &Operand) -> Term {
    let fits = operand.dims.iter().zip(&operand.tiling).map(|(dim, &tile)| {
        let (size, extent, tile) = (s.block_size(dim), s.term(dim.extent), s.terms.int(tile));
        let ways = [s.terms.divides(tile, size), s.terms.divides(size, extent)];
        match dim.block {
            Block::Whole | Block::Squeezed => TRUE,
            Block::Blocked(_) => s.terms.any(ways),
            Block::Element { .. } | Block::Bounded { .. } => ways[0],
        }
    });
    let fits: Vec<Term> = fits.collect();
    s.terms.all(fits)
}
