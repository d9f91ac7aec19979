//! The patch of a value, from those of its operands.

use std::rc::Rc;

use super::axes::{Axes, bit};
use super::patch::{self, Cuts, MOST_CELLS, Patch, Taint};
use crate::execute::arrays::Closure;
use crate::execute::expressions::Frame;
use crate::execute::values::{Datum, all_known};
use crate::execute::{Going, Machine};
use gridproof_model::deep;
use gridproof_model::spec::graph::{Binary, Expr, LocalId, Op};
use gridproof_model::spec::program::{Function, Lineage, StatementId, Value};

const CELL_COST: usize = 4;

/// The cuts of all the patches.
pub fn cuts_of(patches: &[&Patch], rank: usize) -> Cuts {
    let mut all = vec![vec![]; rank];
    for patch in patches {
        all.iter_mut().zip(patch.cuts(rank)).for_each(|(all, own)| all.extend(own));
    }
    all
}

/// Also cuts between all the elements along `axes`. `None` if that makes too many cells.
pub fn finely(mut cuts: Cuts, shape: &[i128], axes: Axes) -> Option<Cuts> {
    for axis in (0..shape.len()).filter(|&axis| axes & bit(axis, shape.len()) != 0) {
        cuts[axis] = (shape[axis] <= MOST_CELLS as i128).then(|| (1..shape[axis]).collect())?;
    }
    Some(patch::tidy(cuts, shape)).filter(|cuts| patch::count(cuts) <= MOST_CELLS)
}

impl<'p> Machine<'p> {
    /// `taint` is asked about the first element of each cell.
    pub(super) fn tabulate(
        &mut self,
        shape: &[i128],
        cuts: Option<Cuts>,
        mut taint: impl FnMut(&mut Self, &[i128]) -> Going<Taint>,
    ) -> Going<Patch> {
        let Some(cuts) = cuts.and_then(|cuts| finely(cuts, shape, 0)) else { return Ok(Patch::MAYBE) };
        if shape.contains(&0) {
            return Ok(Patch::CLEAN);
        }
        self.spend(CELL_COST * patch::count(&cuts))?;
        let taints = patch::corners(&cuts).map(|at| taint(self, &at)).collect::<Going<_>>()?;
        Ok(Patch::new(cuts, taints))
    }

    pub(super) fn patch_of(&mut self, value: Value) -> Going<Patch> {
        match value {
            _ if !self.follows_values() => Ok(Patch::CLEAN),
            Value::Array(id) => Ok(self.shade().variables[id.0].clone()),
            Value::Scalar(expr) => {
                let frame = self.frame(false);
                self.taint_of(expr, frame).map(Patch::Uniform)
            }
        }
    }

    fn patches_of(&mut self, values: &[Value]) -> Going<Vec<Patch>> {
        values.iter().map(|&value| self.patch_of(value)).collect()
    }

    /// Whether it uses a variable that is not wholly clean, or reads a ref.
    fn is_dirty(&mut self, expr: Expr) -> bool {
        let (program, shadow) = (self.program, self.shade());
        let find = || program.graph.locals([expr]).collect::<Rc<[LocalId]>>();
        let mut used = shadow.mentions.entry(expr).or_insert_with(find).iter();
        used.any(|id| !shadow.variables[id.0].is_clean() || program.locals[id.0].of_ref.is_some())
    }

    pub(super) fn taint_of(&mut self, expr: Expr, frame: Frame<'_, 'p>) -> Going<Taint> {
        if !self.is_dirty(expr) {
            return Ok(Taint::Clean);
        }
        self.spend(2)?;
        let (graph, of) = (&self.program.graph, |own: &mut Self, expr| deep(|| own.taint_of(expr, frame)));
        let op = &graph[expr].op;
        if let &Op::Select { test, then, otherwise, .. } = op {
            let chosen = match self.evaluate(test, frame)?.defined() {
                Some(truth) => of(self, if truth != 0 { then } else { otherwise })?,
                None => of(self, then)?.or(of(self, otherwise)?),
            };
            return Ok(of(self, test)?.and(chosen));
        }
        let operands = op.operands().into_iter().map(|operand| of(self, operand)).collect::<Going<Vec<_>>>()?;
        let all = operands.iter().copied().fold(Taint::Clean, Taint::and);
        Ok(match *op {
            Op::Local(id, ref index) => all.and(self.taint_of_element(id, index, frame)?),
            // One side of `and` or `or` can decide it alone.
            Op::Binary(op @ (Binary::And | Binary::Or), a, b) if graph[expr].boolean => {
                let mut result = all;
                for (side, taint) in [a, b].into_iter().zip(operands) {
                    match (self.evaluate(side, frame)?.defined(), taint) {
                        (Some(truth), Taint::Clean) if (truth != 0) == (op == Binary::Or) => return Ok(Taint::Clean),
                        (None, Taint::Clean) | (_, Taint::Maybe) => result = result.perhaps(),
                        _ => {}
                    }
                }
                result
            }
            // A mask of bits may clear all the garbage.
            Op::Binary(op @ (Binary::And | Binary::Or), a, b) => {
                let mut result = all;
                for (side, taint) in [a, b].into_iter().zip(operands) {
                    match (self.evaluate(side, frame)?.defined(), taint) {
                        (Some(bits), Taint::Clean) if bits == if op == Binary::Or { -1 } else { 0 } => {
                            return Ok(Taint::Clean);
                        }
                        (None, Taint::Clean) | (_, Taint::Maybe) => result = result.perhaps(),
                        _ => {}
                    }
                }
                result
            }
            _ => all,
        })
    }

