//! What a kernel leaves in its int32 outputs, for the kernels that take them as tables.
//!
//! An entry is a formula in its indices and in the kernel's own tables. A part that has no formula becomes a free
//! value within its interval, so the description covers every real result.

use rustc_hash::FxHashMap;

use super::flatten::Context;
use super::intervals::Intervals;
use super::questions::Questions;
use super::record::{Claim, Record};
use super::terms::{FALSE, Interval, Node, TRUE, Term, Time, Var, ZERO, spelling};
use super::{Prover, search, walk};
use crate::deep;
use crate::spec::graph::{Binary, Unary};
use crate::spec::program::RefId;
use crate::spec::{Program, Result, Setting, Spec};

/// A longer formula costs its readers more than it tells them.
const MOST_PARTS: usize = 2000;
const MOST_UNKNOWNS: usize = 16;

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
    let mut context =
        Context::new(program, settings, walk::read(program, settings, prover, walk::Purpose::Results)?.take_record());
    let questions = &mut Questions::new(prover, &program.launch);
    if !search::without_needs(&mut context, questions)? {
        return Ok(Results::default());
    }
    let entries = std::mem::take(&mut context.record.results);
    let values = entries.iter().map(|entry| without_idle_unknowns(&mut context, questions, entry.value));
    let values = values.collect::<Result<Vec<_>>>()?;
    let (record, launch) = (&context.record, &program.launch);
    let intervals = Intervals::new(record, launch);
    let mut writer = Writer { record, launch, intervals, parts: vec![], done: FxHashMap::default() };
    let outputs = entries.iter().zip(values).map(|(Entry { of, lanes, .. }, value)| {
        let is_short = record.terms.parts([value]).len() <= MOST_PARTS;
        (program[*of].label.clone(), writer.position(value, lanes, is_short))
    });
    Ok(Results { outputs: outputs.collect(), parts: writer.parts })
}

/// With 0 for each unknown that is proved never to matter, such as what an output held before every entry was stored.
fn without_idle_unknowns(context: &mut Context, questions: &mut Questions, value: Term) -> Result<Term> {
    let terms = &mut context.record.terms;
    let mut value = terms.resolve(value);
    let unknowns = terms.variables([value]).into_iter().filter(|&var| terms.unknown(var).is_some());
    for var in unknowns.take(MOST_UNKNOWNS).collect::<Vec<_>>() {
        let (terms, mut matters) = (&mut context.record.terms, FxHashMap::default());
        for part in terms.parts([value]) {
            let own = match terms[part] {
                Node::Var(own) if own == var => TRUE,
                Node::Select { test, then, otherwise, .. } => {
                    let in_the_arm = terms.choose(test, matters[&then], matters[&otherwise]);
                    terms.or(matters[&test], in_the_arm)
                }
                ref node => node.operands().iter().fold(FALSE, |any, operand| terms.or(any, matters[operand])),
            };
            matters.insert(part, own);
        }
        let condition = terms.not(matters[&value]);
        if condition != FALSE && questions.is_proved(context, &Claim { scope: vec![], condition })? {
            let terms = &mut context.record.terms;
            value = terms.substitute(value, &[(var, if terms[var].boolean { FALSE } else { ZERO })]);
        }
    }
    Ok(value)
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
