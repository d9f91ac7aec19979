//! What a program does that the rules about indices do not examine.

use itertools::Itertools;

use crate::spec::program::{Action, Contents, Statement, WriteMode};
use crate::spec::{Activity, Program, Target};

/// The words of the key `does`.
pub fn of(program: &Program) -> Vec<&'static str> {
    let mut found = program.statements().flat_map(|statement| of_statement(program, statement)).collect_vec();
    let is_an_operand = |at: usize| program.operands.iter().any(|blocked| blocked.block.0 == at);
    let mut blank = program.refs.iter().positions(|each| matches!(each.contents, Contents::Garbage) && !each.output);
    let has_scratch = blank.any(|at| !is_an_operand(at));
    let is_a_mesh = program.operands.is_empty() && program.launch.grid.iter().any(|axis| axis.parallel);
    let has_threads = is_a_mesh || program.launch.launch.num_threads.is_some() || !program.launch.cluster.is_empty();
    found.extend(
        [(true, Activity::Stores), (has_scratch, Activity::Scratch), (has_threads, Activity::Threads)]
            .into_iter()
            .filter_map(when),
    );
    Activity::WORDS.iter().filter(|(_, activity)| found.contains(activity)).map(|pair| pair.0).sorted().collect()
}

fn when((happens, activity): (bool, Activity)) -> Option<Activity> {
    happens.then_some(activity)
}

fn of_statement(program: &Program, statement: &Statement) -> impl Iterator<Item = Activity> {
    use Action::*;
    let action = &statement.action;
    let (copies, is_on_a_tpu) = (matches!(action, Copy(_) | Pipeline(_)), program.launch.target == Target::Tpu);
    let peer = match action {
        Copy(copy) => Some(&copy.peer),
        Signal { peer, .. } => Some(peer),
        _ => None,
    };
    let mut peers = statement.views().into_iter().flat_map(|view| &view.remote).chain(peer);
    let found = [
        (copies, Activity::Copies),
        (matches!(action, Signal { .. } | Wait { .. }) || (copies && is_on_a_tpu), Activity::Semaphores),
        (matches!(action, Arrive { .. } | WaitPhase { .. } | Steal { .. }), Activity::Barriers),
        (matches!(action, Product(_)), Activity::Products),
        (matches!(action, Write(write) if write.mode == WriteMode::Atomic), Activity::Atomics),
        (matches!(action, Fork { .. }), Activity::Threads),
        (peers.any(|peer| !peer.device.is_empty()), Activity::Devices),
    ];
    found.into_iter().filter_map(when)
}
