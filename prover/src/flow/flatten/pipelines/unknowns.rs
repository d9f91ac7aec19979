//! Unknowns in a pipeline's index maps that differ from step to step, such as the garbage in a table's unfilled cells.
//!
//! A spec can give an unknown only one value for the whole pipeline. That covers an input, whose rules are each about
//! one step, but not an output. So first the arms that no step takes are cut away, which often leaves no such unknown.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::deep;
use crate::flow::flatten::Context;
use crate::flow::questions::Questions;
use crate::flow::record::{Claim, Frame, Mapped, Pipeline, Scope};
use crate::flow::terms::{Kind, Node, Term, Terms, Var};
use crate::spec::Result;

const MOST_TESTS: usize = 32;

/// Whether it comes about while the pipeline runs.
pub fn is_of_a_step(terms: &Terms, pipeline: &Pipeline, var: Var) -> bool {
    pipeline.axes.first().is_some_and(|&axis| terms[var].time.tick >= terms[axis].time.tick)
}

/// The tests that have been put to the prover, each with the arm that it always takes.
type Tested = FxHashMap<Term, Option<bool>>;

impl<'p> Context<'p> {
    pub(super) fn with_fewer_unknowns(
        &mut self,
        pipeline: &Pipeline<'p>,
        questions: &mut Questions,
    ) -> Result<Pipeline<'p>> {
        let (mut operands, tested) = (Vec::new(), &mut Tested::default());
        for mapped in &pipeline.operands {
            let mut results = mapped.results.clone();
            for item in results.iter_mut().flatten() {
                let (mut cut, done) = (Vec::new(), &mut FxHashMap::default());
                for term in self.record.terms.resolve_all(item.terms()) {
                    cut.push(self.cut(term, pipeline, questions, tested, done)?);
                }
                let mut cut = cut.into_iter();
                *item = item.map(|whole| cut.next().unwrap_or(whole));
            }
            let mut terms = results.iter().flatten().flat_map(|item| item.terms());
            let is_compared = mapped.blocked.operand.output && mapped.blocked.indirect.is_none();
            if let Some(reason) = terms.find_map(|term| self.varying(term, pipeline)).filter(|_| is_compared) {
                results = Err(reason);
            }
            operands.push(Mapped { results, shape: mapped.shape.clone(), view: mapped.view.clone(), ..*mapped });
        }
        Ok(Pipeline {
            operands,
            origin: pipeline.origin.clone(),
            scope: pipeline.scope.clone(),
            axes: pipeline.axes.clone(),
            grid: pipeline.grid.clone(),
            parallel: pipeline.parallel.clone(),
            offsets: pipeline.offsets.clone(),
            ..*pipeline
        })
    }

    /// The reason of an unknown in `term` that may differ between the steps.
    fn varying(&self, term: Term, pipeline: &Pipeline) -> Option<String> {
        let terms = &self.record.terms;
        let own = terms.variables([term]).into_iter().filter(|&var| is_of_a_step(terms, pipeline, var));
        own.filter_map(|var| terms.unknown(var)).map(|unknown| unknown.reason.clone()).next()
    }

    fn cut(
        &mut self,
        term: Term,
        pipeline: &Pipeline,
        questions: &mut Questions,
        tested: &mut Tested,
        done: &mut FxHashMap<Term, Term>,
    ) -> Result<Term> {
        if let Some(&known) = done.get(&term) {
            return Ok(known);
        } else if tested.len() > MOST_TESTS || self.varying(term, pipeline).is_none() {
            return Ok(term);
        }
        let mut operands = self.record.terms[term].operands();
        if let Node::Select { test, lazy: true, .. } = self.record.terms[term] {
            if let Entry::Vacant(untested) = tested.entry(test) {
                untested.insert(self.always(test, pipeline, questions)?);
            }
            if let Some(arm) = tested[&test] {
                let cut = deep(|| self.cut(operands[if arm { 1 } else { 2 }], pipeline, questions, tested, done))?;
                return Ok(*done.entry(term).or_insert(cut));
            }
        }
        for operand in &mut operands {
            *operand = deep(|| self.cut(*operand, pipeline, questions, tested, done))?;
        }
        Ok(*done.entry(term).or_insert(self.record.terms.rebuild(term, &operands)))
    }

    /// The value that `test` is proved to have at every step.
    fn always(&mut self, test: Term, pipeline: &Pipeline, questions: &mut Questions) -> Result<Option<bool>> {
        let terms = &mut self.record.terms;
        let loops = pipeline.axes.iter().filter_map(|&axis| match terms[axis].kind {
            Kind::Ranged { of, .. } => of.map(Frame::Loop),
            _ => None,
        });
        let scope: Scope = pipeline.scope.iter().copied().chain(loops).collect();
        for (value, condition) in [(true, test), (false, terms.not(test))] {
            let claim = [Claim { scope: scope.clone(), condition }];
            if questions.ask(self, &claim)?[0] {
                questions.keep(self, &claim);
                return Ok(Some(value));
            }
        }
        Ok(None)
    }
}
