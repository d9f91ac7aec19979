//! Puts claims to the prover. A claim holds if an access to the one entry of an array, at 0 where it holds and at 1
//! elsewhere, is in bounds.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::Prover;
use super::flatten::Context;
use super::record::{Claim, Item, Site};
use super::terms::{ONE, TRUE, ZERO};
use crate::spec::{Keys, Result, Spec};

/// One budget for all of a kernel's claims. Past it, none is proved.
const MOST_QUESTIONS: usize = 4000;

pub struct Questions<'a> {
    pub prover: &'a dyn Prover,
    answers: FxHashMap<Keys, bool>,
    /// The proved claims that the kernel's specs rest on.
    kept: IndexSet<Keys>,
}

impl<'a> Questions<'a> {
    pub fn new(prover: &'a dyn Prover) -> Self {
        Questions { prover, answers: FxHashMap::default(), kept: IndexSet::new() }
    }

    pub fn ask(&mut self, context: &mut Context, claims: &[Claim]) -> Result<Vec<bool>> {
        let asked: Vec<Option<Keys>> = claims.iter().map(|claim| question(context, claim)).collect();
        let new: IndexSet<&Keys> = asked.iter().flatten().filter(|keys| !self.answers.contains_key(keys)).collect();
        if !new.is_empty() && self.answers.len() + new.len() <= MOST_QUESTIONS {
            let answers = self.prover.in_bounds(&context.question(new.iter().copied())?);
            self.answers.extend(
                new.into_iter().cloned().zip(answers.iter().map(|reply| matches!(reply, super::Reply::Proved))),
            );
        }
        let is_proved = |keys: &Option<Keys>| keys.as_ref().and_then(|keys| self.answers.get(keys)) == Some(&true);
        Ok(claims.iter().zip(&asked).map(|(claim, keys)| claim.condition == TRUE || is_proved(keys)).collect())
    }

    /// Notes that these claims, which were just proved, are relied on.
    pub fn keep(&mut self, context: &mut Context, claims: &[Claim]) {
        self.kept.extend(claims.iter().filter_map(|claim| question(context, claim)));
    }

    pub fn induction(&self, context: &mut Context) -> Result<Option<Spec>> {
        (!self.kept.is_empty()).then(|| context.question(&self.kept)).transpose()
    }
}

fn question(context: &mut Context, claim: &Claim) -> Option<Keys> {
    let index = context.record.terms.choose(claim.condition, ZERO, ONE);
    let site =
        Site { shape: vec![ONE], chain: vec![vec![Item::At(index)]], ..Site::bare("claim", claim.scope.clone()) };
    (claim.condition != TRUE).then(|| context.site_keys(&site).ok())?
}