    fn taint_of_element(&mut self, id: LocalId, index: &[Expr], frame: Frame<'_, 'p>) -> Going<Taint> {
        let (of, statement) = (self.program.locals[id.0].of_ref, self.statement);
        let patch = match of {
            Some(of) if frame.map.is_some_and(|(_, changing)| changing.contains(&of)) => Patch::MAYBE,
            Some(of) => self.visible(of, self.whole_region(of))?,
            None => self.shade().variables[id.0].clone(),
        };
        let taint = all_known(&self.indices(index, frame)?.0).map_or(patch.fold(Taint::or), |at| patch.at(&at));
        Ok(of.map_or(taint, |of| self.shade().read(taint, of, statement)))
    }

    pub(super) fn blended(&mut self, values: &[Value]) -> Going<Patch> {
        let all = self.patches_of(values)?.iter().map(|it| it.fold(Taint::and)).fold(Taint::Clean, Taint::and);
        Ok(Patch::Uniform(all.perhaps()))
    }

    pub(super) fn mixed(&mut self, shape: &[Expr], values: &[Value]) -> Going<Patch> {
        let parts = self.patches_of(values)?;
        if parts.iter().all(Patch::is_clean) {
            return Ok(Patch::CLEAN);
        }
        let Some(shape) = all_known(&self.sizes(shape)?) else { return Ok(Patch::MAYBE) };
        self.mix(&shape, &parts.iter().collect::<Vec<_>>())
    }

    pub(super) fn mix(&mut self, shape: &[i128], parts: &[&Patch]) -> Going<Patch> {
        let taint = |_: &mut Self, at: &[i128]| Ok(parts.iter().map(|part| part.at(at)).fold(Taint::Clean, Taint::and));
        self.tabulate(shape, Some(cuts_of(parts, shape.len())), taint)
    }

    /// What the mask itself is made from is left to the caller.
    pub(super) fn choose(&mut self, shape: &[i128], mask: &Datum<'p>, arms: [&Patch; 2]) -> Going<Patch> {
        if arms[0] == arms[1] {
            return Ok(arms[0].clone());
        }
        let coarse = cuts_of(&arms, shape.len());
        let fine = finely(coarse.clone(), shape, self.changing_axes(mask)?);
        let is_fine = fine.is_some();
        self.tabulate(shape, fine.or(Some(coarse)), |own, at| {
            let [then, otherwise] = arms.map(|arm| arm.at(at));
            let truth = if is_fine && then != otherwise { own.broadcast(mask, at)?.defined() } else { None };
            Ok(truth.map_or(then.or(otherwise), |truth| if truth != 0 { then } else { otherwise }))
        })
    }

    pub(super) fn defined(&mut self, id: StatementId, shape: &[Expr], from: &'p Lineage) -> Going<Patch> {
        let operands = from.operands();
        let results = match from {
            Lineage::Integers(function) | Lineage::Move { place: function, .. } => &function.results[..],
            _ => &[],
        };
        let parts = if let Lineage::Integers(_) = from { vec![] } else { self.patches_of(&operands)? };
        if parts.iter().all(Patch::is_clean) && !results.iter().any(|&result| self.is_dirty(result)) {
            return Ok(Patch::CLEAN);
        }
        let Some(shape) = all_known(&self.sizes(shape)?) else { return Ok(Patch::MAYBE) };
        match (from, &parts[..]) {
            (Lineage::Integers(function), _) => self.of_function(id, &shape, function, None),
            (Lineage::Move { place, .. }, [source]) => self.of_function(id, &shape, place, Some(source)),
            (Lineage::Select { mask, .. }, [of_the_mask, then, otherwise]) => {
                let mask = self.datum(*mask)?;
                let chosen = self.choose(&shape, &mask, [then, otherwise])?;
                self.mix(&shape, &[of_the_mask, &chosen])
            }
            (Lineage::Reduce { source, axes }, [patch]) => {
                let kept: Vec<usize> = (0..self.rank_of(*source)).filter(|axis| !axes.contains(axis)).collect();
                self.spread(&shape, &patch.collapsed(axes), self.rank_of(*source), kept.into_iter().zip(0..))
            }
            (Lineage::Contract { operands, axes, batch }, [left, right]) => {
                self.contraction(&shape, [left, right], operands.map(|it| self.rank_of(it)), axes, batch)
            }
            (Lineage::Mix(_), _) => self.mix(&shape, &parts.iter().collect::<Vec<_>>()),
            _ => self.blended(&operands),
        }
    }

