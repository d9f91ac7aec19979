//! Reads programs, chooses their instances, and runs the executor on them.

use std::sync::Arc;

use gridproof::Cancel;
use gridproof::reference::execute::{self, Findings, Inquiry, Landing, Observer, Run, Schedule};
use gridproof::reference::{self, Budget};
use gridproof::spec::{self, Input, Instance, Program, Source};

use crate::sample::Sampler;
use crate::{Dice, seeded_bytes};

/// In the reference engine's units. The first lists about 400 instances.
const ENUMERATION: u64 = 1 << 17;
const ONE_RUN: u64 = 1 << 17;
const SAMPLES: usize = 24;
/// A program with one of these names is run under that schedule.
pub const SCHEDULES: [(&str, Landing); 2] =
    [("copies land early", Landing::Early), ("copies land late", Landing::Late)];

pub fn load(text: &str) -> spec::Result<Program> {
    match spec::read_any(Arc::new(Source::new("case.toml", text)), &[])? {
        Input::Program(program) => Ok(*program),
        Input::Spec(_) => Err(spec::Error::whole_file("expected a program")),
    }
}

/// Every instance or, if there are too many, the smallest and some samples.
pub fn instances(program: &Program) -> Vec<Instance> {
    let (mut found, cancel) = (Vec::new(), Cancel::default());
    let listed =
        reference::each_instance(&program.launch, &mut Budget { left: ENUMERATION, cancel: &cancel }, |world, _| {
            found.push(world.instance.clone());
            Ok(None::<()>)
        });
    if let (Err(_), Some(start)) = (listed, found.last()) {
        let (bytes, mut sampler) = (seeded_bytes(0, 0, 4096), Sampler::new(&program.launch, start.clone()));
        let dice = &mut Dice::new(&bytes);
        found.extend((0..SAMPLES).map(|_| sampler.next(dice).clone()));
    }
    found
}

pub fn run(program: &Program, instance: &Instance, observer: Option<Observer>) -> Run {
    let schedule = SCHEDULES.iter().find(|(name, _)| *name == program.launch.name);
    let (landing, cancel) = (schedule.map_or(Landing::Whenever, |pair| pair.1), Cancel::default());
    let steals = execute::can_take_over(program) && landing != Landing::Late;
    execute::run_with(
        Schedule { landing, steals },
        program,
        instance,
        &mut Budget { left: ONE_RUN, cancel: &cancel },
        observer,
    )
}

/// A run that follows what memory holds.
pub fn inquire(program: &Program, instance: &Instance) -> Findings {
    let inquiry = Inquiry { instance: Some(instance), only_stores: false, visited_once: &[], excuses_revisits: false };
    execute::inquire(program, inquiry, &mut Budget { left: ONE_RUN, cancel: &Cancel::default() })
}

/// Whether the run has no violation but those that it lists.
pub fn is_conclusive(run: &Run) -> bool {
    run.exact && run.is_complete()
}
