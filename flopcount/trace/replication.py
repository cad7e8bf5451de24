"""Along which axes of a shard_map each value differs. Along the others, its work is repeated.

JAX's own types say this only under ``check_vma``, and take a value that is merely passed to
something that varies as varying too.
"""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from flopcount.trace import compat
from flopcount.trace.calls import CALLS
from flopcount.trace.graph import Duplicates, Node, Value
from flopcount.trace.references import is_remote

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
    if node.name in _UNTRACKED or (node.body and _tells_devices_apart(node.eqn, manual)):
        varies = frozenset(manual)
    elif _agrees(node.name) and not params.get("axis_index_groups"):
        varies -= named
    elif node.name == "axis_index" or (node.rule and node.rule.kind == "collective"):
        varies |= named
    for value in node.outputs:
        value.varies = varies


def as_shard(value: Value, spec: Any, aval: Any) -> Value:
    shard = Value(0, weight=value.weight)
    shard.varies = value.varies | axes_in(spec)
    if value.duplicates and value.duplicates.layout == _layout(spec, aval):
        shard.varies -= value.duplicates.axes
    return shard


def follow_duplicates(node: Node) -> None:
    """From the results of a shard_map, and out of the calls and scans around it."""
    if node.name == "shard_map":
        assert node.body is not None
        specs, results = (
            node.eqn.params["out_specs"],
            compat.opened(compat.callee(node.eqn)).outvars,
        )
        shards = node.body.graphs[0].outputs
        for value, shard, spec, var in zip(node.outputs, shards, specs, results, strict=True):
            if same := axes_in(spec) - shard.varies:
                value.duplicates = Duplicates(_layout(spec, var.aval), same)
    elif node.name in (*CALLS, "scan"):
        for value, inner in node.inner_outputs().items():
            value.duplicates = inner.duplicates


def _layout(spec: Any, shard: Any) -> Hashable:
    return tuple(axes_along(spec)), getattr(shard, "shape", None)


def _tells_devices_apart(eqn: compat.Equation, manual: Mapping[Any, int]) -> bool:
    """Whether a kernel asks which device it is on, or hears from another."""
    named = _as_tuple(eqn.params.get("axis_name"))
    inside = (each for body in compat.bodies(eqn) for each in compat.opened(body).eqns)
    return (
        any(axis in manual for axis in named)
        or is_remote(eqn)
        or any(_tells_devices_apart(each, manual) for each in inside)
    )


def _agrees(name: str) -> bool:
    return name.removeprefix("unreduced_").startswith(_AGREEING) and "scatter" not in name


def _of_inputs(node: Node) -> frozenset[Any]:
    return frozenset().union(*(value.varies for value in node.inputs))


def _as_tuple(axes: Any) -> tuple[Any, ...]:
    return () if axes is None else tuple(axes) if isinstance(axes, tuple | list) else (axes,)
