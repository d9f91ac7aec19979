//! One variable or cell has a state for each loop that carries it. Those states are a *family*, and what must hold of
//! one usually must hold of the others.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::states_in;
use crate::flow::record::{Record, Stage};
use crate::flow::terms::{Kind, Time, Var};

/// For each state, a variable that stands for its whole family.
pub fn families(record: &mut Record, states: &[usize]) -> IndexMap<usize, Var> {
    let mut named = FxHashMap::default();
    let families = states.iter().map(|&state| {
        let own = &record.states[state];
        let name = (own.cell.clone(), own.stand_in.filter(|_| own.cell.is_none()));
        let family =
            named.entry(name).or_insert_with(|| record.terms.declare("family", Kind::StandIn, Time::LAST, false));
        (state, *family)
    });
    let mut families: IndexMap<usize, Var> = families.collect();
    let variables = states.iter().copied().filter(|&state| record.states[state].cell.is_none()).collect_vec();
    // A variable starts from an outer loop's carry or an earlier loop's result, and may end as an inner loop's result.
    for (is_start, state) in [true, false].into_iter().cartesian_product(variables) {
        let own = &record.states[state];
        let (of, source) = (own.of, if is_start { own.initial } else { Some(own.value) });
        let source = record.terms.resolve_all(source);
        let sources = states_in(record, source).into_iter().filter(|other| families.contains_key(other));
        let is_inner = |other: usize| record.states[other].of > of && record.states[other].stage != Stage::Running;
        for other in sources.filter(|&other| is_start || is_inner(other)).collect_vec() {
            let (own, theirs) = (families[&state], families[&other]);
            let loops =
                |family| families.iter().filter(move |each| *each.1 == family).map(|each| record.states[*each.0].of);
            if !loops(own).any(|of| loops(theirs).contains(&of)) {
                families.values_mut().filter(|family| **family == own).for_each(|family| *family = theirs);
            }
        }
    }
    families
}
