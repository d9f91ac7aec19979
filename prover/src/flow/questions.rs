//! Puts claims to the prover. A claim holds if an access to the one entry of an array, at 0 where it holds and at 1
//! elsewhere, is in bounds.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::flatten::{Context, Placement};
use super::infer::{Rigour, Sample, Sampler};
use super::record::{Claim, Item, Record, Site};
use super::terms::{ONE, TRUE, Term, ZERO};
use super::{Prover, Reply};
use crate::spec::{Instance, Keys, Result, Spec};

/// One budget for all of a kernel's claims. Past it, none is proved.
const MOST_QUESTIONS: usize = 4000;
const SAMPLES: usize = 48;

pub struct Questions<'a> {
    pub prover: &'a dyn Prover,
    pub sampler: Sampler<'a>,
    answers: FxHashMap<Keys, bool>,
    /// The proved claims that the kernel's specs rest on.
    kept: IndexSet<Keys>,
    /// Where the latest claim to fail did so.
    pub suspect: Option<(Spec, Instance)>,
    /// Whether the tables of the latest failure meet every assumption.
    pub is_latest_admitted: bool,
}

impl<'a> Questions<'a> {
    pub fn new(prover: &'a dyn Prover, launch: &'a Spec) -> Self {
        let (sampler, answers) = (Sampler::new(launch), FxHashMap::default());
        Questions { prover, sampler, answers, kept: IndexSet::new(), suspect: None, is_latest_admitted: false }
    }

    pub fn is_proved(&mut self, context: &mut Context, claim: &Claim) -> Result<bool> {
        Ok(self.answer(context, claim)?.is_ok())
    }

    /// A claim that is not proved may come with a point at which it fails.
    pub fn answer(&mut self, context: &mut Context, claim: &Claim) -> Result<Answer<'a>> {
        let Some(keys) = question(context, claim) else {
            return Ok(if claim.condition == TRUE { Ok(()) } else { Err(None) });
        };
        if let Some(&proved) = self.answers.get(&keys).or((self.answers.len() >= MOST_QUESTIONS).then_some(&false)) {
            return Ok(if proved { Ok(()) } else { Err(None) });
        }
        let spec = context.question([&keys])?;
        let reply = self.prover.in_bounds(&spec).pop();
        let is_admitted = matches!(reply, Some(Reply::Fails(..)));
        let answer = match reply {
            Some(Reply::Proved) => Ok(()),
            Some(Reply::Fails(instance, point) | Reply::Doubtful(instance, point)) => {
                let record = &mut context.record;
                let loops = Placement::of(record, &claim.scope, &[claim.condition], &[]).unwrap_or_default().loops;
                let variables: Vec<_> = record.axes.iter().map(|it| it.0).chain(loops.iter().map(|it| it.0)).collect();
                let sample = self.sampler.learn(&variables, &spec, &instance, &point);
                self.sampler.keep_latest(is_admitted);
                self.suspect = is_admitted.then_some((spec, instance)).or(self.suspect.take());
                self.is_latest_admitted = is_admitted;
                Err(Some(sample))
            }
            _ => Err(None),
        };
        self.answers.insert(keys, answer.is_ok());
        Ok(answer)
    }

    /// So that a claim which is asked again comes with its point again.
    pub fn forget_failures(&mut self) {
        self.answers.retain(|_, proved| *proved);
    }

    pub fn ask(&mut self, context: &mut Context, claims: &[Claim]) -> Result<Vec<bool>> {
        claims.iter().map(|claim| self.is_proved(context, claim)).collect()
    }

    pub fn fails_at_a_sample(&mut self, record: &mut Record, claim: &Claim) -> bool {
        self.failing(record, claim, &[claim.condition], Rigour::Strict)[0]
    }

    /// For each of these parts of a claim, whether it fails at some sample.
    pub fn failing(&mut self, record: &mut Record, claim: &Claim, parts: &[Term], rigour: Rigour) -> Vec<bool> {
        let mut samples = self.sampler.samples(record, (&claim.scope, parts), rigour, SAMPLES);
        let fails = |&part| samples.iter_mut().any(|sample| sample.holds(&record.terms, part) == Some(false));
        parts.iter().map(fails).collect()
    }

    /// Notes that these claims, which were just proved, are relied on.
    pub fn keep(&mut self, context: &mut Context, claims: &[Claim]) {
        self.kept.extend(claims.iter().filter_map(|claim| question(context, claim)));
    }

    pub fn induction(&self, context: &mut Context) -> Result<Option<Spec>> {
        (!self.kept.is_empty()).then(|| context.question(&self.kept)).transpose()
    }
}

pub type Answer<'a> = std::result::Result<(), Option<Sample<'a>>>;

pub fn question(context: &mut Context, claim: &Claim) -> Option<Keys> {
    let index = context.record.terms.choose(claim.condition, ZERO, ONE);
    let site =
        Site { shape: vec![ONE], chain: vec![vec![Item::At(index)]], ..Site::bare("claim", claim.scope.clone()) };
    (claim.condition != TRUE).then(|| context.site_keys(&site).ok())?
}
