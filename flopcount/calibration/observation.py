"""Counting, compiling and timing the microbenchmarks."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from math import log2
from time import perf_counter

import jax
import numpy as np

from flopcount.calibration.fitting import Observation
from flopcount.calibration.machine import speeds_needed
from flopcount.calibration.microbenchmarks import Microbenchmark, Scale, microbenchmarks
from flopcount.core.cost import Cost
from flopcount.core.errors import FlopcountWarning
from flopcount.core.progress import Progress
from flopcount.timing import ceilings
from flopcount.timing.compiling import Lowering, compile_together, lower
from flopcount.timing.sampling import Series, page_faults
from flopcount.timing.subject import Subject, precompiled
from flopcount.timing.timer import time_interleaved
from flopcount.trace.counter import count

SECONDS_A_PROGRAM = 0.18

_ALWAYS_TIMED = frozenset({"product", "elementwise", "reduction", "movement"})
_FEWEST_PROGRAMS = 16  # the streams and some products
_UNSCALED_FLOPS_PER_S = 2e11
_MOST_ROWS, _MOST_WIDTH = 8, 4
_DISTINCT_VALUES = 2**20 + 7


def suitable_scale(memory_bytes: int | None) -> Scale:
    """Shapes at which the device at hand spends longer on the work than on the call."""
    speedup = ceilings.peak_flops_per_s("float32") / _UNSCALED_FLOPS_PER_S
    factor = 2 ** max(round(log2(speedup) / 3), 0)  # a product's FLOPs go as its cube
    scale = Scale(min(factor, _MOST_ROWS), min(factor, _MOST_WIDTH))
    while memory_bytes and max(scale) > 1 / 4 and _input_bytes(scale) > memory_bytes / 4:
        rows, width = scale
        scale = Scale(rows / 2, width) if rows >= width else Scale(rows, width / 2)
    return scale


def observe(
    programs: Mapping[Microbenchmark, Cost],
    page_fault_s: float,
    deadline: float,
    progress: Progress,
) -> list[Observation]:
    """Those that compile before ``perf_counter()`` reaches ``deadline``, with time left to run.

    They take turns, so that a change in the machine's speed falls on all alike. Page faults are
    taken out of their times, so that these hold whatever the allocator does.
    """
    total = 2 * len(programs)
    in_time = (
        program
        for done, program in enumerate(programs)
        if done < _FEWEST_PROGRAMS or perf_counter() + done * SECONDS_A_PROGRAM < deadline
    )
    subjects = _compile(
        in_time, lambda done: progress("Calibrating: compiling microbenchmarks", done, total)
    )
    start, timing_s = perf_counter(), SECONDS_A_PROGRAM * len(subjects)

    def never_enough(series: Sequence[Series]) -> bool:
        share = min((perf_counter() - start) / timing_s, 1)
        progress("Calibrating: timing microbenchmarks", int(total * (1 + share) / 2), total)
        return False

    turns = [ceilings.settled(subject) for subject in subjects.values()]
    timings = time_interleaved(turns, timing_s, never_enough)
    return [
        Observation(
            program.name,
            programs[program],
            _without_paging(subject, timing.median_s, page_fault_s),
            subject.compile_s,
        )
        for (program, subject), timing in zip(subjects.items(), timings, strict=True)
    ]


def programs_for(needs: frozenset[str], scale: Scale) -> dict[Microbenchmark, Cost]:
    """The microbenchmarks that give the speeds needed and few others, with their costs.

    Every program has streams in it, and every fit starts from a plain product. A kernel that is
    only ever timed amid others brings those with it.
    """
    costs = {}
    for program in microbenchmarks(scale):
        with _trying(program):
            costs[program] = count(program.fn, *program.args)
    uses = {program: speeds_needed(cost) for program, cost in costs.items()}
    wanted = needs | _ALWAYS_TIMED
    for need in sorted(needs):
        having = [used for used in uses.values() if need in used]
        wanted |= min(having, key=lambda used: len(used - wanted), default=frozenset())
    return {program: cost for program, cost in costs.items() if uses[program] <= wanted}


def _compile(
    programs: Iterable[Microbenchmark], tell: Callable[[int], None]
) -> dict[Microbenchmark, Subject]:
    values = np.random.default_rng(0).uniform(-0.1, 0.1, _DISTINCT_VALUES).astype(np.float32)
    lowered: list[Microbenchmark] = []

    @cache
    def array(position: int, like: jax.ShapeDtypeStruct) -> jax.Array:
        """Programs share their inputs, but no program gets one twice."""
        placed: jax.Array = jax.device_put(np.resize(values.astype(like.dtype), like.shape))
        return placed

    def lowerings() -> Iterator[Lowering]:
        for program in programs:
            tell(len(lowered))
            with _trying(program):
                lowering = lower(jax.jit(program.fn), program.args)
                lowered.append(program)
            if program in lowered:
                yield lowering

    subjects = {}
    # None runs until all are compiled, as it would disturb the autotuning of the others.
    for future, program in zip(list(compile_together(lowerings())), lowered, strict=True):
        with _trying(program):
            args = [array(*each) for each in enumerate(program.args)]
            subjects[program] = precompiled(future.result(), *args)
    return subjects


@contextmanager
def _trying(program: Microbenchmark) -> Iterator[None]:
    try:
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            yield
    except (jax.errors.JaxRuntimeError, NotImplementedError) as error:
        reason = str(error).partition("\n")[0]
        message = f"calibrating without {program.name}, which doesn't run here: {reason}"
        warnings.warn(message, FlopcountWarning, stacklevel=2)


def _without_paging(subject: Subject, seconds: float, page_fault_s: float) -> float:
    if not page_fault_s:
        return seconds
    subject.run(1)
    before = page_faults()
    subject.run(1)
    return max(seconds - (page_faults() - before) * page_fault_s, seconds / 4)


def _input_bytes(scale: Scale) -> int:
    arrays = {each for program in microbenchmarks(scale) for each in enumerate(program.args)}
    return sum(like.size * like.dtype.itemsize for _, like in arrays)
