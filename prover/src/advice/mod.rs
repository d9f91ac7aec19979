//! What to do about a kernel that is not proved: a fix, a condition under which it is safe, and more failing steps.
//!
//! Suggestions are guessed from concrete runs, which are cheap, and none is given until the prover has proved
//! the spec with it. Budgets count work and not time, so one input gives one answer.

mod condition;
mod draft;
mod failing;
mod fit;
mod fix;
mod glance;
mod tails;

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::check::{Advice, Check, Effort, Engine, Kernel, Options, Status};
use crate::spec::Setting;

/// How many failing steps a caller may ask for.
pub const MOST_COUNTEREXAMPLES: u32 = 100_000;

/// Fills in a kernel's advice. `settings` and `options` are those that it was checked with.
pub fn advise(kernel: &mut Kernel, settings: &[Setting], options: &Options, counterexamples: Option<usize>) {
    kernel.advice.notes = tails::unread(&kernel.spec, options);
    // The spec says nothing of a program's contents, so its advice is for the other checks.
    let is_open = |check: &Check| check.verdict.status() > Status::Proved && !check.rule.id.needs_a_program();
    if !kernel.checks.iter().any(is_open) || options.cancel.requested() {
        return;
    }
    let (spec, quick) = (&kernel.spec, &Options { engine: Engine::Auto, effort: Effort::Quick, ..options.clone() });
    let advice = || {
        let listed = kernel.checks.iter().enumerate();
        let failing =
            listed.filter_map(|(at, check)| Some((at, failing::list(spec, check, counterexamples?, options)?)));
        let remedies = kernel.checks.iter().map(|check| fit::remedies(spec, check, quick)).enumerate();
        Advice {
            fix: fix::find(kernel, settings, quick),
            condition: condition::find(kernel, settings, quick),
            failing: failing.collect(),
            remedies: remedies.filter(|pair| !pair.1.is_empty()).collect(),
            ..Advice::default()
        }
    };
    // The verdicts matter more than the advice, so they outlive a fault in it.
    let Advice { fix, condition, failing, remedies, .. } = catch_unwind(AssertUnwindSafe(advice)).unwrap_or_default();
    (kernel.advice.fix, kernel.advice.condition, kernel.advice.failing) = (fix, condition, failing);
    kernel.advice.remedies.extend(remedies);
}
