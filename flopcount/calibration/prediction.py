"""The predicted time that stands beside a measured one, from the cheapest source that has it."""

from collections.abc import Sequence
from typing import NamedTuple

import jax

from flopcount.calibration.machine import speeds_needed
from flopcount.calibration.measuring import kept_calibration, recalibrate
from flopcount.core.cost import Cost
from flopcount.core.rows import Progress
from flopcount.hardware.catalogue import recognise
from flopcount.hardware.speeds import check_precisions, seconds_on


class Prediction(NamedTuple):
    seconds: Sequence[float | None]  # of each cost
    assumptions: list[str]


def predict_here(costs: Sequence[Cost], may_calibrate: bool, progress: Progress) -> Prediction:
    """From the calibration that is kept, or the data sheet, or else a calibration made now."""
    needs = speeds_needed(*costs)
    calibration = kept_calibration()
    if not (calibration and calibration.covers(needs)):
        if listed := _from_data_sheet(costs):
            return listed
        if not may_calibrate:
            return Prediction([None] * len(costs), [])
        calibration = recalibrate(calibration, progress, needs)
    return Prediction(list(map(calibration.seconds, costs)), calibration.assumptions(costs[0]))


def _from_data_sheet(costs: Sequence[Cost]) -> Prediction | None:
    device = recognise(jax.local_devices()[0].device_kind)
    dtypes = {op.dtype for cost in costs for op in cost.ops if op.matmul_flops}
    if device is None or not all(map(device.supports, dtypes)):
        return None
    source = (
        f"Predictions are those for any {device.name}, from its data sheet and published runs. "
        "After flopcount calibrate, they are for this machine."
    )
    seconds = [seconds_on(cost, device) for cost in costs]
    return Prediction(seconds, [source, *check_precisions(costs[0], device)])
