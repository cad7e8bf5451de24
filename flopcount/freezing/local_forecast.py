"""Every stage's step time on this machine, from its calibration."""

from flopcount.calibration.machine import Calibration, speeds_needed
from flopcount.calibration.measuring import local_calibration
from flopcount.core.rows import Progress
from flopcount.freezing.sampling import StageSample
from flopcount.freezing.trainee import Trainee
from flopcount.trace.counter import count_quietly


def local_stage_seconds(
    trainee: Trainee, stages: int | None, progress: Progress
) -> tuple[list[float], Calibration, list[str]]:
    """With the assumptions. Steps are traced, since their kernels are chosen for the platform."""
    sample = StageSample.choose(trainee, stages)
    costs = []
    for done, step in enumerate(map(trainee.step, sample.stages)):
        progress(f"Tracing {trainee.counts.name}", done, len(sample.stages))
        costs.append(count_quietly(step.fn, step.abstract_args, None, strict=False)[0])
    calibration = local_calibration(progress, speeds_needed(*costs))
    step_s = sample.fill(list(map(calibration.seconds, costs)))
    return step_s, calibration, calibration.assumptions(costs[0])
