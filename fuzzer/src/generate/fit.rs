//! Specs about what fits a chip, with sizes and offsets close to the limits.

use gridproof::spec::RuleId;
use gridproof::spec::devices::TPUS;
use itertools::Itertools;
use serde_json::{Value, json};

use super::sketch::{AXES, Sketch};

const DTYPES: [(&str, i128); 6] =
    [("float32", 32), ("float32", 32), ("bfloat16", 16), ("int8", 8), ("int4", 4), ("bool", 32)];

impl Sketch<'_, '_> {
    pub fn fit(&mut self) {
        let on_a_gpu = matches!(self.rule, RuleId::ClusterSize | RuleId::TmaOffset | RuleId::TmaContiguous);
        let device = match self.dice.below(4) {
            0 => "any",
            _ if on_a_gpu => self.dice.pick(&["A100", "H100", "H100", "B200"]),
            _ => TPUS[self.dice.below(TPUS.len())].name,
        };
        self.set("target", if on_a_gpu { "mosaic_gpu" } else { "tpu" });
        self.set("device", device);
        self.draw_grid(1..=2);
        self.set("grid_names", &AXES[..self.grid.len()]);
        match self.rule {
            RuleId::Vmem | RuleId::TpuSmem => self.memory(),
            RuleId::TpuAlignment if self.dice.one_in(4) => self.pipeline_block(),
            RuleId::TpuFeatures => {
                let (block, index) = self.dice.pick(&[("BoundedSlice(8)", "ds(0, 8)"), ("Element(8)", "0")]);
                let map = format!("lambda *_: ({index},)");
                self.push("inputs", json!({"shape": [64], "block_shape": [block], "index_map": map}));
            }
            RuleId::ClusterSize => {
                let cluster = (0..self.dice.int(1..=2)).map(|_| self.size(1..=6).json()).collect_vec();
                self.set("cluster", cluster);
                self.push("accesses", json!({"shape": [128]}));
            }
            _ => self.tiled_site(),
        }
    }

    /// A shape of about `bytes`.
    fn shape_of(&mut self, bytes: i128, bits: i128) -> Vec<Value> {
        let [rows, lanes] = [[1, 2, 3, 5, 8, 17, 32], [1, 100, 128, 129, 256, 384, 1024]].map(|it| self.dice.pick(&it));
        let (most, rest) = match self.dice.below(4) {
            0 => (bytes * 8 / bits, vec![]),
            1 => (bytes * 8 / bits / lanes.max(128), vec![self.size(lanes..=lanes).json()]),
            _ => (bytes * 8 / bits / (rows * lanes.max(128)), [rows, lanes].map(|it| self.size(it..=it).json()).into()),
        };
        [vec![self.size(most.max(1)..=most.max(1) + 2).json()], rest].concat()
    }

    fn memory(&mut self) {
        let is_smem = self.rule == RuleId::TpuSmem;
        let on_a_sparse_core = self.dice.one_in(8);
        self.set("sparse_core", on_a_sparse_core);
        let mut room: i128 = if is_smem { 1 << 20 } else { self.dice.pick(&[16, 16, 32, 64]) << 20 };
        if on_a_sparse_core && !is_smem {
            room = self.dice.pick(&[256, 512, 4096]) << 10;
        } else if self.dice.one_in(2) {
            let key = self.dice.pick(&["vmem_limit_bytes", "default_vmem_limit"]);
            self.set(key, room as i64);
        }
        let count = self.dice.int(1..=4);
        for _ in 0..count {
            let ((dtype, bits), share) = (self.dice.pick(&DTYPES), self.dice.pick(&[1, 1, 2, 2, 3]));
            let shape = self.shape_of(room / count / share, bits);
            let space = if is_smem {
                "smem"
            } else if on_a_sparse_core && self.dice.one_in(3) {
                "shared"
            } else {
                "vmem"
            };
            if space == "shared" || self.dice.one_in(2) {
                let within = (0..self.dice.int(0..=2)).map(|_| self.dice.below(2)).collect_vec();
                let (copies, optional) = (self.dice.int(1..=3) as i64, self.dice.one_in(6));
                let own = json!({"shape": shape, "dtype": dtype, "space": space, "within": within, "copies": copies, "optional": optional});
                self.push("buffers", own);
                continue;
            }
            let (mut array, first) = (shape.clone(), shape[0].as_str().map_or(shape[0].to_string(), str::to_owned));
            array[0] = format!("{first} * {}", self.dice.pick(&["1", "8", "8", "3 // 4"])).into();
            let (index, rest) = (self.dice.pick(&["i", "i", "0"]), "0, ".repeat(shape.len() - 1));
            let mut own = json!({"shape": array, "block_shape": shape, "dtype": dtype, "memory_space": space});
            own["index_map"] = format!("lambda i, *_: ({index}, {rest})").into();
            own["resident"] = self.dice.one_in(8).into();
            if self.dice.one_in(4) {
                own["buffers"] = (self.dice.int(1..=2) as i64).into();
            }
            self.push("inputs", own);
        }
        let semantics = (0..self.grid.len()).map(|_| self.dice.pick(&["parallel", "arbitrary"])).collect_vec();
        self.set("dimension_semantics", semantics);
    }

