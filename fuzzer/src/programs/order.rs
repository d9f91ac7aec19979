//! Holds the verdicts of the six rules about order against the explorer, which tries every schedule.
//!
//! On each instance:
//!
//! - what the executor finds must happen under some schedule, and what it says holds must hold under all;
//! - so must what is proved, whether by the prover alone or in the final verdict;
//! - now and then, the explorer must find the same with none of its shortcuts.

use gridproof::check::Status;
use gridproof::reference::explore::{Breach, Explored, Search, explore};
use gridproof::reference::order::{self, Judgement, Plan, Trace};
use gridproof::reference::{Budget, execute};
use gridproof::spec::{Instance, Program, RuleId, Target};

use super::claims::Claim;
use super::runs;
use crate::oracle::{Disagreement, disagree};

/// In the reference engine's units.
const ONE_RUN: u64 = 1 << 18;
/// For one trace, and for all those of a program. Past that, the executor alone judges the proofs.
const MOST_STATES: usize = 20_000;
const STATES_IN_ALL: usize = 100_000;
const PLAIN_STATES: usize = 2_000;
/// Of a program that is about other rules.
const FEW_INSTANCES: usize = 4;

/// With `in_full` false, only a few of the instances are tried.
pub fn agree(
    program: &Program,
    claims: &[Claim],
    by_flow: &[RuleId],
    instances: &[Instance],
    in_full: bool,
) -> Result<(), Disagreement> {
    let is_proved = |claim: &&Claim| claim.rule.is_about_order() && claim.verdict.status() == Status::Proved;
    let proofs = by_flow.iter().map(|&rule| (rule, "the prover"));
    let proofs: Vec<_> = proofs.chain(claims.iter().filter(is_proved).map(|claim| (claim.rule, "the check"))).collect();
    let instances: Vec<&Instance> = of_one_device(program, instances).collect();
    let (stride, mut states) =
        if in_full { (1, STATES_IN_ALL) } else { (instances.len() / FEW_INSTANCES + 1, MOST_STATES) };
    for (number, &instance) in instances.iter().rev().step_by(stride).enumerate() {
        for (trace, judgement) in judged(program, instance) {
            let explored = explore(program, &trace, Search::Reduced, states.min(MOST_STATES));
            states -= explored.as_ref().map_or(0, |explored| explored.states.min(states));
            let given = |(kind, message): (&'static str, String)| {
                disagree(kind, format!("{message}, given {:?} and {:?}", instance.params, instance.tables))
            };
            if let Some(explored) = &explored {
                hold_executor(&judgement, explored).or_else(given)?;
                if number == instances.len() / 2 {
                    hold_explorer(explore(program, &trace, Search::Plain, PLAIN_STATES), explored).or_else(given)?;
                }
            }
            proofs
                .iter()
                .try_for_each(|&(rule, by)| hold_proof(rule, by, &judgement, explored.as_ref()))
                .or_else(given)?;
        }
    }
    Ok(())
}

/// Whether, however the cores share the work, no schedule surely breaks the rule.
pub fn rules_out(program: &Program, instance: &Instance, rule: RuleId) -> bool {
    let lacks_it = |(trace, judgement): (Trace, Judgement)| match explore(program, &trace, Search::Reduced, MOST_STATES)
    {
        Some(explored) if explored.is_complete => is_no_fault(&explored, rule),
        _ => judgement.holds(rule),
    };
    !execute::can_take_over(program) && judged(program, instance).all(lacks_it)
}

/// Whether some wait may never return.
pub fn may_hang(program: &Program, instance: &Instance) -> bool {
    let rule = RuleId::Deadlock;
    order::Examiner::concerns(program, rule) && judged(program, instance).any(|(_, judgement)| !judgement.holds(rule))
}

/// A quick look, for the generator.
pub fn seems_to_break(program: &Program, rule: RuleId) -> bool {
    let instances = runs::instances(program);
    let instances: Vec<&Instance> = of_one_device(program, &instances).collect();
    let mut some = instances.iter().rev().step_by(instances.len() / 6 + 1);
    some.any(|instance| judged(program, instance).any(|(_, judgement)| judgement.finding(rule).is_some()))
}

/// A trace has every device, so the coordinates in an instance do not matter.
fn of_one_device<'i>(program: &Program, instances: &'i [Instance]) -> impl Iterator<Item = &'i Instance> {
    instances.iter().filter(|instance| program.devices.iter().all(|id| instance.params[id.0] == 0))
}

/// For each number of cores that the program may have.
fn judged(program: &Program, instance: &Instance) -> impl Iterator<Item = (Trace, Judgement)> {
    let launch = &program.launch;
    let may_split = launch.target == Target::Tpu && program.cores.is_none() && launch.grid.iter().any(|it| it.parallel);
    (1..=1 + i128::from(may_split)).map(|cores| {
        let budget = &mut Budget { left: ONE_RUN, cancel: &Default::default() };
        let trace = order::trace(program, Plan { cores, ..Plan::of(instance) }, budget);
        let judgement = order::judge(program, &trace, budget);
        (trace, judgement)
    })
}

type Held = Result<(), (&'static str, String)>;

fn is_no_fault(explored: &Explored, rule: RuleId) -> bool {
    explored.is_complete && matches!(explored.breach(rule), None | Some((Breach::Disputed, _)))
}

/// What was seen that no proof may pass.
fn objection(explored: &Explored, rule: RuleId) -> Option<&'static str> {
    explored.breach(rule).filter(|breach| breach.0 >= Breach::Disputed).map(|breach| breach.1)
}

fn hold_executor(judgement: &Judgement, explored: &Explored) -> Held {
    RuleId::ORDER.into_iter().try_for_each(|rule| match (judgement.finding(rule), objection(explored, rule)) {
        (Some(finding), _) if is_no_fault(explored, rule) => {
            Err(("executor-alarm", format!("{rule}: the executor says that {}, but no schedule does", finding.message)))
        }
        (_, Some(seen)) if judgement.holds(rule) => {
            Err(("executor-proof", format!("{rule} holds for the executor, but under some schedule {seen}")))
        }
        _ => Ok(()),
    })
}

fn hold_explorer(plain: Option<Explored>, reduced: &Explored) -> Held {
    let Some(plain) = plain.filter(|plain| plain.is_complete && reduced.is_complete) else { return Ok(()) };
    let firmness = |explored: &Explored, rule| explored.breach(rule).map(|breach| breach.0);
    match RuleId::ORDER.into_iter().find(|&rule| firmness(&plain, rule) != firmness(reduced, rule)) {
        Some(rule) => {
            let [own, other] = [reduced, &plain].map(|explored| explored.breach(rule));
            Err(("explorer", format!("{rule}: the explorer finds {own:?}, and with no shortcuts {other:?}")))
        }
        None => Ok(()),
    }
}

fn hold_proof(rule: RuleId, by: &str, judgement: &Judgement, explored: Option<&Explored>) -> Held {
    let seen = judgement.finding(rule).map(|finding| finding.message.clone());
    match seen.or_else(|| Some(format!("under some schedule {}", objection(explored?, rule)?))) {
        Some(seen) => Err(("false-proof", format!("{rule} is proved by {by}, but {seen}"))),
        None => Ok(()),
    }
}
