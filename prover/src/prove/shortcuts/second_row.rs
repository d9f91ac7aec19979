//! Finds the commonest collision, that of an outer axis which the map ignores or weights too lightly.
//!
//! With the outer axes held at 0, the first steps form a smaller grid. If the other shortcuts prove that grid
//! safe, nothing fails before the first step after it. So if that step collides with one inside, which
//! inverting the map suggests and evaluation checks, it is the earliest fault.

use super::prove;
use crate::logic::{Substitution, TRUE, Term, Terms, Valuation, ZERO};
use crate::prove::{Candidate, Domain, Method, Obligation, Span, Symbolic, invert};
use crate::spec::Point;

pub fn refute(symbolic: &mut Symbolic, obligation: &Obligation) -> Option<Candidate> {
    let (domain, block) = match obligation {
        Obligation::NoReturn { domain, block } => (domain, block.clone()),
        Obligation::Apart { domain, window, .. } if domain.site.is_none() => {
            (domain, window.iter().map(|span| span.start).collect())
        }
        _ => return None,
    };
    let instance =
        symbolic.spec.only_instance().filter(|instance| instance.tables.is_empty() && domain.inside == TRUE)?;
    let sizes: Vec<i128> = domain.sizes.iter().map(|&size| symbolic.terms.constant(size)).collect::<Option<_>>()?;
    let safe_inside = |&axis: &usize| {
        let first_row = first_row(&mut symbolic.terms, obligation, domain, axis);
        sizes[axis] > 1 && prove(symbolic, &first_row).is_some()
    };
    let axis = (0..sizes.len()).find(safe_inside)?;

    let t = &mut symbolic.terms;
    let late: Vec<i128> = (0..sizes.len()).map(|at| (at == axis).into()).collect();
    let at = |t: &Terms, step: &[i128], terms: &[Term]| {
        Valuation::new(domain.step.iter().copied().zip(step.iter().copied())).values(t, terms)
    };
    let target = at(t, &late, &block);
    let inside = t.substitute_all(&block, &mut zeroed(domain, axis));
    let equations = inside.into_iter().zip(&target).map(|(term, &value)| (term, t.int(value))).collect();
    let guess = invert::guesses(t, equations, &domain.step).into_iter().next()?;
    let early = domain
        .step
        .iter()
        .map(|axis| guess.iter().find(|pair| pair.0 == *axis).map_or(Some(0), |pair| t.constant(pair.1)));
    let early: Vec<i128> = early.collect::<Option<_>>()?;
    let visits = |step: &[i128]| at(t, step, &block) == target;
    // The report names the first visit and, for a revisit, the step that leaves.
    (visits(&early) && !before(&early, &sizes).is_some_and(|step| visits(&step))).then_some(())?;
    let steps = match obligation {
        Obligation::Apart { window, key, .. } => {
            (window.iter().all(|span| t.constant(span.length) == Some(1)) && at(t, &early, key) != at(t, &late, key))
                .then_some(())?;
            vec![early, late]
        }
        _ => {
            let next_on = |on: usize| {
                Some([&early[..on], &[early[on] + 1], &vec![0; sizes.len() - on - 1]].concat())
                    .filter(|step| step[on] < sizes[on])
            };
            let leaves = |step: &Vec<i128>| !visits(step) && before(step, &sizes).is_some_and(|step| visits(&step));
            let away = (axis + 1..sizes.len()).rev().filter_map(next_on).find(leaves)?;
            vec![early, away, late]
        }
    };
    let points = steps.into_iter().map(|step| Point { step, ..Point::default() }).collect();
    Some(Candidate { instance, points, block: None, earliest: true, method: Method::SecondRow })
}

fn zeroed(domain: &Domain, through: usize) -> Substitution {
    domain.step[..=through].iter().map(|&axis| (axis, ZERO)).collect()
}

/// The obligation on the steps whose axes up to `through` are all 0.
fn first_row(t: &mut Terms, obligation: &Obligation, domain: &Domain, through: usize) -> Obligation {
    let zeros = &mut zeroed(domain, through);
    let domain = Domain { step: t.substitute_all(&domain.step, zeros), ..domain.clone() };
    match obligation {
        Obligation::NoReturn { block, .. } => Obligation::NoReturn { domain, block: t.substitute_all(block, zeros) },
        Obligation::Apart { window, key, tolerant, .. } => Obligation::Apart {
            domain,
            window: Span::rename(window, t, zeros),
            key: t.substitute_all(key, zeros),
            tolerant: *tolerant,
        },
        _ => unreachable!("only collisions have a second row"),
    }
}

fn before(step: &[i128], sizes: &[i128]) -> Option<Vec<i128>> {
    let moved = step.iter().rposition(|&index| index > 0)?;
    Some(
        step[..moved]
            .iter()
            .copied()
            .chain([step[moved] - 1])
            .chain(sizes[moved + 1..].iter().map(|size| size - 1))
            .collect(),
    )
}
