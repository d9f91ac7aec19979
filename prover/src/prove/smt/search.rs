//! Finds the least model of a query: smallest parameters, then earliest step, then smallest table entries.
//!
//! The step is made least over all tables, so it is also the earliest for the tables that are reported.

use super::complete::{Completion, complete};
use super::portfolio::{Model, Portfolio, Undecided};
use super::{Strategy, lemmas};
use crate::logic::{Node, Substitution, TRUE, Term, Terms};
use crate::prove::facts::Facts;
use crate::prove::obligation::Query;
use crate::prove::{Answer, Candidate, Method};

const MOST_ROUNDS: usize = 48;
const TIDY_READS: usize = 8;

pub const OUT_OF_BUDGET: &str = "the solver's budget ran out";
const TOO_LARGE: &str = "an example would need a table, or a range in `all`, of more than 2**24 entries";
const TABLES_TOO_HARD: &str = "the solver could not build whole tables that meet the assumptions";

/// The answer and, with a candidate, the values of the query's `order`.
pub fn find(t: &mut Terms, facts: &Facts, query: &Query, strategy: &mut Strategy) -> (Answer, Vec<i128>) {
    let unknown = |reason: &str| (Answer::Unknown(reason.to_owned()), vec![]);
    let (mut required, mut mentioned) = (vec![query.formula], Vec::new());
    for _ in 0..MOST_ROUNDS {
        let Some(lemmas) = lemmas::about(t, facts, &[&required[..], &mentioned].concat()) else { break };
        let formula = t.all(required.iter().copied().chain([lemmas]));
        let mut least = match least(t, facts, formula, query, strategy) {
            Ok(Ok(least)) => least,
            Ok(Err(method)) => return (Answer::Proved(method), vec![]),
            Err(Undecided) => return unknown(OUT_OF_BUDGET),
        };
        let model = &mut least.model;
        let params = model.values(t, &facts.params);
        match complete(t, facts, params, &least.reads, model) {
            Completion::TooLarge => return unknown(TOO_LARGE),
            Completion::Needs { lemmas, mentions } => {
                required.extend(lemmas);
                mentioned.extend(mentions);
            }
            Completion::Whole(instance) => {
                let points = query.points.iter().map(|domain| domain.point(t, model)).collect();
                let candidate =
                    Candidate { instance, points, block: None, earliest: least.earliest, method: least.method };
                return (Answer::Candidate(Box::new(candidate)), model.values(t, &query.order));
            }
        }
    }
    unknown(TABLES_TOO_HARD)
}

struct Least {
    model: Model,
    reads: Vec<lemmas::Read>,
    earliest: bool,
    method: Method,
}

/// The least model, or the method that showed that there is none.
fn least(
    t: &mut Terms,
    facts: &Facts,
    formula: Term,
    query: &Query,
    strategy: &mut Strategy,
) -> Result<Result<Least, Method>, Undecided> {
    let mut portfolio = Portfolio::new(t, formula);
    let Some(mut model) = portfolio.solve(t, TRUE, strategy)? else { return Ok(Err(portfolio.method())) };
    let cone = t.cone([formula]);
    let present = |term: &Term| cone.binary_search(term).is_ok();

    // Small parameters are a courtesy, so they get only part of the budget.
    let params: Vec<Term> =
        facts.params.iter().copied().filter(|&param| matches!(t.node(param), Node::Var(_))).collect();
    let reserved = if strategy.tidy { strategy.budget - (strategy.budget / 2).min(4_000_000) } else { strategy.budget };
    strategy.budget -= reserved;
    for &param in params.iter().filter(|param| present(param)) {
        let size = t.abs(param);
        let _ = portfolio.minimise(t, size, &mut model, strategy);
    }
    strategy.budget += reserved;

    // With the parameters fixed, most products are linear.
    let fixed: Vec<(Term, i128)> = params.iter().map(|&param| (param, model.value(t, param))).collect();
    let nonlinear = |&term: &Term| matches!(*t.node(term), Node::Mul(_, b) | Node::Div(_, b) | Node::Mod(_, b) if t.constant(b).is_none());
    let relinearise = params.iter().any(present) && cone.iter().any(nonlinear);
    let mut constants: Substitution = fixed.iter().map(|&(param, value)| (param, t.int(value))).collect();
    let pins: Vec<Term> = params.iter().map(|&param| t.eq(param, constants[&param])).collect();
    let mut reads = lemmas::reads(t, [formula]);
    if relinearise && reads.is_empty() {
        let linear = t.substitute(formula, &mut constants);
        portfolio = Portfolio::new(t, linear);
    }
    portfolio.assert(t.all(pins));

    let method = portfolio.method();
    let mut earliest = strategy.earliest;
    for &term in &query.order {
        earliest = earliest && portfolio.minimise(t, term, &mut model, strategy).is_ok();
    }
    if strategy.tidy && earliest {
        reads.sort_by_key(|read| read.term);
        let sizes: Vec<Term> = reads.iter().take(TIDY_READS).map(|read| t.abs(read.term)).collect();
        let _ = query.tidy.iter().chain(&sizes).try_for_each(|&term| portfolio.minimise(t, term, &mut model, strategy));
    }
    let method = method.max(portfolio.method()).max(Method::SmtInt);
    Ok(Ok(Least { model, reads, earliest, method }))
}
