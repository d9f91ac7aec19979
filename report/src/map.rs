//! A small map of the grid for the terminal, with the steps of a fault marked.

use itertools::Itertools;

use super::window::Window;
use gridproof::check::{Check, Counterexample};
use gridproof::reference::blocks::Layout;
use gridproof::reference::{Judge, World, tuple};
use gridproof::spec::{Spec, Subject};

const ROWS: usize = 5;
const WIDTH: usize = 48;

/// `None` unless the fault is about an operand's blocks at some of several steps.
pub fn of_grid(spec: &Spec, check: &Check, found: &Counterexample) -> Option<String> {
    let (Judge::Blocks(_), Subject::Operand(_)) = (Judge::of(check.rule.id), check.subject) else { return None };
    check.verdict.replayable()?;
    let (world, points) = (World::new(spec, &found.instance), &found.fault.points);
    let (first, last) = (&points.first().filter(|_| world.steps() > 1)?.step, &points.last()?.step);
    let layout = Layout::new(&world, check.subject);
    let (disputed, collides) = (layout.window_at(last), first != last);
    let digits = (first.last()?.max(last.last()?) + 16).min(world.grid.last()? - 1).to_string().len();
    let window = Window::around(&world.grid, &[last.clone(), first.clone()], ROWS, (WIDTH / (digits + 1)).min(16));
    let mark = |step: Vec<i128>| match layout.window_at(&step) {
        _ if step == *last => "X",
        _ if step == *first => "A",
        own if collides && layout.overlap(&own, &disputed) => "o",
        own if !collides && layout.stray_dim(&own).is_some() && spec.doubt(check.subject).is_none() => "x",
        _ => ".",
    };

    let name = |row: &Option<Vec<i128>>| row.as_deref().map_or(":".into(), Window::row_name);
    let margin = window.rows.iter().map(|row| name(row).len()).max()?;
    let line = |name: String, cell: &dyn Fn(&[i128]) -> String| {
        let cells =
            window.columns.iter().map(|column| format!("{:>digits$}", column.as_deref().map_or("~".into(), cell)));
        format!("{name:>margin$}  {}", cells.format(" "))
    };
    let mut rows = window.rows.iter().map(|row| match row {
        Some(at) => line(name(row), &|column| mark([at, column].concat()).into()),
        None => format!("{:>margin$}", name(row)),
    });
    let rows = rows.join("\n");
    let legend = match (collides, rows.contains(['o', 'x'])) {
        (true, true) => "X collides with A, and each o writes there too",
        (true, false) => "X collides with A",
        (false, true) => "X is out of bounds, and so is each x",
        (false, false) => "X is out of bounds",
    };
    let heading = line(String::new(), &|column| column[0].to_string());
    Some(format!("on the grid {}, {legend}\n{heading}\n{rows}", tuple(&world.grid)))
}
