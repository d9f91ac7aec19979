//! Closed forms for what a loop carries.

use itertools::Itertools;

use crate::flow::record::{Carry, Record};
use crate::flow::terms::{LoopId, Node, Term, Terms, Var, ZERO};
use crate::spec::graph::Binary;

/// Looking for an odometer compares each carry with each other.
const MOST_DIGITS: usize = 200;

#[derive(Clone, Copy)]
pub enum Form {
    /// Each iteration adds this.
    Steps(Term),
    /// Each iteration replaces it by something that depends only on the iteration.
    Remembers,
}

pub fn evident_form(record: &mut Record, carry: &Carry) -> Form {
    let (own, update) = (record.terms.var(carry.stand_in), record.terms.resolve(carry.update));
    match record.terms.split(update, own) {
        (1, step) => Form::Steps(step),
        _ => Form::Remembers,
    }
}

/// Forms for each carry. Pipelines count through their grids as an odometer does, with one carry for each digit.
pub fn cycles(record: &mut Record, carries: &[Carry], of: LoopId) -> Vec<Vec<Term>> {
    let is_open =
        |carry: &&Carry| record.terms.definition(carry.stand_in).is_none() && !record.terms[carry.stand_in].boolean;
    let open = carries.iter().filter(is_open).collect_vec();
    if record.loops[of.0].counter.is_none() || open.len() > MOST_DIGITS {
        return vec![vec![]; carries.len()];
    }
    let digits = open.into_iter().map(|carry| {
        let update = record.terms.resolve(carry.update);
        Digit {
            carry,
            period: period(&mut record.terms, carry.stand_in, update),
            uses: record.terms.variables([update]),
        }
    });
    let digits = digits.collect_vec();
    let forms = carries.iter().map(|carry| {
        let own = digits.iter().find(|digit| digit.carry.stand_in == carry.stand_in)?;
        digit_forms(record, own, &digits, of)
    });
    forms.map(Option::unwrap_or_default).collect()
}

struct Digit<'a> {
    carry: &'a Carry,
    period: i32,
    uses: Vec<Var>,
}

fn digit_forms(record: &mut Record, own: &Digit, digits: &[Digit], of: LoopId) -> Option<Vec<Term>> {
    let (began, terms) = (record.loops[of.0].began, &mut record.terms);
    if own.uses.iter().any(|&var| terms.unknown(var).is_some() && terms[var].time.tick >= began) {
        return None;
    }
    let is_lower =
        |other: &&Digit| other.carry.stand_in != own.carry.stand_in && own.uses.contains(&other.carry.stand_in);
    let (mut start, mut stride) = (ZERO, 1);
    for lower in digits.iter().filter(is_lower).sorted_by_key(|lower| lower.uses.len()) {
        let worth = terms.with(Binary::Mul, lower.carry.initial, stride);
        (start, stride) = (terms.add(start, worth), stride.checked_mul(lower.period)?);
    }
    let done = terms.var(record.iterations);
    let position = terms.add(done, start);
    let turns = terms.with(Binary::FloorDiv, position, stride);
    let count = terms.add(own.carry.initial, turns);
    Some(vec![count, terms.with(Binary::FloorMod, count, own.period)])
}

/// The constant at which a carry seems to go back to zero.
fn period(terms: &mut Terms, stand_in: Var, update: Term) -> i32 {
    use Binary::*;
    let own = terms.var(stand_in);
    let found = terms.parts([update]).into_iter().find_map(|part| {
        let (op, moving, limit) = match terms[part] {
            Node::Binary(op @ (Eq | Ne | Lt | TruncRem | FloorMod), moving, limit)
            | Node::Binary(op @ Le, limit, moving) => (op, moving, terms.value(limit).filter(|&limit| limit > 0)?),
            _ => return None,
        };
        let is_tested_before_the_step = moving == own && !op.divides();
        terms.variables([moving]).contains(&stand_in).then(|| limit.saturating_add(is_tested_before_the_step.into()))
    });
    found.unwrap_or(2)
}

/// A counter that starts from a value with no closed form is left to the search for bounds.
pub fn may_close(record: &mut Record, state: usize) -> bool {
    let initial = record.terms.resolve_all(record.states[state].initial);
    let has_forms = |var| record.state_of(var).is_some_and(|state| !record.states[state].forms.is_empty());
    record.terms.variables(initial).into_iter().all(|var| record.terms.unknown(var).is_none() || has_forms(var))
}
