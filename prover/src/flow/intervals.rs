//! The least and the greatest value of a term, found with no solver.
//!
//! Each operation's interval follows from those of its operands. A comparison that is known to hold, as a guard does,
//! or a choice's test does in its arm, narrows the two terms that it compares. `None` means that there is no value:
//! the place is never reached.

use rustc_hash::FxHashMap;

use super::record::{Frame, Record};
use super::terms::{FALSE, Interval, Kind, Node, TRUE, Term, Var};
use crate::deep;
use crate::spec::Spec;
use crate::spec::graph::{Binary, TableId};

/// How far into an arm of a choice its test is put to use.
const ARM_DEPTH: usize = 3;
/// A longer known table is not searched for its extremes.
const LONGEST_SEARCH: usize = 1024;

pub struct Intervals<'a> {
    record: &'a Record<'a>,
    launch: &'a Spec,
    /// What to suppose of some states, in place of their facts.
    supposed: Option<&'a FxHashMap<usize, Option<Interval>>>,
    narrowed: FxHashMap<Term, Interval>,
    done: FxHashMap<Term, Option<Interval>>,
}

type Narrowings = Vec<(Term, Interval)>;

impl<'a> Intervals<'a> {
    pub fn new(record: &'a Record, launch: &'a Spec) -> Self {
        Intervals { record, launch, supposed: None, narrowed: FxHashMap::default(), done: FxHashMap::default() }
    }

    /// Of the value that a state is given, if the states have been within `supposed` until then.
    pub fn of_state(
        record: &mut Record,
        launch: &Spec,
        supposed: &FxHashMap<usize, Option<Interval>>,
        state: usize,
    ) -> Option<Interval> {
        let value = record.terms.resolve(record.states[state].value);
        let intervals = Intervals { supposed: Some(supposed), ..Intervals::new(record, launch) };
        intervals.within(&record.states[state].scope)?.of(value)
    }

    /// Only for where the scope's guards hold.
    pub fn within(mut self, scope: &[Frame]) -> Option<Self> {
        let mut found = Narrowings::new();
        for guard in self.record.guards(scope) {
            self.suppose(guard, true, &mut found)?;
        }
        for (term, interval) in found {
            let own = self.narrowed.entry(term).or_insert(interval);
            *own = own.meet(interval)?;
        }
        self.done.clear();
        Some(self)
    }

    pub fn of(&mut self, term: Term) -> Option<Interval> {
        if let Some(&known) = self.done.get(&term) {
            return known;
        }
        let found = deep(|| self.work_out(term));
        let found = self.narrowed.get(&term).map_or(found, |&narrowed| found?.meet(narrowed));
        self.done.insert(term, found);
        found
    }

    fn work_out(&mut self, term: Term) -> Option<Interval> {
        let terms = &self.record.terms;
        match terms[term] {
            Node::Int(value) => Some(Interval::point(value)),
            Node::Bool(flag) => Some(Interval::point(flag)),
            Node::Param(id) => Some(Interval::new(self.launch.params[id.0].min, self.launch.params[id.0].max)),
            Node::Read(table, _) => Some(entries(self.launch, table)),
            Node::Var(var) => self.of_variable(var),
            // A size is worked out without wrapping, which is the same so long as no part of it can wrap.
            Node::Exact(size) => {
                let may_wrap = terms.parts([size]).into_iter().any(|part| self.of(part) == Some(Interval::ANY));
                if may_wrap { Some(Interval::ANY) } else { self.of(size) }
            }
            Node::Select { test, then, otherwise, .. } => {
                let arms = [(then, true), (otherwise, false)].map(|(arm, holds)| {
                    let mut found = Narrowings::new();
                    self.suppose(test, holds, &mut found)?;
                    self.given(arm, &found, ARM_DEPTH)
                });
                arms.into_iter().flatten().reduce(Interval::hull)
            }
            _ => self.combine(term, Self::of),
        }
    }

    fn combine(&mut self, term: Term, of: impl Fn(&mut Self, Term) -> Option<Interval>) -> Option<Interval> {
        match self.record.terms[term] {
            Node::Traced(a) => of(self, a),
            Node::Not(a) => Some(of(self, a)?.binary(Binary::Eq, Interval::point(0))),
            Node::Unary(op, a) => Some(of(self, a)?.unary(op)),
            Node::Binary(op, a, b) => Some(of(self, a)?.binary(op, of(self, b)?)),
            _ => Some(Interval::ANY),
        }
    }

