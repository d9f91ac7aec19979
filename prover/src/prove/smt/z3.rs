//! The only module that uses Z3: terms go in as integers or bit-vectors, and leaf values come out.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use z3::ast::{BV, Bool, Int};
use z3::{Config, Context, Params, SatResult, Solver, StatisticsValue};

use crate::logic::{BitOp, Node, Range, TRUE, Term, Terms};
use crate::{Cancel, deep};

/// Z3 does not count all of its work, so time is a last resort against a hang: a microsecond a unit, or this if more.
const BACKSTOP: Duration = Duration::from_secs(30);
/// In Z3's units, for the work that it does not count: around each query, and in taking in each term.
const QUERY_COST: u64 = 500;
const TERM_COST: u64 = 8;
/// A divisor with at most this many values is split into cases, each of which is linear.
const SMALL_DIVISOR: i128 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Exact, except that a bitwise operation is a free variable.
    Int,
    /// Exact. Each term is as wide as its range needs.
    BitVector,
}

pub enum Outcome {
    Unsatisfiable,
    /// The value of each leaf.
    Satisfiable(Vec<(Term, i128)>),
    OutOfBudget,
}

/// A solver, with the limit that it was last given.
type Limited = (Rc<Solver>, u32);

thread_local! {
    static SHARING: Cell<bool> = const { Cell::new(false) };
    /// Made when the first query needs it.
    static SHARED: RefCell<Option<Context>> = const { RefCell::new(None) };
    /// By seed, which fixes the other settings too.
    static SPARE: RefCell<Vec<(u32, Limited)>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work`, which has `budget` units to spend, in a new context or in the one that is being shared.
pub fn with_context<T: Send + Sync>(cancel: &Cancel, budget: u64, work: impl FnOnce() -> T + Send + Sync) -> T {
    let watched = || {
        let (context, backstop) = (Context::thread_local(), BACKSTOP.max(Duration::from_micros(budget)));
        SHARED.set(SHARING.get().then(|| context.clone()));
        let (handle, (running, finished)) = (context.handle(), mpsc::channel::<()>());
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let start = Instant::now();
                while finished.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
                    if cancel.requested() || start.elapsed() > backstop {
                        handle.interrupt();
                    }
                }
            });
            let _running = running;
            work()
        })
    };
    match SHARED.take() {
        Some(context) => z3::with_z3_context(&context, watched),
        None => z3::with_z3_config(&Config::new(), watched),
    }
}

/// Runs `work` with one context and reused solvers. That is several times faster on small queries. The work that a
/// query takes then depends on those before it, so they must come in a fixed order.
pub fn with_shared_solver<T>(work: impl FnOnce() -> T) -> T {
    struct Restore;
    impl Drop for Restore {
        fn drop(&mut self) {
            SHARING.set(false);
            SPARE.take();
            SHARED.take();
        }
    }
    let _restore = (!SHARING.replace(true)).then(|| Restore);
    work()
}

pub struct Session {
    solver: Rc<Solver>,
    encoding: Encoding,
    seed: u32,
    limit: u32,
    reusable: bool,
    /// How many of the encoded terms have been paid for.
    paid: usize,
    formulas: FxHashMap<Term, Bool>,
    integers: FxHashMap<Term, Int>,
    vectors: FxHashMap<(Term, u32), BV>,
    leaves: Vec<Term>,
}

impl Session {
    pub fn new(encoding: Encoding, seed: u32) -> Self {
        let reusable = SHARING.get();
        let spare = SPARE.with_borrow_mut(|spare| {
            Some(spare.swap_remove(spare.iter().position(|each| reusable && each.0 == seed)?).1)
        });
        let (solver, limit) = spare.unwrap_or_else(|| {
            let solver = match encoding {
                Encoding::Int => Solver::new(),
                Encoding::BitVector => Solver::new_for_logic("QF_BV").expect("Z3 knows this logic"),
            };
            let mut params = Params::new();
            params.set_u32("random_seed", seed);
            params.set_bool("ctrl_c", false);
            if encoding == Encoding::Int {
                // Z3 does not count the work of these cuts against the limit.
                params.set_bool("arith.enable_hnf", false);
                // Few queries need the slow nonlinear procedures, and those get later attempts.
                params.set_bool("arith.nl.grobner", seed > 0);
                params.set_bool("arith.nl.horner", seed > 0);
            }
            solver.set_params(&params);
            (Rc::new(solver), 0)
        });
        solver.push();
        let (formulas, integers, vectors) = Default::default();
        Session { solver, encoding, seed, limit, reusable, paid: 0, formulas, integers, vectors, leaves: vec![] }
    }

    pub fn assert(&mut self, t: &Terms, formula: Term) {
        let formula = self.formula(t, formula);
        self.solver.assert(formula);
    }

    /// Checks the assertions together with `extra`, which is then forgotten. Also returns the work that took.
    pub fn check(&mut self, t: &Terms, extra: Term, limit: u32) -> (Outcome, u64) {
        if std::mem::replace(&mut self.limit, limit) != limit {
            let mut params = Params::new();
            params.set_u32("rlimit", limit);
            self.solver.set_params(&params);
        }
        let before = self.used();
        // Encoding may assert the ranges of new leaves, which must outlive the push.
        let extra = (extra != TRUE).then(|| self.formula(t, extra));
        if let Some(extra) = &extra {
            self.solver.push();
            self.solver.assert(extra);
        }
        let outcome = match self.solver.check() {
            SatResult::Unsat => Outcome::Unsatisfiable,
            SatResult::Sat => self.leaf_values(t).map_or(Outcome::OutOfBudget, Outcome::Satisfiable),
            SatResult::Unknown => Outcome::OutOfBudget,
        };
        self.reusable &= !matches!(outcome, Outcome::OutOfBudget);
        if extra.is_some() {
            self.solver.pop(1);
        }
        let spent = if matches!(outcome, Outcome::OutOfBudget) {
            self.limit.into()
        } else {
            self.used().saturating_sub(before)
        };
        let terms = self.formulas.len() + self.integers.len() + self.vectors.len();
        let new = terms - std::mem::replace(&mut self.paid, terms);
        (outcome, spent + QUERY_COST + TERM_COST * new as u64)
    }

    /// The resource units that this context has used so far.
    fn used(&self) -> u64 {
        match self.solver.get_statistics().value("rlimit count") {
            Some(StatisticsValue::UInt(count)) => count.into(),
            Some(StatisticsValue::Double(count)) => count as u64,
            None => 0,
        }
    }

    fn leaf_values(&self, t: &Terms) -> Option<Vec<(Term, i128)>> {
        let model = self.solver.get_model()?;
        let values = self.leaves.iter().map(|&leaf| {
            let value = match self.encoding {
                Encoding::Int => model.eval(&self.integers[&leaf], true)?.as_i128(),
                Encoding::BitVector => model.eval(&self.vectors[&(leaf, width(t, leaf))].to_int(true), true)?.as_i128(),
            };
            Some((leaf, value?))
        });
        values.collect()
    }

    fn formula(&mut self, t: &Terms, term: Term) -> Bool {
        if let Some(known) = self.formulas.get(&term) {
            return known.clone();
        }
        let built = deep(|| match (t.node(term), self.encoding) {
            (Node::And(parts), _) if parts.is_empty() => Bool::from_bool(true),
            (Node::And(parts), _) => Bool::and(&parts.iter().map(|&part| self.formula(t, part)).collect::<Vec<_>>()),
            (&Node::Not(inner), _) => self.formula(t, inner).not(),
            (&Node::AtMostZero(a), Encoding::Int) => self.integer(t, a).le(Int::from_i64(0)),
            (&Node::IsZero(a), Encoding::Int) => self.integer(t, a).eq(Int::from_i64(0)),
            (&Node::AtMostZero(a), Encoding::BitVector) => {
                self.vector(t, a, width(t, a)).bvsle(constant(0, width(t, a)))
            }
            (&Node::IsZero(a), Encoding::BitVector) => self.vector(t, a, width(t, a)).eq(constant(0, width(t, a))),
            _ => unreachable!("an integer is not a formula"),
        });
        self.formulas.insert(term, built.clone());
        built
    }

    fn integer(&mut self, t: &Terms, term: Term) -> Int {
        if let Some(known) = self.integers.get(&term) {
            return known.clone();
        }
        let built = deep(|| self.build_integer(t, term));
        self.integers.insert(term, built.clone());
        built
    }

    fn build_integer(&mut self, t: &Terms, term: Term) -> Int {
        let mut of = |operand| self.integer(t, operand);
        let (built, opaque) = match *t.node(term) {
            Node::Var(_) | Node::Read(..) | Node::Bit(..) => {
                if !matches!(t.node(term), Node::Bit(..)) {
                    self.leaves.push(term);
                }
                (Int::new_const(term.index() as u32), true)
            }
            Node::Sum(constant, ref parts) => {
                let scaled = parts
                    .iter()
                    .map(|&(part, scale)| if scale == 1 { of(part) } else { Int::from_i128(scale) * of(part) });
                let all: Vec<Int> =
                    scaled.chain((constant != 0 || parts.is_empty()).then(|| Int::from_i128(constant))).collect();
                (if all.len() == 1 { all[0].clone() } else { Int::add(&all) }, false)
            }
            Node::Mul(a, b) => {
                let (a, b) = if t.range(a).count() < t.range(b).count() { (b, a) } else { (a, b) };
                (by_cases(&of(a), &of(b), t.range(b), |a, b| a * b), true)
            }
            Node::Div(a, b) => (by_cases(&of(a), &of(b), t.range(b), |a, b| a.div(b)), t.constant(b).is_none()),
            // The digits of one number then share their quotients, so that a sum of digits telescopes.
            Node::Mod(a, b) if digit(t, a, b).is_some() => {
                let (whole, first, second) = digit(t, a, b).expect("it was just tested");
                (of(a) - Int::from_i128(second) * of(whole).div(Int::from_i128(first * second)), true)
            }
            Node::Mod(a, b) => (by_cases(&of(a), &of(b), t.range(b), |a, b| a.modulo(b)), t.constant(b).is_none()),
            Node::Min(a, b) => (of(a).le(of(b)).ite(&of(a), &of(b)), false),
            Node::Max(a, b) => (of(a).le(of(b)).ite(&of(b), &of(a)), false),
            Node::Ite(test, a, b) => {
                let (a, b) = (of(a), of(b));
                (self.formula(t, test).ite(&a, &b), false)
            }
            _ => unreachable!("a formula is not an integer"),
        };
        if opaque {
            self.solver.assert(built.ge(Int::from_i128(t.range(term).low)));
            self.solver.assert(built.le(Int::from_i128(t.range(term).high)));
        }
        built
    }

    /// The low `bits` of a term. Sums and products need no more of their operands than that.
    fn vector(&mut self, t: &Terms, term: Term, bits: u32) -> BV {
        if let Some(known) = self.vectors.get(&(term, bits)) {
            return known.clone();
        }
        let own = width(t, term);
        let modular = matches!(t.node(term), Node::Sum(..) | Node::Mul(..) | Node::Bit(..) | Node::Ite(..));
        let built = deep(|| match bits == own || (bits < own && modular) {
            true => self.build_vector(t, term, bits),
            false => resize(&self.vector(t, term, own), bits),
        });
        self.vectors.insert((term, bits), built.clone());
        built
    }

    fn build_vector(&mut self, t: &Terms, term: Term, bits: u32) -> BV {
        let mut of = |operand, bits| self.vector(t, operand, bits);
        match *t.node(term) {
            Node::Var(_) | Node::Read(..) => {
                let (leaf, Range { low, high }) = (BV::new_const(term.index() as u32, bits), t.range(term));
                self.solver.assert(leaf.bvsge(constant(low, bits)) & leaf.bvsle(constant(high, bits)));
                self.leaves.push(term);
                leaf
            }
            Node::Sum(offset, ref parts) => parts.iter().fold(constant(offset, bits), |sum, &(part, scale)| {
                let scaled = of(part, bits).bvmul(constant(scale.abs(), bits));
                if scale < 0 { sum.bvsub(scaled) } else { sum.bvadd(scaled) }
            }),
            Node::Mul(a, b) => of(a, bits).bvmul(of(b, bits)),
            Node::Bit(BitOp::And, a, b) => of(a, bits).bvand(of(b, bits)),
            Node::Bit(BitOp::Or, a, b) => of(a, bits).bvor(of(b, bits)),
            Node::Bit(BitOp::Xor, a, b) => of(a, bits).bvxor(of(b, bits)),
            Node::Ite(test, a, b) => {
                let (a, b) = (of(a, bits), of(b, bits));
                self.formula(t, test).ite(&a, &b)
            }
            Node::Mod(a, b) if exponent(t, b).is_some() => {
                resize(&of(a, exponent(t, b).unwrap_or(1)).zero_ext(1), bits)
            }
            Node::Div(a, b) | Node::Mod(a, b) | Node::Min(a, b) | Node::Max(a, b) => {
                let wide = width(t, a).max(width(t, b));
                let (x, y, negative) = (of(a, wide), of(b, wide), t.range(a).low < 0);
                let result = match (t.node(term), exponent(t, b)) {
                    (Node::Min(..), _) => x.bvsle(&y).ite(&x, &y),
                    (Node::Max(..), _) => x.bvsle(&y).ite(&y, &x),
                    (Node::Div(..), Some(power)) => x.bvashr(constant(power.into(), wide)),
                    // For negative x, x // y is ~(~x // y).
                    (Node::Div(..), _) if negative => {
                        x.bvslt(constant(0, wide)).ite(&x.bvnot().bvudiv(&y).bvnot(), &x.bvudiv(&y))
                    }
                    (Node::Div(..), _) => x.bvudiv(&y),
                    _ if negative => x.bvsmod(&y),
                    _ => x.bvurem(&y),
                };
                resize(&result, bits)
            }
            _ => unreachable!("a formula is not an integer"),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.reusable && !std::thread::panicking() {
            self.solver.pop(1);
            SPARE.with_borrow_mut(|spare| spare.push((self.seed, (self.solver.clone(), self.limit))));
        }
    }
}

fn by_cases(a: &Int, b: &Int, values: Range, op: impl Fn(&Int, &Int) -> Int) -> Int {
    if values.count() > SMALL_DIVISOR {
        return op(a, b);
    }
    let case = |value| op(a, &Int::from_i128(value));
    (values.low..values.high)
        .fold(case(values.high), |otherwise, value| b.eq(Int::from_i128(value)).ite(&case(value), &otherwise))
}

/// `(x, m, n)`, if `a % b` is `x // m % n` with small constants.
fn digit(t: &Terms, a: Term, b: Term) -> Option<(Term, i128, i128)> {
    let (whole, first) = if let Node::Div(whole, by) = *t.node(a) { (whole, t.constant(by)?) } else { (a, 1) };
    t.constant(b).filter(|&second| second == 2 && first < 1 << 32).map(|second| (whole, first, second))
}

/// Enough bits for the term as a signed number.
fn width(t: &Terms, term: Term) -> u32 {
    t.range(term).magnitude_bits() + 1
}

/// `k`, if the term is the constant `2**k` and `k` is not 0.
fn exponent(t: &Terms, term: Term) -> Option<u32> {
    t.constant(term).filter(|&value| value > 1 && value.count_ones() == 1).map(i128::trailing_zeros)
}

fn constant(value: i128, bits: u32) -> BV {
    match i64::try_from(value) {
        Ok(small) => BV::from_i64(small, bits),
        Err(_) => BV::from_int(&Int::from_i128(value), bits),
    }
}

fn resize(vector: &BV, bits: u32) -> BV {
    match bits.checked_sub(vector.get_size()) {
        Some(more) => vector.sign_ext(more),
        None => vector.extract(bits - 1, 0),
    }
}
