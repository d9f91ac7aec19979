//! Specs about operands and their blocks.

use gridproof::reference::World;
use gridproof::reference::blocks::Layout;
use gridproof::spec::syntax::Kind;
use gridproof::spec::{RuleId, Subject, to_toml};
use itertools::Itertools;
use serde_json::{Value, json};

use super::digits::Digit;
use super::sketch::{AXES, Size, Sketch};
use crate::case::{self, Planted};
use crate::document::{each_node, parse};

pub const DTYPES: &[&str] = &["float32", "bfloat16", "int8", "float32", "int4", "bool"];

impl Sketch<'_, '_> {
    pub fn lambda(&mut self, results: &[String]) -> String {
        let axes = AXES[..self.grid.len()].iter().map(|&axis| axis.to_owned());
        let tables: Vec<String> = match self.dice.below(4) {
            0 => self.tables.iter().map(|table| table.0.clone()).collect(),
            1 => vec!["*_".into()],
            _ => vec![],
        };
        format!(
            "lambda {}: ({})",
            axes.chain(tables).join(", "),
            results.iter().map(|result| format!("{result},")).join(" ")
        )
    }

    /// An output whose map is safe by construction, nearly so, or random.
    pub fn operand(&mut self) {
        if !matches!(self.rule, RuleId::Revisit | RuleId::WindowOverlap | RuleId::ParallelPrefix) && self.dice.one_in(4)
        {
            let target = self.dice.pick(&["mosaic_gpu", "triton"]);
            self.set("target", target);
        }
        self.draw_grid(1..=3);
        if matches!(self.rule, RuleId::ParallelRace | RuleId::ParallelPrefix) || self.dice.one_in(4) {
            let (prefix, scattered) = (self.dice.below(self.grid.len()), self.dice.one_in(2));
            let parallel = (0..self.grid.len()).map(|at| if scattered { self.dice.one_in(2) } else { at <= prefix });
            let semantics: Vec<&str> =
                parallel.map(|parallel| if parallel { "parallel" } else { "arbitrary" }).collect();
            self.set("dimension_semantics", semantics);
        }
        let random = matches!(self.rule, RuleId::Arithmetic | RuleId::RefBounds) || self.dice.one_in(4);
        let mut digits = if random { self.random_digits() } else { self.safe_digits() };
        if !digits.is_empty() && self.dice.one_in(2) {
            let at = self.dice.below(digits.len());
            match self.dice.below(6) {
                0 => {
                    digits[at].count =
                        digits[at].count.plus(if digits[at].count.min > 0 && self.dice.one_in(2) { -1 } else { 1 })
                }
                1 => _ = digits.remove(at),
                _ => digits[at].text = self.mutated(&digits[at].text),
            }
        }
        let by_element = self.rule == RuleId::WindowOverlap || self.dice.one_in(5);
        let mut output = json!({"name": "out"});
        if !digits.is_empty() && self.dice.one_in(6) {
            output["let"] = json!([format!("first = {}", std::mem::replace(&mut digits[0].text, "first".into()))]);
        }
        let (shape, blocks, results): (Vec<Value>, Vec<Value>, Vec<String>) =
            digits.iter().map(|digit| self.dimension(digit, by_element)).multiunzip();
        (output["shape"], output["block_shape"], output["index_map"]) =
            (shape.into(), blocks.into(), self.lambda(&results).into());
        self.push("outputs", output);
    }

    fn safe_digits(&mut self) -> Vec<Digit> {
        // Inner axes that the map ignores are a reduction.
        let axes = if self.dice.one_in(4) { self.dice.below(self.grid.len()) + 1 } else { self.grid.len() };
        let rounds = self.dice.below(4);
        let mut digits = self.digits(axes, rounds);
        if self.dice.one_in(4) {
            let last = digits.pop().expect("there is an axis");
            digits.push(self.slowed(last));
        }
        digits
    }

    fn random_digits(&mut self) -> Vec<Digit> {
        if self.rule == RuleId::RefBounds || self.dice.one_in(3) {
            self.readable_table();
        }
        let digits = (0..self.dice.int(1..=2)).map(|_| {
            let (count, depth) = (self.size(1..=6), self.dice.int(1..=3) as u32);
            Digit { text: if self.dice.one_in(3) { self.expression(depth) } else { self.below(&count, depth) }, count }
        });
        digits.collect()
    }

