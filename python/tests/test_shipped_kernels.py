"""The kernels that JAX ships are correct, so none may be refuted, and nearly everything must be proved."""

import pytest

import gridproof
import launches
from helpers import checks, having
from shipped_kernels import KERNELS

#: The rules that may stay unknown. `docs/real-kernels.md` says why.
OPEN = {name: {"coverage"} for name in KERNELS if "gmm" in name}


def report_on(name, **options):
    try:
        return gridproof.Report(KERNELS[name].extract(**options))
    except ImportError:
        pytest.skip("this JAX does not ship it")


@pytest.mark.parametrize(
    "name", [name for name in KERNELS if not name.endswith(("mgpu_ragged_dot", "blackwell_ragged_dot"))]
)
def test_it_is_proved(name):
    report = report_on(name)
    assert not having("refuted", report), str(report)
    assert {check["rule"] for check in having("unknown", report)} <= OPEN.get(name, set()), str(report)
    assert {"block-bounds", "ref-bounds"} & {check["rule"] for check in checks(report)}


@pytest.mark.parametrize("name", ["tpu_gmm", "tpu_gmm_expert_shard", "tpu_tgmm"])
def test_grouped_matmul_is_proved_for_known_sizes(name):
    report = report_on(name, sizes=launches.group_sizes(1))
    assert report.verdict == "proved", str(report)
