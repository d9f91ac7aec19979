//! Works out the `loops` and `when` of a site, from its scope and the variables that it uses.

use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use crate::deep;
use crate::flow::record::{Frame, Record};
use crate::flow::terms::{Interval, Kind, TRUE, Term, Unknown, Var, ZERO};

const MOST_LOOPS: usize = 64;

/// Why a spec cannot describe something.
pub type Inexpressible = String;

/// Each condition may rely on those before it, as the parts of a lazy `and` do.
#[derive(Default)]
pub struct Placement {
    /// The bounds are half-open, and absent for any int32.
    pub loops: Vec<(Var, Option<[Term; 2]>)>,
    pub conditions: IndexSet<Term>,
    declared: FxHashSet<Var>,
    counters: FxHashSet<Var>,
}

impl Placement {
    /// The grid's and the cluster's axes are given, and so are the variables in `given`.
    pub fn of(record: &mut Record, scope: &[Frame], terms: &[Term], given: &[Var]) -> Result<Self, Inexpressible> {
        let mut own = Placement::default();
        own.declared.extend(record.axes.iter().map(|axis| axis.0).chain(given.iter().copied()));
        for (frame, guard) in scope.iter().zip(record.guards(scope)) {
            if let Frame::Loop(id) = frame
                && let Some(counter) = record.loops[id.0].counter
            {
                own.counters.insert(counter);
                // A loop that surely runs matters only to terms that use its counter.
                let range = record.range(counter).map(|range| range.map(|end| record.terms.resolve(end)));
                if !matches!(range.map(|range| range.map(|end| record.terms.value(end))), Some([Some(a), Some(b)]) if a < b)
                {
                    own.declare(record, counter)?;
                }
            }
            own.require(record, guard)?;
        }
        own.declare_all(record, terms).map(|()| own)
    }

    pub fn bounds(&self) -> impl Iterator<Item = Term> {
        self.loops.iter().flat_map(|(_, bounds)| bounds.iter().flatten().copied())
    }

    fn require(&mut self, record: &mut Record, condition: Term) -> Result<(), Inexpressible> {
        let condition = record.terms.resolve(condition);
        self.declare_all(record, &[condition])?;
        self.conditions.extend((condition != TRUE).then_some(condition));
        Ok(())
    }

    fn declare_all(&mut self, record: &mut Record, terms: &[Term]) -> Result<(), Inexpressible> {
        let terms = record.terms.resolve_all(terms.iter().copied());
        record.terms.variables(terms).into_iter().try_for_each(|var| deep(|| self.declare(record, var)))
    }

    fn declare(&mut self, record: &mut Record, var: Var) -> Result<(), Inexpressible> {
        if !self.declared.insert(var) {
            return Ok(());
        }
        match record.terms[var].kind.clone() {
            Kind::Unknown(unknown) => self.declare_unknown(record, var, unknown),
            Kind::Ranged { start, stop, of } if of.is_none() || self.counters.contains(&var) => {
                let bounds = [start, stop].map(|end| record.terms.resolve(end));
                self.declare_all(record, &bounds)?;
                // A spec evaluates bounds before `when`, and the kernel evaluates them only under its guards.
                let terms = &mut record.terms;
                let is_risky = bounds.iter().any(|&end| terms.traits(end).may_fault);
                let reached = if is_risky { terms.all(self.conditions.iter().copied()) } else { TRUE };
                self.push(var, Some(bounds.map(|end| terms.choose(reached, end, ZERO))))
            }
            _ => Err("it uses the counter of a loop that it is not in".into()),
        }
    }

    fn push(&mut self, var: Var, bounds: Option<[Term; 2]>) -> Result<(), Inexpressible> {
        self.loops.push((var, bounds));
        if self.loops.len() > MOST_LOOPS {
            return Err(format!("it depends on more than {MOST_LOOPS} loops and values that are not followed"));
        }
        Ok(())
    }

    fn declare_unknown(&mut self, record: &mut Record, var: Var, unknown: Unknown) -> Result<(), Inexpressible> {
        let (range, others) =
            unknown.known.as_ref().map_or((Interval::ANY, vec![]), |known| record.bounds(known.state));
        let low = unknown.low.unwrap_or(i32::MIN).max(range.low as i32);
        let (high, terms) = (unknown.high.unwrap_or(i32::MAX).min(range.high as i32), &mut record.terms);
        // Facts contradict each other only if the value never exists. An empty range would then hide the whole site.
        let (own, least, stop) = (terms.var(var), terms.int(low), high.max(low).checked_add(1));
        self.push(var, stop.map(|stop| [least, terms.int(stop)]))?;
        if stop.is_none() && low > i32::MIN {
            let is_above = terms.le(least, own);
            self.require(record, is_above)?;
        }
        let Some(known) = unknown.known.filter(|_| !others.is_empty()) else { return Ok(()) };
        let mut exists = record.terms.resolve_all(known.exists);
        exists.retain(|guard| !self.conditions.contains(guard));
        let (exists, holds) = (record.terms.all(exists), record.stated_of(&others, own, known.iterations));
        let fact = record.terms.choose(exists, holds, TRUE);
        self.require(record, fact)
    }
}
