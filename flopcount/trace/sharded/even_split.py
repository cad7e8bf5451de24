"""A device's part of a program that the partitioner can't be asked about."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from flopcount.core.cost import Cost, Op
from flopcount.core.peak import gathered
from flopcount.trace.weights import Leaf

_AMOUNTS = (
    "matmul_flops",
    "flops",
    "transcendentals",
    "bytes",
    "unfused_bytes",
    "collective_bytes",
)


def evenly_split(whole: Cost, leaves: Sequence[Leaf], mesh: Mapping[str, int]) -> Cost:
    """Arguments are split as their shardings say, and all else between all the devices."""
    devices = math.prod(mesh.values())
    pieces = {leaf.name: _pieces(leaf) for leaf in leaves}
    memory, on_a_tpu = (
        gathered(each._replace(bytes=each.bytes // pieces.get(each.source, devices)) for each in it)
        for it in (whole.memory, whole._tpu_memory)
    )
    return replace(
        whole,
        peak_memory_bytes=sum(each.bytes for each in memory),
        allocations=tuple(size // devices for size in whole.allocations),
        memory=memory,
        advice=(),
        mesh=mesh,
        _timeline=(),
        _tpu_memory=on_a_tpu,
        _split_evenly=True,
        _device_ops=tuple(_share(op, devices) for op in whole.ops),
    )


def _pieces(leaf: Leaf) -> int:
    if (sharding := getattr(leaf.array, "sharding", None)) is None:
        return 1
    shape = leaf.array.shape
    return max(math.prod(shape) // max(math.prod(sharding.shard_shape(shape)), 1), 1)


def _share(op: Op, devices: int) -> Op:
    if op.repeat % devices == 0:  # as in a shard_map, whose body is one device's already
        return op._replace(repeat=op.repeat // devices, copies=1)
    amounts = {name: getattr(op, name) // devices for name in _AMOUNTS}
    return op._replace(**amounts, as_run=op.as_run and op.as_run.shared(devices), copies=1)
