//! A program that is being written: its launch, its lines so far, and the names in scope.

use gridproof::spec::{Target, to_toml};
use serde_json::{Value, json};

use super::Dialect;
use super::probes::Probe;
use crate::Dice;
use crate::document::Keys;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Integer,
    Condition,
    /// Of `LANES` integers.
    Array,
}

/// The length of every array of integers. Triton needs a power of two.
pub const LANES: i128 = 4;

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub sort: Sort,
    /// False for counters, and for whatever makes a loop end.
    pub assignable: bool,
}

/// A table, or a ref of integers. Both have one axis.
#[derive(Clone)]
pub struct Row {
    pub name: String,
    pub length: i128,
}

pub struct Draft<'d, 'b> {
    pub dice: &'d mut Dice<'b>,
    pub dialect: Dialect,
    pub target: Target,
    pub keys: Keys,
    pub lines: Vec<String>,
    pub depth: usize,
    /// How many more constructs may be started.
    pub fuel: usize,
    pub params: Vec<String>,
    pub tables: Vec<Row>,
    /// Each axis of the grid, and whether it is parallel.
    pub axes: Vec<(String, bool)>,
    pub variables: Vec<Variable>,
    /// The refs of integers that are in scope.
    pub state: Vec<Row>,
    pub probes: Vec<Probe>,
    /// Whether this is inside threads or a pipeline, which do not nest.
    pub unordered: bool,
    /// Whether it may have values that are not followed.
    pub inexact: bool,
    names: usize,
}

impl<'d, 'b> Draft<'d, 'b> {
    pub fn new(dice: &'d mut Dice<'b>, dialect: Dialect) -> Self {
        let target = match dice.below(8) {
            6 if dialect == Dialect::Whole => Target::Triton,
            7 if dialect == Dialect::Whole => Target::MosaicGpu,
            _ => Target::Tpu,
        };
        let mut draft = Draft {
            fuel: dice.pick(&[1, 1, 2, 2, 3]),
            inexact: dice.one_in(5) && dialect == Dialect::Whole,
            dice,
            dialect,
            target,
            keys: Keys::new(),
            lines: vec![],
            depth: 0,
            params: vec![],
            tables: vec![],
            axes: vec![],
            variables: vec![],
            state: vec![],
            probes: vec![],
            unordered: false,
            names: 0,
        };
        draft.launch();
        draft
    }

    fn launch(&mut self) {
        self.keys.insert("format".into(), 2.into());
        match self.target {
            Target::Tpu => None,
            Target::Triton => self.keys.insert("target".into(), "triton".into()),
            Target::MosaicGpu => self.keys.insert("target".into(), "mosaic_gpu".into()),
        };
        let mut params = Keys::new();
        for name in &["N", "M"][..self.dice.pick(&[0, 0, 1, 1, 1, 1, 1, 2])] {
            let min = self.dice.int(0..=2);
            params.insert((*name).into(), json!({ "min": min, "max": min + self.dice.int(1..=3) }));
            self.params.push((*name).into());
        }
        if !params.is_empty() {
            self.keys.insert("params".into(), params.into());
        }
        for _ in 0..self.dice.pick(&[0, 0, 1, 1, 1]) {
            self.table();
        }
        let rank = self.dice.pick(&[0, 0, 1, 1, 2, 2, 3]);
        let parallel = if self.target == Target::Tpu { self.dice.pick(&[0, 0, 0, 1, 1, 2]) } else { rank };
        for axis in 0..rank {
            let size = match self.dice.below(6) {
                0 | 1 if !self.params.is_empty() && rank < 3 => self.dice.pick(&self.params).into(),
                2 if !self.tables.is_empty() && self.dialect == Dialect::Whole && self.target == Target::Tpu => {
                    format!("{}[0] + 1", self.tables[0].name).into()
                }
                _ => json!(self.dice.int(1..=if rank == 1 { 5 } else { 3 })),
            };
            self.push("grid", size);
            self.push("grid_names", format!("g{axis}").into());
            if self.target == Target::Tpu && parallel > 0 {
                self.push("dimension_semantics", if axis < parallel { "parallel" } else { "arbitrary" }.into());
            }
            self.axes.push((format!("g{axis}"), axis < parallel));
        }
        if self.dialect == Dialect::Whole && !self.params.is_empty() && self.dice.one_in(12) {
            let mut condition = json!({ "reason": "it is launched under a test" });
            if !self.dice.one_in(4) {
                condition["test"] = format!("N {} {}", self.dice.pick(&[">", "<", "!="]), self.dice.int(1..=3)).into();
            }
            self.push("launched_if", condition);
        }
    }

    fn table(&mut self) {
        let (name, length, min) = (self.name("t"), self.dice.int(1..=3), self.dice.pick(&[0, 0, 0, 1, -1]));
        if self.dice.one_in(4) {
            let values: Vec<i128> = (0..=length).map(|_| self.dice.int(min..=4)).collect();
            self.push("tables", json!({ "name": name, "values": values }));
            return self.tables.push(Row { name, length: length + 1 });
        }
        let max = min + self.dice.int(1..=if length == 3 { 1 } else { 3 });
        self.push("tables", json!({ "name": name, "shape": [length], "min": min, "max": max }));
        if self.dice.one_in(6) {
            self.push("assume", format!("is_sorted({name})").into());
        }
        self.tables.push(Row { name, length });
    }

    pub fn push(&mut self, key: &str, value: Value) {
        self.keys.entry(key).or_insert(json!([])).as_array_mut().expect("a list").push(value);
    }

    pub fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    pub fn line(&mut self, text: impl AsRef<str>) {
        self.lines.push(format!("{}{}", "    ".repeat(self.depth), text.as_ref()));
    }

    pub fn declare(&mut self, name: &str, sort: Sort, assignable: bool) {
        self.variables.push(Variable { name: name.into(), sort, assignable });
    }

    /// A new variable.
    pub fn define(&mut self, stem: &str, sort: Sort, value: impl AsRef<str>) -> String {
        let name = self.name(stem);
        self.line(format!("{name} = {}", value.as_ref()));
        self.declare(&name, sort, true);
        name
    }

    /// Keeps later statements from assigning the newest variable.
    pub fn freeze(&mut self) {
        self.variables.last_mut().expect("one was just defined").assignable = false;
    }

    /// Writes `header` and an indented block, whose names end with it.
    pub fn block(&mut self, header: impl AsRef<str>, fill: impl FnOnce(&mut Self)) {
        self.line(format!("{}:", header.as_ref()));
        let (outer, lines) = ((self.variables.clone(), self.state.clone(), self.unordered), self.lines.len());
        self.depth += 1;
        fill(self);
        if self.lines.len() == lines {
            self.line("pass");
        }
        self.depth -= 1;
        (self.variables, self.state, self.unordered) = outer;
    }

    /// The file, with each probe's marks still in it.
    pub fn text(&self) -> String {
        let mut keys = self.keys.clone();
        keys.insert("body".into(), (self.lines.join("\n") + "\n").into());
        to_toml(&keys)
    }
}
