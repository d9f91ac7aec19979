//! Each operator of the spec language as exact arithmetic. The caller wraps an int32 result.

use crate::logic::{BitOp, Term, Terms, ZERO};
use crate::spec::graph::{Arithmetic, Binary, Unary};

pub fn unary(t: &mut Terms, op: Unary, a: Term) -> Term {
    match op {
        Unary::Neg => t.scale(a, -1),
        Unary::Invert => t.combine(-1, [(a, -1)]),
        Unary::Abs => t.abs(a),
        Unary::Cast { bits, signed: true } => t.wrap(a, bits),
        Unary::Cast { bits, signed: false } => unsigned(t, a, bits),
    }
}

pub fn binary(t: &mut Terms, op: Binary, a: Term, b: Term, arithmetic: Arithmetic) -> Term {
    let test = match op {
        Binary::Lt => t.lt(a, b),
        Binary::Le => t.le(a, b),
        Binary::Eq => t.eq(a, b),
        Binary::Ne => t.ne(a, b),
        Binary::Add => return t.add(a, b),
        Binary::Sub => return t.sub(a, b),
        Binary::Mul => return t.mul(a, b),
        Binary::Min => return t.min(a, b),
        Binary::Max => return t.max(a, b),
        Binary::And => return t.bit(BitOp::And, a, b),
        Binary::Or => return t.bit(BitOp::Or, a, b),
        Binary::Xor => return t.bit(BitOp::Xor, a, b),
        Binary::MultipleOf => return a,
        Binary::Shl | Binary::Shr | Binary::LogicalShr => return shift(t, op, a, b, arithmetic),
        Binary::FloorDiv | Binary::FloorMod | Binary::TruncDiv | Binary::TruncRem => return divide(t, op, a, b),
        Binary::UnsignedDiv | Binary::UnsignedRem => {
            let (a, b) = (unsigned(t, a, 32), unsigned(t, b, 32));
            return divide(t, if op == Binary::UnsignedDiv { Binary::TruncDiv } else { Binary::TruncRem }, a, b);
        }
    };
    t.flag(test)
}

fn unsigned(t: &mut Terms, a: Term, bits: u32) -> Term {
    let modulus = t.int(1 << bits);
    t.modulo(a, modulus)
}

/// Builds only the arms that `test` can choose.
fn choose(
    t: &mut Terms,
    test: Term,
    yes: impl FnOnce(&mut Terms) -> Term,
    no: impl FnOnce(&mut Terms) -> Term,
) -> Term {
    match t.constant(test) {
        Some(0) => no(t),
        Some(_) => yes(t),
        None => {
            let (yes, no) = (yes(t), no(t));
            t.ite(test, yes, no)
        }
    }
}

fn divide(t: &mut Terms, op: Binary, a: Term, b: Term) -> Term {
    let remainder = matches!(op, Binary::FloorMod | Binary::TruncRem);
    let by_negative = |t: &mut Terms| {
        let (a, b) = (t.scale(a, -1), t.scale(b, -1));
        let result = by_positive(t, op, a, b);
        t.scale(result, if remainder { -1 } else { 1 })
    };
    // What a CPU gives. Rule `arithmetic` reports the division itself.
    let by_zero = |t: &mut Terms| match op {
        Binary::FloorMod => ZERO,
        Binary::TruncRem => a,
        Binary::TruncDiv => t.int(-1),
        _ => {
            let (nothing, minus_one, minus_two) = (t.eq(a, ZERO), t.int(-1), t.int(-2));
            t.ite(nothing, minus_one, minus_two)
        }
    };
    let (positive, negative) = (t.lt(ZERO, b), t.lt(b, ZERO));
    choose(
        t,
        positive,
        |t| by_positive(t, op, a, b),
        |t| {
            let zero = t.le(ZERO, b);
            if t.constant(negative) == Some(0) { by_zero(t) } else { choose(t, zero, by_zero, by_negative) }
        },
    )
}

fn by_positive(t: &mut Terms, op: Binary, a: Term, b: Term) -> Term {
    let floored =
        |t: &mut Terms, a| if matches!(op, Binary::FloorDiv | Binary::TruncDiv) { t.div(a, b) } else { t.modulo(a, b) };
    if matches!(op, Binary::FloorDiv | Binary::FloorMod) {
        return floored(t, a);
    }
    let non_negative = t.le(ZERO, a);
    let towards_zero = |t: &mut Terms| {
        let magnitude = t.scale(a, -1);
        let result = floored(t, magnitude);
        t.scale(result, -1)
    };
    choose(t, non_negative, |t| floored(t, a), towards_zero)
}

/// One case for each count that is possible, and one for a count out of range.
fn shift(t: &mut Terms, op: Binary, a: Term, count: Term, arithmetic: Arithmetic) -> Term {
    let (counts, widest) = (t.range(count), if arithmetic == Arithmetic::Int32 { 31 } else { 100 });
    let by = |t: &mut Terms, count: i128| {
        let power = t.int(1 << count);
        let a = if op == Binary::LogicalShr { unsigned(t, a, 32) } else { a };
        if op == Binary::Shl { t.mul(a, power) } else { t.div(a, power) }
    };
    let mut defined = counts.low.max(0)..=counts.high.min(widest);
    let all_defined = counts.low >= 0 && counts.high <= widest;
    let mut result = match op {
        _ if all_defined => by(t, defined.next().expect("a range is never empty")),
        Binary::Shr => by(t, widest),
        _ => ZERO,
    };
    for case in defined {
        let (shifted, case) = (by(t, case), t.int(case));
        let applies = t.eq(count, case);
        result = t.ite(applies, shifted, result);
    }
    result
}
