"""Every finding that a CPU can show has a replay, and running it shows that very fault."""

import re
import runpy
import subprocess
import sys
import textwrap
import traceback

import pytest
from jax.experimental.pallas import tpu as pltpu

import gridproof
from answers import SPECS, bad_examples, command, kernels, reduce_outermost, spec_with_markup
from gridproof._jax import release
from helpers import HAS_TRITON, ORDER_RULES, f32
from oracle.order import HAS_GPU_INTERPRETER
from oracle.rules import RULES

#: JAX's own words, or the script's where JAX may be silent.
WORDS = {rule: words for rule, (_, words) in RULES.items()} | {
    "block-bounds": "Out-of-bounds block index|is out of bounds",
    "ref-bounds": "Out-of-bounds read|is out of bounds",
    "barrier-bounds": "is out of bounds",
    "coverage": "never written",
    "injective": "write the same part",
    "window-overlap": "write the same part",
    "parallel-race": "RACE DETECTED|write the same",
    "block-divides": "lie past the end",
    "arithmetic": "divided by zero|is shifted by",
    "multiple-of": "promised to be a multiple",
    "partition-shares": "different slices",
    "uninitialized": "NaN at",
    "unwritten": "NaN at",
    "deadlock": "The kernel hangs",
    "unawaited": "non-zero count|Not all copy_smem_to_gmem",
    "buffer-race": "RACE DETECTED",
    "barrier-phase": "Barrier .*completed phase",
    "missing-fence": "RACE DETECTED",
    "device-bounds": "IndexError|KeyError",
    "tpu-access": "Can only load scalars from SMEM",
    "tpu-dma": "DMA source and target shape mismatch",
    "tpu-features": "Unsupported block dimension type",
}
#: These need a device or its compiler, or for `tma-contiguous` the copy's other end.
NO_REPLAY = {"vmem", "tpu-smem", "tpu-alignment", "no-store", "cluster-size", "tma-offset", "tma-contiguous"}
BAD_EXAMPLES = bad_examples()


def failure(script):
    """The error that a script ends with, or nothing."""
    try:
        runpy.run_path(str(script))
    except Exception as error:
        return f"{error!r} {error} {traceback.extract_tb(error.__traceback__)[-1].line if not error.args else ''}"
    finally:
        pltpu.reset_tpu_interpret_mode_state()
    return ""


def replays(folder, *words):
    checks = [check for kernel in kernels("--replay", folder, *words) for check in kernel["checks"]]
    scripts = sorted(folder.glob("*.py"))
    assert len(scripts) == sum(check["verdict"] == "refuted" for check in checks) > 0
    return scripts


def replay(folder, rule, spec):
    (folder / "spec.toml").write_text(textwrap.dedent(spec))
    [script] = replays(folder, "--only", rule, folder / "spec.toml")
    return script


def shows(rule, script):
    if rule == "barrier-stride" and not release.has("BarrierStepRefused"):
        pytest.skip("this JAX drops the step silently")
    if "num_barriers=(" in script.read_text() and not release.has("BarriersHaveAxes"):
        pytest.skip("an array of barriers has one axis in this JAX")
    if "pltriton" in script.read_text() and not HAS_TRITON:
        pytest.skip("this JAX has no Triton back end")
    if "force_gpu_interpret_mode" in script.read_text() and not HAS_GPU_INTERPRETER:
        pytest.skip("this JAX has no GPU interpreter")
    if rule in ORDER_RULES:
        # It may leave a thread that hangs, so it ends its whole process.
        done = subprocess.run([sys.executable, script], capture_output=True, text=True)
        return done.returncode == 1 and re.search(WORDS[rule], done.stderr)
    return re.search(WORDS[rule], failure(script))


def test_every_rule_has_an_example():
    assert set(BAD_EXAMPLES) == {*WORDS, *NO_REPLAY} == set(re.findall(r"^(\S+)  ", command("explain").stdout, re.M))


@pytest.mark.parametrize("rule", sorted(NO_REPLAY))
def test_what_a_cpu_cannot_show_is_refuted_with_no_replay(rule, tmp_path):
    (spec := tmp_path / "spec.toml").write_text(textwrap.dedent(BAD_EXAMPLES[rule]))
    [kernel] = kernels("--replay", tmp_path, "--only", rule, spec)
    assert kernel["verdict"] == "refuted" and not list(tmp_path.glob("*.py"))


