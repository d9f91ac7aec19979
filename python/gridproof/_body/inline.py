"""`inline_mgpu`, as the barriers and fences that its function emits."""

from typing import Any

from gridproof._body import named_barriers
from gridproof._body.evaluator import Value, scalar
from gridproof._body.transcriber import Transcriber
from gridproof._code.refs import Ref
from gridproof._code.statements import call, quoted
from gridproof._jax import emitted
from gridproof._terms import build
from gridproof._terms.term import Term

_HOPPER = "9.0"


def transcribe(body: Transcriber, eqn: Any, args: list[Value]) -> None:
    name, capability = eqn.primitive.name, (body.device and body.device.compute_capability) or _HOPPER
    if any(isinstance(arg, Ref) for arg in args):
        body.out.opaque(eqn, f"gridproof does not know what `{name}` does with its refs", args)
    elif (instructions := emitted.instructions(eqn, capability)) is None:
        body.out.opaque(eqn, f"gridproof does not know what `{name}` puts in order", optional=True)
    else:
        for instruction in instructions:
            _instruction(body, eqn, instruction, args)


def _term(operand: emitted.Operand | None, args: list[Value]) -> Term | None:
    if isinstance(operand, emitted.Argument):
        return scalar(args[operand.position])
    return None if operand is None else build.const(operand)


def _instruction(body: Transcriber, eqn: Any, instruction: emitted.Instruction, args: list[Value]) -> None:
    if isinstance(instruction, emitted.Plain):
        body.out.do(eqn, call(instruction.function, quoted(instruction.word)))
        return
    test = _term(instruction.predicate, args) or build.TRUE
    with body.out.when(test if test.boolean else build.binary("!=", test, 0)):
        if instruction.lanes is None:
            named_barriers.of_block(body, eqn)
        else:
            number = _term(instruction.number, args)
            named_barriers.by_number(body, eqn, number, instruction.lanes, waits=instruction.waits)
