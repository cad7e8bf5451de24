"""FreezeOut's saving in hours and dollars, on a device that needn't be here."""

from collections.abc import Sequence
from typing import NamedTuple

from flopcount.calibration.measuring import LOCAL
from flopcount.core import units
from flopcount.core.cost import Cost
from flopcount.core.rows import Progress, Row
from flopcount.freezing.study import Study
from flopcount.freezing.trainee import Trainee
from flopcount.hardware.catalogue import find_device
from flopcount.hardware.constants import published_fit
from flopcount.hardware.speeds import check_precisions, seconds_on
from flopcount.hardware.uncertainty import Case, step_range
from flopcount.models.freezeout import Schedule
from flopcount.targets.capacity import device_memory


class _Outlook(NamedTuple):
    device: str
    step_s: list[float]  # at every stage
    memory_bytes: float | None
    price: float | None
    assumptions: list[str]


def forecast(
    trainee: Trainee, study: Study, schedules: Sequence[Schedule], progress: Progress
) -> list[Row]:
    unfrozen = trainee.cost(0)
    device, step_s, memory_bytes, price, assumptions = (
        _here(trainee, study, progress)
        if study.device == LOCAL
        else _listed(trainee, study, unfrozen)
    )
    run_s = step_s[0] * study.steps(trainee.counts.batch)
    warnings = []
    if memory_bytes and unfrozen.peak_memory_bytes > memory_bytes:
        warnings.append(
            f"{trainee.counts.name} at batch {trainee.counts.batch} needs about "
            f"{units.size(unfrozen.peak_memory_bytes)}, and {device} has "
            f"{units.size(memory_bytes)}; see flopcount plan"
        )

    def dollars(seconds: float) -> float | None:
        return None if price is None else seconds / 3600 * price

    return [
        {
            "device": device,
            "saving_predicted": (saving := schedule.saving(step_s)),
            "unfrozen_s": run_s,
            "saved_s": saving * run_s,
            "unfrozen_usd": dollars(run_s),
            "saved_usd": dollars(saving * run_s),
            "assumptions": assumptions,
            "warnings": warnings,
        }
        for schedule in schedules
    ]


def _listed(trainee: Trainee, study: Study, unfrozen: Cost) -> _Outlook:
    assert study.device
    device = find_device(study.device)
    assumptions = check_precisions(unfrozen, device)
    call_s = seconds_on(Cost(), device)
    layers_s = trainee.stage_totals(lambda part: seconds_on(part, device) - call_s)
    price = device.usd_per_hour if study.price is None else study.price
    if price is None:
        assumptions.append(f"{device.name} has no listed price; give one with --price.")
    elif study.price is None:
        assumptions.append(f"{units.usd(price)} an hour is a default ({device.price_source}).")
    step_s = [call_s + seconds for seconds in layers_s]
    case, steps = Case(trainee.counts.domain, "jax", device), study.steps(trainee.counts.batch)
    low, high, doubts = step_range(step_s[0], case, published_fit())
    run_range = units.duration_range((low * steps, high * steps))
    assumptions += [
        f"The unfrozen run's 80% range is {run_range}; hours and dollars scale with it."
    ]
    assumptions += doubts
    return _Outlook(device.name, step_s, device.available_bytes, price, assumptions)


def _here(trainee: Trainee, study: Study, progress: Progress) -> _Outlook:
    from flopcount.freezing.local_forecast import local_stage_seconds

    step_s, calibration, assumptions = local_stage_seconds(trainee, study.stages, progress)
    return _Outlook(calibration.device, step_s, device_memory().bytes, study.price, assumptions)
