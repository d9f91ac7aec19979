"""Kernels from production libraries, at the sizes of real models, with the preconditions that their authors document.

`field-requirements.txt` has the libraries. They need JAX 0.12.1.
"""

import importlib
import importlib.machinery
import sys
import types
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
from jax.sharding import AbstractDevice, AbstractMesh, AxisType

from gridproof import Ints
from helpers import f32
from shipped_kernels import Kernel, backward, bf16

#: Modules that kernels import for logging or profiling, and that need far more than JAX.
STAND_INS = {
    "tokamax._src.benchmarking": {},
    "tpu_inference.logger": {},
    "tpu_inference.utils": {
        "TPU_HEAD_SIZE_ALIGNMENT": 128,
        "get_device_name": lambda *_: "TPU v6e",
        "get_dtype_packing": lambda dtype: 32 // jax.dtypes.itemsize_bits(dtype),
    },
}


def module(name):
    """Imports it without running its packages' `__init__.py`. That of tpu-inference asks a cloud metadata server."""
    parts = name.split(".")
    spec = importlib.machinery.PathFinder.find_spec(parts[0])
    for depth in range(1, len(parts)):
        package = sys.modules.setdefault(".".join(parts[:depth]), types.ModuleType(".".join(parts[:depth])))
        vars(package).setdefault("__path__", [str(Path(spec.submodule_search_locations[0], *parts[1:depth]))])
    # tokamax finds its tuned configurations through this.
    sys.modules[parts[0]].__spec__ = spec
    for other, members in STAND_INS.items():
        sys.modules.setdefault(other, mock.MagicMock(**members))
    return importlib.import_module(name)


def attention_batch(kernel, floats, *, sequences, tokens, page, per_sequence, **options):
    def fn(floats, kv_lens, page_ids, q_starts, split):
        return kernel(*floats, kv_lens, page_ids, q_starts, split, **options)

    # These kernels write to their cache, so no two sequences may share a page.
    pages = sequences * per_sequence
    lengths, ids = Ints((sequences,), 0, page * per_sequence), Ints((pages,), 0, pages - 1, distinct=True)
    starts, split = Ints((sequences + 1,), 0, tokens, sorted=True), Ints((3,), 0, sequences, sorted=True)
    return fn, (floats, lengths, ids, starts, split)


#: `split` has how many sequences decode, how many more prefill, and how many there are in all.
DECODES_COME_FIRST = ["q_starts[0] == 0", "all(q_starts[s + 1] - q_starts[s] == 1 for s in range(split[0]))"]
QUERIES_ARE_CACHED = "all(0 < q_starts[s + 1] - q_starts[s] <= kv_lens[s] for s in range(split[2]))"


def ragged_paged_attention():
    own = module("tpu_inference.kernels.ragged_paged_attention.v3.kernel")
    new, cache = bf16(2048, 8, 128), bf16(*own.get_kv_cache_shape(256 * 64, 128, 8, 128, jnp.bfloat16))
    sizes = {"sequences": 256, "tokens": 2048, "page": 128, "per_sequence": 64}
    return attention_batch(own.ragged_paged_attention, (bf16(2048, 32, 128), new, new, cache), **sizes)


def latent_attention():
    kernel = module("tpu_inference.kernels.mla.v2.kernel").mla_ragged_paged_attention
    floats = bf16(128, 512, 512), bf16(512, 128, 64), bf16(512, 512), bf16(512, 64), bf16(64 * 32, 128, 2, 640)
    sizes = {"sequences": 64, "tokens": 512, "page": 256, "per_sequence": 32}
    return attention_batch(kernel, floats, **sizes, num_kv_pages_per_block=2, num_queries_per_block=(1, 8, 8))


SLOTS = 1 << 19
#: Each column of `runs` is where a run goes, where it comes from, and its length.
RUNS_FIT = [
    f"all({fact} for r in range(count[0]))"
    for fact in ("0 < runs[2, r] <= 128", "runs[1, r] + runs[2, r] <= 2048", f"runs[0, r] + runs[2, r] <= {SLOTS}")
]
RUNS_ARE_APART = (
    "all(runs[0, r] + runs[2, r] <= runs[0, s] or runs[0, s] + runs[2, s] <= runs[0, r]"
    " for s in range(count[0]) for r in range(s))"
)


def cache_update():
    update = module("tpu_inference.kernels.ragged_paged_attention.v2.ragged_kv_cache_update")._kv_cache_update
    args = bf16(2048, 16, 128), Ints((3, 512), 0, SLOTS), bf16(SLOTS, 16, 128), Ints((1,), 0, 512)
    return (lambda new, runs, cache, count: update(new, runs, cache, count, 128, 8, False)), args


def all_gather_matmul():
    matmul = module("tpu_inference.kernels.collectives.all_gather_matmul").all_gather_matmul
    chip = AbstractDevice(device_kind="TPU v6 lite", num_cores=1, platform="tpu")
    ring = AbstractMesh((8,), ("x",), (AxisType.Auto,), abstract_device=chip)

    def fn(x, y):
        with jax.sharding.use_abstract_mesh(ring):
            return matmul(x, y, ring, "x", bn=1024, bk=2048)

    return fn, (bf16(1024, 8192), bf16(8192, 57344))


def gated_delta_net():
    kernel = module("tpu_inference.kernels.gdn.v3.wrapper").fused_conv1d_gdn
    heads = {"n_kq": 2, "n_v": 8, "d_k": 128, "d_v": 128, "kernel_size": 4}
    tokens, states = (bf16(2048, 1536), bf16(2048, 8), bf16(2048, 8)), (bf16(65, 3, 1536), f32(65, 8, 128, 128))
    weights = bf16(1536, 1, 4), bf16(1536), f32(8), f32(8)
    tables = Ints((65,), 0, 2048, sorted=True), Ints((64,), 0, 64), Ints((3,), 0, 64, sorted=True)

    def fn(floats, q_starts, slots, split, lengths):
        return kernel(*floats, q_starts, slots, split, lengths, slots, **heads)

    return fn, ((*tokens, *states, *weights), *tables, Ints((64,), 0, 1 << 17))


