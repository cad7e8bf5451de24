"""Timing real training steps at several freeze stages, and weighting them by the schedule."""

from collections.abc import Iterator, Sequence
from functools import partial

import jax
import numpy as np

from flopcount.calibration.prediction import predict_here
from flopcount.core.cost import Cost
from flopcount.core.errors import FlopcountError
from flopcount.core.progress import Progress
from flopcount.core.result import note
from flopcount.data.dataset import Split
from flopcount.freezing.groups import fewest_stages, grouped_cost
from flopcount.freezing.result import FreezeOutResult, TimedStage, schedule_of
from flopcount.freezing.sampling import StageSample
from flopcount.freezing.study import Study
from flopcount.freezing.trainee import Counts, Trainee
from flopcount.models.freezeout import speedup
from flopcount.targets.user_code import running
from flopcount.timing import allocator
from flopcount.timing.compiling import Lowering, compile_together, lower
from flopcount.timing.executables import compile_or_load
from flopcount.timing.profile import record
from flopcount.timing.sampling import Series
from flopcount.timing.statistics import FEWEST_SAMPLES
from flopcount.timing.subject import Subject, training_loop
from flopcount.timing.timer import Timing, time_interleaved
from flopcount.trace.counter import count_quietly

_SECONDS_A_STAGE, _MOST_SECONDS = 14, 120
_TIGHT = 0.04  # the width of the saving's interval at which timing stops early
_KEPT_BY_GROUPS = 0.9
_PROFILED_STEPS = 4


