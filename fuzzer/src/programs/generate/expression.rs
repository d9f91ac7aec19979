//! Expressions over what is in scope. Each comes with the brackets that make it safe as an operand.

use super::Dialect;
use super::draft::{Draft, LANES, Row, Sort};

impl Draft<'_, '_> {
    /// The newest variables are the likeliest, since they are what the program is about.
    pub fn variable(&mut self, sort: Sort, assignable: bool) -> Option<String> {
        let fitting = self.variables.iter().rev().filter(|it| it.sort == sort && (it.assignable || !assignable));
        let names: Vec<&String> = fitting.map(|variable| &variable.name).collect();
        let at = self.dice.below(names.len()).min(self.dice.below(names.len()));
        names.get(at).map(|&name| name.clone())
    }

    pub fn constant(&mut self) -> String {
        self.dice.pick(&["0", "1", "2", "3", "0", "1", "4", "5", "(-1)", "(-2)"]).into()
    }

    /// A value that no statement changes.
    pub fn fixed(&mut self) -> String {
        match self.dice.below(6) {
            1 | 2 if !self.params.is_empty() => self.dice.pick(&self.params),
            3 if !self.axes.is_empty() => self.dice.pick(&self.axes).0,
            4 | 5 if !self.tables.is_empty() => {
                let table = self.dice.pick(&self.tables);
                format!("{}[{}]", table.name, self.dice.int(0..=table.length - 1))
            }
            _ => self.constant(),
        }
    }

    pub fn atom(&mut self) -> String {
        let variable = if self.dice.one_in(4) { None } else { self.variable(Sort::Integer, false) };
        variable.unwrap_or_else(|| self.fixed())
    }

    /// A number of iterations. It is small whatever the variables hold.
    pub fn count(&mut self) -> String {
        match self.dice.below(8) {
            0..=2 => self.dice.int(2..=5).to_string(),
            3 => format!("({} + {})", self.fixed(), self.dice.int(1..=2)),
            4 => format!("min({}, {})", self.atom(), self.dice.int(2..=4)),
            5 => format!("({} % {})", self.atom(), self.dice.int(2..=4)),
            _ if !self.params.is_empty() => self.dice.pick(&self.params),
            _ => self.fixed(),
        }
    }

    /// An index of the row. A few are not kept inside it.
    pub fn place(&mut self, row: &Row) -> String {
        match self.dice.below(24) {
            0..=13 => self.dice.int(0..=row.length - 1).to_string(),
            14..=19 => format!("{} % {}", self.atom(), row.length),
            23 if self.dialect == Dialect::Whole => self.atom(),
            _ => format!("clip({}, 0, {})", self.atom(), row.length - 1),
        }
    }

    pub fn table_entry(&mut self) -> String {
        if self.tables.is_empty() {
            return format!("({} % 3)", self.atom());
        }
        let table = self.dice.pick(&self.tables);
        let place =
            if self.dice.one_in(3) { self.place(&table) } else { format!("{} % {}", self.atom(), table.length) };
        format!("{}[{place}]", table.name)
    }

    pub fn integer(&mut self, depth: usize) -> String {
        if depth == 0 {
            return self.atom();
        }
        let (a, k) = (self.integer(depth - 1), self.dice.int(2..=4));
        match self.dice.below(20) {
            0..=3 => a,
            4..=6 => format!("({a} + {})", self.atom()),
            7 | 8 => format!("({a} - {})", self.atom()),
            9 => format!("({a} * {k})"),
            10 => format!("({a} % {k})"),
            11 => format!("({a} // {k})"),
            12 => format!("{}({a}, {k})", self.dice.pick(&["rem", "div"])),
            13 => format!("{}({a}, {})", self.dice.pick(&["min", "max"]), self.atom()),
            14 => format!("where({}, {a}, {})", self.test(0), self.atom()),
            15 => format!("({a} {} {})", self.dice.pick(&["&", "^", "|", ">>", "<<"]), k - 1),
            16 => self.table_entry(),
            17 if !self.inexact || !self.dice.one_in(3) => format!("({a} if {} else {})", self.test(0), self.atom()),
            17 => format!("({a} if {} < {} else wide)", self.atom(), self.dice.pick(&[3, 1000, 1000])),
            18 if self.dialect == Dialect::Whole => {
                format!("({a} {} {})", self.dice.pick(&["//", "%", ">>", "<<"]), self.atom())
            }
            _ => format!("({a} * {})", self.fixed()),
        }
    }

    pub fn test(&mut self, depth: usize) -> String {
        match self.dice.below(8) {
            4 if depth > 0 => {
                format!("({} {} {})", self.test(0), self.dice.pick(&["&", "|", "and", "or"]), self.test(0))
            }
            5 => format!("({} % 2 == {})", self.atom(), self.dice.below(2)),
            6 | 7 if self.variables.iter().any(|variable| variable.sort == Sort::Condition) => {
                let name = self.variable(Sort::Condition, false).expect("there is one");
                if self.dice.one_in(3) { format!("(not {name})") } else { name }
            }
            _ => {
                let (left, relation) = (self.integer(depth), self.dice.pick(&["<", "==", ">", "!=", "<=", ">="]));
                format!("({left} {relation} {})", if self.dice.one_in(3) { self.atom() } else { self.fixed() })
            }
        }
    }

    /// An expression of the index `lane` of an array.
    pub fn per_lane(&mut self) -> String {
        match (self.dice.below(5), self.variable(Sort::Array, false)) {
            (0 | 1, Some(array)) => format!("({array}[lane] + {})", self.atom()),
            (2, Some(array)) => format!("{array}[{} - lane]", LANES - 1),
            (3, _) => format!("((lane + {}) % {})", self.atom(), self.dice.int(2..=4)),
            _ => format!("(lane * {} + {})", self.dice.int(1..=2), self.atom()),
        }
    }
}
