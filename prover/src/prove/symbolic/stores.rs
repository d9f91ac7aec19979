//! The stores to one array, as a single site that writes one element.

use super::Symbolic;
use crate::logic::{ONE, Range, Term, ZERO};
use crate::prove::{Domain, Obligation, Segment};

impl Symbolic<'_> {
    /// No two programs write the same element. A point also chooses which store it is, and which element.
    pub fn stores(&mut self, writers: &[usize]) -> Obligation {
        let sites = &self.spec.sites;
        let mut domain = self.programs();
        let which = self.terms.var(Range::new(0, writers.len() as i128 - 1));
        let depth = writers.iter().map(|&n| sites[n].loops.len()).max().unwrap_or(0);
        // The site's number, its loop values and the element, each chosen by `which`.
        let mut chosen = vec![ZERO; 1 + depth + sites[writers[0]].shape.len()];
        let (mut reached, mut atomic) = (vec![domain.inside], Vec::new());
        domain.inner.push(which);
        for (choice, &n) in (0..).zip(writers) {
            let counters = self.enter(&sites[n].loops);
            let (view, when) = (self.view(&sites[n]), sites[n].when.map(|when| self.truth(when)));
            let t = &mut self.terms;
            let lanes: Vec<Term> =
                view.shape.iter().map(|&size| t.var(Range::new(0, t.range(size).high - 1))).collect();
            let mut runs: Vec<Term> = lanes.iter().zip(&view.shape).map(|(&lane, &size)| t.lt(lane, size)).collect();
            runs.extend(counters.iter().map(|counter| counter.inside).chain(when));
            domain.inner.extend(counters.iter().map(|counter| counter.var).chain(lanes.iter().copied()));

            let element = view.trail(t, lanes).swap_remove(0);
            if !sites[n].must_stay_in_bounds(self.spec.target) {
                // The hardware drops what lies outside the array.
                runs.extend(element.iter().zip(&view.array).map(|(&at, &size)| t.below(at, size)));
            }
            let (choice, runs) = (t.int(choice), t.all(runs));
            let this_one = t.eq(which, choice);
            reached.push(t.implies(this_one, runs));
            atomic.extend(sites[n].store.as_ref().is_some_and(|store| store.atomic).then_some(this_one));
            let loops = (0..depth).map(|at| counters.get(at).map_or(ZERO, |counter| counter.var));
            let own: Vec<Term> = [t.int(n as i128)].into_iter().chain(loops).chain(element).collect();
            for (slot, value) in chosen.iter_mut().zip(own) {
                *slot = if choice == ZERO { value } else { t.ite(this_one, value, *slot) };
            }
        }
        let window = chosen[1 + depth..].iter().map(|&start| Segment { start, length: ONE }).collect();
        let loops = chosen[1..=depth].iter().map(|&value| (value, false)).collect();
        let domain = Domain { site: Some(chosen[0]), loops, inside: self.terms.all(reached), ..domain };
        Obligation::Apart { key: domain.program(), domain, window, tolerant: self.terms.any(atomic) }
    }
}
