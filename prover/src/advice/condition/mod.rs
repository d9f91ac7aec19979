//! Finds a simple condition under which a symbolic spec is proved.
//!
//! Instances near the counterexamples are run, and sorted into safe and failing. The guess is a few simple
//! statements that rule out every failing one and keep as many safe ones as they can. If the prover refutes the
//! guess, its counterexample is one more failing instance. A safe instance on which the doubtful code really runs
//! always remains, so the condition is never vacuous.

mod landmarks;
mod samples;
mod statements;

use itertools::Itertools;

use self::landmarks::Landmarks;
use self::samples::{Outcome, Sample, Samples};
use self::statements::Statement;
use super::draft::Draft;
use crate::check::{self, Check, Condition, Kernel, Options, Status, Verdict};
use crate::reference::{self, Budget, World};
use crate::spec::{Instance, RuleId, Setting, Spec, Subject};

const ROUNDS: usize = 4;
const MOST_STATEMENTS: usize = 6;
/// For checking the assumptions on one instance, in the reference engine's units.
const ADMISSION: u64 = 1 << 22;

/// For every check that is not proved or, failing that, for those that want to know more about a table.
pub fn find(kernel: &Kernel, settings: &[Setting], options: &Options) -> Option<Condition> {
    kernel.spec.only_instance().is_none().then_some(())?;
    let open = kernel.checks.iter().positions(|check| check.verdict.status() > Status::Proved).collect_vec();
    // A note has nothing to evaluate, so no assumption can settle it.
    let judged = open.iter().copied().filter(|&at| !matches!(kernel.checks[at].subject, Subject::Note(_)));
    let among = |wanted: &dyn Fn(&Check) -> bool| judged.clone().filter(|&at| wanted(&kernel.checks[at])).collect_vec();
    let inexact =
        |check: &Check| check.verdict.status() == Status::Unknown && kernel.spec.doubt(check.subject).is_some();
    let choices = [
        among(&|_| true),
        // No simple statement says that a table reaches every block.
        among(&|check| inexact(check) && check.rule.id != RuleId::Coverage),
        among(&|check| {
            inexact(check) && matches!(check.rule.id, RuleId::BlockBounds | RuleId::RefBounds | RuleId::BarrierBounds)
        }),
    ];
    choices.into_iter().dedup().filter(|checks| !checks.is_empty()).find_map(|checks| {
        let statements = search(kernel, &checks.iter().map(|&at| &kernel.checks[at]).collect_vec(), settings, options)?;
        Some(Condition { statements, complete: checks == open, checks })
    })
}

fn search(kernel: &Kernel, open: &[&Check], settings: &[Setting], options: &Options) -> Option<Vec<String>> {
    let spec = &kernel.spec;
    let mut seeds: Vec<Instance> =
        open.iter().filter_map(|check| Some(check.verdict.replayable()?.instance.clone())).collect();
    let mut samples = Samples::new(spec, open, &options.cancel);
    seeds.dedup();
    seeds.iter().for_each(|seed| samples.add_failing(seed));
    if seeds.is_empty() {
        seeds.push(check::smallest_instance(spec, options).ok()?.ok()?);
    }
    let draft = Draft::new(spec)?;
    let landmarks = Landmarks::new(&draft, open);
    samples.survey(&seeds[0], &landmarks);
    for _ in 0..ROUNDS {
        let (condition, witness) = choose(&statements::all(&draft, &landmarks, &samples), spec, &samples.list)?;
        let mut narrowed = draft.apply(&[draft.append(&draft.root, "assume", &condition, None)], settings)?;
        let budget = &mut Budget { left: ADMISSION, cancel: &options.cancel };
        reference::admits(&World::new(&narrowed, witness), budget).ok()?.ok()?;
        // Treat every table as exact. That changes no proof, and turns what would be an unknown into a
        // counterexample, from which the next round can learn.
        narrowed.tables.iter_mut().for_each(|table| table.inexact = None);
        // What was proved stays proved under more assumptions.
        let mut verdicts = open.iter().map(|check| check::decide(&narrowed, check.rule, check.subject, options));
        match verdicts.find(|verdict| verdict.status() != Status::Proved) {
            Some(Verdict::Refuted(found)) => {
                samples.add_failing(&found.instance);
                samples.explore(&found.instance, &landmarks);
            }
            Some(_) => return None,
            None => {
                // A proof is given only once the spec's own sizes and assumptions are known to make sense.
                let admitted = kernel.checks.iter().any(|check| check.verdict.status() == Status::Proved);
                return (admitted || matches!(check::admit(&narrowed, options), Ok(None))).then_some(condition);
            }
        }
    }
    None
}

/// Statements that no failing sample meets, and a safe sample that meets them all.
fn choose<'s>(statements: &[Statement], spec: &Spec, samples: &'s [Sample]) -> Option<(Vec<String>, &'s Instance)> {
    let worlds: Vec<World> = samples.iter().map(|sample| World::new(spec, &sample.instance)).collect();
    let meets: Vec<Vec<bool>> = statements.iter().map(|each| worlds.iter().map(&each.holds).collect()).collect();
    let left = |chosen: &[usize], outcome: Outcome| -> Vec<usize> {
        (0..samples.len()).filter(|&n| samples[n].outcome == outcome && chosen.iter().all(|&at| meets[at][n])).collect()
    };
    let mut chosen = Vec::new();
    while let (safe, failing @ [first, ..]) = (left(&chosen, Outcome::Safe), &left(&chosen, Outcome::Failing)[..]) {
        let kept = |at: usize, among: &[usize]| among.iter().filter(|&&n| meets[at][n]).count();
        let useful = (0..statements.len()).filter(|&at| !meets[at][*first] && kept(at, &safe) > 0);
        // A grid that is too long to walk is likely safe too, and to ignore it would favour tiny ones.
        let hopeful = [&safe[..], &left(&chosen, Outcome::Unclear)].concat();
        chosen.push(useful.min_by_key(|&at| (hopeful.len() - kept(at, &hopeful), kept(at, failing)))?);
    }
    for at in chosen.clone() {
        let others: Vec<usize> = chosen.iter().copied().filter(|&other| other != at).collect();
        if left(&others, Outcome::Failing).is_empty() {
            chosen = others;
        }
    }
    chosen.sort_unstable();
    let witness = &samples[*left(&chosen, Outcome::Safe).first()?].instance;
    let condition: Vec<String> = chosen.iter().map(|&at| statements[at].text.clone()).coalesce(as_range).collect();
    (1..=MOST_STATEMENTS).contains(&condition.len()).then_some((condition, witness))
}

/// `0 <= t < 8` for `t >= 0` and `t < 8`.
fn as_range(lower: String, upper: String) -> Result<String, (String, String)> {
    match lower.split_once(" >= ") {
        Some((name, low)) if upper.starts_with(&format!("{name} <")) => Ok(format!("{low} <= {upper}")),
        _ => Err((lower, upper)),
    }
}
