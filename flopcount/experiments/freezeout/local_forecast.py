"""Every stage's step time on this machine, from its calibration."""

from dataclasses import replace

from flopcount.core.rows import Progress
from flopcount.core.workload import Workload
from flopcount.experiments.calibration import Calibration, local_calibration
from flopcount.experiments.freezeout.sampling import StageSample
from flopcount.predict.local.calibration import speeds_needed
from flopcount.trace.counter import count
from flopcount.training.steps import build_step
from flopcount.zoo.spec import Model

_STAGES = 4


def local_stage_seconds(
    model: Model, workload: Workload, progress: Progress
) -> tuple[list[float], Calibration, list[str]]:
    """With the assumptions. Steps are traced, since their kernels are chosen for the platform."""
    sample = StageSample.choose(model, workload, _STAGES)
    costs = []
    for done, frozen in enumerate(sample.stages):
        progress(f"Tracing {model.name}", done, len(sample.stages))
        step = build_step(model, replace(workload, frozen=frozen))
        costs.append(count(step.fn, *step.abstract_args))
    calibration = local_calibration(progress, speeds_needed(*costs))
    step_s = sample.fill(list(map(calibration.seconds, costs)))
    return step_s, calibration, calibration.assumptions(costs[0])
