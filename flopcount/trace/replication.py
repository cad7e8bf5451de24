"""Along which axes of a shard_map each value differs. Along the others, its work is repeated.

JAX's own types say this only under ``check_vma``, and take a value that is merely passed to
something that varies as varying too.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from flopcount.trace.graph import Node

_AGREEING = ("psum", "pmax", "pmin", "pxor", "all_gather", "pbroadcast")
_UNTRACKED = ("get", "swap")  # what a reference holds depends on every write to it


def axes_along(spec: Iterable[Any]) -> list[tuple[Any, ...]]:
    """Those that a PartitionSpec names for each dimension."""
    parts = getattr(spec, "_partitions", spec)  # one with unreduced axes refuses to be iterated
    return [_as_tuple(part) for part in parts]


def axes_in(spec: Iterable[Any]) -> frozenset[Any]:
    return frozenset().union(*axes_along(spec))


def copies(node: Node, manual: Mapping[Any, int]) -> int:
    varies = _of_inputs(node)
    return math.prod(size for axis, size in manual.items() if axis not in varies)


def follow_variation(node: Node, manual: Mapping[Any, int]) -> None:
    varies, params = _of_inputs(node), node.eqn.params
    if node.body and node.body.graphs:
        branching = node.inputs[0].varies if node.name in ("cond", "while") else frozenset()
        for at, value in enumerate(node.outputs):
            inside = (g.outputs[at].varies for g in node.body.graphs if at < len(g.outputs))
            value.varies = branching.union(*inside) & frozenset(manual)
        return
    named = frozenset(_as_tuple(params.get("axes", params.get("axis_name"))))
    if node.name in _UNTRACKED or node.body:  # a kernel may ask which device it is on
        varies = frozenset(manual)
    elif _agrees(node.name) and not params.get("axis_index_groups"):
        varies -= named
    elif node.name == "axis_index" or (node.rule and node.rule.kind == "collective"):
        varies |= named
    for value in node.outputs:
        value.varies = varies


def _agrees(name: str) -> bool:
    return name.removeprefix("unreduced_").startswith(_AGREEING) and "scatter" not in name


def _of_inputs(node: Node) -> frozenset[Any]:
    return frozenset().union(*(value.varies for value in node.inputs))


def _as_tuple(axes: Any) -> tuple[Any, ...]:
    return () if axes is None else tuple(axes) if isinstance(axes, tuple | list) else (axes,)
