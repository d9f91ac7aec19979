"""A program that was written against a release still runs, and gets the answers that it got then."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

RELEASED = Path(__file__).resolve().parents[2] / "corpus/released/49b1893"
#: Fields that must stay, but whose words may change, or that depend on where the checkout is.
FREE = {"method", "message", "reason", "action", "change", "diff", "file"}


def python(*args):
    return subprocess.run([sys.executable, "-B", *args], cwd=RELEASED, capture_output=True, text=True)


def assert_kept(old, new, at):
    if isinstance(old, dict):
        assert old.keys() <= new.keys(), at
        for key, value in old.items():
            if key in FREE:
                assert type(new[key]) is type(value), f"{at}.{key}"
            else:
                assert_kept(value, new[key], f"{at}.{key}")
    elif at.endswith(".checks"):
        # New rules add checks.
        named = [{f"{check['rule']} of {check['subject']}": check for check in checks} for checks in (old, new)]
        assert_kept(*named, f"{at}[]")
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_kept(*pair, f"{at}[]")
    else:
        assert new == old, at


def test_the_program_prints_every_old_field():
    run = python("program.py")
    assert run.returncode == 0, run.stderr
    # A kernel's `path` named a file that never existed, and is now its Python file.
    old = (RELEASED / "program.json").read_text().replace('"path": "copy.toml"', '"path": "program.py"')
    assert_kept(json.loads(old), json.loads(run.stdout), "reports")


@pytest.mark.parametrize(
    ("names", "command"),
    [("python_run_flags", ["gridproof", "run"]), ("pytest_flags", ["pytest", "-p", "no:cacheprovider"])],
)
def test_every_flag_still_exists(names, command):
    listed = re.findall(r"--[\w-]+", python("-m", *command, "--help").stdout)
    assert set(json.loads((RELEASED / "names.json").read_text())[names]) <= set(listed)
