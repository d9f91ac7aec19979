//! The report for programs. Fields are only ever added.

use serde::Serialize;
use serde::ser::Serializer;
use serde_json::value::RawValue;

use super::{events, extent};
use gridproof::check::{self, Verdict};
use gridproof::reference::World;
use gridproof::reference::judges::memory::Tenant;
use gridproof::reference::order;
use gridproof::spec::{Error, Origin, Source, Spec, Subject};

const SCHEMA: u32 = 1;

/// One kernel or one error, already serialised, so that a batch need not keep its specs.
pub type Fragment = Box<RawValue>;

#[derive(Serialize)]
struct Report<'a> {
    schema: u32,
    kernels: &'a [Fragment],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    errors: &'a [Fragment],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
}

#[derive(Serialize)]
struct KernelEntry<'a> {
    name: &'a str,
    path: &'a str,
    verdict: &'static str,
    /// The verdict is then "proved" only in that nothing fails.
    all_waived: bool,
    checks: Vec<Check<'a>>,
    undecided: Vec<Undecided<'a>>,
    ranges: Vec<String>,
    assumptions: Vec<String>,
    concrete: Pairs<String, String>,
    unexamined: Vec<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    may_not_run: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<Fix<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    safe_when: Option<&'a [String]>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
}

#[derive(Serialize)]
struct Undecided<'a> {
    rule: &'static str,
    subject: &'a str,
    reason: Option<&'a str>,
    location: Option<Location<'a>>,
}

#[derive(Serialize)]
struct Fix<'a> {
    repairs: Vec<Repair<'a>>,
    changes_result: bool,
    diff: String,
}

#[derive(Serialize)]
struct Repair<'a> {
    action: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<Location<'a>>,
}

#[derive(Serialize)]
struct Failing<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<&'a [Vec<i128>]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blocks: Option<&'a [Vec<i128>]>,
    more: Option<bool>,
}

#[derive(Serialize)]
struct Check<'a> {
    rule: &'static str,
    subject: &'a str,
    verdict: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    internal_error: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<Location<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    counterexample: Option<Counterexample<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    counterexamples: Option<Failing<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    safe_when: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedies: Option<&'a Vec<String>>,
}

#[derive(Serialize)]
pub struct Location<'a> {
    pub file: &'a str,
    pub line: usize,
    pub column: usize,
}

#[derive(Serialize)]
struct Counterexample<'a> {
    steps: Vec<&'a [i128]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    block: Option<&'a [i128]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base_index: Option<i128>,
    params: Pairs<&'a str, i128>,
    tables: Pairs<&'a str, Nested<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    loops: Option<Pairs<String, i128>>,
    /// Present only to say that it is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    earliest: Option<bool>,
    /// For each axis of an output, the first of the elements at fault and the one after the last.
    #[serde(skip_serializing_if = "Option::is_none")]
    elements: Option<&'a [(i128, i128)]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    read_from: Option<Read<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    events: Option<Vec<Event<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    buffers: Vec<Buffer<'a>>,
}

#[derive(Serialize)]
struct Buffer<'a> {
    name: &'a str,
    shape: &'a [i128],
    dtype: &'static str,
    copies: i128,
    bytes: i128,
    padding: i128,
}

impl<'a> From<&'a Tenant> for Buffer<'a> {
    fn from(Tenant { name, shape, dtype, copies, bytes, padding, .. }: &'a Tenant) -> Self {
        Buffer { name, shape, dtype: dtype.name, copies: *copies, bytes: *bytes, padding: *padding }
    }
}

#[derive(Serialize)]
struct Event<'a> {
    kind: &'static str,
    text: &'a str,
    thread: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    device: &'a [i128],
    step: &'a [i128],
    loops: Pairs<&'a str, i128>,
    location: Option<Location<'a>>,
    in_flight: bool,
    at_fault: bool,
}

impl<'a> From<&'a order::Event> for Event<'a> {
    fn from(event: &'a order::Event) -> Self {
        Event {
            kind: event.kind.name(),
            text: &event.text,
            thread: &event.thread,
            device: &event.who.device,
            step: &event.step,
            loops: Pairs(event.loops.iter().map(|(name, value)| (name.as_str(), *value)).collect()),
            location: event.origin.as_ref().map(Location::from),
            in_flight: event.in_flight.is_some(),
            at_fault: event.is_at_fault,
        }
    }
}

#[derive(Serialize)]
struct Read<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<Location<'a>>,
}

impl<'a> From<&'a Origin> for Location<'a> {
    fn from(origin: &'a Origin) -> Self {
        let column = 1 + origin.text.chars().take_while(|c| c.is_whitespace()).count();
        Location { file: &origin.file, line: origin.line, column }
    }
}

#[derive(Serialize)]
struct InputError<'a> {
    path: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<Location<'a>>,
    message: &'a str,
}

/// An object that keeps its order.
struct Pairs<K, V>(Vec<(K, V)>);

impl<K: Serialize, V: Serialize> Serialize for Pairs<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

/// A table's values, nested as its shape is.
struct Nested<'a> {
    values: &'a [i32],
    shape: Vec<i128>,
}

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.shape[..] {
            [] => self.values[0].serialize(serializer),
            [rows, _, ..] if !self.values.is_empty() => {
                let rows = self.values.chunks(self.values.len() / rows as usize);
                serializer.collect_seq(rows.map(|values| Nested { values, shape: self.shape[1..].to_vec() }))
            }
            _ => self.values.serialize(serializer),
        }
    }
}

pub fn report(kernels: &[Fragment], errors: &[Fragment]) -> String {
    report_with_notes(kernels, errors, &[])
}

