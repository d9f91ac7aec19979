//! Decides a query under the spec's facts, stating more of them for as long as a model breaks one.

use super::complete::{Completion, complete};
use super::portfolio::Undecided;
use super::search::{OUT_OF_BUDGET, least};
use super::{Strategy, lemmas};
use crate::logic::Terms;
use crate::prove::facts::Facts;
use crate::prove::obligation::Query;
use crate::prove::{Answer, Candidate};

const MOST_ROUNDS: usize = 48;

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
