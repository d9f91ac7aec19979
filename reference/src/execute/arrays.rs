//! Arrays of integers. An element is computed only when something asks for it, since most masks are large and unused.

use std::rc::Rc;

use super::expressions::Frame;
use super::memory::Cells;
use super::operands::Window;
use super::places::Place;
use super::values::{Datum, Int, all_known};
use super::{Going, Machine};
use crate::eval::{advance, inside, product};
use gridproof_model::deep;
use gridproof_model::spec::Point;
use gridproof_model::spec::graph::{Expr, LocalId, Op};
use gridproof_model::spec::program::{Function, Lineage, StatementId};

/// A loop can make each array from the last. Cutting such a chain keeps an element cheap, and dropping it shallow.
const DEEPEST: usize = 24;
/// Where a chain is cut, a larger array becomes unfollowed.
const MOST_KEPT: i128 = 1024;

pub struct Array<'p> {
    pub shape: Vec<i128>,
    pub depth: usize,
    pub elements: Elements<'p>,
}

pub enum Elements<'p> {
    /// In row-major order.
    Listed(Vec<Int>),
    Computed(Closure<'p>),
    Broadcast(Datum<'p>),
    /// A mask, and the arms for true and false.
    Selected([Datum<'p>; 3]),
    Moved(Datum<'p>, Closure<'p>),
    Loaded(Cells<'p>, Place<'p>),
    Block(Datum<'p>, Rc<Window>),
}

/// A function, with the variables as they were when it was written.
pub struct Closure<'p> {
    pub function: &'p Function,
    /// Sorted.
    captured: Vec<(LocalId, Datum<'p>)>,
    pub point: Rc<Point>,
    pub statement: Option<StatementId>,
}

/// The variables in a function: all of them, and those that decide its table reads.
pub struct Mentions {
    all: Vec<LocalId>,
    in_reads: Option<Vec<LocalId>>,
}

impl<'p> Closure<'p> {
    /// For a function of tables and parameters alone.
    pub fn bare(function: &'p Function) -> Self {
        Closure { function, captured: vec![], point: Rc::default(), statement: None }
    }

    pub fn variable(&self, id: LocalId, lanes: &[i128]) -> Datum<'p> {
        if let Some((_, &at)) = self.function.lanes.iter().zip(lanes).find(|(lane, _)| **lane == id) {
            return Datum::Scalar(Int::known(at));
        }
        self.captured.binary_search_by_key(&id, |(id, _)| *id).map_or(Datum::UNFOLLOWED, |n| self.captured[n].1.clone())
    }

    fn depth(&self) -> usize {
        self.captured.iter().map(|(_, datum)| datum.depth()).max().unwrap_or(0)
    }
}

impl Elements<'_> {
    fn depth(&self) -> usize {
        match self {
            Elements::Listed(_) => 0,
            Elements::Computed(closure) => closure.depth(),
            Elements::Broadcast(source) | Elements::Block(source, _) => source.depth(),
            Elements::Selected(parts) => parts.iter().map(Datum::depth).max().unwrap_or(0),
            Elements::Moved(source, closure) => source.depth().max(closure.depth()),
            Elements::Loaded(cells, place) => cells.depth().max(place.depth()),
        }
    }
}

/// Every position in an array of this shape, in row-major order.
pub fn positions(shape: &[i128]) -> impl Iterator<Item = Vec<i128>> {
    let first = shape.iter().all(|&size| size > 0).then(|| vec![0; shape.len()]);
    std::iter::successors(first, |at| {
        let mut next = at.clone();
        advance(&mut next, shape).then_some(next)
    })
}

impl<'p> Machine<'p> {
    pub(super) fn define(&mut self, id: StatementId, shape: &[Expr], from: &'p Lineage) -> Going<Datum<'p>> {
        let shape = all_known(&self.sizes(shape)?);
        let elements = match from {
            Lineage::Integers(function) => Elements::Computed(self.close(id, function, shape.as_deref())?),
            Lineage::Move { source, place } => match (self.datum(*source)?, self.close(id, place, shape.as_deref())?) {
                (source, _) if source.is_blank() => return Ok(source),
                (source, place) => Elements::Moved(source, place),
            },
            _ => {
                let operands = from.operands().into_iter().map(|value| self.datum(value));
                let operands: Vec<Datum> = operands.collect::<Going<_>>()?;
                self.spend(operands.len())?;
                match (from, &operands[..]) {
                    _ if operands.iter().all(Datum::is_blank) => return Ok(Datum::UNFOLLOWED),
                    (Lineage::Select { .. }, [mask, a, b]) => Elements::Selected([mask, a, b].map(Datum::clone)),
                    _ => return Ok(Datum::UNFOLLOWED),
                }
            }
        };
        self.array(shape, elements)
    }

    /// Captures the function's variables. Its table reads happen now, whether or not an element is ever used.
    pub(super) fn close(
        &mut self,
        id: StatementId,
        function: &'p Function,
        shape: Option<&[i128]>,
    ) -> Going<Closure<'p>> {
        let mentions = self.mentions(id, function);
        self.spend(4 + mentions.all.len())?;
        let captured = mentions.all.iter().map(|&id| (id, self.variables[id.0].clone())).collect();
        let closure = Closure { function, captured, point: self.point.clone(), statement: Some(id) };
        match (&mentions.in_reads, shape) {
            (None, _) => {}
            (Some(_), None) => self.exact = false,
            (Some(in_reads), Some(shape)) => {
                let lanes = function.lanes.iter().zip(shape);
                let varied = lanes.map(|(lane, &size)| if in_reads.contains(lane) { size } else { size.min(1) });
                for at in positions(&varied.collect::<Vec<_>>()) {
                    let frame = Frame::of_element(self.frame(true), &closure, &at);
                    self.indices(&function.results, frame)?;
                }
            }
        }
        Ok(closure)
    }

    fn mentions(&mut self, id: StatementId, function: &Function) -> Rc<Mentions> {
        let graph = &self.program.graph;
        let find = || {
            let sorted = |roots: Vec<Expr>| {
                let mut ids: Vec<LocalId> = graph.locals(roots).collect();
                ids.sort_unstable();
                ids.dedup();
                ids
            };
            let deciding = graph.cone(function.results.clone()).into_iter().filter_map(|expr| match graph[expr].op {
                Op::Read(..) => Some(expr),
                Op::Select { test, lazy: true, .. } if graph[expr].uses.tables => Some(test),
                _ => None,
            });
            let deciding: Vec<Expr> = deciding.collect();
            let in_reads = (!deciding.is_empty()).then(|| sorted(deciding));
            Rc::new(Mentions { all: sorted(function.results.clone()), in_reads })
        };
        self.mentions.entry(id).or_insert_with(find).clone()
    }

    pub(super) fn array(&mut self, shape: Option<Vec<i128>>, elements: Elements<'p>) -> Going<Datum<'p>> {
        let Some(shape) = shape else { return Ok(Datum::UNFOLLOWED) };
        let array = Array { shape, depth: elements.depth() + 1, elements };
        if array.shape.is_empty() {
            return self.element_of(&array, &[]).map(Datum::Scalar);
        } else if array.depth <= DEEPEST {
            return Ok(Datum::Array(array.into()));
        } else if product(&array.shape) > MOST_KEPT {
            return Ok(Datum::UNFOLLOWED);
        }
        let listed = positions(&array.shape).map(|at| self.element_of(&array, &at)).collect::<Going<_>>()?;
        Ok(Datum::Array(Array { shape: array.shape, depth: 1, elements: Elements::Listed(listed) }.into()))
    }

    /// Unfollowed outside the array.
    pub(super) fn element(&mut self, datum: &Datum<'p>, at: &[i128]) -> Going<Int> {
        match datum {
            Datum::Scalar(value) => Ok(*value),
            Datum::Array(array) if inside(at, &array.shape) => deep(|| self.element_of(array, at)),
            Datum::Array(_) => Ok(Int::UNFOLLOWED),
        }
    }

    /// The element that NumPy's broadcasting puts at `at`.
    pub(super) fn broadcast(&mut self, datum: &Datum<'p>, at: &[i128]) -> Going<Int> {
        let Datum::Array(array) = datum else { return self.element(datum, at) };
        let own = at[at.len().saturating_sub(array.shape.len())..].iter().zip(&array.shape);
        self.element(datum, &own.map(|(&at, &size)| if size == 1 { 0 } else { at }).collect::<Vec<_>>())
    }

    fn element_of(&mut self, array: &Array<'p>, at: &[i128]) -> Going<Int> {
        self.spend(2 + at.len())?;
        match &array.elements {
            Elements::Listed(values) => {
                Ok(values[at.iter().zip(&array.shape).fold(0, |flat, (at, size)| flat * size + at) as usize])
            }
            Elements::Computed(closure) => {
                let frame = Frame::of_element(self.frame(false), closure, at);
                self.evaluate(closure.function.results[0], frame)
            }
            Elements::Broadcast(source) => self.broadcast(source, at),
            Elements::Selected([mask, then, otherwise]) => {
                let mask = self.broadcast(mask, at)?;
                let Some(truth) = mask.known else { return Ok(mask) };
                Ok(self.broadcast(if truth != 0 { then } else { otherwise }, at)?.after(mask.marks))
            }
            Elements::Moved(source, place) => {
                let frame = Frame::of_element(self.frame(false), place, at);
                let (from, marks) = self.indices(&place.function.results, frame)?;
                Ok(all_known(&from).map_or(Ok(Int::UNFOLLOWED), |from| self.element(source, &from))?.after(marks))
            }
            Elements::Loaded(cells, place) => {
                let at = self.trace_element(place, at)?.position();
                at.map_or(Ok(Int::UNFOLLOWED), |at| self.cell(cells, place.of, &at))
            }
            Elements::Block(whole, window) => {
                window.in_array(at).map_or(Ok(Int::UNFOLLOWED), |at| self.element(whole, &at))
            }
        }
    }
}

impl<'f, 'p> Frame<'f, 'p> {
    pub(super) fn of_element(mut self, closure: &'f Closure<'p>, at: &'f [i128]) -> Self {
        self.element = Some((closure, at));
        self
    }
}
