//! From the program's expressions to terms.

use rustc_hash::FxHashMap;

use super::Walk;
use super::arrays::Value;
use super::reach::Dependency;
use crate::deep;
use crate::flow::record::{Claim, Frame, Site};
use crate::flow::terms::{FALSE, Kind, Node, Term, Time, Unknown};
use crate::spec::graph::{Arithmetic, Binary, Expr, LocalId, Op, TableId, Var};
use crate::spec::program::{self, Program};

/// Past this depth a value becomes an unknown, so that no site has to spell out the whole program.
const DEEPEST: u32 = 1500;
/// A program that has shown itself to be costly gets this depth from then on, which keeps its cost in step with its length.
const DEEPEST_IF_COSTLY: u32 = 24;
/// It is costly once its sites together go this far past an ordinary depth, or it has taken this much work.
const ORDINARY_DEPTH: u32 = 64;
const MOST_EXTRA_DEPTH: u64 = 150_000;
const MOST_CHEAP_WORK: u64 = 8_000_000;

/// The terms of one expression's nodes, with the variables as they are now.
type Done = FxHashMap<Expr, Term>;

impl<'p> Walk<'p> {
    pub(super) fn term(&mut self, expr: Expr) -> Term {
        self.convert(expr, &mut Done::default())
    }

    pub(super) fn terms(&mut self, exprs: &[Expr]) -> Vec<Term> {
        let done = &mut Done::default();
        exprs.iter().map(|&expr| self.convert(expr, done)).collect()
    }

    pub(super) fn value(&mut self, value: program::Value) -> Value {
        match value {
            program::Value::Scalar(expr) => {
                let done = &mut Done::default();
                // A read outside a table, or a broken promise, is a fault whether or not the value is ever used.
                if self.program.graph[expr].uses.tables {
                    self.check_reads(vec![expr], &[], ("", self.origin()), done);
                }
                let term = self.convert(expr, done);
                if self.program.graph[expr].uses.promise {
                    let evaluated = self.record.terms.intern(Node::Binary(Binary::Eq, term, term));
                    self.bare_site("multiple_of", evaluated);
                }
                Value::Scalar(term)
            }
            program::Value::Array(local) => self.locals[local.0].expect("the reader checks that it is assigned"),
        }
    }

    /// A guard or a loop's bound. It is evaluated even if no site turns out to run under it.
    pub(super) fn control(&mut self, expr: Expr) -> Term {
        self.steer_by(program::Value::Scalar(expr));
        let term = self.term(expr);
        let (traits, evaluated) =
            (self.record.terms.traits(term), self.record.terms.intern(Node::Binary(Binary::Eq, term, term)));
        if traits.may_be_undefined || self.program.graph[expr].uses.tables {
            self.bare_site("test", evaluated);
        } else if traits.has_variables {
            self.bare_site("test", evaluated);
            self.open_tests.extend(self.record.sites.pop().map(|site| (term, site)));
        }
        term
    }

    pub(super) fn condition(&mut self, expr: Expr) -> Term {
        let term = self.control(expr);
        self.record.terms.truth(term)
    }

    pub(super) fn bare_site(&mut self, name: &str, evaluated: Term) {
        let scope = [&self.scope[..], &[Frame::Guard(evaluated)]].concat();
        let uses = self.statement.iter().map(|statement| (statement.id, None)).collect();
        self.record.sites.push(Site { origin: self.origin(), uses, ..Site::bare(name, scope) });
    }

    fn deepest(&mut self) -> u32 {
        let (terms, (counted, extra)) = (&self.record.terms, &mut self.extra_depth);
        let indices = self.record.sites.iter().skip(*counted).flat_map(Site::index_terms);
        *extra += indices.map(|term| u64::from(terms.traits(term).depth.saturating_sub(ORDINARY_DEPTH))).sum::<u64>();
        *counted = self.record.sites.len();
        if *extra > MOST_EXTRA_DEPTH || terms.work.get() > MOST_CHEAP_WORK { DEEPEST_IF_COSTLY } else { DEEPEST }
    }

    pub(super) fn assign(&mut self, local: LocalId, mut value: Value) {
        if let Value::Scalar(term) = value
            && self.record.terms.traits(term).depth > self.deepest()
        {
            let reason = format!("a value{} is computed in too many steps to follow", self.place());
            let (time, lost) = (self.now(), vec![self.lost(value)]);
            let unknown = self.unknown("value", Unknown { reason, ..Unknown::default() }, time, lost);
            let boolean = self.record.terms.is_boolean(term);
            value = Value::Scalar(if boolean { self.record.terms.truth(unknown) } else { unknown });
        }
        self.locals[local.0] = Some(value);
    }

    pub(super) fn unknown(&mut self, hint: &str, unknown: Unknown, time: Time, from: Vec<Dependency<'p>>) -> Term {
        let var = self.record.terms.declare(hint, Kind::Unknown(unknown), time, false);
        self.dependencies.insert(var, from);
        self.record.terms.var(var)
    }

    /// Stands for `term`, and also remembers what else it came from.
    pub(super) fn depending(&mut self, term: Term, on: Vec<Dependency<'p>>) -> (crate::flow::terms::Var, Term) {
        let (time, boolean) = (self.now(), self.record.terms.is_boolean(term));
        let var = self.record.terms.declare("value", Kind::StandIn, time, boolean);
        self.record.terms.define(var, term);
        self.dependencies.insert(var, on);
        (var, self.record.terms.var(var))
    }

    /// A 64-bit value, which is `value` where `fits` holds.
    pub(super) fn narrowed(&mut self, value: Term, fits: Term) -> Term {
        let (var, term) = self.depending(value, vec![Dependency::Term(fits)]);
        self.narrow.insert(var, Claim { scope: self.scope.clone(), condition: fits });
        term
    }

