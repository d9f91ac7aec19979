"""`pytest --gridproof`. Unless it is asked for, this only declares its options and its marker."""

import pytest

from gridproof._watch import flags, marker, outputs
from gridproof._watch.pytest_checks import PREFIX, Checks
from gridproof._watch.pytest_summary import Summary


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("gridproof").addoption
    add("--gridproof", action="store_true", help="check every Pallas kernel that a test traces")
    flags.declare(add, PREFIX)
    meaning = "give zeros for the results of a kernel that a CPU cannot run; implies --gridproof"
    add("--gridproof-stand-ins", action="store_true", help=meaning)
    for kind, (_, meaning) in outputs.FILES.items():
        add(f"--gridproof-{kind}", metavar="FILE", help=f"write {meaning}, for the whole run; implies --gridproof")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", marker.HELP)
    files = {kind: given for kind in outputs.FILES if (given := config.getoption(PREFIX + kind))}
    if not (config.option.gridproof or config.option.gridproof_stand_ins or files):
        return
    try:
        # Under xdist, only the controller writes.
        summary = Summary({} if hasattr(config, "workerinput") else outputs.reserve(files, "--gridproof-"))
        checks = Checks(config, summary, files.keys())
    except (ValueError, OSError) as error:
        raise pytest.UsageError(f"gridproof: {error}") from None
    config.pluginmanager.register(summary)
    config.pluginmanager.register(checks)
