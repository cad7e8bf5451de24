"""The counts per layer that a row carries, so that a later change can be traced to its layers."""

from typing import TypedDict

from flopcount.core.cost import Cost
from flopcount.core.result import Row


class LayerCount(TypedDict, total=False):
    matmul_flops: int
    flops: int
    bytes: int


def layer_counts(cost: Cost) -> dict[str, LayerCount]:
    """A row's ``layer_counts``: each scope's ``matmul_flops``, ``flops`` and ``bytes``.

    They add up to the whole, and what lies in no scope is under the empty name. Scopes are never
    merged, however many there are, because two runs can be compared only under the same names.
    """
    return {
        name: {"matmul_flops": part.matmul_flops, "flops": part.flops, "bytes": part.bytes}
        for name, part in cost.by_scope().items()
    }


def gated_counts(cost: Cost) -> Row:
    """All that a gate needs to know of a cost."""
    return {
        "matmul_flops": cost.matmul_flops,
        "flops": cost.flops,
        "bytes": cost.bytes,
        "peak_memory_bytes": cost.peak_memory_bytes,
        "layer_counts": layer_counts(cost),
        "unknown": list(cost.unknown),
    }
