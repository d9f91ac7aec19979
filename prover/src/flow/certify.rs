//! The only place where a guess about state becomes a fact.
//!
//! A closed form that is evident is checked by algebra. Every other guess is assumed wherever its value is used, and
//! must then be proved wherever the value is set, by intervals or by the prover. Those that fail are dropped until the rest all hold. By induction over
//! the run, they are then true.

use itertools::Itertools;

use super::flatten::Context;
use super::infer::{Form, Guesses, Rigour};
use super::intervals::Intervals;
use super::questions::Questions;
use super::record::{Carry, Claim, Iteration, Record};
use super::terms::{Interval, LoopId, Node, TRUE, Term, Var, ZERO};
use crate::spec::Result;
use crate::spec::graph::Binary;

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

/// Defines a carry that only remembers a value which now has a closed form, as a pipeline's last block does.
pub fn follower(record: &mut Record, unknown: Var, state: usize) {
    let own = &record.states[state];
    let (of, value) = (own.of, own.value);
    if let Some((counter, then)) = record.loops[of.0].counter.zip(own.set_at)
        && record.is_fixed(value, of, &[counter])
    {
        let definition = record.terms.substitute(value, &[(counter, then)]);
        record.terms.define(unknown, definition);
    }
}

/// Replaces a carry by what one of its facts says that it equals. Returns whether there is such a fact.
pub fn define_by_equality(record: &mut Record, state: usize) -> bool {
    let Some((unknown, done)) = record.unknown_of(state) else { return false };
    let (value, facts) = (record.terms.var(record.value), record.states[state].facts.clone());
    let form = facts.iter().find_map(|&fact| {
        let Node::Binary(Binary::Eq, own, form) = record.terms[fact] else { return None };
        let form = record.terms.resolve(form);
        let is_circular = record.terms.variables([form]).iter().any(|&var| var == unknown || var == record.value);
        (own == value && !is_circular).then_some((fact, form))
    });
    let Some((equality, form)) = form else { return false };
    // What else is known of it is now known of the carries that it is made from.
    if let Some(&(_, heir)) = record.siblings_in(form, state).first() {
        let others = facts.into_iter().filter(|&fact| fact != equality);
        record.states[heir].facts.extend(others.map(|fact| record.terms.substitute(fact, &[(record.value, form)])));
    }
    let definition = record.terms.substitute(form, &[(record.iterations, done)]);
    record.terms.define(unknown, definition);
    true
}

/// Adds those of the constant bounds that intervals show to be inductive.
pub fn keep_ranges(context: &mut Context, questions: &mut Questions, mut guesses: Vec<(usize, Interval)>) {
    let (launch, record) = (context.launch(), &mut context.record);
    guesses.retain(|&(state, range)| !record.bounds(state).0.is_within(range));
    loop {
        let known = |&(state, range): &(usize, Interval)| (state, range.meet(record.bounds(state).0).or(Some(range)));
        let (count, supposed) = (guesses.len(), guesses.iter().map(known).collect());
        guesses.retain(|&(state, range)| {
            Intervals::of_state(record, launch, &supposed, state).is_none_or(|given| given.is_within(range))
        });
        if guesses.len() == count {
            break;
        }
    }
    let (value, mut claims) = (record.terms.var(record.value), Vec::new());
    for (state, range) in guesses {
        let [low, high] = [range.low, range.high].map(|end| record.terms.int(end as i32));
        let facts = [record.terms.le(low, value), record.terms.le(value, high)];
        record.states[state].facts.extend(facts);
        claims.push(record.claim(state, &facts));
    }
    questions.keep(context, &claims);
}

