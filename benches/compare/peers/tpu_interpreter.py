"""JAX's TPU interpreter, with blocks of one element. It tries one instance, and only on the smallest grids."""

from collections.abc import Callable
from typing import Any

from ..index_map import AXES, IndexMap, Inexpressible

LONGEST = 2**11


def prepare(index_map: IndexMap) -> Callable[[], bool]:
    # It stops at the first block out of bounds, which is another rule.
    wraps = any(index_map.may_wrap(result.args[0]) for result in index_map.trees() if result.args)
    if index_map.steps() > LONGEST or index_map.safe is None or index_map.tables or wraps:
        raise Inexpressible
    # Imported here, in the child: a process that has started JAX cannot fork.
    import jax
    import jax.numpy as jnp
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import tpu as pltpu

    def kernel(out: Any) -> None:
        out[...] = jnp.ones_like(out)

    names = {"min": jnp.minimum, "max": jnp.maximum, "where": jnp.where, "div": jax.lax.div, "rem": jax.lax.rem}
    text = f"lambda {', '.join(AXES[: len(index_map.grid)])}: tuple([{index_map.results}])"
    shape = index_map.shape or [min(index_map.range(result)[1] + 1, LONGEST) for result in index_map.trees()]
    call = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(shape, jnp.float32),
        grid=tuple(index_map.sizes()),
        out_specs=pl.BlockSpec([1] * len(shape), eval(text, {"N": index_map.largest_n, **names})),
        interpret=pltpu.InterpretParams(),
    )
    compiled = jax.jit(call).lower().compile()

    def decide() -> bool:
        try:
            compiled().block_until_ready()
        except Exception as error:
            pltpu.reset_tpu_interpret_mode_state()
            if "Revisited block" not in str(error):
                raise
            return False
        return True

    return decide
