//! Finds the earliest collision as the first step after a stretch that is provably safe.
//!
//! If the other shortcuts prove that nothing fails before some step, and that step collides with an earlier
//! one, it is the earliest fault. Inverting the map suggests the earlier step, and evaluation checks it.
//! There are two kinds of safe stretch:
//!
//! - The first rows. With the outer axes at 0 and one axis cut short, the first steps form a smaller grid,
//!   which can be proved like any other. Bisection finds the longest.
//! - The steps before a choice first goes the other way. Until then the map is the one with that choice
//!   fixed, so it is enough to prove that one.

use super::prove;
use crate::logic::{FALSE, Node, Range, Substitution, TRUE, Term, Terms, Valuation, ZERO};
use crate::prove::{Candidate, Domain, Method, Obligation, Segment, Symbolic, invert};
use crate::spec::Point;

const MOST_CHOICES: usize = 4;

type Step = Vec<i128>;

pub fn refute(symbolic: &mut Symbolic, obligation: &Obligation) -> Option<Candidate> {
    let (domain, block) = match obligation {
        Obligation::NoReturn { domain, block } => (domain, block.clone()),
        Obligation::Apart { domain, window, .. } if domain.site.is_none() => {
            (domain, window.iter().map(|segment| segment.start).collect())
        }
        _ => return None,
    };
    let t = &symbolic.terms;
    let reads = t.cone(block.iter().copied()).into_iter().any(|term| matches!(t.node(term), Node::Read(..)));
    let instance = symbolic.spec.only_instance().filter(|_| !reads && domain.inside == TRUE)?;
    let sizes = domain.sizes.iter().map(|&size| t.constant(size)).collect::<Option<_>>()?;
    let search = Search { obligation, domain, block, sizes };
    let steps = search.after_first_rows(symbolic).or_else(|| search.after_a_choice(symbolic))?;
    let points = steps.into_iter().map(|step| Point { step, ..Point::default() }).collect();
    Some(Candidate { instance, points, block: None, earliest: true, method: Method::Frontier })
}

struct Search<'a> {
    obligation: &'a Obligation,
    domain: &'a Domain,
    block: Vec<Term>,
    sizes: Vec<i128>,
}