    pub(super) fn rank_of(&self, value: Value) -> usize {
        if let Value::Array(id) = value { self.program.locals[id.0].rank } else { 0 }
    }

    /// Each pair is an axis of the patch and the axis of the result that it becomes.
    fn spread(
        &mut self,
        shape: &[i128],
        patch: &Patch,
        rank: usize,
        pairs: impl Iterator<Item = (usize, usize)>,
    ) -> Going<Patch> {
        let (pairs, own, mut cuts): (Vec<_>, _, _) = (pairs.collect(), patch.cuts(rank), vec![vec![]; shape.len()]);
        pairs.iter().for_each(|&(from, to)| cuts[to].clone_from(&own[from]));
        self.tabulate(shape, Some(cuts), |_, at| {
            let mut place = vec![0; rank];
            pairs.iter().for_each(|&(from, to)| place[from] = at[to]);
            Ok(patch.at(&place))
        })
    }

    /// As in `lax.dot_general`.
    pub(super) fn contraction(
        &mut self,
        shape: &[i128],
        sides: [&Patch; 2],
        ranks: [usize; 2],
        axes: &[Vec<usize>; 2],
        batch: &[Vec<usize>; 2],
    ) -> Going<Patch> {
        let (mut next, mut parts) = (batch[0].len().., Vec::new());
        for side in 0..2 {
            let free = (0..ranks[side]).filter(|axis| !axes[side].contains(axis) && !batch[side].contains(axis));
            let pairs: Vec<_> = batch[side].iter().copied().zip(0..).chain(free.zip(&mut next)).collect();
            parts.push(self.spread(shape, &sides[side].collapsed(&axes[side]), ranks[side], pairs.into_iter())?);
        }
        self.mix(shape, &[&parts[0], &parts[1]])
    }

    /// The function's own value or, with `moved`, the element of that array at which it points.
    fn of_function(
        &mut self,
        id: StatementId,
        shape: &[i128],
        function: &'p Function,
        moved: Option<&Patch>,
    ) -> Going<Patch> {
        let closure = self.close(id, function, Some(shape))?;
        let (mut cuts, mut fine) = (vec![vec![]; shape.len()], 0);
        for expr in self.program.graph.cone(function.results.iter().copied()) {
            match self.program.graph[expr].op {
                _ if !self.is_dirty(expr) => {}
                Op::Local(id, ref index) => {
                    let patch = self.shade().variables[id.0].clone();
                    fine |= self.cut_along(&patch, index, &closure, &mut cuts)?;
                }
                Op::Select { test, .. } => fine |= self.lanes_in(test, &closure)?,
                Op::Binary(Binary::And | Binary::Or, ..) => fine |= self.lanes_in(expr, &closure)?,
                _ => {}
            }
        }
        if let Some(source) = moved {
            fine |= self.cut_along(source, &function.results, &closure, &mut cuts)?;
        }
        self.tabulate(shape, finely(cuts, shape, fine), |own, at| {
            let frame = Frame::of_element(own.frame(false), &closure, at);
            let mut taint = Taint::Clean;
            for &result in &function.results {
                taint = taint.and(own.taint_of(result, frame)?);
            }
            let Some(source) = moved else { return Ok(taint) };
            // An axis with no cuts needs no index.
            let cut = source.cuts(function.results.len());
            let place = own.indices(&function.results, frame)?.0.into_iter().zip(cut);
            let place: Option<Vec<i128>> = place.map(|(at, cuts)| at.or(cuts.is_empty().then_some(0))).collect();
            Ok(taint.and(place.map_or(source.fold(Taint::or), |place| source.at(&place))))
        })
    }

    /// Adds the cuts of a patch that is read at `index`. Returns the axes on which they cannot be placed.
    fn cut_along(&mut self, patch: &Patch, index: &[Expr], closure: &Closure<'p>, cuts: &mut Cuts) -> Going<Axes> {
        let (lanes, mut fine) = (&closure.function.lanes, 0);
        for (&at, own) in index.iter().zip(patch.cuts(index.len())).filter(|pair| !pair.1.is_empty()) {
            match lanes.iter().position(|&lane| matches!(self.program.graph[at].op, Op::Local(id, _) if id == lane)) {
                Some(axis) => cuts[axis].extend(own),
                None => fine |= self.lanes_in(at, closure)?,
            }
        }
        Ok(fine)
    }
}
