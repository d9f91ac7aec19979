"""What a project's CI and editors read: SARIF, the JSON Schema and the pre-commit hook."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import unquote

import jsonschema
import pytest
import yaml

import gridproof
from answers import REPOSITORY, SPECS, bad_examples, command, reduce_outermost, spec_with_markup
from helpers import f32, i32, look_up

SARIF = jsonschema.Draft7Validator(json.loads((Path(__file__).parent / "sarif/sarif-schema-2.1.0.json").read_text()))
A_USERS_TEST = """
import jax
from answers import reduce_outermost

def test_its_shape():
    assert jax.jit(reduce_outermost).trace(jax.ShapeDtypeStruct((32, 384), "float32"))
"""


def only_run(text):
    log = json.loads(text)
    SARIF.validate(log)
    assert log["$schema"].endswith("/sarif-schema-2.1.0.json")
    # The validator does not look at the `format` of a string.
    assert all(re.fullmatch(r"(file://)?([\w/.~-]|%[0-9A-F]{2})+", uri) for uri in re.findall(r'"uri": *"(.*?)"', text))
    [run] = log["runs"]
    assert all(run["tool"]["driver"]["rules"][each["ruleIndex"]]["id"] == each["ruleId"] for each in run["results"])
    return run


def pointed_at(result):
    place = result["locations"][0]["physicalLocation"]
    path = REPOSITORY / unquote(place["artifactLocation"]["uri"].removeprefix("file://"))
    return path.read_text().splitlines()[place["region"]["startLine"] - 1][place["region"]["startColumn"] - 1 :]


def test_sarif_points_into_spec_files_and_tells_of_bad_input(tmp_path):
    (tmp_path / "é x.toml").write_text("name = 'x'\ngird = [2]")
    run = only_run(command("check", "--format=sarif", SPECS, tmp_path, spec_with_markup(tmp_path)).stdout)
    [race] = [result for result in run["results"] if "split_k_race" in str(result["locations"])]
    assert race["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "specs/examples/split_k_race.toml"
    assert pointed_at(race) == '(m, n)"'
    [invocation] = run["invocations"]
    assert not invocation["executionSuccessful"]
    assert pointed_at(invocation["toolExecutionNotifications"][0]) == "gird = [2]"


def test_sarif_points_into_python():
    [error] = only_run(gridproof.check(reduce_outermost, f32(32, 384)).to_sarif())["results"]
    assert (error["level"], pointed_at(error)[:23]) == ("error", "out_specs=pl.BlockSpec(")
    [warning] = only_run(gridproof.check(look_up, i32(4)).to_sarif())["results"]
    assert (warning["level"], pointed_at(warning)[:9]) == ("warning", "in_specs=")


def test_sarif_is_valid_for_every_rule(tmp_path):
    for rule, text in bad_examples().items():
        (tmp_path / f"{rule}.toml").write_text(text)
    run = only_run(command("check", "--format=sarif", "--strict", tmp_path).stdout)
    assert {result["ruleId"] for result in run["results"]} >= set(bad_examples())
    assert any("relatedLocations" in result for result in run["results"])


def test_applying_sarifs_fixes_gives_specs_that_are_proved(tmp_path):
    results = only_run(command("check", "--format=sarif", SPECS).stdout)["results"]
    for change in (result["fixes"][0]["artifactChanges"][0] for result in results if "fixes" in result):
        path = Path(change["artifactLocation"]["uri"])
        lines = (REPOSITORY / path).read_text().splitlines(keepends=True)
        for each in reversed(change["replacements"]):
            region = each["deletedRegion"]
            lines[region["startLine"] - 1 : region["endLine"] - 1] = [each["insertedContent"]["text"]]
        (tmp_path / path.name).write_text("".join(lines))
    assert command("check", tmp_path).returncode == 0


@pytest.fixture(scope="module")
def schema():
    keys = json.loads(command("schema").stdout)
    jsonschema.Draft7Validator.check_schema(keys)
    return jsonschema.Draft7Validator(keys)


def test_the_schema_takes_real_specs(schema):
    generated = command("fuzz", "--print", "--runs=300").stdout.splitlines()
    texts = [path.read_text() for path in SPECS.glob("*/*.toml")] + [json.loads(line) for line in generated]
    texts += [*bad_examples().values(), gridproof.extract(look_up, i32(4))[0].to_toml()]
    for text in texts:
        schema.validate(tomllib.loads(text))


@pytest.mark.parametrize("text", ["gird = [2]", "target = 'cuda'", "allow = ['revist']", "[[inputs]]\nname = 'x'"])
def test_the_schema_refuses_mistakes(schema, text):
    assert not schema.is_valid(tomllib.loads(text))


def test_the_hook_checks_the_files_that_it_selects(tmp_path):
    [hook] = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    names = ["specs/a.toml", "src/specs/tpu/b.json", "c.gridproof.toml", "pyproject.toml", "specs/notes.md"]
    assert [name for name in names if re.search(hook["files"], name)] == names[:3]
    program, *words = shlex.split(hook["entry"])
    assert program == "gridproof"
    assert command(*words, SPECS / "kernels/tpu_matmul.toml").returncode == 0
    assert command(*words, SPECS / "broken/tpu_matmul.toml").returncode == 1


def commands_of(job, program):
    return [step["run"] for step in job["steps"] if step.get("run", "").startswith(program)]


def test_the_manuals_workflow_uploads_the_findings_of_a_test_suite(tmp_path):
    [text] = re.findall(r"```yaml\n(name:.*?)```", (REPOSITORY / "docs/ci.md").read_text(), re.S)
    [job] = yaml.safe_load(text)["jobs"].values()
    [line] = commands_of(job, "pytest")
    [uploaded] = [step["with"]["sarif_file"] for step in job["steps"] if "upload-sarif" in step.get("uses", "")]
    shutil.copy(Path(__file__).parent / "answers.py", tmp_path)
    (tmp_path / "test_kernel.py").write_text(A_USERS_TEST)
    done = subprocess.run([sys.executable, "-m", *shlex.split(line)], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "revisit" in {result["ruleId"] for result in only_run((tmp_path / uploaded).read_text())["results"]}


def test_the_commands_of_the_fuzzing_workflow_work(tmp_path):
    jobs = yaml.safe_load((REPOSITORY / ".github/workflows/fuzz.yml").read_text())["jobs"]
    [campaign], [merge] = commands_of(jobs["fuzz"], "gridproof"), commands_of(jobs["total"], "gridproof")
    shards = [campaign.replace("${{ matrix.shard }}", str(n)) for n in jobs["fuzz"]["strategy"]["matrix"]["shard"]]
    for line in [*shards, merge]:
        line = re.sub(r"--runs \d+", "--runs 20", re.sub(r"\$\{\{.*?}}", "7", line))
        words, _, target = line.partition(" > ")
        words = [found for word in shlex.split(words)[1:] for found in sorted(tmp_path.glob(word)) or [word]]
        done = command(*words, cwd=tmp_path)
        assert done.returncode == 0, (line, done.stdout, done.stderr)
        (tmp_path / (target or "log")).write_text(done.stdout)