    pub(super) fn convert(&mut self, expr: Expr, done: &mut Done) -> Term {
        if let Some(&term) = done.get(&expr) {
            return term;
        }
        let term = match self.program.graph[expr].arithmetic {
            Arithmetic::Exact => self.size(expr),
            Arithmetic::Int32 => deep(|| self.int32(expr, done)),
        };
        done.insert(expr, term);
        term
    }

    fn int32(&mut self, expr: Expr, done: &mut Done) -> Term {
        let graph = &self.program.graph;
        let is_wide = |expr: Expr| matches!(graph[expr].op, Op::Local(Program::WIDE, _));
        let operands: Vec<Term> = match graph[expr].op {
            Op::Select { test, then, otherwise, .. } if is_wide(otherwise) => {
                let (fits, value) = (self.convert(test, done), self.convert(then, done));
                let fits = self.record.terms.truth(fits);
                return self.narrowed(value, fits);
            }
            ref op => op.operands().into_iter().map(|operand| self.convert(operand, done)).collect(),
        };
        let terms = &mut self.record.terms;
        match graph[expr].op {
            Op::Const(value) if graph[expr].boolean => terms.intern(Node::Bool(value != 0)),
            Op::Const(value) => terms.int(value as i32),
            Op::Param(id) => terms.intern(Node::Param(id)),
            Op::Var(Var::Axis(n)) => {
                let index = terms.var(self.record.axes[n].0);
                self.mention(index)
            }
            Op::Var(Var::Cluster(n)) => terms.var(self.record.axes[self.program.launch.grid.len() + n].0),
            Op::Var(Var::Loop(_)) => unreachable!("only an assumption has loops"),
            Op::Read(table, _) => self.entry(table, operands),
            Op::Local(Program::WIDE, _) => {
                let reason = "a value may not fit in 32 bits".to_owned();
                let value = self.unknown("wide", Unknown { reason, ..Unknown::default() }, Time::LAST, vec![]);
                self.narrowed(value, FALSE)
            }
            Op::Local(local, _) => match (self.program.locals[local.0].of_ref, self.locals[local.0]) {
                (Some(id), _) => self.read_in_a_map(id, &operands),
                (None, value) => {
                    let element = self.element(value.expect("the reader checks that it is assigned"), &operands);
                    self.mention(element)
                }
            },
            Op::Unary(op, _) => terms.unary(op, operands[0]),
            // This is how `traced` is lowered.
            Op::Binary(Binary::Max, a, b) if a == b => operands[0],
            Op::Binary(op, ..) => terms.binary(op, operands[0], operands[1]),
            Op::Select { lazy: true, .. } => terms.choose(operands[0], operands[1], operands[2]),
            Op::Select { .. } => terms.either_arm(operands[0], operands[1], operands[2]),
        }
    }

    fn mention(&mut self, term: Term) -> Term {
        self.mentioned.push(term);
        term
    }

    fn entry(&mut self, id: TableId, index: Vec<Term>) -> Term {
        let (launch, terms) = (&self.program.launch, &mut self.record.terms);
        let table = &launch.tables[id.0];
        let flat = index.iter().zip(&table.shape).try_fold(0, |flat, (&at, &size)| {
            let (at, size) = (i128::from(terms.value(at)?), launch.graph.constant(size)?);
            (0..size).contains(&at).then_some(flat * size + at)
        });
        match table.values.as_ref().filter(|_| table.inexact.is_none()).zip(flat) {
            Some((values, flat)) => terms.int(values[flat as usize]),
            None => terms.intern(Node::Read(id, index.into())),
        }
    }

    /// An exact expression, with nothing folded in 32 bits.
    fn size(&mut self, root: Expr) -> Term {
        let (graph, terms, mut done) = (&self.program.graph, &mut self.record.terms, Done::default());
        // A spec has no `traced` inside `exact`, so it goes around the whole.
        let mut is_traced = false;
        for expr in graph.cone([root]) {
            let of = |operand: &Expr| done[operand];
            let node = match &graph[expr].op {
                Op::Const(value) => Node::Int(*value),
                Op::Param(id) => Node::Param(*id),
                Op::Read(table, index) => Node::Read(*table, index.iter().map(of).collect()),
                Op::Unary(op, a) => Node::Unary(*op, of(a)),
                Op::Binary(Binary::Max, a, b) if a == b => {
                    is_traced = true;
                    terms[of(a)].clone()
                }
                Op::Binary(op, a, b) => Node::Binary(*op, of(a), of(b)),
                Op::Select { test, then, otherwise, lazy } => {
                    Node::Select { test: of(test), then: of(then), otherwise: of(otherwise), lazy: *lazy }
                }
                Op::Var(_) | Op::Local(..) => unreachable!("a size has no variables"),
            };
            done.insert(expr, terms.intern(node));
        }
        let fits = |value: i128| i32::try_from(value).is_ok();
        match graph[root].op {
            Op::Const(value) if fits(value) => done[&root],
            Op::Param(id)
                if fits(self.program.launch.params[id.0].min) && fits(self.program.launch.params[id.0].max) =>
            {
                done[&root]
            }
            _ => {
                let exact = terms.intern(Node::Exact(done[&root]));
                if is_traced { terms.intern(Node::Traced(exact)) } else { exact }
            }
        }
    }

    pub(super) fn launch_conditions(&mut self) {
        for condition in &self.program.conditions {
            let graph = &self.program.graph;
            let followed = condition.test.filter(|&test| graph.locals([test]).next().is_none());
            let test = followed.map(|test| self.term(test)).map(|test| self.record.terms.truth(test));
            self.record.conditions.push(test);
        }
    }
}
