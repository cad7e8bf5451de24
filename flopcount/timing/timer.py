"""The timer, and the signs that a timing may mislead, each with its remedy."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from flopcount.core import units
from flopcount.core.keywords import passes_keywords_on
from flopcount.core.limits import within
from flopcount.timing.sampling import LEAST_FAULT_S, Series, sample
from flopcount.timing.statistics import FEWEST_SAMPLES, median_interval, relative_width
from flopcount.timing.subject import Subject, jitted

_TIGHT = 0.02  # the interval's width, as a share of the median
_FEWEST_FOR_TIGHT = 12
_LEAST_SHARE = 0.1  # of the time allowed: a burst of a few milliseconds can be tight by luck
_DISPATCH_BOUND_S = 30e-6  # on a CPU; an accelerator's dispatch is measured
_MATERIAL = 0.1  # a share of the time, or of the samples, that is worth a warning
_OUTLIER = 1.5  # times the median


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
            (*subject.warnings, *diagnose(series, subject.dispatch_s)),
            tuple(samples),
        )


@passes_keywords_on("measure", "fn")
def measure(
    fn: Callable[..., Any],
    *args: Any,
    donate_argnums: int | Sequence[int] = (),
    max_time_s: float = 2.0,
    **kwargs: Any,
) -> Timing:
    """Time ``fn(*args, **kwargs)`` under ``jax.jit``, with compilation reported apart.

    It warms up until times level off, waits for every output, and repeats until the interval is
    2% wide or ``max_time_s`` has passed, but six times at least. Donated buffers are replaced by
    the matching outputs, as in a training loop, unless the work depends on their values. The
    arrays passed in stay valid.

    >>> import flopcount, jax.numpy as jnp
    >>> timing = flopcount.measure(jnp.matmul, jnp.ones((256, 256)), jnp.ones((256, 256)))
    >>> timing.ci_s[0] <= timing.median_s <= timing.ci_s[1]
    True
    """
    within("max_time_s", max_time_s, 0, 86_400)
    subject = jitted(fn, *args, donate_argnums=donate_argnums, keywords=kwargs)
    return time_interleaved([subject], max_time_s)[0]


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


def diagnose(series: Series, dispatch_s: float = 0.0) -> Iterator[str]:
    samples = series.samples_s
    typical = median(samples)
    if typical < max(_DISPATCH_BOUND_S, 2 * dispatch_s):
        yield (
            f"a call of {units.duration(typical)} is too short to time, being mostly dispatch: "
            "use a larger batch, or repeat the work inside the function with lax.scan"
        )
    faults = series.page_faults / (len(samples) * series.calls_per_sample)
    if faults * LEAST_FAULT_S > _MATERIAL * typical:
        yield (
            f"each call takes about {faults:,.0f} page faults for freshly mapped memory: donate "
            "the large buffers, or start Python with MALLOC_MMAP_MAX_=0 "
            "MALLOC_TRIM_THRESHOLD_=17179869184 MALLOC_ARENA_MAX=1 so that glibc keeps it"
        )
    if drift := _drift(samples):
        yield (
            f"times drifted by {drift:+.0%} during the run: let the machine settle, "
            "and compare functions interleaved, with flopcount.compare"
        )
    outliers = sum(seconds > _OUTLIER * typical for seconds in samples)
    if outliers > _MATERIAL * len(samples):
        yield (
            f"{outliers} of {len(samples)} samples are outliers, over {_OUTLIER}× the median: "
            "stop other work on this machine"
        )
    if (width := relative_width(samples)) > 2 * _MATERIAL:
        yield f"the interval spans {width:.0%} of the median: allow more time, on a quiet machine"


def _drift(samples: list[float]) -> float | None:
    """The change from the first half to the second, if it is both large and beyond chance."""
    half = len(samples) // 2
    if half < FEWEST_SAMPLES:
        return None
    early, late = samples[:half], samples[half:]
    (early_low, early_high), (late_low, late_high) = median_interval(early), median_interval(late)
    change = median(late) / median(early) - 1
    apart = early_high < late_low or late_high < early_low
    return change if apart and abs(change) > _MATERIAL else None
