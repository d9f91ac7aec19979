use super::is_lowered;
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_operand};
use crate::spec::{RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TpuRank1,
    finds: "A TPU block of rank 1 that is not the whole array, a multiple of 1024, or a power of two that fills \
        a row of 128 32-bit lanes.",
    why: "Lowering refuses it.",
    help: "use a multiple of 1024, or give the array a second axis",
    bad: r#"
grid = [4]

[[outputs]]
name = "out"
shape = [1536]
block_shape = [384]
index_map = "lambda i: (i,)"
"#,
    good: r#"
grid = [3]

[[outputs]]
name = "out"
shape = [1536]
block_shape = [512]
index_map = "lambda i: (i,)"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_operand(spec, subject, |operand| is_lowered(spec) && operand.dims.len() == 1)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let operand = s.operand(subject);
    let bits = if operand.dtype.name == "bool" { 32 } else { operand.dtype.bits };
    s.once(subject, |s| {
        let (size, tile) = (s.block_size(&operand.dims[0]), s.terms.int(1024));
        let mut ways =
            vec![s.is_exempt_from_tiling(operand), s.spans_whole(&operand.dims[0]), s.terms.divides(tile, size)];
        // Larger powers of two are multiples of 1024.
        for power in (0..10).map(|exponent| 1 << exponent).filter(|&power| power >= 128 * (32 / bits)) {
            let power = s.terms.int(power);
            ways.push(s.terms.eq(size, power));
        }
        s.terms.any(ways)
    })
}
