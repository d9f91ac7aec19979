//! Draws the grid's steps beside an operand's blocks. Every mark has a sign and a border as well as a colour.

use itertools::Itertools;

use super::escape;
use super::scene::{Panel, Scene, State, Step};
use super::svg::{self, Area, EM, width_of};
use crate::printable;

const HEIGHT: i32 = 42;
const GAP: i32 = 10;
/// The room that a run of left-out rows or columns takes.
const SKIP: i32 = 18;
const TOP: i32 = 46;
const STORY_LINES: usize = 3;

/// Where a panel's rows and columns are.
struct Frame {
    left: i32,
    xs: Vec<i32>,
    ys: Vec<i32>,
    width: i32,
    right: i32,
    bottom: i32,
}

impl Frame {
    fn new(panel: &Panel, left: i32, least_width: i32) -> Self {
        let widest = |names: &[Option<String>]| names.iter().flatten().map(|name| width_of(name)).max().unwrap_or(0);
        let width = least_width.max(widest(&panel.columns));
        let offsets = |names: &[Option<String>], start: i32, size: i32| {
            let sizes = names.iter().map(|name| if name.is_some() { size + GAP } else { SKIP });
            std::iter::once(0)
                .chain(sizes)
                .scan(start, |at, size| Some(*at + size).inspect(|&next| *at = next))
                .collect_vec()
        };
        let (xs, ys) =
            (offsets(&panel.columns, left + widest(&panel.rows) + GAP, width), offsets(&panel.rows, TOP, HEIGHT));
        let right = xs[xs.len() - 1].max(left + width_of(&panel.title) * 8 / EM);
        Frame { left, right, bottom: ys[ys.len() - 1], xs, ys, width }
    }

    fn area(&self, row: usize, column: usize) -> Area {
        Area { x: self.xs[column], y: self.ys[row], width: self.width, height: HEIGHT }
    }

    fn headings(&self, panel: &Panel) -> String {
        let columns = panel.columns.iter().zip(&self.xs).map(|(name, &x)| match name {
            Some(name) => svg::text(x + self.width / 2, TOP - 8, "dim", name),
            None => svg::text(x + 4, TOP + HEIGHT / 2 + 4, "strong", "…"),
        });
        let rows = panel.rows.iter().zip(&self.ys).map(|(name, &y)| match name {
            Some(name) => svg::text(self.xs[0] - GAP, y + HEIGHT / 2 + 4, "dim right", name),
            None => svg::text(self.xs[0] + self.width / 2, y + 9, "strong", "⋮"),
        });
        columns.chain(rows).chain([svg::text(self.left, 16, "strong left", &panel.title)]).join("") + "\n"
    }
}

/// The class, the sign and the meaning.
fn look(state: State) -> (&'static str, &'static str, &'static str) {
    match state {
        State::Plain => ("plain", "", ""),
        State::Visited => ("visited", "", ""),
        State::Partner => ("partner", "● ", "the earlier step"),
        State::Collision => ("collision", "✕ ", "collision"),
        State::Overrun => ("overrun", "! ", "out of bounds"),
        State::Padding => ("padding", "", "outside the array"),
        State::Hole => ("hole", "", "never written"),
    }
}

fn shape(area: Area, state: State) -> String {
    area.rect(look(state).0) + &if state == State::Hole { area.hatch() } else { String::new() }
}

/// A, B, ..., Z, AA, AB, ...
fn letter(n: usize) -> String {
    (n / 26).checked_sub(1).map_or(String::new(), letter) + &char::from(b'A' + (n % 26) as u8).to_string()
}

fn short(number: i128) -> String {
    if number < 100_000 { number.to_string() } else { format!("…{:04}", number % 10_000) }
}

/// "0-1, 8-9", or as much of it as fits.
fn runs(numbers: impl Iterator<Item = i128>, room: usize) -> String {
    let runs = numbers.map(|n| (n, n)).coalesce(|a, b| if b.0 - a.1 == 1 { Ok((a.0, b.1)) } else { Err((a, b)) });
    let text = runs.map(|(a, b)| if a == b { short(a) } else { format!("{}-{}", short(a), short(b)) }).join(",");
    match text.char_indices().nth(room) {
        Some((end, _)) => text[..text[..end].rfind([',', '-']).unwrap_or(end)].to_owned() + "+",
        None => text,
    }
}

