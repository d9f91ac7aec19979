//! Probes: accesses that turn a wrong belief about a value into a wrong verdict.
//!
//! Each has an array of its own. Its length, and what is added to its index, are marks in the text until
//! [`super::fit`] has seen which values the index takes.

use gridproof::spec::Target;
use serde_json::{Value, json};

use super::Dialect;
use super::draft::{Draft, LANES, Sort};

/// Starts a line that is there only to show the executor an index, and is then dropped.
pub const MEASURING: &str = "<measuring>";

#[derive(Clone)]
pub struct Probe {
    pub array: String,
    pub length: String,
    pub shift: String,
    /// If the probe is one plain load: its index. Another statement about that value can then take its place.
    pub value: Option<String>,
}

impl Probe {
    pub fn load(&self, index: &str) -> String {
        format!("read({}[{index}{}])", self.array, self.shift)
    }
}

impl Draft<'_, '_> {
    fn marks(&mut self) -> Probe {
        let array = self.name("x");
        let probe =
            Probe { length: format!("<length {array}>"), shift: format!("<shift {array}>"), array, value: None };
        self.probes.push(probe.clone());
        probe
    }

    fn shape(probe: &Probe, minor: &[i128]) -> Vec<Value> {
        [json!(probe.length)].into_iter().chain(minor.iter().map(|size| json!(size))).collect()
    }

    /// An array whose first axis is probed.
    pub fn new_probe(&mut self, minor: &[i128]) -> Probe {
        let probe = self.marks();
        let space = if self.target == Target::Tpu && minor.is_empty() { "smem" } else { "global" };
        let shape = Self::shape(&probe, minor);
        self.push("refs", json!({ "name": probe.array, "shape": shape, "space": space, "contents": "given" }));
        probe
    }

    /// A recent value, alone or against another, which tests a relation between them.
    fn probed(&mut self) -> String {
        let newest = self.variables.last().map(|variable| (variable.name.clone(), variable.sort));
        let value = match newest.filter(|_| self.dice.one_in(2)) {
            Some((name, Sort::Integer)) => name,
            Some((name, Sort::Condition)) => format!("where({name}, 1, 0)"),
            Some((name, Sort::Array)) => format!("{name}[{}]", self.dice.int(0..=LANES - 1)),
            None => self.variable(Sort::Integer, true).unwrap_or_else(|| self.atom()),
        };
        match self.dice.below(8) {
            0..=3 => value,
            4 => format!("{value} - {}", self.atom()),
            5 => format!("{value} - {} * {}", self.dice.int(1..=3), self.atom()),
            6 => format!("{value} + {}", self.integer(1)),
            _ => self.integer(2),
        }
    }

    pub fn probe(&mut self) {
        let (value, kind) = (self.probed(), self.dice.below(8));
        match self.target {
            Target::Triton if kind >= 4 => self.gather(),
            Target::MosaicGpu if kind >= 6 => {
                let probe = self.marks();
                self.push("refs", json!({ "name": probe.array, "shape": [probe.length], "kind": "barrier" }));
                self.line(format!("arrive({}[{value}{}])", probe.array, probe.shift));
            }
            Target::Tpu if kind == 7 && self.dialect == Dialect::Whole => {
                let (probe, into, done) = (self.new_probe(&[]), self.name("tile"), self.name("done"));
                self.push("refs", json!({ "name": into, "shape": [2], "space": "smem" }));
                self.push("refs", json!({ "name": done, "shape": [], "kind": "dma_semaphore" }));
                self.line(format!("copy({}[ds({value}{}, 2)], {into}, signal={done})", probe.array, probe.shift));
                self.line(format!("wait({done}, like={into})"));
            }
            _ if kind == 3 => {
                let (probe, size) = (self.new_probe(&[]), self.dice.pick(&[1, 2, 4]));
                self.line(format!("read({}[ds({value}{}, {size})])", probe.array, probe.shift));
            }
            _ => {
                let probe = self.new_probe(&[]);
                self.line(probe.load(&value));
                self.probes.last_mut().expect("it was just added").value = Some(value);
            }
        }
    }

    fn gather(&mut self) {
        let (probe, places, element) = (self.new_probe(&[]), self.name("at"), self.per_lane());
        self.line(format!("{places} = integers([{LANES}], lambda lane: {element}{})", probe.shift));
        let mask = if self.dice.one_in(3) { String::new() } else { format!(", mask={}", self.mask()) };
        self.line(format!("read({}[{places}]{mask})", probe.array));
    }

    /// The keys of an operand whose block index is probed. Its map may read a ref as it would a table.
    fn blocked(&mut self, counters: &str, probe: &Probe) -> (&'static str, Value) {
        let mut block = self.probed();
        let mut measured = block.clone();
        if !self.state.is_empty() && self.dice.one_in(2) {
            let row = self.dice.pick(&self.state);
            (block, measured) = (format!("{}[{}]", row.name, self.place(&row)), self.name("v"));
            self.line(format!("{MEASURING}{measured} = {block}"));
        }
        self.line(format!("{MEASURING}read({}[{measured}{}, 0, 0])", probe.array, probe.shift));
        let map = format!("lambda {counters}: ({block}{}, 0, 0)", probe.shift);
        let mut keys = json!({ "name": self.name("block"), "block_shape": ["None", 8, 128], "index_map": map });
        // The executor does not judge these rules.
        keys["allow"] = json!(["coverage", "grid-free", "parallel-race"]);
        (if self.dice.one_in(3) { "outputs" } else { "inputs" }, keys)
    }

    /// An operand of the launch.
    pub fn operand(&mut self) {
        let (variables, probe) = (std::mem::take(&mut self.variables), self.new_probe(&[8, 128]));
        let axes: Vec<&str> = self.axes.iter().map(|(name, _)| name.as_str()).collect();
        let (side, mut keys) = self.blocked(&axes.join(", "), &probe);
        keys["shape"] = Self::shape(&probe, &[8, 128]).into();
        self.push(side, keys);
        self.variables = variables;
    }

    pub fn pipeline(&mut self) {
        let (name, counter, steps, probe) =
            (self.name("pipe"), self.name("p"), self.count(), self.new_probe(&[8, 128]));
        self.block(format!("for {counter} in pipeline({name})"), |own| {
            own.enter_unordered(&counter);
            let (side, mut keys) = own.blocked(&counter, &probe);
            keys["of"] = probe.array.into();
            own.push("pipelines", json!({ "name": name, "grid": [steps], side: [keys] }));
            own.some();
        });
    }
}
