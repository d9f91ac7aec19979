//! Checks a program, through the specs that it flattens to.

use rayon::prelude::*;

use super::{Check, Checked, Effort, Kernel, Options, Verdict, admit, check, decide, refute};
use crate::flow::{self, Flattened};
use crate::prove::{Method, smt};
use crate::rules;
use crate::spec::{ErrorKind, Input, Program, Result, RuleId, Setting, Spec, Subject};

struct Quickly(Options);

impl flow::Prover for Quickly {
    fn in_bounds(&self, spec: &Spec) -> Vec<bool> {
        let rule = rules::get(RuleId::RefBounds);
        let is_proved = |site| decide::is_proved(spec, rule, Subject::Site(site), &self.0);
        // Making a solver costs more than most of these questions do.
        smt::with_shared_solver(|| (0..spec.sites.len()).map(is_proved).collect())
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

pub fn flatten(program: &Program, settings: &[Setting], options: &Options) -> Result<Vec<Flattened>> {
    // Assumptions that nothing meets would prove every guess.
    admit(&program.launch, options)?;
    let effort = if options.effort == Effort::Full { Effort::Quick } else { options.effort };
    flow::flatten(program, settings, &Quickly(Options { effort, cancel: options.cancel.clone(), ..Options::default() }))
}

pub fn check_program(program: Program, settings: &[Setting], options: &Options) -> Result<Vec<Kernel>> {
    check_flattened(&program, &flatten(&program, settings, options)?, options)
}

/// One kernel for each of the specs that `program` flattened to.
pub fn check_flattened(program: &Program, flattened: &[Flattened], options: &Options) -> Result<Vec<Kernel>> {
    let kernels = flattened.par_iter().map(|flattened| {
        let spec = &flattened.spec;
        let mut kernel = check(spec.clone(), options).map_err(|error| flow::without_place(error, &spec.source))?;
        for check in kernel.checks.iter_mut().filter(|check| rests_on_integers(check)) {
            flattened.doubt.iter().for_each(|doubt| check.verdict = Verdict::Unknown(doubt.into()));
        }
        kernel.induction.clone_from(&flattened.induction);
        Ok(kernel)
    });
    let mut kernels: Vec<Kernel> = kernels.collect::<Result<_>>()?;
    let checked = kernels.iter_mut().zip(flattened).map(|(kernel, flat)| Checked::new(flat, &mut kernel.checks));
    refute(program, &mut checked.collect::<Vec<_>>(), options);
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
