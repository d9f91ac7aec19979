//! Integers that reach an index by a copy, through a table that a loop fills, or in a pipeline's block.

use gridproof::spec::Target;
use itertools::Itertools;
use serde_json::json;

use super::draft::{Draft, Row, Sort};

const SOURCE: i128 = 8;

impl Draft<'_, '_> {
    pub fn travel(&mut self) {
        // What follows would often hide a wrong proof behind a fault of its own.
        self.fuel = self.dice.below(2);
        match self.dice.below(8) {
            0..=2 => self.loose_copies(),
            3 | 4 => self.double_buffer(),
            7 if self.target == Target::Tpu => self.integer_blocks(),
            _ => self.filled_table(),
        }
    }

    fn source(&mut self) -> Row {
        let contents = self.known_contents().replace("zeros", "lambda k: 7 - k");
        self.new_ref(SOURCE, "global", &contents)
    }

    fn ends(&mut self, arrivals: i128) -> String {
        let name = self.name("done");
        let keys = match self.target {
            Target::Tpu => json!({ "name": name, "shape": [2], "kind": "dma_semaphore" }),
            _ => json!({ "name": name, "shape": [2], "kind": "barrier", "arrivals": arrivals }),
        };
        self.push("refs", keys);
        name
    }

    /// A start and its wait.
    fn pair(&mut self, from: &str, to: &str, end: &str) -> [String; 2] {
        match self.target {
            Target::Tpu => [format!("copy({from}, {to}, signal={end})"), format!("wait({end}, like={to})")],
            _ => [format!("copy({from}, {to}, arrive={end}, tma=False)"), format!("wait_phase({end})")],
        }
    }

    fn use_cell(&mut self, row: &Row, place: &str) {
        let value = self.define("v", Sort::Integer, format!("{}[{place}]", row.name));
        let probe = self.new_probe(&[]);
        self.line(probe.load(&value));
    }

    /// A few copies to one ref, whose waits may be missing, early, guarded or on the wrong semaphore.
    fn loose_copies(&mut self) {
        let (from, to, arrivals) = (self.source(), self.new_ref(4, "smem", "garbage"), self.dice.pick(&[1, 1, 1, 2]));
        let (ends, counter) = (self.ends(arrivals), self.dice.one_in(3).then(|| self.name("i")));
        let (mut starts, mut waits) = (Vec::new(), Vec::new());
        for at in [0, self.dice.pick(&[2, 2, 2, 1, 0])].into_iter().take(self.dice.pick(&[1, 2, 2])) {
            let offset = format!("{} % 3 + {}", counter.as_deref().unwrap_or("0"), self.dice.below(4));
            let (from, to) = (format!("{}[ds({offset}, 2)]", from.name), format!("{}[ds({at}, 2)]", to.name));
            let cell = self.dice.pick(&[0, 0, 1]);
            let awaited = if self.dice.one_in(12) { 1 - cell } else { cell };
            let [start, _] = self.pair(&from, &to, &format!("{ends}[{cell}]"));
            starts.push(Some(start));
            let [_, wait] = self.pair(&from, &to, &format!("{ends}[{awaited}]"));
            waits.extend((!self.dice.one_in(8)).then_some(Some(wait)));
        }
        // `None` is the use.
        let mut steps = [starts, waits, vec![None]].concat();
        if self.target == Target::Tpu && self.dice.one_in(4) {
            let (at, row) = (self.dice.below(steps.len()), self.dice.pick(&[&to, &to, &from]));
            steps.insert(at, Some(format!("{}[{}] = {}", row.name, self.dice.below(3), self.constant())));
        }
        if self.dice.one_in(3) {
            let (a, b) = (self.dice.below(steps.len()), self.dice.below(steps.len()));
            steps.swap(a, b);
        }
        let write = |own: &mut Self| {
            let guard = own.dice.one_in(4).then(|| own.test(0));
            for step in &steps {
                let act = |own: &mut Self| match step {
                    Some(line) => own.line(line),
                    None => {
                        let place = own.dice.pick(&["0", "1", "1", "2"]);
                        own.use_cell(&to, place);
                    }
                };
                match guard.as_ref().filter(|_| !own.dice.one_in(6)) {
                    Some(test) => own.block(format!("if {test}"), act),
                    None => act(own),
                }
            }
        };
        match &counter {
            Some(counter) => self.counted(counter, write),
            None => write(self),
        }
    }

