//! What can be said of a state: which variables its facts may use, and what they mean where it is set and used.
//!
//! A fact is written in [`Record::value`] and [`Record::iterations`]. A relation also has the unknowns of *siblings*:
//! the other carries of the same loop, at the same moment.

use itertools::Itertools;

use super::record::{Claim, Record, Stage};
use super::terms::{Interval, LoopId, Node, ONE, Term, Var};
use crate::spec::graph::Binary;

impl Record<'_> {
    pub fn are_siblings(&self, a: usize, b: usize) -> bool {
        let (a, b) = (&self.states[a], &self.states[b]);
        (a.of, a.stage) == (b.of, b.stage) && a.unknown.is_some() && b.unknown.is_some()
    }

    /// The state of the same carry at another moment, unless that has a closed form.
    pub fn at_stage(&self, state: usize, stage: Stage) -> Option<usize> {
        let stand_in = Some(self.states[state].stand_in?);
        // A carry's states are made together.
        let near = state.saturating_sub(2)..self.states.len().min(state + 3);
        let found =
            near.into_iter().find(|&it| (self.states[it].stand_in, self.states[it].stage) == (stand_in, stage))?;
        self.terms.definition(self.states[found].unknown?).is_none().then_some(found)
    }

    /// A carry's unknown, and how many iterations have run by the time that it is used.
    pub fn unknown_of(&self, state: usize) -> Option<(Var, Term)> {
        let var = self.states[state].unknown?;
        Some((var, self.terms.unknown(var)?.known.as_ref()?.iterations))
    }

    /// The siblings that a fact mentions, each with its unknown.
    pub fn siblings_in(&self, fact: Term, state: usize) -> Vec<(Var, usize)> {
        let states = self.terms.variables([fact]).into_iter().filter_map(|var| Some((var, self.state_of(var)?)));
        states.filter(|&(_, other)| self.are_siblings(other, state)).collect()
    }

    /// A fact is proved in one iteration and used in another, so all else in it must be the same in both.
    pub fn can_be_a_fact(&mut self, fact: Term, state: usize) -> bool {
        let fact = self.terms.resolve(fact);
        let own = self.siblings_in(fact, state).into_iter().map(|pair| pair.0).chain([self.value, self.iterations]);
        self.is_fixed(fact, self.states[state].of, &own.collect_vec()) && !self.terms.traits(fact).may_be_undefined
    }

    /// That `facts` hold of `value`, after so many iterations.
    pub fn stated_of(&mut self, facts: &[Term], value: Term, iterations: Term) -> Term {
        let (all, value) = (self.terms.all(facts.iter().copied()), self.terms.number(value));
        self.terms.substitute(all, &[(self.value, value), (self.iterations, iterations)])
    }

    /// That `facts` hold wherever the state is set.
    pub fn claim(&mut self, state: usize, facts: &[Term]) -> Claim {
        let (all, own) = (self.terms.all(facts.iter().copied()), &self.states[state]);
        let (scope, mut pairs) = (own.scope.clone(), vec![(self.iterations, self.terms.resolve(own.iterations))]);
        for (var, state) in self.siblings_in(all, state).into_iter().chain([(self.value, state)]) {
            let value = self.terms.resolve(self.states[state].value);
            pairs.push((var, self.terms.number(value)));
        }
        Claim { scope, condition: self.terms.substitute(all, &pairs) }
    }

    /// What its facts that are constant bounds say, and its other facts.
    pub fn bounds(&self, state: usize) -> (Interval, Vec<Term>) {
        let (mut all, mut others, terms) = (Interval::ANY, Vec::new(), &self.terms);
        let is_value = |term: Term| terms[term] == Node::Var(self.value);
        for &fact in &self.states[state].facts {
            let Node::Binary(op @ (Binary::Lt | Binary::Le), lesser, greater) = terms[fact] else {
                others.push(fact);
                continue;
            };
            match (terms.value(lesser), terms.value(greater), i32::from(op == Binary::Lt)) {
                (Some(least), _, gap) if is_value(greater) => all.low = all.low.max(least.saturating_add(gap).into()),
                (_, Some(most), gap) if is_value(lesser) => all.high = all.high.min(most.saturating_sub(gap).into()),
                _ => others.push(fact),
            }
        }
        // Facts contradict each other only if the value never exists. An empty range would then hide whole sites.
        (Interval::new(all.low, all.high), others)
    }

    /// The states that its value and its scope mention.
    pub fn states_behind(&mut self, state: usize) -> Vec<usize> {
        let own = &self.states[state];
        let roots = [self.scope_terms(&own.scope), vec![own.value]].concat();
        let roots = self.terms.resolve_all(roots);
        self.terms.variables(roots).into_iter().filter_map(|var| self.state_of(var)).collect()
    }

    /// What a loop's counter is, or the grid's axes are, once so many iterations have run.
    pub fn indices_after(&mut self, of: LoopId, done: Term) -> Vec<(Var, Term)> {
        let own = &self.loops[of.0];
        if let Some((counter, [start, _])) = own.counter.and_then(|counter| Some((counter, self.range(counter)?))) {
            let start = self.terms.resolve(start);
            return vec![(counter, self.terms.add(start, done))];
        }
        let (axes, sizes): (Vec<Var>, Vec<Term>) = own.axes.iter().copied().unzip();
        let all = sizes.iter().fold(ONE, |all, &size| self.terms.mul(all, size));
        axes.into_iter().zip(self.terms.reshape(&[done], &[all], &sizes)).collect()
    }
}
