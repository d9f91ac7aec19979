//! Holds the prover's verdicts on one program against the executor.
//!
//! The program is run on each of its instances. Where a run meets something that is not followed, its [`twin`]s are run
//! too. Then:
//!
//! - each violation, in any of those runs, must belong to a check that is not proved;
//! - each refutation must happen on its own instance, in the program and in every twin;
//! - what the executor reports of the program must happen in every twin, since it claims to hold for every choice.
//!
//! The rules about [`order`] are held against the explorer.

use std::cell::LazyCell;

use gridproof::check::{Options, Reason, Status, Verdict};
use gridproof::reference::execute::{self, Cause, Run, Violation};
use gridproof::reference::{self, Budget, World};
use gridproof::spec::{ErrorKind, Instance, Program, RuleId, Target};

use super::claims::{self, Claim, Claims, Place};
use super::twin::{self, Twin};
use super::{order, runs};
use crate::oracle::{Disagreement, disagree};

const ADMISSION: u64 = 1 << 20;

/// The program's worst verdict among the rules of format 1, or that of its `focus`. `None` if it is rightly refused.
pub fn examine(
    program: &Program,
    focus: Option<RuleId>,
    options: &Options,
) -> Result<Option<(RuleId, Status)>, Disagreement> {
    let instances = runs::instances(program);
    let Claims { checks: claims, by_flow } = match claims::of(program, options) {
        Ok(claims) => claims,
        Err(error) if error.kind == ErrorKind::ConstantOverflow || instances.is_empty() => return Ok(None),
        Err(error) => return disagree("refused", format!("the prover refuses the program: {}", error.message)),
    };
    let twins = LazyCell::new(|| twin::twins(&program.launch.source.text));
    for claim in &claims {
        if let Verdict::Unknown(reason @ Reason { internal: true, .. }) = &claim.verdict {
            return disagree("internal", format!("{claim}: {reason}"));
        } else if let Some(witness) = claim.witness.as_ref().filter(|_| !instances.is_empty()) {
            match instances.iter().map(|any| witness.completed(any)).find(|it| is_admitted(program, it)) {
                Some(instance) => happens(program, &twins, claim, &instance)?,
                None => return disagree("false-alarm", format!("{claim} is refuted by values that are ruled out")),
            }
        }
    }
    let is_about_order = focus.is_some_and(RuleId::is_about_order);
    order::agree(program, &claims, &by_flow, &instances, is_about_order)?;
    for instance in instances.iter().filter(|_| !is_about_order) {
        contents_agree(&claims, program, instance)?;
        let run = runs::run(program, instance, None);
        run.violations
            .iter()
            .try_for_each(|it| is_covered(&claims, program, instance, it, place(it), "the executor"))?;
        for twin in if runs::is_conclusive(&run) { &[][..] } else { &twins } {
            let again = runs::run(&twin.program, instance, None);
            for violation in &again.violations {
                is_covered(&claims, &twin.program, instance, violation, original_place(twin, violation), "a twin")?;
            }
            if let Some(lost) = run.violations.iter().find(|&it| rules_out(&again, it.rule)) {
                return disagree("executor", format!("{}, but not in a twin", words(program, instance, lost)));
            }
        }
    }
    if let Some(rule) = focus {
        let own = claims.iter().filter(|claim| claim.rule == rule).map(|claim| claim.verdict.status());
        return Ok(own.max().map(|status| (rule, status)));
    }
    let worst = claims
        .iter()
        .filter(|claim| !claim.is_a_goal)
        .map(|claim| (claim.rule, claim.verdict.status()))
        .max_by_key(|&(_, status)| status);
    Ok(Some(worst.filter(|&(_, status)| status > Status::Proved).unwrap_or((RuleId::RefBounds, Status::Proved))))
}

