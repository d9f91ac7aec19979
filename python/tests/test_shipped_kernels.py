"""The kernels that JAX ships must be proved, but for the few faults that they really have."""

import inspect
import re
import sys

import jax
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

import gridproof
import launches
import pin_counts
from gridproof import _native
from helpers import checks, having, summary, undecided
from shipped_kernels import KERNELS


def report_on(name, **options):
    return KERNELS[name].check(**options)


@pytest.mark.parametrize("name", KERNELS)
def test_it_is_proved(name):
    report, fault = report_on(name), KERNELS[name].fault
    # Some releases write a faulty kernel in a way that is not followed. The pinned counts say which.
    is_found = fault and fault not in undecided(report)
    assert summary(report) == (f"refuted: {fault}" if is_found else "proved"), str(report)
    assert {"block-bounds", "ref-bounds"} & {check["rule"] for check in checks(report)}
    if (pinned := pin_counts.read().get(jax.__version__)) is not None:
        assert pin_counts.of(report) == pinned[name], "if the change is meant, run `make pin-counts`"


def test_the_newest_release_of_each_line_is_pinned():
    newest = {tuple(release.split(".")[:2]): release for release in _native.JAX_RELEASES}
    assert set(pin_counts.read()) == set(newest.values())


@pytest.mark.parametrize("name", ["tpu_gmm", "tpu_gmm_expert_shard", "tpu_tgmm"])
def test_grouped_matmul_is_proved_for_known_sizes(name):
    report = report_on(name, sizes=launches.group_sizes(1))
    assert report.verdict == "proved", str(report)


@pytest.mark.parametrize("name", ["tpu_paged_attention", "tpu_paged_attention_megacore"])
def test_paged_attention_fetches_the_pages_that_pad_a_table(name):
    findings = having("refuted", report_on(name, lowest_page=-1))
    assert {finding["rule"] for finding in findings} == {"ref-bounds"}
    assert all(any(-1 in np.ravel(t) for t in each["counterexample"]["tables"].values()) for each in findings)


def replace(monkeypatch, name, real, fake):
    """In each module through which JAX's kernels may reach it."""
    KERNELS[name].build()
    kernels = [module for own, module in sys.modules.items() if own.startswith("jax.experimental.pallas.ops")]
    for module in {each for kernel in kernels for each in vars(kernel).values() if inspect.ismodule(each)}:
        for spelling in [key for key, value in vars(module).items() if value is real]:
            monkeypatch.setattr(module, spelling, fake)


@pytest.fixture
def retraced():
    """JAX would otherwise answer from a trace of the unchanged kernel, and keep the changed one for later tests."""
    jax.clear_caches()
    yield
    jax.clear_caches()


@pytest.mark.parametrize("name", ["mgpu_attention_fwd", "mgpu_blackwell_matmul"])
def test_one_barrier_too_few_is_refuted(name, monkeypatch, retraced):
    real = plgpu.Barrier

    def fewer(num_barriers=1, **options):
        return real(num_barriers=max(1, num_barriers - 1), **options)

    replace(monkeypatch, name, real, fewer)
    findings = [
        each["counterexample"] for each in having("refuted", report_on(name)) if each["rule"] == "barrier-bounds"
    ]
    assert any(each["steps"] and any(each.get("loops", {}).values()) for each in findings)


@pytest.mark.parametrize("name", ["tpu_flash_fwd", "triton_attention_fwd", "mgpu_reduce_scatter"])
def test_a_shifted_slice_is_refuted(name, monkeypatch, retraced):
    real = pl.ds

    def shifted(start, *rest):
        return real(start + 1 if isinstance(start, jax.Array) else start, *rest)

    replace(monkeypatch, name, real, shifted)
    findings = [each["counterexample"] for each in having("refuted", report_on(name)) if each["rule"] == "ref-bounds"]
    assert any(each["steps"] and each.get("loops") for each in findings)


@pytest.mark.parametrize("name", ["tpu_gmm", "tpu_tgmm"])
def test_grouped_matmul_needs_its_sizes_to_add_up(name):
    fn, args = KERNELS[name].build()
    assert gridproof.check(fn, *args, budget=0.25).verdict != "proved"


@pytest.mark.parametrize(
    "name", ["tpu_matmul", "tpu_flash_bwd", "tpu_splash_causal_bwd", "tpu_paged_attention", "tpu_gmm", "tpu_tgmm"]
)
def test_a_missing_initialisation_is_refuted(name):
    fn, args = KERNELS[name].build()
    for spec in gridproof.extract(fn, *args, assume=KERNELS[name].assume):
        body = spec._keys["body"]
        spec._keys["body"] = re.sub(r"\w+\[[0, ]*(\.\.\.|[:, ]+)\] = 0\b", "pass", body)
        assert spec._keys["body"] != body
        assert "uninitialized" in {each["rule"] for each in having("refuted", gridproof.Report([spec]))}
