//! The oracle for refutations of a spec with inexact tables or unknown values. It uses only the reference engine.
//!
//! Such a refutation stands only if no choice of those values avoids every fault.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use gridproof::Cancel;
use gridproof::check;
use gridproof::reference::{self, Budget, Eval, Unfinished, World, advance};
use gridproof::rules::Rule;
use gridproof::spec::{Instance, Loop, Point, RuleId, Spec, Subject, Table};
use itertools::Itertools;

/// In the reference engine's units.
const ENUMERATION: u64 = 1 << 20;
const POINT_COST: u64 = 64;
/// Of a longer range of unknown values, this many are tried at each end and on each side of zero.
const TRIED: i128 = 3;
/// Ways to choose the unknown values of all the stores in a race. There are too many to try each.
const STRATEGIES: u64 = 8;

/// How the faults on `found` can be avoided, if a short search shows that they can.
pub fn avoidable(spec: &Spec, rule: &Rule, subject: Subject, found: &Instance) -> Option<String> {
    if !spec.tables.iter().any(is_inexact) && !has_unknowns(spec, subject) {
        return None;
    }
    let (check, cancel) = (Check { spec, rule, subject }, &Cancel::default());
    let budget = || Budget { left: ENUMERATION, cancel };
    let with = |choice: Vec<Arc<[i32]>>| format!("with the inexact tables {choice:?}");
    match check.with_the_same_exact_values(found, &mut budget()) {
        Ok(Some(choice)) => Some(format!("{}, some choice of the unknown values has no fault", with(choice))),
        _ => {
            let choice = check.with_any_exact_values(found, &mut budget()).ok()??;
            Some(format!("{}, no exact values that are admitted have a fault", with(choice)))
        }
    }
}

pub fn has_unknowns(spec: &Spec, subject: Subject) -> bool {
    let own = if let Subject::Site(n) = subject { Some(n) } else { None };
    spec.writers(subject, RuleId::ParallelRace)
        .into_iter()
        .chain(own)
        .any(|n| spec.sites[n].loops.iter().any(|each| each.unknown.is_some()))
}

fn is_inexact(table: &Table) -> bool {
    table.inexact.is_some() && table.values.is_none()
}

/// The values of the inexact tables.
type Choice = Vec<Arc<[i32]>>;

struct Check<'a> {
    spec: &'a Spec,
    rule: &'a Rule,
    subject: Subject,
}

