"""Shows that the fuzzer bites: plants each fault of `seeded_faults.toml` in a copy of the prover, and fuzzes it.

A fault with `harmless = true` is in code that is not trusted, so the campaign must find nothing.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COPY = ROOT / "target/seeded-faults"
SECONDS = 60


def copy_checkout() -> None:
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, check=True, capture_output=True, text=True)
    for name in filter(None, listed.stdout.split("\0")):
        (COPY / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, COPY / name)
    if not (COPY / ".venv").exists():
        (COPY / ".venv").symlink_to(ROOT / ".venv")


def fuzz(seconds: int, flags: list[str]) -> tuple[str | None, float]:
    """The first disagreement, if there is one, and how long that took."""
    quick = os.environ | {"CARGO_PROFILE_DEV_DEBUG": "false"}
    subprocess.run(["cargo", "build", "--quiet", "--package=gridproof-cli"], cwd=COPY, env=quick, check=True)
    with tempfile.TemporaryDirectory() as out:
        command = ["fuzz", f"--time={seconds}", "--fail-fast", "--format=json", f"--out={out}", *flags]
        began = time.monotonic()
        run = subprocess.run([COPY / "target/debug/gridproof", *command], capture_output=True)
    findings = json.loads(run.stdout)["findings"]
    return findings[0]["message"] if findings else None, time.monotonic() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="plant only the faults whose names contain one of these")
    parser.add_argument("--seconds", type=int, default=SECONDS, help="how long each campaign may run")
    parser.add_argument("-j", "--jobs", type=int, help="workers for each campaign")
    args = parser.parse_args()
    faults = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())["faults"]
    faults = [fault for fault in faults if any(name in fault["name"] for name in args.names or [""])]
    if not faults:
        sys.exit("no fault has such a name")
    jobs = [f"--jobs={args.jobs}"] if args.jobs else []
    copy_checkout()
    if fuzz(5, jobs)[0]:
        sys.exit("the fuzzer objects before any fault is planted")
    failed = 0
    for fault in faults:
        file = COPY / fault["file"]
        sound = file.read_text()
        if sound.count(fault["replace"]) != 1:
            sys.exit(f"{fault['name']}: {fault['file']} must hold the text to replace exactly once")
        file.write_text(sound.replace(fault["replace"], fault["with"]))
        flags = [*["--programs"] * fault.get("programs", False), *(f"--only={rule}" for rule in fault.get("only", []))]
        found, seconds = fuzz(args.seconds, [*jobs, *flags])
        file.write_text(sound)
        if fault.get("harmless"):
            outcome = f"WRONG VERDICT: {found}" if found else "no wrong verdict"
        else:
            outcome = found or "MISSED"
        failed += bool(found) == fault.get("harmless", False)
        print(f"{seconds:5.1f} s  {fault['name']}\n         {outcome}", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
