//! Integers in memory and in arrays, and what clobbers them.

use gridproof::spec::Target;
use itertools::Itertools;
use serde_json::json;

use super::Dialect;
use super::draft::{Draft, LANES, Row, Sort};

impl Draft<'_, '_> {
    pub fn has_arrays(&self) -> bool {
        self.dialect == Dialect::Whole
    }

    pub fn array(&mut self) -> String {
        let element = self.per_lane();
        self.define("a", Sort::Array, format!("integers([{LANES}], lambda lane: {element})"))
    }

    pub fn new_ref(&mut self, length: i128, space: &str, contents: &str) -> Row {
        let name = self.name("s");
        let mut keys =
            json!({ "name": name, "shape": [length], "dtype": "int32", "space": space, "contents": contents });
        if self.dialect == Dialect::Whole && space == "smem" && contents == "garbage" && self.dice.one_in(12) {
            keys["dtype"] = self.dice.pick(&["int8", "uint8"]).into();
        }
        // The executor follows no stores to memory that programs share.
        if self.target == Target::Triton && !self.dice.one_in(4) {
            keys["owner"] = "block".into();
        }
        self.push("refs", keys);
        Row { name, length }
    }

    pub fn known_contents(&mut self) -> String {
        match self.dice.below(3) {
            1 if !self.tables.is_empty() => {
                let table = self.dice.pick(&self.tables);
                format!("lambda k: {}[k % {}]", table.name, table.length)
            }
            2 => format!("lambda k: k + {}", self.constant()),
            _ => "zeros".into(),
        }
    }

    fn fill(&mut self, row: &Row) {
        if self.has_arrays() && self.dice.one_in(4) {
            let value = self.start();
            return self.line(format!("{}[...] = {value}", row.name));
        } else if row.length > 2 {
            let (counter, value) = (self.name("i"), self.start());
            let value = if self.dice.one_in(2) { format!("{counter} + {value}") } else { value };
            let store = format!("{}[{counter}] = {value}", row.name);
            return self.block(format!("for {counter} in range({})", row.length), |own| own.line(store));
        }
        for at in 0..row.length {
            let value = self.start();
            self.line(format!("{}[{at}] = {value}", row.name));
        }
    }

    /// A ref that outlives the body. On a TPU it is state of the grid's loop.
    pub fn lasting_state(&mut self) {
        let length = self.dice.pick(&[1, 1, 1, 2, 2, LANES]);
        let space = if self.target == Target::Triton { "global" } else { "smem" };
        let given = self.dialect == Dialect::Whole && (self.target == Target::Triton || self.dice.one_in(4));
        let contents = match given {
            true if self.inexact && self.dice.one_in(3) => "given".into(),
            true => self.known_contents(),
            false => "garbage".into(),
        };
        let row = self.new_ref(length, space, &contents);
        if !given {
            // Leaving out an axis sets it more often. Only the first step of all is too seldom for a second core.
            let (skipped, careless) = (self.dice.pick(&[0, 0, 1]), self.dice.one_in(6));
            let axes = self.axes.iter().skip(skipped).filter(|(_, parallel)| !parallel || careless);
            let first = usize::from(self.inexact && self.dice.one_in(6));
            match axes.map(|(axis, _)| format!("({axis} == {first})")).join(" & ") {
                test if test.is_empty() || (self.target != Target::Tpu && !self.inexact) => self.fill(&row),
                test => self.block(format!("if {test}"), |own| own.fill(&row)),
            }
        }
        self.state.push(row);
        if self.dice.one_in(2) {
            self.touch_state();
        }
    }

    /// An input of known integers, whole or one block for each step.
    pub fn integer_input(&mut self) {
        let (name, contents) = (self.name("s"), self.known_contents().replace("zeros", "lambda k: 2 - k"));
        let mut keys =
            json!({ "name": name, "shape": [2], "dtype": "int32", "memory_space": "smem", "contents": contents });
        if !self.axes.is_empty() && self.dice.one_in(2) {
            let map = format!(
                "lambda {}: {} % 3",
                self.axes.iter().map(|axis| &axis.0).join(", "),
                self.dice.pick(&self.axes).0
            );
            (keys["shape"], keys["block_shape"], keys["index_map"]) = (json!([6]), json!([2]), map.into());
            keys["allow"] = json!(["tpu-rank1"]);
        }
        self.push("inputs", keys);
        self.state.push(Row { name, length: 2 });
        self.touch_state();
    }

