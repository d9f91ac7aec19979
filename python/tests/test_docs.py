"""Runs the examples in the README and the manual. Blocks marked `sh` or `text` are only shown."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# The Rust tests run the examples in rules.md, which is generated from them.
PAGES = [ROOT / "README.md", *sorted(page for page in (ROOT / "docs").glob("*.md") if page.name != "rules.md")]
PROGRAMS = {"gridproof": [sys.executable, "-m", "gridproof"], "python": [sys.executable]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=lambda p: p.name)


def run(program, *args):
    return subprocess.run([*PROGRAMS[program], *args], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    for folder in ("specs", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)


@pages_with("python")
def test_python_blocks_run(page):
    Path("page.py").write_text("\n".join(blocks(page, "python")))
    done = run("python", "page.py")
    assert done.returncode == 0, done.stdout


@pages_with("toml")
def test_whole_specs_are_valid(page):
    for block in blocks(page, "toml"):
        if re.search("^grid =", block, re.MULTILINE):
            Path("block.toml").write_text(block)
            done = run("gridproof", "check", "block.toml")
            assert done.returncode in (0, 1), done.stdout


@pages_with("console")
def test_commands_print_the_lines_shown(page):
    for session in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)[1:]:
        command, *shown = session.splitlines()
        done = run(*shlex.split(command, comments=True))
        assert done.returncode != 2 and "Traceback" not in done.stdout, done.stdout
        printed = (line.rstrip() for line in done.stdout.splitlines())
        missing = [line for line in shown if line.strip() not in ("", "...") and line.rstrip() not in printed]
        assert not missing, f"{command}\n{done.stdout}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
