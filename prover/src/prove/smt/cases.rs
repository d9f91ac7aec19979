//! Splits a query along a long chain of choices, such as an unrolled search for a tile's group leaves behind.
//!
//! There is one case for each place where the chain can end. In a case every test up to there has a known outcome, so
//! all the chains with those tests collapse. The cases are exhaustive, so if none has a model, the query has none.

use rustc_hash::FxHashMap;

use super::portfolio::Portfolio;
use super::{Strategy, lumps, refine};
use crate::logic::{FALSE, Node, Substitution, TRUE, Term, Terms};
use crate::prove::facts::Facts;
use crate::prove::obligation::Query;
use crate::prove::{Answer, Method};

const SHORTEST_CHAIN: usize = 4;
/// A query about two points has a chain for each.
const DEEPEST: u32 = 2;

/// The tests of a chain, each with the outcome that leads on to the next.
type Chain = Vec<(Term, bool)>;

/// `None` if the query has no long chain, or the cases did not settle it. A candidate need not be the earliest.
pub fn decide(t: &mut Terms, facts: &Facts, query: &Query, strategy: &mut Strategy) -> Option<Answer> {
    let chain = longest_chain(t, query.formula)?;
    let plain = Strategy { earliest: false, tidy: false, ..*strategy };
    let mut cases = Cases { t, facts, query, strategy: plain, glances_help: true };
    let answer = match cases.glance(query.formula) {
        Answer::Unknown(_) => cases.split(query.formula, vec![], &chain, 1),
        answer => answer,
    };
    strategy.budget = cases.strategy.budget;
    (!matches!(answer, Answer::Unknown(_))).then_some(answer)
}

struct Cases<'a, 's> {
    t: &'a mut Terms,
    facts: &'a Facts,
    query: &'a Query,
    strategy: Strategy<'s>,
    glances_help: bool,
}

impl Cases<'_, '_> {
    fn ask(&mut self, formula: Term) -> Answer {
        if formula == FALSE {
            return Answer::Proved(Method::SmtInt);
        }
        let assumed = self.t.all(self.facts.ground.iter().copied().chain([formula]));
        if let Some(lumped) = lumps::lumped(self.t, assumed) {
            let mut portfolio = Portfolio::new(self.t, lumped);
            if let Ok(None) = self.strategy.briefly(true, |strategy| portfolio.solve(self.t, TRUE, strategy)) {
                return Answer::Proved(Method::SmtInt);
            }
        }
        let query = Query { formula, ..self.query.clone() };
        refine::find(self.t, self.facts, &query, &mut self.strategy).0
    }

    fn glance(&mut self, formula: Term) -> Answer {
        let query = Query { formula, ..self.query.clone() };
        self.strategy.briefly(true, |strategy| refine::find(self.t, self.facts, &query, strategy).0)
    }

    /// `passed` holds too. They are the tests that were passed on the way here, of which only the last few tend to matter.
    fn split(&mut self, formula: Term, mut passed: Vec<Term>, chain: &[(Term, bool)], depth: u32) -> Answer {
        let (mut outcomes, mut method) = (Substitution::default(), Method::SmtInt);
        for link in chain.iter().map(Some).chain([None]) {
            let mut known = outcomes.clone();
            known.extend(link.map(|&(test, leads_on)| (test, truth(!leads_on))));
            let ends_here = link.map_or(TRUE, |&(test, leads_on)| if leads_on { self.t.not(test) } else { test });
            let case = [ends_here, self.t.substitute(formula, &mut known)];
            let case = self.t.all(case);
            match self.case(case, &passed, depth) {
                Answer::Proved(own) => method = method.max(own),
                answer => return answer,
            }
            outcomes.extend(link.map(|&(test, leads_on)| (test, truth(leads_on))));
            passed.push(self.t.not(ends_here));
        }
        Answer::Proved(method)
    }

    fn case(&mut self, formula: Term, passed: &[Term], depth: u32) -> Answer {
        if let Some(chain) = longest_chain(self.t, formula).filter(|_| depth < DEEPEST) {
            // The cases are alike, so if a glance did not settle one, it will not settle the next.
            if self.glances_help {
                match self.glance(formula) {
                    proved @ Answer::Proved(_) => return proved,
                    _ => self.glances_help = false,
                }
            }
            return self.split(formula, passed.to_vec(), &chain, depth + 1);
        }
        let mut count = 0;
        loop {
            let narrowed = self.t.all(passed[passed.len() - count..].iter().copied().chain([formula]));
            match self.ask(narrowed) {
                Answer::Candidate(_) if count < passed.len() => count = passed.len().min(4 * count + 1),
                answer => return answer,
            }
        }
    }
}

fn truth(holds: bool) -> Term {
    if holds { TRUE } else { FALSE }
}

fn longest_chain(t: &Terms, formula: Term) -> Option<Chain> {
    let mut lengths: FxHashMap<Term, usize> = FxHashMap::default();
    let length = |lengths: &FxHashMap<Term, usize>, term: Term| lengths.get(&term).copied().unwrap_or(0);
    let mut longest = (0, formula);
    for term in t.cone([formula]) {
        if let Node::Ite(_, yes, no) = *t.node(term) {
            let own = 1 + length(&lengths, yes).max(length(&lengths, no));
            lengths.insert(term, own);
            longest = longest.max((own, term));
        }
    }
    let (mut chain, mut link) = (Chain::new(), longest.1);
    while let Node::Ite(test, yes, no) = *t.node(link) {
        let leads_on = length(&lengths, yes) > length(&lengths, no);
        if chain.iter().all(|earlier| earlier.0 != test) {
            chain.push((test, leads_on));
        }
        link = if leads_on { yes } else { no };
    }
    (chain.len() >= SHORTEST_CHAIN).then_some(chain)
}
