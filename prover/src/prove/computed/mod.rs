//! Tables that are computed from others.
//!
//! To the solver, a read of one is a free variable. Two kinds of true statement narrow it. Its *summary* is proved once,
//! from the assumptions: a range, an order, and how it relates to other tables (`summary`, `sums`). Its *definition*
//! is stated only at the places that a query needs (`unfold`). A model counts only if it survives the tables' real
//! `values`.

mod memo;
mod summary;
mod sums;
mod unfold;
mod values;

use std::sync::Arc;

pub use unfold::{about_pair, about_read, guesses_of_place, sums_ending_at};
pub use values::{Whole, all_values};

use super::Symbolic;
use super::facts::{Facts, Slope, Stretch};
use crate::logic::{Node, Range, Substitution, TRUE, Term, Terms, ZERO};
use crate::spec::graph::TableId;
use crate::spec::{Assumption, Computation};

/// A greater limit on the rise from one entry to the next is not worth its lemmas.
const GENTLE: i128 = 8;

#[derive(Clone)]
pub struct Computed {
    pub how: Computation,
    /// A variable for each axis.
    pub indices: Vec<Term>,
    /// Its expression at `indices`, or 0 if it has none.
    pub value: Term,
    /// A running sum that never wraps.
    pub exact: bool,
    /// Each holds at all `indices` inside the table.
    pub relations: Vec<Term>,
    /// What to put for a read of it, if that is as simple as the read.
    pub inlined: Option<Term>,
}

/// What is proved of a whole table.
#[derive(Clone, Copy)]
struct Summary {
    range: Range,
    /// Each entry exceeds the one before by at least this.
    rise: Option<i128>,
    /// And by at most this.
    steepest: Option<i128>,
    distinct: bool,
    exact: bool,
}

impl Summary {
    const NONE: Summary = Summary { range: Range::INT32, rise: None, steepest: None, distinct: false, exact: false };
}

impl Computed {
    /// `term`, which is written in `indices`, at a place. Each index is kept within its variable's range.
    pub fn at(&self, t: &mut Terms, term: Term, place: &[Term]) -> Term {
        let pairs = self.indices.iter().zip(place).map(|(&var, &index)| (var, t.clamp_like(index, var)));
        let mut place: Substitution = pairs.collect();
        t.substitute(term, &mut place)
    }
}

impl Facts {
    pub fn has_computed_tables(&self) -> bool {
        self.tables.iter().any(|table| table.computed.is_some())
    }

    /// Roughly, in the solver's units, for working out the computed tables of one instance.
    pub fn cost_of_computing(&self, t: &Terms) -> u64 {
        let each = self.tables.iter().filter_map(|table| {
            let sizes = table.shape.iter().map(|&size| t.constant(size).unwrap_or(1).clamp(0, 1 << 20) as u64);
            Some(sizes.fold(t.cone([table.computed.as_ref()?.value]).len() as u64, u64::saturating_mul).min(1 << 22))
        });
        each.sum::<u64>() / 2
    }

    /// The least rise from one entry to the next, if one is known for the whole table.
    fn rise_of(&self, table: TableId) -> Option<i128> {
        let own = &self.tables[table.0];
        let whole = Stretch { table, start: ZERO, stop: *own.shape.first()? };
        let slopes = self.slopes.iter().filter(|slope| slope.stretch == whole && slope.sign == 1);
        let listed = own.known.as_ref().filter(|values| own.shape.len() == 1 && values.is_sorted()).map(|_| 0);
        slopes.map(|slope| slope.rise).chain(listed).max()
    }

    fn is_sorted(&self, table: TableId) -> bool {
        self.rise_of(table).is_some_and(|rise| rise >= 0)
    }

    fn is_distinct(&self, table: TableId) -> bool {
        let shape = &self.tables[table.0].shape;
        let is_whole =
            |stretch: &Stretch| stretch.table == table && (stretch.start, &[stretch.stop][..]) == (ZERO, shape);
        self.distinct.iter().any(is_whole) || self.rise_of(table).is_some_and(|rise| rise > 0)
    }

