"""Waivers by kernel, by line and by family, and what is said of those that are wrong or no longer needed."""

import json
import runpy

import jax
import pytest
from jax.experimental import pallas as pl

import gridproof

SCRIPT = """
import jax
from jax.experimental import pallas as pl

x = jax.ShapeDtypeStruct((32, 128), "float32")

def head_only(
    src, dst
):  {head}
    dst[...] = src[...]

def short_grid(src, dst):
    text = "# gridproof: allow coverage"
    dst[...] = -src[...]  {store}

def f(x):
    first = pl.BlockSpec((8, 128), lambda i: (i, 0))  {first}
    second = pl.BlockSpec((8, 128), lambda i: (i, 0))
    a = pl.pallas_call(head_only, x, grid=(1,), in_specs=[first], out_specs=first)(x)
    return a, pl.pallas_call(short_grid, x, grid=(3,), in_specs=[second], out_specs=second)(x)
"""


@pytest.fixture
def check(tmp_path):
    def run(head="", store="", first="", encoding="utf-8", newline="\n", **options):
        path = tmp_path / "kernels.py"
        path.write_text(SCRIPT.format(head=head, store=store, first=first), encoding=encoding, newline=newline)
        script = runpy.run_path(str(path))
        return gridproof.check(script["f"], script["x"], **options)

    return run


def refuted(report):
    return {finding.kernel for finding in report.findings}


@pytest.mark.parametrize(
    "waiver",
    [
        {"allow": {"head_only": ["coverage"]}},
        {"allow": {"head_only": "blocks"}},
        {"head": "# gridproof: allow coverage"},
        {"head": "# noqa: D103  #gridproof:allow coverage -- the rest is unused"},
        {"first": "# gridproof: allow coverage"},
        {"first": "# gridproof: allow coverage", "encoding": "utf-8-sig", "newline": "\r\n"},
    ],
    ids=str,
)
def test_a_waiver_covers_one_kernel(check, waiver):
    report = check(**waiver)
    assert refuted(report) == {"short_grid"}
    assert "waives nothing" not in str(report)


def test_a_comment_on_another_line_waives_nothing_and_is_mentioned(check):
    report = check(store="# gridproof: allow coverage")
    assert refuted(report) == {"head_only", "short_grid"}
    (note,) = json.loads(report.to_json())["notes"]
    assert "`coverage`" in note and "kernels.py:14" in note and note in str(report)


def test_only_the_idle_rule_of_a_waiver_is_mentioned(check):
    report = check(allow=["coverage", "block-bounds"])
    assert report.verdict == "proved"
    assert [line for line in str(report).splitlines() if "waives nothing" in line] == [
        "note: the waiver of `block-bounds` (allow) waives nothing here"
    ]


@pytest.mark.parametrize(
    ("waiver", "message"),
    [
        ({"head": "# gridproof: allow coverge"}, r"kernels.py:9: .*coverge"),
        ({"head": "# gridproof: allow"}, r"kernels.py:9: .*names no rule"),
        ({"head": "# gridproof: alow coverage -- unused"}, r"kernels.py:9: unknown word `alow`"),
        ({"first": "# gridproof: ignore[coverage, tpu]"}, r"kernels.py:17: unknown word `ignore`"),
        ({"allow": {"head_only/pipeline:3": "coverage"}}, r"is a pipeline; name its kernel `head_only`"),
        ({"allow": {"head_only": ["coverge"]}}, r"allow: .*coverge"),
        ({"allow": {"head": ["coverage"]}}, r"no kernel is named `head`.*`head_only`"),
        ({"allow": {"head_only": [3]}}, r"expected the name of a rule, not 3"),
    ],
)
def test_a_wrong_waiver_is_an_error_with_its_place(check, waiver, message):
    with pytest.raises(ValueError, match=message):
        check(**waiver)


def test_prose_about_gridproof_is_no_waiver(check):
    assert refuted(check(head="# gridproof: finds coverage gaps here")) == {"head_only", "short_grid"}


def test_a_waived_check_is_not_put_down_to_a_spec(check):
    report = check(first="# gridproof: allow coverage", allow={"short_grid": "coverage"})
    assert "since a comment" in str(report) and "since it is allowed for this kernel" in str(report)
    assert "spec allows" not in str(report) + report.to_html()


def test_only_selects_a_family(check):
    assert {finding.rule for finding in check(only="blocks").findings} == {"coverage"}
    assert check(only="fit").verdict == "proved"


def test_only_takes_in_the_rule_that_a_fault_is_left_to(check):
    assert refuted(check(only="unwritten")) == {"head_only", "short_grid"}


def test_only_does_not_prove_a_kernel_that_jax_refused():
    def body(src, dst):
        dst[...] = src[pl.ds(4, 8)]

    x = jax.ShapeDtypeStruct((8, 128), "float32")
    assert gridproof.check(pl.pallas_call(body, x), x, only="order").verdict == "refuted"
