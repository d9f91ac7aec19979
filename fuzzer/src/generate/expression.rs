//! Random expressions, over every operator.

use itertools::Itertools;

use super::sketch::{Size, Sketch};

const EDGES: &[i128] =
    &[2147483647, -2147483648, 2147483646, -2147483647, 1073741824, 65536, 46341, 715827883, 255, 31, 32, -128];
const COMPARISONS: &[&str] = &["<", "<=", ">", ">=", "==", "!="];
const CALLS: &[&str] = &[
    "min",
    "max",
    "jnp.minimum",
    "lax.max",
    "div",
    "rem",
    "lax.div",
    "lax.rem",
    "cdiv",
    "udiv",
    "urem",
    "shift_right_logical",
    "jnp.mod",
    "jnp.logical_xor",
];
const UNARY: &[&str] = &["-", "~", "abs", "not ", "int8", "uint8", "int16", "uint16", "sign"];

impl Sketch<'_, '_> {
    pub fn expression(&mut self, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf() };
        let any = |sketch: &mut Self| if sketch.dice.one_in(3) { sketch.leaf() } else { sketch.expression(depth) };
        match self.dice.below(16) {
            0..=3 => format!("({} {} {})", any(self), self.dice.pick(&["+", "-", "*", "-"]), any(self)),
            4..=5 => format!("({} {} {})", any(self), self.dice.pick(&["//", "%"]), self.leaf()),
            6..=7 => {
                format!("({} {} {})", any(self), self.dice.pick(&["&", "|", "^", "<<", ">>", "//", "%"]), any(self))
            }
            8..=10 => format!("{}({}, {})", self.dice.pick(CALLS), any(self), any(self)),
            11 => format!("({}({}))", self.dice.pick(UNARY), any(self)),
            12 => format!(
                "{}({}, {}, {})",
                self.dice.pick(&["where", "lax.select"]),
                self.condition(depth),
                any(self),
                any(self)
            ),
            13 => match self.dice.below(4) {
                0 => format!("({} if {} else {})", any(self), self.condition(depth), any(self)),
                1 => format!(
                    "{}({}, {}, {})",
                    self.dice.pick(&["clip", "lax.clamp", "lax.select_n"]),
                    any(self),
                    any(self),
                    any(self)
                ),
                2 => format!("({} {} {})", any(self), self.dice.pick(&["and", "or"]), any(self)),
                _ => self.condition(depth),
            },
            _ if self.tables.is_empty() => format!("({} - {})", any(self), self.dice.int(1..=4)),
            _ => {
                let (name, shape) = self.dice.pick(&self.tables);
                let mut indices =
                    shape.iter().map(|size| if self.dice.one_in(3) { any(self) } else { self.below(size, depth) });
                format!("{name}[{}]", indices.join(", "))
            }
        }
    }

    fn leaf(&mut self) -> String {
        let constant = match self.dice.below(12) {
            0..=6 if !self.scope.is_empty() => return self.dice.pick(&self.scope),
            0..=9 => self.dice.int(0..=5),
            10 => self.dice.int(-4..=-1),
            _ => self.dice.pick(EDGES),
        };
        if constant < 0 { format!("({constant})") } else { constant.to_string() }
    }

    pub fn condition(&mut self, depth: u32) -> String {
        let (a, op, b) = (self.expression(depth), self.dice.pick(COMPARISONS), self.leaf());
        match self.dice.below(8) {
            0 => format!("({a} {op} {b} {} {})", self.dice.pick(COMPARISONS), self.leaf()),
            1 if depth > 0 => format!(
                "(({a} {op} {b}) {} {})",
                self.dice.pick(&["&", "|", "^", "and", "or", "+"]),
                self.condition(depth - 1)
            ),
            2 => format!("(~({a} {op} {b}))"),
            _ => format!("({a} {op} {b})"),
        }
    }

    /// A value that is, or looks as if it were, from 0 to `size - 1`.
    pub fn below(&mut self, size: &Size, depth: u32) -> String {
        let value = self.expression(depth);
        match self.dice.below(6) {
            0 | 1 => format!("({value} % {size})"),
            2 => format!("clip({value}, 0, {size} - 1)"),
            3 => format!("rem({value}, {size})"),
            4 => format!("min({value}, {size} - 1)"),
            _ => format!("rem(abs({value}), {size})"),
        }
    }
}
