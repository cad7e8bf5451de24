"""``flopcount.utilisation``: how much of the hardware's peak a step uses."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

from flopcount.core import units
from flopcount.core.cost import Cost
from flopcount.core.errors import FlopcountWarning, InputError
from flopcount.hardware.catalogue import find_device

_ATTENTION = "attention scores count in full, masked ones included"
_ABOVE_PEAK = (
    "utilisation is above 100%: check the device and how many there are, and that the step was "
    "timed after block_until_ready"
)


@dataclass(frozen=True)
class Utilisation:
    mfu: float  # model FLOPs utilisation, which leaves recomputation out
    hfu: float  # hardware FLOPs utilisation, which counts it
    peak_flops_per_s: float  # of all the devices together
    attention: str = _ATTENTION  # the convention, as causal ones give lower figures

    def __str__(self) -> str:
        return (
            f"MFU {units.percent(self.mfu)}, HFU {units.percent(self.hfu)} of "
            f"{units.flops_per_s(self.peak_flops_per_s)} ({self.attention})"
        )


def utilisation(
    cost: Cost, step_s: float, device: str | float, devices: int | None = None
) -> Utilisation:
    """The share of peak that the ``matmul_flops`` of ``cost`` reach, if they take ``step_s``.

    ``device`` is a name from ``flopcount list devices``, or one device's peak in FLOP/s. For a
    name, the peak is the dense one for the dtype that holds most of the FLOPs. ``cost`` is that of
    the whole step, across all ``devices``, which are JAX's: a TPU v3 or v7 chip is two. By
    default they are ``cost.devices``. Calls after the first take microseconds.
    """
    if not isinstance(cost, Cost):
        raise InputError(f"utilisation needs a Cost from count first, not a {type(cost).__name__}")
    devices = cost.devices if devices is None else devices
    if not _positive("devices", devices).is_integer():
        raise InputError(f"devices must be a whole number, not {devices!r}")
    if isinstance(device, str):
        peak = find_device(device).as_jax_device().peak_flops_per_s(cost.matmul_dtype or "bfloat16")
    else:
        peak = _positive("a device's peak", device)
    possible = peak * devices * _positive("step_s", step_s)
    if cost.matmul_flops > possible:
        warnings.warn(_ABOVE_PEAK, FlopcountWarning, stacklevel=2)
    return Utilisation(cost.model_flops / possible, cost.matmul_flops / possible, peak * devices)


def _positive(name: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 < number < math.inf or isinstance(value, str):
        raise InputError(f"{name} must be a number above 0, not {value!r}")
    return number
