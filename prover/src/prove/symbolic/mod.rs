//! A spec's expressions as terms, at one arbitrary point of one arbitrary instance.

mod copy;
mod footprint;
mod hazard;
pub mod memory;
mod operators;
mod stores;
pub mod tiles;
mod view;
mod window;

pub use footprint::Footprint;
use rustc_hash::FxHashMap;
pub use view::View;

use super::facts::Facts;
use super::{Domain, Obligation};
use crate::deep;
use crate::logic::{ONE, Range, TRUE, Term, Terms, ZERO};
use crate::spec::graph::{Arithmetic, Expr, Op, TableId, Var};
use crate::spec::{Evaluated, Loop, Operand, Site, Spec, Subject};

pub struct Symbolic<'a> {
    pub spec: &'a Spec,
    pub terms: Terms,
    pub facts: Facts,
    pub grid: Vec<Extent>,
    pub cluster: Vec<Extent>,
    loops: Vec<Term>,
    /// The values of the last site that could not be followed.
    pub(super) unknowns: Vec<Counter>,
    cache: FxHashMap<Expr, Term>,
    /// Each table read so far, with its indices as written.
    pub(super) reads: Vec<(TableId, Vec<Term>)>,
}

/// An axis: a variable, and the size that it stays below.
#[derive(Clone, Copy)]
pub struct Extent {
    pub var: Term,
    pub size: Term,
}

/// A loop's variable, its bounds, and the condition that it is one of the loop's values.
#[derive(Clone)]
pub struct Counter {
    pub var: Term,
    pub start: Term,
    pub stop: Term,
    pub step: Term,
    pub descending: bool,
    pub inside: Term,
}

impl<'a> Symbolic<'a> {
    pub fn new(spec: &'a Spec) -> Self {
        Self::assuming(spec, spec.assumptions.len())
    }

    /// With only the first `count` of the spec's assumptions.
    pub fn assuming(spec: &'a Spec, count: usize) -> Self {
        Self::with_terms(spec, count, Terms::default())
    }

    /// With no facts and no axes yet.
    pub(super) fn bare(spec: &'a Spec, terms: Terms) -> Self {
        let (facts, cache) = Default::default();
        Symbolic {
            spec,
            terms,
            facts,
            grid: vec![],
            cluster: vec![],
            loops: vec![],
            unknowns: vec![],
            cache,
            reads: vec![],
        }
    }

    /// The term for a computed table's expression, at these indices.
    pub(super) fn at_indices(&mut self, expr: Expr, indices: &[Term]) -> Term {
        self.loops = indices.to_vec();
        self.term(expr)
    }

    pub(super) fn with_terms(spec: &'a Spec, count: usize, terms: Terms) -> Self {
        let mut symbolic = Symbolic::bare(spec, terms);
        symbolic.gather_facts(&spec.assumptions[..count]);
        [symbolic.grid, symbolic.cluster] = [&spec.grid, &spec.cluster].map(|axes| {
            let extents = axes.iter().map(|axis| {
                let size = symbolic.term(axis.size);
                Extent { var: symbolic.terms.var(Range::new(0, symbolic.terms.range(size).high - 1)), size }
            });
            extents.collect()
        });
        symbolic
    }

