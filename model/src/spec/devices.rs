//! The accelerators that JAX knows, with the source of each figure. `docs/devices.md` is written from this table.

const KIB: i128 = 1 << 10;
const MIB: i128 = 1 << 20;

#[derive(Debug, PartialEq, Eq)]
pub struct Tpu {
    pub name: &'static str,
    /// As `jax.Device.device_kind` has it.
    pub kind: &'static str,
    pub generation: u8,
    /// The TensorCores of one device. The other figures are for one of them.
    pub cores: i128,
    pub sublanes: i128,
    pub vmem: i128,
    /// What a kernel gets of that unless it asks. `None` if that is not known.
    pub default_vmem_limit: Option<i128>,
    pub smem: i128,
    pub sparse_core: Option<SparseCore>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SparseCore {
    pub subcores: i128,
    /// For one subcore.
    pub vmem: i128,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Gpu {
    pub name: &'static str,
    pub kind: &'static str,
    /// As `jax.Device.compute_capability` has it.
    pub capability: &'static str,
    pub multiprocessors: i128,
    /// The most that one block can have.
    pub smem: i128,
    pub source: GpuSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuSource {
    /// jaxlib's table has every figure.
    Jaxlib,
    /// JAX has only the capability, which decides the shared memory.
    Capability,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Tpu(&'static Tpu),
    Gpu(&'static Gpu),
}

/// `vmem` is the capacity and the default limit, in MiB, and `sparse` the subcores and the KiB of each. 0 is for none.
const fn tpu(names: [&'static str; 2], generation: u8, cores: i128, vmem: [i128; 2], sparse: [i128; 2]) -> Tpu {
    Tpu {
        name: names[0],
        kind: names[1],
        generation,
        cores,
        sublanes: 8,
        vmem: vmem[0] * MIB,
        default_vmem_limit: if vmem[1] > 0 { Some(vmem[1] * MIB) } else { None },
        smem: if generation < 4 { 16 * KIB } else { MIB },
        sparse_core: if sparse[0] > 0 { Some(SparseCore { subcores: sparse[0], vmem: sparse[1] * KIB }) } else { None },
    }
}

pub static TPUS: &[Tpu] = &[
    tpu(["TPU v2", "TPU v2"], 2, 1, [16, 16], [0, 0]),
    tpu(["TPU v3", "TPU v3"], 3, 1, [16, 16], [0, 0]),
    tpu(["TPU v4i", "TPU v4 lite"], 4, 1, [16, 16], [0, 0]),
    tpu(["TPU v4", "TPU v4"], 4, 2, [16, 16], [0, 0]),
    tpu(["TPU v5e", "TPU v5 lite"], 5, 1, [128, 16], [0, 0]),
    tpu(["TPU v5p", "TPU v5"], 5, 2, [64, 16], [16, 512]),
    tpu(["TPU v6e", "TPU v6 lite"], 6, 1, [128, 32], [16, 256]),
    tpu(["TPU 7", "TPU7"], 7, 1, [64, 32], [16, 512]),
    tpu(["TPU 7x", "TPU7x"], 7, 1, [64, 32], [16, 512]),
    tpu(["TPU 8i", "TPU8i"], 8, 1, [192, 0], [4, 512]),
    Tpu { sublanes: 16, ..tpu(["TPU 8t", "TPU8t"], 8, 1, [128, 0], [16, 256]) },
];

/// `smem` is in KiB.
const fn gpu(names: [&'static str; 2], capability: &'static str, sms: i128, smem: i128, source: GpuSource) -> Gpu {
    Gpu { name: names[0], kind: names[1], capability, multiprocessors: sms, smem: smem * KIB, source }
}

pub static GPUS: &[Gpu] = {
    use GpuSource::{Capability, Jaxlib};
    &[
        gpu(["P100", "Tesla P100-SXM2-16GB"], "6.0", 56, 48, Jaxlib),
        gpu(["V100", "Tesla V100-SXM2-16GB"], "7.0", 80, 96, Jaxlib),
        gpu(["T4", "Tesla T4"], "7.5", 40, 64, Capability),
        gpu(["A100", "NVIDIA A100-SXM4-80GB"], "8.0", 108, 163, Jaxlib),
        gpu(["A100 40GB", "NVIDIA A100-SXM4-40GB"], "8.0", 108, 163, Jaxlib),
        gpu(["A100 PCIe", "NVIDIA A100 80GB PCIe"], "8.0", 108, 163, Jaxlib),
        gpu(["A30", "NVIDIA A30"], "8.0", 56, 163, Capability),
        gpu(["A10", "NVIDIA A10"], "8.6", 72, 99, Capability),
        gpu(["A6000", "NVIDIA RTX A6000"], "8.6", 84, 99, Jaxlib),
        gpu(["L4", "NVIDIA L4"], "8.9", 58, 99, Capability),
        gpu(["L40", "NVIDIA L40"], "8.9", 142, 99, Capability),
        gpu(["RTX 4090", "NVIDIA GeForce RTX 4090"], "8.9", 128, 99, Capability),
        gpu(["H100", "NVIDIA H100 80GB HBM3"], "9.0", 132, 227, Jaxlib),
        gpu(["H100 PCIe", "NVIDIA H100 PCIe"], "9.0", 114, 227, Jaxlib),
        gpu(["H100 MIG", "NVIDIA H100 80GB HBM3 MIG 1g.10gb"], "9.0", 16, 227, Jaxlib),
        gpu(["H200", "NVIDIA H200"], "9.0", 132, 227, Jaxlib),
        gpu(["GH200", "NVIDIA GH200 480GB"], "9.0", 132, 227, Capability),
        gpu(["B200", "NVIDIA B200"], "10.0", 148, 227, Jaxlib),
        gpu(["B200 MIG", "NVIDIA B200 MIG 1g.23gb"], "10.0", 18, 227, Jaxlib),
        gpu(["GB200", "NVIDIA GB200"], "10.0", 152, 227, Jaxlib),
        gpu(["B300", "NVIDIA B300"], "10.3", 148, 227, Jaxlib),
        gpu(["GB300", "NVIDIA GB300"], "10.3", 152, 227, Jaxlib),
        gpu(["VR200", "NVIDIA VR200"], "10.7", 212, 227, Capability),
        gpu(["VR NVL72", "NVIDIA VR NVL72"], "10.7", 212, 227, Jaxlib),
        gpu(["Thor", "NVIDIA Thor"], "11.0", 20, 227, Capability),
        gpu(["RTX PRO 4500", "NVIDIA RTX PRO 4500 Blackwell"], "12.0", 82, 99, Capability),
        gpu(["RTX PRO 5000", "NVIDIA RTX PRO 5000 Blackwell"], "12.0", 110, 99, Capability),
        gpu(["RTX PRO 6000", "NVIDIA RTX PRO 6000 Blackwell"], "12.0", 188, 99, Jaxlib),
        gpu(["GB10", "NVIDIA GB10"], "12.1", 48, 99, Capability),
        gpu(["MI250", "MI250"], "gfx90a", 110, 64, Jaxlib),
        gpu(["MI300X", "MI300X"], "gfx942", 304, 64, Jaxlib),
        gpu(["MI350X", "MI350X"], "gfx950", 256, 160, Jaxlib),
        gpu(["GFX1250", "GFX1250"], "gfx1250", 64, 64, Jaxlib),
    ]
};

impl Gpu {
    /// The first part of an NVIDIA GPU's capability, and 0 for any other GPU.
    fn major(&self) -> u32 {
        self.capability.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0)
    }

    pub fn has_clusters(&self) -> bool {
        self.major() >= 9
    }

    /// The Blackwells of workstations have none.
    pub fn has_tensor_memory(&self) -> bool {
        matches!(self.major(), 10 | 11)
    }
}

impl Device {
    pub fn all() -> impl Iterator<Item = Device> {
        TPUS.iter().map(Device::Tpu).chain(GPUS.iter().map(Device::Gpu))
    }

    /// By its name or its kind, whatever the case, the spaces and the maker.
    pub fn find(name: &str) -> Option<Device> {
        let plain = |text: &str| {
            let text = text.to_lowercase().replace([' ', '_', '-'], "").replace("nvidia", "").replace("tpu", "");
            text.strip_prefix('v').unwrap_or(&text).to_owned()
        };
        Device::all().find(|device| [device.name(), device.kind()].map(plain).contains(&plain(name)))
    }

    pub fn name(self) -> &'static str {
        match self {
            Device::Tpu(tpu) => tpu.name,
            Device::Gpu(gpu) => gpu.name,
        }
    }

    pub fn kind(self) -> &'static str {
        match self {
            Device::Tpu(tpu) => tpu.kind,
            Device::Gpu(gpu) => gpu.kind,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_device_is_found_by_both_its_names() {
        for device in Device::all() {
            assert_eq!([Device::find(device.name()), Device::find(device.kind())], [Some(device); 2]);
        }
        assert_eq!(Device::find("tpu-v7x").map(Device::name), Some("TPU 7x"));
        assert_eq!(Device::find("NVIDIA H100").map(Device::name), Some("H100"));
        assert_eq!(Device::find("TPU"), None);
    }
}
