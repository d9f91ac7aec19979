//! What the picture of one operand shows: some steps, some of its blocks, and what is wrong with each.

use std::ops::Range;

use itertools::Itertools;

use crate::text;
use crate::window::Window;
use gridproof::Cancel;
use gridproof::check::{self, Check, Mark};
use gridproof::reference::blocks::{BlockRule, Layout};
use gridproof::reference::{Budget, Judge, Witness, World, tuple};
use gridproof::spec::Subject;

const ROWS: usize = 8;
const COLUMNS: usize = 8;
/// Room for a hole or an overrun, beside the blocks of a full row of steps.
const SPARE: usize = 1;
/// For showing that no step writes one block, in the reference engine's units.
const HOLE_SEARCH: u64 = 1 << 17;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Plain,
    Visited,
    /// A step that a later one collides with.
    Partner,
    Collision,
    Overrun,
    /// Outside the array, as a padded window may be.
    Padding,
    Hole,
}

pub struct Step {
    pub row: usize,
    pub column: usize,
    /// Its place in the order of execution.
    pub number: i128,
    pub state: State,
    /// The block of each operand, and the rules that it breaks.
    pub story: String,
    /// Which of the scene's cells it covers.
    pub cells: Vec<usize>,
}

/// A block or, where windows slide, a stretch that no shown window starts or ends in.
pub struct Cell {
    pub row: usize,
    pub column: usize,
    pub state: State,
}

/// A window's headings, with `None` where some are left out.
pub struct Panel {
    pub title: String,
    pub rows: Vec<Option<String>>,
    pub columns: Vec<Option<String>>,
}

pub struct Scene {
    pub grid: Panel,
    pub array: Panel,
    pub steps: Vec<Step>,
    pub cells: Vec<Cell>,
    /// The parameters and tables that were chosen.
    pub instance: Vec<String>,
}

/// Numbers the cells along one dimension. Where windows slide, these are the places at which cells begin.
struct Ruler(Option<Vec<i128>>);

impl Ruler {
    fn cell(&self, position: i128) -> i128 {
        let rank = |cuts: &[i128], position| cuts.partition_point(|&cut| cut <= position) as i128;
        self.0.as_ref().map_or(position, |cuts| rank(cuts, position) - rank(cuts, 0))
    }

    fn span(&self, cell: i128) -> Range<i128> {
        let Some(cuts) = &self.0 else { return cell..cell + 1 };
        let at = (cuts.partition_point(|&cut| cut < 0) as i128 + cell) as usize;
        cuts[at]..cuts.get(at + 1).map_or(cuts[at] + 1, |&end| end)
    }

    fn name(&self, cell: i128) -> String {
        let Range { start, end } = self.span(cell);
        if self.0.is_some() { format!("{start}:{end}") } else { cell.to_string() }
    }
}

impl Panel {
    fn new(title: String, window: &Window, name: impl Fn(usize, i128) -> String) -> Self {
        let across = window.rows.iter().flatten().next().map_or(0, Vec::len);
        let row =
            |row: &Vec<i128>| Window::row_name(&row.iter().enumerate().map(|(axis, &at)| name(axis, at)).collect_vec());
        let column = |column: &Vec<i128>| column.first().map_or(String::new(), |&at| name(across, at));
        Panel {
            title,
            rows: window.rows.iter().map(|each| each.as_ref().map(row)).collect(),
            columns: window.columns.iter().map(|each| each.as_ref().map(column)).collect(),
        }
    }
}

