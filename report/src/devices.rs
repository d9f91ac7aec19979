//! The page of the manual that lists the devices.

use indoc::formatdoc;
use itertools::Itertools;

use gridproof::reference::judges::memory::amount;
use gridproof::spec::devices::{GPUS, Gpu, GpuSource, TPUS, Tpu};

fn tpu(it: &Tpu) -> String {
    let Tpu { name, kind, cores, sublanes, .. } = it;
    let limit = it.default_vmem_limit.map_or("not known".into(), amount);
    let sparse = it.sparse_core.map_or(String::new(), |core| format!("{} x {}", core.subcores, amount(core.vmem)));
    format!(
        "| `{name}` | `{kind}` | {cores} | {sublanes} | {} | {limit} | {} | {sparse} |",
        amount(it.vmem),
        amount(it.smem)
    )
}

fn gpu(it: &Gpu) -> String {
    let Gpu { name, kind, capability, multiprocessors, .. } = it;
    let [clusters, tmem] = [it.has_clusters(), it.has_tensor_memory()].map(|has| if has { "yes" } else { "" });
    let source = if it.source == GpuSource::Jaxlib { "jaxlib" } else { "capability" };
    format!(
        "| `{name}` | `{kind}` | {capability} | {multiprocessors} | {} | {clusters} | {tmem} | {source} |",
        amount(it.smem)
    )
}

/// The text of `docs/devices.md`.
pub fn manual() -> String {
    let (tpus, gpus) = (TPUS.iter().map(tpu).join("\n"), GPUS.iter().map(gpu).join("\n"));
    formatdoc! {"
        # Devices

        `device=` takes a name or a `device_kind` from these tables, in any case and with or without the maker.
        `make docs` generates this page from [the table in the code](../model/src/spec/devices.rs).

        ## TPUs

        | Name | `device_kind` | Cores | Sublanes | VMEM | Default limit | SMEM | SparseCore VMEM |
        |---|---|---|---|---|---|---|---|
        {tpus}

        Memory is for one TensorCore, and a SparseCore's is for each of its subcores.

        | Figure | Source |
        |---|---|
        | All but the default limit | `jax/_src/tpu_info.py` of JAX 0.12.2. A test compares them with the installed JAX |
        | The default limit of v4, v5e, v5p, v6e and 7x | The compiler's error messages in public reports, and JAX's `tests/pallas/tpu_pallas_test.py` |
        | That of v2, v3 and v4i | It is taken to be all their VMEM |
        | That of 7 | It is taken to be that of 7x, which has the same entry in JAX |
        | That of 8i and 8t | None was found. A finding needs all their VMEM to be too little, and a proof needs 16 MiB to be enough |

        ## GPUs

        | Name | `device_kind` | Capability | SMs | Shared memory | Clusters | TMEM | Source |
        |---|---|---|---|---|---|---|---|
        {gpus}

        | Source | Meaning |
        |---|---|
        | jaxlib | The table of jaxlib 0.12.2, as `jax/_src/gpu_info.py` reads it. A test compares them |
        | capability | `jax/_src/gpu_info.py` of JAX 0.12.1 has only the capability. Shared memory is CUDA's limit for that, and the SMs are the maker's figure. Neither was checked against a device, and no rule uses the SMs |

        Clusters come with capability 9.0, and TMEM with 10 and 11.
    "}
}