    /// The variable `{counter}_end` has how often it runs.
    fn counted(&mut self, counter: &str, body: impl FnOnce(&mut Self)) {
        let count = self.count();
        self.line(format!("{counter}_end = min({count}, 4)"));
        self.block(format!("for {counter} in range({counter}_end)"), |own| {
            own.declare(counter, Sort::Integer, false);
            body(own);
        });
    }

    /// Each iteration, or each step of the grid, starts the copy for the next.
    fn double_buffer(&mut self) {
        let (from, to, ends) = (self.source(), self.new_ref(2, "smem", "garbage"), self.ends(1));
        let shares_one = self.dice.one_in(6);
        let copy = |own: &mut Self, lap: &str| {
            let (source, slot) = (format!("{}[ds(({lap}) % {SOURCE}, 1)]", from.name), format!("({lap}) % 2"));
            let cell = if shares_one { "0" } else { &slot };
            own.pair(&source, &format!("{}[ds({slot}, 1)]", to.name), &format!("{ends}[{cell}]"))
        };
        let on_the_grid = self.target == Target::Tpu && !self.axes.is_empty() && self.dice.one_in(2);
        let lap = if on_the_grid { self.dice.pick(&self.axes).0 } else { self.name("i") };
        let [first, _] = copy(self, "0");
        let body = |own: &mut Self| {
            let [start, _] = copy(own, &format!("{lap} + 1"));
            let [_, wait] = copy(own, &lap);
            let test = match own.dice.below(8) {
                0 => own.test(0),
                1..=4 if !on_the_grid => format!("{lap} + 1 < {lap}_end"),
                _ => "True".into(),
            };
            for step in own.dice.pick(&["swu", "swu", "wsu", "wus", "suw", "su"]).chars() {
                match step {
                    's' => own.block(format!("if {test}"), |own| own.line(&start)),
                    'w' => own.line(&wait),
                    _ => {
                        let ahead = u8::from(own.dice.one_in(8));
                        own.use_cell(&to, &format!("({lap} + {ahead}) % 2"));
                    }
                }
            }
        };
        if on_the_grid {
            self.block(format!("if {lap} == 0"), |own| own.line(first));
            return body(self);
        }
        self.line(first);
        self.counted(&lap, body);
        if self.dice.one_in(4) {
            self.use_cell(&to, "0");
        }
    }

    fn filled_table(&mut self) {
        let (table, counter, cursor) = (self.new_ref(16, "smem", "garbage"), self.name("i"), self.name("n"));
        let (name, inner, kind) = (&table.name, self.name("j"), self.dice.below(8));
        let first = u8::from(self.dice.one_in(8));
        self.line(format!("{cursor} = {first}"));
        self.counted(&counter, |own| {
            let value = format!("{counter} + {}", own.atom());
            let guard = if own.dice.one_in(4) || kind == 7 { own.test(0) } else { "True".into() };
            let append = [
                format!("{name}[{cursor}] = {value}"),
                format!("{cursor} = {cursor} + {}", own.dice.pick(&[1, 1, 1, 2])),
            ];
            own.block(format!("if {guard}"), |own| match kind {
                0 | 1 => own.line(format!("{name}[{counter}] = {value}")),
                2 => own.line(format!("{name}[{counter}_end - 1 - {counter}] = {value}")),
                3 => {
                    let (stride, size) = (own.dice.int(1..=2), own.dice.int(1..=3));
                    own.line(format!("{name}[ds({stride} * {counter}, {size})] = {value}"));
                }
                4 => own.line(format!("{name}[{counter} % 2] = {value}")),
                5 => own.block(format!("for {inner} in range(2)"), |own| {
                    own.line(format!("{name}[2 * {counter} + {inner}] = {value} - {inner}"));
                }),
                6 => own.block(format!("for {inner} in range({counter} % 3)"), |own| {
                    append.iter().for_each(|it| own.line(it))
                }),
                _ => append.iter().for_each(|line| own.line(line)),
            });
            if own.dice.one_in(4) {
                own.block(format!("if {counter} > 0"), |own| own.use_cell(&table, &format!("{counter} - 1")));
            }
        });
        let filled = if kind >= 6 { cursor } else { format!("{counter}_end") };
        let (reader, count) = (self.name("r"), format!("{filled} + {}", u8::from(self.dice.one_in(6))));
        if self.dice.one_in(6) {
            self.block(format!("if {count} > 1"), |own| own.use_cell(&table, "1"));
        } else if self.target == Target::Tpu && self.dice.one_in(2) {
            self.piped(&reader, &count, &format!("{name}[{reader}]"), None);
        } else {
            self.block(format!("for {reader} in range({count})"), |own| own.use_cell(&table, &reader));
        }
    }

