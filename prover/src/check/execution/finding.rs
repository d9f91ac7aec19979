//! A violation as a counterexample.

use super::{Checked, Found, instances, miniature};
use crate::check::{Counterexample, Kernel};
use crate::prove::Method;
use crate::reference::Fault;
use crate::reference::execute::{Cause, Moment, Violation};
use crate::reference::order::{Finding, on_device};
use crate::spec::program::{Action, RefId, Statement, StatementId};
use crate::spec::{Axis, Instance, Label, Origin, Point, Program, RuleId, Spec, Subject};

/// What a counterexample from a run has in place of points that the kernel's spec could replay.
#[derive(Clone, Debug)]
pub struct Executed {
    /// The program's own parameters and tables, and the values that they had.
    pub launch: Spec,
    pub instance: Instance,
    /// The cluster's axes and the loops at the fault. For a pipeline, the launch's step comes first.
    pub variables: Vec<(String, i128)>,
    /// The line at fault. A site may stand for several lines, and may use a division from another.
    pub origin: Option<Origin>,
    /// For garbage: where it was read, and the name of the ref that it was in.
    pub came_from: Option<(String, Option<Origin>)>,
    rule: RuleId,
    pub cause: Cause,
}

impl Executed {
    /// For a check that needs the program's order. `kernel` is the launch's flattened spec.
    pub(in crate::check) fn of_contents(
        program: &Program,
        kernel: &Spec,
        label: &Label,
        instance: Instance,
        violation: Violation,
    ) -> Counterexample {
        let origin = |id| program.statements().find(|it| Some(it.id) == id).and_then(|it| program.origin(it)).cloned();
        let moment = &violation.moment;
        let point =
            |step: &Vec<i128>| Point { step: step.clone(), cluster: moment.cluster.clone(), ..Point::default() };
        let (points, block, came_from) = match &violation.cause {
            Cause::Stale { steps, block, .. } => (steps.iter().map(point).collect(), Some(block), None),
            Cause::Race { earlier, element, .. } => {
                (vec![point(&earlier.step), point(&moment.step)], Some(element), None)
            }
            Cause::Unstored { spot, in_a_block: false } => (vec![], Some(&spot.element), None),
            Cause::Unstored { spot, .. } => (vec![point(&moment.step)], Some(&spot.element), None),
            Cause::Garbage { trail, spot } => {
                let from = (program[trail.from].label.clone(), origin(trail.read_by));
                (vec![point(&moment.step)], spot.as_ref().map(|spot| &spot.element), Some(from))
            }
            _ => (vec![point(&moment.step)], None, None),
        };
        let points = points.into_iter().filter(|it: &Point| it.step.len() == program.launch.grid.len()).collect();
        Counterexample {
            instance: instances::by_name(&program.launch, &instance, kernel, None),
            fault: Fault { points, block: block.cloned(), ..violation.describe(program, &label.name, label.span) },
            earliest: true,
            method: Method::Execution,
            executed: Some(Box::new(Executed {
                launch: program.launch.clone(),
                instance,
                variables: moment.variables(program),
                origin: origin(violation.statement).or_else(|| origin(last_store(program, violation.of?))),
                came_from,
                rule: violation.rule,
                cause: violation.cause,
            })),
        }
    }

    /// For a rule about order. `kernel` is the launch's flattened spec.
    pub(in crate::check) fn of_order(
        program: &Program,
        kernel: &Spec,
        instance: Instance,
        finding: Finding,
    ) -> Counterexample {
        let event = finding.at_fault().clone();
        let point = Point { step: event.step, cluster: event.who.block, ..Point::default() };
        let points = [point].into_iter().filter(|it| it.step.len() == program.launch.grid.len()).collect();
        let instance = on_device(program, &instance, &event.who.device);
        Counterexample {
            instance: instances::by_name(&program.launch, &instance, kernel, None),
            fault: Fault { message: finding.message.clone(), label: finding.label.clone(), points, ..Fault::default() },
            earliest: true,
            method: Method::Execution,
            executed: Some(Box::new(Executed {
                launch: program.launch.clone(),
                instance,
                variables: event.loops,
                origin: event.origin,
                came_from: None,
                rule: finding.rule,
                cause: Cause::Order(finding.into()),
            })),
        }
    }

