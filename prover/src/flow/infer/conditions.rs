//! Guesses that what a site needs of some state holds wherever that state is set.
//!
//! This finds relations of any shape, such as `start + size <= n` between two cells, or "-1, or else a row of the table".
//! A need is first written in families, by reading through each store, branch and loop that merely hands a value on. It
//! is then written in the states of each loop that carries those families, alone and under the site's guards.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::samples::{Rigour, Sample, Sampler};
use super::{Guesses, Need, conjuncts, families};
use crate::deep;
use crate::flow::record::{Record, Stage};
use crate::flow::terms::{LoopId, Node, TRUE, Term, Var, ZERO};
use crate::spec::Spec;

/// A load at an index that varies may read any of several cells, and each sample picks one.
const SAMPLES: usize = 10;
const MOST_COUNTERS: usize = 3;

/// With `all_guards`, a guess may also be conditional on guards that change from one iteration to the next.
pub fn conditions(
    record: &mut Record,
    launch: &Spec,
    sampler: &mut Sampler,
    needs: &[Need],
    all_guards: bool,
) -> Guesses {
    let mut guesses = Guesses::default();
    for need in needs.iter().filter(|need| !need.conditions.is_empty()) {
        let guards = record.terms.resolve_all(record.guards(&need.scope));
        let guards = conjuncts(&record.terms, guards);
        let states = super::states_of(record, [&need.conditions[..], &guards].concat());
        let families = families::families(record, &states);
        let mut tried = FxHashSet::default();
        for sample in sampler.samples(record, (&need.scope, &need.conditions), Rigour::IgnoringGuards, SAMPLES) {
            let mut reading = Reading { record, families: &families, sample, done: FxHashMap::default() };
            let guards = guards.iter().map(|&guard| reading.in_families(guard)).collect_vec();
            for &condition in &need.conditions {
                let condition = reading.in_families(condition);
                if tried.insert(condition) {
                    reading.guess(launch, condition, &guards, all_guards, &mut guesses);
                }
            }
        }
    }
    guesses
}

struct Reading<'a, 'p, 's> {
    record: &'a mut Record<'p>,
    families: &'a IndexMap<usize, Var>,
    sample: Sample<'s>,
    done: FxHashMap<Term, (Term, bool)>,
}

