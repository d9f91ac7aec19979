//! The four shapes that every rule reduces to, and the formula that a counterexample to each satisfies.

use crate::logic::{Substitution, TRUE, Term, Terms, Valuation};
use crate::spec::Point;

pub enum Obligation {
    /// `claim` holds at every point.
    Holds { domain: Domain, claim: Term },
    /// Two points whose `key`s differ never have overlapping windows, unless both are `tolerant`.
    Apart { domain: Domain, window: Vec<Segment>, key: Vec<Term>, tolerant: Term },
    /// Once `block` has changed, it never takes an earlier value again.
    NoReturn { domain: Domain, block: Vec<Term> },
    /// Every position below `units` is in some step's window.
    Covers { domain: Domain, window: Vec<Segment>, units: Vec<Term> },
}

/// The variables of one point, and what they must satisfy for the kernel to get there.
#[derive(Clone)]
pub struct Domain {
    pub step: Vec<Term>,
    /// The size of each grid axis.
    pub sizes: Vec<Term>,
    pub cluster: Vec<Term>,
    /// Each loop's value, and whether it counts down.
    pub loops: Vec<(Term, bool)>,
    /// Which site the point is in, where there is a choice.
    pub site: Option<Term>,
    /// Every variable below the step and the cluster.
    pub inner: Vec<Term>,
    pub inside: Term,
}

/// `start..start + length` on one dimension.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Segment {
    pub start: Term,
    pub length: Term,
}

/// A formula, and the points that its models describe, in execution order.
#[derive(Clone)]
pub struct Query {
    pub formula: Term,
    pub points: Vec<Domain>,
    /// Making these least, in order, gives the earliest fault.
    pub order: Vec<Term>,
    /// Making these least too gives the clearest story.
    pub tidy: Vec<Term>,
}

impl Domain {
    /// For what is decided before any step runs.
    pub const NOWHERE: Domain =
        Domain { step: vec![], sizes: vec![], cluster: vec![], loops: vec![], site: None, inner: vec![], inside: TRUE };

    /// A second point with variables of its own, and the renaming that leads there.
    pub fn another(&self, terms: &mut Terms) -> (Domain, Substitution) {
        let mut renaming: Substitution =
            self.vars().into_iter().map(|var| (var, terms.var(terms.range(var)))).collect();
        let mut rename = |term| terms.substitute(term, &mut renaming);
        let domain = Domain {
            step: self.step.iter().map(|&var| rename(var)).collect(),
            sizes: self.sizes.clone(),
            cluster: self.cluster.iter().map(|&var| rename(var)).collect(),
            loops: self.loops.iter().map(|&(var, descending)| (rename(var), descending)).collect(),
            site: self.site.map(&mut rename),
            inner: self.inner.iter().map(|&var| rename(var)).collect(),
            inside: rename(self.inside),
        };
        (domain, renaming)
    }

    pub fn vars(&self) -> Vec<Term> {
        [self.program(), self.inner.clone()].concat()
    }

    pub fn program(&self) -> Vec<Term> {
        [&self.step[..], &self.cluster].concat()
    }

    /// Terms that grow, lexicographically, as the kernel runs.
    pub fn clock(&self, terms: &mut Terms) -> Vec<Term> {
        let loops = self.loops.iter().map(|&(var, descending)| terms.scale(var, if descending { -1 } else { 1 }));
        self.step.iter().chain(&self.cluster).copied().chain(loops).collect()
    }

    pub fn point(&self, terms: &Terms, model: &mut Valuation) -> Point {
        let loops = self.loops.iter().map(|each| model.value(terms, each.0)).collect();
        let site = self.site.map(|site| model.value(terms, site) as usize);
        Point { step: model.values(terms, &self.step), cluster: model.values(terms, &self.cluster), loops, site }
    }
}

impl Segment {
    pub fn rename(window: &[Segment], terms: &mut Terms, with: &mut Substitution) -> Vec<Segment> {
        window
            .iter()
            .map(|segment| Segment {
                start: terms.substitute(segment.start, with),
                length: terms.substitute(segment.length, with),
            })
            .collect()
    }

    pub fn overlap(terms: &mut Terms, a: &[Segment], b: &[Segment]) -> Term {
        let mut conditions = Vec::new();
        for (a, b) in a.iter().zip(b) {
            if [a.length, b.length].iter().all(|&length| terms.constant(length) == Some(1)) {
                conditions.push(terms.eq(a.start, b.start));
                continue;
            }
            let ends = [terms.add(a.start, a.length), terms.add(b.start, b.length)];
            for (start, end) in itertools::iproduct!([a.start, b.start], ends) {
                conditions.push(terms.lt(start, end));
            }
        }
        terms.all(conditions)
    }
}

impl Obligation {
    /// What a counterexample satisfies. Coverage has no such formula without a quantifier.
    pub fn violation(&self, terms: &mut Terms) -> Option<Query> {
        let (points, mut conditions) = match self {
            Obligation::Covers { .. } => return None,
            Obligation::Holds { domain, claim } => (vec![domain.clone()], vec![terms.not(*claim)]),
            Obligation::Apart { domain, window, key, tolerant } => {
                let (earlier, mut renaming) = domain.another(terms);
                let (earlier_key, earlier_window) =
                    (terms.substitute_all(key, &mut renaming), Segment::rename(window, terms, &mut renaming));
                let both = [*tolerant, terms.substitute(*tolerant, &mut renaming)];
                let both = terms.all(both);
                let same_key = terms.all_equal(&earlier_key, key);
                (
                    vec![earlier, domain.clone()],
                    vec![terms.not(both), terms.not(same_key), Segment::overlap(terms, &earlier_window, window)],
                )
            }
            Obligation::NoReturn { domain, block } => {
                let [(first, at_first), (away, when_away)] = [(); 2].map(|()| {
                    let (other, mut renaming) = domain.another(terms);
                    let there = terms.substitute_all(block, &mut renaming);
                    (other, terms.all_equal(&there, block))
                });
                (vec![first, away, domain.clone()], vec![at_first, terms.not(when_away)])
            }
        };
        conditions.extend(points.iter().map(|point| point.inside));
        conditions.extend(points.windows(2).map(|pair| terms.precedes(&pair[0].program(), &pair[1].program())));
        let (last, others) = points.split_last()?;
        let (order, tidy) = (last.clock(terms), others.iter().flat_map(|point| point.clock(terms)).collect());
        Some(Query { formula: terms.all(conditions), points, order, tidy })
    }
}
