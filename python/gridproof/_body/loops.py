"""`scan`, `while` and `parallel_loop`. What they carry becomes variables."""

from collections.abc import Sequence
from typing import Any

from gridproof._arrays.array import Array
from gridproof._body.evaluator import Unreadable, Value, scalar
from gridproof._body.transcriber import Handler, Transcriber
from gridproof._body.writer import Writer, held_by
from gridproof._code.statements import Lambda, Leave, Local, Statement, While, call
from gridproof._jax import compat, source
from gridproof._source.loops import counter_name
from gridproof._terms import build
from gridproof._terms.term import INT_MAX, Term


class _Carries:
    """Sets them to their initial values. One that the body hands back as it came needs no variable."""

    def __init__(self, out: Writer, initial: Sequence[Value], inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self._out, self._changing = out, [n for n in range(len(initial)) if inputs[n] is not outputs[n]]
        self.variables = out.variables("carry", [inputs[n].aval for n in self._changing])
        #: In the body, the values that an iteration starts with. After the loop, its results.
        self.values = list(initial)
        self.update(initial)
        for n, variable in zip(self._changing, self.variables, strict=True):
            self.values[n] = held_by(variable, inputs[n].aval)

    def update(self, values: Sequence[Value]) -> None:
        self._out.assign(self.variables, [values[n] for n in self._changing])


def _row(out: Writer, value: Value, position: Term) -> Value:
    if isinstance(value, Local):
        return out.define(value.shape[1:], "move", value, Lambda(len(value.shape) - 1, lambda rest: (position, *rest)))
    return value.row(position) if isinstance(value, Array) else None


def _scan(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    jaxpr, length, out = eqn.params["jaxpr"], body.sizes.term(eqn.params["length"]), body.out
    (fixed, carried), inner = compat.scan_counts(eqn), compat.opened(jaxpr)
    step = Local(counter_name(source.function_code(jaxpr)) or "step")
    carries = _Carries(out, args[fixed : fixed + carried], inner.invars[fixed:], inner.outvars)
    # Of the results that are stacked, only what they are made from is kept.
    out.assign([stacked := Local("stacked")], [None])
    row = build.sub(build.sub(length, 1), build.var(step)) if eqn.params["reverse"] else build.var(step)
    # 0 stands for all its iterations.
    unroll = int(eqn.params["unroll"]) or INT_MAX
    over = call("range", length, unroll=unroll if unroll > 1 and body.target == "tpu" else None)
    loop = Statement(over, source.of_equation(eqn), [step], pure=True, carries=carries.variables)
    with out.inside(loop):
        results = body.run(
            jaxpr, [*args[:fixed], *carries.values, *(_row(out, x, row) for x in args[fixed + carried :])]
        )
        out.assign([stacked], [out.define((), "blend", stacked, *out.operands(results[carried:]))])
        carries.update(results)
    reason = f"gridproof does not follow the result of `scan`{source.at(eqn)}"
    return [*carries.values, *(out.unknown(eqn, v.aval, reason, [stacked]) for v in eqn.outvars[carried:])]


def _parallel_loop(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    """SparseCore's `for` loop."""
    *bounds, consts, state = eqn.params["tree"].unflatten(args)
    (start, stop, stride), jaxpr, step = map(scalar, bounds), eqn.params["jaxpr"], Local("step")
    if (stride.value or 0) <= 0:
        raise Unreadable("a `parallel_loop` whose step is not a positive constant")
    inner, over = compat.opened(jaxpr), call("independent", start, stop, stride)
    carries = _Carries(body.out, state, inner.invars[len(inner.invars) - len(state) :], inner.outvars)
    with body.out.inside(Statement(over, source.of_equation(eqn), [step], pure=True, carries=carries.variables)):
        carries.update(body.run(jaxpr, [*consts, Array.scalar(build.var(step)), *carries.values]))
    return carries.values


def _while(body: Transcriber, eqn: Any, args: list[Value]) -> list[Value]:
    params, out, test = eqn.params, body.out, eqn.params["cond_jaxpr"]
    tested, fixed = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    if compat.opened(test).outvars[0].aval.shape:
        raise Unreadable("a condition or bound that is not an integer scalar")
    inner, block = compat.opened(params["body_jaxpr"]), list[Statement]()
    carries = _Carries(out, args[fixed:], inner.invars[fixed - tested :], inner.outvars)
    if carries.variables and (name := counter_name(source.function_code(inner))):
        carries.variables[0].hint = f"counter_{name}"
    out.add(While(line=source.of_equation(eqn), body=block, carries=carries.variables))
    with out.into(block):
        out.add(Leave(scalar(body.run(test, [*args[:tested], *carries.values])[0])))
        with out.lifetime():
            carries.update(body.run(params["body_jaxpr"], [*args[tested:fixed], *carries.values]))
    return carries.values


HANDLERS: dict[str, Handler] = {"scan": _scan, "while": _while, "parallel_loop": _parallel_loop}
