"""Safe kernels are proved under the six order rules, and each mistake is refuted by its own rule."""

import functools
import inspect
import json
import re

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

import gridproof
import order_mutants
import shipped_kernels
from helpers import CONTENT_RULES, ORDER_RULES, TILE, checks, copy_block, f32, gpu_kernel
from order_kernels import KERNELS
from sync_pairs import DMA, HBM

FAULTS = [(name, fault) for name, kernel in KERNELS.items() for fault in kernel.faults]


@functools.cache
def report(name, fault=None):
    fn, args = KERNELS[name].make(fault)
    return gridproof.check(fn, *args, device=KERNELS[name].device, require=ORDER_RULES, allow=CONTENT_RULES)


def rules(verdict, report):
    return {check["rule"] for check in checks(report) if check["verdict"] == verdict} & set(ORDER_RULES)


def finding(report, rule):
    return next(check for check in checks(report) if (check["rule"], check["verdict"]) == (rule, "refuted"))


@pytest.mark.parametrize("name", KERNELS)
def test_a_safe_kernel_is_proved(name):
    assert report(name).verdict == "proved", report(name)
    assert rules("proved", report(name))


@pytest.mark.parametrize(("name", "fault"), FAULTS)
def test_a_mistake_is_refuted_by_its_rule(name, fault):
    rule = KERNELS[name].faults[fault]
    assert rule in rules("refuted", report(name, fault)), report(name, fault)
    events = finding(report(name, fault), rule)["counterexample"]["events"]
    assert sum(event["at_fault"] for event in events) == 1
    assert all(event["location"]["file"].endswith("order_kernels.py") for event in events if event["location"])


def test_a_finding_has_the_smallest_table_and_its_events_in_order():
    example = finding(report("three_slots", "too far ahead"), "buffer-race")["counterexample"]
    assert example["tables"] == {"count": [4]}
    *_, start, read = example["events"]
    assert (start["kind"], start["in_flight"], read["kind"], read["at_fault"]) == ("start", True, "read", True)
    shown = r"in this order:.*starts a copy.*fetch\(i \+ ahead\)\.start.*reads.*<- the fault.*\+= slots\[i % 3]"
    assert re.search(shown, str(report("three_slots", "too far ahead")), re.S)


def test_an_event_names_its_device():
    [event] = finding(report("torus_shift", "past the row"), "device-bounds")["counterexample"]["events"]
    assert event["device"] == [0, 2]


def test_sarif_has_the_events_as_related_locations():
    racing = report("relay", "early release")
    [result] = [each for each in json.loads(racing.to_sarif())["runs"][0]["results"] if each["ruleId"] == "buffer-race"]
    lines = [each["physicalLocation"]["region"]["startLine"] for each in result["relatedLocations"]]
    assert lines == [event["location"]["line"] for event in finding(racing, "buffer-race")["counterexample"]["events"]]
    assert len(result["codeFlows"][0]["threadFlows"][0]["locations"]) == len(lines) > 1


def test_the_timeline_has_a_lane_for_each_thread_and_copy():
    racing = report("relay", "early release")
    events = finding(racing, "buffer-race")["counterexample"]["events"]
    [picture] = re.findall(r"<svg[^>]*breaks buffer-race.*?</svg>", racing.to_html(), re.S)
    assert {event["thread"] for event in events} == {"thread 0", "thread 1"}
    assert (picture.count('class="lane"'), picture.count('class="flight"')) == (3, 1)


def test_jaxs_all_gather_lets_a_later_hop_satisfy_an_earlier_wait():
    """`two_way_all_gather` is the same pattern with a semaphore for each hop, and is proved."""
    kernel = shipped_kernels.KERNELS["tpu_all_gather"]
    fn, args = kernel.build()
    assert rules("refuted", gridproof.check(fn, *args, require=ORDER_RULES)) == {"buffer-race"}


def test_jaxs_blackwell_matmul_ends_with_a_store_in_flight():
    module = shipped_kernels.shipped("gpu.blackwell_matmul_mgpu")
    source = inspect.getsource(module.matmul_kernel)
    # The kernel's body ends where its barrier is made.
    mended, count = re.subn(r"\n\n(?=  if collective:\n    store_done)", "\n    plgpu.wait_smem_to_gmem(0)\n\n", source)
    assert count == 1
    exec(mended, names := dict(vars(module)))

    def check(function):
        small = [shipped_kernels.f16(256, 256), shipped_kernels.f16(256, 128)]
        fn = functools.partial(function, config=module.TuningConfig(*shipped_kernels.GPU_TILES, False))
        return gridproof.check(fn, *small, device="B200", require=ORDER_RULES)

    assert rules("refuted", check(module.matmul_kernel)) == {"unawaited"}
    assert check(names["matmul_kernel"]).verdict == "proved"


def test_every_wait_and_fence_of_a_small_kernel_is_needed():
    keys = order_mutants.program_of(*KERNELS["relay"].make(None), device="H100")
    dropped = [body for change, _, body in order_mutants.mutants(keys["body"]) if change == "dropped"]
    assert order_mutants.judged(keys, keys["body"]) == "harmless"
    assert [order_mutants.judged(keys, body) for body in dropped] == ["refuted"] * 7


