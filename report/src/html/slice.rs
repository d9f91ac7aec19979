//! Draws a slice or an index beside the axis that it overruns.

use super::svg::{self, Area};
use gridproof::check::{Check, Counterexample};
use gridproof::reference::view::{Escape, View};
use gridproof::reference::{Eval, World};
use gridproof::spec::{RuleId, Spec, Subject};

const LEFT: i32 = 70;
const LENGTH: i32 = 540;

pub fn draw(spec: &Spec, check: &Check, found: &Counterexample) -> Option<String> {
    let (Subject::Site(n), RuleId::RefBounds | RuleId::BarrierBounds) = (check.subject, check.rule.id) else {
        return None;
    };
    let (site, world) = (&spec.sites[n], World::new(spec, &found.instance));
    let point = found.fault.points.last().filter(|point| point.loops.len() == site.loops.len())?;
    let view = View::new(&mut Eval::at(&world, point), site);
    let Escape { pick, axis, low, high, .. } =
        view.escape(site.is_barrier()).filter(|it| it.pick.index.span == found.fault.span)?;
    let (first, end) = (low.min(0), (high + 1).max(pick.extent));
    let x = |at: i128| LEFT + ((at - first) as f64 / (end - first) as f64 * f64::from(LENGTH)) as i32;
    // One element too many must still be visible.
    let bar = |from, to, y| Area { x: x(from), y, width: (x(to) - x(from)).max(14), height: 26 };
    let mut shapes =
        svg::text(4, 16, "strong left", &format!("`{}`: axis {axis}, of length {}", site.label.name, pick.extent));
    shapes += &(bar(0, pick.extent, 28).rect("visited") + &svg::text(LEFT - 10, 45, "dim right", "axis"));
    shapes += &(bar(low, high + 1, 62).rect("plain") + &svg::text(LEFT - 10, 79, "dim right", "index"));
    for (from, to) in
        [(low, (high + 1).min(0)), (low.max(pick.extent), high + 1)].into_iter().filter(|part| part.0 < part.1)
    {
        shapes += &(bar(from, to, 62).rect("overrun") + &bar(from, to, 62).line(18, "strong", "!"));
    }
    let taken = if low == high { format!("is {low}") } else { format!("runs from {low} to {high}") };
    Some(svg::figure(
        LEFT + LENGTH + 30,
        94,
        &shapes,
        &format!("The index {taken}. The part marked ! is out of bounds."),
    ))
}
