"""The speeds of a device in the catalogue: its data sheet, scaled by the fitted constants."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from flopcount.core.cost import Op
from flopcount.core.precisions import OPERAND_BYTES
from flopcount.core.step import Step
from flopcount.hardware.constants import Constants, Fit
from flopcount.hardware.device import Device
from flopcount.hardware.op_time import Speeds, Value

# A chip slows its clock to stay within its power limit. At one watt for each TFLOP/s of peak it
# sustains 83% of the peak, and the share goes as the fourth root of the power: that is within two
# points of the best matmul measured on the A100 at both 300 W and 400 W.
_SUSTAINED_AT_ONE_WATT = 0.83
_POWER_EXPONENT = 0.25
_SUSTAINED_IF_UNKNOWN = 0.85
_VECTOR_SHARE_IF_UNKNOWN = 1 / 32  # of the matrix units' peak
_FLOPS_PER_TRANSCENDENTAL = 4
# The faster a chip multiplies, beside how fast it fetches, the larger a product must be to keep it
# busy. Sizes are fitted for a chip that does this many FLOPs in the time it fetches one number.
_USUAL_BALANCE = 300


class Limits(NamedTuple):
    """What the hardware could do under perfect software."""

    flops_per_s: Mapping[str, Value]  # sustained, by the precision that is asked for
    bytes_per_s: Value
    vector_flops_per_s: Value
    double_slowdown: Value = 1.0


@lru_cache(maxsize=256)
def performance(device: Device, tags: tuple[str, ...], fit: Fit) -> tuple[Constants, Speeds]:
    constants = fit.constants(tags)
    return constants, speeds_of(limits_of(device), constants)


def check_precisions(step: Step, device: Device) -> list[str]:
    """Refuse contractions that the device can't run. Returns what is assumed of the others."""
    asked = (op.arithmetic for op in step.ops.each if op.matmul_flops or _is_double(op, device))
    notes = [*map(device.precision_assumption, dict.fromkeys(asked))]
    if device.is_tpu and any(op.flops and op.arithmetic == "fp64" for op in step.ops.each):
        notes.append("A TPU has no float64 units. Their emulation isn't timed, and is far slower.")
    return list(dict.fromkeys(filter(None, notes)))


def _is_double(op: Op, device: Device) -> bool:
    return bool(op.flops) and op.arithmetic == "fp64" and device.supports("fp64")


@lru_cache(maxsize=256)
def peaks_of(device: Device) -> Mapping[str, float]:
    return {name: device.peak_flops_per_s(name) for name in OPERAND_BYTES if device.supports(name)}


def limits_of(device: Device) -> Limits:
    share, peaks = _sustained_share(device), peaks_of(device)
    vector = device.peaks.get("fp32", _half_precision_peak(device) * _VECTOR_SHARE_IF_UNKNOWN)
    # Half as many numbers fill a vector, even where a matrix unit takes float64 at full speed.
    double_slowdown = max(vector / peaks.get("fp64", vector), 2)
    sustained = {name: peak * share for name, peak in peaks.items()}
    return Limits(sustained, device.bytes_per_s, vector, double_slowdown)


def speeds_of(limits: Limits, constants: Constants) -> Speeds:
    relative = dict.fromkeys(("fp8", "int8", "fp4"), constants.fp8_efficiency)
    vector = limits.vector_flops_per_s * constants.vector_efficiency
    return Speeds(
        flops_per_s={
            name: rate * constants.matmul_efficiency * relative.get(name, 1.0)
            for name, rate in limits.flops_per_s.items()
        },
        bytes_per_s=limits.bytes_per_s * constants.streaming,
        half_scale={
            name: rate * OPERAND_BYTES[name] / limits.bytes_per_s / _USUAL_BALANCE
            for name, rate in limits.flops_per_s.items()
        },
        vector_flops_per_s=vector,
        double_slowdown=limits.double_slowdown,
        elements_per_s=limits.vector_flops_per_s / constants.element_flops,
        transcendentals_per_s=vector / _FLOPS_PER_TRANSCENDENTAL,
        **{name: getattr(constants, name) for name in _TAKEN_AS_THEY_ARE},
    )


_TAKEN_AS_THEY_ARE = [name for name in Constants._fields if name in Speeds.__dataclass_fields__]


def _sustained_share(device: Device) -> float:
    peak = _half_precision_peak(device)
    if device.measured_bf16_flops_per_s:
        return min(1.0, device.measured_bf16_flops_per_s / peak)
    if device.watts:
        return min(
            1.0, _SUSTAINED_AT_ONE_WATT * float((device.watts * 1e12 / peak) ** _POWER_EXPONENT)
        )
    return 1.0 if device.is_tpu else _SUSTAINED_IF_UNKNOWN


def _half_precision_peak(device: Device) -> float:
    return device.peaks.get("bf16") or device.peaks.get("fp16") or max(device.peaks.values())
