//! Values for which a spec allows more than the real kernel can produce.
//!
//! Such a value is *inexact*: a table marked `inexact`, an `unknown` loop value, or anything that such a table limits.
//! A proof covers all that the spec allows, so it holds for the real values too. A counterexample may use a value
//! that never occurs, so it needs a second look.

use std::collections::{BTreeMap, BTreeSet};

use super::{Computation, Fact, Instance, Point, Spec, Subject};
use crate::spec::graph::{Arithmetic, Binary, Expr, Op, TableId};

/// What an instance chooses: a parameter with a range, or a table whose values are not given.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Choice {
    Table(usize),
    Param(usize),
}

type Choices = BTreeSet<Choice>;

impl Spec {
    /// Why a fault in `subject` might rest on a value that never occurs.
    pub fn doubt(&self, subject: Subject) -> Option<&str> {
        // Rules read sizes all over the spec, so any inexact parameter might matter.
        let by_size = || self.inexact_choices().into_iter().find(|(choice, _)| matches!(choice, Choice::Param(_)));
        self.doubt_of_indices(subject).or_else(|| Some(by_size()?.1))
    }

    /// Why the elements that `subject` touches, or the points at which it runs, might be other than they seem.
    pub fn doubt_of_indices(&self, subject: Subject) -> Option<&str> {
        // What an index is made of is the likelier cause, so it is looked at before the loops and guards.
        let mut all: Vec<Expr> = self.grid.iter().chain(&self.cluster).map(|axis| axis.size).collect();
        all.extend(self.exprs(subject));
        if let Subject::Site(n) = subject {
            all.extend(&self.sites[n].shape);
        }
        let inexact = self.inexact_choices();
        [self.evaluated(subject).all().collect(), all].into_iter().find_map(|exprs: Vec<Expr>| {
            let loops = if let Subject::Site(n) = subject { &self.sites[n].loops[..] } else { &[] };
            let used = self.graph.uses(exprs.iter().copied()).loops;
            let mut in_use = loops.iter().enumerate().filter(|(depth, _)| used >> depth & 1 == 1);
            in_use.find_map(|(_, each)| each.unknown.as_deref()).or_else(|| {
                let choices = (!inexact.is_empty()).then(|| self.choices_in(exprs))?;
                choices.iter().find_map(|choice| inexact.get(choice).copied())
            })
        })
    }

    /// The inexact tables and whatever they limit, each with the reason.
    ///
    /// Suppose that `count` is inexact, and the spec assumes `i < count[0]`. The real `count` may admit only some of
    /// the `i` that the spec does. So `i` is inexact too, and so is anything that limits `i` or is sized by it.
    fn inexact_choices(&self) -> BTreeMap<Choice, &str> {
        let reasons = self.tables.iter().map(|table| table.inexact.as_deref()).enumerate();
        let inexact: BTreeMap<Choice, &str> =
            reasons.filter_map(|(n, reason)| self.table_choice(n).zip(reason)).collect();
        if inexact.is_empty() {
            return inexact;
        }
        // Each link is a set of choices that are not free of each other, and whether one may limit another.
        let mut links: Vec<(Choices, bool)> = Vec::new();
        for (n, table) in self.tables.iter().enumerate() {
            let with_table =
                |exprs| self.choices_in(exprs).into_iter().chain(self.table_choice(n)).collect::<Choices>();
            let bounds = with_table(table.min.into_iter().chain(table.max).collect());
            links.extend([(with_table(table.shape.clone()), false), (bounds.clone(), bounds.len() > 1)]);
        }
        for fact in self.assumptions.iter().map(|assumption| &assumption.fact) {
            let mut all = self.choices_in(fact.exprs());
            if let Fact::Sorted(stretch) | Fact::Distinct(stretch) = fact {
                all.extend(self.choices_behind(vec![stretch.table], vec![]));
            }
            let limits = !self.only_describes(fact, &all, &inexact);
            links.push((all, limits));
        }
        let limiting = links.iter().filter(|(_, limits)| *limits).flat_map(|(choices, _)| choices);
        let mut tied: BTreeMap<Choice, &str> = limiting.filter_map(|each| Some((*each, *inexact.get(each)?))).collect();
        while let Some((at, reason)) =
            links.iter().enumerate().find_map(|(at, link)| Some((at, *link.0.iter().find_map(|it| tied.get(it))?)))
        {
            tied.extend(links.swap_remove(at).0.into_iter().map(|choice| (choice, reason)));
        }
        tied.extend(inexact);
        tied
    }

