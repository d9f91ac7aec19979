//! What the elements of a value are made from, and the condition under which one of them is clean.

use rustc_hash::FxHashMap;

use super::lemmas::Key;
use crate::deep;
use crate::flow::terms::{FALSE, ONE, TRUE, Term, ZERO};
use crate::flow::walk::Walk;
use crate::flow::walk::arrays::Value;
use crate::flow::walk::views::Seen;
use crate::spec::graph::{Binary, Expr, LocalId, Op};
use crate::spec::program::{self, Lineage, Program, RefId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FlowId(pub usize);

pub const CLEAN: FlowId = FlowId(0);
pub const UNCLEAR: FlowId = FlowId(1);

pub enum Flow<'p> {
    Clean,
    /// Garbage, or not known not to be.
    Unclear,
    /// Integer expressions of its index. With `source`, it is the element of that at which they point.
    Formula {
        results: Vec<Expr>,
        lanes: &'p [LocalId],
        captured: Vec<Captured>,
        source: Option<FlowId>,
    },
    /// The same element of each, after broadcasting.
    Mix(Vec<FlowId>),
    Select {
        mask: Value,
        arms: [FlowId; 2],
    },
    /// For each axis of the source, the axis of this that it runs along. `None` takes all of it.
    Spread {
        source: FlowId,
        axes: Vec<Option<usize>>,
    },
    /// With a position among the loads.
    Loaded(usize),
    /// It is clean where a view lies inside its ref.
    Inside(Seen),
    /// An operand's block, of this array. Its padding is garbage.
    Window {
        block: RefId,
        array: FlowId,
    },
}

pub type Captured = (LocalId, Option<Value>, FlowId);

impl Flow<'_> {
    pub fn operands(&self) -> Vec<FlowId> {
        match self {
            Flow::Formula { captured, source, .. } => captured.iter().map(|it| it.2).chain(*source).collect(),
            Flow::Mix(parts) => parts.clone(),
            Flow::Select { arms, .. } => arms.to_vec(),
            Flow::Spread { source, .. } | Flow::Window { array: source, .. } => vec![*source],
            Flow::Clean | Flow::Unclear | Flow::Loaded(_) | Flow::Inside(_) => vec![],
        }
    }
}

impl<'p> Walk<'p> {
    pub(super) fn flow(&mut self, shape: &[Term], flow: Flow<'p>) -> FlowId {
        let is_a_source = matches!(flow, Flow::Loaded(_) | Flow::Inside(_) | Flow::Window { .. });
        if !is_a_source && flow.operands().iter().all(|&operand| operand == CLEAN) {
            return CLEAN;
        }
        let flows = &mut self.shade().flows;
        flows.push((flow.into(), shape.to_vec()));
        FlowId(flows.len() - 1)
    }

    fn formula(&mut self, shape: &[Term], results: &[Expr], lanes: &'p [LocalId], source: Option<FlowId>) -> FlowId {
        let used: Vec<LocalId> = self.program.graph.locals(results.iter().copied()).collect();
        let flow =
            |walk: &mut Self, id: LocalId| if id == Program::WIDE { UNCLEAR } else { walk.shade().variables[id.0] };
        let captured = used.into_iter().map(|id| (id, self.locals[id.0], flow(self, id))).collect();
        self.flow(shape, Flow::Formula { results: results.to_vec(), lanes, captured, source })
    }

    pub(super) fn flow_of(&mut self, value: program::Value) -> FlowId {
        match value {
            program::Value::Array(id) => self.shade().variables[id.0],
            program::Value::Scalar(expr) => self.formula(&[], &[expr], &[], None),
        }
    }

    /// Unlike `value`, it adds no site.
    pub(super) fn mask_of(&mut self, value: program::Value) -> Value {
        match value {
            program::Value::Scalar(expr) => Value::Scalar(self.term(expr)),
            array => self.value(array),
        }
    }

    pub(super) fn mixed(&mut self, shape: &[Term], values: &[program::Value]) -> FlowId {
        let parts = values.iter().map(|&value| self.flow_of(value)).collect();
        self.flow(shape, Flow::Mix(parts))
    }

    /// A scalar that is made from every element of each.
    pub(super) fn blend(&mut self, parts: &[FlowId]) -> FlowId {
        let whole = parts.iter().map(|&source| {
            let axes = vec![None; self.shade().flows[source.0].1.len()];
            self.flow(&[], Flow::Spread { source, axes })
        });
        let whole = whole.collect();
        self.flow(&[], Flow::Mix(whole))
    }

