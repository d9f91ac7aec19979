//! Recovers the grid axes from an index map's results, one invertible step at a time.
//!
//! Take any two points at which the results are equal, and call a term *settled* if it must then be equal at
//! both too. The results are settled, and so is anything computed from settled terms. Going inwards:
//!
//! - a sum splits where its small parts span less than the common unit of its large ones (mixed radix);
//! - a product with a settled non-zero factor, or an xor with a settled operand, settles the other operand;
//! - `x // d` and `x % d` together settle `x`;
//! - `x % d` alone settles `x` if `x` cannot differ by a multiple of `d`;
//! - a choice on a settled test settles whatever both of its arms would;
//! - the bits of the results may give those of an axis, as `bits` explains.
//!
//! If the axes that tell two steps apart end up settled, no two such steps share a block.

use num_integer::Integer;
use rustc_hash::FxHashSet;

use super::bits::Bits;
use super::inequalities::Context;
use crate::deep;
use crate::logic::{BitOp, Node, Term, Terms, ZERO};
use crate::prove::{Domain, Segment};

/// Both arms of a choice are explored, so nesting is limited.
const DEEPEST_CHOICE: u32 = 4;
const MOST_TERMS: usize = 256;

#[derive(Clone)]
pub struct Settled {
    /// The variables that may differ between the two points.
    moving: Vec<Term>,
    terms: FxHashSet<Term>,
    /// Settled terms that might still give more.
    open: Vec<Term>,
}

pub fn keeps_apart(context: &mut Context, domain: &Domain, window: &[Segment], key: &[Term]) -> bool {
    let nothing = Settled::from(context, domain, &[]);
    // Windows that start a whole length apart, or not at all, overlap only if they start together.
    let aligned = |segment: &&Segment| {
        let unit = nothing.varying(context.t, segment.start).iter().fold(0, |unit: i128, part| unit.gcd(&part.1));
        context.t.range(segment.length).high <= unit
    };
    let starts: Vec<Term> = window.iter().filter(aligned).map(|segment| segment.start).collect();
    let settled = Settled::from(context, domain, &starts);
    key.iter().all(|&term| settled.contains(context.t, term))
}

impl Settled {
    pub fn from(context: &mut Context, domain: &Domain, equal: &[Term]) -> Self {
        let mut settled = Settled { moving: domain.vars(), terms: FxHashSet::default(), open: vec![] };
        if let Some(bits) = Bits::of(context.t, equal) {
            let found = bits.settled_by(equal, |input| settled.contains(context.t, input));
            settled.close(context, &found, DEEPEST_CHOICE);
        }
        settled.close(context, equal, DEEPEST_CHOICE);
        settled
    }

    /// Only `fixed` is known to be equal.
    pub fn only(domain: &Domain, fixed: &[Term]) -> Self {
        Settled { moving: domain.vars(), terms: fixed.iter().copied().collect(), open: vec![] }
    }

    pub fn contains(&self, t: &Terms, term: Term) -> bool {
        let (mut pending, mut seen) = (vec![term], FxHashSet::default());
        while let Some(term) = pending.pop() {
            match t.node(term) {
                _ if self.terms.contains(&term) => {}
                Node::Var(_) if self.moving.contains(&term) => return false,
                Node::Var(_) => {}
                node => node.each_operand(|operand| pending.extend(seen.insert(operand).then_some(operand))),
            }
        }
        true
    }

    /// The parts of a sum that are not settled, the smallest scale first.
    pub fn varying(&self, t: &Terms, sum: Term) -> Vec<(Term, i128)> {
        let mut parts = t.linear(sum).parts;
        parts.retain(|part| !self.contains(t, part.0));
        parts.sort_by_key(|part| part.1.abs());
        parts
    }

    fn close(&mut self, context: &mut Context, equal: &[Term], choices: u32) {
        let mut found = equal.to_vec();
        loop {
            found.retain(|&term| !self.contains(context.t, term));
            if found.is_empty() || self.terms.len() > MOST_TERMS {
                return;
            }
            self.open.extend(found.drain(..).filter(|&term| self.terms.insert(term)));
            for term in self.open.clone() {
                let inner = deep(|| self.inwards(context, term, choices));
                if !inner.is_empty() {
                    self.open.retain(|&other| other != term);
                }
                found.extend(inner);
            }
        }
    }

