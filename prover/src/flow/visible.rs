//! What the TPU compiler can tell of a program's integers.
//!
//! It does not know their values, only how they are computed. So an offset can be aligned, and still be refused. Its
//! analysis is closed and grows with each release, so each integer gets two bounds: the powers of two that the oldest
//! known analysis finds in it, and those that any analysis of its form could.

use rustc_hash::FxHashMap;

use crate::deep;
use crate::spec::graph::{Arithmetic, Binary, Expr, LocalId, Op, Unary, Var};
use crate::spec::program::{Action, Item, Statement, Value, View};
use crate::spec::{Graph, Program};

/// Stands for all of an integer's bits. No tile is near this size.
const ALL: u32 = 20;
/// The compiler gives up on sums that nest deeper.
const DEEPEST_SUM: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sight {
    pub is_constant: bool,
    /// How many of its low bits the compiler surely finds to be 0, and how deep it has to look for that.
    sure_zeros: u32,
    depth: u32,
    /// How many it may find to be 0, and how many it may know at all.
    zeros: u32,
    known: u32,
    /// A bit for each run-time value that it comes from. With none, it may be folded to a constant.
    sources: u64,
}

impl Sight {
    /// Something that the compiler may know all about, or nothing.
    const DOUBTFUL: Sight = Sight { is_constant: false, sure_zeros: 0, depth: 0, zeros: ALL, known: ALL, sources: 0 };

    pub fn number(value: i128) -> Sight {
        let zeros = value.trailing_zeros().min(ALL);
        Sight { is_constant: true, sure_zeros: zeros, zeros, ..Sight::DOUBTFUL }
    }

    fn opaque(source: usize) -> Sight {
        Sight { zeros: 0, known: 0, sources: 1 << (source % 64), ..Sight::DOUBTFUL }
    }

    pub fn is_dynamic(self) -> bool {
        self.sources != 0
    }

    pub fn at_least(self) -> i128 {
        1 << self.sure_zeros
    }

    /// With `remainders`, a known remainder counts as much as one of 0.
    pub fn at_most(self, remainders: bool) -> Option<i128> {
        self.is_dynamic().then_some(1 << if remainders { self.known } else { self.zeros })
    }

    /// For a use that the compiler may drop.
    pub fn if_kept(self) -> Sight {
        Sight { zeros: ALL, known: ALL, sources: 0, ..self }
    }

    /// For a place where it needs a divisor, constant or not. It must also find one in `other`.
    pub fn as_a_slice(self, other: Sight) -> Sight {
        Sight { is_constant: false, sure_zeros: self.sure_zeros.min(other.sure_zeros), ..self }
    }

    pub fn plus(self, other: Sight) -> Sight {
        let (is_constant, depth) = (self.is_constant && other.is_constant, self.depth.max(other.depth) + 1);
        let sure_zeros = if depth > DEEPEST_SUM && !is_constant { 0 } else { self.sure_zeros.min(other.sure_zeros) };
        let (known, sources) = (self.known.min(other.known), self.sources | other.sources);
        // Two halves may make a whole.
        let zeros = if self.zeros == other.zeros { known } else { self.zeros.min(other.zeros) };
        let sum = Sight { is_constant, sure_zeros, depth: if is_constant { 0 } else { depth }, zeros, known, sources };
        // And a value may cancel itself.
        if self.sources & other.sources != 0 { sum.if_kept() } else { sum }
    }

    fn times(self, other: Sight) -> Sight {
        let (a, b) = if self.sure_zeros >= other.sure_zeros { (self, other) } else { (other, self) };
        let (sure_zeros, depth) = match (a.is_constant, b.is_constant) {
            (true, false) if b.sure_zeros == 0 => (a.sure_zeros, 0),
            (false, false) => (a.sure_zeros, a.depth + 1),
            _ => (a.sure_zeros + b.sure_zeros, a.depth.max(b.depth)),
        };
        let (zeros, known) = ((a.zeros + b.zeros).min(ALL), (a.known + b.zeros).min(b.known + a.zeros).min(ALL));
        let sources = if zeros == ALL { 0 } else { a.sources | b.sources };
        Sight {
            is_constant: a.is_constant && b.is_constant,
            sure_zeros: sure_zeros.min(ALL),
            depth,
            zeros,
            known,
            sources,
        }
    }

