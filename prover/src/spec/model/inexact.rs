//! Tables and values that a spec describes only loosely. A proof covers them; a counterexample may not be real.

use super::{Fact, Instance, Point, Spec, Subject};
use crate::spec::graph::{Arithmetic, Expr, Op, TableId};

impl Spec {
    /// Why a fault in `subject` might rest on a value that never occurs.
    pub fn doubt(&self, subject: Subject) -> Option<&str> {
        let mut exprs: Vec<Expr> = self.grid.iter().map(|axis| axis.size).collect();
        exprs.extend(self.exprs(subject));
        let loosely = |n: usize| {
            let used = self.graph.uses(self.exprs(Subject::Site(n))).loops;
            let loops = self.sites[n].loops.iter().enumerate();
            loops.filter(move |(depth, _)| used >> depth & 1 == 1).find_map(|(_, each)| each.unknown.as_deref())
        };
        let own = if let Subject::Site(n) = subject { loosely(n) } else { None };
        own.or_else(|| self.linked_tables(exprs).into_iter().find_map(|table| self.tables[table.0].inexact.as_deref()))
    }

    /// The tables that `exprs` read, and those that an assumption ties to them.
    fn linked_tables(&self, exprs: Vec<Expr>) -> Vec<TableId> {
        let read_by = |exprs: Vec<Expr>| -> Vec<TableId> {
            let table = |expr| if let Op::Read(table, _) = self.graph[expr].op { Some(table) } else { None };
            self.graph.cone(exprs).into_iter().filter_map(table).collect()
        };
        let groups = self.assumptions.iter().map(|assumption| match &assumption.fact {
            fact @ Fact::Holds { .. } => read_by(fact.exprs()),
            fact @ (Fact::Sorted(s) | Fact::Distinct(s)) => [read_by(fact.exprs()), vec![s.table]].concat(),
        });
        let (mut groups, mut linked): (Vec<_>, _) = (groups.collect(), read_by(exprs));
        while let Some(at) = groups.iter().position(|group| group.iter().any(|table| linked.contains(table))) {
            linked.extend(groups.swap_remove(at));
        }
        linked
    }

    /// The spec on one instance, with the subject's unknown values as they are at `point`.
    pub fn pinned(&self, instance: &Instance, subject: Subject, point: Option<&Point>) -> Spec {
        let mut spec = self.clone();
        spec.params
            .iter_mut()
            .zip(&instance.params)
            .for_each(|(param, &value)| (param.min, param.max) = (value, value));
        spec.tables.iter_mut().zip(&instance.tables).for_each(|(table, values)| table.values = Some(values.clone()));
        if let (Subject::Site(n), Some(point)) = (subject, point) {
            for (each, &value) in
                spec.sites[n].loops.iter_mut().zip(&point.loops).filter(|(each, _)| each.unknown.is_some())
            {
                let span = spec.graph[each.start].span;
                [each.start, each.stop] =
                    [value, value + 1].map(|end| spec.graph.push(Op::Const(end), Arithmetic::Exact, span, false));
            }
        }
        spec
    }
}