    pub(super) fn defined_flow(&mut self, shape: &[Expr], from: &'p Lineage) -> FlowId {
        let (shape, program) = (self.terms(shape), self.program);
        let rank = |value| if let program::Value::Array(id) = value { program.locals[id.0].rank } else { 0 };
        match from {
            Lineage::Integers(function) => self.formula(&shape, &function.results, &function.lanes, None),
            Lineage::Move { source, place } => {
                let source = self.flow_of(*source);
                self.formula(&shape, &place.results, &place.lanes, Some(source))
            }
            Lineage::Mix(values) => self.mixed(&shape, values),
            Lineage::Select { mask, then, otherwise } => {
                let [of_the_mask, then, otherwise] = [mask, then, otherwise].map(|&value| self.flow_of(value));
                let mask = self.mask_of(*mask);
                let chosen = self.flow(&shape, Flow::Select { mask, arms: [then, otherwise] });
                self.flow(&shape, Flow::Mix(vec![of_the_mask, chosen]))
            }
            Lineage::Reduce { source, axes } => {
                let mut kept = 0..;
                let axes =
                    (0..rank(*source)).map(|axis| (!axes.contains(&axis)).then(|| kept.next()).flatten()).collect();
                let source = self.flow_of(*source);
                self.flow(&shape, Flow::Spread { source, axes })
            }
            Lineage::Contract { operands, axes, batch } => {
                let sides = operands.map(|value| (self.flow_of(value), rank(value)));
                self.contraction(&shape, sides, axes, batch)
            }
            Lineage::Blend(values) => {
                let parts: Vec<FlowId> = values.iter().map(|&value| self.flow_of(value)).collect();
                self.blend(&parts)
            }
        }
    }

    /// As in `lax.dot_general`. Each side comes with its rank.
    pub(super) fn contraction(
        &mut self,
        shape: &[Term],
        sides: [(FlowId, usize); 2],
        summed: &[Vec<usize>; 2],
        batch: &[Vec<usize>; 2],
    ) -> FlowId {
        let (mut free, mut parts) = (batch[0].len().., Vec::new());
        for (side, (source, rank)) in sides.into_iter().enumerate() {
            let axes = (0..rank).filter_map(|axis| match batch[side].iter().position(|&it| it == axis) {
                Some(own) => Some(Some(own)),
                None if summed[side].contains(&axis) => Some(None),
                None => free.next().map(Some),
            });
            let axes = axes.collect();
            parts.push(self.flow(shape, Flow::Spread { source, axes }));
        }
        self.flow(shape, Flow::Mix(parts))
    }

    /// That the element which broadcasting puts at `index` is clean.
    pub(super) fn clean(&mut self, id: FlowId, index: &[Term]) -> Term {
        let (flow, shape) = self.shade().flows[id.0].clone();
        match *flow {
            Flow::Clean => return TRUE,
            _ if self.is_overworked() || index.len() < shape.len() => return FALSE,
            _ => {}
        }
        let own = index[index.len() - shape.len()..].iter().zip(&shape);
        let index: Vec<Term> = own.map(|(&at, &size)| if size == ONE { ZERO } else { at }).collect();
        self.remembered(Key::Flow(id, index.clone()), |walk| deep(|| walk.work_out_clean(&flow, &index)))
    }

    pub(super) fn wholly_clean(&mut self, id: FlowId) -> Term {
        let shape = self.shade().flows[id.0].1.clone();
        self.for_any_index(&shape, |walk, index| walk.clean(id, index))
    }

    pub(super) fn for_any_index(&mut self, shape: &[Term], claim: impl FnOnce(&mut Self, &[Term]) -> Term) -> Term {
        let (index, inside) = self.any_index(shape);
        let holds = claim(self, &index);
        self.pick_one(inside, holds, TRUE)
    }

    /// Unlike `choose`, it drops a test that makes no difference, even if that could be a fault.
    pub(super) fn pick_one(&mut self, test: Term, then: Term, otherwise: Term) -> Term {
        if then == otherwise { then } else { self.record.terms.choose(test, then, otherwise) }
    }

    pub(super) fn both(&mut self, a: Term, b: Term) -> Term {
        if b == TRUE || a == b { a } else { self.pick_one(a, b, FALSE) }
    }

    pub(super) fn either(&mut self, a: Term, b: Term) -> Term {
        if b == FALSE || a == b { a } else { self.pick_one(a, TRUE, b) }
    }