    pub fn operand(&self, subject: Subject) -> &'a Operand {
        self.spec.operand(subject)
    }

    pub fn site(&self, subject: Subject) -> &'a Site {
        self.spec.site(subject)
    }

    /// The product of `sizes`, or `cap` if that is less.
    pub fn capped_count(&mut self, sizes: &[Expr], cap: i128) -> Term {
        let cap = self.terms.int(cap);
        self.each(sizes).into_iter().fold(ONE, |count, size| {
            let size = self.terms.min(size, cap);
            let product = self.terms.mul(count, size);
            self.terms.min(product, cap)
        })
    }

    pub fn each(&mut self, exprs: &[Expr]) -> Vec<Term> {
        exprs.iter().map(|&expr| self.term(expr)).collect()
    }

    pub fn term(&mut self, expr: Expr) -> Term {
        if let Some(&term) = self.cache.get(&expr) {
            return term;
        }
        let exact = deep(|| self.translate(expr));
        let term =
            if self.spec.graph[expr].arithmetic == Arithmetic::Int32 { self.terms.wrap(exact, 32) } else { exact };
        self.cache.insert(expr, term);
        term
    }

    pub fn truth(&mut self, expr: Expr) -> Term {
        let value = self.term(expr);
        self.terms.ne(value, ZERO)
    }

    fn translate(&mut self, expr: Expr) -> Term {
        let node = &self.spec.graph[expr];
        match node.op {
            Op::Const(value) => self.terms.int(value),
            Op::Param(id) => self.facts.params[id.0],
            Op::Var(Var::Axis(n)) => self.grid[n].var,
            Op::Var(Var::Cluster(n)) => self.cluster[n].var,
            Op::Var(Var::Loop(n)) => self.loops[n],
            Op::Read(table, ref indices) => {
                let indices = self.each(indices);
                self.reads.push((table, indices.clone()));
                self.facts.tables[table.0].entry(&mut self.terms, &indices)
            }
            Op::Unary(op, a) => {
                let a = self.term(a);
                operators::unary(&mut self.terms, op, a)
            }
            Op::Binary(op, a, b) => {
                let (a, b) = (self.term(a), self.term(b));
                operators::binary(&mut self.terms, op, a, b, node.arithmetic)
            }
            Op::Local(..) => unreachable!("only a program has variables"),
            Op::Select { test, then, otherwise, .. } => {
                let (test, then, otherwise) = (self.truth(test), self.term(then), self.term(otherwise));
                if !node.boolean {
                    return self.terms.ite(test, then, otherwise);
                }
                // `a and b` stays a conjunction, whose parts can be used one by one.
                let t = &mut self.terms;
                let (then, otherwise, skip) = (t.ne(then, ZERO), t.ne(otherwise, ZERO), t.not(test));
                let result = match () {
                    _ if otherwise == test => t.all([test, then]),
                    _ if then == test => t.any([test, otherwise]),
                    _ => {
                        let arms = [t.implies(test, then), t.implies(skip, otherwise)];
                        t.all(arms)
                    }
                };
                t.flag(result)
            }
        }
    }

    /// Gives each loop a variable. This comes before anything inside the loops is translated.
    pub(super) fn enter(&mut self, loops: &[Loop]) -> Vec<Counter> {
        self.loops.clear();
        let counters = loops.iter().map(|each| {
            let [start, stop, step] = each.bounds().map(|bound| self.term(bound));
            let (t, descending) = (&mut self.terms, each.descending);
            let (from, to) = (t.range(start), t.range(stop));
            let var = t.var(if descending {
                Range::new((to.low + 1).min(from.high), from.high)
            } else {
                Range::new(from.low, to.high - 1)
            });
            let travelled = if descending { t.sub(start, var) } else { t.sub(var, start) };
            let unfinished = if descending { t.lt(stop, var) } else { t.lt(var, stop) };
            let inside = [t.le(ZERO, travelled), unfinished, t.divides(step, travelled)];
            self.loops.push(var);
            Counter { var, start, stop, step, descending, inside: t.all(inside) }
        });
        counters.collect()
    }

    /// Any step of the grid.
    pub fn steps(&mut self) -> Domain {
        let inside: Vec<Term> = self.grid.iter().map(|axis| self.terms.lt(axis.var, axis.size)).collect();
        let (step, sizes) = self.grid.iter().map(|axis| (axis.var, axis.size)).unzip();
        Domain { step, sizes, inside: self.terms.all(inside), ..Domain::NOWHERE }
    }

    /// Any block of the cluster at any step.
    fn programs(&mut self) -> Domain {
        let steps = self.steps();
        let inside: Vec<Term> =
            self.cluster.iter().map(|axis| self.terms.lt(axis.var, axis.size)).chain([steps.inside]).collect();
        Domain { inside: self.terms.all(inside), cluster: self.cluster.iter().map(|axis| axis.var).collect(), ..steps }
    }

    /// A claim that JAX decides while compiling, whether or not the subject ever runs.
    pub fn once(&mut self, subject: Subject, claim: impl FnOnce(&mut Self) -> Term) -> Obligation {
        if let Subject::Site(n) = subject {
            self.enter(&self.spec.sites[n].loops);
        }
        Obligation::Holds { domain: Domain::NOWHERE, claim: claim(self) }
    }

    /// A claim about a slice's shape: decided once, unless the shape changes from point to point.
    pub fn about_slice(&mut self, subject: Subject, claim: impl FnOnce(&mut Self, &View) -> Term) -> Obligation {
        let site = self.site(subject);
        let claim = |symbolic: &mut Self| {
            let view = symbolic.view(site);
            claim(symbolic, &view)
        };
        if site.has_static_shape(&self.spec.graph) {
            self.once(subject, claim)
        } else {
            self.everywhere(subject, claim)
        }
    }

    /// A claim about every point at which the subject runs.
    pub fn everywhere(&mut self, subject: Subject, claim: impl FnOnce(&mut Self) -> Term) -> Obligation {
        self.throughout(subject, |_, _| TRUE, claim)
    }

    /// As [`Self::everywhere`], with a further claim about each group of expressions as it is computed.
    pub fn throughout(
        &mut self,
        subject: Subject,
        each: fn(&mut Self, &Evaluated) -> Term,
        claim: impl FnOnce(&mut Self) -> Term,
    ) -> Obligation {
        let mut domain = if subject == Subject::Grid { Domain::NOWHERE } else { self.steps() };
        // Each level computes some expressions, and then lets the next one run or not.
        let mut levels = Vec::new();
        if let Subject::Site(n) = subject {
            let site = &self.spec.sites[n];
            domain = self.programs();
            for (counter, written) in self.enter(&site.loops).into_iter().zip(&site.loops) {
                domain.loops.push((counter.var, counter.descending));
                domain.inner.push(counter.var);
                self.unknowns.extend(written.unknown.as_ref().map(|_| counter.clone()));
                levels.push((written.bounds().to_vec(), counter.inside));
            }
            levels.extend(site.when.map(|when| (vec![when], self.truth(when))));
        }
        let body = [each(self, &self.spec.evaluated(subject)), claim(self)];
        let claim = levels.into_iter().rev().fold(self.terms.all(body), |inner, (used, runs)| {
            let level = [each(self, &Evaluated { used, unused: vec![] }), self.terms.implies(runs, inner)];
            self.terms.all(level)
        });
        Obligation::Holds { domain, claim }
    }
}
