"""How the metrics that are followed from run to run are named and written."""

from collections.abc import Callable
from typing import NamedTuple

from flopcount.core import units


class _Shown(NamedTuple):
    label: str
    unit: str
    show: Callable[[float], str]


METRICS = {
    "matmul_flops": _Shown("matmul FLOPs", "FLOP", units.flops),
    "flops": _Shown("FLOPs", "FLOP", units.flops),
    "bytes": _Shown("bytes moved", "B", units.size),
    "peak_memory_bytes": _Shown("peak memory", "B", units.size),
    "device_matmul_flops": _Shown("a device's matmul FLOPs", "FLOP", units.flops),
    "device_flops": _Shown("a device's FLOPs", "FLOP", units.flops),
    "collective_bytes": _Shown("collective bytes", "B", units.size),
    "resharded_bytes": _Shown("resharded arrays", "B", units.size),
    "flops_traced": _Shown("traced FLOPs", "FLOP", units.flops),
    "bytes_traced": _Shown("traced bytes", "B", units.size),
    "median_s": _Shown("time", "s", units.duration),
}


def change(ratio: float) -> str:
    """A ratio of new to old, never rounded to no change at all."""
    if ratio >= 10:
        return units.times(ratio)
    if ratio == 1:
        return "0%"
    return f"{ratio - 1:+.1%}" if abs(ratio - 1) >= 5e-4 else f"{100 * (ratio - 1):+.1g}%"
