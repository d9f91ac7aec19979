//! A short look at one instance. It rejects most guesses in microseconds, and proves nothing.

use crate::Cancel;
use crate::reference::{Budget, Eval, Fault, Judge, Unfinished, Walked, Witness, World};
use crate::rules::Rule;
use crate::spec::{Spec, Subject};

/// In the reference engine's units.
const WALK: u64 = 2048;

/// Walks the first steps. If there are more, tries the last one, and the place of a fault that was `seen` before.
pub fn fault(world: &World, rule: &Rule, subject: Subject, seen: Option<&Fault>) -> Walked {
    let cancel = &Cancel::default();
    let budget = || Budget { left: WALK, cancel };
    Judge::of(rule.id).walk(world, subject, &mut budget()).or_else(|Unfinished| {
        let again = seen.and_then(|seen| {
            let witness = Witness { points: seen.points.clone(), block: seen.block.clone() };
            Judge::of(rule.id).confirm(world, subject, &witness, &mut budget()).ok()?
        });
        let last: Vec<i128> = world.grid.iter().map(|size| size - 1).collect();
        let at_last = || Judge::of(rule.id).at_step(world, subject, &last, &mut budget())?.ok()?;
        again.or_else(|| world.has_step(&last).then(at_last)?).map(Some).ok_or(Unfinished)
    })
}

/// Whether the subject runs at all, without which a proof about it says nothing.
pub fn runs(world: &World, subject: Subject) -> Result<bool, Unfinished> {
    let anywhere = Judge::Points(|_, _| Some(Fault::default()));
    let budget = &mut Budget { left: 16 * WALK, cancel: &Cancel::default() };
    Ok(world.steps() > 0 && anywhere.walk(world, subject, budget)?.is_some())
}

/// The reference engine trusts the sizes, so an instance that was made up must pass this first.
pub fn has_valid_sizes(spec: &Spec, world: &World) -> bool {
    let mut eval = Eval::new(world);
    spec.sizes.iter().all(|size| eval.value(size.value) >= size.at_least)
}
