"""The rows of `densenet` and `freezeout`: one for each model and schedule."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from flopcount.analytic.freezeout import Schedule, solve_t0, speedup, stage_flops
from flopcount.analytic.model_cost import layer_costs
from flopcount.analytic.published import published_saving
from flopcount.core import units
from flopcount.core.errors import InputError
from flopcount.core.limits import (
    MAX_EPOCHS,
    MAX_SAMPLES,
    MAX_SWEEP_LAYERS,
    MAX_SWEEP_ROWS,
    MAX_WIDTH,
    within,
)
from flopcount.core.rows import Progress, Row
from flopcount.core.workload import Workload
from flopcount.zoo.densenet import densenet_bc, units_per_block
from flopcount.zoo.spec import Model

_DENSENET_BC = re.compile(r"densenet-bc-(\d+)-(\d+)")
_CIFAR_SAMPLES = 50_000


@dataclass(frozen=True)
class Study:
    workload: Workload
    scales: Sequence[str]
    t0s: Sequence[float]
    target_saving: float | None  # solved for, in the place of t0s
    epochs: int
    samples: int | None  # in an epoch; by default those of the data, or CIFAR's
    data: Path | None
    device: str | None  # to predict for
    price: float | None
    measure: bool
    calibrate: bool  # if the prediction beside a measurement needs it
    stages: int | None  # how many to time; None for all

    def __post_init__(self) -> None:
        within("epochs", self.epochs, 1, MAX_EPOCHS)
        for t0 in self.t0s:
            Schedule(t0)
        if self.samples is not None:
            within("samples", self.samples, 1, MAX_SAMPLES)
        if self.target_saving is not None and not 0 < self.target_saving < 1:
            raise InputError(
                f"the target saving must lie between 0 and 1, like 20%, not {self.target_saving:g}"
            )
        if self.stages is not None and self.stages < 2:
            raise InputError(f"both ends are timed, so stages must be 2 or more, not {self.stages}")
        if self.measure and self.device not in (None, "local"):
            raise InputError(
                f"--measure times this machine and --device predicts for {self.device}: "
                "run them one at a time"
            )

    @property
    def steps(self) -> int:
        return self.epochs * -(-(self.samples or _CIFAR_SAMPLES) // self.workload.batch)


def densenets(
    growths: Sequence[int], depths: Sequence[int], classes: int, study: Study
) -> list[Model]:
    within("classes", classes, 1, MAX_WIDTH)
    layers = sum(3 * units_per_block(depth, 6) + 4 for depth in depths)
    _check_sweep(len(growths) * len(depths), len(growths) * layers, study)
    return [
        densenet_bc(depth, growth, classes=classes) for growth, depth in product(growths, depths)
    ]


def freezeout_rows(models: Sequence[Model], study: Study, progress: Progress) -> Iterator[Row]:
    _check_sweep(len(models), sum(len(model.layers) for model in models), study)
    if study.measure or study.device == "local":
        from flopcount.timing.allocator import keep_freed_memory

        kept_memory = keep_freed_memory()
    split = None
    if study.data:
        from flopcount.data.load import load_dataset

        split = load_dataset(study.data).main
        study = replace(study, samples=study.samples or len(split))

    for model in models:
        flops = stage_flops(model, study.workload)
        schedules, unreachable = _schedules(study, flops)
        rows = [_counted(model, study, schedule, flops, unreachable) for schedule in schedules]
        extras: Sequence[Row] = [{}] * len(rows)
        if study.measure:
            from flopcount.experiments.freezeout.cross_check import cross_check

            extras = cross_check(model, study, schedules, split, kept_memory, progress)
        elif study.device:
            from flopcount.experiments.freezeout.forecast import forecast

            extras = forecast(model, study, schedules, progress)
        for row, extra in zip(rows, extras, strict=True):
            yield row | extra | {"warnings": [*row["warnings"], *extra.get("warnings", ())]}


def _check_sweep(models: int, layers: int, study: Study) -> None:
    schedules = len(study.t0s) * len(study.scales)
    if models * schedules > MAX_SWEEP_ROWS:
        raise InputError(
            f"this sweep has {models * schedules:,} rows, and the limit is {MAX_SWEEP_ROWS:,}"
        )
    if layers > MAX_SWEEP_LAYERS:
        raise InputError(
            f"this sweep's models have {layers:,} layers, and the limit is {MAX_SWEEP_LAYERS:,}"
        )


def _schedules(study: Study, flops: Sequence[int]) -> tuple[list[Schedule], list[str]]:
    """The schedules to show, and why any scale is missing from them."""
    if study.target_saving is None:
        return [Schedule(t0, scale) for t0, scale in product(study.t0s, study.scales)], []
    solved = {scale: solve_t0(study.target_saving, scale, flops) for scale in study.scales}
    unreachable = [
        f"{scale} saves at most {units.percent(Schedule(0, scale).saving(flops))}, with t0 = 0"
        for scale, t0 in solved.items()
        if t0 is None
    ]
    if len(unreachable) == len(solved):
        target = units.percent(study.target_saving)
        raise InputError(f"no schedule saves {target}: {'; '.join(unreachable)}")
    return [Schedule(t0, scale) for scale, t0 in solved.items() if t0 is not None], unreachable


def _counted(
    model: Model, study: Study, schedule: Schedule, flops: list[int], warnings: list[str]
) -> Row:
    forward = layer_costs(model, Workload("infer"))
    saving = schedule.saving(flops)
    depth = growth = published = None
    if match := _DENSENET_BC.fullmatch(model.name):
        depth, growth = int(match[1]), int(match[2])
        published = published_saving(depth, growth, schedule)
    return {
        "name": model.name,
        "growth": growth,
        "depth": depth,
        "t0": schedule.t0,
        "scale": schedule.scale,
        "params": sum(cost.params for cost in forward),
        "forward_flops": sum(cost.matmul_flops for cost in forward),
        "train_flops": flops[0],
        "saving_published": published,
        "saving_flops": saving,
        "speedup_flops": speedup(saving),
        "epochs": study.epochs,
        "constant_time_epochs": study.epochs * speedup(saving),
        "batch": study.workload.batch,
        "precision": study.workload.precision,
        "steps": study.steps,
        "layer_costs": {
            layer.name: cost.matmul_flops for layer, cost in zip(model.layers, forward, strict=True)
        },
        "stage_flops": flops,
        "warnings": warnings,
    }
