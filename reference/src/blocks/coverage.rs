//! The first part of an output that no step writes.

use rustc_hash::FxHashSet;

use super::seen::{MOST_HASHED, Seen};
use super::{Layout, Steps};
use crate::eval::advance;
use crate::{Budget, Fault, Unfinished, tuple};

type Hole = Result<Option<Vec<i128>>, Unfinished>;

pub fn first_hole(steps: &Steps, budget: &mut Budget) -> Hole {
    let layout = steps.layout;
    let units = layout.units();
    if units.contains(&0) {
        return Ok(None);
    }
    if layout.operand.is_tiled() {
        return first_missing_tile(steps, &units, budget);
    }
    let mut windows: FxHashSet<Box<[i32]>> = FxHashSet::default();
    let overflowed = steps.find(budget, |_, window| windows.insert(window.into()) && windows.len() > MOST_HASHED)?;
    overflowed.map_or(Ok(()), |_| Err(Unfinished))?;
    first_uncovered(layout, &units, windows.iter().map(|window| &window[..]).collect(), 0, budget)
}

fn first_missing_tile(steps: &Steps, units: &[i128], budget: &mut Budget) -> Hole {
    let mut seen = Seen::new(steps);
    steps.find(budget, |_, window| seen.insert(window) && seen.is_full())?;
    seen.unless_full(())?;
    // This ends soon: there are no more written blocks than steps.
    let (mut block, mut narrow) = (vec![0; units.len()], vec![0; units.len()]);
    loop {
        narrow.iter_mut().zip(&block).for_each(|(narrow, &wide)| *narrow = wide as i32);
        if block.iter().any(|&index| index > i32::MAX.into()) || !seen.contains(&narrow) {
            return Ok(Some(block));
        }
        if !advance(&mut block, units) {
            return Ok(None);
        }
    }
}

/// Sweeps dimension `at`. Cover can only get worse at position 0 or where a window ends.
fn first_uncovered(layout: &Layout, units: &[i128], mut windows: Vec<&[i32]>, at: usize, budget: &mut Budget) -> Hole {
    if at == units.len() {
        return Ok(windows.is_empty().then(Vec::new));
    }
    windows.sort_by_key(|window| std::cmp::Reverse(layout.covered(window, at).start));
    let (mut position, mut active) = (0, Vec::new());
    while position < units[at] {
        while let Some(window) = windows.pop_if(|window| layout.covered(window, at).start <= position) {
            active.push(window);
        }
        active.retain(|window| layout.covered(window, at).end > position);
        budget.spend(1 + active.len() as u64)?;
        if let Some(rest) = first_uncovered(layout, units, active.clone(), at + 1, budget)? {
            return Ok(Some([vec![position], rest].concat()));
        }
        position =
            active.iter().map(|window| layout.covered(window, at).end).min().expect("something covers this position");
    }
    Ok(None)
}

pub fn fault(layout: &Layout, block: Vec<i128>) -> Fault {
    let unit = if layout.operand.is_tiled() { "block" } else { "position" };
    let message = format!("no step writes {unit} {} of {}", tuple(&block), layout.name());
    let label = match layout.world.steps() {
        0 => "the grid is empty, so this never runs".to_owned(),
        _ => format!("this never reaches {} on the grid {}", tuple(&block), tuple(&layout.world.grid)),
    };
    Fault { block: Some(block), ..Fault::new(layout.operand.map_span, message, label) }
}