    /// A tiny kernel whose one check is refuted by the same numbers, for pictures and replays.
    pub fn miniature(&self, name: &str) -> Option<Kernel> {
        miniature::kernel(name, self.rule, &self.cause)
    }
}

/// `kernel` is the launch's flattened spec.
pub(super) fn counterexample(
    program: &Program,
    kernel: &Spec,
    flattened: &Checked,
    subject: Subject,
    found: Found,
) -> Counterexample {
    let (spec, Found { instance, violation, exact }) = (flattened.spec, found);
    let (label, moment) = (spec.label(subject), &violation.moment);
    let span = match subject {
        Subject::Site(n) => spec.sites[n].index_span,
        Subject::Operand(n) => spec.operands[n].map_span,
        Subject::Grid | Subject::Note(_) => label.span,
    };
    // A pipeline's grid may start with the launch's axes that share it out among cores.
    let of_the_launch = |axis: &Axis| kernel.grid.iter().position(|it| it.name.is_some() && it.name == axis.name);
    let in_the_pipeline = |own: Vec<i128>| {
        let cores = spec.grid.iter().take(spec.grid.len().saturating_sub(own.len())).filter_map(of_the_launch);
        Point { step: cores.filter_map(|axis| moment.step.get(axis).copied()).chain(own).collect(), ..Point::default() }
    };
    let point = |moment: &Moment| match flattened.pipeline {
        Some(_) => {
            let own = moment.loops.iter().filter(|counter| Some(counter.statement) == flattened.pipeline);
            in_the_pipeline(own.map(|counter| counter.value).collect())
        }
        None => Point { step: moment.step.clone(), cluster: moment.cluster.clone(), ..Point::default() },
    };
    let (points, block) = match &violation.cause {
        Cause::Revisit { steps, block, .. } => (steps.clone().map(in_the_pipeline).into(), Some(block)),
        Cause::Race { earlier, element, .. } => (vec![point(earlier), point(moment)], Some(element)),
        Cause::Block { block, .. } => (vec![point(moment)], Some(block)),
        _ => (vec![point(moment)], None),
    };
    let fault = Fault { points, block: block.cloned(), ..violation.describe(program, &label.name, span) };

    let outer = moment.step.iter().enumerate().filter(|_| flattened.pipeline.is_some());
    let variables = outer.map(|(axis, &at)| (format!("program_id({axis})"), at)).chain(moment.variables(program));
    let at_fault = match violation.cause {
        Cause::Undefined { by, .. } | Cause::Promise { by, .. } => by,
        _ => violation.statement,
    };
    let statement =
        program.statements().find(|it| Some(it.id) == at_fault && !matches!(it.action, Action::Pipeline(_)));
    let at_the_start = moment.step.iter().chain(moment.loops.iter().map(|it| &it.value)).all(|&at| at == 0);
    Counterexample {
        instance: instances::by_name(&program.launch, &instance, spec, None),
        fault,
        earliest: exact || at_the_start,
        method: Method::Execution,
        executed: Some(Box::new(Executed {
            launch: program.launch.clone(),
            instance,
            variables: variables.collect(),
            origin: statement.and_then(|statement| program.origin(statement)).cloned(),
            came_from: None,
            rule: violation.rule,
            cause: violation.cause,
        })),
    }
}

/// The line to look at, for a fault of an output that no one statement has.
fn last_store(program: &Program, of: RefId) -> Option<StatementId> {
    let stores = |statement: &&Statement| match &statement.action {
        Action::Write(write) => write.view.of == of,
        Action::Copy(copy) => copy.destination.as_ref().is_some_and(|view| view.of == of),
        _ => false,
    };
    program.statements().filter(stores).filter(|it| it.line.is_some()).last().map(|it| it.id)
}
