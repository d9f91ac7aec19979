//! The only place where a guess about state becomes a fact.
//!
//! A closed form that is evident is checked by algebra. Every other guess is assumed wherever its value is used, and
//! must then be proved wherever the value is set. Those that fail are dropped until the rest all hold. By induction over
//! the run, they are then true.

use itertools::Itertools;

use super::flatten::Context;
use super::infer::{self, Form};
use super::questions::Questions;
use super::record::{Carry, Claim, Iteration, Record};
use super::terms::{LoopId, Term, Var, ZERO};
use crate::spec::Result;

/// Defines the carry by `form`, if that is right. The steps of the grid have no `iteration`.
pub fn evident_form(record: &mut Record, carry: &Carry, form: Form, of: LoopId, iteration: Option<Iteration>) -> bool {
    let (own, update) = (record.terms.var(carry.stand_in), record.terms.resolve(carry.update));
    let moved = |record: &mut Record, step| {
        let expected = if step == ZERO { own } else { record.terms.add(own, step) };
        record.terms.are_equal_sums(update, expected) && record.is_fixed(step, of, &[])
    };
    let definition = match (form, iteration) {
        (Form::Steps(ZERO), _) if moved(record, ZERO) => carry.initial,
        (Form::Steps(step), Some(iteration)) if moved(record, step) => {
            let terms = &mut record.terms;
            let (count, is_first) = (iteration.count(terms), iteration.is_first(terms));
            let distance = terms.mul(count, step);
            let grown = terms.add(carry.initial, distance);
            // The first iteration does not use the step, which may be a division by zero.
            if terms.traits(step).may_be_undefined { terms.choose(is_first, carry.initial, grown) } else { grown }
        }
        (Form::Remembers, Some(iteration)) if record.is_fixed(update, of, &[iteration.position]) => {
            let terms = &mut record.terms;
            let (now, is_first) = (terms.var(iteration.position), iteration.is_first(terms));
            let before = terms.offset(now, -1);
            let previous = terms.substitute(update, &[(iteration.position, before)]);
            terms.choose(is_first, carry.initial, previous)
        }
        _ => return false,
    };
    record.terms.define(carry.stand_in, definition);
    true
}

/// Gives the states their closed forms and bounds. Returns whether 32 bits give what the kernel computes in 64.
pub fn everything(context: &mut Context, questions: &mut Questions) -> Result<bool> {
    let roots = context.record.roots();
    let used = context.record.stateful(roots.clone());
    closed_forms(context, questions, used)?;
    for (unknown, state) in context.record.stateful(roots) {
        follower(&mut context.record, unknown, state);
    }
    let guesses = infer::bounds(&mut context.record);
    keep_inductive(context, questions, guesses)?;

    let narrow = context.record.narrow.clone();
    let all_fit = questions.ask(context, &narrow)?.into_iter().all(|proved| proved);
    questions.keep(context, if all_fit { &narrow } else { &[] });
    Ok(all_fit)
}

/// Tries each state's forms in turn.
fn closed_forms(context: &mut Context, questions: &mut Questions, mut pending: Vec<(Var, usize)>) -> Result<()> {
    pending.retain(|&(_, state)| infer::may_close(&mut context.record, state));
    for attempt in 0.. {
        let record = &mut context.record;
        pending.retain(|&(_, state)| attempt < record.states[state].forms.len());
        if pending.is_empty() {
            break;
        }
        let (value, terms) = (record.terms.var(record.value), &mut record.terms);
        let states = pending.iter().map(|pair| pair.1).unique();
        let guesses = states.map(|state| (state, vec![terms.eq(value, record.states[state].forms[attempt])])).collect();
        keep_inductive(context, questions, guesses)?;

        let record = &mut context.record;
        for (unknown, state) in pending.extract_if(.., |pair| !record.states[pair.1].facts.is_empty()).collect_vec() {
            let known = record.terms.unknown(unknown).and_then(|unknown| unknown.known.as_ref());
            let (form, count) = (record.states[state].forms[attempt], known.expect("it has a state").iterations);
            let definition = record.terms.substitute(form, &[(record.iterations, count)]);
            record.terms.define(unknown, definition);
        }
    }
    Ok(())
}

/// Defines a carry that only remembers a value which now has a closed form, as a pipeline's last block does.
fn follower(record: &mut Record, unknown: Var, state: usize) {
    let own = &record.states[state];
    let (of, value) = (own.of, own.value);
    if let Some((counter, then)) = record.loops[of.0].counter.zip(own.set_at)
        && record.is_fixed(value, of, &[counter])
    {
        let definition = record.terms.substitute(value, &[(counter, then)]);
        record.terms.define(unknown, definition);
    }
}

/// Leaves each of these states with those of its guesses that are proved.
fn keep_inductive(context: &mut Context, questions: &mut Questions, guesses: Vec<(usize, Vec<Term>)>) -> Result<()> {
    let states: Vec<usize> = guesses.iter().map(|pair| pair.0).collect();
    for (state, mut facts) in guesses {
        // A fact is proved in one iteration and used in another, so all else in it must be the same in both.
        let record = &mut context.record;
        let (of, own) = (record.states[state].of, [record.value, record.iterations]);
        facts.retain(|&fact| record.is_fixed(fact, of, &own) && !record.terms.traits(fact).may_be_undefined);
        record.states[state].facts = facts;
    }
    loop {
        // Most states keep all their facts, which one question can show.
        let record = &mut context.record;
        let together =
            states.iter().map(|&state| claim(record, state, &record.states[state].facts.clone())).collect_vec();
        let proved = questions.ask(context, &together)?;

        let record = &mut context.record;
        let doubtful = states.iter().zip(proved).filter(|(_, proved)| !proved).map(|(&state, _)| state);
        let each =
            doubtful.flat_map(|state| record.states[state].facts.iter().map(move |&fact| (state, fact))).collect_vec();
        let alone = each.iter().map(|&(state, fact)| claim(record, state, &[fact])).collect_vec();
        let proved = questions.ask(context, &alone)?;
        if proved.iter().all(|&proved| proved) {
            let is_whole = |state: &usize| !each.iter().any(|pair| pair.0 == *state);
            let whole = states.iter().zip(together).filter(|(state, _)| is_whole(state)).map(|pair| pair.1);
            questions.keep(context, &whole.chain(alone).collect_vec());
            return Ok(());
        }
        for ((state, failed), _) in each.into_iter().zip(proved).filter(|(_, proved)| !proved) {
            context.record.states[state].facts.retain(|&fact| fact != failed);
        }
    }
}

fn claim(record: &mut Record, state: usize, facts: &[Term]) -> Claim {
    let own = &record.states[state];
    let (scope, value, iterations) = (own.scope.clone(), own.value, own.iterations);
    Claim { scope, condition: record.stated_of(facts, value, iterations) }
}
