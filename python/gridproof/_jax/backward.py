"""Gives the equations of a backward pass their own lines.

JAX credits all that a `custom_vjp`'s backward function traces to the line of the forward call, kernels included.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from gridproof._jax.release import private
from gridproof._jax.shared import Shared


@contextlib.contextmanager
def _without_the_forward_line() -> Iterator[None]:
    ad, source_info = private("interpreters.ad"), private("source_info_util")
    rules = ad.primitive_transposes if ad.custom_lin_p in ad.primitive_transposes else ad.fancy_transposes
    transpose = rules[ad.custom_lin_p]

    def afresh(*args: Any, **params: Any) -> Any:
        names = source_info.current_name_stack()
        # This context cannot clear the line by itself, but puts back what it found.
        with source_info.user_context(None):
            source_info._source_info_context.context = source_info.new_source_info().replace(name_stack=names)
            return transpose(*args, **params)

    rules[ad.custom_lin_p] = afresh
    try:
        yield
    finally:
        rules[ad.custom_lin_p] = transpose


OWN_LINES = Shared(_without_the_forward_line)
