//! Sizes each probe's array from the indices that the executor shows.

use std::collections::BTreeSet;

use gridproof::reference::execute::Access;
use itertools::Itertools;

use super::Dialect;
use super::draft::Draft;
use super::probes::{MEASURING, Probe};
use crate::Dice;
use crate::programs::{runs, twin};

/// While it is measured, an array has this length, and its index 0 is moved to the middle.
const AMPLE: i128 = i32::MAX as i128;
const MIDDLE: i128 = 1 << 30;
/// JAX's interpreter allocates each array.
const LONGEST_IN_PALLAS: i128 = 4096;

/// The draft's text. If `faulty`, most probes fail on some instance. If not, none does.
pub fn fitted(draft: &mut Draft, faulty: bool) -> String {
    let seen = indices(draft);
    draft.lines.retain(|line| !line.contains(MEASURING));
    draft.probes.iter().zip(seen).fold(draft.text(), |text, (probe, seen)| {
        let fails = faulty && !draft.dice.one_in(4);
        let Some(seen) = seen else {
            // A probe that never runs must be proved so.
            return filled(&text, probe, 1, draft.dice.pick(&["", " - 9"]));
        };
        let (Some(&low), Some(&high)) = (seen.first(), seen.last()) else { return filled(&text, probe, 8, " & 3") };
        let longest = if draft.dialect == Dialect::Pallas { LONGEST_IN_PALLAS } else { AMPLE };
        let is_wide = high - low >= longest || low.abs() >= AMPLE;
        if let Some(value) = probe.value.as_ref().filter(|_| is_wide || draft.dice.one_in(3)) {
            let claim = multiple(value, &seen, fails).filter(|_| draft.dialect == Dialect::Whole && !is_wide);
            let statement = claim.filter(|_| draft.dice.one_in(2));
            let statement = statement.unwrap_or_else(|| pinpoint(probe, value, &seen, fails, draft.dice));
            return filled(&text.replace(&probe.load(value), &statement), probe, 1, "");
        } else if is_wide {
            return filled(&text, probe, 8, " & 3");
        }
        let (low, high) = match fails {
            true if low == high => (low + 1, high + 1),
            true if draft.dice.one_in(2) => (low + 1, high),
            true => (low, high - 1),
            false => (low, high),
        };
        filled(&text, probe, high - low + 1, &less(low))
    })
}

fn filled(text: &str, probe: &Probe, length: i128, shift: &str) -> String {
    text.replace(&format!("\"{}\"", probe.length), &length.to_string()).replace(&probe.shift, shift)
}

fn less(amount: i128) -> String {
    match amount.clamp(-AMPLE, AMPLE) {
        0 => String::new(),
        amount @ 1.. => format!(" - {amount}"),
        amount => format!(" + {}", -amount),
    }
}

/// A statement that fails when the value is one number: one that it takes, or a neighbour that it never does.
fn pinpoint(probe: &Probe, value: &str, seen: &BTreeSet<i128>, fails: bool, dice: &mut Dice) -> String {
    let neighbours = seen.iter().flat_map(|at| [at - 1, at + 1]).filter(|at| !seen.contains(at));
    let numbers = if fails { seen.iter().copied().collect_vec() } else { neighbours.collect() };
    let number = dice.pick(&numbers).clamp(-AMPLE, AMPLE);
    format!("read({}[where(({value}) == {number}, 1, 0)])", probe.array)
}

/// The strongest true `multiple_of` about the value, or one that claims twice as much.
fn multiple(value: &str, seen: &BTreeSet<i128>, fails: bool) -> Option<String> {
    let low = *seen.first()?;
    let stride = seen.iter().fold(0, |stride, at| num_integer::gcd(stride, at - low));
    let divisor = if fails { 2 * stride } else { stride };
    (2..AMPLE).contains(&divisor).then(|| format!("multiple_of({value}{}, {divisor})", less(low)))
}

/// The draft with arrays that hold any index. One that is only a value is split over two axes, to fit all of int32.
fn ample(draft: &Draft) -> String {
    draft.probes.iter().fold(draft.text().replace(MEASURING, ""), |text, probe| match &probe.value {
        Some(value) => {
            let split = format!("read({}[(({value}) >> 16) + 32768, ({value}) & 65535])", probe.array);
            text.replace(&probe.load(value), &split).replace(&format!("\"{}\"", probe.length), "65536, 65536")
        }
        None => filled(&text, probe, AMPLE, &less(-MIDDLE)),
    })
}

/// For each probe that is reached, the indices that it is known to take on any instance.
fn indices(draft: &Draft) -> Vec<Option<BTreeSet<i128>>> {
    let (text, mut seen) = (ample(draft), vec![None; draft.probes.len()]);
    let Ok(program) = runs::load(&text) else { return seen };
    let probe_of = program.refs.iter().map(|it| draft.probes.iter().position(|probe| probe.array == it.label));
    let probe_of = probe_of.collect_vec();
    let mut note = |access: &Access| {
        let Some(probe) = probe_of[access.of.0] else { return };
        let index = |at: &Vec<i128>| match draft.probes[probe].value {
            Some(_) => (at[0] - 32768) * 65536 + at[1],
            None => at[0] - MIDDLE,
        };
        seen[probe].get_or_insert_with(BTreeSet::new).extend(access.elements.iter().flatten().map(index));
    };
    let mut unsure = runs::instances(&program);
    unsure.retain(|instance| !runs::is_conclusive(&runs::run(&program, instance, Some(&mut note))));
    for twin in if unsure.is_empty() { vec![] } else { twin::twins(&text) } {
        unsure.iter().for_each(|instance| _ = runs::run(&twin.program, instance, Some(&mut note)));
    }
    seen
}
