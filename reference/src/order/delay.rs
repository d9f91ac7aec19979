//! Confirms that a transfer can be late, by a run in which it never ends.
//!
//! [`endings`](super::endings) misses a wait that another gift could satisfy, when that gift needs the transfer too.

use super::schedule::At;
use super::{Court, Supply};

/// That the reads, or the writes, of the transfer that starts `at` have not ended when all the steps `by` are passed.
#[derive(Clone, Copy)]
pub struct Delay<'a> {
    pub at: At,
    pub writes: bool,
    pub by: &'a [At],
}

impl Court<'_> {
    pub(super) fn is_possible(&self, Delay { at, writes, by }: Delay) -> bool {
        let (schedule, lanes) = (&self.schedule, &self.schedule.lanes);
        let Some(transfer) = schedule.op(at).transfer().filter(|transfer| transfer.joint.is_none()) else {
            return true;
        };
        let first_withheld = if writes { transfer.once_read.len() } else { 0 };
        let mut limits: Vec<usize> = lanes.iter().map(|lane| lane.reached).collect();
        for wait in self.endings.after(schedule, at, writes) {
            limits[wait.lane] = limits[wait.lane].min(wait.position);
        }
        let (mut tally, mut next) = (schedule.tally.emptied(), vec![0; lanes.len()]);
        tally.ready.extend(0..lanes.len());
        while let Some(lane) = tally.ready.pop_front() {
            while let Some(own) = lanes[lane].moves.get(next[lane]).filter(|own| own.position < limits[lane]) {
                if let Some(gate) = own.gate.filter(|gate| tally.totals[gate.counter] < gate.amount) {
                    tally.waiting[gate.counter].push(lane);
                    break;
                }
                for (number, &supply) in lanes[lane].gives[own.gives.clone()].iter().enumerate() {
                    // All but the last byte may have come.
                    let is_short = At { lane, position: own.position } == at && number >= first_withheld;
                    tally.give(Supply { amount: supply.amount - i128::from(is_short && supply.amount > 0), ..supply });
                }
                next[lane] += 1;
            }
        }
        by.iter().all(|&At { lane, position }| {
            position < limits[lane] && lanes[lane].moves.get(next[lane]).is_none_or(|own| own.position > position)
        })
    }
}
