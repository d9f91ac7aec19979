//! Bitwise operators. With a constant or a flag they are plain arithmetic.

use super::{BitOp, Node, Range, Term, Terms, ZERO};

impl Terms {
    pub fn bit(&mut self, op: BitOp, a: Term, b: Term) -> Term {
        let (x, y) = (self.range(a), self.range(b));
        if x.within(Range::BOOLEAN) && y.within(Range::BOOLEAN) {
            let both = [self.ne(a, ZERO), self.ne(b, ZERO)];
            let (all, any) = (self.all(both), self.any(both));
            let one = [any, self.not(all)];
            let result = match op {
                BitOp::And => all,
                BitOp::Or => any,
                BitOp::Xor => self.all(one),
            };
            return self.flag(result);
        }
        // Fields that are packed into one word have no bit in common.
        let is_above = |high: Term, low: Range| low.low >= 0 && self.trailing_zeros(high, 4) >= low.magnitude_bits();
        if is_above(a, y) || is_above(b, x) {
            return if op == BitOp::And { ZERO } else { self.add(a, b) };
        }
        let common = match (x.single(), y.single()) {
            _ if a == b => a,
            // An xor stays whole, so that it can be seen to be invertible.
            (Some(_), None) | (None, Some(_)) if op == BitOp::Xor && a != ZERO && b != ZERO => {
                return self.integer(Node::Bit(op, a, b), bit_range(op, x, y));
            }
            (Some(mask), _) => self.masked(b, mask),
            (_, Some(mask)) => self.masked(a, mask),
            _ => return self.integer(Node::Bit(op, a, b), bit_range(op, x, y)),
        };
        let result = self.via_and(op, a, b, common);
        // The sum forgets that its parts are related, so its range is pulled back in.
        let Range { low, high } = bit_range(op, x, y);
        let (low, high) = (self.int(low), self.int(high));
        self.clamp(result, low, high)
    }

    /// `op(a, b)` as arithmetic, one bit of the narrower operand at a time.
    pub fn bit_by_bit(&mut self, op: BitOp, a: Term, b: Term) -> Term {
        if let Some((other, mask)) =
            [(a, b), (b, a)].into_iter().find_map(|(other, mask)| Some((other, self.constant(mask)?)))
        {
            let common = self.masked(other, mask);
            return self.via_and(op, a, b, common);
        }
        let (wide, narrow) =
            if self.range(a).magnitude_bits() >= self.range(b).magnitude_bits() { (a, b) } else { (b, a) };
        let bits = self.range(narrow).magnitude_bits();
        let mut parts = Vec::new();
        for at in 0..bits {
            let both = [wide, narrow].map(|operand| {
                let bit = self.masked(operand, 1 << at);
                self.ne(bit, ZERO)
            });
            let both = self.all(both);
            parts.push((self.flag(both), 1 << at));
        }
        let (negative, high) = (self.lt(narrow, ZERO), self.masked(wide, -1 << bits));
        parts.push((self.ite(negative, high, ZERO), 1));
        let common = self.combine(0, parts);
        self.via_and(op, a, b, common)
    }

    /// How many of its lowest bits are seen to be 0, within `depth` operations.
    fn trailing_zeros(&self, term: Term, depth: u32) -> u32 {
        let of = |operand| depth.checked_sub(1).map_or(0, |depth| self.trailing_zeros(operand, depth));
        match *self.node(term) {
            Node::Sum(constant, ref parts) => {
                let each = parts.iter().map(|&(part, scale)| scale.trailing_zeros() + of(part));
                each.fold(constant.trailing_zeros(), u32::min)
            }
            Node::Ite(_, a, b) | Node::Min(a, b) | Node::Max(a, b) | Node::Mod(a, b) => of(a).min(of(b)),
            _ => 0,
        }
    }

    fn via_and(&mut self, op: BitOp, a: Term, b: Term, common: Term) -> Term {
        match op {
            BitOp::And => common,
            BitOp::Or => self.combine(0, [(a, 1), (b, 1), (common, -1)]),
            BitOp::Xor => self.combine(0, [(a, 1), (b, 1), (common, -2)]),
        }
    }

    /// `a & mask`, a run of ones at a time.
    fn masked(&mut self, a: Term, mut mask: i128) -> Term {
        let mut runs = Vec::new();
        while mask != 0 {
            let start = mask.trailing_zeros();
            let (length, unit) = ((mask >> start).trailing_ones(), self.int(1 << start));
            let shifted = self.div(a, unit);
            if length == 128 {
                runs.push((shifted, 1 << start));
                break;
            }
            let modulus = self.int(1 << length);
            runs.push((self.modulo(shifted, modulus), 1 << start));
            mask &= -1 << (start + length);
        }
        self.combine(0, runs)
    }
}

fn bit_range(op: BitOp, x: Range, y: Range) -> Range {
    let (wide, narrow) = if x.magnitude_bits() >= y.magnitude_bits() { (x, y) } else { (y, x) };
    let low_bits = (1 << narrow.magnitude_bits()) - 1;
    match op {
        BitOp::And if x.low >= 0 || y.low >= 0 => {
            Range::new(0, [x, y].iter().filter(|r| r.low >= 0).map(|r| r.high).min().unwrap_or(0))
        }
        // A non-negative narrow operand leaves the wide one's high bits alone.
        BitOp::Or | BitOp::Xor if narrow.low >= 0 => Range::new(wide.low & !low_bits, wide.high | low_bits),
        _ => Range::new(-1 << wide.magnitude_bits(), (1 << wide.magnitude_bits()) - 1),
    }
}