    pub fn scope(&mut self) {
        let length = self.dice.pick(&[1, 2, LANES]);
        let row = self.new_ref(length, "smem", "garbage");
        self.block(format!("scope {}", row.name), |own| {
            if own.inexact && own.dice.one_in(2) {
                let test = own.test(0);
                own.block(format!("if {test}"), |own| own.fill(&row));
            } else {
                own.fill(&row);
            }
            own.state.push(row);
            own.some();
            own.touch_state();
        });
    }

    pub fn touch_state(&mut self) {
        let row = self.dice.pick(&self.state);
        let cell = format!("{}[{}]", row.name, self.place(&row));
        match self.dice.below(12) {
            0..=4 => {
                let now = self.define("v", Sort::Integer, &cell);
                let store = format!("{cell} = {}", self.next(&now));
                if self.dice.one_in(3) {
                    let test = self.test(0);
                    self.block(format!("if {test}"), |own| own.line(store));
                } else {
                    self.line(store);
                }
            }
            5 | 6 => {
                let value = self.integer(1);
                return self.line(format!("{cell} = {value}"));
            }
            7 if self.dialect == Dialect::Whole => {
                let (value, mode) = (self.atom(), self.dice.pick(&["plain", "add"]));
                let mask = if self.dice.one_in(3) { format!(", mask={}", self.test(0)) } else { String::new() };
                self.define("v", Sort::Integer, format!("write({cell}, {value}, mode='{mode}'{mask})"));
            }
            8 | 9 if self.has_arrays() && row.length == LANES => self.vector_access(&row),
            9 if self.dialect == Dialect::Whole && self.target == Target::Tpu => return self.copy_over(&row),
            _ => _ = self.define("v", Sort::Integer, &cell),
        }
        if !self.dice.one_in(3) {
            self.probe();
        }
    }

    fn vector_access(&mut self, row: &Row) {
        let view = match self.dice.below(4) {
            0 => format!("{}[...]", row.name),
            1 => format!("reshape(transpose(reshape({}, [2, 2]), [1, 0]), [4])", row.name),
            _ => format!("{}[ds(0, {LANES})]", row.name),
        };
        let mask = if self.target == Target::Triton && self.dice.one_in(2) {
            format!(", mask={}", self.mask())
        } else {
            String::new()
        };
        if self.dice.one_in(2) {
            let other = if mask.is_empty() { String::new() } else { format!(", other={}", self.constant()) };
            self.define("a", Sort::Array, format!("read({view}{mask}{other})"));
        } else if self.dice.one_in(3) {
            let (start, stride, value) = (self.dice.below(2), self.dice.int(1..=2), self.atom());
            self.line(format!("{}[ds({start}, 2, {stride})] = {value}", row.name));
        } else {
            let array = self.array();
            self.line(format!("write({view}, {array}{mask})"));
        }
        let place = self.place(row);
        self.define("v", Sort::Integer, format!("{}[{place}]", row.name));
    }

    pub fn mask(&mut self) -> String {
        let (name, element) = (self.name("m"), self.per_lane());
        let limit = self.count();
        self.line(format!("{name} = integers([{LANES}], lambda lane: {element} < {limit})"));
        name
    }

    /// A DMA that replaces what the ref holds.
    fn copy_over(&mut self, row: &Row) {
        let contents = if self.inexact { "given".into() } else { self.known_contents() };
        let (source, done) = (self.new_ref(row.length, "global", &contents).name, self.name("done"));
        self.push("refs", json!({ "name": done, "shape": [], "kind": "dma_semaphore" }));
        self.line(format!("copy({source}, {}, signal={done})", row.name));
        self.line(format!("wait({done}, like={})", row.name));
    }

    pub fn unfollowed(&mut self) {
        let low = self.dice.int(-1..=1);
        let bounds = format!("low={low}, high={}", low + self.dice.int(0..=3));
        match self.dice.below(8) {
            0 | 1 if !self.state.is_empty() => {
                let row = self.dice.pick(&self.state);
                self.line(format!("opaque('not modelled', {})", row.name));
            }
            2 => _ = self.define("a", Sort::Array, format!("unknown('data', {bounds}, shape=[{LANES}])")),
            3 => _ = self.define("u", Sort::Integer, "unknown('data')"),
            _ => _ = self.define("u", Sort::Integer, format!("unknown('data', {bounds})")),
        }
    }
}
