import pytest

import gridproof
from cases import CASES
from helpers import checks


@pytest.mark.parametrize(("build", "rule", "safe"), CASES, ids=[case[0].__name__ for case in CASES])
def test_the_stated_rule_gives_the_stated_verdict(build, rule, safe):
    report = gridproof.check(lambda *args: build()[0](*args), *build()[1])
    verdicts = {check["verdict"] for check in checks(report) if check["rule"] == rule}
    if safe:
        assert report.verdict == "proved", str(report)
        assert verdicts
    else:
        assert "refuted" in verdicts, str(report)
