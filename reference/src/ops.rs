//! What each operator gives, as measured on JAX's CPU back end.
//!
//! Division by zero and wild shifts have the CPU's results here, so that the other rules can still be
//! judged. Rule `arithmetic` reports them.

use num_integer::Integer;

use gridproof_model::spec::graph::{Binary, Unary};

#[inline(always)]
pub fn int32(op: Binary, a: i32, b: i32) -> i32 {
    use Binary::*;
    let div = || if b == 0 { -1 } else { a.wrapping_div(b) };
    let rem = || if b == 0 { a } else { a.wrapping_rem(b) };
    let (ua, ub) = (a as u32, b as u32);
    match op {
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        TruncDiv => div(),
        TruncRem => rem(),
        FloorDiv => div() - i32::from(rem() != 0 && a.signum() != b.signum()),
        FloorMod if b == 0 => 0,
        FloorMod => rem() + if rem() != 0 && (rem() < 0) != (b < 0) { b } else { 0 },
        UnsignedDiv => ua.checked_div(ub).unwrap_or(u32::MAX) as i32,
        UnsignedRem => ua.checked_rem(ub).unwrap_or(ua) as i32,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a.checked_shl(ub).unwrap_or(0),
        Shr => a >> ub.min(31),
        LogicalShr => ua.checked_shr(ub).unwrap_or(0) as i32,
        Min => a.min(b),
        Max => a.max(b),
        Lt => (a < b).into(),
        Le => (a <= b).into(),
        Eq => (a == b).into(),
        Ne => (a != b).into(),
        MultipleOf => a,
    }
}

/// Python's integers. Where Python would raise, the result is the one above.
pub fn exact(op: Binary, a: i128, b: i128) -> i128 {
    use Binary::*;
    match op {
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        TruncDiv if b == 0 => -1,
        TruncRem if b == 0 => a,
        FloorDiv if b == 0 => -1 - i128::from(a != 0),
        FloorMod if b == 0 => 0,
        TruncDiv => a / b,
        TruncRem => a % b,
        FloorDiv => Integer::div_floor(&a, &b),
        FloorMod => a.mod_floor(&b),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl if b < 0 => 0,
        Shl => a << b,
        Shr => a >> if b < 0 { 127 } else { b.min(127) },
        Min => a.min(b),
        Max => a.max(b),
        Lt => (a < b).into(),
        Le => (a <= b).into(),
        Eq => (a == b).into(),
        Ne => (a != b).into(),
        UnsignedDiv | UnsignedRem | LogicalShr | MultipleOf => unreachable!("{op:?} is int32 only"),
    }
}

/// The exact result. An int32 caller keeps its low 32 bits.
#[inline]
pub fn unary(op: Unary, a: i128) -> i128 {
    match op {
        Unary::Neg => -a,
        Unary::Invert => !a,
        Unary::Abs => a.abs(),
        Unary::Cast { bits, signed: true } => a << (128 - bits) >> (128 - bits),
        Unary::Cast { bits, signed: false } => a & ((1 << bits) - 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Binary::*;

    #[test]
    fn int32_edges_match_jax_on_a_cpu() {
        const MIN: i32 = i32::MIN;
        for (op, a, b, expected) in [
            (FloorDiv, -7, 2, -4),
            (FloorDiv, 5, 0, -2),
            (FloorDiv, -5, 0, -2),
            (FloorDiv, 0, 0, -1),
            (FloorDiv, MIN, -1, MIN),
            (FloorMod, -7, 2, 1),
            (FloorMod, 7, -2, -1),
            (FloorMod, 7, 0, 0),
            (FloorMod, MIN, -1, 0),
            (TruncDiv, -7, 2, -3),
            (TruncDiv, 7, 0, -1),
            (TruncDiv, MIN, -1, MIN),
            (TruncRem, -7, 2, -1),
            (TruncRem, 7, 0, 7),
            (Shl, 1, 31, MIN),
            (Shl, 1, 32, 0),
            (Shl, 1, -1, 0),
            (Shr, -8, 40, -1),
            (Shr, 8, -1, 0),
            (LogicalShr, -1, 31, 1),
        ] {
            assert_eq!(int32(op, a, b), expected, "{op:?}({a}, {b})");
        }
    }
}
