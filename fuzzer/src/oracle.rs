//! Asks every way of deciding about one case, and holds the answers against the reference engine.

use std::panic::{AssertUnwindSafe, catch_unwind};

use gridproof::check::{self, Counterexample, Engine, Options, Planned, Status, Verdict};
use gridproof::prove::smt::Encoding;
use gridproof::reference::{self, Budget, World};
use gridproof::rules;
use gridproof::spec::syntax::{Kind, Name};
use gridproof::spec::{self, ErrorKind, Input, Instance, RuleId, Spec};
use itertools::Itertools;
use serde_json::Value;

use crate::case::Planted;
use crate::sample::Sampler;
use crate::{Case, Dice, document, inexact, programs, round_trip, seeded_bytes};

/// In the reference engine's units.
const ENUMERATION: u64 = 1 << 15;
const ONE_WALK: u64 = 1 << 16;
const SAMPLES: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disagreement {
    /// Which oracle objected. Shrinking keeps this the same.
    pub kind: &'static str,
    pub message: String,
}

/// The product's verdict on the case's focus, or `None` if the spec is rightly refused.
pub type Examined = Result<Option<Status>, Disagreement>;

pub(crate) fn disagree<T>(kind: &'static str, message: impl Into<String>) -> Result<T, Disagreement> {
    Err(Disagreement { kind, message: message.into() })
}

pub fn examine(case: &Case) -> Examined {
    examine_by_rule(case).map(|(_, status)| status)
}

/// The same, with the rule that a campaign counts it under.
pub fn examine_by_rule(case: &Case) -> Result<(Option<RuleId>, Option<Status>), Disagreement> {
    catch_unwind(AssertUnwindSafe(|| examine_unguarded(case)))
        .unwrap_or_else(|_| disagree("panic", "gridproof panicked"))
}

fn examine_unguarded(case: &Case) -> Result<(Option<RuleId>, Option<Status>), Disagreement> {
    match case.input() {
        Ok(Input::Spec(spec)) => Ok((case.focus.map(|rule| rule.id), examine_spec(case, *spec)?)),
        Ok(Input::Program(program)) => {
            let focus = case.focus.map(|rule| rule.id).filter(|id| id.needs_a_program());
            let only = RuleId::ORDER.into_iter().filter(|_| focus.is_some_and(RuleId::is_about_order)).map(rules::get);
            let options = Options { strict: false, only: only.collect(), ..case.options() };
            programs::oracle::examine(&program, focus, &options).map(Option::unzip)
        }
        // Constants at the edges of int32 are drawn on purpose, and sometimes meet.
        Err(error) if error.kind == ErrorKind::ConstantOverflow => Ok((None, None)),
        Err(error) => disagree("invalid", format!("the spec does not parse: {}", error.message)),
    }
}

fn examine_spec(case: &Case, spec: Spec) -> Examined {
    round_trip::check(&spec).or_else(|message| disagree("round-trip", message))?;
    let options = case.options();
    match check::admit(&spec, &options) {
        Ok(None) => {}
        Ok(Some(doubt)) if doubt.internal => return disagree("internal", doubt.text),
        Ok(Some(_)) => return Ok(Some(Status::Unknown)),
        Err(error) if error.kind == ErrorKind::ContradictoryAssumptions && admits_any(&spec, &options) => {
            return disagree("admission", "the assumptions are called contradictory, but an instance meets them");
        }
        Err(_) => return Ok(None),
    }
    let mut status = None;
    for planned in check::plan(&spec, &Options { only: vec![], ..options.clone() })
        .into_iter()
        .filter(|planned| planned.waived.is_none())
    {
        let trial = Trial { case, spec: &spec, options: &options, planned };
        if matches!(trial.planned.subject, spec::Subject::Note(_)) {
            continue;
        } else if case.focus.is_none_or(|rule| rule.id == trial.planned.rule.id) {
            status = status.max(Some(trial.in_full()?));
            if let Some(rule) = rules::margin(&spec, trial.planned.rule.id, trial.planned.subject) {
                Trial { planned: Planned { rule, ..trial.planned }, ..trial }.in_full()?;
            }
        } else if let cheap @ (Verdict::Proved(_) | Verdict::Refuted(_)) = trial.ask(Engine::Shortcuts)? {
            trial.judge(&[(Engine::Shortcuts, cheap)], ENUMERATION / 8)?;
        }
    }
    Ok(status)
}

fn admits_any(spec: &Spec, options: &Options) -> bool {
    reference::each_instance(spec, &mut Budget { left: ONE_WALK, cancel: &options.cancel }, |_, _| Ok(Some(())))
        == Ok(Some(()))
}

