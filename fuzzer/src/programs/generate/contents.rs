//! Programs for `uninitialized` and `unwritten`: a sound way to fill an output, with a slip here and there.

use gridproof::spec::to_toml;
use serde_json::{Value, json};

use crate::Dice;
use crate::document::Keys;

struct Kernel<'d, 'b> {
    dice: &'d mut Dice<'b>,
    /// One choice in this many is not the sound one.
    slips: usize,
    lines: Vec<String>,
    depth: usize,
    values: usize,
}

pub fn text(dice: &mut Dice) -> String {
    let slips = dice.pick(&[3, 4, 6, 12]);
    let mut kernel = Kernel { dice, slips, lines: vec![], depth: 0, values: 0 };
    let own = match kernel.dice.below(5) {
        0 | 1 => kernel.accumulating(),
        2 | 3 => kernel.copying(),
        _ => kernel.masking(),
    };
    let mut keys = Keys::new();
    let common = json!({
        "format": 2,
        "allow": ["tpu-tiling"],
        "params": { "N": { "min": 1, "max": kernel.dice.int(1..=4) } },
        "tables": [{ "name": "t", "shape": [2], "min": kernel.dice.int(0..=1), "max": kernel.dice.int(1..=3) }],
        "body": kernel.lines.join("\n") + "\n",
    });
    for part in [common, own] {
        let Value::Object(part) = part else { unreachable!("both are written as objects") };
        keys.extend(part);
    }
    to_toml(&keys)
}

impl Kernel<'_, '_> {
    fn line(&mut self, text: impl AsRef<str>) {
        self.lines.push("    ".repeat(self.depth) + text.as_ref());
    }

    fn value(&mut self, text: impl AsRef<str>) -> String {
        self.values += 1;
        let name = format!("v{}", self.values);
        self.line(format!("{name} = {}", text.as_ref()));
        name
    }

    fn block(&mut self, header: impl AsRef<str>, fill: impl FnOnce(&mut Self)) {
        self.line(format!("{}:", header.as_ref()));
        self.depth += 1;
        fill(self);
        self.depth -= 1;
    }

