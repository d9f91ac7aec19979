//! Running sums. If each iteration adds to a carry an amount that depends only on the loop's counter, on parameters
//! and on tables, then the carry is its start plus a difference of two entries in the `cumsum` of those amounts.
//! That holds in wrapping arithmetic too.

use rustc_hash::FxHashMap;

use super::flatten::Context;
use super::intervals::Intervals;
use super::record::{Record, Stage};
use super::terms::{FALSE, Node, ONE, Term, Terms, Var, ZERO};
use crate::deep;
use crate::spec::graph::Binary;

const LONGEST_SUM: i64 = 1 << 14;

/// The carry is `value` when `counter` is `from`, and each iteration from then on adds `step`.
struct Sum {
    counter: Var,
    from: Term,
    value: Term,
    step: Term,
}

/// Defines all the states of this state's carry, if it is a running sum.
pub fn define(context: &mut Context, state: usize) -> bool {
    let (launch, record) = (context.launch(), &mut context.record);
    let Some(state) = record.at_stage(state, Stage::Running) else { return false };
    let Some(Sum { counter, from, value, step }) = sum_of(record, state) else { return false };
    let (now, terms) = (record.terms.var(counter), &record.terms);
    let is_tabular = terms.variables([step]) == [counter] && !terms.traits(step).may_be_undefined;
    let span = Intervals::new(record, launch).of(now).filter(|span| is_tabular && span.high - span.low < LONGEST_SUM);
    let Some((first, last)) = span.map(|span| (span.low as i32, (span.high - span.low) as i32)) else { return false };

    let position = record.terms.offset(now, first);
    let amount = record.terms.substitute(step, &[(counter, position)]);
    let (table, record) = (context.running_sum(counter, amount, last + 1), &mut context.record);
    let before = |terms: &mut Terms, at: Term| {
        let count = terms.with(Binary::Sub, at, first);
        let (is_later, place) = (terms.lt(ZERO, count), terms.offset(count, -1));
        let place = terms.with(Binary::Min, place, last);
        let entry = terms.intern(Node::Read(table, [place].into()));
        terms.choose(is_later, entry, ZERO)
    };
    for state in [Stage::Running, Stage::Last].map(|stage| record.at_stage(state, stage)).into_iter().flatten() {
        let (unknown, done) = record.unknown_of(state).expect("it is a carry");
        let at = record.indices_after(record.states[state].of, done)[0].1;
        let [sum, skipped] = [at, from].map(|at| before(&mut record.terms, at));
        let added = record.terms.sub(sum, skipped);
        let definition = record.terms.add(value, added);
        record.terms.define(unknown, definition);
    }
    true
}

fn sum_of(record: &mut Record, state: usize) -> Option<Sum> {
    let own = &record.states[state];
    let (of, stand_in, unknown, initial) = (own.of, own.stand_in?, own.unknown?, own.initial?);
    let (update, terms) = (record.terms.resolve(own.value), &mut record.terms);
    (!terms[stand_in].boolean).then_some(())?;
    match (record.loops[of.0].counter, &record.loops[of.0].axes[..]) {
        (Some(counter), _) => {
            let carry = terms.var(stand_in);
            let carry = terms.resolve(carry);
            let step = added(terms, update, carry, &mut FxHashMap::default())?;
            Some(Sum { counter, from: record.range(counter)?[0], value: initial, step })
        }
        // The grid's first step may do something else, such as to set the cell to 0.
        (None, &[(axis, _)]) => {
            let [now, carry] = [axis, unknown].map(|var| terms.var(var));
            let is_first = terms.eq(now, ZERO);
            let (value, later) =
                (terms.substitute(update, &[(axis, ZERO)]), terms.replace(update, &[(is_first, FALSE)]));
            let step = added(terms, later, carry, &mut FxHashMap::default())?;
            (!terms.traits(value).has_variables).then_some(Sum { counter: axis, from: ONE, value, step })
        }
        _ => None,
    }
}

/// `value - carry`, if `value` is made by adding to `carry`.
fn added(terms: &mut Terms, value: Term, carry: Term, done: &mut FxHashMap<Term, Option<Term>>) -> Option<Term> {
    if let Some(&known) = done.get(&value).or((value == carry).then_some(&Some(ZERO))) {
        return known;
    }
    let found = deep(|| match terms[value] {
        Node::Binary(op @ (Binary::Add | Binary::Sub), a, b) => match added(terms, a, carry, done) {
            Some(rest) => Some(terms.binary(op, rest, b)),
            None => added(terms, b, carry, done).filter(|_| op == Binary::Add).map(|rest| terms.add(a, rest)),
        },
        Node::Select { test, then, otherwise, .. } => {
            let (then, otherwise) = (added(terms, then, carry, done)?, added(terms, otherwise, carry, done)?);
            Some(terms.choose(test, then, otherwise))
        }
        _ => None,
    });
    done.insert(value, found);
    found
}