    /// One of two values, as `test` says.
    fn either(test: Sight, a: Sight, b: Sight) -> Sight {
        let is_constant = test.is_constant && a.is_constant && b.is_constant;
        let sure_zeros = if is_constant { a.sure_zeros.min(b.sure_zeros) } else { 0 };
        let (zeros, known, sources) = match test.is_dynamic() {
            true if a != b => (a.zeros.min(b.zeros), a.known.min(b.known), test.sources | a.sources | b.sources),
            _ if a.is_dynamic() && b.is_dynamic() => {
                (a.zeros.max(b.zeros), a.known.max(b.known), a.sources | b.sources)
            }
            _ => (ALL, ALL, 0),
        };
        Sight { is_constant, sure_zeros, depth: 0, zeros, known, sources }
    }

    /// An operation that the oldest analysis stops at. `divisor` is `b`, if that is a literal.
    fn other(op: Binary, a: Sight, b: Sight, divisor: Option<i128>) -> Sight {
        let sources = a.sources | b.sources;
        let lost = |bits: u32| if op.shifts() { divisor.unwrap_or(0).clamp(0, 31) as u32 } else { bits };
        let (zeros, known) = match op {
            _ if sources == 0
                || a.sources & b.sources != 0
                || divisor.is_some_and(|it| op.divides() && it.abs() == 1) =>
            {
                return Sight { is_constant: a.is_constant && b.is_constant, ..Sight::DOUBTFUL };
            }
            Binary::Shl | Binary::Shr | Binary::LogicalShr if divisor.is_none() && !b.is_dynamic() => (ALL, ALL),
            Binary::Shl => (a.zeros + lost(0), a.known + lost(0)),
            Binary::Shr | Binary::LogicalShr | Binary::FloorDiv | Binary::TruncDiv | Binary::UnsignedDiv => {
                let bits = if divisor.is_some() { lost(b.zeros) } else { 0 };
                (a.zeros.saturating_sub(bits), a.known.saturating_sub(bits))
            }
            Binary::FloorMod | Binary::TruncRem | Binary::UnsignedRem
                if !b.is_dynamic() && (divisor.is_none() || a.known >= b.zeros && b.zeros > 0) =>
            {
                (ALL, ALL)
            }
            Binary::And => (a.zeros.max(b.zeros), a.known.min(b.known).max(a.zeros).max(b.zeros)),
            Binary::Lt | Binary::Le | Binary::Eq | Binary::Ne => (0, 0),
            _ => (a.zeros.min(b.zeros), a.known.min(b.known)),
        };
        let sources = if zeros >= ALL { 0 } else { sources };
        Sight { zeros: zeros.min(ALL), known: known.min(ALL), sources, ..Sight::DOUBTFUL }
    }

    fn promised(self, divisor: i128) -> Sight {
        let bits = divisor.trailing_zeros().min(ALL);
        // Some releases look no further than a promise, even if it is weaker than what is behind it.
        let sure_zeros = if self.is_constant { self.sure_zeros } else { bits };
        Sight { sure_zeros, depth: 0, zeros: self.zeros.max(bits), known: self.known.max(bits), ..self }
    }
}

/// For each offset and size of a view, as it is where its statement stands.
pub type Sights = FxHashMap<Expr, Sight>;

pub fn of(program: &Program) -> Sights {
    let locals = vec![Sight::DOUBTFUL; program.locals.len()];
    let mut reading = Reading { program, graph: &program.graph, locals, done: Sights::default() };
    reading.block(&program.body);
    reading.done
}

