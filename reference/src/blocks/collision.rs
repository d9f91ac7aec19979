//! Steps that write the same place: `revisit`, `injective`, `parallel-race` and `window-overlap`.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::seen::{MOST_HASHED, NO_BIT, Seen};
use super::{BlockRule, Layout, Steps};
use crate::eval::product;
use crate::{Budget, Fault, Unfinished, tuple};

type Found = Result<Option<u64>, Unfinished>;

/// What a step costs when windows are compared one by one.
const COMPARISON_COST: u64 = 32;

/// The numbers of the steps that show the earliest collision.
pub fn earliest(rule: BlockRule, steps: &Steps, budget: &mut Budget) -> Result<Option<Vec<u64>>, Unfinished> {
    let layout = steps.layout;
    let axes = &layout.world.spec.grid;
    let parallel = axes.iter().take_while(|axis| axis.parallel).count();
    let last = match rule {
        BlockRule::Revisit => first_return(steps, budget)?,
        BlockRule::Injective => first_shared(steps, 1, budget)?,
        BlockRule::Race if layout.operand.is_tiled() && axes[parallel..].iter().all(|axis| !axis.parallel) => {
            first_shared(steps, u64::try_from(product(&steps.sizes[parallel..])).unwrap_or(u64::MAX), budget)?
        }
        _ => first_clash(rule, steps, budget)?,
    };
    let Some(last) = last else { return Ok(None) };

    // To keep a bit a block, the walk forgot who wrote it. Walking again costs no more than it has already.
    let again = &mut Budget { left: u64::MAX, cancel: budget.cancel };
    let (step, window) = (steps.step(last), layout.window_at(&steps.step(last)));
    let same = |other: &[i32]| equal(layout.starts(other), layout.starts(&window));
    let first = steps.find(again, |n, other| match rule {
        BlockRule::Revisit | BlockRule::Injective => same(other),
        _ => layout.overlap(other, &window) && may_not_overlap(rule, layout, (&steps.step(n), other), (&step, &window)),
    })?;
    let left = match rule {
        BlockRule::Revisit => steps.find(again, |n, other| Some(n) > first && !same(other))?,
        _ => None,
    };
    Ok(Some(first.into_iter().chain(left).chain([last]).collect()))
}

/// Faster than `==`, which calls `memcmp`, on so few values.
#[inline]
fn equal(a: &[i32], b: &[i32]) -> bool {
    a.iter().zip(b).all(|(a, b)| a == b)
}

/// JAX's own test: a block that differs from the one before must be new.
fn first_return(steps: &Steps, budget: &mut Budget) -> Found {
    let (mut seen, mut block) = (Seen::new(steps), vec![0; steps.layout.dims.len()]);
    // The block before is known by its bit or, if it has none, by its indices.
    let (mut previous_bit, mut previous) = (NO_BIT, None);
    let found = steps.find_in_batches(budget, |batch| {
        seen.bits(batch).into_iter().enumerate().position(|(row, bit)| {
            let same_bit = std::mem::replace(&mut previous_bit, bit) == bit;
            if bit != NO_BIT {
                return !same_bit && !seen.insert_bit(bit);
            }
            batch.window(row, &mut block);
            if same_bit && previous.as_ref() == Some(&block) {
                return false;
            }
            previous.get_or_insert_with(Vec::new).clone_from(&block);
            !seen.insert(&block) || seen.is_full()
        })
    })?;
    seen.unless_full(found)
}

/// The first step to share a block with an earlier group of `group` consecutive steps.
fn first_shared(steps: &Steps, group: u64, budget: &mut Budget) -> Found {
    let (rank, mut seen) = (steps.layout.dims.len(), Seen::new(steps));
    let (mut current, mut blocks, mut next_group) = (Vec::new(), 0, 0);
    let found = steps.find(budget, |n, window| {
        let block = steps.layout.starts(window);
        if n == next_group {
            (0..blocks).for_each(|at| _ = seen.insert(&current[at * rank..][..rank]));
            (blocks, next_group) = (0, n.saturating_add(group));
            current.clear();
        }
        if blocks == 0 || !equal(&current[current.len() - rank..], block) {
            current.extend(block);
            blocks += 1;
        }
        seen.contains(block) || seen.is_full() || blocks > MOST_HASHED
    })?;
    if blocks > MOST_HASHED { Err(Unfinished) } else { seen.unless_full(found) }
}