def splash():
    own = module("tokamax._src.ops.splash_attention.splash_attention_kernel")
    config, mask = own.SplashConfig(*[512] * 6, dq_reduction_steps=3), own.mask_lib.CausalMask((8192, 8192))
    kernel = own.make_splash_mha_single_device(mask, config=config)
    return (lambda q, k, v: kernel(q, k, v)), (bf16(32, 8192, 128), bf16(8, 8192, 128), bf16(8, 8192, 128))


def grouped(multiply, rows, groups):
    args = bf16(rows, 4096), bf16(groups, 4096, 14336), Ints((groups,), 0, rows)
    return (lambda left, right, sizes: multiply(left, right, sizes)), args


def gmm_v2():
    return grouped(module("tokamax._src.ops.gmm_v2.gmm_v2").gmm_v2, 32768, 64)


def hopper_ragged_dot():
    own = module("tokamax._src.ops.ragged_dot.pallas_mosaic_gpu_kernel_sm90")
    config = own.common.Config(64, 128, 64, 4, 1)
    return grouped(lambda *args: own.ragged_dot_kernel(*args, jnp.dtype("bfloat16"), config), 8192, 8)


def megablox():
    gmm = module("maxtext.kernels.megablox.backend").gmm
    return grouped(lambda *args: gmm(*args, jnp.bfloat16, (512, 1024, 1024)), 32768, 8)


def cross_entropy():
    own = module("tokamax._src.ops.linear_softmax_cross_entropy_loss.pallas_mosaic_tpu_kernel")
    args = f32(), f32(16384), bf16(16384, 4096), Ints((16384,), 0, 128255), bf16(4096, 128256)
    return own.linear_softmax_cross_entropy_loss_bwd_pallas_mosaic_tpu, args


def sparse_core_gather():
    gather = module("tokamax._src.ops.ragged_gather.pallas_mosaic_tpu_kernel").ragged_gather_pallas
    args = bf16(8192, 7168), Ints((65536,), 0, 8191), *[Ints((1,), 0, 65536)] * 2
    return (lambda x, ids, start, end: gather(x, ids, start, end)), args


def gpu_attention():
    attention = module("tokamax._src.ops.attention.pallas_mosaic_gpu").PallasMosaicGpuFlashAttention
    keys = bf16(2, 8192, 8, 128)
    return (lambda q, k, v: attention()(q, k, v, is_causal=True)), (bf16(2, 8192, 32, 128), keys, keys)


def flywheel():
    attention = module("flywheel_tpu.flash_attn_interface").flash_attn_func
    return (lambda q, k, v: attention(q, k, v, causal=True)), [bf16(4, 32, 8192, 128)] * 3


def flywheel_varlen():
    attention, keys = module("flywheel_tpu.flash_attn_interface").flash_attn_varlen_func, bf16(8, 16384, 128)
    args = bf16(32, 16384, 128), keys, keys, Ints((17,), 0, 16384, sorted=True)
    return (lambda q, k, v, starts: attention(q, k, v, starts, starts, 4096, 4096, causal=True)), args


def swiglu():
    args = bf16(16384, 4096), bf16(4096, 2, 14336), bf16(14336, 4096)
    return module("jla.ops.mosaic_gpu.fused_gemm").swiglu_mlp, args


V6E, V7X, NONE_IS_EMPTY = "TPU v6e", "TPU 7x", "all(q_starts[s] < q_starts[s + 1] for s in range(split[2]))"
KERNELS = {
    "ti_rpa_v3": Kernel(ragged_paged_attention, V6E, [*DECODES_COME_FIRST, QUERIES_ARE_CACHED]),
    "ti_mla_v2": Kernel(latent_attention, V7X, [*DECODES_COME_FIRST, QUERIES_ARE_CACHED]),
    "ti_kv_cache_update": Kernel(cache_update, V6E, [*RUNS_FIT, RUNS_ARE_APART]),
    "ti_all_gather_matmul": Kernel(all_gather_matmul, V6E),
    "ti_gdn_v3": Kernel(gated_delta_net, V7X, [*DECODES_COME_FIRST, NONE_IS_EMPTY]),
    "tokamax_splash_bwd_dq3": Kernel(backward(splash), V6E),
    "tokamax_gmm_v2": Kernel(gmm_v2, V6E, ["sum(sizes) <= 32768"]),
    "tokamax_cross_entropy_bwd": Kernel(cross_entropy, V6E),
    "tokamax_sparsecore_gather": Kernel(
        sparse_core_gather, V6E, ["start[0] <= end[0]"], ["out_hbm_ref[start[0]:end[0]]"]
    ),
    "tokamax_attention_sm90_bwd": Kernel(backward(gpu_attention), "H100"),
    "tokamax_attention_sm100_fwd": Kernel(gpu_attention, "B200"),
    "tokamax_ragged_dot_sm90": Kernel(hopper_ragged_dot, "H100", ["sum(sizes) == 8192"]),
    "maxtext_megablox_gmm": Kernel(megablox, V6E, ["sum(sizes) == 32768"]),
    "flywheel_varlen": Kernel(flywheel_varlen, V6E, ["starts[0] == 0"]),
    "flywheel_attention_bwd": Kernel(backward(flywheel), V6E),
    "jla_swiglu_bwd": Kernel(backward(swiglu), "H100"),
}
