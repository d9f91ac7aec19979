import runpy
from pathlib import Path


def test_the_matmul_example_finds_its_bug(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "matmul.py"))
    assert "error[revisit]" in capsys.readouterr().out
