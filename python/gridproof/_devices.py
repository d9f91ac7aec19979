"""The accelerators that `device=` can name."""

import re
from dataclasses import dataclass

#: By the name that people use: the `device_kind`, the number of SMs and the compute capability.
_GPUS = {
    "A100": ("NVIDIA A100-SXM4-80GB", 108, "8.0"),
    "H100": ("NVIDIA H100 80GB HBM3", 132, "9.0"),
    "H200": ("NVIDIA H200", 132, "9.0"),
    "GH200": ("NVIDIA GH200 480GB", 132, "9.0"),
    "B200": ("NVIDIA B200", 148, "10.0"),
    "GB200": ("NVIDIA GB200", 152, "10.0"),
}
#: The `device_kind`, and the cores that one device has.
_TPUS = {
    "v2": ("TPU v2", 1),
    "v3": ("TPU v3", 1),
    "v4": ("TPU v4", 2),
    "v5e": ("TPU v5 lite", 1),
    "v5p": ("TPU v5", 2),
    "v6e": ("TPU v6 lite", 1),
    "7x": ("TPU7x", 1),
}


@dataclass(frozen=True)
class Device:
    device_kind: str
    platform: str
    num_cores: int = 1
    core_count: int = 1
    compute_capability: str | None = None
    id: int = 0
    process_index: int = 0


def _plain(name: str) -> str:
    return re.sub(r"nvidia|tpu|[\s_-]", "", name.lower()).removeprefix("v")


def find(name: str) -> Device:
    known = {short: Device(kind, "gpu", sms, sms, capability) for short, (kind, sms, capability) in _GPUS.items()}
    known |= {f"TPU {short}": Device(kind, "tpu", cores, cores) for short, (kind, cores) in _TPUS.items()}
    for short, device in known.items():
        if isinstance(name, str) and _plain(name) in (_plain(short), _plain(device.device_kind)):
            return device
    raise ValueError(f"unknown device {name!r}; expected one of: {', '.join(known)}")
