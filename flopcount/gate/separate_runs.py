"""The ratio of two times that were not measured side by side.

The interval within a run says little here. Between runs the machine's load, its clock and the
layout of memory all change, and shift every sample of a run alike.
"""

from collections.abc import Sequence
from math import exp, log, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

from flopcount.results.benchmarks import COUNTS, TIME, BenchmarkRun

# Standard deviations of the logarithm of a run's median. bench/timing_gate.py measures the first.
ASSUMED_NOISE = 0.2
_LEAST_NOISE = 0.02  # runs made back to back agree better than runs made hours apart
_FEWEST_DEGREES_OF_FREEDOM = 2
_WIDEST = 100  # in logarithms, well short of overflow


class Ratio(NamedTuple):
    base_s: float
    new_s: float
    ratio: float
    ci: tuple[float, float]
    noise_measured: bool


def repeats(runs: Sequence[BenchmarkRun]) -> list[BenchmarkRun]:
    """The latest timing, and those before it of the same code on the same machine."""

    def conditions(run: BenchmarkRun) -> object:
        made = run.environment
        counts = [run.value(metric) for metric in COUNTS]
        return made.get("commit"), made.get("jax"), run.machine, counts

    # By value, because a record that was copied into the file twice is still one run.
    timed = {one.value(TIME): one for one in runs if one.value(TIME)}
    return [one for one in timed.values() if conditions(one) == conditions(runs[-1])]


def estimate(base: Sequence[BenchmarkRun], new: Sequence[BenchmarkRun], error_rate: float) -> Ratio:
    """Student's interval on the logarithms, if runs were repeated; otherwise a cautious guess."""
    sides = [[log(one.row[TIME]) for one in side] for side in (base, new)]
    before, after = map(fmean, sides)
    freedom = len(base) + len(new) - 2
    squares = sum((value - fmean(side)) ** 2 for side in sides for value in side)
    noise = max(sqrt(squares / max(freedom, 1)), _noise_within([*base, *new]), _LEAST_NOISE)
    if measured := freedom >= _FEWEST_DEGREES_OF_FREEDOM:
        from scipy.special import stdtrit

        quantile = float(stdtrit(freedom, 1 - error_rate / 2))
    else:
        noise, quantile = max(noise, ASSUMED_NOISE), NormalDist().inv_cdf(1 - error_rate / 2)
    margin = exp(min(quantile * noise * sqrt(1 / len(base) + 1 / len(new)), _WIDEST))
    ratio = exp(after - before)
    ci = ratio / margin, ratio * margin
    return Ratio(_typical(base), _typical(new), ratio, ci, measured)


def _typical(side: Sequence[BenchmarkRun]) -> float:
    seconds: list[float] = [one.row[TIME] for one in side]
    return seconds[0] if len(seconds) == 1 else exp(fmean(map(log, seconds)))


def _noise_within(runs: Sequence[BenchmarkRun]) -> float:
    """A 95% interval is about four standard errors wide."""
    intervals = [one.interval_s for one in runs if one.interval_s]
    return fmean([log(high / low) / 4 for low, high in intervals] or [0])
