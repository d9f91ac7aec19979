//! Proves that programs' footprints do not overlap, one small question at a time.
//!
//! Where tables place a window, they do so from a few *coordinates*, such as the number of a tile: terms that read no
//! table themselves. The solver is given a free variable for each, so that it never sees the order of the tiles. If it
//! shows that windows which overlap have the same coordinates, those stand in for the window. What is left reads no
//! table, and can usually be peeled.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{Shortcut, Strategy, solve};
use crate::logic::{Node, ONE, Substitution, Term, Terms};
use crate::prove::facts::conjuncts;
use crate::prove::obligation::Query;
use crate::prove::symbolic::Footprint;
use crate::prove::{Answer, Domain, Method, Segment, Symbolic};

/// Every pair of footprints is a question.
const MOST_FOOTPRINTS: usize = 6;

/// `None` says nothing: a footprint may hold more than is written.
pub fn footprints_apart(
    symbolic: &mut Symbolic,
    footprints: &[Footprint],
    strategy: Strategy,
    shortcut: Shortcut,
) -> Option<Method> {
    (footprints.len() <= MOST_FOOTPRINTS).then_some(())?;
    let strategy = Strategy { earliest: false, tidy: false, ..strategy };
    let mut search = Search { symbolic, strategy, method: Method::Peeling };
    let apart = footprints.iter().all(|footprint| search.apart_from_itself(footprint, shortcut))
        && footprints.iter().tuple_combinations().all(|(a, b)| search.apart(a, b));
    apart.then_some(search.method)
}

struct Search<'s, 'a> {
    symbolic: &'s mut Symbolic<'a>,
    strategy: Strategy<'s>,
    method: Method,
}

/// One axis of a footprint, with a free variable for each coordinate.
struct Placed {
    coordinates: Vec<Term>,
    free: Vec<Term>,
    segment: Segment,
    /// The guards that depend on the point only through the coordinates.
    guards: Term,
}

impl Search<'_, '_> {
    fn is_impossible(&mut self, conditions: impl IntoIterator<Item = Term>) -> bool {
        let query = Query { formula: self.symbolic.terms.all(conditions), points: vec![], order: vec![], tidy: vec![] };
        let Answer::Proved(method) = solve(self.symbolic, &query, self.strategy) else { return false };
        self.method = self.method.max(method);
        true
    }

    fn apart_from_itself(&mut self, footprint: &Footprint, shortcut: Shortcut) -> bool {
        let mut window = Vec::new();
        for &segment in &footprint.window {
            match self.settled_coordinates(&footprint.domain, segment) {
                Some(coordinates) => window.extend(coordinates.into_iter().map(|start| Segment { start, length: ONE })),
                None => window.push(segment),
            }
        }
        let obligation = Footprint { window, ..footprint.clone() }.apart();
        shortcut(self.symbolic, &obligation) || {
            let query = obligation.violation(&mut self.symbolic.terms).expect("only coverage has no formula");
            self.is_impossible([query.formula])
        }
    }

    /// The segment's coordinates, if they are the same at any two points where it overlaps.
    fn settled_coordinates(&mut self, domain: &Domain, segment: Segment) -> Option<Vec<Term>> {
        let t = &mut self.symbolic.terms;
        let (a, b) = (place(t, domain, segment)?, place(t, domain, segment)?);
        let clash = [a.guards, b.guards, Segment::overlap(t, &[a.segment], &[b.segment]), t.precedes(&a.free, &b.free)];
        self.is_impossible(clash).then_some(a.coordinates)
    }

    fn apart(&mut self, a: &Footprint, b: &Footprint) -> bool {
        for (&one, &other) in a.window.iter().zip(&b.window) {
            let t = &mut self.symbolic.terms;
            if let (Some(a), Some(b)) = (place(t, &a.domain, one), place(t, &b.domain, other)) {
                let clash = [a.guards, b.guards, Segment::overlap(t, &[a.segment], &[b.segment])];
                if self.is_impossible(clash) {
                    return true;
                }
            }
        }
        let t = &mut self.symbolic.terms;
        let (other, mut renaming) = b.domain.another(t);
        let (window, together) =
            (Segment::rename(&b.window, t, &mut renaming), t.all_equal(&a.domain.program(), &other.program()));
        let clash = [a.domain.inside, other.inside, t.not(together), Segment::overlap(t, &a.window, &window)];
        self.is_impossible(clash)
    }
}

/// `None` if no table places the segment.
fn place(t: &mut Terms, domain: &Domain, segment: Segment) -> Option<Placed> {
    let (roots, vars) = ([segment.start, segment.length], domain.vars());
    let (mut reading, mut moving) = (FxHashSet::default(), FxHashSet::default());
    for term in t.cone(roots) {
        let (mut reads, mut moves) = (matches!(t.node(term), Node::Read(..)), vars.contains(&term));
        t.node(term).each_operand(|operand| {
            reads |= reading.contains(&operand);
            moves |= moving.contains(&operand);
        });
        reading.extend(reads.then_some(term));
        moving.extend(moves.then_some(term));
    }
    roots.iter().any(|root| reading.contains(root)).then_some(())?;
    let (mut pending, mut coordinates) = (roots.to_vec(), Vec::new());
    while let Some(term) = pending.pop() {
        let node = t.node(term);
        // Sums, comparisons and clamps belong to the way that a coordinate is used.
        let is_a_use = node.is_boolean() || matches!(node, Node::Sum(..) | Node::Min(..) | Node::Max(..));
        match moving.remove(&term) {
            true if is_a_use || reading.contains(&term) => node.each_operand(|operand| pending.push(operand)),
            true => coordinates.push(term),
            false => {}
        }
    }
    let free = coordinates.iter().map(|&coordinate| t.var(t.range(coordinate))).collect_vec();
    let mut freed: Substitution = coordinates.iter().copied().zip(free.iter().copied()).collect();
    let segment = Segment::rename(&[segment], t, &mut freed)[0];
    let mut guards = t.substitute_all(&conjuncts(t, domain.inside), &mut freed);
    guards.retain(|&guard| t.mentioned(guard, &vars).is_empty());
    Some(Placed { coordinates, free, segment, guards: t.all(guards) })
}
