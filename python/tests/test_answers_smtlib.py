"""Another solver decides the exported obligations, with a parser that takes only standard SMT-LIB."""

from collections import Counter

import pytest

import gridproof
from answers import SPECS, command, reduce_outermost, spec_with_markup
from helpers import f32

cvc5 = pytest.importorskip("cvc5")

#: In cvc5's own units of work, so that the outcome does not depend on the machine.
BUDGET = 200_000


def decide(script):
    solver = cvc5.Solver(cvc5.TermManager())
    solver.setOption("strict-parsing", "true")
    solver.setOption("rlimit", str(BUDGET))
    parser = cvc5.InputParser(solver)
    parser.setFileInput(cvc5.InputLanguage.SMT_LIB_2_6, str(script))
    said = ""
    while not (each := parser.nextCommand()).isNull():
        said += each.invoke(solver, parser.getSymbolManager())
    assert said.split()[0] in ("sat", "unsat", "unknown"), said
    return said.split()[0]


def outcomes(scripts):
    """How often each of gridproof's verdicts meets each of cvc5's answers."""
    return Counter(
        (script.read_text().splitlines()[2].removeprefix("; Verdict: "), decide(script)) for script in scripts
    )


def test_cvc5_confirms_the_shipped_proofs(tmp_path):
    command("check", SPECS, "--smtlib", tmp_path)
    found = outcomes(tmp_path.iterdir())
    print(found)
    assert found["proved", "sat"] == found["refuted", "unsat"] == 0
    assert found["proved", "unknown"] <= found["proved", "unsat"] // 20
    assert found["proved", "unsat"] > 200 and found["refuted", "sat"] > 10


def test_users_text_stays_in_comments(tmp_path):
    command("check", spec_with_markup(tmp_path), "--smtlib", tmp_path / "out")
    assert set(outcomes((tmp_path / "out").iterdir())) == {("proved", "unsat"), ("refuted", "sat")}


def test_a_python_kernel_has_a_script_for_each_check(tmp_path):
    scripts = gridproof.check(reduce_outermost, f32(32, 384)).write_smtlib(tmp_path)
    assert outcomes(scripts) == {("proved", "unsat"): len(scripts) - 1, ("refuted", "sat"): 1}
