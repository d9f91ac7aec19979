//! Coverage: for every position there is a step that writes it.
//!
//! The inner "there is" is removed by guessing. Each guess is a step, as a function of the position, and
//! the solver looks for the first position that no guess writes. If there is none, coverage is proved.
//! If no step at all writes that position, it is the first hole. Otherwise the step that does write it
//! becomes another guess.
//!
//! Dimensions that share no grid axis are independent, and are handled as separate parts. A part can also
//! be settled by counting: distinct blocks, all in bounds, and as many steps as blocks.

use itertools::Itertools;

use super::search::OUT_OF_BUDGET;
use super::{Shortcut, Strategy, refine};
use crate::logic::{ONE, Range, Substitution, TRUE, Term, Terms, Valuation};
use crate::prove::facts::Facts;
use crate::prove::obligation::Query;
use crate::prove::parts::{self, Part};
use crate::prove::{Answer, Candidate, Obligation, Segment, Symbolic, computed, invert};

const MOST_ROUNDS: usize = 80;
/// A part with at most this many steps has all of them as guesses.
const FEW_STEPS: i128 = 64;

struct Goal {
    part: Part,
    position: Vec<Term>,
    /// Holds where the part's step writes `position`.
    writes: Term,
    /// Each is `writes` at one guess.
    guesses: Vec<Term>,
    counted: bool,
}

pub fn decide(symbolic: &mut Symbolic, obligation: &Obligation, mut strategy: Strategy, shortcut: Shortcut) -> Answer {
    let Obligation::Covers { domain, window, units } = obligation else { unreachable!("other shapes have a formula") };
    let t = &mut symbolic.terms;
    let position: Vec<Term> = units.iter().map(|&size| t.var(Range::new(0, t.range(size).high - 1))).collect();
    let in_array: Vec<Term> = position.iter().zip(units).map(|(&at, &size)| t.lt(at, size)).collect();
    let in_array = t.all(in_array);
    let runs = parts::any_step_runs(t, domain);
    let mut goals: Vec<Goal> =
        parts::split(t, domain, window, units).into_iter().map(|part| Goal::new(t, part, &position)).collect();
    goals.iter_mut().for_each(|goal| goal.guess_from_tables(t, &symbolic.facts));

    for _ in 0..MOST_ROUNDS {
        let t = &mut symbolic.terms;
        let written: Vec<Term> = goals.iter().map(|goal| t.any(goal.guesses.iter().copied())).chain([runs]).collect();
        let written = t.all(written);
        let missed = [in_array, t.not(written)];
        let query = Query { formula: t.all(missed), points: vec![], order: position.clone(), tidy: vec![] };
        let (mut candidate, hole) = match refine::find(t, &symbolic.facts, &query, &mut strategy) {
            (Answer::Candidate(candidate), hole) => (candidate, hole),
            (Answer::Unknown(_), _) if goals.iter_mut().any(|goal| goal.count(symbolic, &mut strategy, shortcut)) => {
                continue;
            }
            (answer, _) => return answer,
        };
        let fixed: Vec<(Term, i128)> = position.iter().copied().zip(hole.iter().copied()).collect();
        for goal in &mut goals {
            match goal.step_that_writes(symbolic, &candidate, &fixed, runs, &mut strategy) {
                Answer::Candidate(found) => goal.learn(&mut symbolic.terms, &found.points[0].step, &fixed),
                Answer::Proved(_) => {
                    candidate.block = Some(hole);
                    return Answer::Candidate(candidate);
                }
                unknown => return unknown,
            }
        }
        goals.iter_mut().for_each(|goal| _ = goal.count(symbolic, &mut strategy, shortcut));
    }
    Answer::Unknown(format!("{OUT_OF_BUDGET} before it could invert the index map"))
}

