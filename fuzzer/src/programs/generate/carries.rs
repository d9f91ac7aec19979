//! Values that a loop carries: how each kind starts, and how it changes in an iteration.

use super::draft::{Draft, LANES, Sort};

/// The lines that advance a carry, indented from their own start.
pub type Update = Vec<String>;

impl Draft<'_, '_> {
    /// Defines one or two variables, for a loop that follows.
    pub fn carry(&mut self) -> Update {
        let (kind, size) = (self.dice.below(19), self.dice.int(2..=4));
        match kind {
            8 => {
                let [low, high] = [(); 2].map(|()| self.define("c", Sort::Integer, "0"));
                if self.dice.one_in(2) {
                    let full = format!("{low} + 1 == {size}");
                    return vec![format!(
                        "{low}, {high} = where({full}, 0, {low} + 1), where({full}, {high} + 1, {high})"
                    )];
                }
                let reset = [format!("    {low} = 0"), format!("    {high} = {high} + 1")];
                [[format!("{low} = {low} + 1"), format!("if {low} == {size}:")], reset].concat()
            }
            9 => {
                let [a, b] = [(); 2].map(|()| self.started());
                vec![format!(
                    "{a}, {b} = {b}, {}",
                    self.dice.pick(&[a.clone(), format!("{a} + 1"), format!("{a} + {b}")])
                )]
            }
            10 => {
                let (leader, follower) = (self.started(), self.started());
                let follows =
                    self.dice.pick(&[leader.clone(), format!("{leader} * 2"), format!("{follower} + {leader}")]);
                let mut lines = vec![format!("{follower} = {follows}"), format!("{leader} = {}", self.next(&leader))];
                self.dice.shuffle(&mut lines);
                lines
            }
            11 => {
                let (start, sign) =
                    self.dice.pick(&[(i128::from(i32::MAX) - size, '+'), (size - i128::from(i32::MAX), '-')]);
                let name = self.define("c", Sort::Integer, start.to_string());
                vec![format!("{name} = {name} {sign} {}", self.dice.pick(&[1, 2, 3, 1 << 30]))]
            }
            12 => {
                let start = self.test(0);
                let name = self.define("b", Sort::Condition, start);
                let test = self.test(0);
                let next = self.dice.pick(&[
                    format!("not {name}"),
                    format!("{name} | {test}"),
                    format!("{name} & {test}"),
                    test,
                ]);
                vec![format!("{name} = {next}")]
            }
            13 | 14 => {
                let name = self.started();
                vec![format!("if {}:", self.test(0)), format!("    {name} = {}", self.next(&name))]
            }
            15 if self.has_arrays() => {
                let name = self.array();
                vec![format!("{name} = integers([{LANES}], lambda lane: {name}[lane] + {})", self.fixed())]
            }
            // What one gains the other loses.
            16 | 17 => {
                let (total, most) = (self.count(), self.dice.pick(&[size.to_string(), "1".into()]));
                let (left, cursor) = (self.define("c", Sort::Integer, total), self.started());
                let amount = if kind == 16 { most } else { self.table_entry() };
                let (taken, scale) = (format!("min({left}, {amount})"), self.dice.pick(&[1, 1, 2]));
                vec![format!("{cursor}, {left} = {cursor} + {scale} * {taken}, {left} - {taken}")]
            }
            // One runs ahead of the other, as a prefetch does.
            18 => {
                let (behind, ahead, test) = (self.started(), self.started(), self.test(0));
                vec![
                    format!("{ahead} = {ahead} + where({ahead} - {behind} < {size}, 1, 0)"),
                    format!("{behind} = {behind} + where(({behind} < {ahead}) & {test}, 1, 0)"),
                ]
            }
            _ => {
                let name = self.started();
                vec![format!("{name} = {}", self.next(&name))]
            }
        }
    }

    fn started(&mut self) -> String {
        let start = self.start();
        self.define("c", Sort::Integer, start)
    }

    pub fn start(&mut self) -> String {
        match self.dice.below(4) {
            0 | 1 => "0".into(),
            2 => self.constant(),
            _ => self.atom(),
        }
    }

    /// The value after `now`, for a variable or a stored scalar.
    pub fn next(&mut self, now: &str) -> String {
        let size = self.dice.int(2..=4);
        match self.dice.below(16) {
            0..=2 => format!("{now} + {}", size - 1),
            3 => format!("{now} - {}", size - 1),
            4 => format!("{now} + {}", self.fixed()),
            5 => format!("({now} + {}) % {size}", self.dice.int(1..=2)),
            6 => format!("rem({now} + 1, {size})"),
            7 => format!("where({now} + 1 {} {size}, 0, {now} + 1)", self.dice.pick(&["==", ">="])),
            8 => self.dice.pick(&[format!("1 - {now}"), format!("{now} ^ 1")]),
            9 => format!("min({now} + 1, {})", self.count()),
            10 => format!("{now} + {}", self.table_entry()),
            11 => self.table_entry(),
            12 => format!("{now} + where({}, 1, 0)", self.test(0)),
            13 => self.dice.pick(&[format!("{now} * 2"), format!("{now} * 2 + 1"), format!("{now} // 2")]),
            14 => format!("max({now}, {})", self.atom()),
            _ => self.integer(1),
        }
    }
}