struct Reading<'p> {
    program: &'p Program,
    graph: &'p Graph,
    locals: Vec<Sight>,
    /// Each node is part of one statement, and each statement is read once.
    done: Sights,
}

impl Reading<'_> {
    fn block(&mut self, statements: &[Statement]) {
        statements.iter().for_each(|statement| deep(|| self.statement(statement)));
    }

    fn set(&mut self, locals: &[LocalId], sight: impl Fn(LocalId) -> Sight) {
        locals.iter().for_each(|&local| self.locals[local.0] = sight(local));
    }

    fn opaque(&self, local: LocalId) -> Sight {
        Sight::opaque(self.program.launch.grid.len() + local.0)
    }

    /// The counter of a loop from 0 to `stop`. One that runs once may be folded away.
    fn counter(&mut self, counter: LocalId, stop: Expr) {
        let is_long = self.sight(stop).is_dynamic() || self.graph.constant(stop).is_some_and(|trips| trips > 1);
        self.locals[counter.0] = if is_long { self.opaque(counter) } else { Sight::DOUBTFUL };
    }

    /// Whether it starts as a constant, and the loop's body only adds numbers to it. That is how `fori_loop` counts.
    fn is_a_count(&self, local: LocalId, body: &[Statement]) -> bool {
        let adds = |expr: Expr| {
            self.graph.cone([expr]).into_iter().all(|part| match self.graph[part].op {
                Op::Local(id, _) => id == local,
                ref op => matches!(op, Op::Const(_) | Op::Binary(Binary::Add | Binary::Sub, ..)),
            })
        };
        let counts = |statement: &Statement| match &statement.action {
            Action::Assign(pairs) => {
                pairs.iter().all(|&(id, value)| id != local || matches!(value, Value::Scalar(expr) if adds(expr)))
            }
            _ => Statement::all(std::slice::from_ref(statement)).all(|inner| match &inner.action {
                Action::Assign(pairs) => pairs.iter().all(|pair| pair.0 != local),
                _ => !inner.targets().contains(&local),
            }),
        };
        self.locals[local.0].is_constant && body.iter().all(counts)
    }

    /// `counts` are the carries that are a constant in each copy of the body.
    fn looping(&mut self, carries: &[LocalId], counts: &[LocalId], is_written_out: bool, blocks: [&[Statement]; 2]) {
        let first = self.program.launch.grid.len();
        let carried = |local: LocalId| match is_written_out {
            true => Sight { is_constant: counts.contains(&local), ..Sight::DOUBTFUL },
            false => Sight::opaque(first + local.0),
        };
        self.set(carries, carried);
        blocks.into_iter().for_each(|block| self.block(block));
        self.set(carries, carried);
    }

    fn statement(&mut self, statement: &Statement) {
        for expr in statement.views().into_iter().flat_map(View::items).flat_map(Item::exprs) {
            self.sight(expr);
        }
        match &statement.action {
            Action::Assign(pairs) => {
                let sights = pairs.iter().map(|&(local, value)| match value {
                    Value::Scalar(expr) => (local, self.sight(expr)),
                    Value::Array(_) => (local, Sight::DOUBTFUL),
                });
                sights.collect::<Vec<_>>().into_iter().for_each(|(local, sight)| self.locals[local.0] = sight);
            }
            Action::Read(_) | Action::Write(_) => {
                statement.targets().into_iter().for_each(|local| self.locals[local.0] = self.opaque(local));
            }
            Action::MultipleOf { value, divisor } => {
                let is_a_variable = matches!(&self.graph[*value].op, Op::Local(_, at) if at.is_empty());
                for local in self.graph.locals([*value]) {
                    let own = &mut self.locals[local.0];
                    *own = if is_a_variable { own.promised((*divisor).into()) } else { own.if_kept() };
                }
            }
            Action::If { test, then, otherwise, carries } => {
                let (test, before) =
                    (self.sight(*test), carries.iter().map(|it| self.locals[it.0]).collect::<Vec<_>>());
                self.block(then);
                let first = carries.iter().zip(before).map(|(it, old)| std::mem::replace(&mut self.locals[it.0], old));
                let first: Vec<Sight> = first.collect();
                self.block(otherwise);
                for (local, first) in carries.iter().zip(first) {
                    self.locals[local.0] = Sight::either(test, first, self.locals[local.0]);
                }
            }
            Action::For(each) => {
                let (start, stop) = (self.sight(each.start), self.sight(each.stop));
                let trips = self.graph.constant(each.start).zip(self.graph.constant(each.stop));
                let trips =
                    trips.map(|(start, stop)| (stop - start + i128::from(each.step) - 1) / i128::from(each.step));
                let may_be_short = trips.map_or(!start.is_dynamic() && !stop.is_dynamic(), |trips| trips <= 1);
                let counter = start.plus(self.opaque(each.counter).times(Sight::number(each.step.into())));
                let is_constant = trips.is_some_and(|trips| trips <= each.unroll);
                let is_written_out = may_be_short || each.unroll > 1;
                self.locals[each.counter.0] =
                    if is_written_out { Sight { is_constant, ..counter.if_kept() } } else { counter };
                let counts = each.carries.iter().copied().filter(|&it| is_constant && self.is_a_count(it, &each.body));
                let counts: Vec<LocalId> = counts.collect();
                self.looping(&each.carries, &counts, is_written_out, statement.blocks());
            }
            Action::While { carries, .. } => self.looping(carries, &[], false, statement.blocks()),
            Action::Pipeline(pipeline) => {
                pipeline.counters.iter().zip(&pipeline.grid).for_each(|(&counter, &size)| self.counter(counter, size));
                self.block(&pipeline.body);
            }
            _ => {
                self.set(&statement.targets(), |_| Sight::DOUBTFUL);
                statement.blocks().into_iter().for_each(|block| self.block(block));
            }
        }
    }

    fn sight(&mut self, expr: Expr) -> Sight {
        if let Some(&sight) = self.done.get(&expr) {
            return sight;
        }
        let (node, launch) = (&self.graph[expr], &self.program.launch);
        let operands: Vec<Sight> = node.op.operands().into_iter().map(|it| deep(|| self.sight(it))).collect();
        let sight = match (&node.op, &operands[..]) {
            (Op::Const(value), _) if !node.uses.traced => Sight::number(*value),
            // A symbolic size has some value by the time that the kernel is compiled.
            _ if node.arithmetic == Arithmetic::Exact => {
                Sight { is_constant: node.uses.is_static(), ..Sight::DOUBTFUL }
            }
            (Op::Var(Var::Axis(axis)), _) if launch.graph.constant(launch.grid[*axis].size).is_none_or(|it| it > 1) => {
                Sight::opaque(*axis)
            }
            (Op::Param(id), _) if self.program.devices.contains(id) && launch.params[id.0].max > 0 => Sight::opaque(63),
            (Op::Read(table, _), _) if launch.tables[table.0].is_free() => Sight::opaque(62 - table.0 % 8),
            (Op::Local(id, _), []) => self.locals[id.0],
            (Op::Unary(Unary::Cast { bits: 32, .. }, _), &[a]) => a,
            (Op::Unary(..), &[a]) => Sight { sure_zeros: 0, zeros: a.known, ..a },
            (Op::Binary(Binary::Add | Binary::Sub, ..), &[a, b]) => a.plus(b),
            (Op::Binary(Binary::Mul, ..), &[a, b]) => a.times(b),
            (Op::Binary(Binary::MultipleOf, _, by), &[a, _]) => {
                self.graph.constant(*by).map_or(a.if_kept(), |by| a.promised(by))
            }
            (Op::Binary(op, _, by), &[a, b]) => Sight::other(*op, a, b, self.graph.constant(*by)),
            (Op::Select { .. }, &[test, a, b]) => Sight::either(test, a, b),
            _ => Sight::DOUBTFUL,
        };
        self.done.insert(expr, sight);
        sight
    }
}
