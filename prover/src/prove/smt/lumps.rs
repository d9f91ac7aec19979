//! Entries that a formula only ever adds up together become one variable, their sum.
//!
//! Any model of the formula gives a model of the result. So if the result has none, neither has the formula.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::logic::{Node, Range, Substitution, Term, Terms, ZERO};

const FEWEST_SAVED: usize = 3;

/// `None` if it would save little.
pub fn lumped(t: &mut Terms, formula: Term) -> Option<Term> {
    // For each read, the sums that it is in, with its factor there. `None` if anything else uses it.
    let mut uses: FxHashMap<Term, Option<Vec<(Term, i128)>>> = FxHashMap::default();
    for term in t.cone([formula]) {
        let mut note = |operand: Term, factor: Option<i128>| {
            if matches!(t.node(operand), Node::Read(..)) {
                let own = uses.entry(operand).or_insert(Some(vec![]));
                *own = own.take().zip(factor).map(|(before, factor)| [before, vec![(term, factor)]].concat());
            }
        };
        match t.node(term) {
            Node::Sum(_, parts) => parts.iter().for_each(|&(part, factor)| note(part, Some(factor))),
            node => node.each_operand(|operand| note(operand, None)),
        }
    }
    let alike = uses.into_iter().filter_map(|(read, sums)| Some((sums?, read))).sorted();
    let lumps = alike.chunk_by(|pair| pair.0.clone());
    let lumps = lumps.into_iter().map(|(_, reads)| reads.map(|pair| pair.1).collect_vec()).filter(|it| it.len() > 1);
    let (mut with, mut saved) = (Substitution::default(), 0);
    for lump in lumps.collect_vec() {
        let ranges = lump.iter().map(|&read| t.range(read));
        let sum = t.var(ranges.fold(Range::point(0), |sum, each| sum.corners(each, |a, b| a + b)));
        with.extend(lump.iter().enumerate().map(|(at, &read)| (read, if at == 0 { sum } else { ZERO })));
        saved += lump.len() - 1;
    }
    (saved >= FEWEST_SAVED).then(|| t.substitute(formula, &mut with))
}
