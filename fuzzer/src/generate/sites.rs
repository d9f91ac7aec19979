//! Specs about the kernel body: accesses, barriers and stores, under loops and guards.

use gridproof::spec::RuleId;
use itertools::Itertools;
use serde_json::{Value, json};

use super::digits::Digit;
use super::sketch::{AXES, Size, Sketch};

impl Sketch<'_, '_> {
    /// A grid whose axes the body can name, and on Mosaic GPU perhaps a cluster.
    fn body_on(&mut self, target: &str, grid_rank: i128) {
        self.set("target", target);
        self.draw_grid(grid_rank..=2);
        self.set("grid_names", &AXES[..self.grid.len()]);
        if target == "mosaic_gpu" && self.dice.one_in(4) {
            self.set("cluster", json!([2]));
            self.set("cluster_names", json!(["c"]));
            self.scope.push("c".into());
        }
        if self.dice.one_in(4) {
            self.readable_table();
        }
    }

    /// A site's loops, guard and `let`, whose names join the scope.
    pub fn surroundings(&mut self, name: &str) -> Value {
        let mut site = json!({"name": name});
        let loops = ["s", "u"].into_iter().take(self.dice.pick(&[0, 1, 1, 2])).map(|name| {
            let stop = if self.dice.one_in(3) { self.below(&Size::known(5), 1) } else { self.size(0..=5).text };
            let range = match self.dice.below(6) {
                0 => format!("{}, {stop}", self.dice.int(-2..=2)),
                1 => format!("{}, {stop} + 2, {}", self.below(&Size::known(3), 0), self.size(1..=3)),
                2 => format!("{stop}, {}, -{}", self.dice.int(-2..=1), self.dice.int(1..=2)),
                _ => stop,
            };
            self.scope.push(name.to_owned());
            format!("{name} in range({range})")
        });
        site["loops"] = loops.collect::<Vec<_>>().into();
        if self.dice.one_in(5) {
            site["let"] = json!([format!("v = {}", self.expression(2))]);
            self.scope.push("v".into());
        }
        if self.dice.one_in(2) {
            site["when"] = self.condition(1).into();
        }
        site
    }

    /// A chain of indexers that mostly stays inside `shape`.
    pub fn indexers(&mut self, mut shape: Vec<Size>, strides: bool) -> String {
        let (mut text, count) = (String::new(), self.dice.pick(&[1, 1, 1, 2, 2, 3]));
        for level in 1..=count {
            let given = if self.dice.one_in(4) { self.dice.below(shape.len() + 1) } else { shape.len() };
            let ellipsis = given < shape.len() && self.dice.one_in(2);
            let first = if ellipsis { shape.len() - given } else { 0 };
            let (items, kept): (Vec<String>, Vec<Option<Size>>) =
                shape[first..first + given].iter().map(|size| self.index(size, strides, level == count)).unzip();
            shape.splice(first..first + given, kept.into_iter().flatten());
            let items = (ellipsis || items.is_empty()).then(|| "...".to_owned()).into_iter().chain(items);
            text += &format!("[{}]", items.format(", "));
        }
        text
    }

    /// One index, and the length of the axis that it leaves.
    fn index(&mut self, extent: &Size, strides: bool, last: bool) -> (String, Option<Size>) {
        let step = if strides && self.dice.one_in(3) { self.dice.int(2..=3) } else { 1 };
        let size = self.dice.int(0..=(extent.min + step - 1) / step).max(self.dice.int(0..=3).min(1));
        let room = extent.plus((-(size - 1).max(0) * step).max(1 - extent.min));
        let odd = matches!(self.rule, RuleId::BarrierIndex | RuleId::TpuAdvanced);
        let value = |sketch: &mut Self, below: &Size| {
            let depth = sketch.dice.below(3) as u32;
            let value = if sketch.dice.one_in(4) {
                sketch.dice.int(0..=below.min - 1).to_string()
            } else {
                sketch.below(below, depth)
            };
            let value = if sketch.dice.one_in(8) { sketch.mutated(&value) } else { value };
            if sketch.rule == RuleId::MultipleOf {
                format!("multiple_of({value} * {}, {})", sketch.dice.pick(&[1, 2, 4]), sketch.size(1..=2))
            } else {
                value
            }
        };
        match self.dice.below(10) {
            0..=2 if last && (odd || self.dice.one_in(8)) && self.rule != RuleId::ParallelRace => {
                match self.rule == RuleId::BarrierIndex && self.dice.one_in(2) {
                    true => ("0.0".into(), None),
                    false => (format!("[{}, {}]", value(self, extent), value(self, extent)), Some(Size::known(2))),
                }
            }
            0..=3 => (value(self, extent), None),
            4..=6 => (format!("ds({}, {size}, {step})", value(self, &room)), Some(Size::known(size))),
            7 if self.dice.one_in(2) => {
                (format!("ds({}, {})", value(self, &room), value(self, &Size::known(size + 1))), Some(Size::known(1)))
            }
            7 => (":".into(), Some(extent.clone())),
            _ => {
                let [start, stop] = [-1, 1].map(|side| {
                    if self.dice.one_in(3) { String::new() } else { self.dice.int(-3..=extent.max + side).to_string() }
                });
                (format!("{start}:{stop}:{step}"), Some(Size::known(1)))
            }
        }
    }