/// Adds those of the guesses that are proved, and returns whether there are any.
pub fn keep_inductive(
    context: &mut Context,
    questions: &mut Questions,
    guesses: Guesses,
    rigour: Rigour,
) -> Result<bool> {
    let record = &mut context.record;
    let trials = guesses.into_iter().sorted_by_key(|pair| pair.0).map(|(state, guesses)| {
        let settled = record.states[state].facts.len();
        let mut guesses = record.terms.resolve_all(guesses);
        guesses.retain(|&guess| record.can_be_a_fact(guess, state) && !is_implied(record, state, guess));
        record.states[state].facts.extend(guesses.into_iter().unique());
        Trial { state, settled }
    });
    let trials = trials.collect_vec();
    loop {
        while trials.iter().filter(|trial| trial.drop_by_samples(&mut context.record, questions, rigour)).count() > 0 {}
        let mut all_hold = true;
        for trial in &trials {
            loop {
                if !all_hold {
                    trial.drop_by_samples(&mut context.record, questions, rigour);
                }
                if trial.holds_or_shrinks(context, questions)? {
                    break;
                }
                all_hold = false;
            }
        }
        if all_hold {
            break;
        }
    }
    let claims = trials.iter().map(|trial| trial.claim(&mut context.record)).collect_vec();
    questions.keep(context, &claims);
    let is_new = trials.iter().any(|trial| !trial.guesses(&context.record).is_empty());
    trials.iter().for_each(|trial| drop_implied(&mut context.record, trial.state));
    Ok(is_new)
}

/// The facts of a state past the first `settled` are still guesses.
struct Trial {
    state: usize,
    settled: usize,
}

impl Trial {
    fn guesses(&self, record: &Record) -> Vec<Term> {
        record.states[self.state].facts[self.settled..].to_vec()
    }

    fn claim(&self, record: &mut Record) -> Claim {
        record.claim(self.state, &self.guesses(record))
    }

    fn each_claim(&self, record: &mut Record) -> Vec<Claim> {
        self.guesses(record).into_iter().map(|guess| record.claim(self.state, &[guess])).collect()
    }

    /// Returns whether any is dropped.
    fn drop(&self, record: &mut Record, failing: Vec<bool>) -> bool {
        let mut fails = failing.iter();
        record.states[self.state].facts.extract_if(self.settled.., |_| fails.next() == Some(&true)).count() > 0
    }

    fn drop_by_samples(&self, record: &mut Record, questions: &mut Questions, rigour: Rigour) -> bool {
        let claims = self.each_claim(record);
        let Some(first) = claims.first() else { return false };
        let failing = questions.failing(record, first, &claims.iter().map(|it| it.condition).collect_vec(), rigour);
        self.drop(record, failing)
    }

    /// Returns true if all its guesses are proved, and otherwise drops at least one.
    fn holds_or_shrinks(&self, context: &mut Context, questions: &mut Questions) -> Result<bool> {
        let together = self.claim(&mut context.record);
        let Err(sample) = questions.answer(context, &together)? else { return Ok(true) };
        let (claims, record) = (self.each_claim(&mut context.record), &mut context.record);
        let failing = sample.into_iter().flat_map(|mut sample| {
            claims.iter().map(|claim| sample.holds(&record.terms, claim.condition) == Some(false)).collect_vec()
        });
        let failing = failing.collect();
        if self.drop(record, failing) {
            return Ok(false);
        }
        let failing = questions.ask(context, &claims)?.into_iter().map(|proved| !proved).collect();
        Ok(!self.drop(&mut context.record, failing))
    }
}

/// Whether the state's other facts plainly say as much. A spec is easier without it.
fn is_implied(record: &Record, state: usize, fact: Term) -> bool {
    let (terms, facts, own) = (&record.terms, &record.states[state].facts, record.bounds(state).0);
    let interval =
        |term| (terms[term] == Node::Var(record.value)).then_some(own).or(terms.value(term).map(Interval::point));
    match terms[fact] {
        _ if fact == TRUE || facts.contains(&fact) => true,
        Node::Select { then, otherwise: TRUE, .. } => facts.contains(&then),
        Node::Binary(op @ (Binary::Lt | Binary::Le), a, b) => {
            interval(a).zip(interval(b)).is_some_and(|(a, b)| a.binary(op, b).low == 1)
        }
        _ => false,
    }
}

fn drop_implied(record: &mut Record, state: usize) {
    for at in (0..record.states[state].facts.len()).rev() {
        let fact = record.states[state].facts.remove(at);
        if !is_implied(record, state, fact) {
            record.states[state].facts.insert(at, fact);
        }
    }
}

/// Whether 32 bits give what the kernel computes in 64.
pub fn narrow(context: &mut Context, questions: &mut Questions) -> Result<bool> {
    let narrow = context.record.narrow.clone();
    let all_fit = questions.ask(context, &narrow)?.into_iter().all(|proved| proved);
    questions.keep(context, if all_fit { &narrow } else { &[] });
    Ok(all_fit)
}
