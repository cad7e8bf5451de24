"""Which stages to time, and what their times say about the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from flopcount.core.step import Step
from flopcount.freezing.trainee import Trainee
from flopcount.models.freezeout import Schedule
from flopcount.timing.statistics import median_interval


@dataclass(frozen=True)
class StageSample:
    """Some of a model's stages, and how much of the backward work each stage has shed, 0 to 1."""

    stages: list[int]
    by_flops: np.ndarray
    by_bytes: np.ndarray

    @classmethod
    def choose(cls, trainee: Trainee, count: int | None) -> "StageSample":
        """Both ends, and then wherever the work bends most: there the layers change in kind."""
        by_flops = _shed(trainee.counts.stage_flops)
        by_bytes = _shed(trainee.stage_totals(_traffic))
        work, every = by_flops + by_bytes, np.arange(len(by_flops))
        stages = [0, len(every) - 1]
        while len(stages) < min(count or len(every), len(every)):
            bend = abs(work - np.interp(every, stages, work[stages]))
            bend[stages] = -1
            stages = sorted([*stages, int(bend.argmax())])
        return cls(stages, by_flops, by_bytes)

    def fill(self, values: Sequence[float], flops_share: float = 0.5) -> list[float]:
        """A value for every stage: between timed ones, in step with FLOPs and traffic."""
        shed = flops_share * self.by_flops + (1 - flops_share) * self.by_bytes
        # Strictly rising, even past a layer that sheds nothing.
        shed = np.maximum.accumulate(shed) + 1e-9 * np.arange(len(shed))
        filled: list[float] = np.interp(shed, shed[self.stages], values).tolist()
        return filled

    def by_layer(self, values: Sequence[float]) -> list[float]:
        """The same for what falls by as much with each layer, whatever its size."""
        filled: list[float] = np.interp(range(len(self.by_flops)), self.stages, values).tolist()
        return filled

    def saving(
        self, schedule: Schedule, samples: Sequence[Sequence[float]]
    ) -> tuple[float, tuple[float, float]]:
        """The median over rounds of the saving, and its interval.

        A round times every stage within seconds, so the machine's slow changes cancel. The
        interval is widened to allow for time following FLOPs alone, or traffic alone.
        """
        rounds = list(zip(*samples, strict=True))
        blend, *extremes = (
            [schedule.saving(self.fill(times, flops_share)) for times in rounds]
            for flops_share in (0.5, 0, 1)
        )
        lows, highs = zip(*map(median_interval, [blend, *extremes]), strict=True)
        return median(blend), (min(lows), max(highs))


def _traffic(step: Step) -> float:
    return sum(op.bytes * op.repeat for op in step.ops.each)


def _shed(totals: Sequence[float]) -> np.ndarray:
    shed = totals[0] - np.array(totals, float)
    scaled: np.ndarray = shed / (shed[-1] or 1)
    return scaled
