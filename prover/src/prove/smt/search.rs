//! Finds the least model of a formula: smallest parameters, then earliest step, then smallest table entries.
//!
//! The step is made least over all tables, so it is also the earliest for the tables that are reported.

use super::portfolio::{Model, Portfolio, Undecided};
use super::{Strategy, lemmas};
use crate::logic::{Node, Substitution, TRUE, Term, Terms};
use crate::prove::Method;
use crate::prove::facts::Facts;
use crate::prove::obligation::Query;

const TIDY_READS: usize = 8;

pub const OUT_OF_BUDGET: &str = "the solver's budget ran out";

pub struct Least {
    pub model: Model,
    pub reads: Vec<lemmas::Read>,
    pub earliest: bool,
    pub method: Method,
}

/// The least model, or the method that showed that there is none.
pub fn least(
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
