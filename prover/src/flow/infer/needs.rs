//! What the checks need of state. Facts are sought only for a need that is not yet met.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::deep;
use crate::flow::intervals::Intervals;
use crate::flow::record::{Claim, Frame, Item, Record, Scope, Site};
use crate::flow::terms::{Interval, Node, ONE, Term, Terms, ZERO};
use crate::spec::Spec;
use crate::spec::graph::Binary;

pub struct Need {
    pub scope: Scope,
    /// What must hold. There are none for a rule that compares points, which any fact about `roots` may help.
    pub conditions: Vec<Term>,
    pub roots: Vec<Term>,
}

impl Need {
    pub fn claim(&self, terms: &mut Terms) -> Option<Claim> {
        let condition = terms.all(self.conditions.iter().copied());
        (!self.conditions.is_empty()).then(|| Claim { scope: self.scope.clone(), condition })
    }
}

/// Those that intervals do not meet.
pub fn needs(record: &mut Record, launch: &Spec) -> Vec<Need> {
    let shapes = launch.tables.iter().map(|table| record.terms.shape(&launch.graph, &table.shape)).collect();
    let mut finder =
        Finder { record, shapes, stateful: FxHashMap::default(), wanted: IndexMap::new(), seen: FxHashSet::default() };
    let (sites, mut vague) = (std::mem::take(&mut finder.record.sites), Vec::new());
    for (at, site) in sites.iter().enumerate() {
        finder.site(at, site);
        vague.extend(site.writes.map(|_| site.index_terms()).unwrap_or_default());
    }
    for Claim { scope, condition } in finder.record.narrow.clone() {
        finder.want(&scope, sites.len(), vec![condition]);
    }
    finder.record.sites = sites;
    vague.extend(finder.record.pipelines.iter().flat_map(|pipeline| pipeline.terms()));
    vague.retain(|&term| finder.has_state(term));

    let mut needs = Vec::new();
    for (scope, wanted) in finder.wanted {
        let Some(mut intervals) = Intervals::new(record, launch).within(&scope) else { continue };
        let open = wanted
            .into_iter()
            .filter(|&(condition, _)| intervals.of(condition).is_some_and(|it| it != Interval::point(1)));
        for (_, conditions) in &open.chunk_by(|&(_, site)| site) {
            let conditions = conditions.map(|(condition, _)| condition).collect_vec();
            let roots = [conditions.clone(), loop_tests(record, &scope)].concat();
            needs.push(Need { scope: scope.clone(), conditions, roots });
        }
    }
    needs.extend((!vague.is_empty()).then(|| Need { scope: vec![], conditions: vec![], roots: vague }));
    needs
}

fn loop_tests(record: &Record, scope: &[Frame]) -> Vec<Term> {
    record.guards(&scope.iter().copied().filter(|frame| matches!(frame, Frame::Loop(_))).collect_vec())
}

struct Finder<'a, 'p> {
    record: &'a mut Record<'p>,
    /// Of each table.
    shapes: Vec<Vec<Term>>,
    stateful: FxHashMap<Term, bool>,
    /// By scope, each condition with the first site that has it.
    wanted: IndexMap<Scope, IndexMap<Term, usize>>,
    /// A read, a division or a promise is part of every later value, and is needed only where it is first made.
    seen: FxHashSet<Term>,
}

impl Finder<'_, '_> {
    fn site(&mut self, at: usize, site: &Site) {
        let (scope, evaluated) = match site.scope.split_last() {
            Some((&Frame::Guard(evaluated), outer)) if site.chain.is_empty() => (outer, vec![evaluated]),
            _ => (&site.scope[..], site.index_terms()),
        };
        let mut conditions = self.demands(evaluated);
        // A TMA load may leave its array, so nothing rests on where it starts.
        if site.smem_shape.is_none() || site.keys.contains_key("direction") {
            conditions.extend(in_bounds(&mut self.record.terms, site));
        }
        self.want(scope, at, conditions);
    }

    fn want(&mut self, scope: &[Frame], at: usize, conditions: Vec<Term>) {
        let is_in_a_stateful_loop = loop_tests(self.record, scope).into_iter().any(|test| self.has_state(test));
        for condition in self.record.terms.resolve_all(conditions) {
            if is_in_a_stateful_loop || self.has_state(condition) {
                self.wanted.entry(scope.to_vec()).or_default().entry(condition).or_insert(at);
            }
        }
    }

    /// That each divisor is positive, each promise is kept, and each read is within its table.
    fn demands(&mut self, roots: Vec<Term>) -> Vec<Term> {
        let roots = self.record.terms.resolve_all(roots);
        let terms = &mut self.record.terms;
        let parts = terms.parts_where(roots, |part| terms.traits(part).may_fault && !self.seen.contains(&part));
        self.seen.extend(&parts);
        let mut demands = IndexSet::new();
        for part in parts {
            match terms[part] {
                Node::Binary(Binary::MultipleOf, value, divisor) => {
                    let rest = terms.binary(Binary::FloorMod, value, divisor);
                    demands.insert(terms.eq(rest, ZERO));
                }
                Node::Binary(op, _, divisor) if op.divides() => _ = demands.insert(terms.le(ONE, divisor)),
                Node::Binary(op, _, count) if op.shifts() => {
                    demands.extend([terms.le(ZERO, count), terms.with(Binary::Lt, count, 32)])
                }
                Node::Read(table, ref index) => {
                    for (at, &size) in index.clone().into_iter().zip(self.shapes.get(table.0).into_iter().flatten()) {
                        demands.extend([terms.le(ZERO, at), terms.lt(at, size)]);
                    }
                }
                _ => {}
            }
        }
        demands.into_iter().collect()
    }

    fn has_state(&mut self, term: Term) -> bool {
        let terms = &self.record.terms;
        if let Some(&known) = self.stateful.get(&term).or((!terms.traits(term).has_variables).then_some(&false)) {
            return known;
        }
        let inner = match terms[term] {
            Node::Var(var) if terms.definition(var).is_some() => terms.definition(var).into_iter().collect(),
            Node::Var(var) if self.record.state_of(var).is_some() => return true,
            Node::Var(var) => self.record.range(var).into_iter().flatten().collect(),
            ref node => node.operands(),
        };
        let found = deep(|| inner.into_iter().any(|part| self.has_state(part)));
        self.stateful.insert(term, found);
        found
    }
}

fn in_bounds(terms: &mut Terms, site: &Site) -> Vec<Term> {
    let (mut extents, mut conditions) = (site.shape.clone(), Vec::new());
    for indexer in &site.chain {
        for (&item, extent) in indexer.iter().zip(std::mem::take(&mut extents)) {
            match item {
                Item::At(at) | Item::Gather(at) => conditions.extend([terms.le(ZERO, at), terms.lt(at, extent)]),
                Item::Slice { start, size, stride } => {
                    let (strided, short) = (terms.with(Binary::Mul, size, stride as i32), (stride - 1) as i32);
                    let span = terms.with(Binary::Sub, strided, short);
                    let room = terms.sub(extent, span);
                    if item != Item::whole(extent) {
                        conditions.extend([terms.le(ZERO, start), terms.le(ZERO, size), terms.le(start, room)]);
                    }
                    extents.push(size);
                }
            }
        }
    }
    conditions
}
