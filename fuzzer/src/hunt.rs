//! Searches a user's own spec for a counterexample, by trying instances and steps. Finding none proves nothing.

use std::time::{Duration, Instant};

use gridproof::check::{self, Check, Counterexample, Kernel, Options, Planned, Verdict};
use gridproof::prove::{Candidate, Method};
use gridproof::reference::blocks::Layout;
use gridproof::reference::{Budget, Eval, World};
use gridproof::spec::{self, Instance, Point, Spec, Subject};
use itertools::Itertools;
use rayon::prelude::*;

use crate::sample::Sampler;
use crate::{Dice, seeded_bytes};

/// In the reference engine's units. The first instance gets a longer walk, since it may be the only one.
const WALK: u64 = 1 << 16;
const FIRST_WALK: u64 = 1 << 24;
/// Steps tried where a walk cannot finish.
const PROBES: usize = 48;

#[derive(Clone, Copy)]
pub struct Hunt {
    pub seed: u64,
    /// Instances to try for each check.
    pub runs: u64,
    pub time: Option<Duration>,
}

/// The kernel, with each check refuted or unknown, and the most instances that any check was tried on.
pub fn hunt(spec: Spec, hunt: Hunt, options: &Options) -> spec::Result<(Kernel, u64)> {
    check::admit(&spec, options)?;
    let start = check::smallest_instance(&spec, options)?;
    let (began, planned) = (Instant::now(), check::plan(&spec, options));
    let mut checks: Vec<(Check, Option<Sampler>)> = planned
        .iter()
        .map(|&Planned { rule, subject, waived }| {
            let (verdict, sampler) = match (waived, subject, &start) {
                (Some(reason), ..) => (Verdict::Waived(reason), None),
                (_, Subject::Note(n), _) => (Verdict::Unknown(check::reason_of(&spec.notes[n])), None),
                (.., Err(reason)) => (Verdict::Unknown(reason.clone().behind("no instance to start from")), None),
                (.., Ok(start)) => (Verdict::Unknown("".into()), Some(Sampler::new(&spec, start.clone()))),
            };
            (Check { rule, subject, verdict }, sampler)
        })
        .collect();
    let mut runs = 0;
    while runs < hunt.runs
        && checks.iter().any(|check| check.1.is_some())
        && hunt.time.is_none_or(|time| began.elapsed() < time)
        && !options.cancel.requested()
    {
        checks.par_iter_mut().for_each(|(check, open)| {
            let Some(sampler) = open else { return };
            let bytes = seeded_bytes(hunt.seed, runs, 8192);
            let dice = &mut Dice::new(&bytes);
            let instance = if runs == 0 { start.as_ref().expect("there is a sampler") } else { sampler.next(dice) };
            let found = try_instance(&spec, check, instance, if runs == 0 { FIRST_WALK } else { WALK }, dice, options);
            let verdict = found.map(|found| check::settle(&spec, check.rule, check.subject, found, options));
            check.verdict = match verdict {
                Some(refuted @ Verdict::Refuted(_)) => {
                    *open = None;
                    refuted
                }
                _ => Verdict::Unknown(format!("no counterexample in {} tries, which is not a proof", runs + 1).into()),
            };
        });
        runs += 1;
    }
    let checks = checks.into_iter().map(|check| check.0).collect();
    Ok((Kernel::new(spec, checks), runs))
}

fn try_instance(
    spec: &Spec,
    check: &Check,
    instance: &Instance,
    units: u64,
    dice: &mut Dice,
    options: &Options,
) -> Option<Box<Counterexample>> {
    let world = World::new(spec, instance);
    if let Ok(walked) =
        check::walk(&world, check.rule, check.subject, &mut Budget { left: units, cancel: &options.cancel })
    {
        return walked.map(|fault| {
            Box::new(Counterexample {
                instance: instance.clone(),
                fault,
                earliest: true,
                method: Method::Walk,
                executed: None,
            })
        });
    }
    let points: Vec<Point> = (0..PROBES).map(|_| random_point(&world, check.subject, dice)).sorted().dedup().collect();
    let mut witnesses: Vec<Vec<Point>> = points.iter().map(|point| vec![point.clone()]).collect();
    if let Subject::Operand(_) = check.subject {
        let layout = Layout::new(&world, check.subject);
        let windows: Vec<Vec<i32>> = points.iter().map(|point| layout.window_at(&point.step)).collect();
        for (a, c) in (0..points.len())
            .tuple_combinations()
            .filter(|&(a, c)| layout.overlap(&windows[a], &windows[c]))
            .take(PROBES)
        {
            let between = (a..c).find(|&b| windows[b] != windows[a]);
            witnesses.extend(
                [Some(vec![a, c]), between.map(|b| vec![a, b, c])]
                    .into_iter()
                    .flatten()
                    .map(|at| at.iter().map(|&at| points[at].clone()).collect()),
            );
        }
    }
    let points = witnesses.into_iter().find(|points| check::shows_fault(&world, check.rule, check.subject, points))?;
    let candidate =
        Candidate { instance: instance.clone(), points, block: None, earliest: false, method: Method::Walk };
    check::confirm(spec, check.rule, check.subject, candidate, options).counterexample().cloned().map(Box::new)
}

fn random_point(world: &World, subject: Subject, dice: &mut Dice) -> Point {
    let mut within = |sizes: &[i128]| sizes.iter().map(|size| dice.edgy(0..=size - 1)).collect();
    let mut point = Point { step: within(&world.grid), ..Point::default() };
    if let Subject::Site(n) = subject {
        point.cluster = within(&world.cluster);
        for each in &world.spec.sites[n].loops {
            let range = Eval::at(world, &point).range(each);
            point.loops.push(range.nth(dice.edgy(0..=range.count - 1)));
        }
    }
    point
}
