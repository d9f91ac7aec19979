//! Checks a program, through the specs that it flattens to.

use std::cell::Cell;
use std::sync::Arc;

use super::budget::Count;
use super::{Check, Checked, Effort, Kernel, Options, PartOf, Status, Verdict};
use super::{admit, admit_within_budget, check, check_admitted, contents, decide, order, refute};
use crate::flow::{self, Flattened};
use crate::prove::{Method, smt};
use crate::spec::program::LineWaiver;
use crate::spec::{ErrorKind, Input, Program, Result, RuleId, Setting, Spec, Subject, Waiver};
use crate::{Meter, rules};

/// For one claim about state, and for one after a few have been too hard.
const WORK_FOR_A_CLAIM: [u64; 2] = [1_500_000, 200_000];
const WORK_FOR_GOALS: u64 = 6_000_000;
const WORK_FOR_ORDER: u64 = 12_000_000;
const PATIENCE: u32 = 2;

/// With how many claims it has given up on.
struct Quickly(Options, Cell<u32>);

impl flow::Prover for Quickly {
    fn in_bounds(&self, spec: &Spec) -> Vec<flow::Reply> {
        let rule = rules::get(RuleId::RefBounds);
        let reply = |site| {
            let work = self.0.budget.of(WORK_FOR_A_CLAIM[usize::from(self.1.get() >= PATIENCE)]);
            let reply =
                self.0.meter.lend(work, |meter| decide::reply(spec, rule, Subject::Site(site), &self.0.on(meter)));
            self.1.set(self.1.get() + u32::from(matches!(reply, flow::Reply::Unknown)));
            reply
        };
        (0..spec.sites.len()).map(reply).inspect(|_| self.0.progress.add(Count::Claims, 1)).collect()
    }

    fn is_impossible(&self, spec: &Spec) -> bool {
        admit(spec, &self.0).is_err_and(|error| error.kind == ErrorKind::ContradictoryAssumptions)
    }
}

/// The kernel of a spec, or the kernel and the pipelines of a program. `settings` are those that it was read with.
pub fn check_input(input: Input, settings: &[Setting], options: &Options) -> Result<Vec<Kernel>> {
    match input {
        Input::Spec(spec) => Ok(vec![check(*spec, options)?]),
        Input::Program(program) => check_program(*program, settings, options),
    }
}

/// With `goals`, also tries to prove the checks that need the program's order.
pub fn flatten(program: &Program, settings: &[Setting], options: &Options, goals: bool) -> Result<Vec<Flattened>> {
    with_a_prover(program, options, |prover| {
        // They have work of their own, so that they cannot starve the other checks.
        let own = Quickly(prover.0.on(&Meter::new(options.budget.of(WORK_FOR_GOALS))), 0.into());
        let rule = RuleId::Uninitialized;
        let follows_garbage = options.includes(rule) && options.waiver(&program.launch.label, rule).is_none();
        flow::flatten(program, settings, prover, goals.then_some(flow::Goals { prover: &own, follows_garbage }))
    })
}

/// What can be proved of the rules about order with no run. It has work of its own, as the goals do.
pub fn prove_order(program: &Program, settings: &[Setting], options: &Options) -> Result<flow::Order> {
    let options = &options.on(&Meter::new(2 * options.budget.of(WORK_FOR_ORDER)));
    with_a_prover(program, options, |prover| flow::prove_order(program, settings, prover))
}

pub fn results(program: &Program, options: &Options) -> Result<flow::Results> {
    with_a_prover(program, options, |prover| flow::results(program, &[], prover))
}

/// The search for facts about state gets at most half of the budget.
fn with_a_prover<T>(program: &Program, options: &Options, search: impl FnOnce(&Quickly) -> Result<T>) -> Result<T> {
    let options = &options.for_one_kernel();
    let effort = if options.effort == Effort::Full { Effort::Quick } else { options.effort };
    let (progress, cancel, budget) = (options.progress.clone(), options.cancel.clone(), options.budget);
    // Making a solver costs more than most of these questions do.
    smt::with_shared_solver(|| {
        // Assumptions that nothing meets would prove every guess.
        admit_within_budget(&program.launch, options)?;
        options.meter.lend(options.meter.left() / 2, |meter| {
            let quickly =
                Quickly(Options { effort, progress, cancel, budget, ..Options::default().on(meter) }, 0.into());
            search(&quickly)
        })
    })
}