@pytest.mark.parametrize("rule", [rule for rule in BAD_EXAMPLES if rule not in NO_REPLAY])
def test_a_rules_example_fails_in_jax(rule, tmp_path):
    if rule == "barrier-single" and not release.has("WholeBarrierArrayRefused"):
        pytest.skip("this JAX has no such rule")
    assert shows(rule, replay(tmp_path, rule, f'jax = "{release.VERSION}"\n{textwrap.dedent(BAD_EXAMPLES[rule])}'))


@pytest.mark.parametrize("folder", ["broken", "examples"])
def test_every_shipped_finding_fails_in_jax(folder, tmp_path):
    for script in replays(tmp_path, SPECS / folder):
        assert shows(script.suffixes[-2][1:], script), script.name


@pytest.mark.parametrize(
    ("rule", "wrong", "right"),
    [
        ("block-bounds", "(i * 8, 0)", "(i, 0)"),
        ("revisit", "(i, 0)", "(0, 0)"),
        ("injective", "(i, 0)", "(_1, 0)"),
        ("window-overlap", "i * 4", "i * 8"),
        ("coverage", "grid=(2,)", "grid=(3,)"),
        ("ref-bounds", "t * 32768", "t"),
        ("barrier-bounds", ") + 1", ")"),
        ("partition-shares", "pair * 64", "0"),
        ("tpu-tiling", "(12, 128)", "(8, 128)"),
    ],
)
def test_a_replay_passes_once_its_kernel_is_mended(rule, wrong, right, tmp_path):
    script = replay(tmp_path, rule, BAD_EXAMPLES[rule])
    script.write_text(script.read_text().replace(wrong, right))
    assert failure(script) == ""


@pytest.mark.parametrize(
    ("rule", "spec", "shown"),
    [
        (
            "ref-bounds",
            """
            grid = [5]
            tables = [{ name = "t", values = [0, 0, 0, 0] }]
            inputs = [{ shape = [8, 128], block_shape = [8, 128], index_map = "lambda i: (t[i], 0)" }]
            """,
            "Out-of-bounds read",
        ),
        (
            "parallel-race",
            """
            target = "triton"
            grid = [4]
            grid_names = ["i"]
            accesses = [{ shape = [4, 64], index = "[1:, ds(i * 4, 32)][0, ds(2, 8)]", writes = "out" }]
            """,
            r"same element, (1, 6): they store to [range(1, 2), range(2, 10)] and [range(1, 2), range(6, 14)]",
        ),
        (
            "window-overlap",
            """
            grid = [3]
            outputs = [{ shape = [64], block_shape = ["BoundedSlice(8)"], index_map = "lambda i: (ds(i * 4, 5 + i),)" }]
            """,
            "of shape [1]",
        ),
    ],
)
def test_other_kinds_of_fault_are_shown(rule, spec, shown, tmp_path):
    assert shown in failure(replay(tmp_path, rule, spec))


@pytest.mark.parametrize("index", ["[:32][:]", "[:][:, :64]", "[1][:8]", "[:][ds(i, 32)]"])
def test_a_chained_store_to_an_accumulator_gets_jaxs_error(index, tmp_path):
    spec = f"""
        target = "mosaic_gpu"
        grid = [2]
        grid_names = ["i"]
        accesses = [{{ shape = [64, 128], index = "{index}", accumulator = true }}]
        """
    assert re.search(WORDS["acc-store"], failure(replay(tmp_path, "acc-store", spec)))


def test_the_replay_of_a_race_is_silent_once_the_copy_is_awaited(tmp_path):
    script = replay(tmp_path, "buffer-race", BAD_EXAMPLES["buffer-race"])
    lines = script.read_text().splitlines()
    read = next(at for at, line in enumerate(lines) if "= contested[...]" in line)
    last_wait = max(at for at, line in enumerate(lines) if ").wait()" in line)
    lines.insert(last_wait, lines.pop(read))
    script.write_text("\n".join(lines))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0
    assert "JAX shows no fault" in done.stderr


def test_users_text_stays_in_comments(tmp_path):
    [script] = replays(tmp_path, spec_with_markup(tmp_path))
    assert "Revisited block" in failure(script)
    assert all(line.startswith("#") for line in script.read_text().splitlines() if "SystemExit" in line)


def test_a_python_kernels_replay_stands_alone_and_jax_names_the_same_step(tmp_path):
    [script] = gridproof.check(reduce_outermost, f32(32, 384)).write_replays(tmp_path / "replays")
    assert "import gridproof" not in script.read_text()
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 1
    assert re.search(r"Revisited block .* iteration \(1, 0\)", done.stderr)
