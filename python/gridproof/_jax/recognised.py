"""Says when an equation has something that gridproof does not model, so that it is never passed over in silence."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

from gridproof._jax import vocabulary


def unrecognised(eqn: Any) -> str | None:
    """A phrase such as "the parameter `foo` of `dma_start`". The equations inside `eqn` are not looked at."""
    name = eqn.primitive.name
    known = vocabulary.PARAMETERS.get(name)
    if known is None:
        return f"the primitive `{name}`, which has effects" if eqn.effects and _acts_unseen(eqn) else None
    if not known.issuperset(eqn.params):
        return f"the parameter `{min(eqn.params.keys() - known)}` of `{name}`"
    if name == "mul" and _widens_unsigned(eqn):
        return "the parameter `out_dtype` of `mul`"
    for part in _parts(eqn.params) if name in vocabulary.LAUNCHES else ():
        if found := _strange(part):
            return f"{found} in `{name}`"
    return None


def _acts_unseen(eqn: Any) -> bool:
    """An unknown primitive that takes a ref is reported where its refs are followed."""
    if eqn.primitive.name in vocabulary.HARMLESS or any(hasattr(atom.aval, "inner_aval") for atom in eqn.invars):
        return False
    # This effect only says which named axes a collective is over.
    return any(type(effect).__name__ != "NamedAxisEffect" for effect in eqn.effects)


def _widens_unsigned(eqn: Any) -> bool:
    """A `uint32` is kept as its bits, which are not its value in a wider type."""
    return bool(eqn.params.get("out_dtype") is not None and eqn.invars[0].aval.dtype == "uint32") and (
        eqn.outvars[0].aval.dtype in ("int64", "uint64")
    )


def _parts(params: dict[str, Any]) -> Iterator[Any]:
    """The objects that describe a launch."""
    yield from (params.get("compiler_params"), params.get("mesh"), *params.get("meshes", ()))
    for grid in (params.get("grid_mapping"), *params.get("grid_mappings", ())):
        yield grid
        for block in getattr(grid, "block_mappings", ()):
            yield from (block, block.pipeline_mode, *block.block_shape)


def _strange(part: Any) -> str | None:
    if part is None:
        return None
    kind: Any = type(part)
    if found := _strange_class(kind):
        return found
    used = next((field for field in vocabulary.UNMODELLED_FIELDS if getattr(part, field, None) is not None), None)
    return used and f"the field `{used}` of `{kind.__name__}`"


@functools.cache
def _strange_class(kind: type) -> str | None:
    # A subclass is judged by the fields that it adds.
    names = (f"{base.__module__.removeprefix('jax._src.pallas.')}.{base.__name__}" for base in kind.__mro__)
    known = next((vocabulary.FIELDS[name] for name in names if name in vocabulary.FIELDS), None)
    if known is None:
        return f"the class `{kind.__name__}`"
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    new = next((field.name for field in fields if field.name not in known), None)
    return new and f"the field `{new}` of `{kind.__name__}`"
