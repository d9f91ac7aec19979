//! The different places that accesses touch, and which of them share a bit.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Access, Recast, Region, Trace};
use crate::{Budget, Unfinished};

/// So many pairs take as long as one unit of work.
const PAIRS_PER_UNIT: usize = 2;

type Place<'t> = (usize, &'t Region, Option<&'t Recast>);

#[derive(Default)]
pub struct Places<'t> {
    numbers: FxHashMap<Place<'t>, usize>,
    /// Each with whether anything writes it.
    places: Vec<(Place<'t>, bool)>,
}

impl<'t> Places<'t> {
    pub fn number(&mut self, trace: &Trace, access: &'t Access) -> usize {
        let place = (trace.allocations[access.allocation].memory, &*access.region, access.recast.as_deref());
        let number = *self.numbers.entry(place).or_insert_with(|| {
            self.places.push((place, false));
            self.places.len() - 1
        });
        self.places[number].1 |= access.writes;
        number
    }

    /// For each place, those that may share a bit with it where one is written, and whether they surely do.
    pub fn neighbours(&self, budget: &mut Budget) -> Result<Vec<Vec<(usize, bool)>>, Unfinished> {
        let mut neighbours = vec![Vec::new(); self.places.len()];
        let mut open: Vec<(usize, (usize, i128))> = Vec::new();
        let start = |number: &usize| (self.places[*number].0.0, self.places[*number].0.1.start);
        for own in (0..self.places.len()).sorted_by_key(start) {
            let (place, is_written) = self.places[own];
            open.retain(|it| it.1 > start(&own));
            budget.spend((4 + open.len() / PAIRS_PER_UNIT) as u64)?;
            for &(other, _) in open.iter().filter(|it| is_written || self.places[it.0].1) {
                if let Some(is_sure) = meet(place, self.places[other].0) {
                    neighbours[own].push((other, is_sure));
                    neighbours[other].push((own, is_sure));
                }
            }
            neighbours[own].extend(is_written.then_some((own, true)));
            open.push((own, (place.0, place.1.end())));
        }
        Ok(neighbours)
    }
}

/// `None` if they share no bit, and otherwise whether they surely do.
fn meet((_, own, own_recast): Place, (_, other, other_recast): Place) -> Option<bool> {
    let (meets, is_exact) = match own_recast.zip(other_recast).filter(|(own, other)| own.view == other.view) {
        Some((own, other)) => (own.region.meets(&other.region), true),
        None => (own.meets(other), own_recast.into_iter().chain(other_recast).all(|recast| recast.fills)),
    };
    (meets != Some(false)).then_some(is_exact && meets.is_some())
}
