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


def zeros_of(kernels: Sequence[Node], on_tpu: bool) -> Zeros:
    """A ReLU compares with the same zeros, so a pool's gradient is held from the ReLU before it."""
    first: dict[Hashable, int] = {}
    zeros = Zeros({}, set())
    for time, node in enumerate(kernels):
        if node.name == "max":
            first.setdefault(node.outputs[0].shape, time)
        for value, start in _filled_in(node, on_tpu):
            zeros.written_at[value] = first.setdefault(value.shape, time)
            if start and all(user.name in _LOOPS for user in start.users):
                zeros.taken_over.add(start)
    return zeros


def written_with_zeros(nodes: Sequence[Node]) -> set[Node]:
    """The ReLUs whose kernels write a pool's zeros too, and which are therefore stored."""
    shapes = {node.outputs[0].shape for node in nodes if _starts_as_a_relus_zeros(node)}
    relus = (node for node in reversed(nodes) if node.name == "max") if shapes else ()
    return {*{shape: n for n in relus if (shape := n.outputs[0].shape) in shapes}.values()}


def unpools(node: Node) -> bool:
    """Whether it is a max pool's gradient, which XLA makes a reduction and a scatter."""
    return node.name.startswith("select_and_scatter")


def _starts_as_a_relus_zeros(node: Node) -> bool:
    """With padding in front, a pool's gradient is made at the padded size, and cut down."""
    return unpools(node) and not any(before for before, _ in node.eqn.params.get("padding", ()))


def _filled_in(node: Node, on_tpu: bool) -> Iterator[tuple[Value, Value | None]]:
    """Results that it writes piece by piece or adds to, and the constants that they start as."""
    if not on_tpu and _starts_as_a_relus_zeros(node):
        yield node.outputs[0], None
    elif node.name in _LOOPS:
        for value, start in zip_longest(node.outputs, node.carried()):
            if start is None or _is_constant(start):
                yield value, start


def _is_constant(value: Value) -> bool:
    maker = value.producer
    return bool(maker and maker.fusion is Fusion.EXPAND and not maker.reads)
