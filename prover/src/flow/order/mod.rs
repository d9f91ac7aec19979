//! Proves `deadlock`, `unawaited` and `buffer-race` for a TPU core that waits only for itself, whatever its tables.
//!
//! One element of each ref is watched. For each semaphore, [`counts`] works out what it is *owed* at every moment:
//! all that has been started or signalled, less what has been awaited. That is never negative unless a wait hangs, and
//! it is zero at the end unless something is left. A copy is over once its semaphore is owed nothing, which is all that
//! [`races`] needs.
//!
//! What is owed at the top of an iteration comes from [`summaries`], or is guessed by [`learner`] from [`features`].
//! Every guess is then proved by plain queries, so a wrong one costs a proof and never gives one.

mod counts;
mod course;
mod features;
mod inquiry;
mod invariants;
mod learner;
mod races;
mod rehearsal;
mod summaries;

use itertools::Itertools;

use self::counts::Counts;
use self::course::Course;
use self::inquiry::Inquiry;
use super::flatten::Context;
use super::questions::Questions;
use super::walk::{self, Event, Purpose, Trail};
use super::{Prover, search};
use crate::spec::program::RefId;
use crate::spec::{Instance, Program, Result, RuleId, Setting, Spec, Target};

#[derive(Default)]
pub struct Order {
    /// Each holds provided that every index is in bounds.
    pub proved: Vec<RuleId>,
    /// Why the others are not proved, if they were tried.
    pub doubt: Option<String>,
    /// Where a claim seemed to fail.
    pub suspect: Option<(Spec, Instance)>,
}

pub fn prove(program: &Program, settings: &[Setting], prover: &dyn Prover) -> Result<Order> {
    if program.launch.target != Target::Tpu {
        return Ok(Order::default());
    }
    let mut walk = walk::read(program, settings, prover, Purpose::Order)?;
    let trail = walk.take_trail();
    let beyond = |gap: &str| Some(format!("the proof for all tables and sizes does not cover {gap}"));
    if let Some(gap) = trail.gap {
        return Ok(Order { doubt: beyond(gap), ..Order::default() });
    }
    let mut context = Context::new(program, settings, walk.take_record());
    context.assume_launched(prover)?;
    let mut questions = Questions::new(prover, &program.launch);
    if !search::without_needs(&mut context, &mut questions)? {
        return Ok(Order { doubt: beyond("64-bit integers"), ..Order::default() });
    }
    let course = Course::new(program, &trail, &mut context.record);
    let mut inquiry = Inquiry::new(context, questions, &course, &trail);
    let (proved, doubt) = settle(program, &trail, &mut inquiry)?;
    let doubt =
        doubt.map(|doubt| format!("gridproof could not prove {doubt}")).or(trail.gap_in_accesses.and_then(beyond));
    Ok(Order { proved, suspect: inquiry.suspect().filter(|_| doubt.is_some()), doubt })
}

fn settle(program: &Program, trail: &Trail, inquiry: &mut Inquiry) -> Result<(Vec<RuleId>, Option<String>)> {
    let semaphore = |event: &Event| match event {
        Event::Give(tally, _) | Event::Take(tally) => Some(tally.of),
        _ => None,
    };
    let label = |of: RefId| &program[of].label;
    let mut all = Vec::new();
    for of in trail.events.iter().filter_map(|(_, event)| semaphore(event)).unique() {
        match Counts::prove(of, inquiry)? {
            Some(counts) => all.push(counts),
            None => return Ok((vec![], Some(format!("that the waits on `{}` match what it is given", label(of))))),
        }
    }
    let mut proved = vec![RuleId::Deadlock];
    for rule in [RuleId::Unawaited, RuleId::BufferRace] {
        if rule == RuleId::BufferRace && trail.gap_in_accesses.is_some() {
            return Ok((proved, None));
        }
        for counts in &all {
            if let Some(of) = races::in_flight(rule, counts, inquiry)? {
                return Ok((proved, Some(format!("that nothing disturbs `{}` while a copy uses it", label(of)))));
            }
        }
        proved.extend((rule == RuleId::Unawaited).then_some(rule));
    }
    let doubt = races::between_cores(program, inquiry)?.map(|of| format!("that cores keep apart in `{}`", label(of)));
    proved.extend(doubt.is_none().then_some(RuleId::BufferRace));
    Ok((proved, doubt))
}
