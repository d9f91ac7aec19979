//! The rules about which block each step touches.

mod collision;
mod coverage;
mod hole;
mod layout;
mod seen;
mod steps;

pub use layout::Layout;
pub use steps::Steps;

use super::{Budget, Fault, Walked, Witness, World, tuple};
use gridproof_model::spec::{Point, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockRule {
    Bounds,
    Revisit,
    Injective,
    Race,
    Overlap,
    Coverage,
}

impl BlockRule {
    pub(super) fn walk(self, world: &World, subject: Subject, budget: &mut Budget) -> Walked {
        let layout = Layout::new(world, subject);
        let steps = Steps::whole(&layout);
        let found = match self {
            BlockRule::Bounds => steps.find(budget, |_, window| layout.stray_dim(window).is_some())?.map(|n| vec![n]),
            BlockRule::Coverage => {
                return Ok(coverage::first_hole(&steps, budget)?.map(|block| coverage::fault(&layout, block)));
            }
            _ => collision::earliest(self, &steps, budget)?,
        };
        let Some(numbers) = found else { return Ok(None) };
        let points: Vec<Point> =
            numbers.into_iter().map(|n| Point { step: steps.step(n), ..Point::default() }).collect();
        Ok(Some(self.fault_at(&layout, &points).expect("the walk found a fault at these steps")))
    }

    pub(super) fn confirm(self, world: &World, subject: Subject, witness: &Witness, budget: &mut Budget) -> Walked {
        let layout = Layout::new(world, subject);
        match (self, &witness.block) {
            (BlockRule::Coverage, Some(block)) => {
                Ok(hole::is_hole(&layout, block, budget)?.then(|| coverage::fault(&layout, block.clone())))
            }
            _ => Ok(self.fault_at(&layout, &witness.points)),
        }
    }

    /// Applies the rule's definition to a few steps.
    pub fn fault_at(self, layout: &Layout, points: &[Point]) -> Option<Fault> {
        let steps: Vec<&[i128]> = points.iter().map(|point| &point.step[..]).collect();
        (steps.iter().all(|step| layout.world.has_step(step)) && steps.is_sorted_by(|a, b| a < b)).then_some(())?;
        let windows: Vec<Vec<i32>> = steps.iter().map(|step| layout.window_at(step)).collect();
        let fault = match (self, &steps[..]) {
            (BlockRule::Bounds, [step]) => out_of_bounds(layout, step, &windows[0]),
            _ => collision::describe(self, layout, &steps, &windows),
        }?;
        let block = layout.starts(windows.last()?).iter().map(|&index| index.into()).collect();
        Some(Fault { points: points.to_vec(), block: Some(block), ..fault })
    }
}

fn out_of_bounds(layout: &Layout, step: &[i128], window: &[i32]) -> Option<Fault> {
    let at = layout.stray_dim(window)?;
    let (operand, dim) = (layout.operand, &layout.dims[at]);
    let verb = if operand.output { "writes" } else { "reads" };
    let message = format!(
        "step {} {verb} block {} of {}, which is out of bounds on axis {at}",
        tuple(step),
        tuple(layout.starts(window)),
        layout.name()
    );
    let label = match (dim.length_at, dim.count) {
        (Some(length), _) => format!(
            "this is ds({}, {}), which must be at most {} long and lie in 0..{}",
            window[at], window[length], dim.size, dim.extent
        ),
        (None, 0) => format!("this is {}, but the axis is empty", window[at]),
        (None, count) => format!("this is {}, but must be from 0 to {}", window[at], count - 1),
    };
    Some(Fault::new(layout.index_span(at), message, label))
}
