use rustc_hash::FxHashMap;

use super::{BitOp, Node, Term, Terms};
use crate::deep;
use crate::spec::graph::TableId;

type Entries<'a> = &'a dyn Fn(TableId, &[i128]) -> i128;

/// Values for terms, computed from those of the leaves. A leaf with none is as near 0 as it can be.
#[derive(Clone, Default)]
pub struct Valuation<'a> {
    values: FxHashMap<Term, i128>,
    entries: Option<Entries<'a>>,
}

impl<'a> Valuation<'a> {
    pub fn new(leaves: impl IntoIterator<Item = (Term, i128)>) -> Self {
        Valuation { values: leaves.into_iter().collect(), entries: None }
    }

    /// Looks reads up in whole tables.
    pub fn with_tables(self, entries: Entries<'a>) -> Self {
        Valuation { entries: Some(entries), ..self }
    }

    pub fn holds(&mut self, terms: &Terms, formula: Term) -> bool {
        self.value(terms, formula) != 0
    }

    pub fn values(&mut self, terms: &Terms, of: &[Term]) -> Vec<i128> {
        of.iter().map(|&term| self.value(terms, term)).collect()
    }

    pub fn value(&mut self, terms: &Terms, term: Term) -> i128 {
        if let Some(value) = terms.constant(term).or_else(|| self.values.get(&term).copied()) {
            return value;
        }
        let value = deep(|| self.compute(terms, term));
        self.values.insert(term, value);
        value
    }

    fn compute(&mut self, terms: &Terms, term: Term) -> i128 {
        let entries = self.entries;
        let mut of = |operand: Term| self.value(terms, operand);
        match *terms.node(term) {
            Node::Read(table, ref indices, range) if entries.is_some() => {
                let indices: Vec<i128> = indices.iter().map(|&index| of(index)).collect();
                range.nearest(entries.map_or(0, |entries| entries(table, &indices)))
            }
            Node::Var(_) | Node::Read(..) => terms.range(term).nearest(0),
            Node::Sum(constant, ref parts) => parts.iter().fold(constant, |sum, &(part, scale)| sum + of(part) * scale),
            Node::Mul(a, b) => of(a) * of(b),
            Node::Div(a, b) => of(a).div_euclid(of(b)),
            Node::Mod(a, b) => of(a).rem_euclid(of(b)),
            Node::Min(a, b) => of(a).min(of(b)),
            Node::Max(a, b) => of(a).max(of(b)),
            Node::Bit(BitOp::And, a, b) => of(a) & of(b),
            Node::Bit(BitOp::Or, a, b) => of(a) | of(b),
            Node::Bit(BitOp::Xor, a, b) => of(a) ^ of(b),
            Node::Ite(test, yes, no) => {
                let chosen = if of(test) != 0 { yes } else { no };
                of(chosen)
            }
            Node::AtMostZero(a) => (of(a) <= 0).into(),
            Node::IsZero(a) => (of(a) == 0).into(),
            Node::Not(a) => (of(a) == 0).into(),
            Node::And(ref all) => all.iter().all(|&part| of(part) != 0).into(),
        }
    }
}