    /// The extent, block and result for which `digit` numbers the windows of one dimension.
    fn dimension(&mut self, Digit { text, count }: &Digit, by_element: bool) -> (Value, Value, String) {
        let sizes = &[1, 2, 3, 8][usize::from(by_element)..];
        let size = if self.dice.one_in(4) { self.size(1..=3) } else { Size::known(self.dice.pick(sizes)) };
        let short = if count.min > 0 && self.dice.one_in(3) { self.dice.int(0..=size.min - 1) } else { 0 };
        let extent = count.times(&size).plus(-short);
        let slip = if self.dice.one_in(if self.rule == RuleId::WindowOverlap { 2 } else { 4 }) {
            self.dice.pick(&[" - 1", " + 1"])
        } else {
            ""
        };
        let start = format!("{text} * ({size}{slip})");
        match (self.dice.below(4), by_element) {
            (0, false) => (count.json(), json!("None"), text.clone()),
            (_, false) | (0, true) => (extent.json(), size.json(), text.clone()),
            (1, true) => (extent.json(), json!(format!("Element({size})")), start),
            (2, true) => (
                extent.json(),
                json!(format!("Element({size}, ({}, {}))", self.dice.int(0..=short + 1), self.dice.int(0..=1))),
                start,
            ),
            _ => {
                let length =
                    if self.dice.one_in(4) { self.expression(1) } else { format!("min({size}, {extent} - {start})") };
                (extent.json(), json!(format!("BoundedSlice({size})")), format!("ds({start}, {length})"))
            }
        }
    }

    /// Pins down one random expression's value at every step: the map is in bounds only where the expression
    /// equals a table of what the reference engine gives. Any difference in meaning is then a disagreement.
    pub fn probe(&mut self) {
        self.symbolic = false;
        self.draw_grid(1..=2);
        let expression = self.expression(3);
        let input = |sketch: &mut Self, result: String| json!([{"shape": [1], "block_shape": [1], "index_map": sketch.lambda(&[result])}]);
        let plain = input(self, expression.clone());
        self.set("inputs", plain);
        let Ok(spec) = case::load("probe.toml", &to_toml(&self.keys)) else { return };
        let instance = spec.only_instance().expect("the spec is not symbolic");
        let world = World::new(&spec, &instance);
        let steps = world.grid.iter().map(|&size| 0..size).multi_cartesian_product();
        let mut values: Vec<i32> =
            steps.map(|step| Layout::new(&world, Subject::Operand(0)).window_at(&step)[0]).collect();
        if !values.is_empty() && self.dice.one_in(2) {
            let at = self.dice.below(values.len());
            values[at] ^= 1;
        }
        let table = self.declare(self.grid.clone(), json!({"values": values}));
        let pinned =
            input(self, format!("where({expression} == {table}[{}], 0, 1)", AXES[..self.grid.len()].join(", ")));
        self.set("inputs", pinned);
    }

    /// A bijection on a grid of about `2**bits` steps.
    fn large_digits(&mut self, bits: u32) -> Vec<Digit> {
        self.symbolic = false;
        let rank = self.dice.int((i128::from(bits) + 19) / 20..=3).max(2) as u32;
        for axis in &AXES[..rank as usize] {
            let side = 1 << (bits / rank);
            self.grid.push(Size::known((side + self.dice.int(0..=side / 4)) / 2 * 2));
            self.scope.push((*axis).to_owned());
        }
        self.set("grid", self.grid.iter().map(Size::json).collect::<Vec<_>>());
        let rounds = self.dice.int(1..=3) as usize;
        self.digits(rank as usize, rounds)
    }

    fn plain_output(&mut self, digits: &[Digit]) {
        let (shape, results): (Vec<Value>, Vec<String>) =
            digits.iter().map(|digit| (digit.count.json(), digit.text.clone())).unzip();
        let output = json!({"name": "out", "shape": shape, "block_shape": vec!["None"; digits.len()], "index_map": self.lambda(&results)});
        self.push("outputs", output);
    }

    pub fn large_map(&mut self, bits: u32, mutate: bool) {
        let mut digits = self.large_digits(bits);
        if mutate {
            let at = self.dice.below(digits.len());
            digits[at].text = self.mutated(&digits[at].text);
        }
        self.plain_output(&digits);
    }

