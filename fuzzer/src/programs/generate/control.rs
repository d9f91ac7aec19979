//! Blocks, branches and loops. Every loop ends, since nothing else assigns what drives it.

use gridproof::spec::Target;
use serde_json::json;

use super::Dialect;
use super::carries::Update;
use super::draft::{Draft, Sort};

const DEEPEST: usize = 3;

impl Draft<'_, '_> {
    pub fn body(&mut self) {
        for _ in 0..self.dice.pick(&[0, 1, 1, 2]) {
            self.lasting_state();
        }
        if self.target == Target::Tpu && self.dialect == Dialect::Whole && self.dice.one_in(12) {
            self.operand();
        }
        if self.dialect == Dialect::Whole && self.target == Target::Tpu && self.dice.one_in(12) {
            self.integer_input();
        }
        while self.fuel > 0 {
            self.construct();
        }
        if self.probes.is_empty() || self.dice.one_in(2) {
            self.probe();
        }
    }

    /// A few statements.
    pub fn some(&mut self) {
        for _ in 0..self.dice.pick(&[1, 1, 2]) {
            if self.fuel > 0 && self.depth < DEEPEST && self.dice.one_in(2) { self.construct() } else { self.simple() }
        }
    }

    fn construct(&mut self) {
        self.fuel -= 1;
        let whole = self.dialect == Dialect::Whole && !self.unordered;
        match self.dice.below(16) {
            0..=4 => self.looped(Self::for_loop),
            5..=7 => self.looped(Self::while_loop),
            8 | 9 => self.branches(),
            10 => self.unrolled(),
            11 if self.target != Target::Triton => self.scope(),
            12 if whole && self.target == Target::Tpu => self.pipeline(),
            12 if whole && self.target == Target::MosaicGpu && self.depth == 0 && !self.axes.is_empty() => {
                self.looped(Self::stealing_loop);
            }
            15 if self.dialect == Dialect::Whole && !self.tables.is_empty() => self.summing_loop(),
            12..=14 if whole && self.target == Target::MosaicGpu => self.threads(),
            _ => (0..2).for_each(|_| self.simple()),
        }
    }

    fn simple(&mut self) {
        match self.dice.below(12) {
            0..=2 => self.probe(),
            3 | 4 => match self.variable(Sort::Integer, true) {
                Some(name) => {
                    let next = self.next(&name);
                    self.line(format!("{name} = {next}"));
                }
                None => self.probe(),
            },
            5 | 6 if self.inexact => self.unfollowed(),
            7..=10 if !self.state.is_empty() => self.touch_state(),
            11 if self.has_arrays() => _ = self.array(),
            _ => {
                let value = self.integer(2);
                self.define("v", Sort::Integer, value);
            }
        }
    }

    fn branches(&mut self) {
        if self.variable(Sort::Integer, true).is_none() {
            let start = self.start();
            self.define("v", Sort::Integer, start);
        }
        for word in
            self.dice.pick::<&[&str]>(&[&["if"], &["if"], &["if", "else"], &["if", "elif", "else"], &["if", "elif"]])
        {
            let header = if *word == "else" { "else".into() } else { format!("{word} {}", self.test(1)) };
            self.block(header, Self::some);
        }
        if self.dice.one_in(2) {
            self.probe();
        }
    }

    fn looped(&mut self, write: fn(&mut Self, &[Update])) {
        let updates: Vec<Update> = (0..self.dice.pick(&[1, 1, 1, 2, 0])).map(|_| self.carry()).collect();
        write(self, &updates);
        if self.dice.one_in(2) {
            self.probe();
        }
    }

    fn iteration(&mut self, updates: &[Update]) {
        let (early, late) = updates.split_at(if self.dice.one_in(3) { self.dice.below(updates.len() + 1) } else { 0 });
        early.iter().flatten().for_each(|line| self.line(line));
        if !self.dice.one_in(4) {
            self.probe();
        }
        if self.fuel > 0 || !self.state.is_empty() || self.dice.one_in(3) {
            self.some();
        }
        late.iter().flatten().for_each(|line| self.line(line));
    }

    fn for_loop(&mut self, updates: &[Update]) {
        let (counter, count) = (self.name("i"), self.count());
        let range = match self.dice.below(8) {
            0..=3 => count,
            4 if self.dialect == Dialect::Pallas || !self.dice.one_in(3) => count,
            // The step after the last, or the distance, does not fit int32.
            4 => self.dice.pick(&["2147483641, 2147483647, 4", "-2147483647, 2147483647, 1500000000"]).into(),
            5 => format!("{}, {count}", self.fixed()),
            6 => format!("{}, {count} * 2, {}", self.fixed(), self.dice.int(2..=3)),
            _ => format!("{0}, {0} + {count}", self.atom()),
        };
        self.block(format!("for {counter} in range({range})"), |own| {
            own.declare(&counter, Sort::Integer, false);
            own.iteration(updates);
        });
    }

