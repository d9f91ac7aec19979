//! Terms in SMT-LIB's syntax, with only the standard theory of integers.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::deep;
use crate::logic::{FALSE, Node, TRUE, Term, Terms};

#[derive(Default)]
pub struct Names {
    pub vars: FxHashMap<Term, String>,
    pub tables: Vec<String>,
}

pub fn number(value: i128) -> String {
    if value < 0 { format!("(- {})", value.unsigned_abs()) } else { value.to_string() }
}

/// `(function a b)`. A function with no arguments has no parentheses.
pub fn apply(function: &str, arguments: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    match arguments.into_iter().join(" ") {
        arguments if arguments.is_empty() => function.to_owned(),
        arguments => format!("({function} {arguments})"),
    }
}

/// One closed expression, with a `let` for each part that it uses twice.
pub fn term(t: &mut Terms, names: &Names, root: Term) -> String {
    let mut printer = Printer {
        t,
        names,
        uses: Default::default(),
        spelt: Default::default(),
        bound: Default::default(),
        lets: vec![],
    };
    printer.count(root);
    let body = printer.print(root);
    printer.lets.iter().map(|each| format!("(let ({each})\n  ")).join("") + &body + &")".repeat(printer.lets.len())
}

struct Printer<'a> {
    t: &'a mut Terms,
    names: &'a Names,
    uses: FxHashMap<Term, usize>,
    /// Bitwise operations, as the arithmetic that they equal.
    spelt: FxHashMap<Term, Term>,
    bound: FxHashMap<Term, String>,
    lets: Vec<String>,
}

impl Printer<'_> {
    fn count(&mut self, term: Term) {
        *self.uses.entry(term).or_default() += 1;
        if self.uses[&term] > 1 {
            return;
        }
        let mut operands = Vec::new();
        match *self.t.node(term) {
            Node::Bit(op, a, b) => operands.push(*self.spelt.entry(term).or_insert(self.t.bit_by_bit(op, a, b))),
            ref node => node.each_operand(|operand| operands.push(operand)),
        }
        operands.into_iter().for_each(|operand| deep(|| self.count(operand)));
    }

    fn print(&mut self, term: Term) -> String {
        if let Some(name) = self.bound.get(&term) {
            return name.clone();
        }
        let text = deep(|| self.build(term));
        if self.uses[&term] == 1 || text.len() < 32 {
            return text;
        }
        let name = format!("v{}", self.lets.len());
        self.lets.push(format!("({name} {text})"));
        self.bound.insert(term, name.clone());
        name
    }

    fn call(&mut self, function: &str, operands: &[Term]) -> String {
        apply(function, operands.iter().map(|&operand| self.print(operand)))
    }

    fn build(&mut self, term: Term) -> String {
        match self.t.node(term).clone() {
            _ if term == TRUE || term == FALSE => (term == TRUE).to_string(),
            Node::Var(_) => self.names.vars[&term].clone(),
            Node::Read(table, indices, _) => self.call(&self.names.tables[table.0], &indices),
            Node::Sum(constant, parts) => {
                let scaled = parts.iter().map(|&(part, scale)| match scale {
                    1 => self.print(part),
                    -1 => self.call("-", &[part]),
                    _ => format!("(* {} {})", number(scale), self.print(part)),
                });
                let all = scaled.chain((constant != 0 || parts.is_empty()).then(|| number(constant))).collect_vec();
                if all.len() == 1 { all.concat() } else { apply("+", all) }
            }
            Node::Mul(a, b) => self.call("*", &[a, b]),
            // Every divisor is at least 1, so these floor.
            Node::Div(a, b) => self.call("div", &[a, b]),
            Node::Mod(a, b) => self.call("mod", &[a, b]),
            Node::Min(a, b) => self.call("least", &[a, b]),
            Node::Max(a, b) => self.call("greatest", &[a, b]),
            Node::Bit(..) => self.print(self.spelt[&term]),
            Node::Ite(test, a, b) => self.call("ite", &[test, a, b]),
            Node::AtMostZero(a) => format!("(<= {} 0)", self.print(a)),
            Node::IsZero(a) => format!("(= {} 0)", self.print(a)),
            Node::Not(a) => self.call("not", &[a]),
            Node::And(parts) => self.call("and", &parts),
        }
    }
}
