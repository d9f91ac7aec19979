//! The block that an operand has at each of some steps, and the rules that those steps break.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::reference::blocks::{BlockRule, Layout};
use crate::reference::{Judge, World, advance};
use crate::rules::Rule;
use crate::spec::{Point, RuleId, Subject};

/// One operand at one step.
pub struct Visit {
    pub window: Vec<i32>,
    pub marks: Vec<Mark>,
}

pub struct Mark {
    pub rule: RuleId,
    /// The earlier step that this one collides with.
    pub with: Option<Vec<i128>>,
}

pub fn first_steps(world: &World, count: usize) -> Vec<Vec<i128>> {
    let first = (world.steps() > 0).then(|| vec![0; world.grid.len()]);
    let next = |step: &Vec<i128>| {
        let mut next = step.clone();
        advance(&mut next, &world.grid).then_some(next)
    };
    std::iter::successors(first, next).take(count).collect()
}

/// An operand's visits at `steps`, which are in order. Collisions are found among these steps only.
pub fn visits(world: &World, subject: Subject, steps: &[Vec<i128>], rules: &[&'static Rule]) -> Vec<Visit> {
    let layout = Layout::new(world, subject);
    let point = |at: usize| Point { step: steps[at].clone(), ..Point::default() };
    let windows: Vec<Vec<i32>> = steps.iter().map(|step| layout.window_at(step)).collect();
    let differ_in_parallel = |a: usize, b: usize| {
        world.spec.grid.iter().enumerate().any(|(n, axis)| axis.parallel && steps[a][n] != steps[b][n])
    };
    // A block's first visit, and the first that can run beside it. Any step that races does so with one of the two.
    let mut visitors: FxHashMap<&[i32], Vec<usize>> = FxHashMap::default();
    let visits = windows.iter().enumerate().map(|(at, window)| {
        let visitors = visitors.entry(layout.starts(window)).or_insert(vec![at]);
        let first = visitors[0];
        if visitors.len() == 1 && differ_in_parallel(first, at) {
            visitors.push(at);
        }
        let marks = rules.iter().filter_map(|rule| {
            let Judge::Blocks(kind) = Judge::of(rule.id) else { return None };
            let breaks = |at: &[usize]| kind.fault_at(&layout, &at.iter().map(|&at| point(at)).collect_vec()).is_some();
            let with = match kind {
                BlockRule::Coverage => return None,
                BlockRule::Bounds => return breaks(&[at]).then_some(Mark { rule: rule.id, with: None }),
                BlockRule::Revisit => Some(first).filter(|&first| breaks(&[first, at.saturating_sub(1), at])),
                BlockRule::Injective => Some(first).filter(|&first| breaks(&[first, at])),
                _ if layout.operand.is_tiled() => visitors.iter().copied().find(|&other| breaks(&[other, at])),
                _ => (0..at).find(|&other| layout.overlap(&windows[other], window) && breaks(&[other, at])),
            };
            Some(Mark { rule: rule.id, with: Some(steps[with?].clone()) })
        });
        Visit { window: window.clone(), marks: marks.collect() }
    });
    visits.collect()
}