    /// The extent of each axis, with the sizes and strides that a slice of it is likely to have.
    fn tiled_axes(&mut self) -> Vec<(i128, [i128; 6])> {
        let rows = (self.dice.pick(&[1, 3, 4, 8, 20, 64, 64, 256]), [1, 2, 4, 8, 8, 32]);
        let lanes = (self.dice.pick(&[64, 128, 128, 256, 300, 2048]), [1, 64, 128, 128, 256, 1024]);
        [(4, [1; 6]), rows, lanes][self.dice.pick(&[0, 1, 1, 1, 2])..].into()
    }

    fn pipeline_block(&mut self) {
        let (axes, dtype) = (self.tiled_axes(), self.dice.pick(&DTYPES).0);
        let blocks = axes.iter().map(|(extent, sizes)| match (self.dice.pick(sizes), self.dice.below(8)) {
            (_, 0) => json!("None"),
            (size, 1) => json!(format!("Element({size})")),
            (_, 2 | 3) => json!(*extent as i64),
            (size, _) => self.size(size..=size).json(),
        });
        let blocks = blocks.collect_vec();
        let map = format!("lambda i, *_: ({},)", axes.iter().map(|_| self.dice.pick(&["i", "0", "i * 8"])).join(", "));
        let shape = axes.iter().map(|axis| axis.0 as i64).collect_vec();
        self.set("pipeline", true);
        self.push("inputs", json!({"shape": shape, "block_shape": blocks, "index_map": map, "dtype": dtype}));
    }

    /// An item of an index, and its size unless it is an integer.
    fn tiled_item(&mut self, extent: i128, sizes: &[i128]) -> (String, Option<i128>) {
        let (size, scale, shift) =
            (self.dice.pick(sizes).min(extent), self.dice.pick(sizes), self.dice.pick(&[0, 0, 0, 1, 4]));
        let variable = self.scope[self.dice.below(self.scope.len())].clone();
        let start = if self.dice.one_in(3) {
            (scale + shift).min(extent - size).to_string()
        } else {
            format!("{variable} * {scale} + {shift}")
        };
        match self.dice.below(8) {
            0..=2 => (":".into(), Some(extent)),
            3 => (start, None),
            4 if size > 1 && self.dice.one_in(2) => (format!("ds({start}, {}, 2)", size / 2), Some(size / 2)),
            _ => (format!("ds({start}, {size})"), Some(size)),
        }
    }

    fn tiled_site(&mut self) {
        let (mut site, axes, dtype) = (self.surroundings("x"), self.tiled_axes(), self.dice.pick(&DTYPES).0);
        let (items, sizes): (Vec<String>, Vec<_>) =
            axes.iter().map(|(extent, sizes)| self.tiled_item(*extent, sizes)).unzip();
        let mut sizes = sizes.into_iter().flatten().map(|size| size as i64).collect_vec();
        let again = if self.dice.one_in(4) && !sizes.is_empty() { "[...]" } else { "" };
        site["shape"] = axes.iter().map(|axis| self.size(axis.0..=axis.0).json()).collect();
        (site["index"], site["dtype"]) = (format!("[{}]{again}", items.join(", ")).into(), dtype.into());
        let tiling = json!([8, 64][2 - sizes.len().min(2)..]);
        let is_copied = match self.rule {
            RuleId::TmaOffset => {
                site["tiling"] = tiling;
                return self.push("copies", site);
            }
            RuleId::TmaContiguous => {
                site["staged"] = if self.dice.one_in(2) { tiling } else { json!([]) };
                return self.push("accesses", site);
            }
            RuleId::TpuAlignment => self.dice.one_in(2),
            rule => rule == RuleId::TpuDma,
        };
        site["space"] = self.dice.pick(&["vmem", "vmem", "vmem", "vmem", "hbm", "smem"]).into();
        site["tiled_axes"] = self.dice.pick(&[2, 2, 2, 2, 1, 0]).min(axes.len()).into();
        if self.dice.one_in(2) {
            let visible = (0..axes.len().min(2)).map(|_| {
                let (least, constant) = (self.dice.pick(&[1, 2, 8, 16, 128, 1024]), self.dice.one_in(4));
                let [most, size] = [2, 6].map(|odds| self.dice.one_in(odds).then(|| least << self.dice.below(2)));
                let keys = [("at_least", Some(least)), ("at_most", most), ("size", size)];
                let keys = keys.into_iter().filter_map(|(key, value)| Some((key, json!(value?))));
                keys.chain([("constant", constant.into())]).collect::<Value>()
            });
            site["visible"] = visible.collect();
        }
        if is_copied {
            sizes.iter_mut().for_each(|size| *size += i64::from(self.dice.one_in(6)));
            site["other_end"] = json!({"shape": sizes, "dtype": if self.dice.one_in(8) { "int32" } else { dtype }});
        } else {
            (site["stores"], site["no_store"]) = (self.dice.one_in(2).into(), (self.rule == RuleId::NoStore).into());
        }
        self.push(if is_copied { "copies" } else { "accesses" }, site);
    }
}
