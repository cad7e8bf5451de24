"""FreezeOut's saving in hours and dollars, on a device that needn't be here."""

from collections.abc import Sequence
from typing import NamedTuple

from flopcount.core import units
from flopcount.core.cost import Cost
from flopcount.core.progress import Progress
from flopcount.core.result import note
from flopcount.core.step import Step
from flopcount.freezing.result import FreezeOutResult, schedule_of
from flopcount.freezing.study import Study
from flopcount.freezing.trainee import Trainee
from flopcount.hardware.catalogue import LOCAL, find_device
from flopcount.hardware.constants import published_fit
from flopcount.hardware.speeds import check_precisions
from flopcount.hardware.step_time import seconds_on
from flopcount.hardware.uncertainty import Case, step_range


class _Outlook(NamedTuple):
    device: str
    step_s: list[float]  # at every stage
    needed_bytes: int
    memory_bytes: float | None
    price: float | None
    assumptions: list[str]


def forecast(
    trainee: Trainee, study: Study, results: Sequence[FreezeOutResult], progress: Progress
) -> None:
    device, step_s, needed, memory_bytes, price, assumptions = (
        _here(trainee, study, progress) if study.device == LOCAL else _listed(trainee, study)
    )
    run_s = step_s[0] * study.steps(trainee.counts.batch)
    warnings = []
    if memory_bytes and needed > memory_bytes:
        warnings.append(
            f"{trainee.counts.name} at batch {trainee.counts.batch} needs about "
            f"{units.size(needed)}, and {device} has "
            f"{units.size(memory_bytes)}; see flopcount plan"
        )

    def dollars(seconds: float) -> float | None:
        return None if price is None else seconds / 3600 * price

    for result in results:
        result.device = device
        result.saving_predicted = saving = schedule_of(result).saving(step_s)
        result.unfrozen_s, result.saved_s = run_s, saving * run_s
        result.unfrozen_usd, result.saved_usd = dollars(run_s), dollars(saving * run_s)
        note(result, assumptions, warnings)


def _listed(trainee: Trainee, study: Study) -> _Outlook:
    assert study.device
    device = find_device(study.device)
    unfrozen = trainee.step(0, device.is_tpu)
    assumptions = check_precisions(unfrozen.ops.each, device)
    if any(op.primitive == "softmax" for op in unfrozen.ops.each):
        assumptions.append("Attention writes out its scores, as in the step that --measure times.")
    call_s = seconds_on(Step.of(Cost()), device)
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
    needed = unfrozen.memory.total
    return _Outlook(device.name, step_s, needed, device.available_bytes, price, assumptions)


def _here(trainee: Trainee, study: Study, progress: Progress) -> _Outlook:
    """From the calibration. Steps are traced, since their kernels are chosen for the platform."""
    from flopcount.calibration.machine import speeds_needed
    from flopcount.calibration.measuring import local_calibration
    from flopcount.freezing.sampling import StageSample
    from flopcount.targets.capacity import device_memory
    from flopcount.trace.counter import count_quietly

    sample = StageSample.choose(trainee, study.stages)
    costs = []
    for done, step in enumerate(map(trainee.runnable, sample.stages)):
        progress(f"Tracing {trainee.counts.name}", done, len(sample.stages))
        costs.append(count_quietly(step.fn, step.abstract_args, None, strict=False)[0])
    calibration = local_calibration(progress, speeds_needed(*costs))
    step_s = sample.fill([calibration.seconds(Step.of(cost)) for cost in costs])
    assumptions = calibration.assumptions(costs[0])
    needed, room = trainee.step(0).memory.total, device_memory().bytes
    return _Outlook(calibration.device, step_s, needed, room, study.price, assumptions)
