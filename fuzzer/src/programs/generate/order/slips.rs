//! The mistakes that an author makes: one of a sketch's unsound choices, or a statement out of place.

use gridproof::spec::to_toml;

use super::sketch::Sketch;
use crate::Dice;
use crate::document::indented;

const ORDERING: [&str; 7] = ["wait", "signal(", "arrive(", "fence(", "commit(", "copy(", "product("];

/// The sketch as a program, with so many slips. Some of them do no harm.
pub fn text(sketch: &mut Sketch, slips: usize) -> String {
    let (mut lines, mut unsound) = (sketch.lines.clone(), 0);
    for _ in 0..slips {
        if sketch.dice.one_in(2) {
            misplace(&mut lines, sketch.dice);
        } else {
            unsound += 1;
        }
    }
    choose(&to_toml(&sketch.with_body(&lines)), unsound, sketch.dice)
}

fn choose(text: &str, unsound: usize, dice: &mut Dice) -> String {
    let parts: Vec<&str> = text.split('`').collect();
    let slipped: Vec<usize> = (0..unsound).map(|_| 2 * dice.below(parts.len() / 2) + 1).collect();
    let chosen = parts.iter().enumerate().map(|(at, &part)| {
        let options: Vec<&str> = if at % 2 == 1 { part.split('|').collect() } else { vec![part] };
        if slipped.contains(&at) && options.len() > 1 { dice.pick(&options[1..]) } else { options[0] }
    });
    chosen.collect()
}

/// Drops, doubles, guards or moves one statement that orders.
fn misplace(lines: &mut Vec<String>, dice: &mut Dice) {
    let orders = |at: &usize| ORDERING.iter().any(|word| indented(&lines[*at]).1.starts_with(word));
    let candidates: Vec<usize> = (0..lines.len()).filter(orders).collect();
    if candidates.is_empty() {
        return;
    }
    let at = dice.pick(&candidates);
    let line = lines[at].clone();
    let (indent, code) = indented(&line);
    match dice.below(8) {
        0 | 1 => lines[at] = format!("{indent}pass"),
        2 => lines.insert(at, line.clone()),
        3 => {
            let guard = dice.pick(&["n > 1", "n % 2 == 0", "n < 3", "i > 0", "i % 2 == 0", "i != 2"]);
            lines.splice(at..=at, [format!("{indent}if {guard}:"), format!("{indent}    {code}")]);
        }
        way => {
            // It takes along a guard that is its alone.
            let is_guarded = at > 0 && indented(&lines[at - 1]).1.starts_with("if ") && end_of(lines, at - 1) == at + 1;
            let mut start = at - usize::from(is_guarded);
            for _ in 0..dice.int(1..=2) {
                start = if way % 2 == 0 { move_up(lines, start) } else { move_down(lines, start) };
            }
        }
    }
}

fn depth(line: &str) -> usize {
    indented(line).0.len()
}

/// The first line after the statement and its block.
fn end_of(lines: &[String], start: usize) -> usize {
    (start + 1..lines.len()).find(|&next| depth(&lines[next]) <= depth(&lines[start])).unwrap_or(lines.len())
}

/// Each of these returns where the statement then starts.
fn move_up(lines: &mut [String], start: usize) -> usize {
    let before = (0..start).rfind(|&at| depth(&lines[at]) <= depth(&lines[start]));
    let Some(before) = before.filter(|&at| depth(&lines[at]) == depth(&lines[start])) else { return start };
    let end = end_of(lines, start);
    lines[before..end].rotate_left(start - before);
    before
}

fn move_down(lines: &mut [String], start: usize) -> usize {
    let next = end_of(lines, start);
    if lines.get(next).is_none_or(|line| depth(line) != depth(&lines[start])) {
        return start;
    }
    let end = end_of(lines, next);
    lines[start..end].rotate_left(next - start);
    start + end - next
}
