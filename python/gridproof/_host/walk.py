"""Finds every launch in a program, with the tests, loops and device meshes around it."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from gridproof._arrays.array import Array, Index, axis_index, lanes
from gridproof._arrays.sizes import Sizes
from gridproof._host.launch import Cell, Condition, Data, HostValue, Launch, as_array, forget
from gridproof._host.samples import can_all_hold
from gridproof._host.tables import Tables
from gridproof._host.values import Follower
from gridproof._jax import compat, source
from gridproof._jax.recognised import unrecognised
from gridproof._terms import build
from gridproof._terms.term import INT_MAX, Table, Term, tables

_ALWAYS_RUN_THEIR_JAXPR = ("custom_partitioning", "run_state")


class Walk(Follower):
    def __init__(
        self,
        sizes: Sizes,
        tables: Tables | None = None,
        results: Callable[[Launch], Sequence[Array | None]] | None = None,
    ) -> None:
        """`results` says what a kernel leaves in its outputs."""
        super().__init__(sizes, tables)
        self._results = results
        self.launches: list[Launch] = []
        #: Calls of exported functions, whose kernels cannot be read.
        self.exported: list[Any] = []
        self._conditions: tuple[Condition, ...] = ()
        self._platform: str | None = None
        #: The counters of the scans that are being walked.
        self._counters: tuple[Table, ...] = ()

    def _with_kernels(self, eqn: Any, args: list[HostValue], read: list[bool]) -> Sequence[HostValue] | None:
        if eqn.primitive.name in compat.KERNEL_PRIMITIVES:
            self._launch(eqn, args, read)
            return self._results(self.launches[-1]) if self._results and not unrecognised(eqn) else None
        if compat.exports_a_kernel(eqn):
            self.exported.append(eqn)
        else:
            self._enter(eqn, args, read)
        return None

    def _launch(self, eqn: Any, args: list[HostValue], read: list[bool]) -> None:
        now = [Cell(arg.value) if isinstance(arg, Cell) else arg for arg in args]
        conditions = self._open_conditions(now)
        self.launches.append(Launch(eqn, self._frames[-1], now, read, self._named_axes, conditions, self._platform))

    def _open_conditions(self, args: list[HostValue]) -> tuple[Condition, ...]:
        """Without those that some floats are seen to pass."""
        sampled = [each.sampled for each in self._conditions if each.sampled]
        rest = tuple(each for each in self._conditions if not each.sampled)
        if not sampled:
            return rest
        # A recipe is for a loop's first iteration, so it says nothing of a launch that differs between them.
        values = [arg.value if isinstance(arg, Cell) else arg for arg in args]
        terms = [value.at(lanes(len(value.shape))) for value in values if isinstance(value, Array)]
        varies = set(self._counters) & set(tables(*terms, *(each.term for each in rest if each.term)))
        return rest if not varies and can_all_hold(sampled) else self._conditions

    @contextlib.contextmanager
    def _only_if(self, eqn: Any, test: Term | None, tested: Array | None = None, wanted: int = 1) -> Iterator[None]:
        before = self._conditions
        doubt = f"the kernel runs under the `{eqn.primitive.name}`{source.at(eqn)}, whose test may rule this out"
        recipe = self._recipes.of(tested) if tested and test else None
        concrete = tested.concrete if tested else frozenset()
        self._conditions += (Condition(test, doubt, concrete, (recipe, wanted) if recipe else None),)
        yield
        self._conditions = before

    def _cond(self, eqn: Any, args: list[HostValue], read: list[bool]) -> None:
        which = as_array(args[0], eqn.invars[0].aval, self._sizes)
        for number, branch in enumerate(eqn.params["branches"]):
            if platforms := eqn.params.get("branches_platforms"):
                before, self._platform = self._platform, _one_platform(platforms[number]) or self._platform
                self.run(branch, args[1:], read, eqn)
                self._platform = before
                continue
            test = None if which is None else build.binary("==", which.at(), number)
            with self._only_if(eqn, test, which, number):
                self.run(branch, self._unknown_arguments(eqn, branch) if test is build.FALSE else args[1:], read, eqn)

    def _while(self, eqn: Any, args: list[HostValue]) -> None:
        params, test, body = eqn.params, eqn.params["cond_jaxpr"], eqn.params["body_jaxpr"]
        tested, fixed = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        # The body runs if, and only if, the test holds on entry.
        [first] = self.run(test, [*args[:tested], *args[fixed:]])
        entered = as_array(first, compat.opened(test).outvars[0].aval, self._sizes)
        with self._only_if(eqn, None if entered is None or entered.shape else entered.at(), entered):
            for jaxpr, own in ((test, args[:tested]), (body, args[tested:fixed])):
                self.run(jaxpr, [*own, *self._unknown_arguments(eqn, jaxpr)[len(own) :]])

    def _enter(self, eqn: Any, args: list[HostValue], read: list[bool]) -> None:
        """Walks the jaxprs of a primitive that has a kernel somewhere inside."""
        # Of one that is not recognised, neither the arguments of its jaxprs nor whether they run is known.
        name, params = "" if unrecognised(eqn) else eqn.primitive.name, eqn.params
        if name == "shard_map":
            self._shard_map(eqn, args, read)
        elif name == "cond":
            self._cond(eqn, args, read)
        elif name == "run_state" and all(params["is_initialized"]):
            self.run(params["jaxpr"], [arg if isinstance(arg, Cell) else Cell(arg) for arg in args], call=eqn)
        elif name == "scan":
            forget(args)
            self._scan(eqn, args)
        elif name == "while":
            forget(args)
            self._while(eqn, args)
        else:
            solve = params["jaxprs"].solve if name == "custom_linear_solve" else None
            for jaxpr in compat.inner_jaxprs(eqn):
                with self._only_if(eqn, build.TRUE if name in _ALWAYS_RUN_THEIR_JAXPR or jaxpr is solve else None):
                    unbound = len(compat.binders(jaxpr)) - len(compat.consts(jaxpr))
                    self.run(jaxpr, self._unknown_arguments(eqn, jaxpr, unbound))

    def _unknown_arguments(self, eqn: Any, jaxpr: Any, count: int | None = None) -> list[HostValue]:
        binders = compat.binders(jaxpr)
        chosen = compat.opened(jaxpr).invars if count is None else binders[len(binders) - count :]
        return [self.opaque(v.aval, f"is an argument of the `{eqn.primitive.name}`", eqn) for v in chosen]

    def _scan(self, eqn: Any, args: list[HostValue]) -> None:
        inner, (fixed, carried) = compat.opened(eqn.params["jaxpr"]), compat.scan_counts(eqn)
        [length] = self._sizes.shape([eqn.params["length"]])
        last = self._sizes.term(compat.core.max_dim(eqn.params["length"] - 1, 0))
        k = build.read(iteration := Table((), "iteration", build.ZERO, last, serial=0))
        values = [*args[:fixed], *self._unknown_arguments(eqn, inner)[fixed:]]
        makers = {variable: each for each in inner.eqns for variable in each.outvars}
        for position in range(fixed, len(args)):
            variable, array = inner.invars[position], as_array(args[position], eqn.invars[position].aval, self._sizes)
            if position >= fixed + carried:
                row = build.sub(last, k) if eqn.params["reverse"] else k
                if array is not None and not compat.is_ref(variable.aval) and length is not build.ZERO:
                    values[position] = array.row(row)
            elif (result := inner.outvars[position - fixed]) is variable or isinstance(args[position], Data):
                values[position] = args[position]
            elif array is not None and not compat.is_literal(result) and _counts_up(makers.get(result), variable):
                fits = build.binary("<=", array.at(), build.sub(INT_MAX, last))
                count = build.choose(
                    build.TRUE if array.dtype == np.int32 else fits, build.add(array.at(), k), build.WIDE
                )
                values[position] = counter = Array.scalar(count, array.dtype)
                counter.concrete = array.concrete
        with self._only_if(eqn, build.binary(">", length, 0)):
            before, self._counters = self._counters, (*self._counters, iteration)
            self.run(eqn.params["jaxpr"], values, call=eqn)
            self._counters = before

    def _shard_map(self, eqn: Any, args: list[HostValue], read: list[bool]) -> None:
        before, jaxpr = self._named_axes, eqn.params["jaxpr"]
        devices = {name: (_device_index(name, n), build.const(n)) for name, n in eqn.params["mesh"].shape.items()}
        self._named_axes = {**devices, **before}
        shards: list[HostValue] = []
        for arg, atom, variable, spec in zip(args, eqn.invars, jaxpr.invars, eqn.params["in_specs"], strict=True):
            array = as_array(arg, atom.aval, self._sizes)
            if variable.aval.shape == atom.aval.shape and not isinstance(arg, Cell):
                shards.append(arg)
            elif array is None or isinstance(arg, Cell):
                shards.append(Cell(None) if isinstance(arg, Cell) else None)
            else:
                shape, names = self._sizes.shape(variable.aval.shape), [*spec, *[None] * len(array.shape)]
                numbers = [axis_index(self._named_axes, name or ()) or build.ZERO for name in names[: len(shape)]]
                starts = tuple(map(build.mul, numbers, shape))
                shards.append(array.part(shape, functools.partial(_shifted, starts)))
        self.run(jaxpr, shards, read, eqn)
        self._named_axes = before


def _device_index(name: Hashable, count: int) -> Term:
    return build.read(Table((), f"device_{name}", build.ZERO, build.const(count - 1)))


def _counts_up(eqn: Any, variable: Any) -> bool:
    """Whether `eqn` adds one to an int32 or int64 scalar, as the counter of `fori_loop` does."""
    if (
        eqn is None
        or eqn.primitive.name != "add"
        or variable.aval.shape
        or variable.aval.dtype not in ("int32", "int64")
    ):
        return False
    return eqn.invars[0] is variable and compat.is_literal(eqn.invars[1]) and bool(eqn.invars[1].val == 1)


def _shifted(starts: Index, index: Index) -> Index:
    return tuple(map(build.add, starts, index))


def _one_platform(names: Sequence[str] | None) -> str | None:
    platforms = {"gpu" if name in ("cuda", "rocm") else name for name in names or ()}
    return platforms.pop() if platforms in ({"gpu"}, {"tpu"}) else None
