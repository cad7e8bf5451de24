"""``flopcount.estimate``."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from flopcount.calibration.machine import speeds_needed
from flopcount.calibration.measuring import local_calibration
from flopcount.core import units
from flopcount.core.cost import Cost
from flopcount.core.errors import FlopcountWarning, InputError
from flopcount.core.names import fold
from flopcount.core.step import Step
from flopcount.hardware.assumptions import of_function
from flopcount.hardware.catalogue import LOCAL, find_device
from flopcount.hardware.constants import published_fit
from flopcount.hardware.coverage import is_factorisation, uncovered
from flopcount.hardware.device import Device
from flopcount.hardware.speeds import check_precisions
from flopcount.hardware.step_time import SLOWEST_LINK_BYTES_PER_S, network_in_use, predict
from flopcount.hardware.uncertainty import Case, step_range
from flopcount.targets.capacity import device_memory

_LOCAL_FACTORISATION_SLOWDOWN = 10
_FACTORISATIONS_DIFFER = (
    "The calibration gives all factorisations one speed, though they differ tenfold, so the range "
    "is wider."
)


@dataclass(frozen=True, repr=False)
class Estimate:
    """A prediction for one call, on one device or a whole mesh. Nothing in it was measured."""

    device: str
    step_s: float
    step_s_low: float  # with step_s_high, the 80% range
    step_s_high: float
    memory_bytes: int  # of one device: inputs, outputs and temporaries
    fits: bool
    assumptions: tuple[str, ...]
    devices: int = 1  # JAX's, as in the cost
    # These aren't known for "local". Communication is the part that computing doesn't hide.
    mfu: float | None = None
    time_breakdown: Mapping[str, float] = field(default_factory=dict, hash=False)
    mfu_causal: float | None = None

    def __repr__(self) -> str:
        bounds = units.duration_range((self.step_s_low, self.step_s_high))
        hardware = f"{self.devices:,} devices of {self.device}" if self.devices > 1 else self.device
        return (
            f"Estimate({units.duration(self.step_s)} on {hardware}, 80% range {bounds}, "
            f"memory {units.size(self.memory_bytes)}{'' if self.fits else ', too much to fit'})"
        )


def estimate(cost: Cost, device: str) -> Estimate:
    """The time and memory of a counted computation on a ``device`` of the catalogue.

    One that is sharded runs on as many as its mesh has. Neighbours along the last axis share a
    host's fast links, and the rest goes over the network.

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
    chip = find_device(device)
    cost = cost._on(chip.is_tpu, chip.bytes_for_jax)
    step = Step.of(cost)
    each = chip.as_jax_device() if cost.mesh else chip
    precisions = check_precisions(step.ops.each, each)
    time = predict(step, each)
    step_s, memory = float(time.total.item()), cost.peak_memory_bytes
    at_peak = cost._by_precision.shares(cost.devices, each.peak_flops_per_s)  # in seconds
    case = Case("function", "jax", each, cost.devices, (), uncovered(step, each), at_peak.hfu)
    low, high, doubts = step_range(step_s, case, published_fit())
    assumptions = (*precisions, *doubts, *_left_out(cost), *of_function(cost, chip))
    assumptions += tuple(_of_links(step, each))
    if short := each.allocator_warning(memory):
        assumptions += (f"On {chip.name} it {short}.",)
        warnings.warn(assumptions[-1], FlopcountWarning, stacklevel=2)
    return Estimate(
        chip.name,
        step_s,
        low,
        high,
        memory,
        memory <= each.usable_bytes,
        assumptions,
        cost.devices,
        at_peak.mfu and at_peak.mfu / step_s,
        {part: float(seconds.item()) for part, seconds in time._asdict().items()},
        at_peak.mfu_causal and at_peak.mfu_causal / step_s,
    )


def _of_links(step: Step, device: Device) -> Iterator[str]:
    if step.collectives and not device.link_bytes_per_s:
        rate = units.bytes_per_s(SLOWEST_LINK_BYTES_PER_S)
        yield f"The catalogue has no link rate for {device.name}, so it is that of PCIe 3, {rate}."
    if network := network_in_use(step, device):
        yield (
            f"Fast links join {device.devices_per_host:,} devices, and each sends "
            f"{units.bytes_per_s(network)} to other hosts; flopcount.plan takes other figures."
        )


def _local(cost: Cost) -> Estimate:
    calibration = local_calibration(_announce, speeds_needed(cost.per_device))
    step_s, memory = calibration.seconds(Step.of(cost)), cost.peak_memory_bytes
    low, high = calibration.range_s(step_s)
    assumptions = (*calibration.assumptions(cost), *_left_out(cost))
    if factorised := tuple(filter(is_factorisation, cost.ops)):
        high += _LOCAL_FACTORISATION_SLOWDOWN * calibration.seconds(Step.of(Cost(factorised)))
        assumptions += (_FACTORISATIONS_DIFFER,)
    fits = device_memory().holds(memory * cost.devices)
    return Estimate(calibration.device, step_s, low, high, memory, fits, assumptions)


def _announce(doing: str, done: int, total: int) -> None:
    if not done:
        logging.getLogger("flopcount").warning("flopcount is calibrating this machine, once")


def _left_out(cost: Cost) -> list[str]:
    notes = [*cost.assumptions, *(f"Not counted, and so not timed: {it}" for it in cost.unknown)]
    if cost.collective_bytes and not cost.mesh:
        notes.append("The work of all the function's devices is timed as if on one.")
    return notes
