//! What is known about a spec's parameters and tables.

use std::sync::Arc;

use itertools::Itertools;

use super::Symbolic;
use super::computed::{self, Computed};
use super::symbolic::Counter;
use crate::logic::{Linear, Node, ONE, Range, TRUE, Term, Terms, ZERO};
use crate::spec::graph::TableId;
use crate::spec::{self, Assumption, Computation, Fact, Instance};

const LONGEST_LINE: usize = 1 << 14;

#[derive(Clone, Default)]
pub struct Facts {
    pub params: Vec<Term>,
    pub tables: Vec<Table>,
    /// Assumptions with no quantifier.
    pub ground: Vec<Term>,
    pub universal: Vec<Universal>,
    pub slopes: Vec<Slope>,
    pub distinct: Vec<Stretch>,
}

#[derive(Clone)]
pub struct Table {
    pub id: TableId,
    pub shape: Vec<Term>,
    pub min: Term,
    pub max: Term,
    pub occupied: Term,
    pub range: Range,
    pub known: Option<Arc<[i32]>>,
    pub computed: Option<Computed>,
}

/// `body` holds for all values of `counters`.
#[derive(Clone)]
pub struct Universal {
    pub counters: Vec<Counter>,
    pub body: Term,
    /// The reads in `body`, which say where the fact is worth stating.
    pub patterns: Vec<(TableId, Vec<Term>)>,
}

/// The entries `start..stop` of a table of rank 1, or all of any other table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stretch {
    pub table: TableId,
    pub start: Term,
    pub stop: Term,
}

/// Along a stretch, each entry exceeds the one before by at least `rise` (`sign` 1) or at most (`sign` -1).
#[derive(Clone, Copy)]
pub struct Slope {
    pub stretch: Stretch,
    pub rise: i128,
    pub sign: i128,
}

impl Table {
    /// An index outside the table reads the nearest entry, and an empty table reads 0.
    pub fn entry(&self, t: &mut Terms, indices: &[Term]) -> Term {
        let clamped = indices.iter().zip(&self.shape).map(|(&index, &size)| {
            let last = t.offset(size, -1);
            t.clamp(index, ZERO, last)
        });
        let clamped: Vec<Term> = clamped.collect();
        let flat = self.known.as_ref().map(|_| self.flat(t, &clamped));
        let known = flat.and_then(|flat| self.known.as_ref()?.get(t.constant(flat)? as usize).copied());
        let entry = match (known, flat.zip(self.line())) {
            (Some(value), _) => t.int(value.into()),
            (None, Some((flat, [first, rise]))) => t.combine(first, [(flat, rise)]),
            (None, None) => match self.computed.as_ref().and_then(|computed| Some((computed, computed.inlined?))) {
                Some((computed, value)) => computed.at(t, value, &clamped),
                None => t.read(self.id, clamped, self.range),
            },
        };
        t.ite(self.occupied, entry, ZERO)
    }

    /// The first entry and the step, if the entries are known and evenly spaced.
    fn line(&self) -> Option<[i128; 2]> {
        let values = self.known.as_ref().filter(|values| values.len() <= LONGEST_LINE && self.shape.len() == 1)?;
        let rise = values.windows(2).map(|pair| i128::from(pair[1]) - i128::from(pair[0])).all_equal_value().ok()?;
        Some([values[0].into(), rise])
    }

    /// The row-major position of an entry.
    pub fn flat(&self, t: &mut Terms, indices: &[Term]) -> Term {
        indices.iter().zip(&self.shape).fold(ZERO, |outer, (&index, &size)| {
            let row = t.mul(outer, size);
            t.add(row, index)
        })
    }
}

impl Facts {
    /// The facts of one instance: every parameter is a constant and every table is known.
    pub fn of_instance(&self, t: &mut Terms, instance: &Instance) -> Facts {
        let params: Vec<Term> = instance.params.iter().map(|&value| t.int(value)).collect();
        let mut fixed = self.params.iter().copied().zip(params.iter().copied()).collect();
        let values = computed::all_values(t, self, &instance.params, instance.tables.clone());
        let tables = self.tables.iter().zip(values).map(|(table, values)| Table {
            shape: t.substitute_all(&table.shape, &mut fixed),
            min: t.substitute(table.min, &mut fixed),
            max: t.substitute(table.max, &mut fixed),
            occupied: t.substitute(table.occupied, &mut fixed),
            known: Some(values),
            computed: None,
            ..*table
        });
        Facts { tables: tables.collect(), params, ..Facts::default() }
    }
}