impl Search<'_> {
    fn after_first_rows(&self, symbolic: &mut Symbolic) -> Option<Vec<Step>> {
        let first_rows = |t: &mut Terms, axis, rows| self.boxed(t, &vec![0; axis], rows);
        let safe = |symbolic: &mut Symbolic, axis, rows| {
            let mut narrowed = first_rows(&mut symbolic.terms, axis, rows);
            self.is_safe(symbolic, &mut narrowed)
        };
        let axis = (0..self.sizes.len()).find(|&axis| self.sizes[axis] > 1 && safe(symbolic, axis, 1))?;
        let collision = |t: &mut Terms, rows| {
            let late: Step = (0..self.sizes.len()).map(|at| if at == axis { rows } else { 0 }).collect();
            let mut narrowed = first_rows(t, axis, rows);
            self.collision(t, &mut narrowed, late)
        };
        // An ignored axis, the commonest fault, shows in the second row.
        collision(&mut symbolic.terms, 1).or_else(|| {
            let rows = greatest(1, self.sizes[axis] - 1, |rows| safe(symbolic, axis, rows));
            collision(&mut symbolic.terms, rows)
        })
    }

    fn after_a_choice(&self, symbolic: &mut Symbolic) -> Option<Vec<Step>> {
        let t = &symbolic.terms;
        let tests = t.cone(self.block.iter().copied()).into_iter().rev().filter_map(|term| match *t.node(term) {
            Node::Ite(test, ..) => Some(test),
            _ => None,
        });
        tests.take(MOST_CHOICES).collect::<Vec<_>>().into_iter().find_map(|test| {
            let t = &mut symbolic.terms;
            let usual = if self.at(t, &vec![0; self.sizes.len()], &[test]) == [0] { FALSE } else { TRUE };
            let mut fixed: Substitution = [(test, usual)].into_iter().collect();
            self.is_safe(symbolic, &mut fixed).then_some(())?;
            let (t, mut late) = (&mut symbolic.terms, Step::new());
            for size in &self.sizes {
                late.push(greatest(0, size - 1, |rows| {
                    let mut narrowed = self.boxed(t, &late, rows);
                    t.substitute(test, &mut narrowed) == usual
                }));
            }
            self.collision(t, &mut fixed, late)
        })
    }

    /// The steps that start with `outer`, and whose next axis is below `rows`.
    fn boxed(&self, t: &mut Terms, outer: &[i128], rows: i128) -> Substitution {
        let ranges = outer.iter().map(|&index| Range::point(index)).chain([Range::new(0, rows - 1)]);
        self.domain.step.iter().zip(ranges).map(|(&axis, range)| (axis, t.var(range))).collect()
    }

    fn is_safe(&self, symbolic: &mut Symbolic, with: &mut Substitution) -> bool {
        let t = &mut symbolic.terms;
        let domain = Domain { step: t.substitute_all(&self.domain.step, with), ..self.domain.clone() };
        let smaller = match self.obligation {
            Obligation::Apart { window, key, tolerant, .. } => Obligation::Apart {
                domain,
                window: Segment::rename(window, t, with),
                key: t.substitute_all(key, with),
                tolerant: *tolerant,
            },
            _ => Obligation::NoReturn { domain, block: t.substitute_all(&self.block, with) },
        };
        prove(symbolic, &smaller).is_some()
    }

    fn at(&self, t: &Terms, step: &[i128], terms: &[Term]) -> Vec<i128> {
        Valuation::new(self.domain.step.iter().copied().zip(step.iter().copied())).values(t, terms)
    }

    /// The steps of a fault that ends at `late`. `earlier` turns the map into the one for the steps before.
    fn collision(&self, t: &mut Terms, earlier: &mut Substitution, late: Step) -> Option<Vec<Step>> {
        let (target, origin) = (self.at(t, &late, &self.block), vec![0; late.len()]);
        if let Some(steps) = self.story(t, &target, origin, &late) {
            return Some(steps);
        }
        let (axes, block) = (t.substitute_all(&self.domain.step, earlier), t.substitute_all(&self.block, earlier));
        let equations = block.into_iter().zip(&target).map(|(term, &value)| (term, t.int(value))).collect();
        invert::guesses(t, equations, &axes).into_iter().find_map(|guess| {
            let index = |axis: &Term| t.constant(guess.iter().find(|pair| pair.0 == *axis).map_or(ZERO, |pair| pair.1));
            self.story(t, &target, axes.iter().map(index).collect::<Option<_>>()?, &late)
        })
    }

    /// The report names the first visit and, for a revisit, the step that leaves.
    fn story(&self, t: &Terms, target: &[i128], early: Step, late: &Step) -> Option<Vec<Step>> {
        let visits = |step: &[i128]| self.at(t, step, &self.block) == target;
        let follows_a_visit = |step: &[i128]| self.before(step).is_some_and(|step| visits(&step));
        (early < *late && visits(&early) && !follows_a_visit(&early)).then_some(())?;
        if let Obligation::Apart { window, key, .. } = self.obligation {
            let single = window.iter().all(|segment| t.constant(segment.length) == Some(1));
            return (single && self.at(t, &early, key) != self.at(t, late, key)).then(|| vec![early, late.clone()]);
        }
        let next_on = |on: usize| {
            Some([&early[..on], &[early[on] + 1], &vec![0; early.len() - on - 1]].concat())
                .filter(|step| step[on] < self.sizes[on])
        };
        let leaves = |step: &Step| step < late && !visits(step) && follows_a_visit(step);
        let away = (0..early.len()).rev().filter_map(next_on).find(leaves)?;
        Some(vec![early, away, late.clone()])
    }

    fn before(&self, step: &[i128]) -> Option<Step> {
        let moved = step.iter().rposition(|&index| index > 0)?;
        let inner = self.sizes[moved + 1..].iter().map(|size| size - 1);
        Some(step[..moved].iter().copied().chain([step[moved] - 1]).chain(inner).collect())
    }
}

/// A number from `low` to `high` that is `low` or passes `test`: the greatest, if the test is monotone.
fn greatest(mut low: i128, mut high: i128, mut test: impl FnMut(i128) -> bool) -> i128 {
    // The very last is tried first, since a fault is often there.
    let mut probe = high;
    while low < high {
        (low, high) = if test(probe) { (probe, high) } else { (low, probe - 1) };
        probe = (low + high + 1) / 2;
    }
    low
}