/// The notes are about the whole run.
pub fn report_with_notes(kernels: &[Fragment], errors: &[Fragment], notes: &[String]) -> String {
    fragment(&Report { schema: SCHEMA, kernels, errors, notes }).get().to_owned()
}

pub(super) fn fragment(value: &impl Serialize) -> Fragment {
    serde_json::value::to_raw_value(value).expect("every key is a string")
}

pub fn input_error(path: &str, source: Option<&Source>, error: &Error) -> Fragment {
    let position = source.zip(error.span).map(|(source, span)| source.position(span));
    fragment(&InputError {
        path,
        location: position.map(|(line, column)| Location { file: path, line, column }),
        message: &error.message,
    })
}

pub fn kernel(kernel: &check::Kernel) -> Fragment {
    kernel_in(kernel, &kernel.spec.source.path)
}

/// For a spec that was never a file: its path is that of the Python that it came from.
pub fn traced_kernel(kernel: &check::Kernel) -> Fragment {
    kernel_in(kernel, kernel.spec.label.origin.as_ref().map_or(&kernel.spec.source.path, |it| &it.file))
}

fn kernel_in(kernel: &check::Kernel, path: &str) -> Fragment {
    let spec = &kernel.spec;
    let checks = kernel.checks.iter().enumerate().map(|(at, check)| {
        let found = check.verdict.counterexample();
        let method = match &check.verdict {
            Verdict::Proved(method) => Some(method.name()),
            _ => found.map(|found| found.method.name()),
        };
        Check {
            rule: check.rule.id.name(),
            subject: &spec.label(check.subject).name,
            verdict: check.verdict.status().name(),
            method,
            reason: check.verdict.reason(),
            internal_error: check.verdict.is_internal_error(),
            message: found.map(|found| found.fault.message.as_str()),
            location: location(kernel, check),
            counterexample: found.map(|found| counterexample(spec, check.subject, found)),
            counterexamples: kernel.advice.failing.get(&at).map(|failing| Failing {
                steps: (!failing.blocks).then_some(&failing.places),
                blocks: failing.blocks.then_some(&failing.places),
                more: failing.more,
            }),
            safe_when: kernel.advice.condition_for(at),
            remedies: kernel.advice.remedies.get(&at),
        }
    });
    let undecided = kernel.undecided.iter().map(|check| Undecided {
        rule: check.rule.id.name(),
        subject: &spec.label(check.subject).name,
        reason: check.verdict.reason(),
        location: location(kernel, check),
    });
    fragment(&KernelEntry {
        name: &spec.name,
        path,
        verdict: kernel.status().name(),
        all_waived: !kernel.checks.is_empty() && kernel.standing() == check::Status::Waived,
        checks: checks.collect(),
        undecided: undecided.collect(),
        ranges: extent::ranges(spec),
        assumptions: extent::assumptions(spec),
        concrete: Pairs(extent::concrete(spec)),
        unexamined: extent::unexamined(spec),
        may_not_run: spec.remarks.may_not_run.as_deref(),
        fix: kernel.advice.fix.as_ref().map(|fix| Fix {
            repairs: fix
                .repairs
                .iter()
                .map(|each| Repair {
                    action: &each.action,
                    change: each.change,
                    location: each.at.as_ref().map(Location::from),
                })
                .collect(),
            changes_result: fix.repairs.iter().any(|each| each.change.is_some()),
            diff: super::advice::patch(fix),
        }),
        safe_when: kernel.advice.condition.as_ref().filter(|it| it.complete).map(|it| &it.statements[..]),
        notes: &kernel.advice.notes,
    })
}

/// Where to look for a check that is refuted or unknown.
pub fn location<'a>(kernel: &'a check::Kernel, check: &'a check::Check) -> Option<Location<'a>> {
    let (spec, label) = (&kernel.spec, kernel.spec.label(check.subject));
    let span = match &check.verdict {
        Verdict::Refuted(found) => found.fault.span,
        Verdict::Unknown(_) => label.span,
        Verdict::Proved(_) | Verdict::Waived(_) => return None,
    };
    Some(match kernel.origin(check) {
        Some(origin) => origin.into(),
        None => {
            let (line, column) = spec.source.position(span);
            Location { file: &spec.source.path, line, column }
        }
    })
}

fn counterexample<'a>(spec: &'a Spec, subject: Subject, found: &'a check::Counterexample) -> Counterexample<'a> {
    let (fault, (spec, instance)) = (&found.fault, found.inputs(spec));
    let tables = spec.tables.iter().zip(&instance.tables).zip(World::new(spec, instance).table_shapes);
    let tables = tables.filter(|((table, _), _)| table.computed.is_none());
    Counterexample {
        steps: fault.points.iter().map(|point| &point.step[..]).collect(),
        block: fault.block.as_deref(),
        base_index: fault.base,
        params: Pairs(
            spec.params.iter().map(|param| param.name.as_str()).zip(instance.params.iter().copied()).collect(),
        ),
        tables: Pairs(tables.map(|((table, values), shape)| (table.name.as_str(), Nested { values, shape })).collect()),
        loops: match (&found.executed, subject, fault.points.last()) {
            (Some(run), ..) => Some(Pairs(run.variables.clone())),
            (None, Subject::Site(n), Some(point)) => Some(Pairs(spec.variables(n, point))),
            _ => None,
        },
        earliest: (!found.earliest).then_some(false),
        elements: found.executed.as_ref().and_then(|run| run.cause.spot()).map(|spot| &spot.region[..]),
        read_from: found
            .executed
            .as_ref()
            .and_then(|run| run.came_from.as_ref())
            .map(|(name, origin)| Read { name, location: origin.as_ref().map(Location::from) }),
        events: events::finding(found).map(|finding| finding.events.iter().map(Event::from).collect()),
        buffers: fault.tenants.iter().map(Buffer::from).collect(),
    }
}
