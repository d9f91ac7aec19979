//! The prover's verdicts on a program, each with the statements that it is about.

use std::fmt;
use std::sync::Arc;

use gridproof::check::{self, Options, Status, Verdict};
use gridproof::spec::program::{RefId, StatementId};
use gridproof::spec::{self, Instance, Program, RuleId, Spec, Subject};

/// A statement and the ref that it touches, as a violation gives them.
pub type Place = (Option<StatementId>, Option<RefId>);

pub struct Claim {
    pub rule: RuleId,
    pub verdict: Verdict,
    /// If it is refuted, the counterexample's values.
    pub witness: Option<Witness>,
    pub name: String,
    /// Whether it needs the order of the statements.
    pub is_a_goal: bool,
    /// `None` for a part of the program that was not analysed, which may be any.
    places: Option<Vec<Place>>,
}

/// A value for each parameter and table of the program, but for those that flattening left out as unused.
pub struct Witness {
    params: Vec<Option<i128>>,
    tables: Vec<Option<Arc<[i32]>>>,
}

impl Witness {
    fn new(launch: &Spec, of: &Spec, instance: &Instance) -> Self {
        let params = launch.params.iter().map(|own| of.params.iter().position(|it| it.name == own.name));
        let tables = launch.tables.iter().map(|own| of.tables.iter().position(|it| it.name == own.name));
        Witness {
            params: params.map(|at| Some(instance.params[at?])).collect(),
            tables: tables.map(|at| Some(instance.tables[at?].clone())).collect(),
        }
    }

    /// The instance with these values, and with those of `any` for the rest.
    pub fn completed(&self, any: &Instance) -> Instance {
        Instance {
            params: self.params.iter().zip(&any.params).map(|(own, any)| own.unwrap_or(*any)).collect(),
            tables: self.tables.iter().zip(&any.tables).map(|(own, any)| own.as_ref().unwrap_or(any).clone()).collect(),
        }
    }
}

pub struct Claims {
    pub checks: Vec<Claim>,
    /// The rules about order that are proved with no run, whatever then became of their checks.
    pub by_flow: Vec<RuleId>,
}

pub fn of(program: &Program, options: &Options) -> spec::Result<Claims> {
    let flattened = check::flatten(program, &[], options, true)?;
    let kernels = check::check_flattened(program, &[], &flattened, options)?;
    let mut bounds = kernels.iter().flat_map(|kernel| &kernel.checks).filter(|it| it.rule.id == RuleId::RefBounds);
    let is_in_bounds = bounds.all(|check| check.verdict.status() == Status::Proved);
    let counts = program.refs.iter().any(|own| !own.holds_data());
    let by_flow = if is_in_bounds && counts { check::prove_order(program, &[], options)?.proved } else { vec![] };
    let claims = kernels.into_iter().zip(&flattened).flat_map(|(kernel, flat)| {
        let of_site = |n: usize| flat.sites[n].iter().map(|&(statement, of)| (Some(statement), of));
        kernel.checks.into_iter().chain(kernel.undecided).map(move |check| {
            let (rule, subject) = (check.rule.id, check.subject);
            let places = match subject {
                Subject::Site(_) if rule == RuleId::ParallelRace => {
                    Some(flat.spec.writers(subject, rule).into_iter().flat_map(of_site).collect())
                }
                // A read in one of the launch's index maps belongs to no statement.
                Subject::Site(n) if flat.sites[n].is_empty() => Some(vec![(None, None)]),
                Subject::Site(n) => Some(of_site(n).collect()),
                Subject::Operand(n) => Some(vec![(flat.pipeline, Some(flat.operands[n]))]),
                Subject::Grid => Some(vec![(flat.pipeline, None)]),
                // A check that needs the program's order has an oracle of its own.
                Subject::Note(n) if n >= flat.spec.notes.len() => Some(vec![]),
                Subject::Note(_) => None,
            };
            let witness = check.verdict.counterexample().map(|found| match &found.executed {
                Some(executed) => Witness::new(&program.launch, &executed.launch, &executed.instance),
                None => Witness::new(&program.launch, &flat.spec, &found.instance),
            });
            let is_a_goal = matches!(subject, Subject::Note(n) if n >= flat.spec.notes.len());
            Claim {
                rule,
                witness,
                verdict: check.verdict,
                name: kernel.spec.label(subject).name.clone(),
                is_a_goal,
                places,
            }
        })
    });
    Ok(Claims { checks: claims.collect(), by_flow })
}

impl Claim {
    /// With no ref, the place is the whole statement.
    pub fn is_about(&self, (statement, of): Place) -> bool {
        let is_it = |own: &Place| own.0 == statement && (of.is_none() || own.1 == of);
        self.places.as_ref().is_none_or(|places| places.iter().any(is_it))
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of `{}`", self.rule, self.name)
    }
}
