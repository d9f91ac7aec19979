//! Sums up the stores to one array in a few boxes, so that a race is sought between boxes and not between stores.
//!
//! Stores in the same loops that adjoin each other share a box, which holds all that they write. A *rung* is a store of
//! `2**k` rows that runs only if bit `k` of some count is set. Its length is written as `count & 2**k`, so a ladder of
//! rungs adjoins whichever of them run, and is no longer than the count unless that is negative.

use itertools::Itertools;

use super::Symbolic;
use crate::logic::{BitOp, FALSE, Range, Substitution, Term, Terms, ZERO};
use crate::prove::facts::conjuncts;
use crate::prove::{Domain, Obligation, Segment};
use crate::spec::Site;
use crate::spec::graph::{Binary, Op};

/// At any point where one of its stores runs, the point is in `domain`, and the store lies within `window`.
#[derive(Clone)]
pub struct Footprint {
    pub domain: Domain,
    pub window: Vec<Segment>,
}

struct Stores {
    loops: Vec<Term>,
    guards: Vec<Term>,
    /// The start and the end, on each axis of the array.
    spans: Vec<[Term; 2]>,
    /// The count and the bit of each rung.
    rungs: Vec<(Term, i128)>,
}

impl Symbolic<'_> {
    /// `None` if a store might run backwards.
    pub fn footprints(&mut self, writers: &[usize]) -> Option<Vec<Footprint>> {
        let (programs, mut loops) = (self.programs(), Vec::new());
        let each = writers.iter().map(|&n| self.one_store(&self.spec.sites[n], &mut loops));
        let mut each: Vec<Stores> = each.collect::<Option<_>>()?;
        each.retain(|store| !store.guards.contains(&FALSE));
        let t = &mut self.terms;
        // A ladder runs along an axis on which the stores differ in length.
        for axis in 0..each.first().map_or(0, |store| store.spans.len()) {
            if !each.iter().map(|store| t.sub(store.spans[axis][1], store.spans[axis][0])).all_equal() {
                each.iter_mut().for_each(|store| store.as_rung(t, axis));
            }
        }
        let mut boxes: Vec<Stores> = Vec::new();
        for store in each {
            if !boxes.iter_mut().any(|earlier| earlier.takes_in(t, &store).is_some()) {
                boxes.push(store);
            }
        }
        Some(boxes.into_iter().map(|stores| stores.footprint(t, &programs)).collect())
    }

    /// A point is in one site only, so sites can share the variables in `shared`, by depth and range.
    fn one_store(&mut self, site: &Site, shared: &mut Vec<(usize, Term)>) -> Option<Stores> {
        let counters = self.enter(&site.loops);
        let (view, when) = (self.view(site), site.when.map(|when| self.truth(when)));
        let mut rungs = Vec::new();
        for expr in self.spec.graph.cone(site.when) {
            if let Op::Binary(Binary::And, a, b) = self.spec.graph[expr].op {
                let (a, b) = (self.term(a), self.term(b));
                let bit = |mask| self.terms.constant(mask).filter(|&bit| bit > 0 && bit.count_ones() == 1);
                rungs.extend(bit(b).map(|bit| (a, bit)).or(bit(a).map(|bit| (b, bit))));
            }
        }
        let t = &mut self.terms;
        view.cuts().all(|cut| t.range(cut.step).low >= 0).then_some(())?;
        let mut renaming = Substitution::default();
        for (depth, var) in counters.iter().map(|counter| counter.var).enumerate() {
            match shared.iter().find(|other| other.0 == depth && t.range(other.1) == t.range(var)) {
                Some(other) => _ = renaming.insert(var, other.1),
                None => shared.push((depth, var)),
            }
        }
        let last = view.shape.iter().map(|&size| t.offset(size, -1)).collect();
        let (first, last) = (view.origin(t), view.trail(t, last).swap_remove(0));
        let ends = last.into_iter().map(|last| t.offset(last, 1)).collect_vec();
        let runs = t.all(counters.iter().map(|counter| counter.inside).chain(when));
        let mut rename = |term| t.substitute(term, &mut renaming);
        let (loops, runs) = (counters.iter().map(|counter| rename(counter.var)).collect(), rename(runs));
        let spans = first.into_iter().zip(ends).map(|(start, end)| [rename(start), rename(end)]).collect();
        let rungs = rungs.into_iter().map(|(count, bit)| (rename(count), bit)).collect();
        Some(Stores { loops, guards: conjuncts(t, runs), spans, rungs })
    }
}

fn masked(t: &mut Terms, (count, bit): (Term, i128)) -> Term {
    let bit = t.int(bit);
    t.bit(BitOp::And, count, bit)
}

/// The two in order, if their ranges tell.
fn ordered(t: &mut Terms, a: Term, b: Term) -> Option<[Term; 2]> {
    let gap = t.sub(b, a);
    let Range { low, high } = t.range(gap);
    if low >= 0 { Some([a, b]) } else { (high <= 0).then_some([b, a]) }
}

impl Stores {
    fn as_rung(&mut self, t: &mut Terms, axis: usize) {
        let [start, end] = self.spans[axis];
        let length = t.sub(end, start);
        for &rung in &self.rungs {
            let rows = masked(t, rung);
            if t.constant(length) == Some(rung.1) && self.guards.contains(&t.ne(rows, ZERO)) {
                self.spans[axis][1] = t.add(start, rows);
            }
        }
    }

    fn takes_in(&mut self, t: &mut Terms, other: &Stores) -> Option<()> {
        (self.loops == other.loops).then_some(())?;
        let spans = self.spans.iter().zip(&other.spans).map(|(own, other)| {
            let gaps = [t.sub(other[0], own[1]), t.sub(own[0], other[1])];
            gaps.iter().all(|&gap| t.range(gap).high <= 0).then_some(())?;
            Some([ordered(t, own[0], other[0])?[0], ordered(t, own[1], other[1])?[1]])
        });
        self.spans = spans.collect::<Option<_>>()?;
        self.guards.retain(|guard| other.guards.contains(guard));
        self.rungs.extend(&other.rungs);
        Some(())
    }

    fn footprint(self, t: &mut Terms, programs: &Domain) -> Footprint {
        let ladders = self.rungs.into_iter().sorted().dedup().chunk_by(|rung| rung.0);
        let ladders = ladders.into_iter().map(|(count, rungs)| {
            let rows = rungs.map(|rung| (masked(t, rung), 1)).collect_vec();
            (count, t.combine(0, rows))
        });
        let ladders = ladders.collect_vec();
        let window = self.spans.iter().map(|&[start, end]| {
            let length = t.sub(end, start);
            let Some(&(count, _)) = ladders.iter().find(|ladder| ladder.1 == length) else {
                return Segment { start, length };
            };
            let (negative, most) = (t.lt(count, ZERO), t.int(t.range(length).high));
            Segment { start, length: t.ite(negative, most, count) }
        });
        let window = window.collect();
        let inside = t.all(self.guards.into_iter().chain([programs.inside]));
        let inner = self.loops.into_iter().filter(|&var| t.constant(var).is_none()).collect();
        Footprint { domain: Domain { inner, inside, ..programs.clone() }, window }
    }
}

impl Footprint {
    /// No two programs have overlapping boxes.
    pub fn apart(self) -> Obligation {
        let Footprint { domain, window } = self;
        Obligation::Apart { key: domain.program(), domain, window, tolerant: FALSE }
    }
}
