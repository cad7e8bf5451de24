"""Signs that a timing may mislead, each with its remedy."""

from collections.abc import Iterator
from statistics import median

from flopcount.core import units
from flopcount.timing.sampling import Series
from flopcount.timing.statistics import FEWEST_SAMPLES, median_interval, relative_width

_DISPATCH_BOUND_S = 30e-6  # on a CPU; an accelerator's dispatch is measured
_PAGE_FAULT_S = 0.5e-6  # on bare metal; several times more in a virtual machine
_MATERIAL = 0.1  # a share of the time, or of the samples, that is worth a warning
_OUTLIER = 1.5  # times the median


def diagnose(series: Series, dispatch_s: float = 0.0) -> Iterator[str]:
    samples = series.samples_s
    typical = median(samples)
    if typical < max(_DISPATCH_BOUND_S, 2 * dispatch_s):
        yield (
            f"a call of {units.duration(typical)} is too short to time, being mostly dispatch: "
            "use a larger batch, or repeat the work inside the function with lax.scan"
        )
    faults = series.page_faults / (len(samples) * series.calls_per_sample)
    if faults * _PAGE_FAULT_S > _MATERIAL * typical:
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