    /// Whether neither it nor a table that it names can be empty. Nothing is said of one that can.
    fn is_whole(&self, table: TableId, how: &Computation) -> bool {
        how.arguments().into_iter().chain([table]).all(|table| self.tables[table.0].occupied == TRUE)
    }
}

impl Symbolic<'_> {
    fn computations(&self) -> Vec<(TableId, Computation)> {
        let each = self.spec.tables.iter().enumerate();
        each.filter_map(|(n, table)| Some((TableId(n), table.computed.clone()?))).collect()
    }

    /// Their summaries follow from ranges alone, so assumptions can read them.
    pub(super) fn describe_totals(&mut self) {
        for (id, how) in self.computations() {
            let Computation::Totals(of) = how else { continue };
            let mut computed = self.define(id, how);
            let (t, of) = (&mut self.terms, &self.facts.tables[of.0]);
            computed.value = of.entry(t, &computed.indices);
            let (each, count) = (t.range(computed.value), t.range(of.shape[0]).high.max(1));
            let range = each.hull(Range::new(each.low * count, each.high * count));
            self.adopt(
                id,
                computed,
                Summary { range, rise: Some(each.low), steepest: Some(each.high), exact: true, distinct: false },
            );
        }
    }

    /// `assumptions` read no computed table, and have been gathered.
    pub(super) fn describe_computed_tables(&mut self, assumptions: &[&Assumption]) {
        let mut pending = self.computations();
        pending.retain(|(_, how)| !matches!(how, Computation::Totals(_)));
        if pending.is_empty() {
            return;
        }
        let learnt = memo::learnt(self.spec, assumptions);
        for (id, how) in pending {
            let computed = self.define(id, how);
            self.adopt(id, computed, learnt.summary(&self.spec.tables[id.0].name));
            self.facts.tables[id.0].known = learnt.known(&self.spec.tables[id.0].name);
            learnt.copy_relations(self, id);
        }
    }

    fn define(&mut self, id: TableId, how: Computation) -> Computed {
        let (t, shape) = (&mut self.terms, &self.facts.tables[id.0].shape);
        let indices: Vec<Term> = shape.iter().map(|&size| t.var(Range::new(0, t.range(size).high - 1))).collect();
        let value = how.expr().map_or(ZERO, |expr| self.at_indices(expr, &indices));
        Computed { how, indices, value, exact: false, relations: vec![], inlined: None }
    }

    fn adopt(&mut self, id: TableId, computed: Computed, summary: Summary) {
        let (t, table) = (&mut self.terms, &mut self.facts.tables[id.0]);
        (table.range, table.min, table.max) = (summary.range, t.int(summary.range.low), t.int(summary.range.high));
        let inlined = matches!(computed.how, Computation::Each(_)).then_some(computed.value);
        let inlined = inlined.filter(|&value| is_as_simple_as_a_read(t, value, summary.range));
        table.computed = Some(Computed { exact: summary.exact, inlined, ..computed });
        if let [stop] = table.shape[..] {
            let stretch = Stretch { table: id, start: ZERO, stop };
            self.facts.slopes.extend(summary.rise.filter(|&rise| rise >= 0).map(|rise| Slope {
                stretch,
                rise,
                sign: 1,
            }));
            let steepest = summary.steepest.filter(|&rise| rise < summary.range.count() - 1 && rise <= GENTLE);
            self.facts.slopes.extend(steepest.map(|rise| Slope { stretch, rise, sign: -1 }));
            self.facts.distinct.extend(summary.distinct.then_some(stretch));
        }
    }
}

/// Whether it is a sum with at most one read in it, and loses nothing of the table's `range`.
fn is_as_simple_as_a_read(t: &Terms, value: Term, range: Range) -> bool {
    let is_a_var = |term: &Term| matches!(t.node(*term), Node::Var(_));
    let mut others = t.linear(value).parts.into_iter().map(|part| part.0).filter(|part| !is_a_var(part));
    let is_plain = |read: Term| matches!(t.node(read), Node::Read(_, place, _) if place.iter().all(is_a_var));
    t.range(value).within(range) && others.next().is_none_or(is_plain) && others.next().is_none()
}

type Values = Arc<[i32]>;
