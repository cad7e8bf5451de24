"""The order in which a function first uses each group of its weights."""

from collections.abc import Callable, Sequence
from typing import Any

from flopcount.trace.graph import Node, Value
from flopcount.trace.labelled import labelled_graph
from flopcount.trace.walker import Context


def flops_by_first_use(
    fn: Callable[..., Any], groups: Sequence[Sequence[Any]], data: Sequence[Any]
) -> dict[int, int]:
    """The indices of the groups that ``fn(groups, data)`` uses, in order, with ``matmul_flops``.

    A group is used when it meets the data: a cast or a penalty on all weights comes in no useful
    order. Its FLOPs are all those from then until the next group is used.
    """
    _, graph, walker, _ = labelled_graph(fn, (groups, data))
    walker.price(graph, Context(), nested=False)
    owners = [index for index, group in enumerate(groups) for _ in group]
    made_from = {value: [owner] for value, owner in zip(graph.inputs, owners, strict=False)}
    from_data: set[Value] = set(graph.inputs[len(owners) :] or graph.constants)

    flops: dict[int, int] = {}
    unclaimed = 0
    for node in graph.nodes:
        met = list(dict.fromkeys(g for value in node.inputs for g in made_from.get(value, ())))
        unclaimed += _matmul_flops(node)
        if from_data.isdisjoint(node.inputs):
            made_from.update(dict.fromkeys(node.outputs, met))
        else:
            from_data.update(node.outputs)
            flops.update({group: 0 for group in met if group not in flops})
            if flops:
                flops[next(reversed(flops))] += unclaimed
                unclaimed = 0
    return flops


def _matmul_flops(node: Node) -> int:
    if node.body:
        return sum(op.matmul_flops * op.repeat for op in node.body.ops)
    return node.work.matmul_flops if node.work else 0
