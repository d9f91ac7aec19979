//! The order in which facts about state are sought: the cheap ones for all state, and the others only while a check
//! still needs them.

use itertools::Itertools;

use super::certify;
use super::flatten::Context;
use super::infer::{self, Guesses, Need, Rigour};
use super::questions::Questions;
use super::record::Record;
use crate::spec::Result;

/// Gives the states their closed forms and facts. Returns whether 32 bits give what the kernel computes in 64.
pub fn everything(context: &mut Context, questions: &mut Questions) -> Result<bool> {
    if !context.record.states.is_empty() {
        cheap_facts(context, questions)?;
        as_needed(context, questions)?;
        name_causes(&mut context.record);
    }
    certify::narrow(context, questions)
}

/// The same, without what only the kernel's own checks need.
pub fn without_needs(context: &mut Context, questions: &mut Questions) -> Result<bool> {
    cheap_facts(context, questions)?;
    name_causes(&mut context.record);
    certify::narrow(context, questions)
}

fn cheap_facts(context: &mut Context, questions: &mut Questions) -> Result<()> {
    cycles(context, questions)?;
    let roots = context.record.roots();
    for (unknown, state) in context.record.stateful(roots) {
        certify::follower(&mut context.record, unknown, state);
    }
    ranges(context, questions);
    Ok(())
}

/// Tries each state's forms in turn.
fn cycles(context: &mut Context, questions: &mut Questions) -> Result<()> {
    let roots = context.record.roots();
    let mut pending = infer::states_of(&mut context.record, roots);
    pending.retain(|&state| infer::may_close(&mut context.record, state));
    for attempt in 0.. {
        let record = &mut context.record;
        pending.retain(|&state| attempt < record.states[state].forms.len());
        if pending.is_empty() {
            break;
        }
        let (value, terms) = (record.terms.var(record.value), &mut record.terms);
        let guesses =
            pending.iter().map(|&state| (state, [terms.eq(value, record.states[state].forms[attempt])].into()));
        let guesses = guesses.collect();
        certify::keep_inductive(context, questions, guesses, Rigour::IgnoringAssumptions)?;
        pending.retain(|&state| !certify::define_by_equality(&mut context.record, state));
    }
    Ok(())
}

fn ranges(context: &mut Context, questions: &mut Questions) {
    let (launch, record) = (context.launch(), &mut context.record);
    let states = infer::states_of(record, record.roots());
    let guesses = infer::ranges(record, launch, &states);
    certify::keep_ranges(context, questions, guesses);
}

fn as_needed(context: &mut Context, questions: &mut Questions) -> Result<()> {
    let launch = context.launch();
    let needs = infer::needs(&mut context.record, launch);
    let mut needs = unmet(context, questions, needs)?;
    if closed_forms(context, questions, &needs)? {
        ranges(context, questions);
        needs = unmet(context, questions, needs)?;
    }
    let guesses = infer::conditions(&mut context.record, launch, &mut questions.sampler, &needs, false);
    if certify::keep_inductive(context, questions, guesses, Rigour::Strict)? {
        needs = unmet(context, questions, needs)?;
    }
    let mut guesses: Guesses = infer::bounds(&mut context.record, launch, &needs);
    for (state, facts) in infer::conditions(&mut context.record, launch, &mut questions.sampler, &needs, true) {
        guesses.entry(state).or_default().extend(facts);
    }
    certify::keep_inductive(context, questions, guesses, Rigour::Strict).map(drop)
}

fn unmet(context: &mut Context, questions: &mut Questions, needs: Vec<Need>) -> Result<Vec<Need>> {
    let mut left = Vec::new();
    for need in needs {
        let is_met = match need.claim(&mut context.record.terms) {
            // A closed form leaves nothing to seek.
            _ if context.record.stateful(need.roots.clone()).is_empty() => true,
            Some(claim) => {
                !questions.fails_at_a_sample(&mut context.record, &claim) && questions.is_proved(context, &claim)?
            }
            None => false,
        };
        left.extend((!is_met).then_some(need));
    }
    Ok(left)
}

/// Inner loops come first, since what an outer one carries is made from their results. Returns whether any was found.
fn closed_forms(context: &mut Context, questions: &mut Questions, needs: &[Need]) -> Result<bool> {
    let record = &mut context.record;
    let states = infer::states_of(record, needs.iter().flat_map(|need| need.roots.clone()).collect());
    let loops = states.into_iter().into_group_map_by(|&state| record.loops[record.states[state].of.0].ended);
    let mut found = false;
    for (_, mut states) in loops.into_iter().sorted() {
        let guesses = infer::equalities(&mut context.record, &mut questions.sampler, &states);
        let equal = guesses.keys().copied().collect_vec();
        certify::keep_inductive(context, questions, guesses, Rigour::IgnoringAssumptions)?;
        for state in equal {
            found |= certify::define_by_equality(&mut context.record, state);
        }
        // One sum may be part of another's step.
        while let Some(at) = states.iter().position(|&state| super::sums::define(context, state)) {
            states.remove(at);
            found = true;
        }
    }
    Ok(found)
}

/// If a state is made from a value that is not followed, then that is where knowledge of it was lost.
fn name_causes(record: &mut Record) {
    let (roots, mut causes) = (record.roots(), rustc_hash::FxHashMap::<usize, String>::default());
    let unknowns = record.stateful(roots);
    let states = unknowns.iter().map(|pair| pair.1).sorted().dedup().collect_vec();
    for &state in states.iter().chain(states.iter().rev()) {
        let value = record.terms.resolve(record.states[state].value);
        let is_bounded = record.bounds(state).0.is_within(super::terms::Interval::new(-(1 << 30), 1 << 30));
        let cause =
            infer::made_from(&record.terms, vec![value]).into_iter().find_map(|var| match record.state_of(var) {
                Some(source) => causes.get(&source).cloned(),
                // What memory holds at first is behind every cell, and matters only if it is ever seen.
                None => {
                    record.terms.unknown(var).filter(|it| it.high.is_some() || !is_bounded).map(|it| it.reason.clone())
                }
            });
        causes.extend(cause.map(|cause| (state, cause)));
    }
    for (var, state) in unknowns {
        if let (super::terms::Kind::Unknown(unknown), Some(cause)) = (&mut record.terms[var].kind, causes.get(&state)) {
            unknown.reason = format!("{}, since {cause}", unknown.reason);
        }
    }
}
