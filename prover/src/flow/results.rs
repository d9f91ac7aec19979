//! What a kernel leaves in its int32 outputs, for the kernels that take them as tables.
//!
//! An entry is a formula in its indices and in the kernel's own tables. A part that has no formula becomes a free
//! value within its interval, so the description covers every real result.

use rustc_hash::FxHashMap;

use super::flatten::Context;
use super::intervals::Intervals;
use super::questions::Questions;
use super::record::Record;
use super::terms::{Interval, Node, Term, Time, Var, spelling};
use super::{Prover, search, walk};
use crate::deep;
use crate::spec::graph::{Binary, Unary};
use crate::spec::program::RefId;
use crate::spec::{Program, Result, Setting, Spec};

/// A longer formula costs its readers more than it tells them.
const MOST_PARTS: usize = 2000;

/// Any one entry of an output, once the kernel has ended.
pub struct Entry {
    pub of: RefId,
    pub lanes: Vec<Var>,
    pub value: Term,
}

/// Each part comes after its operands, which it names by their positions.
#[derive(Default)]
pub struct Results {
    pub parts: Vec<Part>,
    /// The name of each output, with the part that is its entry.
    pub outputs: Vec<(String, usize)>,
}

pub enum Part {
    Number(i128),
    Truth(bool),
    /// The entry's index on this axis.
    Index(usize),
    /// An entry of a table, or a parameter.
    Read(String, Vec<usize>),
    /// An operator or a function, as format 1 spells it. `if` takes the test first.
    Operation(String, Vec<usize>),
    /// Unless it is `shared`, each entry has its own.
    Free {
        low: i64,
        high: i64,
        shared: bool,
        reason: String,
    },
}

pub fn results(program: &Program, settings: &[Setting], prover: &dyn Prover) -> Result<Results> {
    let mut context = Context::new(program, settings, walk::read(program, settings, prover, true)?);
    if !search::without_needs(&mut context, &mut Questions::new(prover, &program.launch))? {
        return Ok(Results::default());
    }
    let mut record = context.record;
    let entries = std::mem::take(&mut record.results);
    let values = record.terms.resolve_all(entries.iter().map(|entry| entry.value));
    let (record, launch) = (&record, &program.launch);
    let intervals = Intervals::new(record, launch);
    let mut writer = Writer { record, launch, intervals, parts: vec![], done: FxHashMap::default() };
    let outputs = entries.iter().zip(values).map(|(Entry { of, lanes, .. }, value)| {
        let is_short = record.terms.parts([value]).len() <= MOST_PARTS;
        (program[*of].label.clone(), writer.position(value, lanes, is_short))
    });
    Ok(Results { outputs: outputs.collect(), parts: writer.parts })
}

struct Writer<'a> {
    record: &'a Record<'a>,
    launch: &'a Spec,
    intervals: Intervals<'a>,
    parts: Vec<Part>,
    done: FxHashMap<Term, usize>,
}

impl Writer<'_> {
    fn position(&mut self, term: Term, lanes: &[Var], in_full: bool) -> usize {
        if let Some(&known) = self.done.get(&term) {
            return known;
        }
        let (record, launch) = (self.record, self.launch);
        let part = match record.terms[term] {
            Node::Var(var) if let Some(axis) = lanes.iter().position(|&lane| lane == var) => Part::Index(axis),
            // Most often, the arm that is never taken has what the output held at first.
            Node::Select { test, then, otherwise, .. }
                if let Some(outcome) = self.intervals.of(test).and_then(Interval::single) =>
            {
                return deep(|| self.position(if outcome == 0 { otherwise } else { then }, lanes, in_full));
            }
            ref node if in_full && is_plain(record, launch, term) => {
                let operands = node.operands().into_iter().map(|it| deep(|| self.position(it, lanes, true)));
                operation(node, launch, operands.collect())
            }
            _ => free(record, term, self.intervals.of(term).unwrap_or(Interval::ANY)),
        };
        self.parts.push(part);
        *self.done.entry(term).or_insert(self.parts.len() - 1)
    }
}

/// Whether it is an operation that is defined for all its operands.
fn is_plain(record: &Record, launch: &Spec, term: Term) -> bool {
    match record.terms[term] {
        Node::Var(_) | Node::Exact(_) => false,
        Node::Read(table, _) => table.0 < launch.tables.len(),
        Node::Binary(op, _, right) => op != Binary::MultipleOf && !record.terms.can_be_undefined(op, right),
        _ => true,
    }
}

fn operation(node: &Node, launch: &Spec, operands: Vec<usize>) -> Part {
    let name = match *node {
        Node::Int(value) => return Part::Number(value),
        Node::Bool(flag) => return Part::Truth(flag),
        Node::Param(id) => return Part::Read(launch.params[id.0].name.clone(), operands),
        Node::Read(id, _) => return Part::Read(launch.tables[id.0].name.clone(), operands),
        Node::Unary(Unary::Cast { bits, signed }, _) => {
            return Part::Operation(format!("{}int{bits}", if signed { "" } else { "u" }), operands);
        }
        Node::Unary(Unary::Neg, _) => "neg",
        Node::Unary(Unary::Invert, _) => "~",
        Node::Unary(Unary::Abs, _) => "abs",
        Node::Traced(_) => "traced",
        Node::Not(_) => "not",
        Node::Binary(op, ..) => spelling(op).0,
        Node::Select { .. } => "if",
        Node::Var(_) | Node::Exact(_) => unreachable!("it is plain"),
    };
    Part::Operation(name.to_owned(), operands)
}

fn free(record: &Record, term: Term, Interval { low, high }: Interval) -> Part {
    let (terms, variables) = (&record.terms, record.terms.variables([term]));
    let shared =
        variables.iter().all(|&var| terms[var].time.tick < Time::LAST.tick && terms[var].time.inside.is_none());
    let reason = variables.iter().find_map(|&var| terms.unknown(var)).map(|unknown| unknown.reason.clone());
    Part::Free { low, high, shared, reason: reason.unwrap_or("gridproof has no formula for its entries".into()) }
}