pub fn draw(scene: &Scene) -> String {
    let grid = Frame::new(&scene.grid, 4, 52);
    let array = Frame::new(&scene.array, grid.right + 36, if scene.array.columns.len() > 4 { 62 } else { 104 });
    let (width, bottom) = (array.right.max(640), grid.bottom.max(array.bottom));
    let mut shapes = grid.headings(&scene.grid) + &array.headings(&scene.array);

    let areas = scene.cells.iter().map(|cell| array.area(cell.row, cell.column)).collect_vec();
    // Blocks are lettered in the order of their first visits.
    let lettered = scene.steps.iter().flat_map(|step| step.cells.iter().copied()).unique().collect_vec();
    let name = |cell: &usize| lettered.iter().position(|each| each == cell).map(letter);
    for (n, (cell, &area)) in scene.cells.iter().zip(&areas).enumerate() {
        let visitors = scene.steps.iter().filter(|step| step.cells.contains(&n)).map(|step| step.number);
        let words = match name(&n) {
            Some(name) => {
                let visits = format!("#{}", runs(visitors, (area.width / EM) as usize - 1));
                area.line(17, "strong", &format!("{}{name}", look(cell.state).1)) + &area.line(33, "dim", &visits)
            }
            None if cell.state == State::Hole => area.line(26, "strong", "hole"),
            None => String::new(),
        };
        shapes += &format!("<g class=\"block\">{}{words}</g>\n", shape(area, cell.state));
    }

    let stories = scene
        .steps
        .iter()
        .map(|step| textwrap::wrap(&step.story, (width * 2 / (2 * EM + 1)) as usize - 2))
        .collect_vec();
    let lines = stories.iter().map(Vec::len).max().unwrap_or(1).min(STORY_LINES) as i32;
    let board = Area { x: 0, y: bottom + 26, width, height: 16 * lines + 6 };
    let hint = if scene.steps.is_empty() { "The grid is empty." } else { "Point at a step to see its blocks." };
    shapes += &(legend(scene, bottom + 2) + &svg::text(4, board.y + 16, "dim left", hint));
    for (step, next) in scene.steps.iter().tuple_windows().filter(|(a, b)| b.number - a.number == 1 && a.row == b.row) {
        let area = grid.area(step.row, next.column);
        shapes += &svg::path("order", &format!("M{} {}l3 4l-3 4", area.x - 7, area.y + HEIGHT / 2 - 4));
    }
    for (step, story) in scene.steps.iter().zip(&stories) {
        let area = grid.area(step.row, step.column);
        let target = step
            .cells
            .first()
            .and_then(name)
            .map_or("→ …".into(), |name| format!("→ {name}{}", if step.cells.len() > 1 { "+" } else { "" }));
        let told = story.iter().zip(1..=lines).map(|(line, n)| svg::text(4, board.y + 16 * n, "left story", line));
        shapes += &format!(
            "<g class=\"step\" tabindex=\"0\" aria-label=\"{}\">{}{}{}<g class=\"peek\">{}{}{}</g></g>\n",
            escape(&printable(&step.story)),
            shape(area, step.state),
            area.line(17, "dim", &format!("#{}", short(step.number))),
            area.line(
                34,
                "strong",
                &format!(
                    "{}{}",
                    look(step.state).1,
                    if look(step.state).1.is_empty() { &target } else { target.trim_start_matches("→ ") }
                )
            ),
            highlight(area, step, &areas),
            board.rect("blank"),
            told.format("")
        );
    }

    let partial =
        [&scene.grid, &scene.array].iter().any(|panel| panel.rows.iter().chain(&panel.columns).any(Option::is_none));
    let caption = format!(
        "Steps run in the order of their # numbers. Each names its block by a letter, and each block lists its steps.{}{}",
        if partial { " Only a window is drawn." } else { "" },
        if scene.instance.is_empty() { String::new() } else { format!(" With {}.", scene.instance.join(", ")) }
    );
    svg::figure(width, board.y + board.height, &shapes, &caption)
}

/// Rings a step and its blocks.
fn highlight(own: Area, step: &Step, areas: &[Area]) -> String {
    let ring =
        |area: Area| Area { x: area.x - 3, y: area.y - 3, width: area.width + 6, height: area.height + 6 }.rect("lit");
    step.cells.iter().map(|&cell| ring(areas[cell])).chain([ring(own)]).collect()
}

fn legend(scene: &Scene, y: i32) -> String {
    let states =
        scene.steps.iter().map(|step| step.state).chain(scene.cells.iter().map(|cell| cell.state)).collect_vec();
    let (mut x, mut shapes) = (4, String::new());
    for state in [State::Collision, State::Partner, State::Overrun, State::Hole, State::Padding] {
        if states.contains(&state) {
            let ((_, sign, meaning), area) = (look(state), Area { x, y, width: 24, height: 18 });
            shapes += &(shape(area, state)
                + &area.line(14, "strong", sign.trim())
                + &svg::text(x + 30, y + 13, "left", meaning));
            x += 54 + width_of(meaning);
        }
    }
    shapes
}
