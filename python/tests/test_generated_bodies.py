"""Random bodies are run with NumPy on every input. No proof, and no finding, may contradict those runs."""

import itertools
from collections import Counter, defaultdict

import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import gridproof
from gridproof import Ints
from helpers import SCALE, check_indices, checks, f32, pltriton
from random_bodies import TABLE_LENGTH, Body, Concrete, Traced

PROGRAMS, TABLE, SEEDS_A_TEST = 2, Ints((TABLE_LENGTH,), 0, 2), 6


def runs(body):
    """For each table, what each program touches. On a TPU they run in order, and see each other's writes."""
    for values in itertools.product(range(TABLE.min, TABLE.max + 1), repeat=TABLE_LENGTH):
        table = np.array(values, np.int32)
        machines = [Concrete(table) for _ in range(PROGRAMS)]
        with np.errstate(over="ignore"):
            for program, machine in enumerate(machines):
                body(machine, np.int32(program))
        yield [machine.touched for machine in machines]


def named_kernel(body, refs, touch):
    """Each ref is named in the report, as `refs_3` is for the fourth."""

    def kernel(table, *args):
        body(Traced(table, lambda site, index: touch(args, site, index)), pl.program_id(0))

    names = ", ".join(f"r{number}" for number in range(refs))
    return eval(f"lambda table, {names}: kernel(table, {names})", {"kernel": kernel})


def verdicts_by_ref(report, rule):
    found = defaultdict(set)
    for check in checks(report):
        name = check["subject"].split(":")[0]
        if check["rule"] == rule and name.startswith("r") and name[1:].isdigit():
            found[int(name[1:])].add(check["verdict"])
    return found


def tally(outcomes, seed, unsafe, verdicts):
    worst = next((each for each in ("refuted", "unknown") if each in verdicts), "proved")
    assert worst != ("proved" if unsafe else "refuted"), f"seed {seed}"
    outcomes[worst] += 1


def compare_bounds(seed, outcomes):
    """Each site has three arrays: one that just fits its indices, and two that lack the lowest or the highest."""
    body, seen = Body(seed, writes_table=seed % 3 == 0), defaultdict(set)
    for site, index in (touch for run in runs(body) for program in run for touch in program):
        seen[site].add(index)
    ends = [(min(seen[site], default=0), max(seen[site], default=0)) for site in range(body.sites)]
    if any(high - low > 2**30 for low, high in ends):
        return
    spans = [span for low, high in ends for span in ((low, high), (low + 1, high + 1), (low - 1, high - 1))]

    def touch(refs, site, index):
        for number in range(3 * site, 3 * site + 3):
            refs[number][index - spans[number][0]] = 0.0

    scratch = [pltpu.SMEM((high - low + 1,), np.float32) for low, high in spans]
    grid_spec = pltpu.PrefetchScalarGridSpec(1, (PROGRAMS,), [], [], scratch)
    report = gridproof.check(pl.pallas_call(named_kernel(body, len(spans), touch), [], grid_spec=grid_spec), TABLE)
    verdicts = verdicts_by_ref(report, "ref-bounds")
    for number in range(len(spans)):
        tally(outcomes, seed, number % 3 and seen[number // 3], verdicts[number])


def compare_races(seed, outcomes):
    """Each site stores to two outputs: at its index, and at one that is moved by the program's number."""
    body, racing = Body(seed, writes_table=False), set()
    for first, second in runs(body):
        racing |= {2 * site for site, index in first if (site, index) in second}
        racing |= {2 * site + 1 for site, index in first if (site, index - 3) in second}

    def touch(refs, site, index):
        refs[2 * site][(index + 512) % 1024] = 0.0
        refs[2 * site + 1][(index + 512 + 3 * program[-1]) % 1024] = 0.0

    def noting_the_program(machine, number):
        program.append(number)
        body(machine, number)

    if any(abs(index) > 500 for run in runs(body) for touched in run for _, index in touched):
        return
    program, outputs = [], [f32(1024)] * 2 * body.sites
    kernel = named_kernel(noting_the_program, len(outputs), touch)
    fn = pl.pallas_call(kernel, outputs, grid=(PROGRAMS,), compiler_params=pltriton.CompilerParams())
    verdicts = verdicts_by_ref(check_indices(fn, TABLE), "parallel-race")
    for number in range(len(outputs)):
        tally(outcomes, seed, number in racing, verdicts[number])


@pytest.mark.parametrize("batch", range(SCALE))
@pytest.mark.parametrize("compare", [compare_bounds, compare_races])
def test_verdicts_agree_with_concrete_runs(compare, batch):
    outcomes = Counter()
    for seed in range(batch * SEEDS_A_TEST, (batch + 1) * SEEDS_A_TEST):
        compare(seed, outcomes)
    assert outcomes["proved"] and outcomes["refuted"], outcomes
