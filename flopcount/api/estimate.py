"""``flopcount.estimate``."""

import logging
import warnings
from dataclasses import dataclass

from flopcount.calibration.machine import speeds_needed
from flopcount.calibration.measuring import local_calibration
from flopcount.core import units
from flopcount.core.cost import Cost
from flopcount.core.errors import FlopcountWarning, InputError
from flopcount.core.names import fold
from flopcount.core.step import Step
from flopcount.hardware.catalogue import LOCAL, find_device
from flopcount.hardware.constants import published_fit
from flopcount.hardware.speeds import check_precisions
from flopcount.hardware.step_time import seconds_on
from flopcount.hardware.uncertainty import Case, step_range
from flopcount.targets.capacity import device_memory


@dataclass(frozen=True, repr=False)
class Estimate:
    """A prediction for one call on one device. Nothing in it was measured."""

    device: str
    step_s: float
    step_s_low: float  # with step_s_high, the 80% range
    step_s_high: float
    memory_bytes: int  # inputs, outputs and temporaries
    fits: bool
    assumptions: tuple[str, ...]

    def __repr__(self) -> str:
        bounds = units.duration_range((self.step_s_low, self.step_s_high))
        return (
            f"Estimate({units.duration(self.step_s)} on {self.device}, 80% range {bounds}, "
            f"memory {units.size(self.memory_bytes)}{'' if self.fits else ', too much to fit'})"
        )


def estimate(cost: Cost, device: str) -> Estimate:
    """The time and memory of a counted computation on one ``device`` of the catalogue.

    ``"local"`` is JAX's first device, which is calibrated the first time, in about half a minute.

    >>> x = jax.ShapeDtypeStruct((8192, 8192), "bfloat16")
    >>> estimate(count(jnp.matmul, x, x), device="h100").step_s > 2 * 8192**3 / 989e12
    True
    """
    if not isinstance(cost, Cost):
        raise InputError(f"estimate needs what count returns, not a {type(cost).__name__}")
    if not isinstance(device, str):
        raise InputError(f"device must be a name such as 'h100', not a {type(device).__name__}")
    if fold(device) == LOCAL:
        return _local(cost)
    chip, step = find_device(device), Step.of(cost)
    step_s = seconds_on(step, chip)
    low, high, doubts = step_range(step_s, Case("function", "jax", chip), published_fit())
    assumptions = (*check_precisions(step, chip), *doubts, *_left_out(cost))
    fits = cost.peak_memory_bytes <= chip.usable_bytes
    if short := chip.allocator_warning(cost.peak_memory_bytes):
        assumptions += (f"On {chip.name} it {short}.",)
        warnings.warn(assumptions[-1], FlopcountWarning, stacklevel=2)
    return Estimate(chip.name, step_s, low, high, cost.peak_memory_bytes, fits, assumptions)


def _local(cost: Cost) -> Estimate:
    calibration = local_calibration(_announce, speeds_needed(cost))
    step_s, memory = calibration.seconds(Step.of(cost)), cost.peak_memory_bytes
    low, high = calibration.range_s(step_s)
    assumptions = (*calibration.assumptions(cost), *_left_out(cost))
    fits = device_memory().holds(memory)
    return Estimate(calibration.device, step_s, low, high, memory, fits, assumptions)


def _announce(doing: str, done: int, total: int) -> None:
    if not done:
        logging.getLogger("flopcount").warning("flopcount is calibrating this machine, once")


def _left_out(cost: Cost) -> list[str]:
    notes = [*cost.assumptions, *(f"Not counted, and so not timed: {it}" for it in cost.unknown)]
    if cost.collective_bytes:
        notes.append("The work of all the function's devices is timed as if on one.")
    return notes