/// Compares each window with the earlier ones that start near it.
fn first_clash(rule: BlockRule, steps: &Steps, budget: &mut Budget) -> Found {
    let layout = steps.layout;
    // Along one dimension that counts elements, windows are filed by start, so that neighbours can be found.
    let sliding =
        layout.dims.iter().positions(|dim| !dim.tile).max_by_key(|&at| layout.dims[at].extent / layout.dims[at].size);
    let mut filed: FxHashMap<Vec<i32>, Shelf> = FxHashMap::default();
    let (mut stored, mut work, allowed) = (0, 0, budget.left);
    let found = steps.find(budget, |n, window| {
        let tiles = layout.dims.iter().zip(window).filter(|(dim, _)| dim.tile).map(|(_, &index)| index);
        let shelf = filed.entry(tiles.collect()).or_default();
        let span = sliding.map_or(0..1, |at| layout.covered(window, at));
        if span.is_empty() {
            return false;
        }
        let (step, mut known) = (steps.step(n), false);
        work += COMPARISON_COST;
        for &(m, ref other) in shelf.by_start.range(span.start - shelf.longest..span.end).flat_map(|entry| entry.1) {
            work += 1;
            if layout.overlap(other, window) && may_not_overlap(rule, layout, (&steps.step(m), other), (&step, window))
            {
                return true;
            }
            known |= equal(other, window);
        }
        if !known {
            shelf.longest = shelf.longest.max(span.end - span.start);
            shelf.by_start.entry(span.start).or_default().push((n, window.to_vec()));
            stored += 1;
        }
        stored > MOST_HASHED / 4 || work > allowed
    })?;
    budget.spend(work.min(budget.left))?;
    if stored > MOST_HASHED / 4 || work > allowed { Err(Unfinished) } else { Ok(found) }
}

/// Distinct windows, each with the first step that wrote it.
#[derive(Default)]
struct Shelf {
    by_start: std::collections::BTreeMap<i128, Vec<(u64, Vec<i32>)>>,
    longest: i128,
}

/// Whether the rule forbids these two visits, each a step and its window, to overlap.
fn may_not_overlap(rule: BlockRule, layout: &Layout, a: (&[i128], &[i32]), b: (&[i128], &[i32])) -> bool {
    match rule {
        BlockRule::Race => parallel_difference(layout, a.0, b.0).is_some(),
        _ => a.1 != b.1,
    }
}

fn parallel_difference(layout: &Layout, a: &[i128], b: &[i128]) -> Option<usize> {
    layout.world.spec.grid.iter().enumerate().position(|(at, axis)| axis.parallel && a[at] != b[at])
}

pub fn describe(rule: BlockRule, layout: &Layout, steps: &[&[i128]], windows: &[Vec<i32>]) -> Option<Fault> {
    let (name, span) = (layout.name(), layout.operand.map_span);
    let block = |at: usize| tuple(layout.starts(&windows[at]));
    let same = |a: usize, b: usize| layout.starts(&windows[a]) == layout.starts(&windows[b]);
    match (rule, steps) {
        (BlockRule::Revisit, &[a, b, c]) if same(0, 2) && !same(0, 1) => {
            let end = predecessor(b, &layout.world.grid);
            // The run's end is only named if it really is one.
            let run = end != a && layout.starts(&layout.window_at(&end)) == layout.starts(&windows[0]);
            let before =
                if run { format!("steps {} through {}", tuple(a), tuple(end)) } else { format!("step {}", tuple(a)) };
            let message =
                format!("step {} revisits block {} of {name}, which was left after {before}", tuple(c), block(2));
            let label = format!(
                "{} at step {}, {} at step {}, then {} again",
                block(0),
                tuple(a),
                block(1),
                tuple(b),
                block(2)
            );
            Some(Fault::new(span, message, label))
        }
        (BlockRule::Injective, &[a, b]) if same(0, 1) => {
            let message = format!("steps {} and {} share block {} of {name}", tuple(a), tuple(b), block(1));
            Some(Fault::new(span, message, format!("{} at both steps", block(1))))
        }
        (BlockRule::Race, &[a, b]) if layout.overlap(&windows[0], &windows[1]) => {
            let axis = parallel_difference(layout, a, b)?;
            let what = if same(0, 1) {
                format!("block {}", block(1))
            } else {
                format!("the overlapping windows {} and {}", block(0), block(1))
            };
            let message = format!("steps {} and {} can run at once, and write {what} of {name}", tuple(a), tuple(b));
            Some(Fault::new(
                span,
                message,
                format!("the steps differ on parallel axis {axis}, but this does not keep them apart"),
            ))
        }
        (BlockRule::Overlap, &[a, b]) if windows[0] != windows[1] && layout.overlap(&windows[0], &windows[1]) => {
            let message = format!("steps {} and {} write different windows of {name} that overlap", tuple(a), tuple(b));
            Some(Fault::new(span, message, format!("the windows start at {} and {}", block(0), block(1))))
        }
        _ => None,
    }
}

fn predecessor(step: &[i128], grid: &[i128]) -> Vec<i128> {
    let mut before = step.to_vec();
    for (at, size) in before.iter_mut().zip(grid).rev() {
        if *at > 0 {
            *at -= 1;
            break;
        }
        *at = size - 1;
    }
    before
}