impl Check<'_> {
    fn of_inexact<T: Clone>(&self, each_table: &[T]) -> Vec<T> {
        self.spec.tables.iter().zip(each_table).filter(|(table, _)| is_inexact(table)).map(|it| it.1.clone()).collect()
    }

    fn with_the_same_exact_values(&self, found: &Instance, budget: &mut Budget) -> reference::Search<Choice> {
        let mut spec = self.spec.clone();
        for (param, &value) in spec.params.iter_mut().zip(&found.params) {
            (param.min, param.max) = (value, value);
        }
        for (table, values) in spec.tables.iter_mut().zip(&found.tables).filter(|(table, _)| !is_inexact(table)) {
            table.values = Some(values.clone());
        }
        reference::each_instance(&spec, budget, |world, budget| {
            Ok((!self.must_fail(world, budget)?).then(|| self.of_inexact(&world.instance.tables)))
        })
    }

    /// The real inexact tables may not admit the counterexample's exact values. Then they must admit others that fail.
    fn with_any_exact_values(&self, found: &Instance, budget: &mut Budget) -> reference::Search<Choice> {
        let shapes = self.of_inexact(&World::new(self.spec, found).table_shapes);
        if shapes.is_empty() {
            return Ok(None);
        }
        let mut fails = BTreeMap::<Choice, bool>::new();
        reference::each_instance(self.spec, budget, |world, budget| {
            if self.of_inexact(&world.table_shapes) == shapes {
                let fails = fails.entry(self.of_inexact(&world.instance.tables)).or_default();
                *fails = *fails || self.must_fail(world, budget)?;
            }
            Ok(None::<()>)
        })?;
        Ok(fails.into_iter().find_map(|(choice, fails)| (!fails).then_some(choice)))
    }

    /// False only if some choice of the unknown values leaves this instance with no fault.
    fn must_fail(&self, world: &World, budget: &mut Budget) -> Result<bool, Unfinished> {
        let (Subject::Site(n), true) = (self.subject, has_unknowns(self.spec, self.subject)) else {
            return Ok(check::walk(world, self.rule, self.subject, budget)?.is_some());
        };
        match self.rule.id {
            RuleId::ParallelRace => {
                (0..STRATEGIES).try_fold(true, |all, each| Ok(all && self.races(world, each, budget)?))
            }
            // What JAX decides while compiling needs no point to run.
            _ if check::shows_fault(world, self.rule, self.subject, &[]) => Ok(true),
            _ => programs(world, budget)?
                .iter()
                .try_fold(false, |any, program| Ok(any || self.fails_from(world, n, program, budget)?)),
        }
    }

    /// A `range` takes all of its values, so one that fails is enough. An unknown takes only one, so all must fail.
    fn fails_from(&self, world: &World, site: usize, at: &Point, budget: &mut Budget) -> Result<bool, Unfinished> {
        budget.spend(POINT_COST)?;
        if check::shows_fault(world, self.rule, self.subject, std::slice::from_ref(at)) {
            return Ok(true);
        }
        let Some(each) = self.spec.sites[site].loops.get(at.loops.len()) else { return Ok(false) };
        let inner = inside(world, each, at, budget)?;
        let needs_all = each.unknown.is_some() && !inner.is_empty();
        for point in &inner {
            if self.fails_from(world, site, point, budget)? != needs_all {
                return Ok(!needs_all);
            }
        }
        Ok(needs_all)
    }

    /// Whether two stores race when each unknown takes its first value, its last, or one that a hash picks.
    fn races(&self, world: &World, strategy: u64, budget: &mut Budget) -> Result<bool, Unfinished> {
        let (mut pending, mut stores) = (Vec::new(), Vec::new());
        for (program, site) in programs(world, budget)?
            .into_iter()
            .cartesian_product(self.spec.writers(self.subject, RuleId::ParallelRace))
        {
            pending.push(Point { site: Some(site), ..program });
        }
        while let Some(at) = pending.pop() {
            let Some(each) = self.spec.sites[at.site.expect("set above")].loops.get(at.loops.len()) else {
                stores.push(at);
                continue;
            };
            let mut inner = inside(world, each, &at, budget)?;
            if each.unknown.is_some() && !inner.is_empty() {
                let mut hasher = DefaultHasher::new();
                (strategy, &at.step, &at.cluster, &at.loops, at.site).hash(&mut hasher);
                let picks = [0, inner.len() - 1, hasher.finish() as usize % inner.len()];
                inner = vec![inner.swap_remove(picks[strategy.min(2) as usize])];
            }
            pending.extend(inner);
        }
        for (a, b) in stores.iter().sorted().tuple_combinations() {
            budget.spend(POINT_COST)?;
            if check::shows_fault(world, self.rule, self.subject, &[a.clone(), b.clone()]) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Each block of the cluster at each step.
fn programs(world: &World, budget: &mut Budget) -> Result<Vec<Point>, Unfinished> {
    let (mut at, mut all) = (Eval::new(world).point().clone(), Vec::new());
    while world.steps() > 0 {
        budget.spend(POINT_COST)?;
        all.push(at.clone());
        if !advance(&mut at.cluster, &world.cluster) && !advance(&mut at.step, &world.grid) {
            break;
        }
    }
    Ok(all)
}

/// The points just inside a loop that is entered at `at`.
fn inside(world: &World, each: &Loop, at: &Point, budget: &mut Budget) -> Result<Vec<Point>, Unfinished> {
    let range = Eval::at(world, at).range(each);
    let values: Vec<i128> = if each.unknown.is_some() && range.count > 4 * TRIED {
        let ends = (0..TRIED).flat_map(|n| [range.nth(n), range.nth(range.count - 1 - n)]);
        (-TRIED..=TRIED).filter(|&value| range.contains(value)).chain(ends).collect()
    } else {
        budget.spend(u64::try_from(range.count).map_or(u64::MAX, |count| count.saturating_mul(POINT_COST)))?;
        range.iter().collect()
    };
    Ok(values.into_iter().map(|value| Point { loops: [&at.loops[..], &[value]].concat(), ..at.clone() }).collect())
}
