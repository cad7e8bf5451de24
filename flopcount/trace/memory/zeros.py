"""Arrays that start as zeros. XLA writes all those of one shape at once, when the first is due."""

from collections.abc import Hashable, Iterator, Sequence

from flopcount.trace.graph import Node, Value
from flopcount.trace.registry import Fusion


def zeroed_at(kernels: Sequence[Node]) -> dict[Value, int]:
    """A ReLU compares with the same zeros, so a pool's gradient is held from the ReLU before it."""
    first: dict[Hashable, int] = {}
    times = {}
    for time, node in enumerate(kernels):
        if node.name == "max":
            first.setdefault(node.outputs[0].shape, time)
        for value in _filled_in(node):
            times[value] = first.setdefault(value.shape, time)
    return times


def _filled_in(node: Node) -> Iterator[Value]:
    """Its results that it writes piece by piece, or adds to."""
    if node.name.startswith("select_and_scatter"):
        yield from node.outputs
    elif node.name in ("scan", "while") and node.body and node.body.graphs:
        graph = node.body.graphs[0]
        given = dict(zip(reversed(graph.inputs), reversed(node.inputs), strict=False))
        for at, value in enumerate(node.outputs):
            if at >= len(graph.carried) or _is_constant(given[graph.carried[at][0]]):
                yield value


def _is_constant(value: Value) -> bool:
    return bool(
        value.producer and value.producer.fusion is Fusion.EXPAND and not value.producer.reads
    )
