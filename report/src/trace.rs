//! The blocks that each step touches, with collisions marked.

use itertools::Itertools;

use super::snippet::{Style, printable};
use gridproof::check::{self, Mark, Options};
use gridproof::reference::{World, tuple};
use gridproof::spec::{Instance, Spec, Subject};

/// A table of the first `limit` steps.
pub fn table(spec: &Spec, instance: &Instance, limit: usize, options: &Options, style: Style) -> String {
    let world = World::new(spec, instance);
    let mut text = format!("{}: grid {}\n", printable(&spec.name), tuple(&world.grid));
    text.extend(super::text::instance(spec, instance).iter().map(|chosen| format!("with {}\n", printable(chosen))));
    if spec.operands.is_empty() {
        return text + "no inputs or outputs, so no blocks to trace\n";
    }
    let (steps, planned) = (check::first_steps(&world, limit), check::plan(spec, options));
    let shown = steps.len() as i128;

    let mut columns = vec![std::iter::once("step".to_owned()).chain(steps.iter().map(tuple)).collect_vec()];
    let mut remarks = vec![Vec::new(); steps.len() + 1];
    for (n, operand) in spec.operands.iter().enumerate() {
        let own = planned.iter().filter(|check| check.subject == Subject::Operand(n) && check.waived.is_none());
        let visits = check::visits(&world, Subject::Operand(n), &steps, &own.map(|check| check.rule).collect_vec());
        let name = printable(&operand.label.name);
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
