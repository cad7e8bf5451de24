"""What the time of a counted function takes for granted, in `estimate` and `plan` alike."""

from collections.abc import Iterator
from itertools import accumulate
from operator import mul

from flopcount.core import units
from flopcount.core.cost import Cost
from flopcount.hardware.device import Device
from flopcount.hardware.generations import host_link_of


def of_function(cost: Cost, chip: Device) -> Iterator[str]:
    if cost.mesh:
        yield from _of_mesh(cost, chip)
    elif chip.jax_devices_per_chip > 1:
        yield (
            f"A {chip.name} chip is {chip.jax_devices_per_chip} of JAX's devices, and the function "
            "is taken to be spread over all of them. Unsharded, it would run on one."
        )
    if chip.is_tpu:
        yield (
            "A TPU is taken to store no elementwise result that a product can make as it reads, so "
            "memory may be less than `count` gives; --verify gives the compiler's figure."
        )
    transfers = (op for op in cost.per_device.ops if op.primitive == "device_put")
    # An operation's traffic has each byte twice: as it is read, and as it is written.
    if moved := sum(op.unfused_bytes * op.repeat for op in transfers) // 2:
        yield (
            f"A device moves {units.size(moved)} to and from its host, which is not timed. "
            f"It would take up to {units.duration(moved / host_link_of(chip))} more."
        )


def _of_mesh(cost: Cost, chip: Device) -> Iterator[str]:
    if chip.jax_devices_per_chip > 1:
        yield (
            f"A {chip.name} chip is {chip.jax_devices_per_chip} devices of the mesh, and memory is "
            "that of one of them."
        )
    per_host = chip.as_jax_device().devices_per_host
    if cost.devices > per_host and len(cost.mesh) > 1:
        yield "Neighbours along the mesh's last axis share a host, and its first axis spans hosts."
    blocks = accumulate(reversed([*cost.mesh.values()]), mul)
    if cost.devices > per_host and any(per_host % size and size % per_host for size in blocks):
        yield (
            f"Where a mesh doesn't divide into hosts of {per_host:,} devices, the groups that "
            "straddle two are timed as the others are, and will be slower."
        )
