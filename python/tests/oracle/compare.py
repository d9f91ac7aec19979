"""Compares gridproof with JAX on generated specs. For a long run: `python -m oracle.compare --programs 2000`."""

import argparse
import collections
import dataclasses
import json
import logging
import math
import random
import re
import subprocess
import sys
import tempfile
import tomllib
import traceback
from pathlib import Path

import jax
import numpy as np

from gridproof._jax import release
from helpers import HAS_TRITON

from .asking import interpret
from .differences import DIFFERENCES, can_ask
from .programs import sizes
from .rules import LAUNCH, PARTLY, RULES

GRIDPROOF = [sys.executable, "-m", "gridproof"]
RESOURCES = {"cluster-rank": "cluster", "threads": "num_threads", "smem": "smem_bytes", "tmem": "tmem_columns"}
#: A spec that knows a value only loosely stands for no one program. `test_host_tables.py` puts computed tables to JAX.
_NOT_PALLAS = ("inexact", "unknown(", "computed", "sum(")
# The rules that this product exists for get more turns.
TURNS = [*RULES, *["revisit"] * 9, *["block-bounds", "partition", "multicast", "barrier-stride", "tpu-tiling"] * 2]


@dataclasses.dataclass
class Trial:
    rule: str
    spec: dict
    refuted: dict = dataclasses.field(default_factory=dict)  # each rule's counterexample
    error: str | None = None

    @property
    def way(self):
        return RULES[self.rule][0]

    def ask_jax(self):
        ask, build = self.way
        try:
            result = ask(build, self.spec)
            if ask is interpret and "outputs" in self.spec and np.isnan(result).any():
                self.error = "an output element was never written"
        except Exception as error:
            # A callback's error holds a whole traceback, and a bare assertion says nothing but where it is.
            text = re.split(r"\n  File .*", str(error))[-1].strip()
            where = traceback.extract_tb(error.__traceback__)[-1]
            self.error = f"{type(error).__name__}: {text or f'{where.name}: {where.line}'}"

    @property
    def visible(self):
        """The refuted rules that this way of asking JAX can see."""
        return {rule: found for rule, found in self.refuted.items() if rule in RULES and RULES[rule][0] == self.way}

    def agrees(self):
        visible = self.visible
        if self.error is None:
            return not visible
        if iteration := re.search(r"Revisited block.* in iteration \(([\d, ]*)\)", self.error):
            steps = visible.get("revisit", {}).get("steps", [None])
            return steps[-1] == [int(index) for index in re.findall(r"\d+", iteration[1])]
        if "never written" in self.error:
            return set(visible) == {"coverage"}
        words = {**PARTLY, **{rule: RULES[rule][1] for rule in visible}}
        return any(re.search(words[rule], self.error) for rule in self.refuted if rule in words)

    def outcome(self):
        if self.agrees():
            return "both accept" if self.error is None else "both refuse"
        return next((name for name, applies in DIFFERENCES.items() if applies(self)), "disagreement")

    def __str__(self):
        return (
            f"{self.rule}: {json.dumps(self.spec)}\ngridproof refutes {[*self.refuted]}\nJAX says {self.error!s:.600}"
        )


