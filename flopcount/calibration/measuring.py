"""This machine's calibration, measured when it is first needed and kept for the next time."""

import mmap
import warnings
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from math import inf
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import TYPE_CHECKING

from flopcount.calibration import cache
from flopcount.calibration.machine import SPEEDS, Calibration, speeds_needed
from flopcount.core.errors import FlopcountWarning, InputError
from flopcount.core.machine import device_label
from flopcount.core.rows import Progress, Row, no_progress
from flopcount.targets.capacity import device_memory
from flopcount.timing import allocator

if TYPE_CHECKING:
    from flopcount.calibration.fitting import Observation

__all__ = [
    "LOCAL",
    "Calibration",
    "calibrate",
    "kept_calibration",
    "local_calibration",
    "recalibrate",
]

LOCAL = "local"  # as the name of a device

_unsaved: dict[Path, Calibration] = {}


def local_calibration(
    progress: Progress = no_progress, needs: frozenset[str] = SPEEDS
) -> Calibration:
    """Of JAX's first device: the one that is kept, if that has the speeds in ``needs``."""
    kept = kept_calibration()
    return kept if kept and kept.covers(needs) else recalibrate(kept, progress, needs)


def recalibrate(kept: Calibration | None, progress: Progress, needs: frozenset[str]) -> Calibration:
    """The first times only what is needed, and a second everything, so there is never a third."""
    return _in_this_process(_measure(progress, SPEEDS if kept else needs)[0])


def kept_calibration() -> Calibration | None:
    try:
        kept = _unsaved.get(cache.path_of(*_identity())) or cache.load(*_identity())
    except InputError as error:
        warnings.warn(f"{error}; the next calibration replaces it", FlopcountWarning, stacklevel=2)
        return None
    return kept and _in_this_process(kept)


def calibrate(progress: Progress = no_progress, max_time_s: float = inf) -> Iterator[Row]:
    """``flopcount calibrate``: measure again, whatever is kept."""
    start = perf_counter()

    from flopcount.calibration.fitting import peak_bytes_per_s, peak_flops_per_s
    from flopcount.timing.ceilings import peak_flops_per_s as probed_flops_per_s

    calibration, observations = _measure(progress, SPEEDS, start + max_time_s)
    without_paging = replace(calibration, paging_s_per_byte=0.0)
    timed: list[Row] = [
        {"name": each.name, "median_s": each.seconds, "fitted_s": without_paging.seconds(each.cost)}
        for each in observations
    ]
    path = cache.path_of(*_identity())
    yield {
        "device": calibration.device,
        "peak_flops_per_s": max(peak_flops_per_s(observations), probed_flops_per_s("float32")),
        "peak_bytes_per_s": peak_bytes_per_s(observations),
        "call_s": calibration.machine.call_s,
        "fit_error": median(abs(each["fitted_s"] / each["median_s"] - 1) for each in timed),
        "kernels": [
            {"kind": kind, **speeds._asdict()}
            for kind, speeds in calibration.kernels.items()
            if kind not in calibration.untimed
        ],
        "untimed": sorted(calibration.untimed),
        "microbenchmarks": timed,
        "calibration_s": perf_counter() - start,
        "file": None if path in _unsaved else str(path),
    }


def _identity() -> tuple[str, str]:
    import jax

    return device_label(jax.local_devices()[0]), jax.__version__


def _in_this_process(calibration: Calibration) -> Calibration:
    return calibration if allocator.maps_afresh() else replace(calibration, paging_s_per_byte=0.0)


def _measure(
    progress: Progress, needs: frozenset[str], deadline: float = inf
) -> tuple[Calibration, list["Observation"]]:
    import jax

    from flopcount.calibration.fitting import fit_compiler, fit_speeds
    from flopcount.calibration.observation import observe, programs_for, suitable_scale

    page_fault_s = allocator.page_fault_s() if jax.default_backend() == "cpu" else 0.0
    programs = programs_for(needs, suitable_scale(device_memory().bytes))
    observations = observe(programs, page_fault_s * allocator.maps_afresh(), deadline, progress)
    timed = speeds_needed(*(each.cost for each in observations))
    if deadline == inf:  # what didn't run now never will, and isn't worth trying again
        timed |= needs
    kernels, machine, spread = fit_speeds(observations)
    calibration = Calibration(
        *_identity(),
        date.today().isoformat(),
        kernels,
        machine,
        fit_compiler(observations),
        spread,
        page_fault_s / mmap.PAGESIZE,
        SPEEDS - timed,
    )
    _keep(calibration)
    return calibration, observations


def _keep(calibration: Calibration) -> None:
    path = cache.path_of(*_identity())
    try:
        cache.store(calibration)
        _unsaved.pop(path, None)
    except InputError as error:
        _unsaved[path] = calibration
        remedy = "set XDG_CACHE_HOME to a folder that can be written, or every run will calibrate"
        warnings.warn(f"{error}; {remedy}", FlopcountWarning, stacklevel=2)
