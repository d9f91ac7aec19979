//! Turns the sites of a loop that Python unrolled back into one site with a loop.
//!
//! That gives one check, and one finding, in place of hundreds. A pattern is guessed from two sites, and stands for
//! a site only if putting in that site's number gives back its very terms, so nothing is lost or added.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::record::{Frame, Item, Record, Site, Use};
use super::terms::{Kind, Node, Term, Terms, Time, ZERO};
use crate::spec::graph::Binary;

const SHORTEST_RUN: usize = 4;
const DEEPEST: usize = 100;

pub fn roll_up(record: &mut Record) {
    // By everything about a site but its parts, and then by those.
    let mut groups: IndexMap<Site, IndexMap<Vec<Term>, Vec<Use>>> = IndexMap::new();
    for mut site in std::mem::take(&mut record.sites) {
        let parts = parts_of(&mut site).map(|part| record.terms.resolve(std::mem::replace(part, ZERO))).collect();
        let uses = std::mem::take(&mut site.uses);
        groups.entry(site).or_default().entry(parts).or_default().extend(uses);
    }
    for (frame, members) in groups {
        let (parts, uses): (Vec<Vec<Term>>, Vec<Vec<Use>>) = members.into_iter().unzip();
        let mut first = 0;
        while first < parts.len() {
            let (pattern, count) = run(&mut record.terms, &parts[first..]).unwrap_or_else(|| (parts[first].clone(), 1));
            let mut site = Site { uses: uses[first..first + count].concat(), ..frame.clone() };
            parts_of(&mut site).zip(pattern).for_each(|(part, term)| *part = term);
            record.sites.push(site);
            first += count;
        }
    }
}

fn parts_of(site: &mut Site) -> impl Iterator<Item = &mut Term> {
    let starts = site
        .chain
        .iter_mut()
        .flatten()
        .map(|(Item::At(start) | Item::Gather(start) | Item::Slice { start, .. })| start);
    starts
        .chain(site.scope.iter_mut().filter_map(|frame| if let Frame::Guard(test) = frame { Some(test) } else { None }))
}

/// A pattern for as many of the first sites as fit one, and their number.
fn run(terms: &mut Terms, sites: &[Vec<Term>]) -> Option<(Vec<Term>, usize)> {
    // The first is a poor guide, since adding 0 leaves no trace.
    let pairs = sites.get(2)?.iter().zip(sites.get(3)?);
    let counter = terms.declare("unrolled", Kind::StandIn, Time::LAST, false);
    let (k, known) = (terms.var(counter), &mut FxHashMap::default());
    let pattern: Vec<Term> =
        pairs.map(|(&third, &fourth)| between(terms, [third, fourth], k, known, 0)).collect::<Option<_>>()?;
    let fitting = sites.iter().zip(0..).take_while(|&(site, number)| {
        let number = terms.int(number);
        pattern.iter().zip(site).all(|(&part, &own)| terms.substitute(part, &[(counter, number)]) == own)
    });
    let count = fitting.count();
    terms[counter].kind = Kind::Ranged { start: ZERO, stop: terms.int(count as i32), of: None };
    (count >= SHORTEST_RUN).then_some((pattern, count))
}

/// A term that is the first of `pair` at k = 2 and the second at k = 3, with constants that go on in equal steps.
fn between(
    terms: &mut Terms,
    pair: [Term; 2],
    k: Term,
    known: &mut FxHashMap<[Term; 2], Term>,
    depth: usize,
) -> Option<Term> {
    let [third, fourth] = pair;
    if let Some(&term) = known.get(&pair).or((third == fourth).then_some(&third)) {
        return Some(term);
    }
    let alike = match (&terms[third], &terms[fourth]) {
        (Node::Int(_), Node::Int(_)) => {
            let (third, fourth) = (terms.value(third)?, terms.value(fourth)?);
            let step = fourth.wrapping_sub(third);
            let grown = terms.with(Binary::Mul, k, step);
            return Some(terms.offset(grown, third.wrapping_sub(step.wrapping_mul(2))));
        }
        (Node::Binary(Binary::MultipleOf, _, a), Node::Binary(Binary::MultipleOf, _, b)) => a == b,
        (Node::Binary(a, ..), Node::Binary(b, ..)) => a == b,
        (Node::Unary(a, _), Node::Unary(b, _)) => a == b,
        (Node::Read(a, _), Node::Read(b, _)) => a == b,
        (Node::Select { lazy: a, .. }, Node::Select { lazy: b, .. }) => a == b,
        (Node::Not(_), Node::Not(_)) => true,
        _ => false,
    };
    (alike && depth <= DEEPEST).then_some(())?;
    let pairs = terms[third].operands().into_iter().zip(terms[fourth].operands()).collect_vec();
    let operands: Vec<Term> =
        pairs.into_iter().map(|(a, b)| between(terms, [a, b], k, known, depth + 1)).collect::<Option<_>>()?;
    let term = terms.rebuild(third, &operands);
    known.insert(pair, term);
    Some(term)
}
