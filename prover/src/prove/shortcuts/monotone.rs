//! No return, for maps that are injective in their outer axes and monotone in the rest.
//!
//! Let steps `a < b < c` have the same block at `a` and `c`. If peeling settles the first few axes, then `a`
//! and `c` agree on them, and so does `b`, which lies between. If each result then only rises, or only falls,
//! along the row-major order of the remaining axes, it is the same at `b` too. So the block was never left.

use rustc_hash::FxHashMap;

use super::inequalities::Context;
use super::peel::Settled;
use crate::deep;
use crate::logic::{Node, TRUE, Term};
use crate::prove::Domain;

pub fn never_returns(context: &mut Context, domain: &Domain, block: &[Term]) -> bool {
    let settled = Settled::from(context, domain, block);
    let outer = domain.step.iter().take_while(|&&axis| settled.contains(context.t, axis)).count();
    let mut trend = Trend {
        fixed: Settled::only(domain, &domain.step[..outer]),
        inner: &domain.step[outer..],
        known: FxHashMap::default(),
    };
    block.iter().all(|&result| trend.of(context, result).is_some())
}

struct Trend<'a> {
    fixed: Settled,
    inner: &'a [Term],
    known: FxHashMap<Term, Option<i128>>,
}

/// 1 is rising, -1 falling and 0 constant. Opposite trends together have none.
fn together(a: i128, b: i128) -> Option<i128> {
    (a * b >= 0).then_some((a + b).signum())
}

impl Trend<'_> {
    fn of(&mut self, context: &mut Context, term: Term) -> Option<i128> {
        if let Some(&known) = self.known.get(&term) {
            return known;
        }
        let trend = deep(|| self.work_out(context, term));
        *self.known.entry(term).or_insert(trend)
    }

    fn work_out(&mut self, context: &mut Context, term: Term) -> Option<i128> {
        let constant = |trend: &mut Self, context: &mut Context, term| trend.of(context, term) == Some(0);
        match context.t.node(term).clone() {
            Node::Var(_) | Node::Sum(..) => self.of_sum(context, term),
            Node::Min(a, b) | Node::Max(a, b) => together(self.of(context, a)?, self.of(context, b)?),
            Node::Div(value, divisor) if constant(self, context, divisor) => self.of(context, value),
            Node::Ite(test, yes, no) if self.fixed.contains(context.t, test) => {
                together(self.of(context, yes)?, self.of(context, no)?)
            }
            _ if self.fixed.contains(context.t, term) => Some(0),
            Node::Read(table, indices, _) if context.facts.tables[table.0].occupied == TRUE => {
                let mut slopes = context
                    .facts
                    .slopes
                    .iter()
                    .filter(|slope| slope.stretch.table == table && slope.sign * slope.rise >= 0);
                let slope = slopes.find(|slope| {
                    let inside =
                        [context.t.le(slope.stretch.start, indices[0]), context.t.lt(indices[0], slope.stretch.stop)];
                    inside.into_iter().all(|claim| context.proves(claim))
                })?;
                Some(slope.sign * self.of(context, indices[0])?)
            }
            _ => None,
        }
    }

    /// The axes themselves must be weighted so that each outweighs a whole sweep of those inside it.
    fn of_sum(&mut self, context: &mut Context, sum: Term) -> Option<i128> {
        let parts = context.t.linear(sum).parts;
        let (mut trend, mut sweep) = (0, 0i128);
        for &axis in self.inner.iter().rev().filter(|&&axis| context.t.constant(axis).is_none()) {
            let weight = parts.iter().find(|part| part.0 == axis).map_or(0, |part| part.1);
            (weight.abs() >= sweep).then_some(())?;
            trend = together(trend, weight.signum())?;
            sweep = sweep.checked_add(weight.abs().checked_mul(context.t.range(axis).high)?)?;
        }
        for &(part, scale) in &parts {
            if !matches!(context.t.node(part), Node::Var(_)) {
                trend = together(trend, scale.signum() * self.of(context, part)?)?;
            }
        }
        Some(trend)
    }
}
