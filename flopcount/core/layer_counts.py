"""The counts per layer that a row carries, so that a later change can be traced to its layers."""

from typing import TypedDict, cast

from flopcount.core.cost import Cost
from flopcount.core.device_counts import device_amounts, device_counts
from flopcount.core.result import Row


class LayerCount(TypedDict, total=False):
    matmul_flops: int
    flops: int
    bytes: int
    # Of a sharded step.
    device_matmul_flops: int
    device_flops: int
    collective_bytes: int
    peak_memory_bytes: int  # its share


def layer_counts(cost: Cost) -> dict[str, LayerCount]:
    """A row's ``layer_counts``: each scope's part of the counts that are gated.

    They add up to the whole, and what lies in no scope is under the empty name. Scopes are never
    merged, however many there are, because two runs can be compared only under the same names.
    """
    return {name: _of_layer(part) for name, part in cost.by_scope().items()}


def _of_layer(part: Cost) -> LayerCount:
    counts = {"matmul_flops": part.matmul_flops, "flops": part.flops, "bytes": part.bytes}
    if part.mesh:
        counts |= device_amounts(part) | {"peak_memory_bytes": part.peak_memory_bytes}
    return cast(LayerCount, counts)


def gated_counts(cost: Cost) -> Row:
    """All that a gate needs to know of a cost."""
    return {
        "matmul_flops": cost.matmul_flops,
        "flops": cost.flops,
        "bytes": cost.bytes,
        "peak_memory_bytes": cost.peak_memory_bytes,
        **device_counts(cost),
        "layer_counts": layer_counts(cost),
        "unknown": list(cost.unknown),
    }
