//! Decides a query under the spec's facts, stating more of them for as long as a model breaks one.

use super::complete::{Completion, complete};
use super::inquiry::Inquiry;
use super::portfolio::{Model, Undecided};
use super::search::{OUT_OF_BUDGET, least};
use super::{Strategy, lemmas};
use crate::logic::{TRUE, Terms};
use crate::prove::facts::Facts;
use crate::prove::obligation::Query;
use crate::prove::{Answer, Candidate, Method};
use crate::spec::Instance;

const MOST_ROUNDS: usize = 48;
/// For a caller that wants only proofs. Few come of facts that are stated at one model's places.
const MOST_ROUNDS_TO_PROVE: usize = 6;

/// The facts are stated all at once for a least model, if they have no more terms than this.
const FEW_TERMS: usize = 2000;
const FEW_REPAIRS: usize = 8;
/// How many models from before the last wave are tried, if that wave leads nowhere.
const EARLY_MODELS: usize = 3;

const TOO_LARGE: &str = "an example would need a table, or a range in `all`, of more than 2**24 entries";
const TABLES_TOO_HARD: &str = "the solver could not build whole tables that meet the assumptions";
const COMPUTED_TOO_HARD: &str =
    "what could be proved of the computed tables neither rules this out nor leads to an example";

/// The answer and, with a candidate, the values of the query's `order`.
type Found = (Answer, Vec<i128>);

pub fn find(t: &mut Terms, facts: &Facts, query: &Query, strategy: &mut Strategy) -> Found {
    if facts.tables.is_empty() && facts.universal.is_empty() {
        return find_least(t, facts, query, strategy);
    }
    let mut inquiry = Inquiry::about(t, facts, query.formula, &[]);
    let any = find_any(t, facts, query, &mut inquiry, strategy);
    let wants_least = strategy.tidy || (strategy.earliest && !query.order.is_empty());
    match &any.0 {
        Answer::Candidate(_) if wants_least => {}
        // Small parameters and small entries may be easier to complete.
        Answer::Unknown(reason) if wants_least && [TOO_LARGE, TABLES_TOO_HARD].contains(&reason.as_str()) => {}
        _ => return any,
    }
    let all_at_once = lemmas::about(t, facts, &[query.formula]).is_some_and(|all| t.cone([all]).len() <= FEW_TERMS);
    let least = match (all_at_once && !facts.has_computed_tables()) || matches!(any.0, Answer::Unknown(_)) {
        true => find_least(t, facts, query, strategy),
        false => make_least(t, facts, query, &mut inquiry, strategy),
    };
    match least {
        (Answer::Unknown(_), _) => any,
        least => least,
    }
}

fn unknown(reason: &str) -> Found {
    (Answer::Unknown(reason.to_owned()), vec![])
}

fn candidate(t: &Terms, query: &Query, model: &mut Model, instance: Instance, earliest: bool, method: Method) -> Found {
    let points = query.points.iter().map(|domain| domain.point(t, model)).collect();
    let candidate = Candidate { instance, points, block: None, earliest, method };
    (Answer::Candidate(Box::new(candidate)), model.values(t, &query.order))
}

fn find_any(t: &mut Terms, facts: &Facts, query: &Query, inquiry: &mut Inquiry, strategy: &mut Strategy) -> Found {
    let mut early = Vec::new();
    // A model that a later wave would rule out is not worth much work.
    while inquiry.has_folded_tables() && !strategy.meter.fell_short() {
        let answer = strategy.briefly(true, |strategy| inquiry.solve(t, TRUE, strategy));
        let (known, is_hard) = (inquiry.reads.len(), answer.is_err());
        match answer {
            Ok(None) => return (Answer::Proved(inquiry.method()), vec![]),
            Ok(model) => early.extend(model.map(|model| (model, known))),
            Err(Undecided) => {}
        }
        inquiry.next_wave(t);
        if is_hard {
            inquiry.state_held_back();
        }
    }
    let found = find_whole(t, facts, query, inquiry, strategy);
    for (mut model, known) in
        early.into_iter().rev().take(EARLY_MODELS).filter(|_| matches!(found.0, Answer::Unknown(_)))
    {
        if let Completion::Whole(instance) = complete(t, facts, query.formula, &inquiry.reads[..known], &mut model) {
            return candidate(t, query, &mut model, instance, query.order.is_empty(), Method::SmtInt);
        }
    }
    found
}

