"""The memory that a kernel's body can name."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from gridproof._arrays.array import Array, Index
from gridproof._jax.unions import Member
from gridproof._terms.term import Variable

_SPACES = dict.fromkeys(["any", "hbm", "host", "gmem"], "global")
_SPACES |= {"vmem": "vmem", "vmem_shared": "vmem", "smem": "smem", "key": "smem", "tmem": "tmem", "regs": "registers"}


@dataclass(eq=False)
class Ref(Variable):
    """Its `hint` is what reports call it. The fields that are None have the language's defaults."""

    aval: Any = None
    shape: Index = ()
    space: str | None = None
    owner: str | None = None
    #: The caller gives it its first contents.
    given: bool = False
    #: The caller passes it, but made it with `empty`.
    blank: bool = False
    #: Those contents, if they are integers. For a block, those of the whole array.
    contents: Array | None = None
    output: bool = False
    #: The caller reads it, if it is an output.
    kept: bool = True
    #: Which of its elements the caller uses, if not all. For a block, those of the whole array.
    matters: Array | None = None
    #: For an output, the input that is the same memory.
    alias: Ref | None = None
    #: The tiling and swizzle that it was allocated with.
    layout: dict[str, Any] = field(default_factory=dict)
    #: For a union whose members are named by position: each, and its layout.
    members: list[Member] = field(default_factory=list)
    member_layouts: list[dict[str, Any]] = field(default_factory=list)
    #: It exists before the kernel starts.
    persistent: bool = False
    #: For a barrier, its entry's own keys.
    barrier: dict[str, Any] | None = None
    #: For a barrier that only one block has: the axis of the cluster on which that block is the first.
    led_on: Hashable | None = None

    @property
    def kind(self) -> str:
        if self.barrier is not None:
            return "barrier"
        if "sem" in (name := str(self.aval.dtype)):
            return "dma_semaphore" if "dma" in name else "semaphore"
        return "accumulator" if "Accumulator" in type(self.aval).__name__ else "data"


def jax_space(aval: Any) -> str:
    """JAX's name for a ref's memory space, whichever core it belongs to."""
    return str(getattr(aval.memory_space, "memory_space", aval.memory_space))


def space_of(aval: Any) -> str | None:
    return _SPACES.get(jax_space(aval))