pub fn check_program(program: Program, settings: &[Setting], options: &Options) -> Result<Vec<Kernel>> {
    let options = &options.for_one_kernel();
    let flattened = flatten(&program, settings, options, true)?;
    let mut kernels = check_flattened(&program, settings, &flattened, options)?;
    kernels.iter_mut().for_each(|kernel| waive_by_line(&program, kernel));
    contents::suggest(&program, settings, &mut kernels, options);
    let program = Arc::new(program);
    let undecided: Vec<RuleId> = kernels.iter().flat_map(|it| &it.undecided).map(|check| check.rule.id).collect();
    for (kernel, Flattened { pipeline, sites, .. }) in kernels.iter_mut().zip(flattened) {
        kernel.part_of = Some(PartOf { program: program.clone(), pipeline, sites, undecided: undecided.clone() });
    }
    Ok(kernels)
}

/// Only a check's verdict says which line it points at, so these waivers come last.
fn waive_by_line(program: &Program, kernel: &mut Kernel) {
    let is_waived = |kernel: &Kernel, check: &Check| {
        let here = |it: &&LineWaiver| {
            kernel.origin(check).is_some_and(|at| (&at.file, at.line) == (&it.line.file, it.line.line))
        };
        let mut rules = program.allow_at.iter().filter(here).flat_map(|it| &it.rules);
        let is_open = check.verdict.status() > Status::Proved && !check.verdict.is_internal_error();
        is_open && rules.any(|&rule| rule == check.rule.id || rule.also_shows_as().contains(&check.rule.id))
    };
    let (waived, undecided): (Vec<Check>, _) =
        std::mem::take(&mut kernel.undecided).into_iter().partition(|check| is_waived(kernel, check));
    kernel.undecided = undecided;
    kernel.checks.extend(waived);
    for at in 0..kernel.checks.len() {
        if is_waived(kernel, &kernel.checks[at]) {
            kernel.checks[at].verdict = Verdict::Waived(Waiver::OnItsLine);
        }
    }
}

/// One kernel for each of the specs that `program` flattened to.
pub fn check_flattened(
    program: &Program,
    settings: &[Setting],
    flattened: &[Flattened],
    options: &Options,
) -> Result<Vec<Kernel>> {
    let options = &options.for_one_kernel();
    let lacks_facts = options.meter.fell_short();
    let admitted = flattened.iter().map(|Flattened { spec, .. }| {
        let doubt = admit_within_budget(spec, options).map_err(|error| flow::without_place(error, &spec.source))?;
        Ok((spec.clone(), doubt))
    });
    let mut kernels = check_admitted(smt::with_shared_solver(|| admitted.collect::<Result<_>>())?, options);
    for (kernel, flattened) in kernels.iter_mut().zip(flattened) {
        for check in &mut kernel.checks {
            match (&check.verdict, &flattened.doubt) {
                (_, Some(doubt)) if rests_on_integers(check) => check.verdict = Verdict::Unknown(doubt.into()),
                (Verdict::Unknown(reason), _) if lacks_facts && reason.suspect.is_some() => {
                    check.verdict = Verdict::Unknown(reason.clone().for_want_of_work(options.budget));
                }
                _ => {}
            }
        }
        kernel.induction.clone_from(&flattened.induction);
    }
    let checked = kernels.iter_mut().zip(flattened).map(|(kernel, flat)| Checked::new(flat, &mut kernel.checks));
    refute(program, &mut checked.collect::<Vec<_>>(), options);
    for (kernel, _) in kernels.iter_mut().zip(flattened).filter(|pair| pair.1.is_optional) {
        let is_apart =
            |check: &mut Check| check.verdict.status() == Status::Unknown && !options.require.covers(check.rule);
        kernel.undecided.extend(kernel.checks.extract_if(.., is_apart));
    }
    contents::decide(program, &flattened[0], &mut kernels[0], options);
    order::decide(program, settings, flattened, &mut kernels, options);
    let advised = kernels.iter().filter(|kernel| kernel.status() != Status::Proved).count().max(1) as u64;
    kernels.iter_mut().for_each(|kernel| kernel.spare_work = options.meter.left() / advised);
    Ok(kernels)
}

fn rests_on_integers(check: &Check) -> bool {
    let method = match &check.verdict {
        Verdict::Proved(method) => method,
        Verdict::Refuted(found) => &found.method,
        Verdict::Unknown(_) | Verdict::Waived(_) => return false,
    };
    !matches!(method, Method::Jax)
}
