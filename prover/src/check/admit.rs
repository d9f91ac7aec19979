//! Refuses a spec about which a proof would mean nothing.

use itertools::Itertools;

use super::decide::{decide, guarded};
use super::{Engine, Options, Reason, Verdict, stray_reads};
use crate::logic::Term;
use crate::prove::{Answer, Obligation, Symbolic, smt};
use crate::reference::{self, Budget, World};
use crate::rules::Rule;
use crate::spec::{Assumption, Error, ErrorKind, Evaluated, Fact, Instance, Result, RuleId, Spec, Subject};

const QUICK_LOOK: u64 = 1 << 13;
const CHECKING_ONE_INSTANCE: u64 = 1 << 30;

/// Checked like a rule, but a failure is an error in the spec.
static SIZES: Rule = Rule::hidden(RuleId::Sizes, sensible_sizes);

fn sensible_sizes(s: &mut Symbolic, subject: Subject) -> Obligation {
    s.once(subject, |s| {
        let claims = s.spec.sizes.iter().flat_map(|size| {
            let (value, least) = (s.term(size.value), s.terms.int(size.at_least));
            [s.terms.le(least, value), s.defined(&Evaluated { used: vec![size.value], unused: vec![] })]
        });
        let claims: Vec<Term> = claims.collect();
        s.terms.all(claims)
    })
}

/// An error if the spec is senseless, or the reason if that could not be ruled out.
pub fn admit(spec: &Spec, options: &Options) -> Result<Option<Reason>> {
    let admitted = guarded(|| Ok(is_possible(spec, options)?.or_else(|| stray_reads::find(spec, options))));
    admitted.unwrap_or_else(|reason| Ok(Some(reason)))
}

fn is_possible(spec: &Spec, options: &Options) -> Result<Option<Reason>> {
    if !spec.sizes.is_empty() {
        match decide(spec, &SIZES, Subject::Grid, &Options { engine: Engine::Auto, ..options.clone() }) {
            Verdict::Refuted(found) => {
                let error = Error::at(found.fault.span, found.fault.message);
                let ranged = spec.params.iter().zip(&found.instance.params).filter(|(param, _)| param.min < param.max);
                let values = ranged.map(|(param, value)| format!("{} = {value}", param.name)).join(", ");
                return Err(if values.is_empty() {
                    error
                } else {
                    error.help(format!("this happens with {values}; narrow the range, or add to `assume`"))
                });
            }
            Verdict::Unknown(reason) => return Ok(Some(reason.behind("could not show that every size is valid"))),
            Verdict::Proved(_) | Verdict::Waived(_) => {}
        }
    }
    let plain_bounds = spec.tables.iter().all(|table| {
        let [min, max] = [(table.min, i32::MIN), (table.max, i32::MAX)]
            .map(|(end, widest)| end.map_or(Some(widest.into()), |end| spec.graph.constant(end)));
        matches!((min, max), (Some(min), Some(max)) if min.max(i32::MIN.into()) <= max.min(i32::MAX.into()))
    });
    // A constant table is sorted.
    let always_met =
        |each: &Assumption| matches!(&each.fact, Fact::Sorted(stretch) if spec.tables[stretch.table.0].is_free());
    if spec.assumptions.iter().all(always_met) && plain_bounds {
        return Ok(None);
    }
    Ok(instance(spec, options, false)?
        .err()
        .map(|reason| reason.behind("could not show that the assumptions can be met")))
}

/// An instance that meets the assumptions, or why none was found. It is an error if none exists.
pub fn smallest_instance(spec: &Spec, options: &Options) -> Result<std::result::Result<Instance, Reason>> {
    instance(spec, options, true)
}

fn instance(spec: &Spec, options: &Options, is_smallest: bool) -> Result<std::result::Result<Instance, Reason>> {
    let budget = |left| Budget { left, cancel: &options.cancel };
    if let Some(instance) = spec.only_instance()
        && let Ok(admitted) = reference::admits(&World::new(spec, &instance), &mut budget(CHECKING_ONE_INSTANCE))
    {
        return admitted
            .map(|()| Ok(instance))
            .map_err(|span| contradiction(Error::at(span, "this assumption is false, so nothing satisfies the spec")));
    }
    if let Ok(Some(instance)) =
        reference::each_instance(spec, &mut budget(QUICK_LOOK), |world, _| Ok(Some(world.instance.clone())))
    {
        return Ok(Ok(instance));
    }
    let strategy = smt::Strategy { tidy: is_smallest && options.solver().tidy, ..options.solver() };
    let search = |count| smt::any_instance(&mut Symbolic::assuming(spec, count), strategy);
    match search(spec.assumptions.len()) {
        Answer::Candidate(found) => {
            Ok(match reference::admits(&World::new(spec, &found.instance), &mut budget(CHECKING_ONE_INSTANCE)) {
                Ok(Ok(())) => Ok(found.instance),
                Ok(Err(_)) => Err(Reason::internal("the solver's instance breaks the assumptions")),
                Err(_) => Err("checking them on one instance takes too long".into()),
            })
        }
        Answer::Unknown(reason) => Ok(Err(reason.into())),
        Answer::Proved(_) => {
            let counts: Vec<usize> = (0..spec.assumptions.len()).collect();
            let met = counts.partition_point(|&count| !matches!(search(count), Answer::Proved(_)));
            Err(contradiction(match met.checked_sub(1) {
                Some(at) => Error::at(
                    spec.assumptions[at].span,
                    "contradictory assumptions: nothing satisfies this one, given the ranges and those before it",
                ),
                None => empty_table_range(spec),
            }))
        }
    }
}

fn empty_table_range(spec: &Spec) -> Error {
    let symbolic = Symbolic::assuming(spec, 0);
    // The first facts are the tables' own, in order.
    let culprit = spec
        .tables
        .iter()
        .zip(&symbolic.facts.ground)
        .min_by_key(|(_, fact)| symbolic.terms.constant(**fact).map_or(1, |truth| 2 * truth));
    let table = culprit.expect("without tables or assumptions, any parameters will do").0;
    Error::at(table.span, format!("contradictory range: no value of `{}` satisfies its `min` and `max`", table.name))
}

fn contradiction(error: Error) -> Error {
    error.of_kind(ErrorKind::ContradictoryAssumptions).help("a proof about no instance at all would mean nothing")
}
