//! Words that stand for several rules, wherever one is waived, selected or required.

use super::RuleId::{self, *};

pub struct Family {
    pub name: &'static str,
    pub about: &'static str,
    has: fn(RuleId) -> bool,
}

fn is_about_a_tpu(id: RuleId) -> bool {
    id.name().starts_with("tpu-") || matches!(id, GridFree | ParallelPrefix | Vmem)
}

fn is_about_mosaic_gpu(id: RuleId) -> bool {
    let by_name = ["tma-", "partition", "cluster-"].iter().any(|start| id.name().starts_with(start));
    let of_barriers = matches!(id, BarrierStride | BarrierIndex | BarrierCount | BarrierSingle | BarrierArrivals);
    by_name || of_barriers || matches!(id, Multicast | MmaBarrier | CopySpace | Threads | Smem | Tmem | AccStore)
}

fn is_about_triton(id: RuleId) -> bool {
    id.name().starts_with("triton-")
}

/// Each rule is in one of these, and `fit` is the last three together.
pub const FAMILIES: &[Family] = &[
    Family {
        name: "blocks",
        about: "Which blocks the grid's steps take",
        has: |id| {
            matches!(id, BlockBounds | Revisit | Injective | ParallelRace | WindowOverlap | Coverage | BlockDivides)
        },
    },
    Family {
        name: "body",
        about: "The body's indices and promises",
        has: |id| matches!(id, RefBounds | BarrierBounds | Arithmetic | MultipleOf | NoStore),
    },
    Family { name: "contents", about: "Garbage in results", has: |id| matches!(id, Uninitialized | Unwritten) },
    Family { name: "order", about: "Copies, waits and barriers", has: RuleId::is_about_order },
    Family { name: "tpu", about: "What a TPU or its compiler refuses", has: is_about_a_tpu },
    Family { name: "mosaic-gpu", about: "The same for Mosaic GPU", has: is_about_mosaic_gpu },
    Family { name: "triton", about: "The same for Triton", has: is_about_triton },
    Family {
        name: "fit",
        about: "`tpu`, `mosaic-gpu` and `triton` together",
        has: |id| is_about_a_tpu(id) || is_about_mosaic_gpu(id) || is_about_triton(id),
    },
];

impl Family {
    pub fn rules(&self) -> Vec<RuleId> {
        RuleId::ALL.iter().copied().filter(|&id| (self.has)(id)).collect()
    }
}

impl RuleId {
    /// The rule, or the family of rules, that a user's word names.
    pub fn select(word: &str) -> Option<Vec<RuleId>> {
        let family = || FAMILIES.iter().find(|family| family.name == word).map(Family::rules);
        RuleId::parse(word).map(|id| vec![id]).or_else(family)
    }

    /// All that [`Self::select`] takes.
    pub fn words() -> impl Iterator<Item = &'static str> {
        RuleId::names().chain(FAMILIES.iter().map(|family| family.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_is_in_one_family_besides_fit_and_no_family_has_a_rules_name() {
        for &id in RuleId::ALL {
            let families = FAMILIES.iter().filter(|family| family.name != "fit" && (family.has)(id));
            assert_eq!(families.count(), 1, "{id}");
        }
        assert!(FAMILIES.iter().all(|family| RuleId::parse(family.name).is_none()));
    }
}