def one_instance(rule, text, dice):
    """The spec with values for its ranges, and without what JAX cannot show."""
    spec = {"target": "tpu", "grid": [], "params": {}, "tables": [], **tomllib.loads(text), "assume": []}
    spec["jax"] = jax.__version__
    spec["params"] = {name: dice.randint(ends["min"], ends["max"]) for name, ends in spec["params"].items()}
    for table in spec["tables"]:
        if "values" not in table:
            low, high = sizes({**spec, "tables": []}, [table.pop("min"), table.pop("max")])
            count = math.prod(sizes({**spec, "tables": []}, table["shape"]))
            table["values"] = [dice.randint(low, max(low, high)) for _ in range(count)]
    if RULES[rule][0][0] is interpret:
        spec["target"] = "tpu"
        if rule == "parallel-prefix":  # The interpreter shuffles parallel axes, so steps cannot be compared.
            spec["outputs"] = [{"shape": [1], "block_shape": [1], "index_map": "lambda *_: 0"}]
        else:
            spec.pop("dimension_semantics", None)
    if spec["target"] == "mosaic_gpu":
        spec.setdefault("lowering", "warpgroup" if release.has("WarpgroupByDefault") else "lane")
    if rule in ("acc-store", "triton-pow2", "tpu-advanced"):  # These stores take no chain of indexers.
        [site] = spec.get("accesses") or spec["copies"]
        site["index"] = re.sub(r"(?<=\])\[.*", "", site["index"])
    for site in spec.get("copies", []):
        if site.get("reduction") and "int" in site["dtype"]:  # TMA reduces only some types.
            site["reduction"] = False
        if site.get("direction") == "prefetch":  # It has no side in shared memory.
            spec["lowering"] = "lane"  # The other one discards a prefetch's collective arguments.
            for key in ("tiling", "swizzle", "spaces", "smem_shape", "oob_mode"):
                site.pop(key, None)
    if RULES[rule][0] == LAUNCH:
        spec.pop("device", None)  # JAX learns a GPU's own limits only from that GPU.
        spec = {key: value for key, value in spec.items() if key == RESOURCES[rule] or key not in RESOURCES.values()}
    return spec


def checked(trials):
    """The trials, less those whose sizes make no sense and those that JAX cannot be asked about."""
    with tempfile.TemporaryDirectory() as folder:
        for number, trial in enumerate(trials):
            Path(folder, f"{number}.json").write_text(json.dumps(trial.spec))
        report = subprocess.run([*GRIDPROOF, "check", "--format=json", folder], capture_output=True, check=False)
    for kernel in sorted(json.loads(report.stdout)["kernels"], key=lambda kernel: int(kernel["name"])):
        trial, checks = trials[int(kernel["name"])], kernel["checks"]
        trial.refuted = {check["rule"]: check["counterexample"] for check in checks if check["verdict"] == "refuted"}
        if can_ask(trial):
            assert all(check["verdict"] != "unknown" for check in checks), trial
            yield trial


def draw(rule, count, seed):
    """Checked trials. JAX reports only its first fault, so those that break no other rule are preferred."""
    dice = random.Random(f"{seed} {rule}")
    command = [*GRIDPROOF, "fuzz", "--print", f"--only={rule}", f"--seed={dice.getrandbits(32)}"]
    lines = subprocess.check_output([*command, f"--runs={5 * count + 10}"]).splitlines()
    exact = [text for text in map(json.loads, lines) if not any(word in text for word in _NOT_PALLAS)]
    trials = [Trial(rule, one_instance(rule, text, dice)) for text in exact]
    trials = [trial for trial in trials if HAS_TRITON or trial.spec["target"] != "triton"]
    return sorted(checked(trials), key=lambda trial: bool({*trial.visible} - {rule, "coverage"}))[:count]


def compare(rule, count, seed):
    """Yields each trial once both sides have answered."""
    for trial in draw(rule, count, seed):
        trial.ask_jax()
        yield trial


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    logging.disable(logging.ERROR)  # A failed callback logs its whole traceback.
    outcomes = collections.Counter()
    for rule, count in collections.Counter(TURNS[at % len(TURNS)] for at in range(args.programs)).items():
        for trial in compare(rule, count, args.seed):
            outcomes[trial.outcome()] += 1
            if trial.outcome() == "disagreement":
                print(trial, end="\n\n", flush=True)
        jax.clear_caches()
    print(f"JAX {jax.__version__}, seed {args.seed}: {outcomes.total()} programs")
    for outcome, count in outcomes.most_common():
        print(f"{count:6} {outcome}")
    return outcomes["disagreement"] > 0


if __name__ == "__main__":
    sys.exit(main())
