//! Along which axes an array of integers can change. A mask is evaluated only along those.

use crate::execute::arrays::{Closure, Elements};
use crate::execute::values::Datum;
use crate::execute::{Going, Machine};
use gridproof_model::deep;
use gridproof_model::spec::graph::{Expr, Op};

/// Bit `n` is the axis that comes `n`th from the last, as broadcasting aligns them.
pub type Axes = u64;

pub fn bit(axis: usize, rank: usize) -> Axes {
    1 << (rank - 1 - axis)
}

impl<'p> Machine<'p> {
    pub(super) fn changing_axes(&mut self, datum: &Datum<'p>) -> Going<Axes> {
        let Datum::Array(array) = datum else { return Ok(0) };
        let rank = array.shape.len();
        let long: Axes = (0..rank).filter(|&axis| array.shape[axis] > 1).map(|axis| bit(axis, rank)).sum();
        let axes = match &array.elements {
            Elements::Computed(closure) => self.lanes_in(closure.function.results[0], closure)?,
            Elements::Broadcast(source) => self.changing_axes(source)?,
            Elements::Selected(parts) => {
                parts.iter().try_fold(0, |all, part| Going::Ok(all | self.changing_axes(part)?))?
            }
            Elements::Moved(source, place) => self.lanes_in_index(source, &place.function.results, place)?,
            Elements::Listed(_) | Elements::Loaded(..) | Elements::Block(..) => long,
        };
        Ok(axes & long)
    }

    /// The axes of the closure's array on which `expr` may depend.
    pub(super) fn lanes_in(&mut self, expr: Expr, closure: &Closure<'p>) -> Going<Axes> {
        self.spend(1)?;
        let lanes = &closure.function.lanes;
        deep(|| match &self.program.graph[expr].op {
            Op::Local(id, _) if let Some(axis) = lanes.iter().position(|lane| lane == id) => Ok(bit(axis, lanes.len())),
            Op::Local(id, index) => self.lanes_in_index(&closure.variable(*id, &[]), index, closure),
            op => op.operands().into_iter().try_fold(0, |all, operand| Ok(all | self.lanes_in(operand, closure)?)),
        })
    }

    fn lanes_in_index(&mut self, array: &Datum<'p>, index: &[Expr], closure: &Closure<'p>) -> Going<Axes> {
        let changing = self.changing_axes(array)?;
        let mut used = index.iter().enumerate().filter(|&(axis, _)| changing & bit(axis, index.len()) != 0);
        used.try_fold(0, |all, (_, &at)| Ok(all | self.lanes_in(at, closure)?))
    }
}