    fn work_out_clean(&mut self, flow: &Flow<'p>, index: &[Term]) -> Term {
        self.record.terms.spend(8);
        match flow {
            Flow::Clean => TRUE,
            Flow::Unclear => FALSE,
            Flow::Mix(parts) => parts.iter().fold(TRUE, |all, &part| {
                let own = if all == FALSE { FALSE } else { self.clean(part, index) };
                self.both(all, own)
            }),
            Flow::Select { mask, arms } => match arms.map(|arm| self.clean(arm, index)) {
                [then, otherwise] if then == otherwise => then,
                [then, otherwise] => {
                    let test = self.broadcast(*mask, index);
                    self.pick_one(test, then, otherwise)
                }
            },
            Flow::Spread { source, axes } => {
                let shape = self.shade().flows[source.0].1.clone();
                let axes = &axes[axes.len() - shape.len().min(axes.len())..];
                let lines = axes.iter().zip(&shape).map(|(axis, &size)| if axis.is_some() { ONE } else { size });
                self.for_any_index(&lines.collect::<Vec<_>>(), |walk, lanes| {
                    let place = axes.iter().zip(lanes).map(|(axis, &lane)| axis.map_or(lane, |axis| index[axis]));
                    walk.clean(*source, &place.collect::<Vec<_>>())
                })
            }
            Flow::Formula { results, lanes, captured, source } => {
                let own = lanes.iter().zip(index).map(|(&lane, &at)| (lane, Some(Value::Scalar(at))));
                let bound: Vec<_> = captured.iter().map(|it| (it.0, it.1)).chain(own).collect();
                let swap =
                    |walk: &mut Self, (id, value): (LocalId, _)| (id, std::mem::replace(&mut walk.locals[id.0], value));
                let before: Vec<_> = bound.into_iter().map(|pair| swap(self, pair)).collect();
                let (mut all, done) = (TRUE, &mut FxHashMap::default());
                for &result in results {
                    let own = self.clean_expr(result, captured, done);
                    all = self.both(all, own);
                }
                let moved = source.map_or(TRUE, |source| self.clean_at(source, results));
                before.into_iter().rev().for_each(|pair| _ = swap(self, pair));
                self.both(all, moved)
            }
            Flow::Loaded(load) => self.clean_load(*load, index),
            Flow::Inside(view) => self.back_through(&view.turns, index).map_or(FALSE, |place| {
                let shape = self.terms(&self.program[view.of].shape);
                self.within(&place, &shape)
            }),
            Flow::Window { block, array } => self.data_of_block(*block, index).map_or(FALSE, |(inside, place)| {
                let clean = self.clean(*array, &place);
                self.both(inside, clean)
            }),
        }
    }

    pub(super) fn within(&mut self, place: &[Term], shape: &[Term]) -> Term {
        let each: Vec<Term> = place.iter().zip(shape).map(|(&at, &size)| self.record.terms.below(at, size)).collect();
        self.record.terms.all(each)
    }

    fn clean_at(&mut self, source: FlowId, index: &[Expr]) -> Term {
        if source == CLEAN || self.wholly_clean_by_lemmas(source) {
            return TRUE;
        }
        let index = self.terms(index);
        self.clean(source, &index)
    }

    /// Most flows are, and then no index need be worked out.
    fn wholly_clean_by_lemmas(&mut self, id: FlowId) -> bool {
        self.remembered(Key::Whole(id), |walk| walk.wholly_clean(id)) == TRUE
    }

    fn clean_expr(&mut self, expr: Expr, captured: &[Captured], done: &mut FxHashMap<Expr, Term>) -> Term {
        if let Some(&known) = done.get(&expr) {
            return known;
        }
        let (graph, mut of) =
            (&self.program.graph, |walk: &mut Self, expr| deep(|| walk.clean_expr(expr, captured, done)));
        let operands: Vec<Term> = graph[expr].op.operands().into_iter().map(|operand| of(self, operand)).collect();
        let all = operands.iter().fold(TRUE, |all, &own| self.both(all, own));
        let clean = match (&graph[expr].op, &operands[..]) {
            (Op::Local(id, index), _) => {
                let source = captured.iter().find(|it| it.0 == *id).map_or(CLEAN, |it| it.2);
                let own = self.clean_at(source, index);
                self.both(all, own)
            }
            _ if all == TRUE => TRUE,
            (&Op::Select { test, .. }, &[of_the_test, then, otherwise]) => {
                let test = if then == otherwise { TRUE } else { self.term(test) };
                let chosen = self.pick_one(test, then, otherwise);
                self.both(of_the_test, chosen)
            }
            // One side of `and` or `or` can decide it alone.
            (&Op::Binary(op @ (Binary::And | Binary::Or), a, b), _) if graph[expr].boolean => {
                [a, b].into_iter().zip(operands).fold(all, |any, (side, clean)| {
                    let side = self.term(side);
                    let decides =
                        if op == Binary::Or { self.record.terms.truth(side) } else { self.record.terms.not(side) };
                    let alone = self.both(clean, decides);
                    self.either(alone, any)
                })
            }
            _ => all,
        };
        *done.entry(expr).or_insert(clean)
    }
}
