//! The blocks that each step touches, with collisions marked.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::snippet::{Style, printable};
use crate::check::{self, Options};
use crate::reference::blocks::{BlockRule, Layout, Steps};
use crate::reference::{Judge, World, tuple};
use crate::spec::{Instance, Point, Spec, Subject};

/// One operand at one step.
pub struct Visit {
    pub window: Vec<i32>,
    pub marks: Vec<Mark>,
}

pub struct Mark {
    pub rule: &'static str,
    /// The earlier step that this one collides with.
    pub with: Option<Vec<i128>>,
}

/// An operand's visits at `steps`, which are in order. Collisions are found among these steps only.
pub fn visits(world: &World, subject: Subject, steps: &[Vec<i128>], options: &Options) -> Vec<Visit> {
    let layout = Layout::new(world, subject);
    let planned = check::plan(world.spec, options)
        .into_iter()
        .filter(|planned| planned.subject == subject && planned.waived.is_none());
    let rules: Vec<(&str, BlockRule)> = planned
        .filter_map(
            |planned| if let Judge::Blocks(rule) = planned.rule.judge { Some((planned.rule.id, rule)) } else { None },
        )
        .collect();
    let point = |at: usize| Point { step: steps[at].clone(), ..Point::default() };
    let windows: Vec<Vec<i32>> = steps.iter().map(|step| layout.window_at(step)).collect();
    let mut first_visit: FxHashMap<&[i32], usize> = FxHashMap::default();
    let visits = windows.iter().enumerate().map(|(at, window)| {
        let first = *first_visit.entry(layout.starts(window)).or_insert(at);
        let earlier: Vec<usize> = if layout.operand.is_tiled() {
            vec![first]
        } else {
            (0..at).filter(|&other| layout.overlap(&windows[other], window)).collect()
        };
        let marks = rules.iter().filter_map(|&(rule, kind)| {
            let breaks = |at: &[usize]| kind.fault_at(&layout, &at.iter().map(|&at| point(at)).collect_vec()).is_some();
            let with = match kind {
                BlockRule::Coverage => return None,
                BlockRule::Bounds => return breaks(&[at]).then_some(Mark { rule, with: None }),
                BlockRule::Revisit => Some(first).filter(|&first| breaks(&[first, at.saturating_sub(1), at])),
                BlockRule::Injective => Some(first).filter(|&first| breaks(&[first, at])),
                BlockRule::Race | BlockRule::Overlap => earlier.iter().copied().find(|&other| breaks(&[other, at])),
            };
            Some(Mark { rule, with: Some(steps[with?].clone()) })
        });
        Visit { window: window.clone(), marks: marks.collect() }
    });
    visits.collect()
}

/// A table of the first `limit` steps.
pub fn table(spec: &Spec, instance: &Instance, limit: usize, options: &Options, style: Style) -> String {
    let world = World::new(spec, instance);
    let mut text = format!("{}: grid {}\n", printable(&spec.name), tuple(&world.grid));
    text.extend(super::text::instance(spec, instance).iter().map(|chosen| format!("with {}\n", printable(chosen))));
    if spec.operands.is_empty() {
        return text + "no inputs or outputs, so no blocks to trace\n";
    }
    let layout = Layout::new(&world, Subject::Operand(0));
    let (grid, shown) = (Steps::whole(&layout), world.steps().min(limit as i128));
    let steps: Vec<Vec<i128>> = (0..shown as u64).map(|number| grid.step(number)).collect();

    let mut columns = vec![std::iter::once("step".to_owned()).chain(steps.iter().map(tuple)).collect_vec()];
    let mut remarks = vec![Vec::new(); steps.len() + 1];
    for (n, operand) in spec.operands.iter().enumerate() {
        let (name, visits) = (printable(&operand.label.name), visits(&world, Subject::Operand(n), &steps, options));
        for (visit, remarks) in visits.iter().zip(&mut remarks[1..]) {
            remarks.extend(visit.marks.iter().map(|Mark { rule, with }| {
                format!(
                    "{rule} of {name}{}",
                    with.as_ref().map_or(String::new(), |step| format!(", with step {}", tuple(step)))
                )
            }));
        }
        let cells = visits
            .iter()
            .map(|visit| tuple(&visit.window[..operand.dims.len()]) + if visit.marks.is_empty() { "" } else { "*" });
        columns.push(std::iter::once(name).chain(cells).collect());
    }
    let widths: Vec<usize> =
        columns.iter().map(|cells| cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0)).collect();
    for (row, remarks) in remarks.iter().enumerate() {
        let cells = columns.iter().zip(&widths).map(|(cells, &width)| format!("{:width$}", cells[row])).join("  ");
        let remark =
            if remarks.is_empty() { String::new() } else { style.paint(1, &format!("  <- {}", remarks.join("; "))) };
        text += (cells + &remark).trim_end();
        text += "\n";
    }
    if world.steps() > shown {
        text += &format!("... {} more steps; --limit shows more\n", world.steps() - shown);
    }
    text
}