    fn given(&mut self, term: Term, narrowings: &Narrowings, depth: usize) -> Option<Interval> {
        let mut own = narrowings.iter().filter(|each| each.0 == term);
        let found = own.try_fold(self.of(term)?, |found, each| found.meet(each.1))?;
        let terms = &self.record.terms;
        let term = if let Node::Var(var) = terms[term] { terms.definition(var).unwrap_or(term) } else { term };
        if let (&Node::Select { test, then, otherwise, .. }, Some(depth)) = (&terms[term], depth.checked_sub(1))
            && let Some(&(_, outcome)) = narrowings.iter().find(|each| each.0 == test && each.1.low == each.1.high)
        {
            return found.meet(self.given(if outcome.low == 0 { otherwise } else { then }, narrowings, depth)?);
        }
        match depth.checked_sub(1) {
            Some(depth) => found.meet(self.combine(term, |own, operand| own.given(operand, narrowings, depth))?),
            None => Some(found),
        }
    }

    fn of_variable(&mut self, var: Var) -> Option<Interval> {
        let record = self.record;
        if let Some(definition) = record.terms.definition(var) {
            return self.of(definition);
        }
        Some(match &record.terms[var].kind {
            Kind::Axis | Kind::Cluster => {
                let size = record.axes.iter().find(|axis| axis.0 == var).expect("it is an axis").1;
                Interval::new(0, (self.of(size)?.high - 1).max(0))
            }
            &Kind::Ranged { start, stop, .. } => {
                let least = self.of(start)?.low;
                Interval::new(least, (self.of(stop)?.high - 1).max(least))
            }
            Kind::StandIn if record.terms[var].boolean => Interval::FLAG,
            Kind::StandIn => Interval::ANY,
            Kind::Unknown(unknown) => {
                let own = Interval::new(unknown.low.unwrap_or(i32::MIN), unknown.high.unwrap_or(i32::MAX));
                let Some(state) = record.state_of(var) else { return Some(own) };
                let supposed = self.supposed.and_then(|supposed| supposed.get(&state).copied());
                own.meet(supposed.unwrap_or_else(|| Some(record.bounds(state).0))?).unwrap_or(own)
            }
        })
    }

    /// Adds what follows if the test comes out as `holds`. `None` if it cannot.
    fn suppose(&mut self, test: Term, holds: bool, found: &mut Narrowings) -> Option<()> {
        use Binary::*;
        let (terms, mut pending) = (&self.record.terms, vec![(test, holds)]);
        // A test may be a large graph, and any few of its parts will do.
        for _ in 0..32 {
            let Some((test, holds)) = pending.pop().filter(|&(test, _)| terms.is_boolean(test)) else { break };
            found.push((test, self.of(test)?.meet(Interval::point(holds))?));
            match (&terms[test], holds) {
                (&Node::Var(var), _) => pending.extend(terms.definition(var).map(|definition| (definition, holds))),
                (&Node::Not(inner), _) => pending.push((inner, !holds)),
                (&(Node::Binary(And, a, b) | Node::Select { test: a, then: b, otherwise: FALSE, .. }), true)
                | (&(Node::Binary(Or, a, b) | Node::Select { test: a, then: TRUE, otherwise: b, .. }), false) => {
                    pending.extend([(a, holds), (b, holds)]);
                }
                (&Node::Binary(op @ (Lt | Le), a, b), _) => {
                    let ((lesser, greater), gap) =
                        (if holds { (a, b) } else { (b, a) }, i64::from((op == Lt) == holds));
                    let (x, y) = (self.of(lesser)?, self.of(greater)?);
                    found.extend([
                        (lesser, x.between(x.low, y.high - gap)?),
                        (greater, y.between(x.low + gap, y.high)?),
                    ]);
                }
                (&Node::Binary(op @ (Eq | Ne), a, b), _) => {
                    let (x, y) = (self.of(a)?, self.of(b)?);
                    let narrow = if (op == Eq) == holds { Interval::meet } else { Interval::without };
                    found.extend([(a, narrow(x, y)?), (b, narrow(y, x)?)]);
                }
                _ => {}
            }
        }
        Some(())
    }
}

/// What a read of a table can give. An empty one reads as 0.
pub fn entries(launch: &Spec, id: TableId) -> Interval {
    let Some(table) = launch.tables.get(id.0) else { return Interval::ANY };
    let end = |end: Option<_>, widest: i32| end.and_then(|end| launch.graph.constant(end)).unwrap_or(widest.into());
    let values = table.values.iter().filter(|values| values.len() <= LONGEST_SEARCH).flat_map(|values| values.iter());
    let known = values.map(|&value| Interval::point(value)).reduce(Interval::hull);
    let all = known.unwrap_or_else(|| Interval::new(end(table.min, i32::MIN), end(table.max, i32::MAX)));
    let is_occupied = table.shape.iter().all(|&size| launch.graph.constant(size).is_some_and(|size| size > 0));
    if is_occupied { all } else { all.hull(Interval::point(0)) }
}
