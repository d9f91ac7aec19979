//! A broken order rule, with the few events that show it.

use super::{Rerun, Who};
use gridproof_model::spec::program::{RefId, StatementId};
use gridproof_model::spec::{Origin, RuleId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub rule: RuleId,
    /// The buffer, semaphore or barrier.
    pub of: Option<RefId>,
    pub message: String,
    /// What to write under the line at fault.
    pub label: String,
    /// In the order of a schedule that shows the fault. One of them is at fault.
    pub events: Vec<Event>,
    /// How many TPU cores shared the steps.
    pub cores: i128,
    /// If JAX's interpreters can run it.
    pub rerun: Option<Rerun>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub kind: EventKind,
    pub who: Who,
    /// As "device 1, core 0" or "block 1, thread 2". Empty if the kernel has one thread.
    pub thread: String,
    pub step: Vec<i128>,
    pub loops: Vec<(String, i128)>,
    pub statement: Option<StatementId>,
    pub origin: Option<Origin>,
    /// What happens, with no subject: "starts a copy to `buf[0]`".
    pub text: String,
    /// For a start whose transfer is in flight at the fault, what to call the transfer.
    pub in_flight: Option<String>,
    pub is_at_fault: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Read,
    Write,
    Start,
    Signal,
    Arrive,
    Wait,
    /// A wait that never returns.
    Blocked,
    Fence,
    Enter,
    End,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            EventKind::Read => "read",
            EventKind::Write => "write",
            EventKind::Start => "start",
            EventKind::Signal => "signal",
            EventKind::Arrive => "arrive",
            EventKind::Wait => "wait",
            EventKind::Blocked => "blocked",
            EventKind::Fence => "fence",
            EventKind::Enter => "enter",
            EventKind::End => "end",
        }
    }
}

impl Finding {
    pub fn at_fault(&self) -> &Event {
        self.events.iter().find(|event| event.is_at_fault).expect("one event is at fault")
    }
}