    /// Whether a fact is about inexact tables alone, as `0 <= t < 8` is. It may count up to their common size.
    fn only_describes(&self, fact: &Fact, all: &Choices, inexact: &BTreeMap<Choice, &str>) -> bool {
        let params = |choices: &Choices| choices.range(Choice::Param(0)..).copied().collect::<Choices>();
        let mut sizes = all.iter().filter_map(|&choice| match choice {
            Choice::Table(n) => Some(inexact.get(&choice).map(|_| self.choices_in(self.tables[n].shape.clone()))),
            Choice::Param(_) => None,
        });
        let Some(Some(size)) = sizes.next() else { return false };
        let stated = if let Fact::Holds { body, .. } = fact { self.choices_in(vec![*body]) } else { Choices::new() };
        sizes.all(|other| other.as_ref() == Some(&size)) && params(all).is_subset(&size) && params(&stated).is_empty()
    }

    fn table_choice(&self, n: usize) -> Option<Choice> {
        self.tables[n].is_free().then_some(Choice::Table(n))
    }

    /// A computed table counts as all that it is computed from.
    fn choices_in(&self, exprs: Vec<Expr>) -> Choices {
        self.choices_behind(self.tables_in(exprs.clone()).collect(), exprs)
    }

    fn choices_behind(&self, tables: Vec<TableId>, mut exprs: Vec<Expr>) -> Choices {
        let computed = tables.iter().copied().filter(|table| self.tables[table.0].computed.is_some());
        let sources = self.with_sources(computed);
        for table in sources.iter().map(|table| &self.tables[table.0]) {
            exprs.extend(table.computed.iter().flat_map(Computation::expr).chain(table.shape.iter().copied()));
        }
        let param = |expr| match self.graph[expr].op {
            Op::Param(param) if self.params[param.0].min < self.params[param.0].max => Some(Choice::Param(param.0)),
            _ => None,
        };
        let tables = tables.into_iter().chain(sources).filter_map(|table| self.table_choice(table.0));
        self.graph.cone(exprs).into_iter().filter_map(param).chain(tables).collect()
    }

    /// Whether a table is inexact, or computed from something that is.
    pub fn is_inexact(&self, table: TableId) -> bool {
        let inexact = self.inexact_choices();
        !inexact.is_empty() && self.choices_behind(vec![table], vec![]).iter().any(|it| inexact.contains_key(it))
    }

    /// The spec with the exact values of one instance. What is inexact stays open.
    pub fn pinned_where_exact(&self, instance: &Instance) -> Spec {
        let mut spec = self.pinned(instance, Subject::Grid, None);
        for choice in self.inexact_choices().into_keys() {
            match choice {
                Choice::Table(n) => spec.tables[n].values = None,
                Choice::Param(n) => spec.params[n] = self.params[n].clone(),
            }
        }
        spec
    }

    /// The spec on one instance, with the subject's unknown values as near to those at `point` as their ranges allow.
    pub fn pinned(&self, instance: &Instance, subject: Subject, point: Option<&Point>) -> Spec {
        let mut spec = self.clone();
        spec.params
            .iter_mut()
            .zip(&instance.params)
            .for_each(|(param, &value)| (param.min, param.max) = (value, value));
        let free = spec.tables.iter_mut().zip(&instance.tables).filter(|(table, _)| table.is_free());
        free.for_each(|(table, values)| table.values = Some(values.clone()));
        if let (Subject::Site(n), Some(point)) = (subject, point) {
            for (each, &value) in
                spec.sites[n].loops.iter_mut().zip(&point.loops).filter(|(each, _)| each.unknown.is_some())
            {
                let span = spec.graph[each.start].span;
                let mut push = |op| spec.graph.push(op, Arithmetic::Exact, span, false);
                let [value, one] = [value, 1].map(|constant| push(Op::Const(constant)));
                let mut apply = |op, a, b| push(Op::Binary(op, a, b));
                let last = apply(Binary::Sub, each.stop, one);
                let capped = apply(Binary::Min, value, last);
                each.start = apply(Binary::Max, each.start, capped);
                let next = apply(Binary::Add, each.start, one);
                each.stop = apply(Binary::Min, each.stop, next);
            }
        }
        spec
    }
}
