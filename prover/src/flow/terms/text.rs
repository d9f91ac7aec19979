//! Prints terms in the language of format 1.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{FALSE, Node, TRUE, Term, Terms, Var};
use crate::spec::graph::{Binary, ParamId, TableId, Unary};

/// A part that is printed longer than this gets a `let`.
const WIDEST: usize = 100;
const WIDEST_REPEATED: usize = 12;
/// Sizes and assumptions have no `let`, so they are written out in full.
const MOST_NODES_IN_A_SIZE: u64 = 200;

/// How tightly each kind of expression binds, as in Python.
const IF: u8 = 0;
const OR: u8 = 1;
const AND: u8 = 2;
const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const SIGN: u8 = 11;
const ATOM: u8 = 12;

#[derive(Clone, Copy)]
pub enum Leaf {
    Param(ParamId),
    Table(TableId),
    Var(Var),
}

type Printed = (String, u8);

/// The int32 terms of one operand or site, with `let` names for the parts that are shared or long.
pub struct Printer {
    pub lets: Vec<String>,
    printed: FxHashMap<Term, Printed>,
}

impl Printer {
    pub fn new(
        terms: &Terms,
        roots: &[Term],
        name: &mut dyn FnMut(Leaf) -> String,
        mut let_name: impl FnMut() -> String,
    ) -> Self {
        let order = terms.parts_where(roots.iter().copied(), |term| !matches!(terms[term], Node::Exact(_)));
        let mut uses: FxHashMap<Term, usize> = FxHashMap::default();
        let inner: Vec<Term> = order.iter().flat_map(|&term| terms[term].operands()).collect();
        roots.iter().chain(&inner).for_each(|&term| *uses.entry(term).or_default() += 1);
        let mut printer = Printer { lets: vec![], printed: FxHashMap::default() };
        for &size in uses.keys().filter(|&&term| matches!(terms[term], Node::Exact(_))) {
            printer.printed.insert(size, (format!("exact({})", terms.size_text(size, name)), ATOM));
        }
        let inner: FxHashSet<Term> = inner.into_iter().collect();
        for term in order {
            let operands: Vec<Printed> = terms[term].operands().iter().map(|it| printer.printed[it].clone()).collect();
            let mut printed = terms.format(term, &operands, name);
            let widest = if uses[&term] == 1 { WIDEST } else { WIDEST_REPEATED };
            if !operands.is_empty() && inner.contains(&term) && printed.0.len() > widest {
                let name = let_name();
                printer.lets.push(format!("{name} = {}", printed.0));
                printed = (name, ATOM);
            }
            printer.printed.insert(term, printed);
        }
        printer
    }

    pub fn text(&self, root: Term) -> &str {
        &self.printed[&root].0
    }
}

impl Terms {
    /// Whether [`Self::size_text`] can print it.
    pub fn fits_a_size(&self, root: Term) -> bool {
        use Binary::*;
        let mut nodes: FxHashMap<Term, u64> = FxHashMap::default();
        self.parts([root]).into_iter().all(|term| {
            let count = 1 + self[term].operands().iter().map(|operand| nodes[operand]).sum::<u64>();
            nodes.insert(term, count);
            let int32_only =
                matches!(self[term], Node::Binary(UnsignedDiv | UnsignedRem | LogicalShr | MultipleOf, ..));
            // A size refuses a division by a constant zero.
            let refused = matches!(self[term], Node::Binary(op, _, b) if op.divides() && self.value(b) == Some(0));
            !int32_only && !refused && (count <= MOST_NODES_IN_A_SIZE || matches!(self[root], Node::Exact(_)))
        })
    }

    /// For a size or an assumption, where nothing wraps unless it is cast.
    pub fn size_text(&self, root: Term, name: &mut dyn FnMut(Leaf) -> String) -> String {
        match self[root] {
            Node::Exact(size) => self.exactly(size, false, name).0,
            _ => self.exactly(root, true, name).0,
        }
    }

    fn exactly(&self, term: Term, wraps: bool, name: &mut dyn FnMut(Leaf) -> String) -> Printed {
        use Binary::*;
        if let Node::Exact(size) = self[term] {
            return (format!("int32({})", self.exactly(size, false, name).0), ATOM);
        }
        let operands = self[term].operands().into_iter();
        let mut operands: Vec<Printed> = operands.map(|it| crate::deep(|| self.exactly(it, wraps, name))).collect();
        let overflows = match self[term] {
            _ if !wraps => false,
            Node::Binary(op, _, count) if op.shifts() && self.can_be_undefined(op, count) => {
                // An exact shift by an int32 could have billions of digits. Past 31, every count gives the same.
                let count = &operands[1].0;
                operands[1] = (format!("(({count}) % 33 if 0 <= ({count}) < 32 else 32)"), ATOM);
                op == Shl
            }
            Node::Binary(FloorDiv | TruncDiv, _, divisor) => self.value(divisor).is_none_or(|divisor| divisor < 0),
            Node::Binary(Add | Sub | Mul | Shl, ..) | Node::Unary(Unary::Neg | Unary::Abs, _) => true,
            _ => false,
        };
        let printed = self.format(term, &operands, name);
        if overflows { (format!("int32({})", printed.0), ATOM) } else { printed }
    }

