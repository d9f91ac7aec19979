"""The hardware's own barriers, which no ref of the kernel stands for."""

from typing import Any

from gridproof._body.transcriber import Transcriber
from gridproof._code.refs import Ref
from gridproof._code.statements import Code, bracketed, call
from gridproof._terms import build
from gridproof._terms.term import Term

_WARP, _WARPGROUP, _BARRIERS = 32, 128, 16
_BY_NUMBER = "named barrier"


def _ref(body: Transcriber, label: str, arrivals: int, **fields: Any) -> Ref:
    if label not in body.named_barriers:
        body.named_barriers[label] = Ref(label, barrier={"arrivals": arrivals, "named": True}, **fields)
        body.out.transcript.refs.append(body.named_barriers[label])
    return body.named_barriers[label]


def _meet(body: Transcriber, eqn: Any, barrier: Code, *, arrivals: int = 1, waits: bool = True) -> None:
    for function in ["arrive"] * arrivals + ["wait_phase"] * waits:
        body.out.do(eqn, call(function, barrier))


def of_block(body: Transcriber, eqn: Any) -> None:
    """All the threads of a block meet."""
    if body.position.in_a_warp:
        body.out.unordered(eqn, "a barrier of the whole block that single warps wait at")
    elif body.position.thread_count > 1:
        _meet(body, eqn, _ref(body, "block barrier", body.position.thread_count))


def of_subcores(body: Transcriber, eqn: Any) -> None:
    """All the subcores of one SparseCore meet."""
    count = body.position.named_axes[body.position.cores[1]][1].value or 1
    _meet(body, eqn, _ref(body, "subcore barrier", count, owner=body.position.owner_of_subcores()))


def by_number(body: Transcriber, eqn: Any, number: Term | None, lanes: int, *, waits: bool) -> None:
    """`bar.sync` or `bar.arrive`, for so many CUDA threads."""
    own = _WARP if body.position.in_a_warp else _WARPGROUP
    if lanes == own and waits:
        # It only gathers the lanes of one thread, which a program takes to run in step.
        return
    unit = _WARP if lanes % _WARPGROUP else _WARPGROUP
    if number is None or lanes <= 0 or lanes % _WARP or own < unit:
        body.out.unordered(eqn, "this use of a named barrier")
        return
    label = f"{_BY_NUMBER} of {lanes}"
    if any(other.startswith(_BY_NUMBER) and other != label for other in body.named_barriers):
        reason = "gridproof does not check that named barriers of different sizes have different numbers"
        body.out.doubt(eqn, ["deadlock", "buffer-race"], reason)
    barriers = _ref(body, label, lanes // unit, shape=(build.const(_BARRIERS),))
    # JAX itself uses number 0 for the block, and the next ones for its warpgroups.
    taken = build.binary(
        "|", build.binary("<=", number, body.position.thread_count), build.binary(">=", number, _BARRIERS)
    )
    if taken.value != 0:
        with body.out.when(taken):
            body.out.unordered(eqn, "a named barrier that JAX also uses, or that does not exist")
    _meet(body, eqn, (barriers, bracketed([number])), arrivals=own // unit, waits=waits)
