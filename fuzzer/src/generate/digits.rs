//! Index maps that are bijections by construction: the grid's axes, passed through invertible steps.

use serde_json::json;

use super::sketch::{AXES, Size, Sketch};

/// A value from 0 to `count - 1`. Together, the digits take each combination once.
#[derive(Clone)]
pub struct Digit {
    pub text: String,
    pub count: Size,
}

const LONGEST_TABLE: i128 = 12;

impl Sketch<'_, '_> {
    /// The first `axes` of the grid, shuffled by `rounds` steps.
    pub fn digits(&mut self, axes: usize, rounds: usize) -> Vec<Digit> {
        // A dynamic bound cannot be part of a shape, so such an axis has the size that it might reach.
        let count = |size: &Size| if size.text.contains('[') { Size::known(size.max) } else { size.clone() };
        let mut digits: Vec<Digit> = self.grid[..axes]
            .iter()
            .zip(AXES)
            .map(|(size, name)| Digit { text: name.into(), count: count(size) })
            .collect();
        for _ in 0..if digits.iter().all(|digit| digit.count.min > 0) && axes > 0 { rounds } else { 0 } {
            let digit = digits.remove(self.dice.below(digits.len()));
            let replaced = self.step(digit, &mut digits);
            digits.extend(replaced);
        }
        self.dice.shuffle(&mut digits);
        digits
    }

    fn step(&mut self, Digit { text: a, count: n }: Digit, others: &mut Vec<Digit>) -> Vec<Digit> {
        let same = |text: String| vec![Digit { text, count: n.clone() }];
        let at = self.dice.below(others.len());
        let fits = |other: &Digit| n.max.saturating_mul(other.count.max) < 1 << 30;
        let factor = [self.dice.pick(&[2, 4, 3, 8, 7]), 2, 3]
            .into_iter()
            .find(|factor| n.value().is_some_and(|n| n % factor == 0));
        match (self.dice.below(12), others.get(at).cloned(), factor) {
            (0..=2, Some(other), _) if fits(&other) => {
                others.remove(at);
                vec![Digit { text: format!("({a} * {} + {})", other.count, other.text), count: n.times(&other.count) }]
            }
            (3 | 4, _, Some(factor)) => {
                let (high, low) = match (self.dice.below(3), factor.count_ones()) {
                    (0, 1) => (format!("({a} >> {})", factor.trailing_zeros()), format!("({a} & {})", factor - 1)),
                    (1, _) => (format!("div({a}, {factor})"), format!("rem({a}, {factor})")),
                    _ => (format!("({a} // {factor})"), format!("({a} % {factor})")),
                };
                vec![
                    Digit { text: high, count: Size::known(n.min / factor) },
                    Digit { text: low, count: Size::known(factor) },
                ]
            }
            (5, Some(other), _) => same(format!("(({a} {} {}) % {n})", self.dice.pick(&["+", "-"]), other.text)),
            (6, Some(other), _) => same(format!("where({} % 2 == 0, {a}, {n} - 1 - {a})", other.text)),
            (7, Some(other), Some(factor @ (2 | 4 | 8))) => same(format!("({a} ^ ({} % {factor}))", other.text)),
            (8, Some(other), _) if fits(&other) && a.len() + other.text.len() < 24 => {
                // The grouped order of a persistent matmul.
                others.remove(at);
                let (flat, m, group) =
                    (format!("({a} * {} + {})", other.count, other.text), &other.count, self.dice.pick(&[2, 3, 8]));
                let (first, within) =
                    (format!("({flat} // ({group} * {m}) * {group})"), format!("({flat} % ({group} * {m}))"));
                let rows = format!("min({n} - {first}, {group})");
                vec![
                    Digit { text: format!("({first} + {within} % {rows})"), count: n },
                    Digit { text: format!("({within} // {rows})"), ..other },
                ]
            }
            (9, ..) if n.value().is_some_and(|n| n < 1 << 20) => {
                let multiplier =
                    [self.dice.pick(&[3, 5, 7, 11]), 1021, 1].into_iter().find(|m| n.min % m != 0).unwrap_or(1);
                same(format!("(({a} * {multiplier} + {}) % {n})", self.dice.int(0..=3)))
            }
            (10, ..) if n.max <= LONGEST_TABLE => same(format!("{}[{a}]", self.permutation(&n))),
            _ => same(format!("({n} - 1 - {a})")),
        }
    }

    fn permutation(&mut self, count: &Size) -> String {
        if self.symbolic && count.max <= 4 {
            let name = self.table(vec![count.clone()], 0, count.plus(-1));
            self.push("assume", format!("is_distinct({name})"));
            return name;
        }
        let mut values: Vec<i64> = (0..count.max as i64).collect();
        self.dice.shuffle(&mut values[..count.min as usize]);
        self.declare(vec![Size::known(count.max)], json!({"values": values}))
    }

    /// A digit that stays put for a while but never goes back. It is no longer injective.
    pub fn slowed(&mut self, Digit { text, count }: Digit) -> Digit {
        let text = match self.dice.below(4) {
            0 => format!("({text} // 2)"),
            1 => format!("min({text}, {})", self.dice.pick(&self.scope)),
            2 if self.symbolic && count.max <= LONGEST_TABLE => {
                let name = self.table(vec![count.clone()], 0, count.plus(-1));
                let stop = if self.dice.one_in(3) { format!("[:{}]", self.dice.int(1..=4)) } else { String::new() };
                self.push("assume", format!("is_sorted({name}{stop})"));
                format!("{name}[{text}]")
            }
            _ => format!("max({text} - 1, 0)"),
        };
        Digit { text, count }
    }
}
