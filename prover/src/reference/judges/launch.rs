//! Rules about the grid and the spec's sizes.

use super::evaluation::undefined;
use crate::reference::{Eval, Fault};
use crate::spec::Subject;

/// A size that makes no sense, such as a block of 0.
pub fn sizes(eval: &mut Eval, _: Subject) -> Option<Fault> {
    let spec = eval.spec();
    spec.sizes.iter().find_map(|size| {
        if let Some((expr, what, label)) = undefined(eval, &[size.value]) {
            return Some(Fault::new(spec.graph[expr].span, format!("{} {what}", size.what), label));
        }
        let value = eval.value(size.value);
        let message = || format!("{} must be at least {}, but is {value}", size.what, size.at_least);
        (value < size.at_least).then(|| Fault::new(spec.graph[size.value].span, message(), ""))
    })
}

pub fn parallel_prefix(eval: &mut Eval, _: Subject) -> Option<Fault> {
    let grid = &eval.spec().grid;
    let arbitrary = grid.iter().position(|axis| !axis.parallel)?;
    let parallel = (arbitrary..grid.len()).find(|&at| grid[at].parallel)?;
    let message = format!("parallel axis {parallel} comes after arbitrary axis {arbitrary}");
    Some(Fault::new(grid[parallel].span, message, "parallel axes must form a prefix of the grid"))
}
