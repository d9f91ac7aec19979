//! Follows each bit of a term, for tile orders that permute bits: Morton, bit-reversed, Gray and the like.
//!
//! A bit is *followed* if it is the xor of some bits of the *inputs*, perhaps negated. An input is a term that is never
//! negative and is not built from bits, such as a grid axis. Masks, shifts and xors of followed bits are followed. So are
//! `and`, `or` and a carry, wherever two of their operands are equal, opposite or constant. Any other bit is unknown.
//!
//! That gives two arguments:
//!
//! - The bits that are constant bound the value, which decides comparisons.
//! - If terms are equal at two points, so is any xor of their followed bits. If elimination finds every bit of an input
//!   among those xors, the input is equal at both points too.

use rustc_hash::FxHashMap;

use crate::logic::{BitOp, Node, Range, Term, Terms};

/// A term with a larger value is not followed.
const WIDTH: usize = 48;
/// Fewer divisions and remainders than this are left to the other shortcuts.
const FEWEST_CUTS: usize = 6;

/// The input bits that it is the xor of. The lowest place stands for the constant 1.
type Bit = Option<u128>;
/// Two's complement, the lowest bit first.
type Word = [Bit; WIDTH];

const OFF: Bit = Some(0);
const ON: Bit = Some(1);
const UNKNOWN: Word = [None; WIDTH];

pub struct Bits {
    /// A formula has its truth in its lowest bit.
    words: FxHashMap<Term, Word>,
    inputs: Vec<Term>,
    places: u32,
}

impl Bits {
    /// `None` if the terms do too little with bits for this to pay.
    pub fn of(t: &Terms, roots: &[Term]) -> Option<Self> {
        let cone = t.cone(roots.iter().copied());
        let weight = |&term: &Term| match *t.node(term) {
            Node::Bit(..) => FEWEST_CUTS,
            Node::Div(_, by) | Node::Mod(_, by) => exponent(t, by).is_some().into(),
            _ => 0,
        };
        (cone.iter().map(weight).sum::<usize>() >= FEWEST_CUTS).then_some(())?;
        let mut bits = Bits { words: FxHashMap::default(), inputs: vec![], places: 1 };
        for term in cone {
            let word = bits.follow(t, term);
            bits.words.insert(term, word);
        }
        Some(bits)
    }

    pub fn proves(&self, formula: Term) -> bool {
        self.words[&formula][0] == ON
    }

    /// The inputs that are equal at two points if these roots are, and the inputs for which `is_fixed`.
    pub fn settled_by(&self, roots: &[Term], is_fixed: impl Fn(Term) -> bool) -> Vec<Term> {
        // Each row has a highest place that no row after it has.
        let mut rows: Vec<u128> = vec![1];
        let reduced = |rows: &[u128], bit: u128| rows.iter().fold(bit, |bit, &row| bit.min(bit ^ row));
        let equal = roots.iter().chain(self.inputs.iter().filter(|&&input| is_fixed(input)));
        for bit in equal.flat_map(|term| self.words[term]).flatten() {
            let rest = reduced(&rows, bit);
            rows.extend((rest != 0).then_some(rest));
        }
        let is_found =
            |input: &Term| self.words[input].iter().all(|bit| bit.is_some_and(|bit| reduced(&rows, bit) == 0));
        self.inputs.iter().copied().filter(is_found).collect()
    }

