"""What a row says of each device's part of a step."""

from collections import Counter
from collections.abc import Mapping
from typing import TypedDict

from flopcount.core.cost import Cost
from flopcount.core.result import Result, Row


class Sharding(TypedDict):
    spec: str  # as a PartitionSpec is typed
    device_bytes: int


class DeviceCounts(Result):
    """Rows that were saved before sharding was counted lack these, ``collective_bytes`` aside."""

    devices: int | None = None
    device_matmul_flops: int | None = None  # of the busiest, with the work that others repeat
    device_flops: int | None = None
    collective_bytes: int | None = None  # sent by all the devices
    # Of a sharded step.
    mesh_shape: Mapping[str, int] | None = None
    split_evenly: bool | None = None  # as a guess, where the partitioner couldn't be asked
    shardings: Mapping[str, Sharding] | None = None  # by argument


def device_amounts(cost: Cost) -> Row:
    """Those that add up over the parts of a cost."""
    return {
        "device_matmul_flops": cost.per_device.matmul_flops,
        "device_flops": cost.per_device.flops,
        "collective_bytes": cost.collective_bytes,
    }


def mesh_keys(cost: Cost) -> Row:
    if not cost.mesh:
        return {"devices": 1}
    guessed = not (cost.shardings or cost._timeline)
    return {"devices": cost.devices, "mesh_shape": dict(cost.mesh), "split_evenly": guessed}


def sharding_keys(cost: Cost) -> Row:
    held: Counter[str] = Counter()
    for each in cost.memory:
        held[each.source] += each.bytes
    shardings = {
        name: Sharding(spec=spec, device_bytes=held[name]) for name, spec in cost.shardings.items()
    }
    return {"shardings": shardings} if cost.mesh else {}


def device_counts(cost: Cost) -> Row:
    return mesh_keys(cost) | device_amounts(cost) | sharding_keys(cost)


def mesh_in_words(shape: Mapping[str, int] | None) -> str:
    return ", ".join(f"{axis}={size}" for axis, size in (shape or {}).items()) or "one device"
