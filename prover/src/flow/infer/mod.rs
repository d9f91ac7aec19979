//! Guesses what is true of state. Nothing here is trusted: `certify` proves each guess or drops it.

mod bounds;
mod conditions;
mod equalities;
mod families;
mod forms;
mod needs;
mod ranges;
mod samples;

pub use bounds::bounds;
pub use conditions::conditions;
pub use equalities::equalities;
pub use forms::{Form, cycles, evident_form, may_close};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
pub use needs::{Need, needs};
pub use ranges::ranges;
use rustc_hash::FxHashSet;
pub use samples::{Rigour, Sample, Sampler};

use super::record::Record;
use super::terms::{FALSE, Node, TRUE, Term, Terms, ZERO};
use crate::spec::graph::Binary;

/// Facts to try, by state.
pub type Guesses = IndexMap<usize, IndexSet<Term>>;

/// The states that `roots` depend on, oldest first.
pub fn states_of(record: &mut Record, roots: Vec<Term>) -> Vec<usize> {
    record.stateful(roots).into_iter().map(|pair| pair.1).sorted().dedup().collect()
}

/// Those that the values are made from, as opposed to those that only choose between values.
fn states_in(record: &Record, values: Vec<Term>) -> IndexSet<usize> {
    made_from(&record.terms, values).into_iter().filter_map(|var| record.state_of(var)).collect()
}

pub fn made_from(terms: &Terms, mut pending: Vec<Term>) -> Vec<super::terms::Var> {
    let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
    while let Some(term) = pending.pop() {
        match terms[term] {
            _ if !terms.traits(term).has_variables || !seen.insert(term) => {}
            Node::Var(var) => found.push(var),
            Node::Select { then, otherwise, .. } => pending.extend([then, otherwise]),
            Node::Read(..) => {}
            ref node => pending.extend(node.operands()),
        }
    }
    found
}

/// The values that a term chooses between. A choice is taken apart only if `enter` allows it.
fn arms(terms: &Terms, root: Term, enter: impl Fn(Term) -> bool) -> Vec<Term> {
    taken_apart(vec![root], |term| match terms[term] {
        Node::Select { then, otherwise, .. } if enter(term) => Some([then, otherwise]),
        _ => None,
    })
}

fn conjuncts(terms: &Terms, conditions: Vec<Term>) -> Vec<Term> {
    let mut parts = taken_apart(conditions, |term| match terms[term] {
        Node::Binary(Binary::And, a, b) | Node::Select { test: a, then: b, otherwise: FALSE, .. } => {
            terms.is_boolean(term).then_some([a, b])
        }
        _ => None,
    });
    parts.retain(|&part| part != TRUE);
    parts
}

fn taken_apart(mut pending: Vec<Term>, halves: impl Fn(Term) -> Option<[Term; 2]>) -> Vec<Term> {
    let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
    pending.reverse();
    while let Some(term) = pending.pop() {
        match halves(term) {
            _ if !seen.insert(term) => {}
            Some([first, second]) => pending.extend([second, first]),
            None => found.push(term),
        }
    }
    found
}

/// A value that a carry starts from, and how many iterations it has had since. Memory is apt to hold garbage until the
/// grid's first step has set it, so there it is the value after that step.
fn start_of(record: &mut Record, state: usize) -> (Term, Term) {
    let (own, done) = (&record.states[state], record.terms.var(record.iterations));
    if record.loops[own.of.0].counter.is_some() {
        return (record.terms.resolve(own.initial.unwrap_or(ZERO)), done);
    }
    let first = record.loops[own.of.0].axes.iter().map(|axis| (axis.0, ZERO)).collect_vec();
    (record.terms.substitute(own.value, &first), record.terms.offset(done, -1))
}
