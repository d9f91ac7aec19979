//! What a kernel asks of its chip and of its compiler.

use crate::spec::devices::{Device, Gpu, TPUS, Tpu};
use crate::spec::{Dtype, Expr, Span};

/// A spec has this if it has the key `device`. Only then do the rules about fit apply.
#[derive(Clone, Debug, Default)]
pub struct Fit {
    /// `None` for any device of the spec's target.
    pub device: Option<Device>,
    pub sparse_core: bool,
    /// The kernel's own `vmem_limit_bytes`.
    pub vmem_limit: Option<i128>,
    /// What a flag has made of the chip's default.
    pub default_vmem_limit: Option<i128>,
    /// All but the operands' blocks.
    pub buffers: Vec<Buffer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TpuMemory {
    Hbm,
    Vmem,
    Smem,
    /// The VMEM that the subcores of a SparseCore share.
    Shared,
}

/// Scratch, a prefetched table, or the buffers of a pipeline's operand.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub name: String,
    pub shape: Vec<Expr>,
    pub dtype: Dtype,
    pub memory: TpuMemory,
    pub copies: i128,
    /// The scopes that it is in, outermost first. It is alive beside each buffer whose list starts this one.
    pub within: Vec<i128>,
    /// The compiler may find that it is not needed.
    pub optional: bool,
}

/// How a TPU holds the array of a site, or of a pipeline's operand.
#[derive(Clone, Debug)]
pub struct Placed {
    pub memory: TpuMemory,
    /// How many of the array's last axes are tiled. It is 1 if a row has been squeezed out, and 0 if it is not known.
    pub tiled_axes: usize,
    /// For each of the last two axes. Empty if the compiler is taken to know all that is true.
    pub visible: Vec<Visible>,
    /// For a DMA: the other end's type and shape, without the sizes that are not static.
    pub other: Option<(Dtype, Vec<Option<Expr>>, Span)>,
}

/// What the compiler can tell of an index. It does not know the values, only how they are computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Visible {
    /// It surely folds the offset to a constant.
    pub constant: bool,
    /// It surely finds that this divides the offset.
    pub at_least: i128,
    /// It finds no greater divisor. `None` if it may know the value.
    pub at_most: Option<i128>,
    /// If the size is dynamic, what it surely finds to divide that.
    pub size: Option<i128>,
}

impl Visible {
    pub const NOTHING: Visible = Visible { constant: false, at_least: 1, at_most: None, size: None };
}

/// What a site does that only the rules about fit look at.
#[derive(Clone, Debug, Default)]
pub struct SiteFit {
    pub placed: Option<Placed>,
    pub stores: bool,
    /// The kernel promises that it never stores here.
    pub no_store: bool,
    /// If it is the shared-memory side of a TMA copy: its tiles, which may be none.
    pub staged: Option<Vec<i128>>,
}

impl Fit {
    pub fn tpu(&self) -> Option<&'static Tpu> {
        if let Some(Device::Tpu(tpu)) = self.device { Some(tpu) } else { None }
    }

    pub fn gpu(&self) -> Option<&'static Gpu> {
        if let Some(Device::Gpu(gpu)) = self.device { Some(gpu) } else { None }
    }

    /// A finding must hold on all of these.
    pub fn possible_tpus(&self) -> Vec<&'static Tpu> {
        let has_the_core = |tpu: &&Tpu| !self.sparse_core || tpu.sparse_core.is_some();
        self.tpu().filter(has_the_core).map_or_else(|| TPUS.iter().filter(has_the_core).collect(), |tpu| vec![tpu])
    }

    /// A proof must hold on all of these. With no device they are the generations in common use.
    pub fn likely_tpus(&self) -> Vec<&'static Tpu> {
        let mut tpus = self.possible_tpus();
        if tpus.len() > 1 {
            tpus.retain(|tpu| (4..=7).contains(&tpu.generation));
        }
        tpus
    }
}

impl TpuMemory {
    pub const WORDS: &[(&str, TpuMemory)] =
        &[("hbm", TpuMemory::Hbm), ("vmem", TpuMemory::Vmem), ("smem", TpuMemory::Smem), ("shared", TpuMemory::Shared)];

    pub fn word(self) -> &'static str {
        Self::WORDS.iter().find(|row| row.1 == self).map_or("", |row| row.0)
    }
}
