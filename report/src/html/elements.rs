//! Draws an output, with the elements that hold garbage or are never stored.

use super::svg::{self, Area};
use gridproof::reference::execute::Cause;
use gridproof::reference::tuple;

const WHOLE: Area = Area { x: 60, y: 44, width: 360, height: 160 };
/// One element of a large array must still be visible.
const THINNEST: i32 = 8;

pub fn draw(name: &str, cause: &Cause) -> Option<String> {
    let spot = cause.spot()?;
    let rank = spot.shape.len();
    // The axes that the fault takes only a part of say the most.
    let mut axes: Vec<usize> = (0..rank).collect();
    axes.sort_by_key(|&axis| (spot.region[axis] == (0, spot.shape[axis]), rank - axis));
    axes.truncate(2);
    axes.sort_unstable();
    let part = |axis: Option<&usize>, start: i32, length: i32| {
        let Some(&axis) = axis else { return (start, length) };
        let at = |index: i128| (index as f64 / spot.shape[axis] as f64 * f64::from(length)) as i32;
        let (from, to) = (at(spot.region[axis].0).min(length - THINNEST), at(spot.region[axis].1));
        (start + from, (to - from).max(THINNEST))
    };
    let (down, across) = (axes.iter().rev().nth(1), axes.last());
    let ((y, height), (x, width)) = (part(down, WHOLE.y, WHOLE.height), part(across, WHOLE.x, WHOLE.width));
    let faulty = Area { x, y, width, height };
    let mut shapes = svg::text(4, 16, "strong left", &format!("`{name}`, of shape {}", tuple(&spot.shape)));
    shapes += &(WHOLE.rect("plain") + &faulty.rect("overrun") + &faulty.hatch());
    shapes.extend(
        down.map(|axis| svg::text(WHOLE.x - 8, WHOLE.y + WHOLE.height / 2, "dim right", &format!("axis {axis}"))),
    );
    shapes.extend(across.map(|axis| WHOLE.line(-8, "dim", &format!("axis {axis}"))));
    let fault = if matches!(cause, Cause::Garbage { .. }) { "get garbage" } else { "are not stored" };
    let caption = format!("The hatched elements, {}, {fault}. Others may have the same fault.", spot.slices());
    Some(svg::figure(WHOLE.x + WHOLE.width + 20, WHOLE.y + WHOLE.height + 8, &shapes, &caption))
}