impl Reading<'_, '_, '_> {
    fn in_families(&mut self, term: Term) -> Term {
        let term = self.record.terms.resolve(term);
        self.read(term).0
    }

    /// The term, and whether it has a family.
    fn read(&mut self, term: Term) -> (Term, bool) {
        if let Some(&known) = self.done.get(&term) {
            return known;
        }
        let found = deep(|| match self.record.terms[term].clone() {
            _ if !self.record.terms.traits(term).has_variables => (term, false),
            Node::Var(var) => match self.record.state_of(var).and_then(|state| self.families.get(&state)) {
                Some(&family) => (self.record.terms.var(family), true),
                None => (term, false),
            },
            Node::Select { test, then, otherwise, lazy: true }
                if !self.record.terms.is_boolean(term) && (self.read(then).1 || self.read(otherwise).1) =>
            {
                let holds = self.sample.holds(&self.record.terms, test) == Some(true);
                let takes_first = !self.read(otherwise).1 || (self.read(then).1 && holds);
                self.read(if takes_first { then } else { otherwise })
            }
            node => {
                let (operands, have): (Vec<_>, Vec<_>) = node.operands().into_iter().map(|it| self.read(it)).unzip();
                (self.record.terms.rebuild(term, &operands), have.contains(&true))
            }
        });
        self.done.insert(term, found);
        found
    }

    fn families_in(&self, terms: impl IntoIterator<Item = Term>) -> Vec<Var> {
        self.record.terms.variables(terms).into_iter().filter(|var| self.families.values().contains(var)).collect()
    }

    fn guess(&mut self, launch: &Spec, condition: Term, guards: &[Term], all_guards: bool, guesses: &mut Guesses) {
        let own = self.families_in([condition]);
        let own = if own.is_empty() { self.families_in(guards.iter().copied()) } else { own };
        let (all, states) = (self.families.values().copied().collect_vec(), &self.record.states);
        let hosts =
            own.iter().flat_map(|own| self.families.iter().filter(move |each| each.1 == own)).map(|each| *each.0);
        let hosts = hosts.unique_by(|&state| (states[state].of, states[state].stage)).collect_vec();
        let loops = hosts.iter().map(|&host| states[host].of).sorted().dedup().collect_vec();
        let Some(&outermost) = loops.first() else { return };

        let mut lasting = guards.to_vec();
        lasting.retain(|&guard| !self.families_in([guard]).is_empty() && self.record.is_fixed(guard, outermost, &all));
        let options = [vec![], lasting].into_iter().chain(all_guards.then(|| guards.to_vec())).dedup().collect_vec();
        for (host, guards) in hosts.into_iter().cartesian_product(options) {
            let of = self.record.states[host].of;
            for parts in self.at_the_ends([vec![condition], guards].concat(), of, MOST_COUNTERS) {
                // An inner loop's result may be meant for the next iteration of an outer one.
                let outer = loops
                    .iter()
                    .rev()
                    .filter(|&&outer| outer < of)
                    .find_map(|outer| self.record.loops[outer.0].counter);
                let next = outer.map(|counter| {
                    let terms = &mut self.record.terms;
                    let now = terms.var(counter);
                    let next = terms.offset(now, 1);
                    parts.iter().map(|&part| terms.substitute(part, &[(counter, next)])).collect_vec()
                });
                for parts in [parts].into_iter().chain(next).dedup() {
                    let fact = self.about(launch, host, &parts);
                    guesses.entry(host).or_default().extend(fact);
                }
            }
        }
    }

    /// Puts each end of its range in place of each counter of the first part that moves within an iteration of `of`.
    fn at_the_ends(&mut self, parts: Vec<Term>, of: LoopId, most: usize) -> Vec<Vec<Term>> {
        let own = self.record.indices_after(of, ZERO).into_iter().map(|pair| pair.0).collect_vec();
        let moving = self.record.terms.variables([parts[0]]).into_iter().rev().find_map(|var| {
            let axis = self.record.axes.iter().find(|axis| axis.0 == var).map(|axis| [ZERO, axis.1]);
            let (range, term) = (self.record.range(var).or(axis)?, self.record.terms.var(var));
            (!self.record.is_fixed(term, of, &own)).then_some((var, range))
        });
        let Some((var, range)) = moving.filter(|_| most > 0) else { return vec![parts] };
        let [start, stop] = range.map(|end| self.in_families(end));
        let (last, runs) = (self.record.terms.offset(stop, -1), self.record.terms.lt(start, stop));
        let ends = [start, last].into_iter().flat_map(|end| {
            let parts = parts.iter().map(|&part| self.record.terms.substitute(part, &[(var, end)]));
            let parts = parts.chain([runs]).collect();
            self.at_the_ends(parts, of, most - 1)
        });
        ends.collect()
    }

    /// That the first part holds where the others do, as a fact about `host`. Guards that it cannot state are left out.
    fn about(&mut self, launch: &Spec, host: usize, parts: &[Term]) -> Option<Term> {
        let of = self.record.states[host].of;
        let done = self.record.terms.var(self.record.iterations);
        let mut pairs = self.record.indices_after(of, done);
        for family in self.families_in(parts.iter().copied()) {
            pairs.extend(self.member(family, host).map(|member| (family, member)));
        }
        let known = self.record.terms.resolve_all(self.record.guards(&self.record.states[host].scope));
        let known = conjuncts(&self.record.terms, known);
        let mut stated =
            parts.iter().enumerate().filter(|(at, part)| *at == 0 || !known.contains(part)).map(|(_, &part)| {
                let part = self.record.terms.substitute(part, &pairs);
                let part = self.record.terms.with_reads_clamped(launch, part);
                self.record.can_be_a_fact(part, host).then_some(part)
            });
        let (condition, guards) = (stated.next()??, stated.flatten().collect_vec());
        let guards = self.record.terms.all(guards);
        Some(self.record.terms.choose(guards, condition, TRUE))
    }

    /// What stands for a family in a fact about `host`.
    fn member(&mut self, family: Var, host: usize) -> Option<Term> {
        let (members, record) =
            (self.families.iter().filter(|each| *each.1 == family).map(|each| *each.0), &mut *self.record);
        if self.families[&host] == family {
            return Some(record.terms.var(record.value));
        } else if let Some(sibling) = members.clone().find(|&member| record.are_siblings(member, host)) {
            return record.states[sibling].unknown.map(|unknown| record.terms.var(unknown));
        }
        // The host's loop leaves this family as it was.
        let earlier = members.map(|member| &record.states[member]);
        let earlier = earlier.filter_map(|own| if own.stage == Stage::Running { own.stand_in } else { own.unknown });
        let earlier = earlier.sorted_by_key(|&var| record.terms[var].time).rev().collect_vec();
        earlier.into_iter().find_map(|var| {
            let term = record.terms.var(var);
            record.is_fixed(term, record.states[host].of, &[]).then_some(term)
        })
    }
}
