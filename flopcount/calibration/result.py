"""The result of `calibrate`."""

from collections.abc import Sequence
from typing import TypedDict

from flopcount.core.result import Result


class FittedKernel(TypedDict):
    kind: str
    flops_per_s: float
    bytes_per_s: float
    launch_s: float


class FittedTiming(TypedDict):
    name: str
    median_s: float
    fitted_s: float


class CalibrationResult(Result):
    device: str
    peak_flops_per_s: float
    peak_bytes_per_s: float
    call_s: float
    fit_error: float
    kernels: Sequence[FittedKernel]
    untimed: Sequence[str] = ()
    microbenchmarks: Sequence[FittedTiming]
    calibration_s: float
    file: str | None
