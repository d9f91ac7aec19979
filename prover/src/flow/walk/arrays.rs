//! Arrays, known one element at a time. An element is worked out only if something uses it.

use super::Walk;
use super::memory::ContentsId;
use super::reach::Dependency;
use super::views::Seen;
use crate::deep;
use crate::flow::record::Scope;
use crate::flow::terms::{Kind, ONE, Term, Time, Unknown, ZERO};
use crate::spec::graph::{Expr, LocalId};
use crate::spec::program::{self, Function, Lineage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ArrayId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Scalar(Term),
    Array(ArrayId),
}

pub struct Array<'p> {
    pub shape: Vec<Term>,
    pub made: std::rc::Rc<Made<'p>>,
    time: Time,
    scope: Scope,
}

pub enum Made<'p> {
    Integers(Closure<'p>),
    Moved(Value, Closure<'p>),
    /// A `lazy` one merges the arms of an `if`.
    Chosen {
        mask: Value,
        then: Value,
        otherwise: Value,
        lazy: bool,
    },
    Loaded {
        from: ContentsId,
        view: Seen,
    },
    /// Whether each element of a view lies in its ref.
    Inside(Seen),
    Unknown(Unknown, Vec<Dependency<'p>>),
}

/// A function, with the values that its variables had where it was written.
pub struct Closure<'p> {
    function: &'p Function,
    captured: Vec<(LocalId, Option<Value>)>,
}

impl<'p> Walk<'p> {
    pub(super) fn array(&mut self, shape: Vec<Term>, made: Made<'p>) -> Value {
        let (time, is_scalar) = (self.now(), shape.is_empty());
        self.arrays.push(Array { shape, made: made.into(), time, scope: self.scope.clone() });
        let array = Value::Array(ArrayId(self.arrays.len() - 1));
        if is_scalar { Value::Scalar(self.element(array, &[])) } else { array }
    }

    pub(super) fn array_of(&self, id: ArrayId) -> &Array<'p> {
        &self.arrays[id.0]
    }

    pub(super) fn shape_of(&self, value: Value) -> Vec<Term> {
        if let Value::Array(id) = value { self.arrays[id.0].shape.clone() } else { vec![] }
    }

    pub(super) fn define(&mut self, shape: &[Expr], from: &'p Lineage) -> Value {
        let made = match from {
            Lineage::Integers(function) => Made::Integers(self.closure(function)),
            Lineage::Move { source, place } => Made::Moved(self.value(*source), self.closure(place)),
            Lineage::Select { mask, then, otherwise } => {
                let [mask, then, otherwise] = [mask, then, otherwise].map(|&value| self.value(value));
                Made::Chosen { mask, then, otherwise, lazy: false }
            }
            _ => {
                let reason = format!("gridproof does not follow the values of the array{}", self.place());
                return self.havoc(shape, Unknown { reason, ..Unknown::default() }, &from.operands());
            }
        };
        let shape = self.terms(shape);
        self.array(shape, made)
    }

    pub(super) fn havoc(&mut self, shape: &[Expr], unknown: Unknown, of: &[program::Value]) -> Value {
        let lost = of.iter().map(|&value| {
            let value = self.value(value);
            self.lost(value)
        });
        let (lost, shape) = (lost.collect(), self.terms(shape));
        self.array(shape, Made::Unknown(unknown, lost))
    }

    pub(super) fn merge(&mut self, test: Term, then: Value, otherwise: Value) -> Value {
        match (then, otherwise) {
            _ if then == otherwise => then,
            (Value::Scalar(then), Value::Scalar(otherwise)) => {
                Value::Scalar(self.record.terms.choose(test, then, otherwise))
            }
            _ => {
                self.array(self.shape_of(then), Made::Chosen { mask: Value::Scalar(test), then, otherwise, lazy: true })
            }
        }
    }

    pub(super) fn closure(&self, function: &'p Function) -> Closure<'p> {
        let used = self.program.graph.locals(function.results.iter().copied());
        Closure { function, captured: used.map(|local| (local, self.locals[local.0])).collect() }
    }

    pub(super) fn call(&mut self, closure: &Closure<'p>, index: &[Term]) -> Vec<Term> {
        let lanes = closure.function.lanes.iter().zip(index).map(|(&lane, &at)| (lane, Some(Value::Scalar(at))));
        let bound: Vec<_> = closure.captured.iter().copied().chain(lanes).collect();
        let before: Vec<_> =
            bound.iter().map(|&(local, value)| (local, std::mem::replace(&mut self.locals[local.0], value))).collect();
        let results = self.terms(&closure.function.results);
        before.into_iter().rev().for_each(|(local, value)| self.locals[local.0] = value);
        results
    }

    /// An index that stands for every element.
    pub(super) fn lanes(&mut self, shape: &[Term]) -> Vec<Term> {
        let terms = &mut self.record.terms;
        let lanes = shape.iter().map(|&stop| {
            let lane = terms.declare("lane", Kind::Ranged { start: ZERO, stop, of: None }, Time::LAST, false);
            if stop == ONE { ZERO } else { terms.var(lane) }
        });
        lanes.collect()
    }

    /// The element that NumPy's broadcasting puts at `index`.
    pub(super) fn broadcast(&mut self, value: Value, index: &[Term]) -> Term {
        let shape = self.shape_of(value);
        let own = index[index.len() - shape.len()..].iter().zip(shape);
        let own: Vec<Term> = own.map(|(&at, size)| if size == ONE { ZERO } else { at }).collect();
        self.element(value, &own)
    }

    /// When a value comes about that depends on `index` and on what was there at `time`.
    pub(super) fn time_of(&mut self, time: Time, index: &[Term]) -> Time {
        let terms = &self.record.terms;
        let times: Vec<Time> =
            terms.variables(index.iter().copied()).into_iter().map(|var| terms[var].time).chain([time]).collect();
        Time {
            tick: times.iter().map(|it| it.tick).max().unwrap_or(0),
            inside: times.iter().filter_map(|it| it.inside).max(),
        }
    }

    pub(super) fn element(&mut self, value: Value, index: &[Term]) -> Term {
        let id = match value {
            Value::Scalar(term) => return term,
            Value::Array(id) => id,
        };
        if let Some(&term) = self.elements.get(&(id, index.to_vec())) {
            return term;
        }
        // What the element rests on is claimed where the array is made.
        let scope = std::mem::replace(&mut self.scope, self.arrays[id.0].scope.clone());
        let term = deep(|| self.work_out(id, index));
        self.scope = scope;
        self.elements.insert((id, index.to_vec()), term);
        term
    }

    fn work_out(&mut self, id: ArrayId, index: &[Term]) -> Term {
        let (made, time) = (self.arrays[id.0].made.clone(), self.arrays[id.0].time);
        match &*made {
            _ if self.is_overworked() => self.too_much_work(),
            Made::Integers(closure) => self.call(closure, index)[0],
            Made::Moved(source, closure) => {
                let place = self.call(closure, index);
                self.element(*source, &place)
            }
            Made::Chosen { mask, then, otherwise, lazy } => {
                let [mask, then, otherwise] = [mask, then, otherwise].map(|&value| self.broadcast(value, index));
                let terms = &mut self.record.terms;
                if *lazy { terms.choose(mask, then, otherwise) } else { terms.either_arm(mask, then, otherwise) }
            }
            Made::Loaded { from, view } => {
                let place = self
                    .back_through(&view.turns, index)
                    .expect("it was loaded through a view that keeps its elements");
                self.consulted.insert(view.of);
                self.load(*from, &place)
            }
            Made::Inside(view) => {
                let Some(place) = self.back_through(&view.turns, index) else { return crate::flow::terms::FALSE };
                let axes = place.into_iter().zip(self.terms(&self.program[view.of].shape));
                let inside: Vec<Term> = axes.map(|(at, size)| self.record.terms.below(at, size)).collect();
                self.record.terms.all(inside)
            }
            Made::Unknown(unknown, _) => {
                let time = self.time_of(time, index);
                self.unknown("unknown", unknown.clone(), time, vec![Dependency::Array(id)])
            }
        }
    }

    /// It may be anything, wide values included.
    pub(super) fn too_much_work(&mut self) -> Term {
        let reason = "following this value takes more work than the limit".to_owned();
        let value = self.unknown("unknown", Unknown { reason, ..Unknown::default() }, Time::LAST, vec![]);
        self.narrowed(value, crate::flow::terms::FALSE)
    }
}