impl Symbolic<'_> {
    pub(super) fn gather_facts(&mut self, assumptions: &[Assumption]) {
        let spec = self.spec;
        let is_derived = |table: TableId| !matches!(spec.tables[table.0].computed, None | Some(Computation::Totals(_)));
        let (plain, rest): (Vec<&Assumption>, Vec<&Assumption>) =
            assumptions.iter().partition(|each| !spec.tables_of(&each.fact).any(is_derived));
        self.gather_plain_facts(&plain);
        self.describe_computed_tables(&plain);
        self.assume(&rest);
        // Sorted and distinct is strictly increasing.
        for slope in &mut self.facts.slopes {
            slope.rise +=
                i128::from((slope.rise, slope.sign) == (0, 1) && self.facts.distinct.contains(&slope.stretch));
        }
    }

    /// All that needs no computed table. Those are declared, and must be described before they are read.
    pub(super) fn gather_plain_facts(&mut self, assumptions: &[&Assumption]) {
        let spec = self.spec;
        self.facts.params = spec.params.iter().map(|param| self.terms.var(Range::new(param.min, param.max))).collect();
        for (n, table) in spec.tables.iter().enumerate() {
            self.declare_table(TableId(n), table);
        }
        self.describe_totals();
        self.assume(assumptions);
    }

    fn assume(&mut self, assumptions: &[&Assumption]) {
        for assumption in assumptions {
            match &assumption.fact {
                Fact::Holds { loops, body } if loops.is_empty() => {
                    let holds = self.truth(*body);
                    self.facts.ground.push(holds);
                }
                Fact::Holds { loops, body } => {
                    self.reads.clear();
                    let (counters, body) = (self.enter(loops), self.truth(*body));
                    let universal = Universal { counters, body, patterns: std::mem::take(&mut self.reads) };
                    self.note_slopes(&universal);
                    self.facts.universal.push(universal);
                }
                Fact::Sorted(written) => {
                    let stretch = self.stretch(written);
                    self.facts.slopes.push(Slope { stretch, rise: 0, sign: 1 });
                }
                Fact::Distinct(written) => {
                    let stretch = self.stretch(written);
                    self.facts.distinct.push(stretch);
                }
            }
        }
    }

    fn declare_table(&mut self, id: TableId, table: &spec::Table) {
        let shape = self.each(&table.shape);
        let [min, max] =
            [(table.min, Range::INT32.low), (table.max, Range::INT32.high)].map(|(end, widest)| match end {
                Some(end) => self.term(end),
                None => self.terms.int(widest),
            });
        let t = &mut self.terms;
        let (lowest, highest) = (t.int(Range::INT32.low), t.int(Range::INT32.high));
        let (min, max) = (t.max(min, lowest), t.min(max, highest));
        let occupied: Vec<Term> = shape.iter().map(|&size| t.lt(ZERO, size)).collect();
        let occupied = t.all(occupied);
        let extremes = table.values.as_ref().and_then(|values| values.iter().minmax().into_option());
        let (range, possible) = match extremes.map(|(&low, &high)| Range::new(low.into(), high.into())) {
            Some(range) => {
                let (low, high) = (t.int(range.low), t.int(range.high));
                let ends = [t.le(min, low), t.le(high, max)];
                (range, t.all(ends))
            }
            None => (Range::new(t.range(min).low, t.range(max).high), t.le(min, max)),
        };
        self.facts.ground.push(t.implies(occupied, possible));
        let known = table.values.clone();
        self.facts.tables.push(Table { id, shape, min, max, occupied, range, known, computed: None });
    }

    fn stretch(&mut self, written: &spec::Stretch) -> Stretch {
        let table = &self.facts.tables[written.table.0];
        let length = table.shape.iter().copied().reduce(|a, b| self.terms.capped_mul(a, b)).unwrap_or(ONE);
        Stretch {
            table: written.table,
            start: self.slice_bound(written.start, ZERO, length),
            stop: self.slice_bound(written.stop, length, length),
        }
    }

    /// Recognises `all(t[k] + c <= t[k + 1] for k in range(...))` and its like, which a solver cannot chain.
    fn note_slopes(&mut self, universal: &Universal) {
        let [Counter { var, start, stop, step, descending: false, .. }] = universal.counters[..] else { return };
        let t = &mut self.terms;
        let (stop, body) = without_excuses(t, var, stop, universal.body);
        for ((table, before), (other, after)) in universal.patterns.iter().cartesian_product(&universal.patterns) {
            let (&[before], &[after], true) = (&before[..], &after[..], table == other && t.constant(step) == Some(1))
            else {
                continue;
            };
            let (shift, gap, table) = (t.sub(before, var), t.sub(after, before), &self.facts.tables[table.0]);
            let (Some(shift), Some(1)) = (t.constant(shift), t.constant(gap)) else { continue };
            let (before, after) = (table.entry(t, &[before]), table.entry(t, &[after]));
            let rise = t.sub(after, before);
            let (first, end) = (t.offset(start, shift), t.offset(stop, shift + 1));
            let stretch = Stretch { table: table.id, start: t.max(first, ZERO), stop: t.min(end, table.shape[0]) };
            for (bound, sign) in conjuncts(t, body).into_iter().cartesian_product([1, -1]) {
                let (Node::AtMostZero(excess) | Node::IsZero(excess)) = *t.node(bound) else { continue };
                let directions = if matches!(t.node(bound), Node::IsZero(_)) { &[1, -1][..] } else { &[1] };
                for &direction in directions {
                    // `direction * excess <= 0` reads `sign * rise >= constant`.
                    let rest = t.combine(0, [(excess, direction), (rise, sign)]);
                    if let Linear { constant, parts } = t.linear(rest)
                        && parts.is_empty()
                        && constant.abs() < 1 << 32
                    {
                        self.facts.slopes.push(Slope { stretch, rise: constant * sign, sign });
                    }
                }
            }
        }
    }
}

/// `k >= n or body` says of `range(stop)` what `body` says of `range(min(stop, n))`. Returns that stop and body.
fn without_excuses(t: &mut Terms, var: Term, mut stop: Term, body: Term) -> (Term, Term) {
    let broken = t.not(body);
    let mut parts = conjuncts(t, broken);
    parts.retain(|&part| {
        let Node::AtMostZero(excess) = *t.node(part) else { return true };
        let last = t.sub(var, excess);
        if !t.mentioned(last, &[var]).is_empty() {
            return true;
        }
        let end = t.offset(last, 1);
        stop = t.min(stop, end);
        false
    });
    let broken = t.all(parts);
    (stop, t.not(broken))
}

pub fn conjuncts(t: &Terms, formula: Term) -> Vec<Term> {
    match t.node(formula) {
        Node::And(parts) => parts.to_vec(),
        _ if formula == TRUE => vec![],
        _ => vec![formula],
    }
}
