"""What a project's CI and editors read: SARIF, the JSON Schema and the pre-commit hook."""

import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path
from urllib.parse import unquote

import jsonschema
import pytest
import yaml

import gridproof
from answers import REPOSITORY, SPECS, bad_examples, command, reduce_outermost, spec_with_markup
from helpers import f32, i32, look_up


def record(required, **fields):
    return {"type": "object", "required": required.split(), "properties": fields, "additionalProperties": False}


def some(item, least=0):
    return {"type": "array", "items": item, "minItems": least}


# What SARIF 2.1.0 asks of the properties that gridproof writes.
STRING, POSITION = {"type": "string", "minLength": 1}, {"type": "integer", "minimum": 1}
MESSAGE = record("text", text=STRING, markdown=STRING)
FILE = record("uri", uri={"type": "string", "pattern": r"^(file://)?([\w/.~-]|%[0-9A-F]{2})+$"})
REGION = record("startLine", startLine=POSITION, startColumn=POSITION, endLine=POSITION, endColumn=POSITION)
LOCATION = record(
    "physicalLocation",
    physicalLocation=record("artifactLocation", artifactLocation=FILE, region=REGION),
    logicalLocations=some(record("", name=STRING, kind=STRING)),
)
REPLACEMENT = record("deletedRegion", deletedRegion=REGION, insertedContent=record("", text={"type": "string"}))
CHANGE = record("artifactLocation replacements", artifactLocation=FILE, replacements=some(REPLACEMENT, 1))
SAID = {"level": {"enum": ["error", "warning"]}, "message": MESSAGE, "locations": some(LOCATION, 1)}
FIX = record("artifactChanges", description=MESSAGE, artifactChanges=some(CHANGE, 1))
RULE = record("id", id=STRING, shortDescription=MESSAGE, fullDescription=MESSAGE, help=MESSAGE)
INVOCATION = record(
    "executionSuccessful",
    executionSuccessful={"type": "boolean"},
    toolExecutionNotifications=some(record("message", **SAID)),
)
RUN = record(
    "tool",
    tool=record("driver", driver=record("name", name=STRING, version=STRING, rules=some(RULE))),
    columnKind={"enum": ["utf16CodeUnits", "unicodeCodePoints"]},
    invocations=some(INVOCATION),
    results=some(record("message", ruleId=STRING, ruleIndex={"type": "integer"}, fixes=some(FIX), **SAID)),
)
SARIF = record("version runs", version={"const": "2.1.0"}, runs=some(RUN), **{"$schema": STRING})


def only_run(text):
    log = json.loads(text)
    jsonschema.validate(log, SARIF)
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


def test_the_example_workflows_commands_work(tmp_path):
    [text] = re.findall(r"```yaml\n(name:.*?)```", (REPOSITORY / "docs/ci.md").read_text(), re.S)
    jobs = yaml.safe_load(text)["jobs"]
    shutil.copytree(SPECS / "kernels", tmp_path / "specs")
    ran = 0
    for job in jobs.values():
        lines = [step["run"] for step in job["steps"] if step.get("run", "").startswith("gridproof")]
        for shard in job.get("strategy", {}).get("matrix", {}).get("shard", [None]):
            for line in lines:
                line = re.sub(r"--runs \d+", "--runs 20", line.replace("${{ matrix.shard }}", str(shard)))
                words, _, target = re.sub(r"\$\{\{.*?}}", "7", line).partition(" > ")
                words = [found for word in shlex.split(words)[1:] for found in sorted(tmp_path.glob(word)) or [word]]
                done = command(*words, cwd=tmp_path)
                assert done.returncode == 0, (line, done.stdout, done.stderr)
                (tmp_path / (target or "log")).write_text(done.stdout)
                ran += 1
    assert ran > len(jobs)