/// Where a refutation says the earliest fault is: its last step, or for coverage its block.
fn place(fault: &reference::Fault) -> Vec<i128> {
    fault.points.last().map_or_else(|| fault.block.clone().unwrap_or_default(), |point| point.step.clone())
}

struct Trial<'a> {
    case: &'a Case,
    spec: &'a Spec,
    options: &'a Options,
    planned: Planned,
}

impl Trial<'_> {
    fn object<T>(&self, kind: &'static str, engine: Engine, what: String) -> Result<T, Disagreement> {
        disagree(
            kind,
            format!(
                "{} of `{}`, by {engine:?}: {what}",
                self.planned.rule.id,
                self.spec.label(self.planned.subject).name
            ),
        )
    }

    fn ask(&self, engine: Engine) -> Result<Verdict, Disagreement> {
        match check::decide(
            self.spec,
            self.planned.rule,
            self.planned.subject,
            &Options { engine, ..self.options.clone() },
        ) {
            Verdict::Unknown(reason) if reason.internal => self.object("internal", engine, reason.text),
            verdict => Ok(verdict),
        }
    }

    fn in_full(&self) -> Result<Status, Disagreement> {
        let engines = [Engine::Shortcuts, Engine::Smt(Some(Encoding::Int)), Engine::Smt(Some(Encoding::BitVector))];
        let engines = engines.into_iter().take(if self.case.bit_vectors { 3 } else { 2 });
        let mut answers: Vec<(Engine, Verdict)> =
            engines.map(|engine| Ok((engine, self.ask(engine)?))).collect::<Result<_, _>>()?;
        // `Auto` only combines the others, so it is asked where it could differ or nothing has decided.
        if self.case.bit_vectors || answers.iter().all(|answer| answer.1.status() == Status::Unknown) {
            answers.push((Engine::Auto, self.ask(Engine::Auto)?));
        }
        let walked = self.judge(&answers, ENUMERATION)?;
        answers.retain(|answer| answer.1.status() != Status::Unknown);
        let Some((engine, verdict)) = answers.first() else { return Ok(Status::Unknown) };
        if let Some((other, _)) = answers.iter().find(|answer| answer.1.status() != verdict.status()) {
            return self.object(
                "verdict",
                *engine,
                format!("{}, but {other:?} says otherwise", verdict.status().name()),
            );
        }
        if !walked {
            answers.iter().try_for_each(|(engine, verdict)| self.as_planted(*engine, verdict))?;
            self.survives_sampling(*engine, verdict)?;
            self.survives_rewriting(*engine, verdict)?;
        }
        Ok(verdict.status())
    }

    fn walk(&self, instance: &Instance) -> reference::Walked {
        check::walk(
            &World::new(self.spec, instance),
            self.planned.rule,
            self.planned.subject,
            &mut Budget { left: ONE_WALK, cancel: &self.options.cancel },
        )
    }

    /// Whether the spec admits the counterexample's instance, and its points fail there.
    fn really_happens(&self, Counterexample { instance, fault, .. }: &Counterexample) -> bool {
        let world = World::new(self.spec, instance);
        let admitted = reference::admits(&world, &mut Budget { left: ONE_WALK, cancel: &self.options.cancel });
        !matches!(admitted, Ok(Err(_)))
            && (fault.points.is_empty()
                || check::shows_fault(&world, self.planned.rule, self.planned.subject, &fault.points))
    }

    /// Holds answers against the reference engine. Returns whether that could walk enough to be sure.
    fn judge(&self, answers: &[(Engine, Verdict)], units: u64) -> Result<bool, Disagreement> {
        let mut sure = true;
        if let Some((engine, _)) = answers.iter().find(|answer| answer.1.status() == Status::Proved) {
            let budget = &mut Budget { left: units, cancel: &self.options.cancel };
            match reference::each_instance(self.spec, budget, |world, budget| {
                check::walk(world, self.planned.rule, self.planned.subject, budget)
            }) {
                Ok(Some(fault)) => {
                    return self.object("false-proof", *engine, format!("proved, but {}", fault.message));
                }
                walked => sure = walked.is_ok(),
            }
        }
        let refutations = answers.iter().filter_map(|(engine, verdict)| Some((*engine, verdict.counterexample()?)));
        for (engine, found) in refutations.clone().dedup_by(|a, b| a.1.instance == b.1.instance) {
            if let Some(how) = inexact::avoidable(self.spec, self.planned.rule, self.planned.subject, &found.instance) {
                return self.object("loose", engine, format!("{}, but {how}", found.fault.message));
            }
        }
        // A walk tries every unknown value, and a fault is the earliest only for those that it reports.
        let ordered = !inexact::has_unknowns(self.spec, self.planned.subject);
        for (engine, found) in refutations {
            if !self.really_happens(found) {
                return self.object("false-alarm", engine, format!("{}, but not at that point", found.fault.message));
            }
            match self.walk(&found.instance) {
                Ok(None) => {
                    return self.object(
                        "false-alarm",
                        engine,
                        format!("{}, but a walk finds nothing", found.fault.message),
                    );
                }
                Ok(Some(first)) if ordered && found.earliest && place(&first) != place(&found.fault) => {
                    return self.object(
                        "earliest",
                        engine,
                        format!("the earliest fault is at {:?}, not {:?}", place(&first), place(&found.fault)),
                    );
                }
                walked => sure &= walked.is_ok(),
            }
        }
        Ok(sure)
    }

    fn as_planted(&self, engine: Engine, verdict: &Verdict) -> Result<(), Disagreement> {
        let as_planted = match (&self.case.planted, verdict.counterexample()) {
            (None, _) | (Some(Planted::Safe), None) => true,
            (Some(Planted::FaultAt(step)), Some(found)) => !found.earliest || place(&found.fault) == *step,
            _ => false,
        };
        if as_planted {
            Ok(())
        } else {
            self.object(
                "planted",
                engine,
                format!("{}, but the case is {:?}", verdict.status().name(), self.case.planted),
            )
        }
    }

    /// A proof must hold on instances beyond the first few that could be enumerated.
    fn survives_sampling(&self, engine: Engine, verdict: &Verdict) -> Result<(), Disagreement> {
        if verdict.status() != Status::Proved || self.spec.only_instance().is_some() {
            return Ok(());
        }
        let Ok(Ok(start)) = check::smallest_instance(self.spec, self.options) else { return Ok(()) };
        let (bytes, mut sampler) = (seeded_bytes(0, self.case.text.len() as u64, 2048), Sampler::new(self.spec, start));
        let dice = &mut Dice::new(&bytes);
        match (0..SAMPLES).find_map(|_| self.walk(sampler.next(dice)).ok().flatten()) {
            Some(fault) => {
                self.object("false-proof", engine, format!("proved, but on a sampled instance {}", fault.message))
            }
            None => Ok(()),
        }
    }

    /// A grid that cannot be walked must keep its verdict under changes that keep its meaning.
    fn survives_rewriting(&self, engine: Engine, verdict: &Verdict) -> Result<(), Disagreement> {
        let twin = self
            .spec
            .only_instance()
            .and_then(|_| disguised(&self.case.text))
            .and_then(|text| crate::case::load("twin.toml", &text).ok());
        let Some(twin) = twin.filter(|twin| {
            twin.sites.is_empty() && !self.spec.grid.is_empty() && self.planned.subject != spec::Subject::Grid
        }) else {
            return Ok(());
        };
        let again = check::decide(&twin, self.planned.rule, self.planned.subject, self.options);
        let step = |found: &Counterexample| {
            found.fault.points.last().filter(|_| found.earliest).map(|point| point.step.clone())
        };
        let moved = match (verdict.counterexample().and_then(step), again.counterexample().and_then(step)) {
            (Some(before), Some(after)) => after != [vec![0], before].concat(),
            _ => false,
        };
        if again.is_internal_error()
            || moved
            || (again.status() != Status::Unknown && again.status() != verdict.status())
        {
            return self.object(
                "rewrite",
                engine,
                "the answer changes with a leading axis of size 1 and `~~` on each axis".into(),
            );
        }
        Ok(())
    }
}

/// The same kernel with one more grid axis, of size 1, and each use of an axis inverted twice.
fn disguised(text: &str) -> Option<String> {
    let mut keys = document::keys(text)?;
    for (key, first) in
        [("grid", Value::from(1)), ("grid_names", "unit".into()), ("dimension_semantics", "parallel".into())]
    {
        keys.get_mut(key).and_then(Value::as_array_mut).into_iter().for_each(|list| list.insert(0, first.clone()));
    }
    document::rewrite(&mut keys, &mut |ast| {
        let Kind::Lambda { params, body, .. } = &mut ast.kind else { return };
        let axis = params.first().map(|name| name.text.clone());
        params.insert(0, Name { text: "unit".into(), span: ast.span });
        let mut pending = vec![&mut **body];
        while let Some(node) = pending.pop() {
            match &node.kind {
                Kind::Name(name) if Some(name) == axis.as_ref() => {
                    *node = document::parse(&format!("~~{name} + unit")).expect("this parses")
                }
                _ => pending.extend(node.children_mut()),
            }
        }
    });
    Some(spec::to_toml(&keys))
}
