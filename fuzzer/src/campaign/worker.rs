//! A worker process: takes case numbers on standard input, and reports on each as it goes.

use std::io::{BufRead, Write};

use gridproof::check::Status;
use gridproof::prove::smt::with_shared_solver;
use serde::{Deserialize, Serialize};

use super::{Finding, Plan, state};
use crate::oracle::{self, Disagreement};
use crate::{Case, shrink};

#[derive(Serialize, Deserialize)]
pub enum Message {
    Agreed {
        rule: String,
        status: Option<Status>,
    },
    /// A sign of life while a finding is being made smaller.
    Shrinking,
    Disagreed(Finding),
    /// The campaign cannot go on.
    Failed(String),
}

/// Each line of input is a list of cases. Returns when the supervisor has gone.
pub fn serve(plan: &str) -> Result<(), String> {
    let plan: Plan = serde_json::from_str(plan).map_err(|error| format!("a worker needs a plan: {error}"))?;
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        let numbers: Vec<u64> =
            serde_json::from_str(&line).map_err(|error| format!("a worker needs case numbers: {error}"))?;
        if with_shared_solver(|| {
            numbers.iter().try_for_each(|&number| send(&run(&plan, number).unwrap_or_else(Message::Failed)))
        })
        .is_err()
        {
            break;
        }
    }
    Ok(())
}

fn send(message: &Message) -> std::io::Result<()> {
    writeln!(std::io::stdout().lock(), "{}", serde_json::to_string(message).expect("plain data"))
}

fn run(plan: &Plan, number: u64) -> Result<Message, String> {
    let case = plan.case(number);
    let Disagreement { kind, mut message } = match oracle::examine_by_rule(&case) {
        Ok((rule, status)) => {
            return Ok(Message::Agreed { rule: rule.map_or("", |rule| rule.name()).to_owned(), status });
        }
        Err(disagreement) => disagreement,
    };
    // It is saved before it is shrunk, so that a kill in between loses nothing.
    let mut finding = state::save_finding(plan, number, &case, &message)?;
    if kind != "invalid" {
        let smallest = shrink::shrink(&case, |smaller: &Case| {
            let again = send(&Message::Shrinking).ok().and_then(|()| oracle::examine(smaller).err());
            again.filter(|again| again.kind == kind).map(|again| message = again.message).is_some()
        });
        finding = state::save_finding(plan, number, &smallest, &message)?;
    }
    Ok(Message::Disagreed(finding))
}