    fn follow(&mut self, t: &Terms, term: Term) -> Word {
        let of = |operand: Term| &self.words[&operand];
        let truth = |bit: Bit| std::array::from_fn(|at| if at == 0 { bit } else { OFF });
        match *t.node(term) {
            _ if t.range(term).magnitude_bits() as usize >= WIDTH => UNKNOWN,
            Node::Sum(offset, ref parts) => {
                // What is taken away is mostly among the bits that are there, so the constant comes last.
                let (added, taken): (Vec<_>, Vec<_>) = parts.iter().copied().partition(|part| part.1 > 0);
                add(&self.sum(added.into_iter().chain(taken)), &constant(offset), OFF)
            }
            Node::Div(a, by) if exponent(t, by).is_some() && (t.range(a).magnitude_bits() as usize) < WIDTH => {
                let by = exponent(t, by).unwrap_or(0);
                std::array::from_fn(|at| of(a)[(at + by).min(WIDTH - 1)])
            }
            Node::Mod(a, by) if exponent(t, by).is_some() => {
                std::array::from_fn(|at| if Some(at) < exponent(t, by) { of(a)[at] } else { OFF })
            }
            Node::Bit(op, a, b) => std::array::from_fn(|at| match op {
                BitOp::And => majority(of(a)[at], of(b)[at], OFF),
                BitOp::Or => majority(of(a)[at], of(b)[at], ON),
                BitOp::Xor => xor(of(a)[at], of(b)[at]),
            }),
            Node::Min(a, b) | Node::Max(a, b) if self.ordered(t, a, b).is_some() => {
                let larger = usize::from(matches!(t.node(term), Node::Max(..)));
                self.ordered(t, a, b).map_or(UNKNOWN, |both| *of(both[larger]))
            }
            Node::Ite(test, yes, no) if of(test)[0].is_some() => match of(test)[0] {
                ON => *of(yes),
                OFF => *of(no),
                test => std::array::from_fn(|at| xor(of(no)[at], majority(test, xor(of(yes)[at], of(no)[at]), OFF))),
            },
            Node::AtMostZero(a) => truth(match self.range(t, a) {
                range if range.high <= 0 => ON,
                range if range.low > 0 => OFF,
                _ => None,
            }),
            Node::IsZero(a) if (t.range(a).magnitude_bits() as usize) < WIDTH => {
                truth(xor(of(a).iter().fold(OFF, |any, &bit| majority(any, bit, ON)), ON))
            }
            Node::IsZero(_) => truth(None),
            Node::Not(a) => truth(xor(of(a)[0], ON)),
            Node::And(ref all) => truth(all.iter().fold(ON, |all, &part| majority(all, of(part)[0], OFF))),
            _ => self.input(t, term),
        }
    }

    fn input(&mut self, t: &Terms, term: Term) -> Word {
        let (first, count) = (self.places, t.range(term).magnitude_bits());
        if t.range(term).low < 0 || first + count > u128::BITS {
            return UNKNOWN;
        }
        self.places += count;
        self.inputs.push(term);
        std::array::from_fn(|at| if (at as u32) < count { Some(1 << (first + at as u32)) } else { OFF })
    }

    fn sum(&self, parts: impl Iterator<Item = (Term, i128)>) -> Word {
        let mut total = constant(0);
        for (part, scale) in parts {
            for by in (0..WIDTH).filter(|&by| scale.unsigned_abs() >> by & 1 == 1) {
                let (word, negated) = (&self.words[&part], if scale < 0 { ON } else { OFF });
                let shifted = std::array::from_fn(|at| xor(at.checked_sub(by).map_or(OFF, |at| word[at]), negated));
                total = add(&total, &shifted, negated);
            }
        }
        total
    }

    /// A sum is bounded without its constant, whose carries would hide its bits.
    fn range(&self, t: &Terms, term: Term) -> Range {
        let (linear, own) = (t.linear(term), t.range(term));
        let sign = linear.parts.first().map_or(1, |part| part.1.signum());
        let rest = Range::new(own.low - linear.constant, own.high - linear.constant);
        let word = self.sum(linear.parts.iter().map(|&(part, scale)| (part, sign * scale)));
        if rest.magnitude_bits() as usize >= WIDTH - 1 || word[WIDTH - 1] != OFF {
            return own;
        }
        let value = |is_set: fn(Bit) -> bool| (0..WIDTH).filter(|&at| is_set(word[at])).map(|at| 1 << at).sum();
        let bits = Range::new(value(|bit| bit == ON), value(|bit| bit != OFF));
        let Range { low, high } = bits.corners(Range::point(sign), |value, sign| linear.constant + sign * value);
        Range::new(low.max(own.low), high.min(own.high))
    }

    fn ordered(&self, t: &Terms, a: Term, b: Term) -> Option<[Term; 2]> {
        let (x, y) = (self.range(t, a), self.range(t, b));
        if x.high <= y.low { Some([a, b]) } else { (y.high <= x.low).then_some([b, a]) }
    }
}

/// `k`, if the term is the constant `2**k`.
fn exponent(t: &Terms, term: Term) -> Option<usize> {
    t.constant(term).filter(|&value| value > 0 && value.count_ones() == 1).map(|value| value.trailing_zeros() as usize)
}

fn constant(value: i128) -> Word {
    std::array::from_fn(|at| if value >> at & 1 == 1 { ON } else { OFF })
}

fn xor(a: Bit, b: Bit) -> Bit {
    Some(a? ^ b?)
}

/// The value that two of the three have.
fn majority(a: Bit, b: Bit, c: Bit) -> Bit {
    [(a, b, c), (a, c, b), (b, c, a)].into_iter().find_map(|(one, other, third)| match xor(one, other) {
        OFF => one,
        ON => third,
        _ => None,
    })
}

fn add(a: &Word, b: &Word, mut carry: Bit) -> Word {
    std::array::from_fn(|at| {
        let bit = xor(xor(a[at], b[at]), carry);
        carry = majority(a[at], b[at], carry);
        bit
    })
}
