"""Builds the Pallas kernel that a generated program describes. A program's body is nearly Python, so `ast` reads it."""

import ast
import functools
import tomllib

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from .expressions import exact, int32, static, traced

# JAX drops a load whose result is not used. So each is added to this variable, which is stored at the end.
TOTAL = "total"


def assigned(statements, names):
    """The variables among `names` that the statements assign, which JAX's control flow has to carry."""
    parts = (part for statement in statements for part in ast.walk(statement))
    stored = {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    return sorted(stored & names.keys() | {TOTAL})


class Body:
    """Runs statements on traced values. `names` holds what is in scope, and each block gets a copy of it."""

    def __init__(self, refs, params):
        self.refs, self.params = refs, params

    def run(self, statements, names):
        for statement in statements:
            self.statement(statement, names)
        return names

    def carrying(self, statements, names, carried, values):
        after = self.run(statements, names | dict(zip(carried, values, strict=True)))
        return [after[name] for name in carried]

    def statement(self, node, names):
        match node:
            case ast.Pass():
                pass
            case ast.Expr(ast.Call(ast.Name("read"), [view])):
                self.access(view, names)
            case ast.Assign([ast.Subscript() as view], value):
                self.access(view, names, int32(traced(value, names)))
            case ast.Assign([ast.Name(name)], ast.Subscript(ast.Name(ref)) as view) if ref in self.refs:
                names[name] = self.access(view, names)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                names.update({name.id: traced(value, names) for name, value in zip(targets, values, strict=True)})
            case ast.Assign([ast.Name(name)], value):
                names[name] = traced(value, names)
            case ast.With([ast.withitem(ast.Name(ref))], body):
                carried = assigned(body, names)
                inside = lambda born: self.carrying(body, names, [*carried, ref], [*map(names.get, carried), born])[:-1]  # noqa: E731
                names.update(zip(carried, pl.run_scoped(inside, self.refs[ref]), strict=True))
            case _:
                carried = assigned([node], names)
                results = self.control(node, names, carried, [names[name] for name in carried])
                names.update(zip(carried, results, strict=True))

    def control(self, node, names, carried, values):
        def block(statements, **more):
            return functools.partial(self.carrying, statements, names | more, carried)

        match node:
            case ast.If(test, then, otherwise):
                return lax.cond(traced(test, names) != 0, block(then), block(otherwise), values)
            case ast.For(ast.Name(counter), ast.Call(ast.Name("range"), bounds), body):
                # Bounds that Python knows make a `scan`, and others a `while`.
                bounds = [traced(it, names) if (n := static(it, self.params)) is None else n for it in bounds]
                start, stop, step = [*([0] if len(bounds) == 1 else []), *bounds, 1][:3]
                if step == 1:
                    return lax.fori_loop(start, stop, lambda i, now: block(body, **{counter: i})(now), values)
                count = (stop - start + step - 1) // step
                return lax.fori_loop(0, count, lambda i, now: block(body, **{counter: start + i * step})(now), values)
            case ast.While(ast.Constant(True), body):
                return self.until_break(body, names, carried, values)
            case ast.While(test, body):
                goes_on = lambda now: traced(test, names | dict(zip(carried, now, strict=True))) != 0  # noqa: E731
                return lax.while_loop(goes_on, block(body), values)
        raise NotImplementedError(ast.unparse(node))

    def until_break(self, body, names, carried, values):
        """What comes before the `break` may store, which the test of a `while_loop` may not. So a flag is carried."""
        at = next(at for at, it in enumerate(body) if isinstance(it, ast.If) and isinstance(it.body[0], ast.Break))

        def iteration(state):
            inner = self.run(body[:at], names | dict(zip(carried, state[1], strict=True)))
            goes_on, rest = traced(body[at].test, inner) == 0, functools.partial(self.carrying, body[at + 1 :], inner)
            now = [inner[name] for name in carried]
            return goes_on, lax.cond(goes_on, functools.partial(rest, carried), lambda same: same, now)

        return lax.while_loop(lambda state: state[0], iteration, (jnp.bool_(True), values))[1]

    def access(self, view, names, value=None):
        match view.slice:
            case ast.Call(ast.Name("ds"), [start, ast.Constant(size)]):
                index = pl.ds(int32(traced(start, names)), size)
            case item:
                index = int32(traced(item, names))
        # The scope's name tells the recorder which ref this is.
        with jax.named_scope(f"ref_{view.value.id}"):
            if value is not None:
                names[view.value.id][index] = value
                return None
            loaded = names[view.value.id][index]
        names[TOTAL] += (loaded.sum() if loaded.ndim else loaded).astype(jnp.float32)
        return loaded


def launcher(text, params, *, in_order=False, interpret=False):
    """A function of the program's tables. `in_order` makes every axis arbitrary: the interpreter shuffles others."""
    program = tomllib.loads(text)
    statements = ast.parse(program["body"].replace("scope ", "with ")).body
    refs = {it["name"]: pltpu.SMEM(tuple(it["shape"]), it.get("dtype", "float32")) for it in program.get("refs", [])}
    lasting = [name for name in refs if f"scope {name}:" not in program["body"]]
    tables = [table["name"] for table in program.get("tables", [])]

    def kernel(*arguments):
        names = dict(zip([*tables, "out", "sink", *lasting], arguments, strict=True))
        axes = {name: pl.program_id(axis) for axis, name in enumerate(program.get("grid_names", []))}
        names |= axes | {name: jnp.int32(value) for name, value in params.items()} | {TOTAL: jnp.float32(0)}
        names["sink"][0] = Body(refs, params).run(statements, names)[TOTAL]

    grid_spec = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=len(tables),
        grid=tuple(exact(size, params) for size in program.get("grid", [])),
        out_specs=pl.BlockSpec(memory_space=pl.ANY),
        scratch_shapes=[pltpu.SMEM((1,), jnp.float32), *(refs[name] for name in lasting)],
    )
    semantics = None if in_order else program.get("dimension_semantics")
    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((8, 128), jnp.float32),
        grid_spec=grid_spec,
        compiler_params=pltpu.CompilerParams(dimension_semantics=semantics),
        interpret=interpret,
    )
