//! A synchronising program while it is being written.
//!
//! Its text may hold choices, such as `` `i < n|i <= n|i + 1 < n` ``. The first of each is sound, and the others are slips.

use serde_json::{Value, json};

use crate::Dice;
use crate::document::Keys;

/// Rows of an array in global memory: more than any slip reaches.
pub const ROWS: usize = 24;

pub struct Sketch<'d, 'b> {
    pub dice: &'d mut Dice<'b>,
    pub lines: Vec<String>,
    keys: Keys,
    depth: usize,
}

impl<'d, 'b> Sketch<'d, 'b> {
    pub fn new(dice: &'d mut Dice<'b>) -> Self {
        let mut sketch = Sketch { dice, lines: vec![], keys: Keys::new(), depth: 0 };
        sketch.set("format", 2);
        sketch
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.keys.insert(key.into(), value.into());
    }

    pub fn add(&mut self, list: &str, entry: Value) {
        self.keys.entry(list).or_insert(json!([])).as_array_mut().expect("it is a list").push(entry);
    }

    pub fn param(&mut self, name: &str, min: i128, max: i128) {
        self.keys.entry("params").or_insert(json!({}))[name] = json!({ "min": min, "max": max });
    }

    pub fn table(&mut self, name: &str, length: i128, min: i128, max: i128) {
        self.add("tables", json!({ "name": name, "shape": [length], "min": min, "max": max }));
    }

    pub fn buffer(&mut self, name: &str, shape: Value) {
        self.add("refs", json!({ "name": name, "shape": shape, "dtype": "float32" }));
    }

    /// The input `x` and the output `out`, each of rows of four.
    pub fn arrays(&mut self) {
        let array = |name| json!({ "name": name, "shape": [ROWS, 4], "dtype": "float32", "space": "global" });
        let (mut input, mut output) = (array("x"), array("out"));
        (input["contents"], output["output"]) = ("given".into(), true.into());
        self.add("refs", input);
        self.add("refs", output);
    }

    pub fn semaphore(&mut self, name: &str, kind: &str, shape: Value) {
        self.add("refs", json!({ "name": name, "shape": shape, "kind": kind, "contents": "zeros" }));
    }

    pub fn grid(&mut self, axes: &[(&str, Value, &str)]) {
        self.set("grid", axes.iter().map(|axis| axis.1.clone()).collect::<Value>());
        self.set("grid_names", axes.iter().map(|axis| axis.0).collect::<Value>());
        if !self.keys.contains_key("target") {
            self.set("dimension_semantics", axes.iter().map(|axis| axis.2).collect::<Value>());
        }
    }

    /// Adds lines, less the indentation of the first. Blank ones are left out.
    pub fn write(&mut self, text: &str) {
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        let margin = lines.clone().next().map_or(0, |first| first.len() - first.trim_start().len());
        self.lines.extend(lines.map(|line| "    ".repeat(self.depth) + &line[margin..]));
    }

    /// What is written next is inside this block, until [`Self::close`].
    pub fn open(&mut self, header: &str) {
        self.write(&format!("{header}:"));
        self.depth += 1;
    }

    pub fn close(&mut self) {
        self.depth -= 1;
    }

    /// Sets `n` to a trip count from 0 to at most `most`.
    pub fn trip_count(&mut self, most: i128) {
        let count = match self.dice.below(8) {
            0..=2 => {
                self.table("count", 1, 0, most);
                "count[0]".into()
            }
            3 | 4 => {
                let least = self.dice.int(0..=1);
                self.param("N", least, most);
                "N".into()
            }
            5 => {
                self.table("ends", 2, 0, most.min(3));
                "max(ends[1] - ends[0], 0)".into()
            }
            6 => {
                self.param("N", 0, 2 * most - 1);
                "cdiv(N, 2)".into()
            }
            _ => self.dice.int(1..=most).to_string(),
        };
        self.write(&format!("n = {count}"));
    }

    /// The keys, with this body.
    pub fn with_body(&self, lines: &[String]) -> Keys {
        let mut keys = self.keys.clone();
        keys.insert("body".into(), (lines.join("\n") + "\n").into());
        keys
    }
}
