"""How a program's work depends on its arguments: not at all, or on their very values."""

from typing import NamedTuple

from flopcount.trace import compat
from flopcount.trace.graph import Node
from flopcount.trace.known.runs import UnknownError
from flopcount.trace.tracing import Traced, labelled
from flopcount.trace.walker import Context


class Dependence(NamedTuple):
    flops: int
    constant_flops: int  # of operations that no argument reaches
    on_values: bool  # whether the data decides a loop's trips or a branch


def dependence_of(jaxpr: compat.Jaxpr) -> Dependence:
    _, graph, walker, _ = labelled(Traced(jaxpr, [], []))
    walker.price(graph, Context(), nested=False)
    reached, constant_flops = set(graph.inputs), 0
    for node in graph.nodes:
        if reached.isdisjoint(node.inputs):
            constant_flops += _flops(node)
        else:
            reached.update(node.outputs)
    on_values = any(UnknownError.why in text for text in walker.caveats.assumptions)
    return Dependence(sum(map(_flops, graph.nodes)), constant_flops, on_values)


def _flops(node: Node) -> int:
    if node.body:
        return sum(op.flops * op.repeat for op in node.body.ops)
    return node.work.flops if node.work else 0