def cross_check(
    trainee: Trainee,
    study: Study,
    results: Sequence[FreezeOutResult],
    split: Split | None,
    progress: Progress,
) -> None:
    """Adds what is measured to each schedule's result. One set of timings serves them all."""
    name, sample = trainee.counts.name, StageSample.choose(trainee, study.stages)
    trainee.require_room(len(sample.stages))
    with running(name):
        subjects, costs = _compile(trainee, sample.stages, split, progress)

    max_time_s = min(_SECONDS_A_STAGE * len(subjects), _MOST_SECONDS)
    widest = min(map(schedule_of, results), key=lambda schedule: schedule.freeze_times(2)[0])

    def enough(series: Sequence[Series]) -> bool:
        samples = [own.samples_s for own in series]
        spent_s = sum(sum(own.samples_s) * own.calls_per_sample for own in series)
        progress(f"Timing {len(series)} stages of {name} in turn", int(spent_s), max_time_s)
        rounds = len(samples[0])
        if rounds < FEWEST_SAMPLES or rounds % (1 + rounds // 16):
            return False  # judging every round would crowd out short steps
        low, high = sample.saving(widest, samples)[1]
        return high - low <= _TIGHT

    timings = time_interleaved(subjects, max_time_s, enough)
    # The stages take turns, so what disturbs one disturbs all, and is said once.
    warnings = [f"timing {name}: {text}" for text in timings[0].warnings or timings[-1].warnings]
    stages = list(map(partial(_stage, trainee.counts), sample.stages, subjects, timings, costs))
    for stage in stages:
        if abs(stage["flops_traced"] - stage["flops_analytic"]) >= 1:
            warnings.append(
                f"with {stage['frozen']} layers frozen, the step that was timed doesn't have the "
                "FLOPs that were counted; this is a fault in flopcount"
            )

    subjects.clear()  # a calibration may need their memory
    predicted_s, assumptions = predict_here(costs, not study.no_calibrate, progress)
    for stage, seconds in zip(stages, predicted_s, strict=True):
        stage["predicted_s"] = seconds

    samples = [timing.samples_s for timing in timings]
    for result in results:
        result.device, result.stages, result.rounds = timings[0].device, stages, len(samples[0])
        _add_savings(result, sample, samples, stages)
        note(result, [*assumptions, *allocator.assumptions(result.device)], warnings)


def _compile(
    trainee: Trainee, frozen_counts: list[int], split: Split | None, progress: Progress
) -> tuple[list[Subject], list[Cost]]:
    steps = list(map(trainee.runnable, frozen_counts))

    jitted = [step.jitted() for step in steps]

    def lowerings(places: range) -> Iterator[Lowering]:
        for place in places:
            doing = f"Compiling {trainee.counts.name} with {frozen_counts[place]} layers frozen"
            progress(doing, place, len(steps))
            yield lower(jitted[place], steps[place].abstract_args)

    # As in a real run, the first stage does the autotuning, and the later ones reuse it.
    waves = (range(1), range(1, len(steps)))
    executables = [
        future.result()
        for wave in waves
        for future in compile_together(lowerings(wave), compile_or_load)
    ]
    subjects = [
        training_loop(executable, *trainee.arguments(step, split))
        for step, executable in zip(steps, executables, strict=True)
    ]
    # Afterwards, so that the tracing is in compile_s, and JAX still has its result.
    costs = [
        count_quietly(fn, step.abstract_args, None, strict=False)[0]
        for step, fn in zip(steps, jitted, strict=True)
    ]
    return subjects, costs


def _stage(counts: Counts, frozen: int, subject: Subject, timing: Timing, cost: Cost) -> TimedStage:
    size, xla = counts.batch, _xla_flops(subject)
    per_sample, rest = divmod(cost.matmul_flops, size)
    try:
        profiled = [] if jax.default_backend() == "cpu" else record(subject, _PROFILED_STEPS)
    except FlopcountError:  # another profiler is at work
        profiled = []
    return {
        "frozen": frozen,
        "flops_analytic": counts.stage_flops[frozen],
        "flops_traced": cost.matmul_flops / size if rest else per_sample,
        "flops_traced_all": cost.flops // size,
        "flops_xla": round(xla / size) if xla else None,
        "compile_s": subject.compile_s,
        "step_s": timing.median_s,
        "ci_s": list(timing.ci_s),
        "device_s": profiled[0].busy_s / _PROFILED_STEPS if profiled else None,
        "launches": round(len(profiled[0].ops) / _PROFILED_STEPS) if profiled else None,
        "predicted_s": None,
    }


def _xla_flops(subject: Subject) -> float | None:
    analysis = subject.compiled and subject.compiled.cost_analysis()
    flops: float = analysis.get("flops", -1) if isinstance(analysis, dict) else -1
    return flops if flops > 0 else None


def _add_savings(
    result: FreezeOutResult,
    sample: StageSample,
    samples: Sequence[Sequence[float]],
    stages: Sequence[TimedStage],
) -> None:
    schedule = schedule_of(result)
    saving, interval = sample.saving(schedule, samples)
    # Relative to the unfrozen step of the same round, as the saving is.
    ratios = np.median(np.array(samples) / samples[0], axis=1)
    relative = sample.fill(ratios.tolist())
    every = range(len(relative))
    compile_s = np.array(sample.by_layer([stage["compile_s"] for stage in stages]))
    shares = schedule.stage_shares(len(relative))
    steps_s = stages[0]["step_s"] * result.steps
    unfrozen_s = steps_s + compile_s[0]

    def net(gross: float, compiled: Sequence[int]) -> float:
        return float(1 - ((1 - gross) * steps_s + compile_s[compiled].sum()) / unfrozen_s)

    reached = sorted({0, *(stage for stage in every if shares[stage] > 0)})
    groups = fewest_stages(relative, shares, _KEPT_BY_GROUPS)
    lost_to_groups = grouped_cost(relative, shares, groups) - grouped_cost(relative, shares, every)
    predicted_s = [stage["predicted_s"] or 0 for stage in stages]
    result.saving_predicted = (
        schedule.saving(sample.fill(predicted_s)) if all(predicted_s) else None
    )
    result.saving_measured, result.saving_measured_ci = saving, list(interval)
    result.speedup_measured = speedup(saving)
    result.unfrozen_s, result.compile_s = float(unfrozen_s), float(compile_s[reached].sum())
    result.saving_net = net(saving, reached)
    result.freeze_groups, result.saving_net_grouped = (
        groups[1:],
        net(saving - lost_to_groups, groups),
    )
