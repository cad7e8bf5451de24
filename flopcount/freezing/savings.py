"""The results of `densenet` and `freezeout`: one for each model and schedule."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

from flopcount.core import units
from flopcount.core.errors import InputError
from flopcount.core.limits import MAX_SWEEP_LAYERS, MAX_SWEEP_ROWS
from flopcount.core.progress import Progress
from flopcount.freezing.result import FreezeOutResult
from flopcount.freezing.study import Study
from flopcount.freezing.trainee import Counts, Trainee
from flopcount.freezing.zoo_trainee import ZooTrainee
from flopcount.models.freezeout import POWERS, Schedule, solve_t0, speedup
from flopcount.models.spec import Model
from flopcount.models.zoo.densenet import units_per_block
from flopcount.targets.loading import Function

_DENSENET_BC = re.compile(r"densenet-bc-(\d+)-(\d+)")
_LINEAR_FACTOR = 1.3  # their code gives no reason for it


def savings(
    targets: Sequence[Model | Function | str], study: Study, progress: Progress
) -> Iterator[FreezeOutResult]:
    """A string names a loss function."""
    layers = sum(len(target.layers) for target in targets if isinstance(target, Model))
    study.check()
    check_sweep(len(targets), layers, study)
    if study.verify:
        from flopcount.freezing.compiled_stages import compiled_stages, require_compiler

        require_compiler(study.device)
    split = None
    if study.data:
        from flopcount.data.load import load_dataset

        split = load_dataset(study.data).main
        study = study.replace(samples=study.samples or len(split))

    for target in targets:
        trainee = _trainee(target, study, progress)
        schedules, unreachable = _schedules(study, trainee.counts.stage_flops)
        rows = [_counted(trainee.counts, study, schedule, unreachable) for schedule in schedules]
        if study.measure or study.verify or study.device == "local":
            progress(_counted_sentence(rows), 0, 0)  # an answer, before the long wait
        if study.measure:
            from flopcount.freezing.cross_check import cross_check

            cross_check(trainee, study, rows, split, progress)
        elif study.device:
            from flopcount.freezing.forecast import forecast

            forecast(trainee, study, rows, progress)
        if study.verify:
            compiled_stages(trainee, study, rows, progress)
        yield from rows


def _trainee(target: Model | Function | str, study: Study, progress: Progress) -> Trainee:
    if isinstance(target, Model):
        return ZooTrainee(target, study.workload)
    from flopcount.freezing.function_trainee import FunctionTrainee

    return FunctionTrainee(target, study.given("batch").get("batch"), progress)


def _counted_sentence(rows: Sequence[FreezeOutResult]) -> str:
    """Of one model, at the t₀ of its first row."""
    own = {row.scale: row for row in reversed(rows)}
    savings = (
        f"{units.percent(row.saving_flops)} ({scale}, t₀ = {row.t0:.3g})"
        for scale, row in sorted(own.items(), key=lambda each: each[1].saving_flops)
    )
    return f"Counted for {rows[0].name}: FreezeOut saves {', '.join(savings)} of the FLOPs."


def check_sweep(models: int, layers: int, study: Study) -> None:
    schedules = len(study.t0) * len(study.scale)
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
        return [Schedule(t0, scale) for t0, scale in product(study.t0, study.scale)], []
    solved = {scale: solve_t0(study.target_saving, scale, flops) for scale in study.scale}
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
    counts: Counts, study: Study, schedule: Schedule, warnings: list[str]
) -> FreezeOutResult:
    saving = schedule.saving(counts.stage_flops)
    depth = growth = published = None
    if match := _DENSENET_BC.fullmatch(counts.name):
        depth, growth = int(match[1]), int(match[2])
        published = published_saving(depth, growth, schedule)
    return FreezeOutResult(
        name=counts.name,
        growth=growth,
        depth=depth,
        t0=schedule.t0,
        scale=schedule.scale,
        params=counts.params,
        forward_flops=sum(counts.forward_flops.values()),
        train_flops=counts.stage_flops[0],
        saving_published=published,
        saving_flops=saving,
        speedup_flops=speedup(saving),
        epochs=study.epochs,
        constant_time_epochs=study.epochs * speedup(saving),
        batch=counts.batch,
        precision=counts.precision,
        steps=study.steps(counts.batch),
        layer_costs=counts.forward_flops,
        stage_flops=counts.stage_flops,
        assumptions=list(counts.assumptions),
        warnings=[*counts.warnings, *warnings],
    )


def published_saving(depth: int, growth: int, schedule: Schedule) -> float:
    """The FreezeOut authors' own estimate, for a DenseNet-BC.

    It prices the backward pass like the forward, and leaves out the transitions and the head.
    """
    costs = [3 * 2 * growth * 1024 * 9]
    width = 2  # in multiples of the growth rate
    for area in (1024, 256, 64):
        for _ in range(units_per_block(depth, 6)):
            costs.append((4 * width + 36) * growth**2 * area)
            width += 1
        width //= 2
    t0, power = schedule.t0, POWERS[schedule.scale]
    backward = sum(c * (t0 + (1 - t0) * i / len(costs)) ** power for i, c in enumerate(costs))
    saving = 1 - (sum(costs) + backward) / (2 * sum(costs))
    return saving * _LINEAR_FACTOR if schedule.scale == "linear" else saving
