//! What an invariant may be made of: the kernel's own tests, and its own amounts. These are only guesses.

use indexmap::IndexSet;
use itertools::Itertools;

use super::counts::Counts;
use super::inquiry::Inquiry;
use crate::flow::terms::{FALSE, Interval, Node, TRUE, Term, ZERO};
use crate::spec::graph::Binary;

const MOST_TESTS: usize = 64;
const MOST_VALUES: usize = 12;
/// Of iterations that a copy may be started ahead, and of copies that a semaphore may be owed.
const MOST_AHEAD: i64 = 8;

/// A test that gains more terms than this in one iteration is not followed into the next.
const MOST_GROWTH: usize = 4;

/// Terms that are settled at the top of an iteration. Each is given for this iteration, and for the next.
#[derive(Default)]
pub struct Features {
    pub tests: Vec<[Term; 2]>,
    /// The likeliest first.
    pub values: Vec<[Term; 2]>,
    /// How many of those are not multiples of the others.
    pub plain: usize,
}

impl Features {
    pub fn of(at: usize, counts: &Counts, inquiry: &mut Inquiry) -> Self {
        let (course, lap) = (inquiry.course, &inquiry.course.laps[at]);
        let inside = (0..=at).rev().filter(|&inner| course.holds(at, inner)).collect_vec();
        let (mut roots, mut amounts, mut firsts) = (Vec::new(), vec![ZERO], Vec::new());
        for &inner in &inside {
            let (own, batches) = (&course.laps[inner], &counts.summaries.batches[inner]);
            roots.extend(batches.iter().flat_map(|batch| [batch.hits, batch.when]));
            amounts.extend(batches.iter().map(|batch| batch.amount));
            if inner != at {
                roots.push(own.entered);
                let (counter, [start, _]) = own.indices[0];
                firsts.push([(own.is_first, TRUE), (inquiry.terms().var(counter), start)]);
            }
            if let Some(summary) = counts.summaries.get(inner) {
                amounts.extend([summary.total, inquiry.terms().sub(ZERO, summary.total)]);
            }
        }
        let terms = inquiry.terms();
        roots.extend([lap.is_first, lap.continues, lap.within]);
        roots.extend(inside.iter().flat_map(|&inner| &course.laps[inner].next).map(|pair| pair.1));
        // A test at the end of an iteration is also about the carries at the top of the next.
        let handed_on = lap.carries.iter().map(|carry| (carry.update, carry.now)).collect_vec();
        let seen_later = lap.carries.iter().map(|carry| carry.update).chain([lap.continues]).collect_vec();
        for end in seen_later {
            let others = handed_on.iter().copied().filter(|pair| pair.0 != end && terms.traits(pair.0).has_variables);
            let others = others.collect_vec();
            roots.push(terms.replace(end, &others));
        }
        let is_a_test = |&part: &Term| match terms[part] {
            Node::Binary(op, ..) => matches!(op, Binary::Lt | Binary::Le | Binary::Eq | Binary::Ne),
            Node::Select { test, .. } => test == lap.is_fresh && terms.is_boolean(part),
            _ => false,
        };
        let tests = terms.parts(roots).into_iter().filter(is_a_test);
        let tests = [lap.is_first].into_iter().chain(tests).unique().collect_vec();

        let ahead = inquiry.elements_of(counts.scale.of).clamp(2, MOST_AHEAD);
        let mut settled = |terms: Vec<Term>| {
            // What a loop inside does first is settled at the top of this one.
            let early = |term| firsts.iter().rev().fold(term, |term, pairs| inquiry.terms().replace(term, pairs));
            let early = terms.into_iter().map(early).collect_vec();
            with_later(at, early, ahead, inquiry)
        };
        let (mut tests, mut values) = (settled(tests), settled(amounts));
        tests.sort_by_cached_key(|test| inquiry.terms().parts([test[0]]).len());
        let (mut seen, is_constant) = (IndexSet::new(), [Interval::point(0), Interval::point(1)]);
        let tests = tests.into_iter().filter(|&[test, _]| {
            let opposite = inquiry.terms().not(test);
            !is_constant.contains(&inquiry.interval(test)) && !seen.contains(&opposite) && seen.insert(test)
        });
        let tests = tests.filter(|test| ![TRUE, FALSE].contains(&test[0])).take(MOST_TESTS).collect();

        values.truncate(MOST_VALUES);
        let plain = values.len();
        let multiples = (2..=MOST_AHEAD as i32).cartesian_product(values[1..plain.min(5)].to_vec());
        values.extend(multiples.map(|(times, value)| value.map(|it| inquiry.terms().with(Binary::Mul, it, times))));
        Features { tests, values: values.into_iter().unique().collect(), plain }
    }

    pub fn terms(&self, moment: usize) -> impl Iterator<Item = Term> {
        self.tests.iter().chain(&self.values).map(move |both| both[moment])
    }
}

/// Those of `terms` that are settled, and then what they will be up to `ahead - 1` iterations later.
fn with_later(at: usize, mut terms: Vec<Term>, ahead: i64, inquiry: &mut Inquiry) -> Vec<[Term; 2]> {
    let (course, mut found) = (inquiry.course, IndexSet::new());
    for _ in 0..ahead {
        let both = terms.iter().filter_map(|&term| {
            let term = inquiry.terms().total(term);
            Some([term, course.in_the_next(inquiry.record(), term, at)?])
        });
        let both = both.filter(|both| found.insert(*both)).collect_vec();
        let mut is_plain = |both: &[Term; 2]| {
            let [now, later] = both.map(|term| inquiry.terms().parts([term]).len());
            later <= now + MOST_GROWTH
        };
        terms = both.into_iter().filter(|both| is_plain(both)).map(|both| both[1]).collect();
    }
    found.into_iter().collect()
}
