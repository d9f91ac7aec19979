//! The JAX releases that the rules follow, and the release in which each behaviour began.

/// A version of JAX. Later ones compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release([u32; 4]);

/// Every release whose source the table was read from, oldest first.
pub const KNOWN: &[&str] =
    &["0.10.0", "0.10.1", "0.10.2", "0.11.0", "0.11.1", "0.11.2", "0.12.0", "0.12.0.1", "0.12.1", "0.12.2"];

macro_rules! behaviours {
    ($($(#[$meaning:meta])* $name:ident = $since:expr, $source:literal;)*) => {
        /// Something that JAX does from one release on.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Behaviour { $($(#[$meaning])* $name),* }

        /// In the order of `Behaviour`.
        pub const BOUNDARIES: &[Boundary] = &[$(Boundary {
            behaviour: Behaviour::$name,
            name: stringify!($name),
            since: Release([$since.0, $since.1, $since.2, 0]),
            source: $source,
        }),*];
    };
}

pub struct Boundary {
    pub behaviour: Behaviour,
    pub name: &'static str,
    pub since: Release,
    /// A file under `jax/`, and the name in it that shows the behaviour.
    pub source: &'static str,
}

behaviours! {
    /// A TMA copy drops the axes that have length 1 in both the array and the box.
    TmaDropsUnitAxes = (0, 10, 1), "experimental/mosaic/gpu/launch_context.py: _prepare_tma";
    /// An array of barriers may have several axes.
    BarriersHaveAxes = (0, 10, 1), "_src/pallas/mosaic_gpu/core.py: Barrier";
    /// Lowering refuses a barrier slice with a step. Before, it dropped the step.
    BarrierStepRefused = (0, 10, 1), "_src/pallas/mosaic_gpu/primitives.py: _get_barrier_base_index";
    /// Lowering refuses an array of several barriers with no index. Before, it took the first.
    WholeBarrierArrayRefused = (0, 10, 1), "experimental/mosaic/gpu/utils.py: BarrierRef.get_ptr";
    /// An abstract device says which platform it is.
    DeviceNamesPlatform = (0, 10, 1), "_src/mesh.py: AbstractDevice";
    /// A DMA's operands are views. Before, each ref and its transforms came apart.
    DmaTakesViews = (0, 10, 1), "_src/pallas/mosaic/primitives.py: _dma_flatten";
    /// A jaxpr's effect on a ref names its variable. Before, it gave its position.
    EffectsNameVariables = (0, 10, 2), "_src/effects.py: JaxprInputEffect";
    /// `emit_pipeline` can be traced as a primitive, if a flag is set.
    PipelinePrimitive = (0, 10, 2), "_src/pallas/mosaic/pipeline.py: emit_pipeline_p";
    /// A pipeline is given the whole grid and the number of its core. Before, it was given that core's axis or share.
    PipelineTakesCoreId = (0, 11, 0), "_src/pallas/mosaic/pipeline.py: _resolve_core_info";
    /// Pallas has a module that describes the GPU.
    GpuInfo = (0, 11, 0), "_src/pallas/triton/gpu_info.py: get_device_kind";
    /// Mosaic GPU lowers with Warpgroup semantics unless told otherwise. Before, it used Lane.
    WarpgroupByDefault = (0, 11, 0), "_src/pallas/mosaic_gpu/core.py: CompilerParams";
    /// `emit_pipeline` rounds every `BoundedSlice` up to whole tiles. Before, only one that it had cut short.
    PipelinesRoundSlices = (0, 11, 1), "_src/pallas/mosaic/pipeline.py: _create_bounded_slice";
    /// The module that describes the TPU is outside Pallas.
    TpuInfoIsShared = (0, 11, 1), "_src/tpu_info.py: get_device_kind";
    /// A TPU DMA may move bools. Before, lowering refused them.
    DmaTakesBools = (0, 11, 2), "_src/pallas/mosaic/lowering.py: _dma_start_lowering_rule";
    /// A wait for a TPU DMA needs two ends of one shape and type. Before, they were not compared.
    WaitComparesEnds = (0, 12, 0), "_src/pallas/mosaic/lowering.py: _dma_wait_lowering_rule";
    /// `emit_pipeline` refuses an output with a `RevisitMode`. Before, it ignored the mode.
    PipelinesRefuseRevisit = (0, 12, 0), "_src/pallas/mosaic/pipeline.py: _make_pipeline_allocations";
    /// A partitioned copy is over the cluster's last axis. Before, the whole cluster had to be a pair.
    PairIsLastAxis = (0, 12, 0), "_src/pallas/mosaic_gpu/primitives.py: _copy_gmem_to_smem_lowering";
    /// The partitioned axis is not looked at when one block makes the copy alone.
    LoneBlockIgnoresPartition = (0, 12, 0), "experimental/mosaic/gpu/launch_context.py: _prepare_async_copy";
    /// Only the strides of a TMA box must be aligned. Before, so had those of the array as it was given.
    TmaChecksBoxStrides = (0, 12, 1), "experimental/mosaic/gpu/launch_context.py: _prepare_tma";
    /// Types narrower than a byte are packed into bytes before a TMA box is measured.
    TmaPacksNarrowTypes = (0, 12, 1), "experimental/mosaic/gpu/launch_context.py: _prepare_async_copy";
    /// The module that describes the GPU is outside Pallas.
    GpuInfoIsShared = (0, 12, 1), "_src/gpu_info.py: get_device_kind";
    /// The pipeline primitive takes scratch buffers, and hands its body the indices, the step and the grid.
    PipelineTakesStep = (0, 12, 1), "_src/pallas/mosaic/pipeline.py: _trace_body";
    /// Whether a wait takes from its semaphore is a parameter. Before, it was an operand.
    DecrementIsStatic = (0, 12, 2), "_src/pallas/primitives.py: semaphore_wait";
    /// A union of refs has no shape of its own, and each member is named by its position.
    UnionsListMembers = (0, 12, 2), "_src/pallas/core.py: AbstractRefUnion";
    /// A block in VMEM may have 1, 2 or 4 rows, if they fill a sublane.
    RetilesShortBlocks = (0, 12, 2), "_src/pallas/mosaic/lowering.py: _check_block_mappings";
    /// Pallas asks which GPU there is for the device itself. Before, it asked for its kind.
    GpuInfoAsksDevice = (0, 12, 2), "_src/gpu_info.py: _get_device";
}

impl Release {
    /// It does not move with new releases, so that a stored spec keeps its verdicts.
    pub const BY_DEFAULT: Self = Self([0, 12, 1, 0]);

    /// Reads "0.11.2", or "0.11" for the newest of that line up to [`Self::BY_DEFAULT`].
    /// What follows the numbers, as in "0.13.0rc1", is ignored.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('.');
        let (major, minor) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        let mut next = || parts.next()?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        Some(match next() {
            Some(patch) => Self([major, minor, patch, next().unwrap_or(0)]),
            None => Self::known()
                .rfind(|known| known.0[..2] == [major, minor] && *known <= Self::BY_DEFAULT)
                .unwrap_or(Self([major, minor, 0, 0])),
        })
    }

    fn known() -> impl DoubleEndedIterator<Item = Self> {
        KNOWN.iter().filter_map(|text| Self::parse(text))
    }

    pub fn oldest() -> Self {
        Self::known().next().expect("some release is known")
    }

    pub fn newest() -> Self {
        Self::known().next_back().expect("some release is known")
    }

    pub fn has(self, behaviour: Behaviour) -> bool {
        self >= BOUNDARIES[behaviour as usize].since
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_means_its_newest_release() {
        for (line, release) in [("0.10", "0.10.2"), ("0.11", "0.11.2"), ("0.12", "0.12.1"), ("0.13", "0.13.0")] {
            assert_eq!(Release::parse(line), Release::parse(release));
        }
    }

    #[test]
    fn suffixes_are_ignored_and_nonsense_is_refused() {
        for text in ["0.12.0rc1", "0.12.0.dev20260101", "0.12.0+local"] {
            assert_eq!(Release::parse(text), Release::parse("0.12.0"));
        }
        for text in ["", "12", "0.x", "latest"] {
            assert_eq!(Release::parse(text), None);
        }
    }

    #[test]
    fn known_releases_ascend_and_hold_every_boundary() {
        let known: Vec<Release> = Release::known().collect();
        assert_eq!(known.len(), KNOWN.len());
        assert!(known.is_sorted_by(|a, b| a < b));
        assert!(BOUNDARIES.iter().all(|row| known[1..].contains(&row.since)));
    }
}
