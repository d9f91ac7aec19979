//! Lemmas keep the conditions small: that a load is wholly clean, or that every store to a ref is.
//!
//! All are assumed at first. Each that is used must then be proved, from lemmas about what happened earlier. One that
//! fails is dropped, and all the rest are proved again. By induction over the run, those that remain are true.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Holder;
use super::flows::FlowId;
use super::levels::{Hypothesis, Summary};
use super::pasts::{PastId, Wanted};
use crate::flow::record::Claim;
use crate::flow::terms::{FALSE, TRUE, Term};
use crate::flow::walk::Walk;
use crate::spec::program::RefId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lemma {
    Load(usize),
    Pure(Holder),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Flow(FlowId, Vec<Term>),
    Whole(FlowId),
    Past(PastId, Vec<Term>, Wanted),
    /// The result is a position among the summaries.
    Summary(Holder, usize, Wanted),
    Handover(Holder, RefId),
}

#[derive(Default)]
pub struct Proof {
    pub failed: BTreeSet<Lemma>,
    /// Those that have been assumed, and those of them that have not been looked at yet.
    used: BTreeSet<Lemma>,
    pending: BTreeSet<Lemma>,
    known: FxHashMap<Key, Term>,
    pub summaries: Vec<Summary>,
    /// Those of the summaries that are being worked out, each with the results that rest on one.
    pub hypotheses: Vec<(Hypothesis, FxHashMap<Key, Term>)>,
    /// How often a hypothesis has been relied on.
    pub reliances: usize,
}

impl Proof {
    pub fn start_again(&mut self) {
        self.used.clear();
        self.pending.clear();
        self.known.clear();
    }

    pub fn next(&mut self) -> Option<Lemma> {
        self.pending.pop_first()
    }

    pub fn drop_lemma(&mut self, lemma: Lemma) {
        self.failed.insert(lemma);
        self.known.clear();
    }
}

impl Walk<'_> {
    pub(super) fn assumes(&mut self, lemma: Lemma) -> bool {
        let proof = &mut self.shade().proof;
        let stands = !proof.failed.contains(&lemma);
        if stands && proof.used.insert(lemma) {
            proof.pending.insert(lemma);
        }
        stands
    }

    /// A result that rests on a hypothesis is kept only as long as the innermost one is.
    pub(super) fn remembered(&mut self, key: Key, work: impl FnOnce(&mut Self) -> Term) -> Term {
        let proof = &mut self.shade().proof;
        if let Some(&term) = proof.hypotheses.last().and_then(|innermost| innermost.1.get(&key)) {
            proof.reliances += 1;
            return term;
        }
        // What was worked out with no hypothesis is true under any. But the top of a level must meet its own.
        let is_about_a_top = !proof.hypotheses.is_empty() && !matches!(key, Key::Summary(..) | Key::Handover(..));
        if let Some(&term) = proof.known.get(&key).filter(|&&term| term == TRUE || !is_about_a_top) {
            return term;
        }
        let (before, term) = (proof.reliances, work(self));
        // Those who asked would only make it larger still. A summary is a position, and no condition.
        if self.is_overworked() && !matches!(key, Key::Summary(..)) {
            return FALSE;
        }
        let proof = &mut self.shade().proof;
        if proof.reliances == before {
            proof.known.insert(key.clone(), term);
        }
        if let Some(innermost) = proof.hypotheses.last_mut().filter(|_| proof.reliances != before || is_about_a_top) {
            innermost.1.insert(key, term);
        }
        term
    }

    pub(super) fn claims_of(&mut self, lemma: Lemma, written: Wanted) -> Vec<Claim> {
        match lemma {
            Lemma::Load(id) => {
                let load = &self.shade().loads[id];
                let (scope, view, is_written_back) = (load.scope.clone(), load.view.clone(), load.is_written_back);
                let condition = self.for_any_index(&view.shape, |walk, lane| {
                    let is_sent = if is_written_back { walk.sent_back(view.of, lane).0 } else { TRUE };
                    let clean = walk.clean_when_loaded(id, lane, written);
                    walk.pick_one(is_sent, clean, TRUE)
                });
                vec![Claim { scope, condition }]
            }
            Lemma::Pure(holder) if self.shade().opaque.contains(&holder) => {
                vec![Claim { scope: vec![], condition: FALSE }]
            }
            Lemma::Pure(holder) => {
                let stores: Vec<_> = self.shade().stores.iter().filter(|it| it.holder == holder).cloned().collect();
                stores.iter().map(|store| self.stores_clean(store, |_, _| TRUE)).collect()
            }
        }
    }

    /// That a store's value is clean in each lane that is on, and that `matters`.
    pub(super) fn stores_clean(
        &mut self,
        store: &super::Store,
        matters: impl FnOnce(&mut Self, &[Term]) -> Term,
    ) -> Claim {
        let condition = self.for_any_index(&store.view.shape, |walk, lane| match walk.clean(store.value, lane) {
            TRUE => TRUE,
            clean => {
                let on = [store.mask.map_or(TRUE, |mask| walk.broadcast(mask, lane)), matters(walk, lane)];
                let on = walk.record.terms.all(on);
                walk.pick_one(on, clean, TRUE)
            }
        });
        Claim { scope: store.scope.clone(), condition }
    }
}