/// Each fault of what memory holds must belong to a check that is not proved.
fn contents_agree(claims: &[Claim], program: &Program, instance: &Instance) -> Result<(), Disagreement> {
    for violation in runs::inquire(program, instance).violations.iter().filter(|it| it.rule.needs_a_program()) {
        let is_its_own = |claim: &&Claim| match violation.of {
            Some(of) => claim.name == program[of].label,
            None => program.results().all(|of| claim.name != program[of].label),
        };
        let own = claims.iter().filter(|claim| claim.rule == violation.rule).find(is_its_own);
        let seen = words(program, instance, violation);
        match own {
            Some(claim) if claim.verdict.status() != Status::Proved => {}
            // The executor runs on past a wait that hangs, and the prover knows that nothing does.
            Some(_) if order::may_hang(program, instance) => {}
            // The two give different values to what is undefined.
            Some(_) if runs::run(program, instance, None).violations.iter().any(|it| it.rule == RuleId::Arithmetic) => {
            }
            Some(claim) => return disagree("false-proof", format!("{claim} is proved, but {seen}")),
            None => return disagree("dropped", format!("no check of {} stands for this: {seen}", violation.rule)),
        }
    }
    Ok(())
}

fn place(violation: &Violation) -> Place {
    (violation.statement, violation.of)
}

fn original_place(twin: &Twin, violation: &Violation) -> Place {
    (violation.statement.and_then(|statement| twin.original(statement)), violation.of)
}

fn rules_out(run: &Run, rule: RuleId) -> bool {
    runs::is_conclusive(run) && run.violations.iter().all(|violation| violation.rule != rule)
}

fn words(program: &Program, instance: &Instance, violation: &Violation) -> String {
    let statement = program.statements().find(|statement| Some(statement.id) == violation.statement);
    let code = statement.map_or("an index map", |statement| program.launch.source.slice(statement.span));
    let fault = violation.describe(program, code, Default::default());
    format!("{} ({}), given {:?} and {:?}", fault.message, fault.label, instance.params, instance.tables)
}

fn is_covered(
    claims: &[Claim],
    program: &Program,
    instance: &Instance,
    violation: &Violation,
    place: Place,
    witness: &str,
) -> Result<(), Disagreement> {
    // A bad division is judged where its result is used, or earlier, where it stops being followed.
    let (rule, anywhere) = (violation.rule, matches!(violation.cause, Cause::Undefined { .. }));
    // A read in an index map is judged with the map, or has a site of its own.
    let place = if let Cause::Read { .. } = violation.cause { (place.0, None) } else { place };
    let about = || claims.iter().filter(|claim| claim.rule == rule && (anywhere || claim.is_about(place)));
    if about().any(|claim| claim.verdict.status() != Status::Proved) {
        return Ok(());
    }
    let seen = format!("in {witness} {}", words(program, instance, violation));
    match about().next() {
        Some(claim) => disagree("false-proof", format!("{claim} is proved, but {seen}")),
        None => disagree("dropped", format!("no check of {rule} stands for this: {seen}")),
    }
}

fn is_admitted(program: &Program, instance: &Instance) -> bool {
    let budget = &mut Budget { left: ADMISSION, cancel: &Default::default() };
    !matches!(reference::admits(&World::new(&program.launch, instance), budget), Ok(Err(_)))
}

fn happens(program: &Program, twins: &[Twin], claim: &Claim, instance: &Instance) -> Result<(), Disagreement> {
    let lacks_it = |program: &Program| rules_out(&runs::run(program, instance, None), claim.rule);
    // The executor compares the stores of GPU programs, and not the blocks that TPU cores write back.
    let is_of_blocks = claim.rule == RuleId::ParallelRace && program.launch.target == Target::Tpu;
    let why = if claim.rule.is_about_order() {
        if !order::rules_out(program, instance, claim.rule) {
            return Ok(());
        }
        "no schedule surely has such a fault"
    } else if claim.is_a_goal {
        let findings = runs::inquire(program, instance);
        let mut subjects = program.results().map(Some).chain([None]);
        if !claim.rule.needs_a_program() || !subjects.all(|of| findings.shows(claim.rule, of)) {
            return Ok(());
        }
        "a run that follows every value finds no such fault"
    } else if is_of_blocks || !execute::RULES.contains(&claim.rule) {
        return Ok(());
    } else if lacks_it(program) {
        "the executor finds no such fault"
    } else if twins.iter().any(|twin| lacks_it(&twin.program)) {
        "a twin has no such fault, so it rests on a value that is not followed"
    } else {
        return Ok(());
    };
    disagree("false-alarm", format!("{claim} is refuted by {:?} and {:?}, but {why}", instance.params, instance.tables))
}