/// Goes on until a model can be completed to whole tables.
fn find_whole(t: &mut Terms, facts: &Facts, query: &Query, inquiry: &mut Inquiry, strategy: &mut Strategy) -> Found {
    let (mut has_all_ends, mut round) = (false, 0);
    let (reason, cost) =
        (if facts.has_computed_tables() { COMPUTED_TOO_HARD } else { TABLES_TOO_HARD }, facts.cost_of_computing(t));
    while round < if strategy.earliest { MOST_ROUNDS } else { MOST_ROUNDS_TO_PROVE } {
        let mut model = match inquiry.solve(t, TRUE, strategy) {
            Ok(Some(model)) => model,
            Ok(None) => return (Answer::Proved(inquiry.method()), vec![]),
            Err(Undecided) => return unknown(OUT_OF_BUDGET),
        };
        strategy.meter.spend(cost);
        let completion = complete(t, facts, query.formula, &inquiry.reads, &mut model);
        if let Completion::Whole(instance) = completion {
            let method = inquiry.method().max(Method::SmtInt);
            return candidate(t, query, &mut model, instance, query.order.is_empty(), method);
        } else if facts.has_computed_tables() && inquiry.next_wave(t) {
            continue;
        }
        round += 1;
        if round == 1 && inquiry.next_wave(t) {
            continue;
        } else if !std::mem::replace(&mut has_all_ends, true) {
            inquiry.state_ends(t, true);
            continue;
        }
        match completion {
            Completion::Needs { rough, .. } if strategy.rough => {
                return candidate(t, query, &mut model, rough, false, Method::SmtInt);
            }
            Completion::Needs { lemmas, mentions, .. } => {
                inquiry.state(t, &lemmas, Some(usize::MAX));
                inquiry.mention(t, &mentions, Some(usize::MAX));
            }
            Completion::TooLarge => return unknown(TOO_LARGE),
            _ => break,
        }
    }
    unknown(reason)
}

/// Seeks the least model under the facts that `inquiry` has needed so far, and states more for as long as it breaks one.
fn make_least(t: &mut Terms, facts: &Facts, query: &Query, inquiry: &mut Inquiry, strategy: &mut Strategy) -> Found {
    for _ in 0..MOST_ROUNDS_TO_PROVE {
        inquiry.state_held_back();
        let formula = t.all(inquiry.stated.iter().copied());
        let Ok(Ok(mut least)) = least(t, facts, formula, query, strategy) else { break };
        strategy.meter.spend(facts.cost_of_computing(t));
        match complete(t, facts, query.formula, &least.reads, &mut least.model) {
            Completion::Whole(instance) => {
                return candidate(t, query, &mut least.model, instance, least.earliest, least.method);
            }
            Completion::Needs { lemmas, mentions, .. } => {
                inquiry.state(t, &lemmas[..lemmas.len().min(FEW_REPAIRS)], Some(usize::MAX));
                inquiry.mention(t, &mentions[..mentions.len().min(FEW_REPAIRS)], Some(usize::MAX));
            }
            Completion::Astray if inquiry.next_wave(t) => {}
            Completion::Astray | Completion::TooLarge => break,
        }
    }
    unknown(OUT_OF_BUDGET)
}

/// The same, with all the facts that bear on the query stated at once.
fn find_least(t: &mut Terms, facts: &Facts, query: &Query, strategy: &mut Strategy) -> Found {
    let (mut required, mut mentioned) = (vec![query.formula], Vec::new());
    for _ in 0..MOST_ROUNDS {
        let Some(lemmas) = lemmas::about(t, facts, &[&required[..], &mentioned].concat()) else { break };
        let formula = t.all(required.iter().copied().chain([lemmas]));
        let mut least = match least(t, facts, formula, query, strategy) {
            Ok(Ok(least)) => least,
            Ok(Err(method)) => return (Answer::Proved(method), vec![]),
            Err(Undecided) => return unknown(OUT_OF_BUDGET),
        };
        match complete(t, facts, query.formula, &least.reads, &mut least.model) {
            Completion::TooLarge => return unknown(TOO_LARGE),
            Completion::Astray => return unknown(COMPUTED_TOO_HARD),
            Completion::Needs { lemmas, mentions, .. } => {
                required.extend(lemmas);
                mentioned.extend(mentions);
            }
            Completion::Whole(instance) => {
                return candidate(t, query, &mut least.model, instance, least.earliest, least.method);
            }
        }
    }
    unknown(TABLES_TOO_HARD)
}
