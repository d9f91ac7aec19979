"""The marker, a project's defaults, stale waivers, and the reports of a whole test run."""

import importlib.util
import json
import re

import pytest

from gridproof._watch import project
from test_watching import python as python
from test_watching import run_pytest


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('alow = ["coverage"]', r"pyproject.toml:5: unknown key `alow`"),
        ('# allow\nallow = ["covrage"]', r"pyproject.toml:6: .*covrage"),
        ('\n[tool.gridproof.allow]\ncopy = ["covrage"]', r"pyproject.toml:6: .*covrage"),
        ('strict = "yes"', r"pyproject.toml:5: `strict` must be true or false"),
        ("budget = true", r"pyproject.toml:5: `budget` must be a number"),
        ("budget = -1", r"pyproject.toml:5: "),
        ('only = "blokcs"', r"pyproject.toml:5: .*blokcs"),
        ('device = "Z80"', r"pyproject.toml:5: unknown device"),
        ("assume = [1]", r"pyproject.toml:5: `assume` must be"),
        ("allow = [", r"pyproject.toml: "),
    ],
)
def test_a_mistake_in_the_defaults_has_a_place(tmp_path, lines, message):
    text = f"[tool.other]\nallow = 1\nstrict = 2\n[tool.gridproof]\n{lines}\n"
    (tmp_path / "pyproject.toml").write_text(text, encoding="utf-8-sig")
    with pytest.raises(ValueError, match=message):
        project.defaults(tmp_path / "below")


def test_run_lays_its_flags_over_the_defaults(python, tmp_path):
    defaults = '[tool.gridproof]\nonly = "order"\nallow = {copy = ["block-bounds"], gone = ["revisit"]}'
    (tmp_path / "pyproject.toml").write_text(defaults)
    script = "from kernels import *\ngather(ids, x); gather(ids, x, 1)"
    status, output = python("gridproof", "run", "--only", "blocks", "--allow", "coverage", "script.py", script=script)
    stale = re.findall(r"the waiver of (.*) waives nothing", output)
    assert status == 0 and stale == ["`coverage` (--allow)", "`revisit` for `gone` (pyproject.toml:3)"], output


def test_run_reports_a_bad_statement_that_the_script_would_swallow(python, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.gridproof]\nassume = ["0 <="]')
    script = "from kernels import *\ntry: gather(ids, x)\nexcept ValueError: pass"
    status, output = python("gridproof", "run", "script.py", script=script)
    assert status == 2 and "error: pyproject.toml:2: " in output and "Traceback" not in output, output


MARKED = """\
    import pytest
    from kernels import *
    unknown = jax.ShapeDtypeStruct((2,), "int32")

    @pytest.mark.gridproof(allow=["block-bounds", "revisit"])
    def test_good_waived(): jitted(ids, x, 1)
    def test_bad_not_waived(): jitted(ids, x, 1)
    @pytest.mark.gridproof(only="order")
    def test_good_only(): jitted(ids, x, 1)
    @pytest.mark.gridproof(device="TPU v6e")
    def test_good_device(): assert jax.devices()[0].platform == "tpu"
    def test_good_no_device(): assert jax.devices()[0].platform == "cpu"
    @pytest.mark.gridproof(assume=["0 <= ids < 3"])
    def test_bad_assumed(): jitted.trace(unknown, x)
    @pytest.mark.gridproof(assume=["0 <= isd < 2"])
    def test_bad_misspelt(): jitted.trace(unknown, x)
    @pytest.mark.gridproof(alow=["coverage"])
    def test_bad_key(): pass
"""


def test_the_marker_is_for_one_test(python):
    status, output = run_pytest(python, "--gridproof", "--strict-markers", test_suite=MARKED)
    outcomes = re.findall(r"^(PASSED|FAILED|ERROR) test_suite.py::test_(good|bad)", output, re.MULTILINE)
    assert status == 1 and outcomes == [("PASSED", "good")] * 4 + [("ERROR", "bad")] + [("FAILED", "bad")] * 3, output
    assert "test_suite.py:17: unknown key `alow`" in output
    assert "test_suite.py:15: '0 <= isd < 2' fits no kernel" in output
    assert re.findall(r"the waiver of (.*) waives nothing", output) == ["`revisit` (test_suite.py:5)"]


@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_a_run_has_one_report_of_each_kind(python, tmp_path, workers):
    if workers and not importlib.util.find_spec("xdist"):
        pytest.skip("needs pytest-xdist")
    suite = """
        import pytest
        from kernels import *
        jax.jit(lambda: pl.pallas_call(lambda a, b: copy(0, a, b), x, name="at_import")(x)).trace()

        @pytest.mark.parametrize("shift", [0, 1, 1, 1, 0])
        def test_it(shift): gather(ids, x, shift)
    """
    files = [f"--gridproof-{kind}=out.{kind}" for kind in ("json", "sarif", "html")]
    status, output = run_pytest(python, *files, "--gridproof-allow=revisit", *workers, test_suite=suite)
    assert status == 1 and "2 proved, 1 refuted" in output, output
    report = json.loads((tmp_path / "out.json").read_text())
    assert sorted(kernel["verdict"] for kernel in report["kernels"]) == ["proved", "proved", "refuted"]
    assert len(report["notes"]) == output.count("waives nothing") == 1
    [run] = json.loads((tmp_path / "out.sarif").read_text())["runs"]
    assert [result["ruleId"] for result in run["results"]] == ["block-bounds"]
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert page.count("<html") == 1 and "at_import" in page and "block-bounds" in page


def test_a_marked_test_may_be_the_first_to_import_jax(python):
    suite = """
        import pytest
        def platform():
            import jax
            return jax.devices()[0].platform
        @pytest.mark.gridproof(device="H100")
        def test_marked(): assert platform() == "gpu"
        def test_next(): assert platform() == "cpu"
    """
    status, output = run_pytest(python, "--gridproof", test_suite=suite)
    assert status == 0, output
