"""The index maps of the shipped kernels are mutated, and the verdicts are compared with brute force."""

import itertools
import math
import random

import jax
import numpy as np
import pytest
from jax.extend.core import ClosedJaxpr

import launches
from gridproof._jax import compat
from helpers import SCALE


def adding(amount, atom):
    [eqn] = jax.make_jaxpr(lambda i: i + amount)(np.int32(0)).eqns
    return eqn.replace(invars=[atom, eqn.invars[1]])


def swapped_axes(jaxpr):
    for a, b in itertools.combinations(range(len(jaxpr.outvars)), 2):
        results = list(jaxpr.outvars)
        results[a], results[b] = results[b], results[a]
        yield jaxpr.replace(outvars=results)


def off_by_one(jaxpr):
    for axis, amount in itertools.product(range(len(jaxpr.outvars)), (1, -1)):
        results, eqn = list(jaxpr.outvars), adding(amount, jaxpr.outvars[axis])
        results[axis] = eqn.outvars[0]
        yield jaxpr.replace(eqns=[*jaxpr.eqns, eqn], outvars=results)


def dropped_clamps(jaxpr):
    """A choice, or a division such as the one from heads to groups, is replaced by one of its arguments."""
    for position, eqn in enumerate(jaxpr.eqns):
        if eqn.primitive.name in ("select_n", "min", "max", "clamp", "div", "jit"):
            for atom in eqn.invars:
                if atom.aval.dtype == eqn.outvars[0].aval.dtype == np.int32:
                    eqns = list(jaxpr.eqns)
                    eqns[position] = adding(0, atom).replace(outvars=eqn.outvars)
                    yield jaxpr.replace(eqns=eqns)


def mutants(launch, rng):
    """Each is an operand's position and its new mapping. Half are of outputs, which have more rules."""
    mappings, inputs = launch.mapping.block_mappings, launch.mapping.num_inputs
    for mutate, positions in itertools.product(
        (swapped_axes, off_by_one, dropped_clamps), (range(inputs), range(inputs, len(mappings)))
    ):
        found = [(n, jaxpr) for n in positions for jaxpr in mutate(compat.opened(mappings[n].index_map_jaxpr))]
        for position, jaxpr in rng.sample(found, min(len(found), SCALE)):
            yield position, mappings[position].replace(index_map_jaxpr=ClosedJaxpr(jaxpr, []))


def brute_force(mapping, indices, parallel_parts):
    """Whether each rule is broken."""
    sizes = zip(mapping.array_aval.shape, mapping.block_shape, strict=True)
    counts = [math.ceil(size / getattr(block, "block_size", 1)) for size, block in sizes]
    inside = ((indices >= 0) & (indices < counts)).all(axis=1)
    blocks = list(map(tuple, indices.tolist()))
    visits = [block for block, _ in itertools.groupby(blocks)]
    return {
        "block-bounds": not inside.all(),
        "coverage": len(set(itertools.compress(blocks, inside))) < math.prod(counts),
        "revisit": len(set(visits)) < len(visits),
        "parallel-race": len(set(zip(blocks, map(tuple, parallel_parts.tolist()), strict=True))) > len(set(blocks)),
    }


def compare(launch, position, mapping, indices):
    """Returns whether the mutant is unsafe."""
    mappings = list(launch.mapping.block_mappings)
    mappings[position] = mapping
    spec = launches.Launch(launch.eqn, launch.known, mappings).spec()
    parallel = [each == "parallel" for each in spec.get("dimension_semantics", ["parallel"] * len(launch.grid))]
    broken = brute_force(mapping, indices, launch.steps[:, parallel])
    operand = (spec.get("inputs", []) + spec["outputs"])[position]
    alone = {key: value for key, value in spec.items() if key not in ("inputs", "outputs", "body", "pipelines")}
    alone["inputs" if position < launch.mapping.num_inputs else "outputs"] = [operand]
    verdicts = {check["rule"]: check["verdict"] for check in launches.check(alone) if check["rule"] in broken}
    assert "block-bounds" in verdicts
    for rule, verdict in verdicts.items():
        assert verdict in ("waived", "refuted" if broken[rule] else "proved"), (rule, operand)
    return "refuted" in verdicts.values()


@pytest.mark.parametrize("name", launches.SAMPLED)
def test_a_mutant_is_refuted_if_and_only_if_it_is_unsafe(name):
    found = launches.of_shipped_kernel(name)
    rng, unsafe = random.Random(name), 0
    for launch in found if SCALE > 1 else found[-1:]:
        chosen = list(mutants(launch, rng))
        evaluated = launch.evaluate([mapping for _, mapping in chosen])
        unsafe += sum(compare(launch, *mutant, indices) for mutant, indices in zip(chosen, evaluated, strict=True))
    assert unsafe
