//! Says what a term was in another iteration of a loop that has been read, or at another step of the grid.

use crate::flow::record::Record;
use crate::flow::terms::{LoopId, ONE, TRUE, Term, Terms, Var, ZERO};
use crate::spec::Program;
use crate::spec::graph::Binary;

/// The iterations of one run of a loop. They are numbered from `start`, and run in that order.
#[derive(Clone)]
pub struct Laps {
    of: LoopId,
    /// The counter, or the axes that move. Each is a digit of the number, and has its base.
    digits: Vec<(Var, Term)>,
    /// The variables that `at` makes up for.
    own: Vec<Var>,
    pub now: Term,
    pub start: Term,
    pub stop: Term,
    /// Whether it runs at all.
    pub entered: Term,
}

impl Laps {
    /// `None` if it is not known which iterations run, or in what order.
    pub fn of(record: &mut Record, program: &Program, of: LoopId) -> Option<Self> {
        let Some(counter) = record.loops[of.0].counter else { return Self::of_the_grid(record, program, of) };
        let ([start, stop], guard) = (record.range(counter)?, record.loops[of.0].guard);
        [start, stop, guard].into_iter().all(|term| record.is_fixed(term, of, &[])).then_some(())?;
        let (now, has_room) = (record.terms.var(counter), record.terms.lt(start, stop));
        let entered = record.terms.all([guard, has_room]);
        Some(Laps { of, digits: vec![(counter, stop)], own: vec![counter], now, start, stop, entered })
    }

    fn of_the_grid(record: &mut Record, program: &Program, of: LoopId) -> Option<Self> {
        let moving = record.axes.iter().zip(&program.launch.grid).filter(|((_, size), _)| *size != ONE);
        let digits: Vec<_> = moving.map(|(&digit, axis)| (!axis.parallel).then_some(digit)).collect::<Option<_>>()?;
        let terms = &mut record.terms;
        if digits.len() > 1 {
            digits.iter().try_fold(1i32, |steps, &(_, size)| steps.checked_mul(terms.value(size)?))?;
        }
        let (index, sizes): (Vec<Term>, Vec<Term>) = digits.iter().map(|&(axis, size)| (terms.var(axis), size)).unzip();
        let (now, stop) =
            (terms.flatten(&index, &sizes), sizes.iter().fold(ONE, |steps, &size| terms.mul(steps, size)));
        let own = record.axes.iter().map(|axis| axis.0).collect();
        Some(Laps { of, digits, own, now, start: ZERO, stop, entered: TRUE })
    }

    /// Whether the iteration's number and the variables in `given` decide `term`. Only then can `at` be used.
    pub fn decide(&self, record: &mut Record, term: Term, given: &[Var]) -> bool {
        record.is_fixed(term, self.of, &[&self.own, given].concat())
    }

    /// What to put for the counter or the axes, to have the iteration `number`.
    pub fn at(&self, terms: &mut Terms, mut number: Term) -> Vec<(Var, Term)> {
        let mut pairs = Vec::new();
        for &(digit, base) in self.digits[1..].iter().rev() {
            pairs.push((digit, terms.binary(Binary::FloorMod, number, base)));
            number = terms.binary(Binary::FloorDiv, number, base);
        }
        pairs.push((self.digits[0].0, number));
        pairs
    }
}
