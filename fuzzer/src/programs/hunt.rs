//! Searches a user's own program for a counterexample. Finding none proves nothing.

use std::time::Instant;

use gridproof::check::{self, Checked, Effort, Kernel, Options, Status, Verdict};
use gridproof::flow::{self, Flattened};
use gridproof::spec::{self, Instance, Program, Setting};

use crate::hunt::{self, Hunt};
use crate::sample::Sampler;
use crate::{Dice, seeded_bytes};

/// The kernel and its pipelines, with each check refuted or unknown, and the most instances that any was tried on.
pub fn hunt(
    program: &Program,
    settings: &[Setting],
    hunt: Hunt,
    options: &Options,
) -> spec::Result<(Vec<Kernel>, u64)> {
    let flattened = check::flatten(program, settings, options, false)?;
    // Each spec gets a share of the time, and so does the executor.
    let hunt = Hunt { time: hunt.time.map(|time| time / (flattened.len() as u32 + 1)), ..hunt };
    let (mut kernels, mut runs) = (Vec::new(), 0);
    for Flattened { spec, doubt, .. } in &flattened {
        let (mut kernel, tried) =
            hunt::hunt(spec.clone(), hunt, options).map_err(|error| flow::without_place(error, &spec.source))?;
        for check in kernel.checks.iter_mut().filter(|check| check.verdict.status() == Status::Refuted) {
            doubt.iter().for_each(|doubt| check.verdict = Verdict::Unknown(doubt.into()));
        }
        kernels.push(kernel);
        runs = runs.max(tried);
    }
    if let Ok(start) = check::smallest_instance(&program.launch, options)? {
        let checked = kernels.iter_mut().zip(&flattened).map(|(kernel, flat)| Checked::new(flat, &mut kernel.checks));
        runs = runs.max(execute(program, start, &mut checked.collect::<Vec<_>>(), hunt, options));
    }
    Ok((kernels, runs))
}

/// Returns how many instances were tried.
fn execute(program: &Program, start: Instance, checked: &mut [Checked], hunt: Hunt, options: &Options) -> u64 {
    // The instances that `check` would choose come first, since their counterexamples are made small.
    check::refute(program, checked, options);
    if program.launch.only_instance().is_some() {
        return 1;
    }
    let (began, quick) = (Instant::now(), Options { effort: Effort::Quick, ..options.clone() });
    let (mut sampler, mut runs) = (Sampler::new(&program.launch, start), 1);
    while runs < hunt.runs && hunt.time.is_none_or(|time| began.elapsed() < time) && !options.cancel.requested() {
        let instance = sampler.next(&mut Dice::new(&seeded_bytes(hunt.seed, runs, 8192)));
        check::refute_on(program, instance, checked, &quick);
        runs += 1;
    }
    runs
}
