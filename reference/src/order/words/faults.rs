//! The message and the events for each kind of fault.

use itertools::Itertools;

use super::{Story, counted};
use crate::order::races::{Clash, Use};
use crate::order::schedule::At;
use crate::order::{Access, Coordinate, Court, Finding, OpKind, Supply};
use gridproof_model::spec::RuleId;
use gridproof_model::spec::program::RefId;

/// Of many steps that say the same, so many are shown.
const MOST_SHOWN: usize = 3;

impl Court<'_> {
    fn ref_of(&self, counter: usize) -> Option<RefId> {
        Some(self.trace.allocations[self.trace.counters[counter].allocation].of)
    }

    fn counter_at(&self, wait: At) -> usize {
        match self.schedule.op(wait).kind {
            OpKind::Wait { counter, .. } | OpKind::WaitPhase { counter, .. } => counter,
            _ => unreachable!("the caller has a wait"),
        }
    }

    /// The last few things that were given to a counter or taken from it.
    fn history(&self, counter: usize) -> Vec<At> {
        let waits = self.schedule.gates[counter]
            .iter()
            .map(|gate| gate.0)
            .filter(|&at| self.schedule.step(at).rank != usize::MAX);
        let all = self.in_order(self.endings.gifts[counter].iter().map(|gift| gift.by).chain(waits));
        all[all.len().saturating_sub(MOST_SHOWN)..].to_vec()
    }

    /// Whether some thread would supply the counter, if only it were not stuck itself.
    fn is_promised(&self, counter: usize) -> bool {
        let mut unreached = self.schedule.lanes.iter().flat_map(|lane| &lane.steps[lane.reached..]);
        unreached.any(|step| step.op.supplies().any(|supply| supply.counter == counter))
    }

    pub(in crate::order) fn hang(&self, blocked: &[At]) -> Finding {
        // A wait that nothing would ever supply is the cause of the others.
        let blocked =
            blocked.iter().copied().sorted_by_cached_key(|&at| self.is_promised(self.counter_at(at))).collect_vec();
        let (at, counter) = (blocked[0], self.counter_at(blocked[0]));
        let needed = self.schedule.gates[counter].iter().find(|gate| gate.0 == at).map_or(0, |gate| gate.1);
        let supplied: i128 = self.endings.gifts[counter].iter().map(|gift| gift.amount).sum();
        let amount = |amount| self.amount(Supply { counter, amount });
        let supply = match supplied {
            0 => "nothing is ever supplied to it".to_owned(),
            _ => format!("it gets only {} in all, and its waits up to here need {}", amount(supplied), needed),
        };
        let is_short = |joint: &(usize, &Vec<At>)| joint.1.len() < self.trace.joints[joint.0];
        let mut lonely = self.endings.joints.iter().enumerate().filter(is_short).flat_map(|joint| joint.1).copied();
        let lonely = lonely.find(|&start| self.schedule.op(start).supplies().any(|supply| supply.counter == counter));
        let mut message = format!("{} {} for ever: {supply}", self.doer(at), self.action(at).1);
        message.extend(lonely.map(|start| format!("; not every block issues {}", self.deed(start))));
        message
            .extend(blocked.get(1).map(|&other| format!("; meanwhile {} {}", self.doer(other), self.action(other).1)));
        message.extend((blocked.len() > 2).then(|| {
            format!(
                ", and so {}",
                if blocked.len() == 3 {
                    "does 1 more thread".into()
                } else {
                    format!("do {} more threads", blocked.len() - 2)
                }
            )
        }));
        let steps = self
            .in_order(self.history(counter).into_iter().chain(lonely))
            .into_iter()
            .chain(blocked.into_iter().take(MOST_SHOWN + 1));
        let story = Story { steps: steps.collect(), at_fault: at, in_flight: lonely.into_iter().collect() };
        self.finding(
            RuleId::Deadlock,
            self.ref_of(counter),
            [message, format!("this lacks {}", amount(needed - supplied))],
            story,
        )
    }

    pub(in crate::order) fn stray(&self, at: At) -> Finding {
        let OpKind::Stray { what, value, size } = self.schedule.op(at).kind else {
            unreachable!("the caller has looked")
        };
        let (target, room) = match what {
            Coordinate::MeshAxis(_) if self.program.devices.len() == 1 => {
                (format!("device {value}"), format!("the mesh has {}", counted(size, "device")))
            }
            Coordinate::MeshAxis(axis) => (
                format!("coordinate {value} on axis {axis} of the mesh"),
                format!("that axis has {}", counted(size, "device")),
            ),
            Coordinate::Logical => {
                (format!("logical device {value}"), format!("the mesh has {}", counted(size, "device")))
            }
            Coordinate::Core => (format!("core {value}"), format!("a device has {}", counted(size, "core"))),
            Coordinate::ClusterAxis(axis) => (
                format!("block {value} on axis {axis} of the cluster"),
                format!("that axis has {}", counted(size, "block")),
            ),
        };
        let words = [format!("{} sends to {target}, but {room}", self.doer(at)), format!("this goes to {target}")];
        self.finding(RuleId::DeviceBounds, None, words, Story { steps: vec![at], at_fault: at, in_flight: vec![] })
    }

    pub(in crate::order) fn overrun(&self, wait: At) -> Finding {
        let OpKind::WaitPhase { counter, phase: Some(phase) } = self.schedule.op(wait).kind else {
            unreachable!("the caller has looked")
        };
        let each = self.trace.counters[counter].arrivals();
        let early = self.endings.gifts[counter]
            .iter()
            .map(|gift| gift.by)
            .filter(|&by| !self.schedule.leads_to(wait, by))
            .collect_vec();
        let completing = [phase, phase + 1].map(|phase| early[((phase * each) as usize).min(early.len()) - 1]);
        let message = format!(
            "{} can complete twice before {} waits on it: it takes {} for a phase, and nothing holds back {}",
            self.counter_from(counter, wait),
            self.doer(wait),
            counted(each, "arrival"),
            self.deed(completing[1]),
        );
        let label = format!("this is for completion {phase}, and completion {} can come first", phase + 1);
        let story = Story { steps: completing.into_iter().chain([wait]).collect(), at_fault: wait, in_flight: vec![] };
        self.finding(RuleId::BarrierPhase, self.ref_of(counter), [message, label], story)
    }

    pub(in crate::order) fn unobserved(&self, counter: usize, phase: i128, completing: [At; 2]) -> Finding {
        let (name, at) = (self.counter_from(counter, completing[1]), completing[1]);
        let message =
            format!("{} completes {name} again, although no thread waits for its completion {phase}", self.deed(at));
        let story = Story { steps: completing.into(), at_fault: at, in_flight: vec![] };
        self.finding(
            RuleId::BarrierPhase,
            self.ref_of(counter),
            [message, format!("this makes completion {}", phase + 1)],
            story,
        )
    }

    pub(in crate::order) fn too_early(&self, counter: usize, at: At, entry: At) -> Finding {
        let message = format!(
            "{} can reach {} before that device has entered the kernel, which has no barrier at its entry",
            self.deed(at),
            self.counter_from(counter, at)
        );
        let story = Story { steps: vec![at, entry], at_fault: at, in_flight: vec![at] };
        self.finding(
            RuleId::BufferRace,
            self.ref_of(counter),
            [message, "nothing has been heard from that device yet".into()],
            story,
        )
    }

    /// The line to look at is the one that supplied what is left.
    fn leftover(&self, of: Option<RefId>, message: String, mut steps: Vec<At>, by: At, end: At) -> Finding {
        steps = self.in_order(steps.into_iter().chain([by]));
        steps.push(end);
        let story = Story { steps, at_fault: by, in_flight: vec![by] };
        self.finding(RuleId::Unawaited, of, [message, "nothing waits for this".into()], story)
    }

    pub(in crate::order) fn surplus(&self, counter: usize, end: At, supplied: i128, awaited: i128) -> Finding {
        let by = self.endings.gifts[counter].last().expect("something was supplied").by;
        let amount = |amount| self.amount(Supply { counter, amount });
        let message = format!(
            "{}{} is left with {} at the end of {}: it gets {supplied}, last from {}, and its waits take {awaited}",
            self.counter_name(counter),
            Some(self.thread(end)).filter(|it| !it.is_empty()).map_or(String::new(), |it| format!(" of {it}")),
            amount(supplied - awaited),
            self.what_ends(end),
            self.deed(by),
        );
        self.leftover(self.ref_of(counter), message, self.history(counter), by, end)
    }

    pub(in crate::order) fn pending(&self, counter: usize, by: At, end: At) -> Finding {
        let (name, what) = (self.counter_from(counter, by), self.what_ends(end));
        let message = format!("{} may not yet have arrived on {name} at the end of {what}", self.deed(by));
        self.leftover(self.ref_of(counter), message, vec![], by, end)
    }

    pub(in crate::order) fn unfinished(&self, counter: usize, by: At, end: At) -> Finding {
        let (count, each) = (self.endings.gifts[counter].len() as i128, self.trace.counters[counter].arrivals());
        let state = match count % each {
            0 => "a completion that a thread has not waited for, and its memory is used again".into(),
            part => format!("{part} of the {} of a phase", counted(each, "arrival")),
        };
        let (name, what) = (self.counter_from(counter, by), self.what_ends(end));
        let message = format!("after {}, {name} comes to the end of {what} with {state}", self.deed(by));
        self.leftover(self.ref_of(counter), message, self.history(counter), by, end)
    }

    pub(in crate::order) fn outlives(&self, at: At, access: &Access, end: At) -> Finding {
        let verb = if access.writes { "write" } else { "read" };
        let message = format!(
            "{} can still {verb} {} at the end of {}",
            self.deed(at),
            self.place(access, at),
            self.what_ends(end)
        );
        self.leftover(Some(self.trace.allocations[access.allocation].of), message, vec![], at, end)
    }

    /// The last wait before `later` that looks as if it were for the transfer `start`, and what else can satisfy it.
    fn false_comfort(&self, start: At, later: At) -> Option<(At, Option<At>)> {
        let (schedule, op) = (&self.schedule, self.schedule.op(start));
        let mut before = (0..later.position).rev().map(|position| At { position, ..later });
        let is_for_it = |at: &At| match schedule.op(*at).kind {
            OpKind::Wait { counter, .. } | OpKind::WaitPhase { counter, .. } => {
                op.supplies().any(|it| it.counter == counter)
            }
            OpKind::WaitGroup { group, .. } => {
                at.lane == start.lane && op.transfer().is_some_and(|it| it.group == Some(group))
            }
            _ => false,
        };
        let wait = before.find(is_for_it).filter(|&wait| !schedule.leads_to(wait, start))?;
        if let OpKind::WaitGroup { .. } = schedule.op(wait).kind {
            return Some((wait, None));
        }
        let gifts = &self.endings.gifts[self.counter_at(wait)];
        let mut others = gifts.iter().skip_while(|gift| gift.by != start).skip(1).map(|gift| gift.by);
        Some((wait, others.find(|&by| !schedule.leads_to(wait, by))))
    }

    pub(in crate::order) fn clash(&self, rule: RuleId, [earlier, later]: [Use; 2], clash: Clash) -> Finding {
        let verb = |own: Use| if own.access.writes { "writes" } else { "reads" };
        let is_async = |own: Use| self.schedule.op(own.at).transfer().is_some();
        // What an access does, as a clause.
        let clause = |own: Use| match is_async(own) {
            true => format!("{} {} {}", self.deed(own.at), verb(own), self.place(own.access, own.at)),
            false => format!("{} {} {}", self.doer(own.at), verb(own), self.place(own.access, own.at)),
        };
        let (mut steps, mut in_flight) = (vec![earlier.at], vec![earlier.at, later.at]);
        let (message, label) = match clash {
            _ if rule == RuleId::MissingFence => {
                let missing = match clash {
                    Clash::Unfenced(missing) => missing,
                    _ => "fence",
                };
                in_flight.remove(0);
                (
                    format!("{}, and then {}, with no {missing} between them", clause(earlier), clause(later)),
                    format!("no {missing} comes before this"),
                )
            }
            Clash::Iterations(_) => (
                format!("{} and {}, in a loop whose iterations may overlap", clause(earlier), clause(later)),
                "another iteration touches this too".into(),
            ),
            _ if is_async(earlier) => {
                let place = self.place(earlier.access, earlier.at);
                let mut message = format!(
                    "{}, which {} {place}, can still be in flight when {}",
                    self.deed(earlier.at),
                    verb(earlier),
                    clause(later)
                );
                if let Some((wait, other)) = self.false_comfort(earlier.at, later.at) {
                    let by =
                        other.map_or("does not cover it".into(), |by| format!("can be satisfied by {}", self.deed(by)));
                    message += &format!("; {} {by}", self.deed(wait));
                    // The schedule may have run the wait before what could also have satisfied it.
                    steps.extend(other.filter(|&by| by != later.at).into_iter().chain([wait]));
                }
                (message, format!("the {} may not have ended", self.noun(earlier.at)))
            }
            _ => (
                format!("{} and {}, in no fixed order", clause(earlier), clause(later)),
                format!("this races with the {}", self.noun(earlier.at)),
            ),
        };
        steps.push(later.at);
        let of = Some(self.trace.allocations[later.access.allocation].of);
        self.finding(rule, of, [message, label], Story { steps, at_fault: later.at, in_flight })
    }
}
