"""The timer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from flopcount.core.limits import within
from flopcount.timing.diagnosis import diagnose
from flopcount.timing.sampling import Series, sample
from flopcount.timing.statistics import median_interval, relative_width
from flopcount.timing.subject import Subject, jitted

_TIGHT = 0.02  # the interval's width, as a share of the median
_FEWEST_FOR_TIGHT = 12
_LEAST_SHARE = 0.1  # of the time allowed: a burst of a few milliseconds can be tight by luck


@dataclass(frozen=True)
class Timing:
    """Seconds a call, measured on ``device``."""

    median_s: float
    ci_s: tuple[float, float]  # 95% confidence interval of the median, within this run
    compile_s: float
    device: str
    warnings: tuple[str, ...]
    samples_s: tuple[float, ...] = field(repr=False)

    @classmethod
    def _of(cls, subject: Subject, series: Series) -> "Timing":
        samples = series.samples_s
        return cls(
            median(samples),
            median_interval(samples),
            subject.compile_s,
            subject.device,
            tuple(diagnose(series, subject.dispatch_s)),
            tuple(samples),
        )


def measure(
    fn: Callable[..., Any],
    *args: Any,
    donate_argnums: int | Sequence[int] = (),
    max_time_s: float = 2.0,
) -> Timing:
    """Time ``fn(*args)`` under ``jax.jit``, with compilation reported apart.

    It warms up until times level off, waits for every output, and repeats until the interval is
    2% wide or ``max_time_s`` has passed, but six times at least. Donated buffers are replaced by
    the matching outputs, as in a training loop; the arrays passed in stay valid.

    >>> import flopcount, jax.numpy as jnp
    >>> timing = flopcount.measure(jnp.matmul, jnp.ones((256, 256)), jnp.ones((256, 256)))
    >>> timing.ci_s[0] <= timing.median_s <= timing.ci_s[1]
    True
    """
    within("max_time_s", max_time_s, 0, 86_400)
    return time_interleaved([jitted(fn, *args, donate_argnums=donate_argnums)], max_time_s)[0]


def time_interleaved(
    subjects: Sequence[Subject],
    max_time_s: float = 2.0,
    enough: Callable[[Sequence[Series]], bool] | None = None,
) -> list[Timing]:
    """Time subjects side by side, by default until every one's interval is tight."""

    def all_tight(series: Sequence[Series]) -> bool:
        rounds = len(series[0].samples_s)
        spent_s = sum(sum(own.samples_s) * own.calls_per_sample for own in series)
        return (
            rounds >= _FEWEST_FOR_TIGHT
            and spent_s >= _LEAST_SHARE * max_time_s
            and all(relative_width(own.samples_s) <= _TIGHT for own in series)
        )

    series = sample(subjects, enough or all_tight, max_time_s)
    return [Timing._of(*pair) for pair in zip(subjects, series, strict=True)]
