"""The accelerators that `device=` can name."""

from dataclasses import dataclass

from gridproof import _native


@dataclass(frozen=True)
class Device:
    """It has what kernels ask of a `jax.Device`."""

    device_kind: str
    platform: str
    #: As specs have it.
    name: str = "any"
    num_cores: int = 1
    core_count: int = 1
    compute_capability: str | None = None
    shared_memory_per_block_optin: int | None = None
    id: int = 0
    process_index: int = 0
    slice_index: int = 0
    core_on_chip: int = 0

    @property
    def coords(self) -> list[int]:
        return [self.id, 0, 0]

    def memory_stats(self) -> None:
        """JAX's own answer for a device that keeps none."""


def find(name: str) -> Device:
    if not isinstance(name, str) or (found := _native.find_device(name)) is None:
        raise ValueError(f"unknown device {name!r}; expected one of: {', '.join(_native.DEVICES)}")
    own, kind, cores, gpu = found
    return Device(kind, "gpu" if gpu else "tpu", own, cores, cores, *gpu or ())