    /// What the settled `term` settles in turn.
    fn inwards(&self, context: &mut Context, term: Term, choices: u32) -> Vec<Term> {
        let has = |context: &Context, term| self.contains(context.t, term);
        match *context.t.node(term) {
            Node::Sum(..) => self.split_sum(context, term),
            Node::Bit(BitOp::Xor, a, b) if has(context, a) || has(context, b) => vec![a, b],
            Node::Mul(a, b) => {
                let non_zero = |&factor: &Term| {
                    let claim = context.t.ne(factor, ZERO);
                    has(context, factor) && context.proves(claim)
                };
                if [a, b].iter().any(non_zero) { vec![a, b] } else { vec![] }
            }
            Node::Mod(value, divisor) if has(context, divisor) => self.undo_remainder(context, value, divisor),
            Node::Div(value, divisor) if has(context, divisor) => {
                let remainder = context.t.modulo(value, divisor);
                if has(context, remainder) { vec![value] } else { vec![] }
            }
            Node::Ite(test, yes, no) if has(context, test) && choices > 0 => {
                let [first, second] = [yes, no].map(|arm| {
                    let mut case = self.clone();
                    case.open.retain(|&other| other != term);
                    case.close(context, &[arm], choices - 1);
                    case
                });
                let common =
                    first.terms.iter().copied().filter(|&term| !has(context, term) && second.contains(context.t, term));
                itertools::sorted(common).collect()
            }
            _ => vec![],
        }
    }

    fn split_sum(&self, context: &mut Context, sum: Term) -> Vec<Term> {
        let parts = self.varying(context.t, sum);
        if let [(only, _)] = parts[..] {
            return vec![only];
        }
        for cut in 1..parts.len() {
            let (small, large) = parts.split_at(cut);
            let (low, unit) =
                (context.t.combine(0, small.to_vec()), large.iter().fold(0, |unit: i128, part| unit.gcd(&part.1)));
            // A guard may keep a digit below its base, as that of a thread which computes does.
            let base = context.t.int(unit);
            if context.t.range(low).count() <= unit || context.is_below(low, base) {
                return vec![low, context.t.combine(0, large.to_vec())];
            }
        }
        // The same, where the unit is not a constant: `digit * unit + rest` with `0 <= rest < unit`.
        for (at, &(part, scale)) in parts.iter().enumerate() {
            let Node::Mul(a, b) = *context.t.node(part) else { continue };
            let Some(unit) = [a, b].into_iter().find(|&factor| self.contains(context.t, factor)) else { continue };
            let rest = context.t.combine(0, [&parts[..at], &parts[at + 1..]].concat());
            let (unit, mirrored) = (context.t.scale(unit, scale.abs()), context.t.scale(rest, -1));
            if context.is_below(rest, unit) || context.is_below(mirrored, unit) {
                return vec![rest, if self.contains(context.t, a) { b } else { a }];
            }
        }
        vec![]
    }

    fn undo_remainder(&self, context: &mut Context, value: Term, divisor: Term) -> Vec<Term> {
        let quotient = context.t.div(value, divisor);
        if self.contains(context.t, quotient) {
            return vec![value];
        }
        // `scale * core` repeats modulo the divisor only when `core` moves by a whole period.
        let parts = self.varying(context.t, value);
        let scale = parts.iter().fold(0, |scale: i128, part| scale.gcd(&part.1)).max(1);
        let core = context.t.combine(0, parts.iter().map(|&(part, own)| (part, own / scale)));
        let mirrored = context.t.scale(core, -1);
        let short = match context.t.constant(divisor) {
            Some(modulus) => {
                let period = modulus / modulus.gcd(&scale);
                let limit = context.t.int(period);
                context.t.range(core).count() <= period || context.is_below(core, limit)
            }
            None => scale == 1 && (context.is_below(core, divisor) || context.is_below(mirrored, divisor)),
        };
        if short { vec![core] } else { vec![] }
    }
}