impl Goal {
    fn new(t: &mut Terms, part: Part, all_positions: &[Term]) -> Self {
        let position: Vec<Term> = part.dims.iter().map(|&dim| all_positions[dim]).collect();
        let spot: Vec<Segment> = position.iter().map(|&start| Segment { start, length: ONE }).collect();
        let writes = [part.domain.inside, Segment::overlap(t, &part.window, &spot)];
        let mut goal = Goal { writes: t.all(writes), part, position, guesses: vec![], counted: false };
        let axes = goal.part.domain.step.clone();
        let ranges: Vec<Range> = axes.iter().map(|&axis| t.range(axis)).collect();
        if ranges.iter().fold(1i128, |count, range| count.saturating_mul(range.count())) <= FEW_STEPS {
            for step in ranges.iter().map(|range| range.low..=range.high).multi_cartesian_product() {
                let step: Vec<Term> = step.into_iter().map(|index| t.int(index)).collect();
                goal.guess(t, &step);
            }
            goal.counted = true;
            return goal;
        }
        let equations = goal.part.window.iter().zip(&goal.position).map(|(segment, &at)| (segment.start, at)).collect();
        for solved in invert::guesses(t, equations, &axes) {
            // An axis that the inversion leaves open is tried at both of its ends.
            for last in [false, true] {
                let open = goal
                    .part
                    .domain
                    .sizes
                    .iter()
                    .map(|&size| if last { t.offset(size, -1) } else { t.int(0) })
                    .collect_vec();
                let step = axes
                    .iter()
                    .zip(open)
                    .map(|(axis, open)| solved.iter().find(|pair| pair.0 == *axis).map_or(open, |pair| pair.1));
                goal.guess(t, &step.collect_vec());
            }
        }
        goal
    }

    fn guess_from_tables(&mut self, t: &mut Terms, facts: &Facts) {
        for (segment, at) in self.part.window.clone().into_iter().zip(self.position.clone()) {
            let places = computed::guesses_of_place(t, facts, segment.start, at);
            if self.part.domain.step.len() == 1 && !places.is_empty() {
                // Every step as a guess would need the tables unfolded at each.
                self.guesses.retain(|_| !self.counted);
                self.counted = false;
                places.into_iter().for_each(|place| self.guess(t, &[place]));
            }
        }
    }

    fn guess(&mut self, t: &mut Terms, step: &[Term]) {
        let mut at_step: Substitution =
            self.part.domain.step.iter().zip(step).map(|(&axis, &value)| (axis, t.clamp_like(value, axis))).collect();
        let writes = t.substitute(self.writes, &mut at_step);
        if !self.guesses.contains(&writes) {
            self.guesses.push(writes);
        }
    }

    /// Adds a step that was missed, and the guesses that it moves along with the position.
    fn learn(&mut self, t: &mut Terms, step: &[i128], fixed: &[(Term, i128)]) {
        let mut missed = Valuation::new(fixed.iter().copied());
        let step: Vec<Term> = step.iter().map(|&index| t.int(index)).collect();
        self.guess(t, &step);
        if let ([axis], [at]) = (&step[..], &self.position.clone()[..]) {
            for sign in [1, -1] {
                let moved = t.combine(-sign * missed.value(t, *at), [(*axis, 1), (*at, sign)]);
                self.guess(t, &[moved]);
            }
        }
    }

    fn step_that_writes(
        &self,
        symbolic: &mut Symbolic,
        on: &Candidate,
        fixed: &[(Term, i128)],
        runs: Term,
        strategy: &mut Strategy,
    ) -> Answer {
        let t = &mut symbolic.terms;
        let facts = symbolic.facts.of_instance(t, &on.instance);
        let mut constants: Substitution =
            symbolic.facts.params.iter().copied().zip(facts.params.iter().copied()).collect();
        constants.extend(fixed.iter().map(|&(var, value)| (var, t.int(value))));
        let formula = t.all([self.writes, runs]);
        let query = Query {
            formula: t.substitute(formula, &mut constants),
            points: vec![self.part.domain.clone()],
            order: vec![],
            tidy: vec![],
        };
        untidily(strategy, |strategy| refine::find(t, &facts, &query, strategy).0)
    }

    /// Tries the counting argument, once. Returns whether it has just settled this part.
    fn count(&mut self, symbolic: &mut Symbolic, strategy: &mut Strategy, shortcut: Shortcut) -> bool {
        if std::mem::replace(&mut self.counted, true) {
            return false;
        }
        let Some(premises) = self.part.counting(&mut symbolic.terms) else { return false };
        let settled = premises.iter().all(|premise| {
            shortcut(symbolic, premise) || {
                let query = premise.violation(&mut symbolic.terms).map(|query| Query { order: vec![], ..query });
                let find = |strategy: &mut Strategy| {
                    query.map(|query| refine::find(&mut symbolic.terms, &symbolic.facts, &query, strategy).0)
                };
                matches!(untidily(strategy, find), Some(Answer::Proved(_)))
            }
        });
        if settled {
            self.guesses = vec![TRUE];
        }
        settled
    }
}

fn untidily<T>(strategy: &mut Strategy, work: impl FnOnce(&mut Strategy) -> T) -> T {
    let tidy = std::mem::replace(&mut strategy.tidy, false);
    let result = work(strategy);
    strategy.tidy = tidy;
    result
}