impl Scene {
    /// Only the rules of `refuted` are marked.
    pub fn new(world: &World, subject: Subject, refuted: &[&Check]) -> Self {
        let (spec, layout) = (world.spec, Layout::new(world, subject));
        let faults = refuted.iter().filter_map(|check| Some(&check.verdict.counterexample()?.fault)).collect_vec();
        let focus =
            faults.iter().flat_map(|fault| fault.points.iter().rev()).map(|point| point.step.clone()).collect_vec();
        let hole = faults.iter().find(|fault| fault.points.is_empty()).and_then(|fault| fault.block.clone());
        // With inexact tables, only the fault that was reported is sure.
        let sure = spec.doubt(subject).is_none();

        let window = Window::around(&world.grid, &focus, ROWS, COLUMNS);
        let (shown, places): (Vec<_>, Vec<_>) = window.cells().map(|(step, row, column)| (step, (row, column))).unzip();
        let mut visits = check::visits(world, subject, &shown, &refuted.iter().map(|check| check.rule).collect_vec());
        visits
            .iter_mut()
            .zip(&shown)
            .filter(|(_, step)| !sure && !focus.contains(step))
            .for_each(|(visit, _)| visit.marks.clear());
        let partners = |at: usize| {
            visits[at].marks.iter().filter_map(|mark| shown.iter().position(|step| Some(step) == mark.with.as_ref()))
        };
        let strays = |at: usize| visits[at].marks.iter().any(|mark| mark.with.is_none());

        let (units, dims) = (layout.units(), 0..layout.dims.len());
        let rulers = dims.clone().map(|dim| {
            let ends =
                visits.iter().map(|visit| layout.covered(&visit.window, dim)).flat_map(|span| [span.start, span.end]);
            let cuts = ends.chain([0, units[dim]]).chain(hole.iter().map(|hole| hole[dim])).sorted().dedup();
            Ruler((!layout.dims[dim].tile).then(|| cuts.collect()))
        });
        let rulers = rulers.collect_vec();
        let cell_at = |position: &[i128]| rulers.iter().zip(position).map(|(ruler, &at)| ruler.cell(at)).collect_vec();
        let first_cell =
            |window: &[i32]| cell_at(&dims.clone().map(|dim| layout.covered(window, dim).start).collect_vec());
        let wanted = focus.iter().filter(|step| shown.contains(step)).map(|step| first_cell(&layout.window_at(step)));
        let wanted = hole
            .iter()
            .map(|hole| cell_at(hole))
            .chain(wanted)
            .chain(visits.iter().map(|visit| first_cell(&visit.window)));
        let sizes = cell_at(&units);
        let array = Window::around(&sizes, &wanted.collect_vec(), ROWS + SPARE, COLUMNS + SPARE);

        let mut covered = vec![Vec::new(); shown.len()];
        let cells = array.cells().enumerate().map(|(n, (cell, row, column))| {
            let start = rulers.iter().zip(&cell).map(|(ruler, &at)| ruler.span(at).start).collect_vec();
            let visitors = visits.iter().positions(|visit| layout.covers(&visit.window, &start)).collect_vec();
            visitors.iter().for_each(|&at| covered[at].push(n));
            let outside = cell.iter().zip(&sizes).any(|(at, &size)| !(0..size).contains(at));
            let state = match () {
                _ if outside && visitors.iter().any(|&at| strays(at)) => State::Overrun,
                _ if visitors.iter().any(|&at| partners(at).any(|other| visitors.contains(&other))) => State::Collision,
                _ if outside => State::Padding,
                _ if !visitors.is_empty() => State::Visited,
                _ if hole.as_ref().is_some_and(|hole| *hole == start || (sure && is_hole(world, subject, &start))) => {
                    State::Hole
                }
                _ => State::Plain,
            };
            Cell { row, column, state }
        });
        let cells = cells.collect();

        let steps = itertools::izip!(0.., &shown, places, covered).map(|(at, step, (row, column), cells)| Step {
            row,
            column,
            number: step
                .iter()
                .zip(&world.grid)
                .fold(0i128, |n, (&at, &size)| n.saturating_mul(size).saturating_add(at)),
            state: match () {
                _ if strays(at) => State::Overrun,
                _ if partners(at).next().is_some() => State::Collision,
                _ if (0..shown.len()).any(|later| partners(later).contains(&at)) => State::Partner,
                _ => State::Plain,
            },
            story: story(world, subject, step, &visits[at].marks),
            cells,
        });
        let unit = if layout.operand.is_tiled() { "blocks" } else { "positions" };
        Scene {
            grid: Panel::new(format!("grid {}", tuple(&world.grid)), &window, |_, at| at.to_string()),
            array: Panel::new(format!("{}: {} {unit}", layout.name(), tuple(&units)), &array, |dim, at| {
                rulers[dim].name(at)
            }),
            steps: steps.collect(),
            cells,
            instance: text::instance(spec, world.instance),
        }
    }
}

fn is_hole(world: &World, subject: Subject, position: &[i128]) -> bool {
    let witness = Witness { points: vec![], block: Some(position.to_vec()) };
    let budget = &mut Budget { left: HOLE_SEARCH, cancel: &Cancel::default() };
    matches!(Judge::Blocks(BlockRule::Coverage).confirm(world, subject, &witness, budget), Ok(Some(_)))
}

fn story(world: &World, subject: Subject, step: &[i128], marks: &[Mark]) -> String {
    let others = (0..world.spec.operands.len()).map(Subject::Operand).filter(|&other| other != subject);
    let mut blocks = std::iter::once(subject).chain(others.take(15)).map(|each| {
        let layout = Layout::new(world, each);
        format!("{} {}", layout.operand.label.name, tuple(layout.starts(&layout.window_at(step))))
    });
    let broken = marks.iter().map(|Mark { rule, with }| match with {
        Some(other) => format!(" [{rule} with step {}]", tuple(other)),
        None => format!(" [{rule}]"),
    });
    format!("step {}{}: {}", tuple(step), broken.format(""), blocks.join(", "))
}
