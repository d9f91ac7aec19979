//! Terms with their products multiplied out. Every operation gives up, with `None`, rather than overflow or grow.

use crate::logic::{Node, Range, Term, Terms};

const MOST_MONOMIALS: usize = 24;
const HIGHEST_DEGREE: usize = 6;

/// Sorted monomials, each a sorted list of atoms with a coefficient. The empty list is the constant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Polynomial(Vec<(Vec<Term>, i128)>);

impl Polynomial {
    pub fn constant(value: i128) -> Self {
        Polynomial(if value == 0 { vec![] } else { vec![(vec![], value)] })
    }

    pub fn of(t: &Terms, term: Term) -> Option<Self> {
        Self::expand(t, term, HIGHEST_DEGREE)
    }

    fn expand(t: &Terms, term: Term, depth: usize) -> Option<Self> {
        match *t.node(term) {
            Node::Sum(constant, ref parts) => parts.iter().try_fold(Self::constant(constant), |sum, &(part, scale)| {
                sum.plus(&Self::expand(t, part, depth)?, scale)
            }),
            Node::Mul(a, b) => Self::expand(t, a, depth.checked_sub(1)?)?.times(&Self::expand(t, b, depth - 1)?),
            _ => Some(Polynomial(vec![(vec![term], 1)])),
        }
    }

    /// `self + other * scale`.
    pub fn plus(mut self, other: &Self, scale: i128) -> Option<Self> {
        for (atoms, coefficient) in &other.0 {
            self.add_monomial(atoms, coefficient.checked_mul(scale)?)?;
        }
        Some(self)
    }

    pub fn offset(mut self, by: i128) -> Option<Self> {
        self.add_monomial(&[], by)?;
        Some(self)
    }

    pub fn scaled(&self, scale: i128) -> Option<Self> {
        Self::default().plus(self, scale)
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let mut product = Self::default();
        for ((a, x), (b, y)) in itertools::iproduct!(&self.0, &other.0) {
            let mut atoms = [&a[..], b].concat();
            atoms.sort_unstable();
            product.add_monomial(&atoms, x.checked_mul(*y)?)?;
        }
        Some(product)
    }

    fn add_monomial(&mut self, atoms: &[Term], coefficient: i128) -> Option<()> {
        match self.0.binary_search_by(|monomial| monomial.0[..].cmp(atoms)) {
            Ok(at) if self.0[at].1.checked_add(coefficient)? == 0 => _ = self.0.remove(at),
            Ok(at) => self.0[at].1 += coefficient,
            Err(_) if coefficient == 0 => {}
            Err(at) => self.0.insert(at, (atoms.to_vec(), coefficient)),
        }
        (self.0.len() <= MOST_MONOMIALS && atoms.len() <= HIGHEST_DEGREE).then_some(())
    }

    pub fn range(&self, t: &Terms) -> Option<Range> {
        self.0.iter().try_fold(Range::point(0), |sum, (atoms, coefficient)| {
            let own = atoms.iter().try_fold(Range::point(*coefficient), |product, &atom| {
                (product.magnitude_bits() + t.range(atom).magnitude_bits() < 120)
                    .then(|| product.corners(t.range(atom), |a, b| a * b))
            })?;
            Some(Range { low: sum.low.checked_add(own.low)?, high: sum.high.checked_add(own.high)? })
        })
    }

    pub fn as_constant(&self) -> Option<i128> {
        match &self.0[..] {
            [] => Some(0),
            [(atoms, value)] if atoms.is_empty() => Some(*value),
            _ => None,
        }
    }

    /// The atom that was made last, on which no other depends.
    pub fn newest_atom(&self) -> Option<Term> {
        self.0.iter().filter_map(|monomial| monomial.0.last().copied()).max()
    }

    /// `(factor, rest)` with `self == atom * factor + rest`.
    pub fn divide(&self, atom: Term) -> Option<(Self, Self)> {
        let (mut factor, mut rest) = (Self::default(), Self::default());
        for (atoms, coefficient) in &self.0 {
            match atoms.iter().position(|&other| other == atom) {
                Some(at) => factor.add_monomial(&[&atoms[..at], &atoms[at + 1..]].concat(), *coefficient)?,
                None => rest.add_monomial(atoms, *coefficient)?,
            }
        }
        Some((factor, rest))
    }
}