    fn format(&self, term: Term, operands: &[Printed], name: &mut dyn FnMut(Leaf) -> String) -> Printed {
        let within = |at: usize, level: u8| match &operands[at] {
            (text, binds) if *binds >= level => text.clone(),
            (text, _) => format!("({text})"),
        };
        let listed = || operands.iter().map(|operand| operand.0.as_str()).collect::<Vec<_>>().join(", ");
        let call = |function: &str| (format!("{function}({})", listed()), ATOM);
        match self[term] {
            Node::Int(value) => (value.to_string(), if value < 0 { SIGN } else { ATOM }),
            Node::Bool(flag) => ((if flag { "True" } else { "False" }).to_owned(), ATOM),
            Node::Param(id) => (name(Leaf::Param(id)), ATOM),
            Node::Var(var) => (name(Leaf::Var(var)), ATOM),
            Node::Read(id, _) if operands.is_empty() => (format!("{}[...]", name(Leaf::Table(id))), ATOM),
            Node::Read(id, _) => (format!("{}[{}]", name(Leaf::Table(id)), listed()), ATOM),
            Node::Exact(_) => unreachable!("a size is printed whole"),
            Node::Traced(_) => call("traced"),
            Node::Not(_) => (format!("not {}", within(0, NOT + 1)), NOT),
            Node::Unary(Unary::Neg, _) => (format!("-{}", within(0, ATOM)), SIGN),
            Node::Unary(Unary::Invert, _) => (format!("~{}", within(0, ATOM)), SIGN),
            Node::Unary(Unary::Abs, _) => call("abs"),
            Node::Unary(Unary::Cast { bits, signed }, _) => {
                call(&format!("{}int{bits}", if signed { "" } else { "u" }))
            }
            // It was not folded because it is a fault, and a spec would refuse it between literals.
            Node::Binary(_, a, b)
                if self.value(a).is_some() && self.value(b).is_some() && operands[0].0.parse::<i64>().is_ok() =>
            {
                self.format(term, &[(format!("traced({})", operands[0].0), ATOM), operands[1].clone()], name)
            }
            Node::Binary(op, ..) => match spelling(op) {
                (function, ATOM) => call(function),
                (symbol, level) => {
                    let left = within(0, level + u8::from(level == COMPARISON));
                    (format!("{left} {symbol} {}", within(1, level + 1)), level)
                }
            },
            Node::Select { lazy: false, .. } => call("where"),
            Node::Select { test, otherwise: FALSE, .. } if self.is_boolean(test) => {
                (format!("{} and {}", within(0, AND), within(1, AND)), AND)
            }
            Node::Select { test, then: TRUE, .. } if self.is_boolean(test) => {
                (format!("{} or {}", within(0, OR), within(2, OR)), OR)
            }
            Node::Select { .. } => (format!("{} if {} else {}", within(1, OR), within(0, OR), within(2, IF)), IF),
        }
    }
}

/// An operator and how tightly it binds, or a function.
pub fn spelling(op: Binary) -> (&'static str, u8) {
    use Binary::*;
    match op {
        Lt => ("<", COMPARISON),
        Le => ("<=", COMPARISON),
        Eq => ("==", COMPARISON),
        Ne => ("!=", COMPARISON),
        Or => ("|", 5),
        Xor => ("^", 6),
        And => ("&", 7),
        Shl => ("<<", 8),
        Shr => (">>", 8),
        Add => ("+", 9),
        Sub => ("-", 9),
        Mul => ("*", 10),
        FloorDiv => ("//", 10),
        FloorMod => ("%", 10),
        TruncDiv => ("div", ATOM),
        TruncRem => ("rem", ATOM),
        UnsignedDiv => ("udiv", ATOM),
        UnsignedRem => ("urem", ATOM),
        LogicalShr => ("shift_right_logical", ATOM),
        Min => ("min", ATOM),
        Max => ("max", ATOM),
        MultipleOf => ("multiple_of", ATOM),
    }
}