    /// Adds up a table, as a kernel does to find where each of its rows starts.
    fn summing_loop(&mut self) {
        let (table, counter, start) = (self.dice.pick(&self.tables), self.name("i"), self.start());
        let (sum, entry) = (self.define("c", Sort::Integer, start), format!("{}[{counter}]", table.name));
        let amount = self.dice.pick(&[entry.clone(), format!("({entry} + 1) // 2"), format!("{entry} - 1")]);
        let stop = match self.dice.below(3) {
            0 => format!("min({}, {})", self.count(), table.length),
            _ => table.length.to_string(),
        };
        if self.dice.one_in(2) {
            let (sign, total) = (self.dice.pick(&["<=", "==", ">="]), self.dice.int(1..=3));
            self.push("assume", format!("sum({}) {sign} {total}", table.name).into());
        }
        let (guard, first) = (self.dice.one_in(3), self.dice.pick(&[0, 0, 1]));
        let guarded = vec![format!("if {entry} > {}:", self.dice.int(0..=1)), format!("    {sum} = {sum} + {amount}")];
        let update = if guard { guarded } else { vec![format!("{sum} = {sum} + {amount}")] };
        self.block(format!("for {counter} in range({first}, {stop})"), |own| {
            own.declare(&counter, Sort::Integer, false);
            own.iteration(&[update]);
        });
        self.probe();
    }

    fn stealing_loop(&mut self, updates: &[Update]) {
        let (more, answer, axes) = (self.name("more"), self.name("answer"), self.axes.clone());
        self.push("refs", json!({ "name": answer, "shape": [16], "dtype": "int8", "space": "smem" }));
        self.line(format!("{more} = True"));
        let mut taken = vec![more.clone()];
        for (axis, _) in axes {
            taken.push(self.define("s", Sort::Integer, axis));
            self.freeze();
        }
        let fresh: Vec<String> = taken.iter().map(|name| format!("next_{name}")).collect();
        self.block(format!("while {more}"), |own| {
            own.iteration(updates);
            own.line(format!("{} = steal({answer})", fresh.join(", ")));
            own.line(format!("{} = {}", taken.join(", "), fresh.join(", ")));
        });
    }

    fn while_loop(&mut self, updates: &[Update]) {
        let (count, stride, kind) = (self.count(), self.dice.pick(&[1, 1, 2, 3]), self.dice.below(8));
        if kind >= 6 && !self.state.is_empty() {
            return self.while_stored(&count, stride, updates);
        }
        let w = self.name("w");
        let (start, test, next) = match kind {
            1 => (count, format!("{w} {} 0", self.dice.pick(&[">", ">="])), format!("{w} - {stride}")),
            2 => ("0".into(), format!("{w} != {}", stride * self.dice.int(0..=3)), format!("{w} + {stride}")),
            3 if self.dice.one_in(3) => ("2147483643".into(), format!("{w} > {count}"), format!("{w} + {stride}")),
            3 => ("1".into(), format!("{w} < {count} * 2"), format!("{w} * 2")),
            4 => ("0".into(), format!("({w} < {count}) & {}", self.test(1)), format!("{w} + 1")),
            5 => ("0".into(), format!("{w} < {count}"), format!("{w} + max({}, 1)", self.table_entry())),
            _ => (self.fixed(), format!("{w} {} {count}", self.dice.pick(&["<", "<="])), format!("{w} + {stride}")),
        };
        self.line(format!("{w} = {start}"));
        self.declare(&w, Sort::Integer, false);
        let endless = self.dice.one_in(3);
        self.block(if endless { "while True".into() } else { format!("while {test}") }, |own| {
            if endless {
                own.simple();
                own.line(format!("if not ({test}): break"));
            }
            own.iteration(updates);
            own.line(format!("{w} = {next}"));
        });
    }

    /// A loop whose test reads memory.
    fn while_stored(&mut self, count: &str, stride: i128, updates: &[Update]) {
        let row = self.dice.pick(&self.state);
        let cell = format!("{}[{}]", row.name, self.dice.int(0..=row.length - 1));
        let start = self.fixed();
        self.line(format!("{cell} = {start}"));
        self.block("while True", |own| {
            let now = own.define("w", Sort::Integer, &cell);
            own.freeze();
            own.line(format!("if {now} >= {count}: break"));
            own.iteration(updates);
            own.line(format!("{cell} = {now} + {stride}"));
        });
    }

    /// What a Python loop leaves: the same statements several times, with constants that differ.
    fn unrolled(&mut self) {
        let update = if self.dice.one_in(2) { self.carry() } else { vec![] };
        let (base, stride, times) = (self.atom(), self.dice.int(0..=3), self.dice.int(3..=9));
        let guard = self.dice.one_in(3).then(|| self.atom());
        // One copy may break the pattern.
        let (odd, probe) = (self.dice.int(0..=2 * times), self.new_probe(&[]));
        // Only sites that came from one line are rolled up.
        let mut line = String::new();
        if self.dialect == Dialect::Whole {
            self.push("lines", json!({ "file": "kernel.py", "line": 1 }));
            line = " @0".into();
        }
        for at in 0..times {
            let offset = at * stride + if at == odd { self.dice.pick(&[-30, 1, 30]) } else { 0 };
            let access = probe.load(&format!("{base} + {offset}")) + &line;
            match &guard {
                Some(limit) => self.block(format!("if {at} < {limit}"), |own| own.line(access)),
                None => self.line(access),
            }
            update.iter().for_each(|line| self.line(line));
        }
    }

    fn threads(&mut self) {
        let (thread, count) = (self.name("th"), self.dice.int(1..=3));
        self.block(format!("for {thread} in threads({count})"), |own| {
            own.enter_unordered(&thread);
            own.some();
            own.probe();
        });
    }

    pub fn enter_unordered(&mut self, counter: &str) {
        self.unordered = true;
        self.variables.iter_mut().for_each(|variable| variable.assignable = false);
        self.declare(counter, Sort::Integer, false);
    }
}
