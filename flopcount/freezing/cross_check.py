"""Timing real training steps at several freeze stages, and weighting them by the schedule."""

from collections.abc import Iterator, Sequence

import jax
import numpy as np

from flopcount.calibration.prediction import predict_here
from flopcount.core.cost import Cost
from flopcount.core.errors import FlopcountError
from flopcount.core.rows import Progress, Row
from flopcount.data.dataset import Split
from flopcount.freezing.groups import fewest_stages, grouped_cost
from flopcount.freezing.sampling import StageSample
from flopcount.freezing.study import Study
from flopcount.freezing.trainee import Trainee
from flopcount.models.freezeout import Schedule, speedup
from flopcount.targets.user_code import running
from flopcount.timing import allocator
from flopcount.timing.compiling import Lowering, compile_together, lower
from flopcount.timing.executables import compile_or_load
from flopcount.timing.profile import record
from flopcount.timing.sampling import Series
from flopcount.timing.statistics import FEWEST_SAMPLES
from flopcount.timing.subject import Subject, training_loop
from flopcount.timing.timer import time_interleaved
from flopcount.trace.counter import count_quietly

_SECONDS_A_STAGE, _MOST_SECONDS = 14, 120
_TIGHT = 0.04  # the width of the saving's interval at which timing stops early
_KEPT_BY_GROUPS = 0.9
_PROFILED_STEPS = 4


def cross_check(
    trainee: Trainee,
    study: Study,
    schedules: Sequence[Schedule],
    split: Split | None,
    progress: Progress,
) -> list[Row]:
    """What measuring adds to each schedule's row. One set of timings serves them all."""
    name, sample = trainee.counts.name, StageSample.choose(trainee, study.stages)
    trainee.require_room(len(sample.stages))
    with running(name):
        subjects, stages, costs = _compile(trainee, sample.stages, split, progress)

    max_time_s = min(_SECONDS_A_STAGE * len(subjects), _MOST_SECONDS)
    widest = min(schedules, key=lambda schedule: schedule.freeze_times(2)[0])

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
    for stage, subject, timing in zip(stages, subjects, timings, strict=True):
        stage |= {"step_s": timing.median_s, "ci_s": timing.ci_s, **_on_device(subject)}
        if abs(stage["flops_traced"] - stage["flops_analytic"]) >= 1:
            warnings.append(
                f"with {stage['frozen']} layers frozen, the step that was timed doesn't have the "
                "FLOPs that were counted; this is a fault in flopcount"
            )

    subjects.clear()  # a calibration may need their memory
    predicted_s, assumptions = predict_here(costs, not study.no_calibrate, progress)
    for stage, seconds in zip(stages, predicted_s, strict=True):
        stage["predicted_s"] = seconds

    shared = {
        "device": timings[0].device,
        "stages": stages,
        "rounds": len(timings[0].samples_s),
        "warnings": warnings,
        "assumptions": [*assumptions, *allocator.assumptions(timings[0].device)],
    }
    samples = [timing.samples_s for timing in timings]
    steps = study.steps(trainee.counts.batch)
    return [shared | _savings(schedule, sample, samples, stages, steps) for schedule in schedules]


def _compile(
    trainee: Trainee, frozen_counts: list[int], split: Split | None, progress: Progress
) -> tuple[list[Subject], list[Row], list[Cost]]:
    size, analytic = trainee.counts.batch, trainee.counts.stage_flops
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
    subjects, stages, costs = [], [], []
    for frozen, step, fn, executable in zip(frozen_counts, steps, jitted, executables, strict=True):
        subject = training_loop(executable, *trainee.arguments(step, split))
        # Afterwards, so that the tracing is in compile_s, and JAX still has its result.
        traced, _ = count_quietly(fn, step.abstract_args, None, strict=False)
        per_sample, rest = divmod(traced.matmul_flops, size)
        xla = _xla_flops(subject)
        subjects.append(subject)
        costs.append(traced)
        stages.append(
            {
                "frozen": frozen,
                "flops_analytic": analytic[frozen],
                "flops_traced": traced.matmul_flops / size if rest else per_sample,
                "flops_traced_all": traced.flops // size,
                "flops_xla": xla and round(xla / size),
                "compile_s": subject.compile_s,
            }
        )
    return subjects, stages, costs


def _on_device(subject: Subject) -> Row:
    """What the profiler saw of a step on an accelerator."""
    try:
        timelines = [] if jax.default_backend() == "cpu" else record(subject, _PROFILED_STEPS)
    except FlopcountError:  # another profiler is at work
        timelines = []
    if not timelines:
        return {"device_s": None, "launches": None}
    return {
        "device_s": timelines[0].busy_s / _PROFILED_STEPS,
        "launches": round(len(timelines[0].ops) / _PROFILED_STEPS),
    }


def _xla_flops(subject: Subject) -> float | None:
    analysis = subject.compiled and subject.compiled.cost_analysis()
    flops: float = analysis.get("flops", -1) if isinstance(analysis, dict) else -1
    return flops if flops > 0 else None


def _savings(
    schedule: Schedule,
    sample: StageSample,
    samples: Sequence[Sequence[float]],
    stages: list[Row],
    steps: int,
) -> Row:
    saving, interval = sample.saving(schedule, samples)
    # Relative to the unfrozen step of the same round, as the saving is.
    ratios = np.median(np.array(samples) / samples[0], axis=1)
    relative = sample.fill(ratios.tolist())
    every = range(len(relative))
    compile_s = np.array(sample.by_layer([stage["compile_s"] for stage in stages]))
    shares = schedule.stage_shares(len(relative))
    steps_s = stages[0]["step_s"] * steps
    unfrozen_s = steps_s + compile_s[0]

    def net(gross: float, compiled: Sequence[int]) -> float:
        return float(1 - ((1 - gross) * steps_s + compile_s[compiled].sum()) / unfrozen_s)

    reached = sorted({0, *(stage for stage in every if shares[stage] > 0)})
    groups = fewest_stages(relative, shares, _KEPT_BY_GROUPS)
    lost_to_groups = grouped_cost(relative, shares, groups) - grouped_cost(relative, shares, every)
    predicted_s = [stage["predicted_s"] for stage in stages]
    return {
        "saving_predicted": None
        if None in predicted_s
        else schedule.saving(sample.fill(predicted_s)),
        "saving_measured": saving,
        "saving_measured_ci": interval,
        "speedup_measured": speedup(saving),
        "unfrozen_s": float(unfrozen_s),
        "compile_s": float(compile_s[reached].sum()),
        "saving_net": net(saving, reached),
        "freeze_groups": groups[1:],
        "saving_net_grouped": net(saving - lost_to_groups, groups),
    }