    /// A pipeline whose probed operand takes the block `index`, for each of `rows` lanes if there are any.
    fn piped(&mut self, counter: &str, steps: &str, index: &str, rows: Option<i128>) {
        let (name, probe, seen) = (self.name("pipe"), self.new_probe(&[8, 128]), self.name("v"));
        let arguments = [counter].into_iter().chain(rows.map(|_| "lane")).join(", ");
        let mut keys = json!({ "name": self.name("block"), "of": probe.array, "block_shape": ["None", 8, 128] });
        keys["index_map"] = format!("lambda {arguments}: ({index}{}, 0, 0)", probe.shift).into();
        keys["allow"] = json!(["coverage", "grid-free", "parallel-race"]);
        rows.into_iter().for_each(|rows| keys["indirect"] = json!(rows));
        let side = if self.dice.one_in(3) { "outputs" } else { "inputs" };
        self.push("pipelines", json!({ "name": name, "grid": [steps], side: [keys] }));
        self.block(format!("for {counter} in pipeline({name})"), |own| {
            own.line("pass");
            for lane in 0..rows.unwrap_or(1) {
                own.line(format!("{}{seen} = {}", super::probes::MEASURING, index.replace("lane", &lane.to_string())));
                own.line(format!("{}read({}[{seen}{}, 0, 0])", super::probes::MEASURING, probe.array, probe.shift));
            }
        });
    }

    fn integer_blocks(&mut self) {
        let (from, name, counter) = (self.source(), self.name("pipe"), self.name("p"));
        let (size, block) = (self.dice.pick(&[2, 2, 3]), self.name("s"));
        let (shape, index) = match self.dice.below(4) {
            0 => (json!([format!("BoundedSlice({size})")]), format!("ds({counter}, {})", self.dice.int(1..=size))),
            _ => (json!([size]), format!("({counter} + {}) % 3", self.dice.below(3))),
        };
        let map = format!("lambda {counter}: ({index},)");
        let keys = json!({ "name": block, "of": from.name, "block_shape": shape, "index_map": map });
        let steps = format!("min({}, 4)", self.count());
        self.push("pipelines", json!({ "name": name, "grid": [steps], "inputs": [keys] }));
        self.block(format!("for {counter} in pipeline({name})"), |own| {
            own.enter_unordered(&counter);
            if own.dice.one_in(6) {
                let written = own.dice.pick(&[&block, &from.name]);
                own.line(format!("{written}[1] = 9"));
            }
            if own.dice.one_in(3) {
                let inner = own.name("p");
                own.piped(&inner, "1", &format!("{block}[{inner} + lane]"), Some(size));
            } else {
                let place = own.dice.int(0..=size - 1).to_string();
                own.use_cell(&Row { name: block.clone(), length: size }, &place);
            }
        });
    }
}
