//! Names for threads, places and steps. The messages that use them are in `faults`.

mod faults;

use itertools::Itertools;

use super::schedule::At;
use super::{Access, CounterKind, Court, Engine, Event, EventKind, Finding, OpKind, Supply, Who};
use crate::tuple;
use gridproof_model::spec::program::{Action, Fence, RefId, Statement};
use gridproof_model::spec::{RuleId, Target};

/// `3`, or `(1, 0)`.
fn number(parts: &[i128]) -> String {
    if let [only] = parts { only.to_string() } else { tuple(parts) }
}

fn counted(count: i128, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Court<'_> {
    fn statement(&self, at: At) -> Option<&Statement> {
        self.program.statements().find(|it| Some(it.id) == self.schedule.op(at).statement)
    }

    /// Only the parts that tell it from others.
    fn name(&self, who: &Who) -> String {
        let is_tpu = self.program.launch.target == Target::Tpu;
        let has_peers = !is_tpu
            || self.trace.threads.iter().any(|it| it.who.core != who.core)
            || who.core.iter().any(|&at| at != 0);
        let is_one_of_many = has_peers && (is_tpu || self.trace.threads.iter().any(|it| it.who.core != who.core));
        let core = if is_tpu {
            "core"
        } else if who.block.is_empty() {
            "block"
        } else {
            "cluster"
        };
        let parts =
            [("device", &who.device[..]), (core, if is_one_of_many { &who.core } else { &[] }), ("block", &who.block)];
        let parts =
            parts.into_iter().filter(|part| !part.1.is_empty()).map(|(noun, at)| format!("{noun} {}", number(at)));
        parts
            .chain(
                who.forks.iter().map(|&(at, is_a_warp)| format!("{} {at}", if is_a_warp { "warp" } else { "thread" })),
            )
            .join(", ")
    }

    fn thread(&self, at: At) -> String {
        self.name(self.schedule.lanes[at.lane].who)
    }

    /// "line 41".
    fn line(&self, at: At) -> Option<String> {
        self.statement(at).and_then(|it| self.program.origin(it)).map(|origin| format!("line {}", origin.line))
    }

    /// The loops around a step, without its forks.
    fn loops(&self, at: At) -> Vec<(String, i128)> {
        let (moment, program) = (&self.schedule.op(at).moment, self.program);
        let is_a_fork = |id| program.statements().any(|it| it.id == id && matches!(it.action, Action::Fork { .. }));
        let named = moment.variables(program);
        let loops = named[named.len() - moment.loops.len()..].iter().zip(&moment.loops);
        loops.filter(|(_, counter)| !is_a_fork(counter.statement)).map(|(named, _)| named.clone()).collect()
    }

    /// " (thread 1, step 3, iteration 2)", or as much of it as there is to say.
    fn when(&self, at: At) -> String {
        let (step, loops) =
            (&self.schedule.op(at).moment.step, self.loops(at).into_iter().map(|it| it.1).collect_vec());
        let (thread, who) = (self.thread(at), self.schedule.lanes[at.lane].who);
        let step = if *step == who.core && thread.contains(&number(step)) { &[][..] } else { step };
        let parts = [("step", step), ("iteration", &loops)].into_iter().filter(|part| !part.1.is_empty());
        let parts = parts.map(|(noun, at)| format!("{noun} {}", number(at)));
        let text = [thread].into_iter().filter(|it| !it.is_empty()).chain(parts).join(", ");
        if text.is_empty() { text } else { format!(" ({text})") }
    }

    /// "line 47 (iteration 2)", as the subject of a sentence.
    fn doer(&self, at: At) -> String {
        let fallback = if self.statement(at).is_some() { "the kernel" } else { "Pallas" };
        format!("{}{}", self.line(at).unwrap_or(fallback.into()), self.when(at))
    }

    /// "the copy started at line 41 (iteration 2)".
    fn deed(&self, at: At) -> String {
        let verb = if self.schedule.op(at).transfer().is_some() && self.line(at).is_some() { " started" } else { "" };
        let line = self.line(at).map_or(String::new(), |line| format!(" at {line}"));
        format!("the {}{verb}{line}{}", self.noun(at), self.when(at))
    }

    fn noun(&self, at: At) -> &'static str {
        match &self.schedule.op(at).kind {
            OpKind::Start(transfer) => match transfer.engine {
                Engine::TensorCore { .. } if transfer.accesses.is_empty() => "commit",
                Engine::Copy | Engine::TensorCore { is_a_copy: true } => "copy",
                Engine::Wgmma | Engine::TensorCore { .. } => "product",
                Engine::TmemLoad => "load",
                Engine::TmemStore => "store",
                Engine::Pipeline => "pipeline",
            },
            OpKind::Access(access) if access.writes => "store",
            OpKind::Access(_) => "load",
            OpKind::Supply(supply) if self.is_a_barrier(supply.counter) => "arrival",
            OpKind::Supply(_) => "signal",
            _ => "wait",
        }
    }

    fn is_a_barrier(&self, counter: usize) -> bool {
        matches!(self.trace.counters[counter].kind, CounterKind::Barrier { .. })
    }

    /// " on device 1", if an allocation is not that of the thread at `seen_from`.
    fn abroad(&self, allocation: usize, seen_from: At) -> String {
        let (home, who) = (&self.trace.allocations[allocation].home, self.schedule.lanes[seen_from.lane].who);
        let is_here =
            home.device == who.device && who.core.starts_with(&home.core) && who.block.starts_with(&home.block);
        if is_here { String::new() } else { format!(" of {}", self.name(home)) }
    }

    pub(super) fn counter_name(&self, counter: usize) -> String {
        let own = &self.trace.counters[counter];
        let allocation = &self.trace.allocations[own.allocation];
        let index = if allocation.shape.iter().all(|&size| size == 1) {
            String::new()
        } else {
            format!("[{}]", own.index.iter().join(", "))
        };
        format!("`{}{index}`", self.program[allocation.of].label)
    }

    fn counter_from(&self, counter: usize, at: At) -> String {
        self.counter_name(counter) + &self.abroad(self.trace.counters[counter].allocation, at)
    }

    /// "`buf[0, 8:16]`", from its first and its last element.
    fn place(&self, access: &Access, at: At) -> String {
        let allocation = &self.trace.allocations[access.allocation];
        let (mut ends, mut items) =
            ([access.region.start, access.region.end() - 1].map(|bit| bit / allocation.bits), Vec::new());
        for &size in allocation.shape.iter().rev() {
            match ends.map(|flat| flat % size.max(1)) {
                [first, last] if first > last || last - first + 1 == size => {
                    items.extend((!items.is_empty()).then(|| ":".to_owned()))
                }
                [first, last] if first == last => items.push(first.to_string()),
                [first, last] => items.push(format!("{first}:{}", last + 1)),
            }
            ends = ends.map(|flat| flat / size.max(1));
        }
        let index = if items.is_empty() { String::new() } else { format!("[{}]", items.iter().rev().join(", ")) };
        format!("`{}{index}`{}", self.program[allocation.of].label, self.abroad(access.allocation, at))
    }

    /// "4096 bytes", "2 arrivals" or "2".
    fn amount(&self, Supply { counter, amount }: Supply) -> String {
        match self.trace.counters[counter].kind {
            CounterKind::Semaphore { of_bytes: true, .. } => counted(amount, "byte"),
            CounterKind::Semaphore { .. } => amount.to_string(),
            CounterKind::Barrier { .. } => counted(amount, "arrival"),
        }
    }

    /// What a step does, with no subject.
    fn action(&self, at: At) -> (EventKind, String) {
        match &self.schedule.op(at).kind {
            OpKind::Access(access) if access.writes => (EventKind::Write, format!("writes {}", self.place(access, at))),
            OpKind::Access(access) => (EventKind::Read, format!("reads {}", self.place(access, at))),
            OpKind::Start(transfer) => {
                let ends = [(false, "from"), (true, "to")].into_iter().filter_map(|(writes, word)| {
                    let places =
                        transfer.accesses.iter().filter(|it| it.writes == writes).take(2).map(|it| self.place(it, at));
                    Some(format!(" {word} {}", places.reduce(|a, b| format!("{a} and {b}"))?))
                });
                let counter =
                    transfer.once_written.first().map(|it| format!(", on {}", self.counter_from(it.counter, at)));
                (
                    EventKind::Start,
                    format!("starts a {}{}{}", self.noun(at), ends.format(""), counter.unwrap_or_default()),
                )
            }
            OpKind::Supply(supply) => match self.counter_from(supply.counter, at) {
                name if self.is_a_barrier(supply.counter) => (EventKind::Arrive, format!("arrives on {name}")),
                name => (EventKind::Signal, format!("adds {} to {name}", self.amount(*supply))),
            },
            &OpKind::Wait { counter, amount, .. } => (
                EventKind::Wait,
                format!("waits for {} on {}", self.amount(Supply { counter, amount }), self.counter_from(counter, at)),
            ),
            &OpKind::WaitPhase { counter, phase } => {
                let phase = phase.map_or("on".into(), |phase| format!("for completion {phase} of"));
                (EventKind::Wait, format!("waits {phase} {}", self.counter_from(counter, at)))
            }
            &OpKind::WaitGroup { leaving, read_only, .. } => {
                let (rest, reads) = (
                    if leaving == 0 { String::new() } else { format!(" but the newest {leaving}") },
                    if read_only { "the reads of " } else { "" },
                );
                (EventKind::Wait, format!("waits for {reads}all its groups{rest}"))
            }
            OpKind::Fence(Fence::Smem) => (EventKind::Fence, "fences SMEM".into()),
            OpKind::Fence(_) => (EventKind::Fence, "fences TMEM".into()),
            OpKind::Enter => (EventKind::Enter, "enters the kernel".into()),
            OpKind::Stray { value, .. } => (EventKind::Signal, format!("sends to {value}, which does not exist")),
            OpKind::End(_) => (EventKind::End, format!("comes to the end of {}", self.what_ends(at))),
            OpKind::Commit(_) | OpKind::Finish(_) | OpKind::Fork(_) | OpKind::Unknown(_) => {
                (EventKind::Wait, "goes on".into())
            }
        }
    }

    fn what_ends(&self, end: At) -> &'static str {
        let rest = &self.schedule.lanes[end.lane].steps[end.position..];
        if rest.iter().all(|step| matches!(step.op.kind, OpKind::End(_) | OpKind::Fork(_))) {
            "the kernel"
        } else {
            "its scope"
        }
    }

    fn event(&self, at: At) -> Event {
        let (op, (kind, text)) = (self.schedule.op(at), self.action(at));
        let is_blocked = kind == EventKind::Wait && self.schedule.step(at).rank == usize::MAX;
        let origin = self.statement(at).and_then(|it| self.program.origin(it));
        Event {
            kind: if is_blocked { EventKind::Blocked } else { kind },
            who: self.schedule.lanes[at.lane].who.clone(),
            thread: self.thread(at),
            step: op.moment.step.clone(),
            loops: self.loops(at),
            statement: op.statement,
            origin: origin.cloned(),
            text,
            in_flight: None,
            is_at_fault: false,
        }
    }

    fn finding(&self, rule: RuleId, of: Option<RefId>, [message, label]: [String; 2], story: Story) -> Finding {
        let events = story.steps.into_iter().unique().map(|at| {
            let line = self.line(at).map_or(String::new(), |line| format!(" of {line}"));
            let in_flight = (story.in_flight.contains(&at) && self.schedule.op(at).transfer().is_some())
                .then(|| format!("{}{line}", self.noun(at)));
            Event { in_flight, is_at_fault: at == story.at_fault, ..self.event(at) }
        });
        Finding { rule, of, message, label, events: events.collect(), cores: 1, rerun: None }
    }

    /// In the order of the schedule, which keeps every order that is forced.
    fn in_order(&self, steps: impl IntoIterator<Item = At>) -> Vec<At> {
        steps.into_iter().sorted_by_key(|&at| self.schedule.step(at).rank).collect()
    }
}

/// The steps that show a fault.
struct Story {
    steps: Vec<At>,
    at_fault: At,
    in_flight: Vec<At>,
}
