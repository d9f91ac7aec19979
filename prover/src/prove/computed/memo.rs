//! Keeps the summaries of the computed tables that were last seen.
//!
//! Every check builds its own terms, and a program becomes many specs with the same tables. A summary depends only on the
//! declarations in its key, so keeping it changes no verdict.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Summary, Values, summary};
use crate::deep;
use crate::logic::{Node, TRUE, Term, Terms, ZERO};
use crate::prove::Symbolic;
use crate::prove::facts::Facts;
use crate::spec::graph::{Op, TableId};
use crate::spec::{Assumption, Computation, Expr, Fact, Spec, Table};

const MOST_KEPT: usize = 32;

type Slot = Arc<OnceLock<Arc<Learnt>>>;
static KEPT: Mutex<VecDeque<(Key, Slot)>> = Mutex::new(VecDeque::new());

/// The declarations in words, with names in place of positions, and the entries of the known tables.
#[derive(PartialEq, Eq)]
struct Key(String, Vec<Values>);

pub struct Learnt {
    terms: Terms,
    facts: Facts,
    params: Vec<String>,
    tables: Vec<String>,
    summaries: FxHashMap<String, Summary>,
}

pub fn learnt(spec: &Spec, assumptions: &[&Assumption]) -> Arc<Learnt> {
    let (tables, assumptions) = bearing_on_computed_tables(spec, assumptions);
    let key = key(spec, &tables, &assumptions);
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    let slot = kept.iter().position(|(other, _)| *other == key).and_then(|at| kept.remove(at));
    let slot = slot.map(|(_, slot)| slot).unwrap_or_default();
    kept.push_front((key, slot.clone()));
    kept.truncate(MOST_KEPT);
    drop(kept);
    let learn = || {
        let mut symbolic = Symbolic::bare(spec, Terms::default());
        symbolic.gather_plain_facts(&assumptions);
        // The first facts are the tables' own, in order. One that is not in the key may say something of a parameter.
        let others = (0..spec.tables.len()).filter(|&n| !tables.contains(&TableId(n)));
        others.for_each(|n| symbolic.facts.ground[n] = TRUE);
        let summaries = summary::of_all(&mut symbolic).into_iter();
        Arc::new(Learnt {
            terms: symbolic.terms,
            facts: symbolic.facts,
            params: spec.params.iter().map(|param| param.name.clone()).collect(),
            tables: spec.tables.iter().map(|table| table.name.clone()).collect(),
            summaries: summaries.map(|(table, summary)| (spec.tables[table.0].name.clone(), summary)).collect(),
        })
    };
    slot.get_or_init(learn).clone()
}

/// The tables and assumptions that are tied to a computed table, by any chain of shared tables and parameters.
fn bearing_on_computed_tables<'a>(spec: &Spec, given: &[&'a Assumption]) -> (Vec<TableId>, Vec<&'a Assumption>) {
    let is_derived = |&n: &usize| !matches!(spec.tables[n].computed, None | Some(Computation::Totals(_)));
    let mut tables = spec.with_sources((0..spec.tables.len()).filter(is_derived).map(TableId));
    let about = given.iter().map(|each| spec.with_sources(spec.tables_of(&each.fact))).collect_vec();
    let params = |exprs: Vec<Expr>| {
        let cone = spec.graph.cone(exprs.into_iter().filter(|&expr| spec.graph[expr].uses.params));
        cone.into_iter().filter_map(|expr| if let Op::Param(id) = spec.graph[expr].op { Some(id) } else { None })
    };
    let mut chosen = vec![false; given.len()];
    loop {
        let stated = given.iter().zip(&chosen).filter(|pair| *pair.1).flat_map(|(each, _)| each.fact.exprs());
        let used = params(tables.iter().flat_map(|&table| exprs_of(spec, table)).chain(stated).collect()).collect_vec();
        let bears = |n: usize| {
            about[n].iter().any(|it| tables.contains(it)) || params(given[n].fact.exprs()).any(|it| used.contains(&it))
        };
        let Some(next) = (0..given.len()).find(|&n| !chosen[n] && bears(n)) else { break };
        chosen[next] = true;
        tables = spec.with_sources(tables.iter().chain(&about[next]).copied());
    }
    let is_their_totals =
        |table: &Table| matches!(table.computed, Some(Computation::Totals(of)) if tables.contains(&of));
    let tables = spec.with_sources(spec.tables.iter().positions(is_their_totals).map(TableId).chain(tables.clone()));
    (tables, given.iter().zip(chosen).filter(|pair| pair.1).map(|pair| *pair.0).collect())
}

fn exprs_of(spec: &Spec, table: TableId) -> Vec<Expr> {
    let table = &spec.tables[table.0];
    let own = table.computed.iter().flat_map(Computation::expr);
    table.shape.iter().copied().chain(table.min).chain(table.max).chain(own).collect()
}

