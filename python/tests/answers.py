"""What the tests of replays, pages and other outputs share."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

REPOSITORY = Path(__file__).parents[2]
SPECS = REPOSITORY / "specs"
#: Text that would mean something to HTML, SMT-LIB or Python if it were let loose.
MARKUP = '</pre></svg><script>document.title=\'x\'</script>"""|\\\n(assert false)\rraise SystemExit\ncoding: rot13'


def command(*words, cwd=REPOSITORY):
    return subprocess.run(
        [sys.executable, "-m", "gridproof", *map(str, words)], cwd=cwd, capture_output=True, text=True
    )


def kernels(*words):
    return json.loads(command("check", "--format", "json", *words).stdout)["kernels"]


def bad_examples():
    """Each rule's own example of a spec that breaks it."""
    return dict(re.findall(r"## (\S+)\n.*?Bad:\n(.*?)\nGood:", (REPOSITORY / "docs/rules.md").read_text(), re.S))


def spec_with_markup(folder):
    """A refuted spec with markup wherever a user may write text, and with names that Python reserves."""
    path = folder / "a <b>.json"
    output = {"name": MARKUP, "shape": [32, 128], "block_shape": [8, 128], "index_map": "lambda é, jnp: (np[jnp], 0)"}
    output["source"] = {"file": MARKUP, "line": 1, "text": MARKUP}
    table = {"name": "np", "values": [0, 1, 2, 3]}
    path.write_text(json.dumps({"name": MARKUP, "grid": [2, 4], "tables": [table], "outputs": [output]}))
    return path


def reduce_outermost(x):
    """Its reduction axis comes first, so it revisits each output block."""

    def total(x_ref, o_ref):
        o_ref[...] = jnp.where(pl.program_id(0) == 0, 0, o_ref[...]) + x_ref[...]

    return pl.pallas_call(
        total,
        jax.ShapeDtypeStruct((32, 128), jnp.float32),
        grid=(3, 4),
        in_specs=[pl.BlockSpec((8, 128), lambda k, i: (i, k))],
        out_specs=pl.BlockSpec((8, 128), lambda k, i: (i, 0)),
    )(x)
