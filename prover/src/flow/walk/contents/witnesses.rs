//! Guesses which iteration stored to a cell, by undoing the indices and the guards of the stores. Nothing is trusted.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashSet;

use super::Holder;
use super::levels::{Summary, is_an_axis};
use super::pasts::Past;
use crate::flow::terms::{FALSE, Kind, Node, Term, Terms, Var, ZERO};
use crate::flow::walk::Walk;
use crate::spec::graph::Binary;

const MOST_GUESSES: usize = 4;
const MOST_PASTS: usize = 200;

/// Some terms that depend on the iteration, each with the value that it should have or just be below.
type Equations = Vec<(Term, Term)>;

impl Walk<'_> {
    /// `end` is the running iteration or, `after` the level, the one past its last.
    pub(super) fn witnesses(
        &mut self,
        holder: Holder,
        level: usize,
        summary: &Summary,
        place: &[Term],
        [start, end]: [Term; 2],
        after: bool,
    ) -> IndexSet<Term> {
        let (digit, began) = (self.shade().levels[level].digit, self.shade().levels[level].began);
        let (all, inner) = self.equations(holder, level, summary);
        let (terms, mut found) = (&mut self.record.terms, IndexSet::new());
        let (last, count) = (terms.offset(end, -1), terms.sub(end, start));
        let cell: Vec<(Var, Term)> = summary.cell.iter().copied().zip(place.iter().copied()).collect();
        for equations in all {
            let has_inner =
                terms.variables(equations.iter().map(|it| it.0)).iter().any(|var| inner.iter().any(|it| it.0 == *var));
            let equations = equations
                .into_iter()
                .map(|(term, target)| (terms.substitute(term, &inner), terms.substitute(target, &inner)))
                .collect();
            for (guess, period) in solve(terms, equations, digit) {
                let varies = |var: &Var| {
                    let own = &terms[*var];
                    *var == digit || (own.time.tick >= began && !is_an_axis(own) && !matches!(own.kind, Kind::StandIn))
                };
                if terms.variables([guess]).iter().any(varies) || found.len() >= MOST_GUESSES {
                    continue;
                }
                let guess = terms.substitute(guess, &cell);
                found.insert(period.map_or(guess, |period| {
                    let behind = terms.sub(last, guess);
                    let behind = terms.binary(Binary::FloorMod, behind, period);
                    terms.sub(last, behind)
                }));
                // An inner loop may take the larger strides.
                if has_inner && after {
                    let ahead = terms.sub(guess, start);
                    let ahead = terms.binary(Binary::FloorMod, ahead, count);
                    found.insert(terms.add(start, ahead));
                }
            }
        }
        found.extend([last, start]);
        found
    }

    /// Those of each store and each guard in the level, and the first value of each level inside it.
    fn equations(
        &mut self,
        holder: Holder,
        level: usize,
        summary: &Summary,
    ) -> (IndexSet<Equations>, Vec<(Var, Term)>) {
        let [_, top, end] = self.shade().levels[level].held[&holder];
        let (mut pending, mut seen) = (vec![end], FxHashSet::from_iter([top]));
        let (mut of_stores, mut of_guards, mut inner) = (IndexSet::new(), IndexSet::new(), Vec::new());
        while let Some(past) = pending.pop().filter(|_| seen.len() < MOST_PASTS) {
            match self.shade().pasts[past.0] {
                _ if !seen.insert(past) => {}
                Past::Stored { before, store, .. } => {
                    let view = self.shade().stores[store].view.clone();
                    let first = self.back_through(&view.turns, &vec![ZERO; view.shape.len()]).unwrap_or_default();
                    let axes = first.into_iter().zip(&summary.cell).zip(&summary.wide).filter(|it| !it.1);
                    let terms = &mut self.record.terms;
                    of_stores.insert(axes.map(|((at, &cell), _)| (terms.resolve(at), terms.var(cell))).collect());
                    pending.push(before);
                }
                Past::Merged { test, arms } => {
                    let test = self.record.terms.resolve(test);
                    of_guards.extend(equalities(&self.record.terms, test).into_iter().map(|pair| vec![pair]));
                    pending.extend(arms);
                }
                Past::Around { level: other, after, .. } if other > level => {
                    let own = &self.shade().levels[other];
                    let ([before, _, end], digit, start) = (own.held[&holder], own.digit, own.range[0]);
                    let start = self.record.range(digit).map_or(start, |range| range[0]);
                    inner.push((digit, self.record.terms.resolve(start)));
                    pending.extend([before].into_iter().chain(after.then_some(end)));
                }
                Past::Awaited { before, .. } => pending.push(before),
                _ => {}
            }
        }
        of_stores.extend(of_guards);
        (of_stores, inner)
    }
}