    /// One of the `sound` choices or, now and then, of the `others`.
    fn mostly<'a>(&mut self, sound: &[&'a str], others: &[&'a str]) -> &'a str {
        let choices = if self.dice.one_in(self.slips) { others } else { sound };
        self.dice.pick(choices)
    }

    /// Stores `value` to all of a ref of shape (2, 4): at once, in halves or a column at a time.
    fn fill(&mut self, name: &str, value: Option<&str>) {
        let store = |own: &mut Self, start: &str, width: usize| {
            let part = value.map_or("0".into(), |whole| {
                own.value(format!("move([2, {width}], {whole}, lambda r, c: (r, c + {start}))"))
            });
            own.line(format!("{name}[:, ds({start}, {width})] = {part}"));
        };
        match self.dice.below(4) {
            0 => {
                store(self, "0", 2);
                let second = self.mostly(&["2"], &["0", "1"]);
                store(self, second, 2);
            }
            1 => {
                let range = self.mostly(&["4"], &["3", "1, 4", "t[0] + 1", "N"]);
                let column = self.mostly(&["j", "3 - j", "(j + t[1]) % 4", "j * 3 % 4"], &["j // 2", "j * 2 % 4"]);
                self.block(format!("for j in range({range})"), |own| store(own, column, 1));
            }
            _ => self.line(format!("{name}[...] = {}", value.unwrap_or("0"))),
        }
    }

    /// A sum over the last axis of a TPU grid, whose last block may be partial.
    fn accumulating(&mut self) -> Value {
        let (sum, length) = (self.dice.pick(&["acc", "out"]), self.dice.pick(&["N * 4", "N * 3", "N + 5"]));
        let first = self.mostly(
            &["k == 0", "k < 1", "k % 8 == 0", "k == 0 or t[i] > 1"],
            &["i == 0", "i + k == 0", "k == 1", "k == 0 and t[i] > 0"],
        );
        self.block(format!("if {first}"), |own| own.fill(sum, None));
        let adds = self.dice.pick(&["if k >= 0", "if k < t[i]", "for turn in range(t[i])"]);
        self.block(adds, |own| {
            let (old, new) = (own.value(format!("{sum}[...]")), own.value("x[...]"));
            let test = own.mostly(
                &["c + k * 4 <", "c + k * 4 + 1 <=", "c + k * 4 + r <"],
                &["c + k * 4 <=", "c <", "r + k * 4 <"],
            );
            let mask = own.value(format!("integers([2, 4], lambda r, c: {test} {length})"));
            let mut new = own.value(format!("select([2, 4], {mask}, {new}, 0)"));
            if own.dice.one_in(2) {
                let rows = own.value(format!("reduce([2], {new}, axes=[1])"));
                new = own.value(format!("move([2, 4], {rows}, lambda r, c: r)"));
            }
            let total = own.value(format!("mix([2, 4], {old}, {new})"));
            own.line(format!("{sum}[...] = {total}"));
        });
        if sum == "acc" {
            let last = self.mostly(
                &["k == LAST", "k >= LAST - 1", "k == 0"],
                &["k == LAST + 1", "k == t[i]", "k == 1", "k == LAST and i == 0"],
            );
            self.block(format!("if {}", last.replace("LAST", &format!("(({length}) - 1) // 4"))), |own| {
                let total = own.value("acc[...]");
                own.fill("out", Some(&total));
            });
        }
        let mut output = json!({ "name": "out", "shape": [self.dice.int(3..=4), 4], "block_shape": [2, 4], "index_map": "lambda i, k: (i, 0)" });
        if self.dice.one_in(5) {
            output["matters"] =
                self.dice.pick(&["lambda r, c: r < 2", "lambda r, c: c < 3", "lambda r, c: r < t[0]"]).into();
        }
        json!({
            "grid": [2, format!("cdiv({length}, 4)")],
            "grid_names": ["i", "k"],
            "dimension_semantics": [self.dice.pick(&["parallel", "arbitrary"]), "arbitrary"],
            "cores": self.dice.int(1..=2),
            "inputs": [{ "name": "x", "shape": [self.mostly(&["4"], &["3"]), length], "block_shape": [2, 4], "index_map": "lambda i, k: (i, k)" }],
            "outputs": [output],
            "refs": [{ "name": "acc", "shape": [2, 4] }],
        })
    }

    /// Rows that pass through a ring of buffers, on their way from one array to another.
    fn copying(&mut self) -> Value {
        let (rows, slots) = (self.dice.pick(&["N", "t[0] + 1", "N + t[1]"]), self.dice.int(2..=3));
        let primed = self.mostly(&["0"], &["1"]);
        self.line(format!("copy(x[0], ring[{primed}], signal=done)"));
        self.line("slot = 0");
        let range = self.mostly(&["ROWS"], &["ROWS - 1", "1, ROWS", "min(ROWS, 2)"]).replace("ROWS", rows);
        let slot = if self.dice.one_in(2) { "slot".to_owned() } else { format!("j % {slots}") };
        self.block(format!("for j in range({range})"), |own| {
            let more = own
                .mostly(&["j + 1 < ROWS", "j < 7"], &["j + 2 < ROWS", "j > 0", "j + 1 < t[1]"])
                .replace("ROWS", rows);
            let next = own.mostly(&["1"], &["2", "0"]);
            own.block(format!("if {more}"), |own| {
                own.line(format!("copy(x[j + 1], ring[({slot} + {next}) % {slots}], signal=done)"))
            });
            let place = own.mostly(&["j", "ROWS - 1 - j"], &["j // 2", "min(j, 1)"]).replace("ROWS", rows);
            own.line(format!("copy(ring[{slot}], out[{place}], signal=done)"));
            own.line(format!("slot = (slot + 1) % {slots}"));
        });
        let mut output = json!({ "name": "out", "shape": [if rows == "N" { "N" } else { "8" }, 4], "space": "global", "output": true });
        if rows != "N" {
            output["matters"] = format!("lambda r, c: r {} {rows}", self.mostly(&["<"], &["<="])).into();
        }
        json!({ "refs": [
            { "name": "x", "shape": [9, 4], "space": "global", "contents": "given" },
            { "name": "ring", "shape": [slots, 4] },
            { "name": "done", "shape": [], "kind": "dma_semaphore", "contents": "zeros" },
            output,
        ] })
    }

    /// Triton programs that load and store a row of any length under a mask.
    fn masking(&mut self) -> Value {
        let length = self.dice.pick(&["N * 4", "N * 3", "N + 5"]);
        let mask = |own: &mut Self| {
            let test = own.mostly(&["c + i * 4 < LENGTH"], &["c + i * 4 + 1 < LENGTH", "c < 3 and c + i * 4 < LENGTH"]);
            own.value(format!("integers([4], lambda c: {})", test.replace("LENGTH", length)))
        };
        let (loaded, other) = (mask(self), self.mostly(&[", other=0"], &[""]));
        let mut value = self.value(format!("read(x[ds(i * 4, 4)], mask={loaded}{other})"));
        if self.dice.one_in(2) {
            let sum = self.value(format!("reduce([], {value}, axes=[0])"));
            value = self.value(format!("mix([4], {sum})"));
        }
        let (stored, mode) = (mask(self), self.mostly(&[""], &[", mode='atomic'"]));
        self.line(format!("write(out[ds(i * 4, 4)], {value}, mask={stored}{mode})"));
        json!({
            "target": "triton",
            "grid": [self.mostly(&["cdiv(LENGTH, 4)"], &["(LENGTH) // 4"]).replace("LENGTH", length)],
            "grid_names": ["i"],
            "refs": [
                { "name": "x", "shape": [length], "contents": "given" },
                { "name": "out", "shape": [length], "output": true },
            ],
        })
    }
}
