//! Tries every schedule of a small [`Trace`], to judge those who reason about order.
//!
//! It has no notion of "happens before". It runs a machine, and notes what it sees in any state that it can reach:
//!
//! | Rule | What is seen |
//! |---|---|
//! | `deadlock` | Nothing can move, and some thread has not ended |
//! | `unawaited` | Memory dies while a transfer or an arrival is still to come, or a semaphore ends above zero |
//! | `buffer-race` | Two accesses to one byte, of which one writes, are under way at once |
//! | `barrier-phase` | A barrier is two completions ahead of a thread that waits on it |
//! | `missing-fence` | An access starts, and no fence has run since one that it depends on, though they never race |
//! | `device-bounds` | A thread reaches a copy or a signal to nowhere |
//!
//! `script` lays out what each thread does, `hazards` pairs the accesses, `machine` makes one move, and `endings` looks
//! at what dies.

mod endings;
mod hazards;
mod machine;
mod script;

use rustc_hash::{FxHashMap, FxHashSet};

use self::machine::{Machine, Move};
use self::script::Script;
use crate::order::Trace;
use gridproof_model::spec::{Program, RuleId};

/// How firmly a rule is broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    /// The rules do not say, or the trace is not exact. Any verdict will do.
    Unclear,
    /// JAX's documents and its code disagree, so it may be neither proved nor refuted.
    Disputed,
    Sure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    /// Every move is tried in every state.
    Plain,
    /// A move that can only enable others is made at once, and a transfer that no barrier sees ends only when a
    /// thread needs it to. That leaves out no fault: it keeps every access under way for as long as it can be.
    Reduced,
}

/// The rules that some schedule breaks.
#[derive(Clone, Debug, Default)]
pub struct Explored {
    breaches: FxHashMap<RuleId, (Breach, &'static str)>,
    pub states: usize,
    /// Otherwise the states ran out, and there may be more faults.
    pub is_complete: bool,
}

impl Explored {
    /// With what was seen.
    pub fn breach(&self, rule: RuleId) -> Option<(Breach, &'static str)> {
        self.breaches.get(&rule).copied()
    }

    fn note(&mut self, rule: RuleId, breach: Breach, seen: &'static str) {
        if self.breach(rule).is_none_or(|known| known.0 < breach) {
            self.breaches.insert(rule, (breach, seen));
        }
    }
}

/// `None` if the trace does not say all that its threads do.
pub fn explore(program: &Program, trace: &Trace, search: Search, most_states: usize) -> Option<Explored> {
    let script = Script::new(program, trace)?;
    let mut machine = Machine::new(&script, search);
    let (mut pending, mut seen, mut moves) = (vec![machine.start()], FxHashSet::default(), Vec::<Move>::new());
    while seen.len() < most_states
        && let Some(state) = pending.pop()
    {
        machine.list_moves(&state, &mut moves);
        if moves.is_empty() {
            machine.come_to_rest(&state);
        }
        for &next in &moves {
            let after = machine.after(&state, next);
            if !seen.contains(&after) {
                seen.insert(after.clone());
                pending.push(after);
            }
        }
    }
    let mut explored = machine.conclude(pending.is_empty());
    explored.states = seen.len();
    for (doubted, _) in &trace.doubts {
        let rules = RuleId::ORDER.into_iter().filter(|&rule| doubted.is_none_or(|doubted| doubted == rule));
        rules.for_each(|rule| explored.note(rule, Breach::Unclear, "the trace has a doubt"));
    }
    Some(explored)
}