/// The equalities in a test, each both ways round.
fn equalities(terms: &Terms, test: Term) -> Equations {
    let is_logic = |term: Term| terms.is_boolean(term) && term != FALSE;
    let parts = terms.parts_where([test], is_logic).into_iter();
    let pairs =
        parts.filter_map(
            |part| if let Node::Binary(Binary::Eq, a, b) = terms[part] { Some([(a, b), (b, a)]) } else { None },
        );
    pairs.flatten().take(8).collect()
}

/// Values of `digit` that may meet the equations. One that comes with a period is known only modulo that.
fn solve(terms: &mut Terms, mut pending: Equations, digit: Var) -> Vec<(Term, Option<Term>)> {
    let (own, mut found, mut period) = (terms.var(digit), Vec::new(), None);
    for _ in 0..4 {
        // A number is put together again from its quotient and its remainder.
        let mut wholes = IndexMap::<Term, (Term, Option<Term>, bool)>::new();
        while let Some((term, target)) = pending.pop() {
            let moves = |terms: &Terms, term: Term| terms.variables([term]).contains(&digit);
            let (slope, rest) = terms.split(term, own);
            if !moves(terms, term) || moves(terms, target) {
                continue;
            } else if slope != 0 && slope != i32::MIN && !moves(terms, rest) {
                let gap = terms.sub(target, rest);
                let steps = terms.with(Binary::FloorDiv, gap, slope.abs());
                found.push((if slope > 0 { steps } else { terms.sub(ZERO, steps) }, period));
                continue;
            }
            use Binary::*;
            match terms[term] {
                Node::Binary(op, a, b) if moves(terms, a) != moves(terms, b) => {
                    let is_left = moves(terms, a);
                    let (inner, fixed) = if is_left { (a, b) } else { (b, a) };
                    match (op, is_left) {
                        (Add, _) => pending.push((inner, terms.sub(target, fixed))),
                        (Sub, true) => pending.push((inner, terms.add(target, fixed))),
                        (Sub, false) => pending.push((inner, terms.sub(fixed, target))),
                        (Mul, _) => pending.push((inner, terms.binary(FloorDiv, target, fixed))),
                        (Min | Max | MultipleOf, _) => pending.push((inner, target)),
                        (FloorDiv | TruncDiv | UnsignedDiv, true) => {
                            let (whole, part) =
                                (wholes.entry(inner).or_insert((ZERO, None, false)), terms.mul(target, fixed));
                            (whole.0, whole.2) = (terms.add(whole.0, part), true);
                        }
                        (FloorMod | TruncRem | UnsignedRem, true) => {
                            let whole = wholes.entry(inner).or_insert((ZERO, None, false));
                            (whole.0, whole.1) = (terms.add(whole.0, target), Some(fixed));
                        }
                        _ => {}
                    }
                }
                Node::Traced(inner) | Node::Unary(_, inner) => pending.push((inner, target)),
                _ => {}
            }
        }
        period = wholes.values().find_map(|&(_, period, has_quotient)| period.filter(|_| !has_quotient));
        pending = wholes.into_iter().map(|(term, whole)| (term, whole.0)).collect();
    }
    found
}
