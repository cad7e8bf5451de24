"""The order in which a function first uses each group of its weights.

Casts, masks and penalties are applied to all weights at once, in no useful order. So a weight is
used only when it enters a contraction or a lookup with something from outside the weights, or when
it meets an activation, which is whatever comes of such a use.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from flopcount.trace import compat
from flopcount.trace.graph import Graph, Node
from flopcount.trace.known.frames import Frame
from flopcount.trace.tracing import labelled_graph
from flopcount.trace.walker import Context, Walker

_LOOKUPS = ("gather", "dynamic_slice")
_CLOSED_OVER = -1


class Usage(NamedTuple):
    matmul_flops: dict[int, int]  # by the index of each group that is used, in order
    inputs: list[int]  # the indices of the data that the first use reads


class _Origin(NamedTuple):
    groups: tuple[int, ...] = ()  # that it is made from, and which are yet to be used through it
    data: frozenset[int] = frozenset()
    is_activation: bool = False


def usage_of(fn: Callable[..., Any], groups: Sequence[Sequence[Any]], data: Sequence[Any]) -> Usage:
    """Of ``fn(groups, data)``. A contraction without a weight goes to the group before it."""
    _, graph, walker, _ = labelled_graph(fn, (groups, data))
    weights = [_Origin((index,)) for index, group in enumerate(groups) for _ in group]
    outside = [_Origin(data=frozenset({index})) for index in range(len(data))]
    follower = _Follower(walker)
    follower.follow(graph, [*weights, *outside], flops=None)
    flops = {group: round(own) for group, own in follower.flops.items()}
    return Usage(flops, sorted(follower.inputs - {_CLOSED_OVER}))


class _Follower:
    def __init__(self, walker: Walker) -> None:
        self._walker = walker
        self.flops: dict[int, float] = {}
        self.inputs: frozenset[int] = frozenset()
        self._unclaimed = 0.0

    def follow(self, graph: Graph, given: Sequence[_Origin], flops: float | None) -> list[_Origin]:
        """``flops`` are those of all the runs of a body."""
        self._walker.price(graph, Context(), nested=flops is not None)
        runs = 1 if flops is None else flops / (sum(map(_matmul_flops, graph.nodes)) or 1)
        origins = dict.fromkeys(graph.constants, _Origin(data=frozenset({_CLOSED_OVER})))
        origins.update(zip(graph.inputs, given, strict=False))
        for node in graph.nodes:
            operands = [origins.get(value, _Origin()) for value in node.inputs]
            results = self._results(node, operands, runs * _matmul_flops(node))
            origins.update(zip(node.outputs, results, strict=False))
        return [origins.get(value, _Origin()) for value in graph.outputs]

    def _results(self, node: Node, operands: list[_Origin], flops: float) -> list[_Origin]:
        if inner := _body_of(node):
            body, skipped = inner
            return self.follow(
                self._walker.flattener.flatten(Frame(body)), operands[skipped:], flops
            )
        # What has been mixed with the data already, such as a norm of the input, is upstream.
        ordered = sorted(operands, key=lambda origin: not origin.data)
        groups = tuple(dict.fromkeys(group for origin in ordered for group in origin.groups))
        data = frozenset().union(*(origin.data for origin in operands))
        applies = bool(groups and data and (flops or node.name in _LOOKUPS))
        self._unclaimed += flops
        if not (applies or any(origin.is_activation for origin in operands)):
            return [_Origin(groups, data)] * len(node.outputs)
        if not self.flops:  # a mask on the weight is no input
            unmixed = (origin.data for origin in operands if not origin.groups)
            self.inputs = frozenset().union(*unmixed) or data
        self.flops.update({group: 0 for group in groups if group not in self.flops})
        self.flops[groups[-1] if groups else next(reversed(self.flops))] += self._unclaimed
        self._unclaimed = 0
        return [_Origin(is_activation=True)] * len(node.outputs)


def _body_of(node: Node) -> tuple[compat.Jaxpr, int] | None:
    """With how many of the node's inputs come before the body's."""
    params = node.eqn.params
    match node.name:
        case "scan" | "jit":
            return compat.callee(node.eqn), 0
        case "while":
            return params["body_jaxpr"], params["cond_nconsts"]
        case "cond":
            return max(params["branches"], key=lambda arm: len(compat.opened(arm).eqns)), 1
    return None


def _matmul_flops(node: Node) -> int:
    if node.body:
        return sum(op.matmul_flops * op.repeat for op in node.body.ops)
    return node.work.matmul_flops if node.work else 0
