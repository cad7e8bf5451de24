"""What the fullest device holds during a step."""

from typing import NamedTuple

import numpy as np

from flopcount.hardware.device import Device
from flopcount.hardware.footprint import Footprint
from flopcount.hardware.layouts import Layouts
from flopcount.hardware.op_table import Array

USABLE_SHARE = 0.95  # the rest goes to the runtime, its collectives and fragmentation
_JAX_SHARE_OF_A_GPU = 0.75
_LAYERS_GATHERED = 2  # the one that runs, and the one being fetched


def usable_bytes(device: Device) -> float:
    return USABLE_SHARE * device.available_bytes


def allocator_warning(needed: float, device: Device) -> str | None:
    """For a job in JAX that fits the device, but not the share that JAX takes of a GPU."""
    share = needed / device.available_bytes
    if device.is_tpu or not _JAX_SHARE_OF_A_GPU < share <= USABLE_SHARE:
        return None
    return (
        f"needs {share:.1%} of the GPU's memory, and JAX takes only {_JAX_SHARE_OF_A_GPU:.0%} by "
        f"default; set XLA_PYTHON_CLIENT_MEM_FRACTION={USABLE_SHARE}"
    )


class Memory(NamedTuple):
    """Bytes, for each layout."""

    weights: Array
    gradients: Array
    optimizer: Array
    activations: Array  # saved for the backward pass
    workspace: Array  # what is in use for a moment, with gathered and cast weights

    @property
    def total(self) -> Array:
        return np.asarray(sum(self))


def memory(step: Footprint, layouts: Layouts) -> Memory:
    tp, pp = layouts.tp, layouts.pp
    shards = layouts.fsdp * tp * pp
    samples = layouts.micro_batch / (tp * layouts.cp)
    # The first stage of a pipeline has a micro-batch under way for each stage.
    in_flight = np.minimum(pp, layouts.micro_batches)
    gathered = _LAYERS_GATHERED * step.largest_layer / tp
    copies = np.where(layouts.fsdp > 1, gathered, step.cast_weights / (tp * pp))
    sharers = np.where(step.shared_optimizer & (tp * pp > 1), layouts.replicas, 1)
    return Memory(
        step.weights / shards,
        step.gradients / shards,
        step.optimizer_state / (shards * sharers),
        step.saved * samples * in_flight / pp,
        step.working * samples + copies,
    )
