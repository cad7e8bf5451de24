"""Arrays that start as zeros. XLA writes all those of one shape at once, when the first is due."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from flopcount.trace.graph import Node, Value
from flopcount.trace.registry import Fusion

_LOOPS = ("scan", "while")


class Zeros(NamedTuple):
    written_at: dict[Value, int]  # for results that are filled in later
    taken_over: set[Value]  # constants that become those results, and need no memory besides


def zeros_of(kernels: Sequence[Node]) -> Zeros:
    """A ReLU compares with the same zeros, so a pool's gradient is held from the ReLU before it."""
    first: dict[Hashable, int] = {}
    zeros = Zeros({}, set())
    for time, node in enumerate(kernels):
        if node.name == "max":
            first.setdefault(node.outputs[0].shape, time)
        for value, start in _filled_in(node):
            zeros.written_at[value] = first.setdefault(value.shape, time)
            if start and all(user.name in _LOOPS for user in start.users):
                zeros.taken_over.add(start)
    return zeros


def _filled_in(node: Node) -> Iterator[tuple[Value, Value | None]]:
    """Results that it writes piece by piece or adds to, and the constants that they start as."""
    if node.name.startswith("select_and_scatter"):
        yield node.outputs[0], None
    elif node.name in _LOOPS:
        for value, start in zip_longest(node.outputs, node.carried()):
            if start is None or _is_constant(start):
                yield value, start


def _is_constant(value: Value) -> bool:
    maker = value.producer
    return bool(maker and maker.fusion is Fusion.EXPAND and not maker.reads)