    fn array(&mut self, site: &mut Value, sizes: std::ops::RangeInclusive<i128>) -> Vec<Size> {
        let shape: Vec<Size> = (0..self.dice.pick(&[1, 1, 2, 2, 3])).map(|_| self.size(sizes.clone())).collect();
        site["shape"] = shape.iter().map(Size::json).collect();
        shape
    }

    pub fn access(&mut self) {
        let target = match self.rule {
            RuleId::TritonPow2 => "triton",
            RuleId::AccStore => "mosaic_gpu",
            RuleId::TpuAdvanced => "tpu",
            _ => self.dice.pick(&["tpu", "tpu", "mosaic_gpu", "triton"]),
        };
        self.body_on(target, 0);
        let mut site = self.surroundings("x");
        let shape = self.array(&mut site, 1..=8);
        let whole = self.rule == RuleId::AccStore && self.dice.one_in(2);
        site["index"] = if whole {
            self.dice.pick(&["[...]", "[:]", "[0:]", "[:8]"]).to_owned()
        } else {
            self.indexers(shape, true)
        }
        .into();
        if self.rule == RuleId::AccStore {
            site["accumulator"] = true.into();
        }
        let dma = target == "tpu" && self.dice.one_in(4);
        self.push(if dma { "copies" } else { "accesses" }, site);
    }

    pub fn barrier(&mut self) {
        self.body_on("mosaic_gpu", 0);
        let mut site = self.surroundings("barrier");
        let sizes = match self.rule {
            RuleId::BarrierCount => 2..=9,
            RuleId::BarrierSingle => 1..=2,
            _ => 1..=4,
        };
        let shape = self.array(&mut site, sizes);
        match self.rule {
            RuleId::BarrierSingle => {}
            _ => {
                site["index"] = self.indexers(shape, self.rule == RuleId::BarrierStride || self.grid.len() == 2).into()
            }
        }
        match self.rule {
            RuleId::BarrierArrivals => site["num_arrivals"] = self.size(-1..=2).json(),
            RuleId::MmaBarrier => (site["mma"], site["orders_tensor_core"]) = (true.into(), self.dice.one_in(2).into()),
            _ => {}
        }
        self.push("barriers", site);
    }

    /// Stores to one array, each from the program's own stretch of it or nearly so.
    pub fn stores(&mut self) {
        let target = self.dice.pick(&["triton", "mosaic_gpu"]);
        self.body_on(target, 1);
        let mut digits = self.digits(self.grid.len(), 1);
        if self.keys.contains_key("cluster") {
            digits.push(Digit { text: "c".into(), count: Size::known(2) });
        }
        let (width, interleaved) = (self.dice.int(1..=3), self.dice.one_in(3));
        let shape: Vec<Value> = digits.iter().map(|digit| digit.count.times(&Size::known(width)).json()).collect();
        let outer = self.scope.len();
        for name in ["a", "b"].into_iter().take(self.dice.below(2) + 1) {
            let mut site = self.surroundings(name);
            let items = digits.iter().map(|digit| {
                let own = if self.dice.one_in(5) { self.mutated(&digit.text) } else { digit.text.clone() };
                match self.dice.below(4) {
                    _ if interleaved && digit.count.value().is_some() => format!("ds({own}, {width}, {})", digit.count),
                    0 => format!("{own} * {width} + {}", self.below(&Size::known(width), 1)),
                    _ => format!("ds({own} * {width}, {})", width + i128::from(self.dice.one_in(8))),
                }
            });
            site["index"] = format!("[{}]", items.format(", ")).into();
            (site["shape"], site["writes"], site["atomic"]) =
                (shape.clone().into(), "out".into(), self.dice.one_in(5).into());
            let by_tma = target == "mosaic_gpu" && self.dice.one_in(3);
            self.push(if by_tma { "copies" } else { "accesses" }, site);
            let inner = self.scope.split_off(outer);
            self.scope.extend(inner.into_iter().filter(|name| name.chars().all(char::is_uppercase)));
        }
    }

    /// What a kernel asks of the device, near each limit.
    pub fn launch(&mut self) {
        if self.rule == RuleId::TritonGrid {
            self.set("target", "triton");
            let sides = (0..self.dice.int(1..=4))
                .map(|_| self.dice.pick(&[1, 2, 32768, 65534, 65536, 46341, 2147483645]))
                .collect_vec();
            let grid: Vec<Value> = sides.into_iter().map(|side| self.size(side..=side + 1).json()).collect();
            self.set("grid", grid);
            return self.push("values", json!({"shape": [128]}));
        }
        self.set("target", "mosaic_gpu");
        if self.dice.one_in(3) {
            self.set("jax", "0.10");
        }
        let cluster = vec![1; self.dice.int(2..=5) as usize];
        self.set("cluster", cluster);
        for (key, limit) in [("num_threads", 8), ("smem_bytes", 232_448), ("tmem_columns", 512)] {
            let amount = self.size(limit - 2..=limit + 2).json();
            self.set(key, amount);
        }
        if self.dice.one_in(4) {
            let device = self.dice.pick(&["A100", "H100", "B200"]);
            self.set("device", device);
        }
        self.push("accesses", json!({"shape": [128]}));
    }
}
