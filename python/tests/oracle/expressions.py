"""Gives a spec's expressions the meaning that JAX gives them, by running them on JAX values."""

import ast
import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl

OPERATORS = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod, ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor,
    ast.LShift: operator.lshift, ast.RShift: operator.rshift, ast.USub: operator.neg, ast.Invert: operator.invert,
    ast.Not: jnp.logical_not, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne,
}  # fmt: skip


def int32(value):
    return value if isinstance(value, pl.Slice) else jnp.asarray(value).astype(jnp.int32)


def unsigned(op):
    return lambda a, b: int32(op(a.astype(jnp.uint32), b.astype(jnp.uint32)))


FUNCTIONS = {
    "min": jnp.minimum, "max": jnp.maximum, "abs": jnp.abs, "sign": jnp.sign, "where": jnp.where, "clip": jnp.clip,
    "div": lax.div, "rem": lax.rem, "cdiv": pl.cdiv, "udiv": unsigned(lax.div), "urem": unsigned(lax.rem),
    "shift_right_logical": lax.shift_right_logical, "ds": pl.ds,
    "lax.select": lambda test, a, b: lax.select(test != 0, a, b),
    **{name: lambda x, name=name: int32(x.astype(name)) for name in ("int8", "uint8", "int16", "uint16", "int32")},
}  # fmt: skip


def exact(written, names):
    """A size, which Python computes before JAX sees it."""
    return written if isinstance(written, int) else eval(written, {"min": min, **names})


def traced(node, names):
    """An int32 or boolean expression. It raises KeyError on a name that is not in `names`."""
    of = functools.partial(traced, names=names)
    match node:
        case ast.Constant(value):
            return jnp.int32(value)
        case ast.UnaryOp(ast.USub(), ast.Constant(value)):
            return jnp.int32(-value)
        case ast.Name(name):
            return jnp.asarray(names[name])
        case ast.BinOp(left, op, right):
            return call(OPERATORS[type(op)], of(left), of(right))
        case ast.UnaryOp(op, operand):
            return call(OPERATORS[type(op)], of(operand))
        case ast.Compare(left, [op], [right]):
            return OPERATORS[type(op)](of(left), of(right))
        case ast.Compare(left, [op, *ops], [middle, *rest]):
            return of(ast.BoolOp(ast.And(), [ast.Compare(left, [op], [middle]), ast.Compare(middle, ops, rest)]))
        case ast.BoolOp(op, [first, *rest]):
            rest = ast.BoolOp(op, rest) if len(rest) > 1 else rest[0]
            return of(ast.IfExp(first, *((rest, first) if isinstance(op, ast.And) else (first, rest))))
        case ast.IfExp(test):
            arms = [functools.partial(of, arm) for arm in (node.body, node.orelse)]
            kind = jnp.result_type(*map(jax.eval_shape, arms))
            return lax.cond(of(test) != 0, *(lambda arm=arm: arm().astype(kind) for arm in arms))
        case ast.Subscript(ast.Name(table), index):
            return names[table][tuple(int32(of(item)) for item in items(index))]
        case ast.Call(function, args):
            name = ast.unparse(function)
            return call(FUNCTIONS.get(name) or eval(name, {"jnp": jnp, "lax": lax}), *map(of, args))
    raise NotImplementedError(ast.unparse(node))


def call(function, *args):
    try:
        return function(*args)
    except (TypeError, ValueError):  # A spec may use a comparison as a number where JAX wants a cast.
        return function(*map(int32, args))


def items(node):
    return node.elts if isinstance(node, ast.Tuple) else [node]


def parse(text):
    return ast.parse(text, mode="eval").body


def index_map(operand, rank, params, tables):
    """The operand's map, as Pallas calls it. One that names no axis gives Python's own integers."""
    function = parse(operand["index_map"])

    def mapped(*args):
        names = {**params, **{axis.arg: arg for axis, arg in zip(function.args.args[:rank], args, strict=False)}}
        names |= zip(tables, args[rank:], strict=True)
        for binding in operand.get("let", []):
            name, value = binding.split(" = ", 1)
            names[name] = traced(parse(value), names)
        results = items(function.body)
        return tuple(r if (r := static(item, params)) is not None else int32(traced(item, names)) for item in results)

    return mapped


def static(node, params):
    """The value, if it is known before the kernel runs."""
    if ast.unparse(node).startswith("ds(") or any(
        isinstance(part, ast.Name) and part.id not in {*params, *FUNCTIONS, "jnp", "lax"} for part in ast.walk(node)
    ):
        return None
    with jax.core.eval_context():
        return int(traced(node, params))


def indexers(index, params, dynamic):
    """A chain of indexers. Lowering cannot see run-time values, so `dynamic` stands in for all of them."""

    def value(node):
        return None if node is None else dynamic if (known := static(node, params)) is None else known

    def one(node):
        match node:
            case ast.Constant(constant) if not isinstance(constant, int):
                return constant
            case ast.Slice(start, stop, step):
                return slice(value(start), value(stop), value(step))
            case ast.Call(ast.Name("ds"), args):
                return pl.ds(*map(value, args))
            case ast.List(entries):
                return lax.iota(np.int32, len(entries))
        return value(node)

    def chain(node):
        return [] if isinstance(node, ast.Name) else [*chain(node.value), tuple(map(one, items(node.slice)))]

    return chain(parse("ref" + index))


def view(ref, *how):
    return functools.reduce(lambda ref, indexer: ref.at[indexer], indexers(*how), ref)
