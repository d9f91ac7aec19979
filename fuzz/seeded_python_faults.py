"""Shows that the tests bite: plants each fault of `seeded_python_faults.toml` in a copy of the Python package."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
#: pytest's exit status if some test failed, as opposed to none having run.
FAILED = 1


def is_caught(fault: dict[str, str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "python/gridproof", Path(folder, "gridproof"))
        file = Path(folder, fault["file"].removeprefix("python/"))
        file.write_text(file.read_text().replace(fault["replace"], fault["with"]))
        path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        command = [sys.executable, "-m", "pytest", "-qx", f"python/tests/{fault['tests']}"]
        env = os.environ | {"PYTHONPATH": path, "JAX_PLATFORMS": "cpu"}
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True).returncode == FAILED


def main() -> int:
    missed = 0
    for fault in tomllib.loads(Path(__file__).with_suffix(".toml").read_text())["faults"]:
        if any(name in fault["name"] for name in sys.argv[1:] or [""]):
            caught = is_caught(fault)
            missed += not caught
            print("caught" if caught else "MISSED", fault["name"], flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
