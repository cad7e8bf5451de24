"""This machine's calibration, measured when it is first needed and kept for the next time."""

import mmap
import warnings
from dataclasses import replace
from datetime import date
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from flopcount.calibration import cache
from flopcount.calibration.machine import SPEEDS, Calibration, speeds_needed
from flopcount.core.errors import FlopcountWarning, InputError
from flopcount.core.machine import device_label
from flopcount.core.progress import Progress, no_progress
from flopcount.targets.capacity import device_memory
from flopcount.timing import allocator

if TYPE_CHECKING:
    from flopcount.calibration.fitting import Observation

_unsaved: dict[Path, Calibration] = {}


def local_calibration(
    progress: Progress = no_progress, needs: frozenset[str] = SPEEDS
) -> Calibration:
    """Of JAX's first device: the one that is kept, if that has the speeds in ``needs``."""
    kept = kept_calibration()
    return kept if kept and kept.covers(needs) else recalibrate(kept, progress, needs)


def recalibrate(kept: Calibration | None, progress: Progress, needs: frozenset[str]) -> Calibration:
    """The first times only what is needed, and a second everything, so there is never a third."""
    return _in_this_process(measure_machine(progress, SPEEDS if kept else needs)[0])


def kept_calibration() -> Calibration | None:
    try:
        kept = _unsaved.get(cache.path_of(*_identity())) or cache.load(*_identity())
    except InputError as error:
        warnings.warn(f"{error}; the next calibration replaces it", FlopcountWarning, stacklevel=2)
        return None
    return kept and _in_this_process(kept)


def kept_file() -> Path | None:
    """Where the calibration is kept, unless that couldn't be written."""
    path = cache.path_of(*_identity())
    return None if path in _unsaved else path


def _identity() -> tuple[str, str]:
    import jax

    return device_label(jax.local_devices()[0]), jax.__version__


def _in_this_process(calibration: Calibration) -> Calibration:
    return calibration if allocator.maps_afresh() else replace(calibration, paging_s_per_byte=0.0)


def measure_machine(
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