def in_place(kernel, **options):
    x = f32(9, *TILE)
    return pl.pallas_call(kernel, x, in_specs=[HBM], out_specs=HBM, input_output_aliases={0: 0}, **options), x


def rows(shift):
    return pl.BlockSpec((1, *TILE), lambda i: (i + shift, 0, 0))


def verdict(rule, fn, *args, device="TPU v6e"):
    found = checks(gridproof.check(fn, *args, device=device, require=ORDER_RULES, allow=CONTENT_RULES))
    return next((check["verdict"] for check in found if check["rule"] == rule), None)


@pytest.mark.parametrize(("read", "written", "expected"), [(0, 0, "proved"), (1, 0, "proved"), (0, 1, "unknown")])
def test_a_pipeline_must_not_fetch_what_an_earlier_step_writes(read, written, expected):
    def kernel(_, out):
        pltpu.emit_pipeline(copy_block, grid=(8,), in_specs=[rows(read)], out_specs=[rows(written)])(out, out)

    assert verdict("buffer-race", *in_place(kernel)) == expected


def test_two_outputs_of_a_pipeline_must_not_share_blocks():
    def body(first, second):
        first[...], second[...] = jnp.zeros(first.shape), jnp.ones(second.shape)

    def kernel(_, out):
        pltpu.emit_pipeline(body, grid=(9,), out_specs=[rows(0)] * 2)(out, out)

    assert verdict("buffer-race", *in_place(kernel)) == "unknown"


@pytest.mark.parametrize(("shift", "expected"), [(0, None), (1, "unknown")])
def test_an_alias_that_is_taken_in_other_blocks_is_not_proved(shift, expected):
    x, options = f32(9, *TILE), {"in_specs": [rows(0)], "out_specs": rows(shift), "input_output_aliases": {0: 0}}
    assert verdict("buffer-race", pl.pallas_call(copy_block, x, grid=(8,), **options), x) == expected


@pytest.mark.parametrize(("start", "expected"), [(4, "proved"), (3, "unknown")])
def test_a_copy_must_not_overlap_itself(start, expected):
    def kernel(_, out, done):
        pltpu.async_copy(out.at[0:4], out.at[start : start + 4], done).wait()

    assert verdict("buffer-race", *in_place(kernel, scratch_shapes=[DMA])) == expected


@pytest.mark.parametrize(("axes", "is_proved"), [(("core", "subcore"), True), ("subcore", False), ("core", False)])
def test_a_pipeline_is_shared_out_only_along_the_axes_that_it_names(axes, is_proved):
    def kernel(x, out):
        options = {"core_axis_name": axes, "dimension_semantics": (pltpu.PARALLEL,)}
        pltpu.emit_pipeline(copy_block, grid=(64,), in_specs=[rows(0)], out_specs=[rows(0)], **options)(x, out)

    def fn(x):
        return pl.kernel(kernel, x, mesh=plsc.VectorSubcoreMesh(core_axis_name="core", subcore_axis_name="subcore"))(x)

    assert (verdict("buffer-race", fn, f32(64, *TILE)) == "proved") == is_proved


@pytest.mark.parametrize(("is_fenced", "expected"), [(True, "proved"), (False, "unknown")])
def test_a_scope_may_inherit_stores_that_lack_their_fence(is_fenced, expected):
    def kernel(x, out):
        def first(buffer):
            buffer[...] = x[...]
            out[0] = buffer[...]

        def second(buffer, full):
            plgpu.copy_gmem_to_smem(x, buffer, full)
            plgpu.barrier_wait(full)
            out[1] = buffer[...]

        pl.run_scoped(first, plgpu.SMEM((128,), jnp.float32))
        if is_fenced:
            plgpu.commit_smem()
        pl.run_scoped(second, plgpu.SMEM((128,), jnp.float32), plgpu.Barrier())

    assert verdict("missing-fence", gpu_kernel(kernel, f32(2, 128)), f32(128), device="H100") == expected


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("tpu_paged_attention", ["lengths >= 1"]),
        ("tpu_paged_attention_megacore", []),
        ("mgpu_attention_fwd", []),
        ("mgpu_hopper_matmul", []),
    ],
)
def test_jaxs_hand_pipelined_kernels_are_proved(name, more):
    kernel = shipped_kernels.KERNELS[name]
    fn, args = kernel.build()
    options = {"assume": [*kernel.assume, *more], "require": ORDER_RULES, "allow": CONTENT_RULES}
    proof = gridproof.check(fn, *args, device=kernel.device, **options)
    assert proof.verdict == "proved", proof
    assert rules("proved", proof) >= {"deadlock", "unawaited", "buffer-race"}


def test_a_backward_kernel_has_its_own_lines():
    def hangs(_, out):
        pl.run_scoped(lambda never: pl.semaphore_wait(never, 1), pltpu.SemaphoreType.REGULAR)
        out[...] = jnp.zeros(TILE)

    same = jax.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, None), lambda _, grad: (pl.pallas_call(hangs, grad)(grad),))
    options = {"require": ORDER_RULES, "allow": CONTENT_RULES}
    found = finding(gridproof.check(jax.grad(lambda x: same(x).sum()), f32(*TILE), **options), "deadlock")
    assert found["counterexample"]["events"][-1]["location"]["line"] == hangs.__code__.co_firstlineno + 1
