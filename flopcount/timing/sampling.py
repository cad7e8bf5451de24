"""Warming subjects up, and running them in turn."""

import random
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import ceil
from time import perf_counter

import jax

from flopcount.core.garbage import without_garbage_collection
from flopcount.timing import allocator
from flopcount.timing.statistics import FEWEST_SAMPLES
from flopcount.timing.subject import Subject

LEAST_FAULT_S = 0.5e-6  # a page's, on bare metal; several times more in a virtual machine
_WARM_UP_SHARE = 0.2  # of the time allowed
_STILL_FALLING = 0.95
_LEVEL_SAMPLES = 3
_MOST_RETAKES = 3  # of one subject, past which its page faults are no passing thing
_FAULTING = 0.01  # of a sample's time


@dataclass
class Series:
    """One subject's samples, in seconds a call. The i-th of every series are from one round."""

    calls_per_sample: int
    samples_s: list[float] = field(default_factory=list)
    page_faults: int = 0
    retakes: int = 0


def sample(
    subjects: Sequence[Subject],
    enough: Callable[[Sequence[Series]], bool],
    max_time_s: float,
    min_rounds: int = FEWEST_SAMPLES,
) -> list[Series]:
    """Sample every subject once a round, in random order, until ``enough`` or out of time.

    Whatever else the machine is doing then falls on all subjects alike. ``enough`` is asked
    between rounds, and ``min_rounds`` are run even if they take longer than allowed.
    """
    in_time = _countdown(max_time_s)
    with without_garbage_collection():
        warm_up_s = _WARM_UP_SHARE * max_time_s / len(subjects)
        series = [Series(_warm_up(subject, warm_up_s)) for subject in subjects]
        turns = list(zip(subjects, series, strict=True))
        order = random.Random(_agreed(random.SystemRandom().random()))
        rounds = 0
        while True:
            order.shuffle(turns)
            for subject, own in turns:
                _add_sample(subject, own)
            rounds += 1
            if (enough(series) or not in_time()) and rounds >= min_rounds:
                return series


def _add_sample(subject: Subject, series: Series) -> None:
    """A heap that is kept still grows now and then, as it fragments. That is a late warm-up."""
    while True:
        before = page_faults()
        seconds = _seconds_a_call(subject, series.calls_per_sample)
        faults = page_faults() - before
        faulted = faults * LEAST_FAULT_S > _FAULTING * seconds * series.calls_per_sample
        if series.retakes == _MOST_RETAKES or not _agreed(faulted and allocator.keeps_memory()):
            break
        series.retakes += 1
    series.samples_s.append(seconds)
    series.page_faults += faults


def _warm_up(subject: Subject, max_time_s: float) -> int:
    """Run until the times stop falling, and return how many calls make a sample."""
    in_time = _countdown(min(max_time_s, subject.longest_warm_up_s))
    best, level = _seconds_a_call(subject, 1), 0
    while level < _LEVEL_SAMPLES and in_time():
        latest = _seconds_a_call(subject, _calls_per_sample(subject, best))
        level = 0 if latest < _STILL_FALLING * best else level + 1
        best = min(best, latest)
    return _calls_per_sample(subject, best)


def _calls_per_sample(subject: Subject, call_s: float) -> int:
    return ceil(subject.shortest_sample_s / max(call_s, 1e-7))


def _seconds_a_call(subject: Subject, calls: int) -> float:
    return _agreed(subject.run(calls) / calls)


def _countdown(seconds: float) -> Callable[[], bool]:
    start = perf_counter()
    return lambda: _agreed(perf_counter() - start) < seconds


def _agreed(value: float) -> float:
    """The first process's value. If hosts made different numbers of calls, they would deadlock."""
    if not jax.distributed.is_initialized():
        return value
    from jax.experimental.multihost_utils import broadcast_one_to_all

    return float(broadcast_one_to_all(value))


def page_faults() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt
