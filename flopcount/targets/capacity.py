"""Refusing a job that is too large for this machine, before any of it is allocated."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from flopcount.compilers.compiled import needed_bytes
from flopcount.core import units
from flopcount.core.errors import InputError
from flopcount.core.machine import device_label, host_memory_bytes
from flopcount.core.workload import Workload
from flopcount.hardware.device import USABLE_SHARE
from flopcount.models.arithmetic.model_cost import model_cost
from flopcount.models.spec import Model

if TYPE_CHECKING:
    from jax.sharding import Mesh

    from flopcount.networks.steps import Runnable

_HOST_SHARE = 0.75  # the rest is for the system, other programs and the compiler itself
# How many times the counted memory a compiled step may take. On a CPU, which unrolls convolutions
# into matrices, 1.3 to 6.2 were seen; the figure for accelerators is a guess.
_CPU_SLACK, _ACCELERATOR_SLACK = 7.0, 2.0


class Room(NamedTuple):
    owner: str
    bytes: int | None  # None where the system doesn't say
    slack: float = 1.0
    share: float = _HOST_SHARE  # that may be planned for

    def holds(self, needed: int) -> bool:
        return self.bytes is None or needed <= self.share * self.bytes


def host_memory() -> Room:
    return Room("this machine", host_memory_bytes())


def device_memory() -> Room:
    """What JAX may allocate on its first device."""
    import jax

    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return host_memory()._replace(slack=_CPU_SLACK)
    # On a GPU, this is already the 75% that JAX takes by default.
    limit = (device.memory_stats() or {}).get("bytes_limit")
    return Room(device_label(device), limit, _ACCELERATOR_SLACK, USABLE_SHARE)


def require_room(
    name: str, batch: int | None, needed: Callable[[int], int], memory: Room | None = None
) -> None:
    """Raise unless ``needed(batch)`` bytes fit on the device, naming a batch size that would.

    A ``batch`` of None is one that can't be changed; ``needed`` is then asked for a batch of 1.
    """
    memory = memory or device_memory()
    wanted = needed(batch or 1)
    if memory.holds(wanted):
        return
    assert memory.bytes is not None
    job = name if batch is None else f"{name} at batch {batch:,}"
    problem = (
        f"{job} needs about {units.size(wanted)}, and {memory.owner} has room for "
        f"{units.size(memory.share * memory.bytes)} of its {units.size(memory.bytes)}"
    )
    if batch is None:
        raise InputError(problem)
    least = needed(1)

    def surely_fits(size: int) -> bool:
        return memory.holds(least + int(memory.slack * (needed(size) - least)))

    if smaller := largest_batch(batch - 1, surely_fits):
        raise InputError(f"{problem}; --batch {smaller} would fit")
    raise InputError(f"{problem}; no batch size would fit")


def require_step_room(
    model: Model, workload: Workload, mesh: "Mesh | None" = None, besides: int = 0
) -> None:
    """The same for a model's step, spread over a mesh, beside so many bytes of other things."""
    import jax

    from flopcount.networks.steps import build_step

    devices, shards = (mesh.size, mesh.shape["fsdp"]) if mesh else (1, 1)
    memory = device_memory()
    if memory.bytes and jax.default_backend() == "cpu":  # virtual devices divide it between them
        memory = memory._replace(bytes=memory.bytes * jax.process_count() // devices)

    def peak(size: int) -> int:
        return model_cost(model, replace(workload, batch=size)).peak_memory_bytes

    sharded_away = max(2 * peak(1) - peak(2), 0) * (shards - 1) // shards  # of what no sample adds

    def needed(size: int) -> int:
        return peak(-(-size // devices)) - sharded_away

    require_room(model.name, workload.batch, lambda size: besides + needed(size), memory)
    if memory.bytes:
        memory = memory._replace(bytes=memory.bytes - besides)
    step = partial(build_step, model, workload, mesh)
    require_compiled_room(model.name, workload.batch, needed, step, memory)


def require_compiled_room(
    name: str,
    batch: int,
    needed: Callable[[int], int],
    step: Callable[[], "Runnable"],
    memory: Room,
) -> None:
    """For a step whose count fits, but too narrowly to be sure: ask the compiler."""
    counted = needed(batch)
    feared = int(memory.slack * counted)
    if not memory.holds(feared):
        real = _compiled_bytes(step()) or feared
        require_room(name, batch, lambda n: needed(n) * real // counted, memory._replace(slack=1))


def _compiled_bytes(step: "Runnable") -> int | None:
    import jax

    lowered = step.jitted().lower(*step.abstract_args)
    try:
        used = lowered.compile().memory_analysis()
    except jax.errors.JaxRuntimeError as error:  # a TPU's compiler refuses what won't fit
        if "RESOURCE_EXHAUSTED" in str(error):
            return None
        raise
    return None if used is None else needed_bytes(used)


def largest_batch(most: int, acceptable: Callable[[int], bool]) -> int:
    """The largest acceptable power of two up to ``most``, or 0. Smaller ones must be acceptable."""
    powers = [2**exponent for exponent in range(most.bit_length())]
    count = bisect_left(powers, True, key=lambda size: not acceptable(size))
    return powers[count - 1] if count else 0
