//! Prints a syntax tree with only the parentheses that it needs.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::{Ast, Binding, Infix, Kind, NOT, Prefix, SIGN};
use crate::deep;

const ATOM: u8 = 13;

impl Ast {
    fn precedence(&self) -> u8 {
        match &self.kind {
            Kind::Lambda { .. } | Kind::Conditional { .. } => 0,
            Kind::Prefix(Prefix::Not, _) => NOT,
            Kind::Prefix(..) => SIGN,
            Kind::Chain(_, rest) => rest.first().map_or(0, |link| link.0.precedence()),
            _ => ATOM,
        }
    }

    /// The expression in a place that needs precedence `floor`.
    fn within(&self, floor: u8) -> String {
        if self.precedence() < floor { format!("({self})") } else { self.to_string() }
    }
}

impl Display for Ast {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        deep(|| match &self.kind {
            Kind::Int(value) => write!(f, "{value}"),
            Kind::Float(text) | Kind::Name(text) => write!(f, "{text}"),
            Kind::Str(text) if text.contains('\'') => write!(f, "\"{text}\""),
            Kind::Str(text) => write!(f, "'{text}'"),
            Kind::Ellipsis => write!(f, "..."),
            Kind::Prefix(op, operand) => {
                let symbol = match op {
                    Prefix::Minus => "-",
                    Prefix::Plus => "+",
                    Prefix::Invert => "~",
                    Prefix::Not => "not ",
                };
                write!(f, "{symbol}{}", operand.within(self.precedence()))
            }
            Kind::Chain(first, rest) => {
                let level = self.precedence();
                // Only these read differently when the left operand is of their own level.
                let strict = rest.iter().any(|(op, _)| op.compares() || *op == Infix::Pow);
                write!(f, "{}", first.within(level + u8::from(strict)))?;
                rest.iter().try_for_each(|(op, right)| write!(f, " {} {}", op.symbol(), right.within(level + 1)))
            }
            Kind::Conditional { then, test, otherwise } => {
                write!(f, "{} if {} else {otherwise}", then.within(1), test.within(1))
            }
            Kind::Call { function, args, keywords } => {
                let keywords = keywords.iter().map(|(name, value)| format!("{}={value}", name.text));
                write!(f, "{}({})", function.text, args.iter().map(Ast::to_string).chain(keywords).format(", "))
            }
            Kind::Subscript(base, items) => write!(f, "{}[{}]", base.within(ATOM), items.iter().format(", ")),
            Kind::Slice(parts) => {
                let shown = &parts[..if parts[2].is_some() { 3 } else { 2 }];
                write!(
                    f,
                    "{}",
                    shown.iter().map(|part| part.as_ref().map_or(String::new(), |p| p.within(1))).format(":")
                )
            }
            Kind::Tuple(items) if items.len() == 1 => write!(f, "({},)", items[0]),
            Kind::Tuple(items) => write!(f, "({})", items.iter().format(", ")),
            Kind::List(items) => write!(f, "[{}]", items.iter().format(", ")),
            Kind::Generator { body, loops, filters } => {
                write!(f, "({body}")?;
                loops
                    .iter()
                    .try_for_each(|Binding { name, value }| write!(f, " for {} in {}", name.text, value.within(1)))?;
                filters.iter().try_for_each(|filter| write!(f, " if {}", filter.within(1)))?;
                write!(f, ")")
            }
            Kind::Lambda { params, rest, body } => {
                let names = params
                    .iter()
                    .map(|name| name.text.clone())
                    .chain(rest.iter().map(|name| format!("*{}", name.text)));
                write!(f, "{}: {body}", format!("lambda {}", names.format(", ")).trim_end())
            }
        })
    }
}
