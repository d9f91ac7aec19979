"""Finds every launch in a program, and follows integers from its arguments and constants to the launches."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from gridproof._arrays import elementwise, primitives
from gridproof._arrays.array import Array, Index, is_followed, unknown_table
from gridproof._arrays.constant import Constant
from gridproof._arrays.sizes import Sizes
from gridproof._body.interpreter import Axis, at, axis_index
from gridproof._body.record import Claim
from gridproof._body.scope import is_wide, lanes
from gridproof._host.launch import Cell, Condition, HostValue, Launch, as_array
from gridproof._host.samples import Data, can_all_hold
from gridproof._host.survey import Survey, live_variables
from gridproof._jax import compat
from gridproof._spec.document import Setting
from gridproof._spec.sites import Prover
from gridproof._terms import build
from gridproof._terms.term import INT_MAX, Table, Term, tables

_KEEP_A_RANGE = elementwise.PRIMITIVES | {"reshape", "squeeze", "broadcast_in_dim", "transpose", "slice"}
_ALWAYS_RUN_THEIR_JAXPR = ("custom_partitioning", "run_state")


class Walk:
    def __init__(self, sizes: Sizes) -> None:
        self.launches: list[Launch] = []
        #: Calls of exported functions, whose kernels cannot be read.
        self.exported: list[Any] = []
        self._sizes, self._survey = sizes, Survey()
        self._named_axes: dict[Hashable, Axis] = {}
        self._conditions: tuple[Condition, ...] = ()
        self._platform: str | None = None
        self._recipes: dict[Array, Constant] = {}
        #: The counters of the scans that are being walked.
        self._counters: tuple[Table, ...] = ()
        #: Arrays that depend on something which was not followed.
        self._murky: set[Array] = set()

    def run(self, jaxpr: Any, args: Sequence[HostValue], read: Sequence[bool] | None = None) -> list[HostValue]:
        """`read` says which results are used. By default all are."""
        inner, binders = compat.opened(jaxpr), compat.binders(jaxpr)
        own = zip(binders[: len(binders) - len(args)], compat.consts(jaxpr), strict=False)
        values = dict(zip(binders, [*(self.given(v.aval, value) for v, value in own), *args], strict=True))
        live = live_variables(inner, read)

        def look_up(atom: Any) -> HostValue:
            return Constant(atom.aval, atom.val) if compat.is_literal(atom) else values[atom]

        for eqn in inner.eqns:
            given = [look_up(atom) for atom in eqn.invars]
            results = self._equation(eqn, given, [v in live for v in eqn.outvars])
            for variable, result in zip(eqn.outvars, results or [None] * len(eqn.outvars), strict=True):
                values[variable] = result or self.opaque(variable.aval, f"is computed by `{eqn.primitive.name}`", eqn)
            values |= self._with_recipes(eqn, given, [values[variable] for variable in eqn.outvars])
        return [look_up(atom) for atom in inner.outvars]

    def _recipe(self, value: HostValue) -> Constant | None:
        if isinstance(value, Array):
            return self._recipes.get(value)
        return value.recipe if isinstance(value, Data) else value if isinstance(value, Constant) else None

    def _with_recipes(self, eqn: Any, args: list[HostValue], results: list[HostValue]) -> dict[Any, Data]:
        """Notes how results that are not followed come from floats. Returns those of them that are not integers."""
        recipes = [recipe for arg in args if (recipe := self._recipe(arg))]
        if len(recipes) < len(args) or all(map(self._recipe, results)) or not self._survey.can_fold(eqn):
            return {}
        made = {v: Constant(v.aval, None, eqn, recipes, position) for position, v in enumerate(eqn.outvars)}
        pairs = list(zip(eqn.outvars, results, strict=True))
        self._recipes |= {result: made[v] for v, result in pairs if isinstance(result, Array)}
        return {v: Data(made[v]) for v, result in pairs if result is None}

    def given(self, aval: Any, value: Any) -> HostValue:
        """A value that a jaxpr closes over."""
        if compat.is_ref(aval) or isinstance(value, compat.core.Tracer):
            return self.opaque(aval, "comes from outside the traced function")
        return Constant(aval, value)

    def opaque(self, aval: Any, how: str, eqn: Any = None) -> HostValue:
        if not is_followed(aval):
            return Cell(None) if compat.is_ref(aval) else None
        how = f"{how}{at(eqn) if eqn else ''}, which gridproof does not follow"
        array = unknown_table(self._sizes.shape(aval.shape), aval.dtype, unfollowed=how)
        self._murky.add(array)
        return array

    def _equation(self, eqn: Any, args: list[HostValue], read: list[bool]) -> Sequence[HostValue] | None:
        name, constants = compat.operation(eqn), [arg for arg in args if isinstance(arg, Constant)]
        if primitives.passes_through(eqn):
            return args
        if len(constants) == len(args) and self._survey.can_fold(eqn):
            return [Constant(v.aval, None, eqn, constants, position) for position, v in enumerate(eqn.outvars)]
        if name == eqn.primitive.name and (callee := compat.callee(eqn)) is not None:
            matters = self._survey.has_kernel(callee) or any(is_followed(v.aval) for v in eqn.outvars)
            if matters or any(isinstance(arg, Cell) for arg in args):
                return self.run(callee, args, read)
            return None
        if name == "new_ref" and not isinstance(args[0], Cell):
            return [Cell(args[0])]
        if name in ("get", "freeze") and len(args) == 1 and isinstance(args[0], Cell):
            return [args[0].value] if eqn.outvars[0].aval.shape == eqn.invars[0].aval.shape and _is_whole(eqn) else None
        if name == "axis_index":
            index = axis_index(self._named_axes, eqn.params["axis_name"])
            return None if index is None else [Array.scalar(index)]
        if name in compat.KERNEL_PRIMITIVES:
            self._launch(eqn, args, read)
        elif compat.exports_a_kernel(eqn):
            self.exported.append(eqn)
        elif any(map(self._survey.has_kernel, compat.inner_jaxprs(eqn))):
            self._enter(eqn, args, read)
        elif not any(isinstance(arg, Cell) for arg in args):
            return self._follow(eqn, args)
        _forget(args)
        return None

    def _launch(self, eqn: Any, args: list[HostValue], read: list[bool]) -> None:
        now = [Cell(arg.value) if isinstance(arg, Cell) else arg for arg in args]
        self.launches.append(Launch(eqn, now, read, self._named_axes, self._open_conditions(now), self._platform))

    def _open_conditions(self, args: list[HostValue]) -> tuple[Condition, ...]:
        """Without those that some floats are seen to pass."""
        sampled = [each.sampled for each in self._conditions if each.sampled]
        rest = tuple(each for each in self._conditions if not each.sampled)
        if not sampled:
            return rest
        # A recipe is for a loop's first iteration, so it says nothing of a launch that differs between them.
        terms = [arg.at(lanes(arg.shape)) for arg in args if isinstance(arg, Array)]
        varies = set(self._counters) & set(tables(*terms, *(each.term for each in rest if each.term)))
        return rest if not varies and can_all_hold(sampled) else self._conditions

    def _follow(self, eqn: Any, args: list[HostValue]) -> list[Array] | None:
        if not all(is_followed(variable.aval) for variable in eqn.outvars):
            return None
        arrays = [as_array(arg, atom.aval, self._sizes) for arg, atom in zip(args, eqn.invars, strict=True)]
        # A term is an int32, so it cannot say what comes of a value that is not.
        if any(array and array.dtype == np.int64 and _may_be_wide(array) for array in arrays):
            return None
        murky = any(array in self._murky for array in arrays)
        # Wherever a slice starts, it has the range of its array.
        sliced = eqn.primitive.name == "dynamic_slice" and arrays[0] not in self._murky
        if murky and not sliced and compat.operation(eqn) not in _KEEP_A_RANGE:
            return None
        claims: list[Term] = []
        results = primitives.follow(eqn, arrays, self._sizes, claims.append)
        if results and results[0].dtype == np.int64:
            # One element stands for all, so the claims that later ones add are not needed.
            results[0].at(lanes(results[0].shape))
            if not self._surely(build.every(claims)):
                return None
        if murky:
            self._murky.update(results or ())
        return results

    def _surely(self, condition: Term) -> bool:
        if condition.value is not None or is_wide(condition):
            return condition is build.TRUE
        return Prover(Setting("int64", "tpu", None, self._sizes))([Claim((), condition)])[0]

    @contextlib.contextmanager
    def _only_if(self, eqn: Any, test: Term | None, tested: Array | None = None, wanted: int = 1) -> Iterator[None]:
        before = self._conditions
        doubt = f"the kernel runs under the `{eqn.primitive.name}`{at(eqn)}, whose test may rule this out"
        recipe = self._recipes.get(tested) if tested and test else None
        concrete = tested.concrete if tested else frozenset()
        self._conditions += (Condition(test, doubt, concrete, (recipe, wanted) if recipe else None),)
        yield
        self._conditions = before

    def _cond(self, eqn: Any, args: list[HostValue], read: list[bool]) -> None:
        which = as_array(args[0], eqn.invars[0].aval, self._sizes)
        for number, branch in enumerate(eqn.params["branches"]):
            if platforms := eqn.params.get("branches_platforms"):
                before, self._platform = self._platform, _one_platform(platforms[number]) or self._platform
                self.run(branch, args[1:], read)
                self._platform = before
                continue
            test = None if which is None else build.binary("==", which.at(), number)
            with self._only_if(eqn, test, which, number):
                self.run(branch, self._unknown_arguments(eqn, branch) if test is build.FALSE else args[1:], read)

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
        name, params = eqn.primitive.name, eqn.params
        if name == "shard_map":
            self._shard_map(eqn, args, read)
        elif name == "cond":
            self._cond(eqn, args, read)
        elif name == "run_state" and all(params["is_initialized"]):
            self.run(params["jaxpr"], [arg if isinstance(arg, Cell) else Cell(arg) for arg in args])
        elif name == "scan":
            _forget(args)
            self._scan(eqn, args)
        elif name == "while":
            _forget(args)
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
        k = build.read(iteration := Table((), "iteration", build.ZERO, last))
        values = [*args[:fixed], *self._unknown_arguments(eqn, inner)[fixed:]]
        makers = {variable: each for each in inner.eqns for variable in each.outvars}
        for position in range(fixed, len(args)):
            variable, array = inner.invars[position], as_array(args[position], eqn.invars[position].aval, self._sizes)
            if position >= fixed + carried:
                row = build.sub(last, k) if eqn.params["reverse"] else k
                if array is not None and not compat.is_ref(variable.aval) and length is not build.ZERO:
                    values[position] = _part(array, array.shape[1:], functools.partial(_in_row, row))
            elif (result := inner.outvars[position - fixed]) is variable or isinstance(args[position], Data):
                values[position] = args[position]
            elif array is not None and not compat.is_literal(result) and _counts_up(makers.get(result), variable):
                fits = array.dtype == np.int32 or self._surely(build.binary("<=", array.at(), build.sub(INT_MAX, last)))
                if fits:
                    values[position] = counter = Array.scalar(build.add(array.at(), k), array.dtype)
                    counter.concrete = array.concrete
        with self._only_if(eqn, build.binary(">", length, 0)):
            before, self._counters = self._counters, (*self._counters, iteration)
            self.run(eqn.params["jaxpr"], values)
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
                shards.append(_part(array, shape, functools.partial(_shifted, starts)))
        self.run(jaxpr, shards, read)
        self._named_axes = before


def _forget(args: Sequence[HostValue]) -> None:
    for arg in args:
        if isinstance(arg, Cell):
            arg.value = None


def _is_whole(eqn: Any) -> bool:
    return "tree" not in eqn.params or eqn.params["tree"].num_nodes == 1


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


def _in_row(row: Term, index: Index) -> Index:
    return (row, *index)


def _shifted(starts: Index, index: Index) -> Index:
    return tuple(map(build.add, starts, index))


def _part(array: Array, shape: Index, place: Callable[[Index], Index]) -> Array:
    part = Array(shape, array.dtype, lambda index: array.at(place(index)), array.depth + 1)
    part.concrete = array.concrete
    return part


def _may_be_wide(array: Array) -> bool:
    return is_wide(array.at(lanes(array.shape)))


def _one_platform(names: Sequence[str] | None) -> str | None:
    platforms = {"gpu" if name in ("cuda", "rocm") else name for name in names or ()}
    return platforms.pop() if platforms in ({"gpu"}, {"tpu"}) else None
