//! Specs about Mosaic GPU copies: plain, multicast and partitioned.

use gridproof::spec::RuleId;
use itertools::Itertools;
use serde_json::{Value, json};

use super::sketch::{Size, Sketch};

impl Sketch<'_, '_> {
    pub fn copy(&mut self) {
        let rule = self.rule;
        self.set("target", "mosaic_gpu");
        self.draw_grid(1..=1);
        self.set("grid_names", json!(["i"]));
        if self.dice.one_in(3) {
            self.set("jax", "0.10");
        }
        let lowering = if rule == RuleId::TmaBytes || self.dice.one_in(2) { "lane" } else { "warpgroup" };
        self.set("lowering", lowering);
        let partitioned = (rule.is_about_partitions() && rule != RuleId::PartitionShape)
            || (rule != RuleId::Multicast && self.dice.one_in(5));
        let mut copy =
            json!({"name": "tile", "dtype": self.dice.pick(&["float32", "bfloat16", "int8", "float32", "int4"])});
        if partitioned || rule == RuleId::Multicast || self.dice.one_in(6) {
            copy["collective_axes"] = self.cluster(partitioned).into();
            if rule != RuleId::TmaBytes && self.dice.one_in(5) {
                copy["direction"] = "prefetch".into();
            }
        } else if self.dice.one_in(2) {
            copy["direction"] = self.dice.pick(&["store", "store", "prefetch"]).into();
            copy["reduction"] = (copy["direction"] == "store" && self.dice.one_in(4)).into();
        }
        if self.dice.one_in(3) {
            copy["oob_mode"] = "undefined".into();
        }

        let rank = if rule == RuleId::TmaRank { self.dice.int(5..=8) } else { self.dice.int(1..=3) };
        let (shape, index, kept): (Vec<Value>, Vec<String>, Vec<Option<Size>>) =
            (0..rank).rev().map(|from_end| self.copied_axis(from_end)).multiunzip();
        let mut kept: Vec<Size> = kept.into_iter().flatten().collect();
        (copy["shape"], copy["index"]) = (shape.into(), format!("[{}]", index.join(", ")).into());
        if partitioned {
            let slack = i128::from(rule == RuleId::PartitionAxis || self.dice.one_in(12));
            let axis = self.dice.int(-slack..=kept.len() as i128 - 1 + slack);
            copy["partitioned_axis"] = (axis as i64).into();
            kept.get_mut(axis as usize)
                .into_iter()
                .for_each(|size| *size = Size { text: format!("{size} // 2"), min: size.min / 2, max: size.max / 2 });
        }
        if kept.len() >= 2 && (matches!(rule, RuleId::TmaTile | RuleId::TmaSwizzle) || self.dice.one_in(5)) {
            let row = self.dice.pick(&[32, 16, 64]);
            copy["tiling"] = json!([self.dice.pick(&[8, 2, 4]), row]);
            let bits = [("bfloat16", 16), ("int8", 8), ("int4", 4)]
                .iter()
                .find(|dtype| copy["dtype"] == dtype.0)
                .map_or(32, |dtype| dtype.1);
            if rule == RuleId::TmaSwizzle || self.dice.one_in(2) {
                copy["swizzle"] =
                    if self.dice.one_in(4) { self.dice.pick(&[32, 64, 128, 48]) } else { row * bits / 8 }.into();
            }
        }
        if rule == RuleId::PartitionShape {
            kept.iter_mut().filter(|_| self.dice.one_in(4)).for_each(|size| *size = size.plus(1));
            copy["smem_shape"] = kept.iter().map(Size::json).collect();
        }
        if rule == RuleId::CopySpace {
            copy["spaces"] =
                json!(self.dice.pick(&[["gmem", "smem"], ["gmem", "smem"], ["smem", "gmem"], ["gmem", "gmem"]]));
        }
        self.push("copies", copy);
    }

    /// Draws the cluster, and returns the collective axes.
    fn cluster(&mut self, partitioned: bool) -> Vec<&'static str> {
        let names = &["x", "y"][self.dice.below(2)..];
        let sizes: &[i128] = if partitioned { &[2, 2, 2, 2, 1, 4] } else { &[2, 4, 3, 1, 8] };
        let sizes = names.iter().map(|_| self.dice.pick(sizes)).collect_vec();
        let sizes: Vec<Value> = sizes
            .into_iter()
            .map(|size| if self.dice.one_in(4) { self.size(size..=size).json() } else { json!(size as i64) })
            .collect();
        self.set("cluster", sizes);
        self.set("cluster_names", names);
        if self.rule == RuleId::PartitionShares || self.dice.one_in(8) {
            self.scope.extend(names.iter().map(|&name| name.to_owned()));
        }
        match self.dice.below(8) {
            0 => names.to_vec(),
            1 => names[..1].to_vec(),
            _ => vec!["y"],
        }
    }

    /// An axis of the array, its index, and its length in the slice.
    fn copied_axis(&mut self, from_end: i128) -> (Value, String, Option<Size>) {
        let sizes: &[i128] = match (self.rule, from_end) {
            (RuleId::TmaBox, _) => &[256, 257, 512, 64, 1, 32],
            (RuleId::TmaRow | RuleId::TmaStride | RuleId::TmaBytes, 0) => &[32, 4, 6, 8, 34, 1],
            (RuleId::Multicast, 0) => &[64, 32, 3, 6],
            (_, 0) => &[64, 32, 128, 64, 48],
            (RuleId::TmaRank, _) => &[2, 2, 2, 1],
            _ => &[8, 16, 2, 6, 5, 1, 3, 64],
        };
        let size = self.dice.pick(sizes);
        let size = if self.dice.one_in(4) { self.size(size..=size) } else { Size::known(size) };
        let extent = size.times(&Size::known(self.dice.pick(&[1, 1, 2, 4]))).plus(if self.dice.one_in(8) {
            self.dice.pick(&[1, 4])
        } else {
            0
        });
        let start =
            if self.dice.one_in(2) { "0".to_owned() } else { format!("{} * {size}", self.dice.pick(&self.scope)) };
        let step = if self.dice.one_in(if self.rule == RuleId::TmaStep { 3 } else { 40 }) { 2 } else { 1 };
        match self.dice.below(6) {
            0 if from_end > 0 || self.dice.one_in(8) => (extent.json(), self.dice.pick(&["0", "i"]).into(), None),
            1 | 2 => (extent.json(), ":".into(), Some(extent)),
            3 => (extent.json(), format!("0:{size}:{step}"), Some(size)),
            _ => (extent.json(), format!("ds({start}, {size}, {step})"), Some(size)),
        }
    }
}
