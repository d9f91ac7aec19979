//! The entries of computed tables on one instance, worked out from the prover's own terms.

use itertools::Itertools;

use super::{Computed, Values};
use crate::logic::{Term, Terms, Valuation};
use crate::prove::facts::Facts;
use crate::spec::graph::TableId;
use crate::spec::{Computation, limits};

/// `tables` with the computed ones filled in, but for those that are too large, and for exact totals.
pub fn all_values(t: &Terms, facts: &Facts, params: &[i128], mut tables: Vec<Values>) -> Vec<Values> {
    let params = facts.params.iter().copied().zip(params.iter().copied()).collect_vec();
    let sizes = &mut Valuation::new(params.iter().copied());
    let shapes = facts.tables.iter().map(|table| sizes.values(t, &table.shape)).collect_vec();
    for (n, table) in facts.tables.iter().enumerate() {
        let count = shapes[n].iter().fold(1i128, |count, &size| count.saturating_mul(size.max(0)));
        tables[n] = match (&table.known, &table.computed) {
            (Some(known), Some(_)) => known.clone(),
            (_, Some(computed)) if (1..=limits::COMPUTED_ENTRIES).contains(&count) => {
                Whole { facts, shapes: &shapes, tables: &tables }.compute(t, computed, &shapes[n], &params).into()
            }
            _ => continue,
        };
    }
    tables
}

/// Whole tables, to look reads up in.
pub struct Whole<'a> {
    pub facts: &'a Facts,
    pub shapes: &'a [Vec<i128>],
    pub tables: &'a [Values],
}

impl Whole<'_> {
    pub fn entry(&self, table: TableId, indices: &[i128]) -> i128 {
        let axes = indices.iter().zip(&self.shapes[table.0]);
        let flat = axes.fold(0, |outer, (&index, &size)| outer * size + index.clamp(0, (size - 1).max(0))) as usize;
        match self.facts.tables[table.0].computed.as_ref().map(|computed| &computed.how) {
            Some(Computation::Totals(of)) => self.tables[of.0].iter().take(flat + 1).map(|&it| i128::from(it)).sum(),
            _ => self.tables[table.0].get(flat).map_or(0, |&value| value.into()),
        }
    }

    fn compute(&self, t: &Terms, computed: &Computed, shape: &[i128], params: &[(Term, i128)]) -> Vec<i32> {
        let places = shape.iter().map(|&size| 0..size).multi_cartesian_product();
        let entries = |table: TableId, indices: &[i128]| self.entry(table, indices);
        let value = |place: Vec<i128>| {
            let leaves = computed.indices.iter().copied().zip(place).chain(params.iter().copied());
            Valuation::new(leaves).with_tables(&entries).value(t, computed.value)
        };
        let listed = |table: TableId| (0..).zip(self.tables[table.0].iter().map(|&key| i128::from(key)));
        let exact: Vec<i128> = match computed.how {
            Computation::Each(_) => places.map(value).collect(),
            Computation::RunningSum(_) => running(places.map(value)),
            Computation::Totals(_) => vec![],
            Computation::Argsort { keys } => (0..shape[0]).sorted_by_key(|&k| (self.entry(keys, &[k]), k)).collect(),
            Computation::Tally { keys, limits, amounts } => {
                let keys = listed(keys).sorted_by_key(|pair| pair.1).collect_vec();
                let totals = running(keys.iter().map(|&(k, _)| amounts.map_or(1, |it| self.entry(it, &[k]))));
                let within = |limit| keys.partition_point(|pair| pair.1 <= limit).checked_sub(1);
                places.map(|place| within(self.entry(limits, &place)).map_or(0, |last| totals[last])).collect()
            }
            Computation::Bisect { keys, limits } => {
                places.map(|place| bisect(&self.tables[keys.0], self.entry(limits, &place))).collect()
            }
            Computation::Writer { places } => {
                let last: rustc_hash::FxHashMap<i128, i128> = listed(places).map(|(k, place)| (place, k)).collect();
                (0..shape[0]).map(|place| last.get(&place).copied().unwrap_or(-1)).collect()
            }
        };
        exact.into_iter().map(|entry| entry as i32).collect()
    }
}

fn running(summands: impl Iterator<Item = i128>) -> Vec<i128> {
    let mut sum = 0;
    let sums = summands.map(|summand| {
        sum += summand;
        sum
    });
    sums.collect()
}

fn bisect(keys: &[i32], limit: i128) -> i128 {
    let (mut low, mut high) = (0, keys.len());
    while high > low + 1 {
        let middle = (low + high) / 2;
        *(if limit < keys[middle].into() { &mut high } else { &mut low }) = middle;
    }
    // The first key is the only one that can be left untested.
    if high == 1 && limit < keys[0].into() { 0 } else { high as i128 }
}