fn key(spec: &Spec, tables: &[TableId], assumptions: &[&Assumption]) -> Key {
    let stated = assumptions.iter().flat_map(|each| each.fact.exprs());
    let cone = spec.graph.cone(tables.iter().flat_map(|&table| exprs_of(spec, table)).chain(stated));
    let number = |expr: Expr| cone.partition_point(|&other| other < expr);
    let numbers = |exprs: Vec<Expr>| exprs.into_iter().map(number).collect_vec();
    let name = |table: TableId| &spec.tables[table.0].name;
    let nodes = cone.iter().map(|&expr| {
        let node = &spec.graph[expr];
        let head = match &node.op {
            Op::Param(id) => format!("{:?}", (&spec.params[id.0].name, spec.params[id.0].min, spec.params[id.0].max)),
            Op::Read(table, _) => format!("{:?}", name(*table)),
            Op::Unary(op, _) => format!("{op:?}"),
            Op::Binary(op, ..) => format!("{op:?}"),
            Op::Select { .. } => "Select".into(),
            leaf => format!("{leaf:?}"),
        };
        format!("{head}{:?}{:?}", numbers(node.op.operands()), node.arithmetic)
    });
    let declared = tables.iter().map(|&id| {
        let table = &spec.tables[id.0];
        let how = table.computed.as_ref().map(|how| {
            (std::mem::discriminant(how), how.expr().map(number), how.arguments().into_iter().map(name).collect_vec())
        });
        let ends = [table.min, table.max].map(|end| end.map(number));
        format!("{:?}", (&table.name, numbers(table.shape.clone()), ends, table.values.is_some(), how))
    });
    let facts = assumptions.iter().map(|each| match &each.fact {
        Fact::Holds { loops, .. } => {
            format!("{:?}", (numbers(each.fact.exprs()), loops.iter().map(|it| it.descending).collect_vec()))
        }
        Fact::Sorted(stretch) | Fact::Distinct(stretch) => {
            let ends = [stretch.start, stretch.stop].map(|end| end.map(number));
            format!("{:?}", (std::mem::discriminant(&each.fact), name(stretch.table), ends))
        }
    });
    let known = tables.iter().filter_map(|table| spec.tables[table.0].values.clone());
    Key(nodes.chain(declared).chain(facts).join(";"), known.collect())
}

impl Learnt {
    pub(super) fn summary(&self, table: &str) -> Summary {
        self.summaries[table]
    }

    pub(super) fn known(&self, table: &str) -> Option<Values> {
        self.facts.tables[self.tables.iter().position(|name| name == table)?].known.clone()
    }

    /// Gives one of `to`'s tables the relations that were proved of it.
    pub(super) fn copy_relations(&self, to: &mut Symbolic, id: TableId) {
        let spec = to.spec;
        let tables = self.tables.iter().map(|name| spec.tables.iter().position(|it| it.name == *name)).collect_vec();
        let own = tables.iter().position(|&at| at == Some(id.0)).and_then(|at| self.facts.tables[at].computed.as_ref());
        let Some((own, other)) = own.zip(to.facts.tables[id.0].computed.as_mut()) else { return };
        let params = self.params.iter().zip(&self.facts.params).filter_map(|(name, &own)| {
            Some((own, to.facts.params[spec.params.iter().position(|it| it.name == *name)?]))
        });
        let done = params.chain(own.indices.iter().copied().zip(other.indices.iter().copied())).collect();
        let mut copy = Copy { from: &self.terms, to: &mut to.terms, tables: &tables, done };
        other.relations = own.relations.iter().map(|&relation| copy.term(relation)).collect();
        other.inlined = own.inlined.map(|value| copy.term(value));
    }
}

/// Builds the terms of one arena again in another.
struct Copy<'a> {
    from: &'a Terms,
    to: &'a mut Terms,
    tables: &'a [Option<usize>],
    done: FxHashMap<Term, Term>,
}

impl Copy<'_> {
    fn term(&mut self, term: Term) -> Term {
        if let Some(&done) = self.done.get(&term) {
            return done;
        }
        let (node, mut new) = (self.from.node(term), Vec::new());
        node.each_operand(|operand| new.push(deep(|| self.term(operand))));
        let t = &mut *self.to;
        let built = match (node, &new[..]) {
            (&Node::Read(table, _, range), _) => {
                t.read(TableId(self.tables[table.0].expect("it is in the key")), new, range)
            }
            (Node::Sum(constant, parts), _) => {
                t.combine(*constant, new.iter().zip(parts).map(|(&it, part)| (it, part.1)))
            }
            (Node::Mul(..), &[a, b]) => t.mul(a, b),
            (Node::Div(..), &[a, b]) => t.div(a, b),
            (Node::Mod(..), &[a, b]) => t.modulo(a, b),
            (Node::Min(..), &[a, b]) => t.min(a, b),
            (Node::Max(..), &[a, b]) => t.max(a, b),
            (&Node::Bit(op, ..), &[a, b]) => t.bit(op, a, b),
            (Node::Ite(..), &[test, a, b]) => t.ite(test, a, b),
            (Node::AtMostZero(_), &[a]) => t.le(a, ZERO),
            (Node::IsZero(_), &[a]) => t.eq(a, ZERO),
            (Node::Not(_), &[a]) => t.not(a),
            (Node::And(_), _) => t.all(new),
            _ => unreachable!("a relation has only its table's indices and parameters for variables"),
        };
        *self.done.entry(term).or_insert(built)
    }
}
