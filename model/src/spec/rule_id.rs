//! The names of the rules. What each one means is in the prover's `rules`.

use std::fmt;

macro_rules! rule_ids {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum RuleId {
            $($variant,)*
            /// The check that a spec's sizes make sense. It is decided as a rule is, but no user can name it.
            Sizes,
            /// The cautious forms of three rules about fit, which a proof of each needs too. No user can name them.
            VmemMargin,
            SmemMargin,
            AlignmentMargin,
            VisibleMargin,
        }

        impl RuleId {
            /// Every rule that a user can name, in the order of the reports.
            pub const ALL: &[RuleId] = &[$(RuleId::$variant,)*];

            /// As specs, flags and reports spell it.
            pub fn name(self) -> &'static str {
                match self {
                    $(RuleId::$variant => $name,)*
                    RuleId::Sizes => "sizes",
                    RuleId::VmemMargin | RuleId::SmemMargin | RuleId::AlignmentMargin | RuleId::VisibleMargin => "margin",
                }
            }
        }
    };
}

rule_ids! {
    BlockBounds = "block-bounds",
    Revisit = "revisit",
    Injective = "injective",
    ParallelRace = "parallel-race",
    WindowOverlap = "window-overlap",
    Coverage = "coverage",
    BlockDivides = "block-divides",
    RefBounds = "ref-bounds",
    Arithmetic = "arithmetic",
    MultipleOf = "multiple-of",
    TpuTiling = "tpu-tiling",
    TpuRank1 = "tpu-rank1",
    GridFree = "grid-free",
    ParallelPrefix = "parallel-prefix",
    TpuRank0 = "tpu-rank0",
    TpuAny = "tpu-any",
    TpuElement = "tpu-element",
    TpuBuffering = "tpu-buffering",
    TpuSpace = "tpu-space",
    TpuAdvanced = "tpu-advanced",
    Partition = "partition",
    PartitionShares = "partition-shares",
    PartitionPair = "partition-pair",
    PartitionAxis = "partition-axis",
    Multicast = "multicast",
    PartitionShape = "partition-shape",
    BarrierStride = "barrier-stride",
    BarrierBounds = "barrier-bounds",
    BarrierIndex = "barrier-index",
    BarrierCount = "barrier-count",
    BarrierSingle = "barrier-single",
    BarrierArrivals = "barrier-arrivals",
    MmaBarrier = "mma-barrier",
    TmaStep = "tma-step",
    TmaBox = "tma-box",
    TmaRank = "tma-rank",
    TmaStride = "tma-stride",
    TmaRow = "tma-row",
    TmaSwizzle = "tma-swizzle",
    TmaTile = "tma-tile",
    TmaBytes = "tma-bytes",
    CopySpace = "copy-space",
    ClusterRank = "cluster-rank",
    Threads = "threads",
    Smem = "smem",
    Tmem = "tmem",
    AccStore = "acc-store",
    TritonPow2 = "triton-pow2",
    TritonGrid = "triton-grid",
    TritonFeatures = "triton-features",
    Uninitialized = "uninitialized",
    Unwritten = "unwritten",
    Deadlock = "deadlock",
    Unawaited = "unawaited",
    BufferRace = "buffer-race",
    BarrierPhase = "barrier-phase",
    MissingFence = "missing-fence",
    DeviceBounds = "device-bounds",
    Vmem = "vmem",
    TpuSmem = "tpu-smem",
    TpuAlignment = "tpu-alignment",
    TpuAccess = "tpu-access",
    TpuDma = "tpu-dma",
    TpuFeatures = "tpu-features",
    NoStore = "no-store",
    ClusterSize = "cluster-size",
    TmaOffset = "tma-offset",
    TmaContiguous = "tma-contiguous",
}

impl RuleId {
    /// The rules about synchronisation.
    pub const ORDER: [RuleId; 6] = {
        use RuleId::*;
        [Deadlock, Unawaited, BufferRace, BarrierPhase, MissingFence, DeviceBounds]
    };

    pub fn parse(name: &str) -> Option<RuleId> {
        RuleId::ALL.iter().copied().find(|id| id.name() == name)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        RuleId::ALL.iter().map(|id| id.name())
    }

    /// Whether it needs the order of a program's statements, so that no spec of format 1 has a check of it.
    pub fn needs_a_program(self) -> bool {
        matches!(self, RuleId::Uninitialized | RuleId::Unwritten) || self.is_about_order()
    }

    pub fn is_about_order(self) -> bool {
        RuleId::ORDER.contains(&self)
    }

    /// The rules under which the same fault can show too, and which its waiver therefore covers.
    pub fn also_shows_as(self) -> &'static [RuleId] {
        match self {
            RuleId::Coverage => &[RuleId::Unwritten],
            RuleId::Revisit => &[RuleId::Uninitialized, RuleId::BufferRace],
            RuleId::ParallelRace => &[RuleId::BufferRace],
            _ => &[],
        }
    }

    /// Whether only a spec with the key `device` has checks of it.
    pub fn needs_a_device(self) -> bool {
        use RuleId::*;
        let on_a_tpu = matches!(self, Vmem | TpuSmem | TpuAlignment | TpuAccess | TpuDma | TpuFeatures | NoStore);
        on_a_tpu || matches!(self, ClusterSize | TmaOffset | TmaContiguous)
    }

    /// Whether the rule is about a copy that the blocks of a cluster split between them.
    pub fn is_about_partitions(self) -> bool {
        use RuleId::*;
        matches!(self, Partition | PartitionShares | PartitionPair | PartitionAxis | PartitionShape)
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