    /// A grid too large to walk, whose verdict is known because its only fault was put there.
    pub fn planted(&mut self) -> Option<Planted> {
        let bits = self.dice.pick(&[22, 30, 40]);
        if self.dice.one_in(4) {
            self.large_map(bits, true);
            return None;
        }
        let mut digits = self.large_digits(bits);
        let step: Vec<i128> = self.grid.iter().map(|size| self.dice.edgy(0..=size.max - 1)).collect();
        // Step 1 may repeat step 0, so a fault must come later than that.
        let fault = self.rule != RuleId::Coverage && step.iter().sum::<i128>() > 1 && self.dice.one_in(2);
        let there = AXES.iter().zip(&step).map(|(axis, index)| format!("({axis} == {index})")).join(" & ");
        for digit in digits.iter_mut().filter(|_| fault) {
            let wrong =
                if self.rule == RuleId::BlockBounds { digit.count.text.clone() } else { at_first_step(&digit.text) };
            digit.text = format!("where({there}, {wrong}, {})", digit.text);
        }
        self.plain_output(&digits);
        Some(if fault { Planted::FaultAt(step) } else { Planted::Safe })
    }

    /// An operand whose block shape and options are what matters.
    pub fn block_shape(&mut self) {
        self.set("target", if self.rule == RuleId::TritonFeatures { "triton" } else { "tpu" });
        self.draw_grid(match self.rule {
            RuleId::GridFree => 0..=0,
            RuleId::TpuBuffering | RuleId::TpuElement => 1..=1,
            _ => 0..=1,
        });
        let rank = match self.rule {
            RuleId::TpuRank0 => 0,
            RuleId::TpuRank1 => 1,
            _ => self.dice.int(2..=3),
        };
        let whole = matches!(self.rule, RuleId::GridFree | RuleId::TpuAny) || self.dice.one_in(6);
        let elements = self.rule == RuleId::TpuElement || self.dice.one_in(6);
        let (mut shape, mut blocks, mut results) = (Vec::new(), Vec::new(), Vec::new());
        for at in (0..rank).rev() {
            let common: &[i128] = if rank == 1 {
                &[128, 256, 384, 512, 1024, 2048, 3072, 64]
            } else if at == 0 {
                &[128, 256, 128, 64]
            } else {
                &[8, 16, 8, 1, 12]
            };
            let base = self.dice.pick(common);
            let size = if self.dice.one_in(4) { self.size(base..=base) } else { Size::known(base) };
            let extent = if whole && !self.dice.one_in(6) {
                size.clone()
            } else {
                size.times(&self.size(1..=3)).plus(self.dice.pick(&[0, 0, 0, 4]))
            };
            shape.push(extent.json());
            blocks.push(match self.dice.below(8) {
                0 if !whole => json!("None"),
                1 if elements => json!(format!("Element({size}, ({}, 0))", self.dice.pick(&[0, 8]))),
                2..=6 if elements => json!(format!("Element({size})")),
                _ => size.json(),
            });
            results.push(if self.dice.one_in(8) {
                self.dice.pick(&[&self.scope[..], &["1".into(), "1 - 1".into()]].concat())
            } else {
                "0".into()
            });
        }
        let mut output = json!({"name": "out", "shape": shape, "dtype": self.dice.pick(DTYPES), "block_shape": blocks, "index_map": self.lambda(&results)});
        let spaces: &[&str] = match self.rule {
            RuleId::TpuAny => &["any"],
            RuleId::TpuSpace => &["any", "gmem"],
            RuleId::TpuRank0 => &["smem", "vmem"],
            _ => &["vmem", "vmem", "vmem", "vmem", "smem"],
        };
        output["memory_space"] = self.dice.pick(spaces).into();
        if self.rule == RuleId::TpuBuffering || (self.rule == RuleId::TritonFeatures && self.dice.one_in(2)) {
            (output["buffers"], output["lookahead"]) =
                (self.dice.pick(&[1, 2, 2, 3]).into(), self.dice.one_in(6).into());
            output["revisit"] = self.dice.pick(&["immediate", "immediate", "any"]).into();
        }
        self.push("outputs", output);
    }
}

fn at_first_step(expression: &str) -> String {
    let mut ast = parse(expression).expect("generated expressions parse");
    each_node(&mut ast, &mut |node| {
        if matches!(&node.kind, Kind::Name(name) if AXES.contains(&name.as_str())) {
            node.kind = Kind::Int(0);
        }
    });
    ast.to_string()
}
