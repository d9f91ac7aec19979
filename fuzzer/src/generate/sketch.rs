//! The spec being drawn: its grid, parameters, tables and assumptions.

use gridproof::spec::RuleId;
use std::fmt;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use crate::Dice;
use crate::case::Planted;
use crate::document::Keys;

pub const AXES: [&str; 4] = ["i", "j", "k", "l"];

/// A size: a number, or an expression in parameters with bounds on its value.
#[derive(Clone, Debug)]
pub struct Size {
    pub text: String,
    pub min: i128,
    pub max: i128,
}

impl Size {
    pub fn known(value: i128) -> Self {
        Size { text: value.to_string(), min: value, max: value }
    }

    pub fn value(&self) -> Option<i128> {
        (self.min == self.max).then_some(self.min)
    }

    pub fn times(&self, other: &Size) -> Size {
        let product =
            Size { text: format!("({self} * {other})"), min: self.min * other.min, max: self.max * other.max };
        product.value().map_or(product, Size::known)
    }

    pub fn plus(&self, more: i128) -> Size {
        let sum = Size { text: format!("({self} + {more})"), min: self.min + more, max: self.max + more };
        sum.value().map_or(sum, Size::known)
    }

    pub fn json(&self) -> Value {
        self.value().map_or_else(|| json!(self.text), |value| json!(value as i64))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A spec that is being drawn.
pub struct Sketch<'d, 'b> {
    pub dice: &'d mut Dice<'b>,
    /// The rule that this spec is drawn to exercise.
    pub rule: RuleId,
    /// Whether it may have ranges and unknown tables.
    pub symbolic: bool,
    pub keys: Keys,
    pub grid: Vec<Size>,
    /// The names that an expression may use here.
    pub scope: Vec<String>,
    /// Each table's name and shape.
    pub tables: Vec<(String, Vec<Size>)>,
}

impl<'d, 'b> Sketch<'d, 'b> {
    pub fn new(dice: &'d mut Dice<'b>, rule: RuleId) -> Self {
        Sketch { symbolic: dice.one_in(3), dice, rule, keys: Keys::new(), grid: vec![], scope: vec![], tables: vec![] }
    }

    pub fn build(&mut self) -> Option<Planted> {
        match self.rule {
            RuleId::Revisit | RuleId::Injective | RuleId::BlockBounds | RuleId::Coverage if self.dice.one_in(192) => {
                return self.planted();
            }
            RuleId::BlockBounds if self.dice.one_in(3) => self.probe(),
            RuleId::ParallelRace if self.dice.one_in(3) => self.stores(),
            RuleId::Arithmetic | RuleId::RefBounds if self.dice.one_in(3) => self.operand(),
            RuleId::Revisit
            | RuleId::Injective
            | RuleId::BlockBounds
            | RuleId::Coverage
            | RuleId::ParallelRace
            | RuleId::WindowOverlap
            | RuleId::ParallelPrefix => self.operand(),
            RuleId::Arithmetic
            | RuleId::RefBounds
            | RuleId::MultipleOf
            | RuleId::TpuAdvanced
            | RuleId::TritonPow2
            | RuleId::AccStore => self.access(),
            RuleId::ClusterRank | RuleId::Threads | RuleId::Smem | RuleId::Tmem | RuleId::TritonGrid => self.launch(),
            RuleId::BarrierStride
            | RuleId::BarrierBounds
            | RuleId::BarrierIndex
            | RuleId::BarrierCount
            | RuleId::BarrierSingle
            | RuleId::BarrierArrivals
            | RuleId::MmaBarrier => self.barrier(),
            RuleId::Multicast
            | RuleId::TmaStep
            | RuleId::TmaBox
            | RuleId::TmaRank
            | RuleId::TmaStride
            | RuleId::TmaRow
            | RuleId::TmaSwizzle
            | RuleId::TmaTile
            | RuleId::TmaBytes
            | RuleId::CopySpace => self.copy(),
            rule if rule.is_about_partitions() => self.copy(),
            rule if rule.needs_a_device() => self.fit(),
            _ => self.block_shape(),
        }
        None
    }

    pub fn finish(self) -> Keys {
        self.keys
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.keys.insert(key.to_owned(), value.into());
    }

    pub fn push(&mut self, key: &str, value: impl Into<Value>) {
        self.keys.entry(key).or_insert(json!([])).as_array_mut().expect("a list").push(value.into());
    }

    /// A number from `range`, or in a symbolic spec sometimes a parameter that starts there.
    pub fn size(&mut self, range: RangeInclusive<i128>) -> Size {
        let min = self.dice.int(range);
        let params = self.keys.get("params").and_then(Value::as_object).map_or(0, Keys::len);
        if !self.symbolic || params >= 3 || !self.dice.one_in(2) {
            return Size::known(min);
        }
        let (name, max) = (["M", "N", "P"][params], min + self.dice.int(1..=3));
        self.keys.entry("params").or_insert(json!({}))[name] = json!({"min": min as i64, "max": max as i64});
        if self.dice.one_in(6) {
            let fact = self.dice.pick(&["% 2 == 0", "% 2 == 1", "!= 2", "& 3 != 3"]);
            self.push(
                "assume",
                if fact.starts_with('&') { format!("({name} & 3) != 3") } else { format!("{name} {fact}") },
            );
        }
        self.scope.push(name.to_owned());
        Size { text: name.to_owned(), min, max }
    }

    /// A small grid, sometimes empty or with a bound that is read from a table.
    pub fn draw_grid(&mut self, ranks: RangeInclusive<i128>) {
        for axis in AXES.iter().take(self.dice.int(ranks) as usize) {
            let size = match self.dice.below(24) {
                0 => self.size(0..=0),
                1 if self.symbolic => {
                    let most = self.dice.int(1..=4);
                    Size {
                        text: format!("{}[0]", self.table(vec![Size::known(1)], 0, Size::known(most))),
                        min: 0,
                        max: most,
                    }
                }
                2..=5 => self.size(4..=8),
                _ => self.size(1..=4),
            };
            self.grid.push(size);
            self.scope.push((*axis).to_owned());
        }
        self.set("grid", self.grid.iter().map(Size::json).collect::<Vec<_>>());
    }

    /// Declares a table with entries from `min` to `max`. It is unknown if the spec is symbolic.
    pub fn table(&mut self, shape: Vec<Size>, min: i128, max: Size) -> String {
        if self.symbolic {
            return self.declare(shape, json!({"min": min as i64, "max": max.json()}));
        }
        let values: Vec<i64> =
            (0..shape.iter().map(|size| size.max).product()).map(|_| self.dice.int(min..=max.min) as i64).collect();
        self.declare(shape, json!({"values": values}))
    }

    pub fn declare(&mut self, shape: Vec<Size>, contents: Value) -> String {
        let name = format!("t{}", self.tables.len());
        let mut table = json!({"name": name, "shape": shape.iter().map(Size::json).collect::<Vec<_>>()});
        table.as_object_mut().expect("an object").extend(contents.as_object().cloned().unwrap_or_default());
        self.push("tables", table);
        self.tables.push((name.clone(), shape));
        name
    }

    /// A table for expressions to read, with an assumption or two if it is unknown.
    pub fn readable_table(&mut self) {
        let shape: Vec<Size> = (0..self.dice.pick(&[1, 1, 1, 2])).map(|_| self.size(1..=3)).collect();
        let (min, max) = (self.dice.int(-1..=1), self.size(1..=3));
        let (n, name) = (shape[0].clone(), self.table(shape.clone(), min, max));
        let last = shape.len() == 1;
        while self.symbolic && self.dice.one_in(2) {
            let (c, op) = (self.dice.int(0..=2), self.dice.pick(&["<", "<=", "!=", ">=", "=="]));
            let fact = match self.dice.below(if last { 8 } else { 2 }) {
                0 => format!("is_distinct({name})"),
                1 if !last => {
                    format!("all({name}[a, b] {op} a + b for a in range({n}) for b in range({}) if a != {c})", shape[1])
                }
                1 => format!("is_sorted({name})"),
                2 => format!("is_sorted({name}[:{c}])"),
                3 => format!("is_distinct({name}[{c}:])"),
                4 => format!("all({name}[a] + {c} {op} {name}[a + 1] for a in range({n} - 1))"),
                5 => format!("all({name}[a] {op} a for a in range({c}, {n}))"),
                6 => format!("all({name}[a] % 2 == 0 for a in range({n} - 1, -1, -2))"),
                _ => format!("{name}[-1] {op} {c}"),
            };
            self.push("assume", fact);
        }
    }
}
