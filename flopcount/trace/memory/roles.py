"""What each value is for, read from what it is made of and where it goes."""

from collections.abc import Iterable
from functools import cached_property

from flopcount.core.peak import HoldingKind
from flopcount.trace.graph import Graph, Node, Value
from flopcount.trace.registry import Fusion
from flopcount.trace.sites import BACKWARD, Site

_INDEX_BYTES = 8


class Roles:
    """Of the values of one graph."""

    def __init__(self, graph: Graph, weights: Iterable[Value], around: tuple[Node, ...] = ()):
        self.graph, self.around = graph, around
        self._given_weights = set(weights)
        self._inside: dict[Node, Roles] = {}

    def inside(self, node: Node) -> "Roles":
        """Those of a node's main body."""
        assert node.body
        if node not in self._inside:
            graph = node.body.graphs[0]
            given = (
                inner for outer, inner in node.inner_inputs().items() if outer in self.of_weights
            )
            self._inside[node] = Roles(graph, set(given) - graph.donated, (*self.around, node))
        return self._inside[node]

    def kind(self, value: Value) -> HoldingKind:
        """Of a value that the graph makes."""
        assert value.producer
        phase = Site(value.producer, self.around).phase
        if self.is_gradient(value):
            return "gradients"
        if value.returned and not self.around:
            return "results"
        saved = phase in ("forward", "recompute") and value in self._read_backwards
        return "activations" if saved and value not in self.of_weights else "temporaries"

    def is_gradient(self, value: Value) -> bool:
        """A weight's, that is. That of an activation goes on into further contractions."""
        if not (node := value.producer) or value in self._feeding or value in self.of_weights:
            return False
        accumulates = bool(node.body and node.body.differentiates)
        return accumulates or Site(node, self.around).phase == "backward"

    @cached_property
    def of_weights(self) -> set[Value]:
        """The weights, and their casts, slices and gathered copies."""
        found = set(self._given_weights)
        for node in self.graph.nodes:
            looks_up = node.name == "gather"
            arrays = node.inputs[:1] if node.fusion is Fusion.SLICE else node.inputs
            arrays = [value for value in arrays if value.nbytes > _INDEX_BYTES]
            if arrays and found.issuperset(arrays) and not (looks_up or node.body):
                found.update(node.outputs)
        return found

    @cached_property
    def _read_backwards(self) -> set[Value]:
        backward = (n for n in self.graph.nodes if Site(n, self.around).phase in BACKWARD)
        return {value for node in backward for value in node.reads}

    @cached_property
    def _feeding(self) -> set[Value]:
        return _feeding(self.graph, {})


def _feeding(graph: Graph, known: dict[Graph, set[Value]]) -> set[Value]:
    """The values that lead into a contraction or a lookup's gradient, but not an optimiser's."""
    if graph in known:
        return known[graph]
    found = known[graph] = set()
    for _ in range(2 if graph.carried else 1):
        for node in reversed(graph.nodes):
            if node.body and node.body.graphs:
                inside = _feeding(node.body.graphs[0], known)
                found.update(
                    outer for outer, inner in node.inner_inputs().items() if inner in inside
                )
            elif node.phase != "other" and (_contracts(node) or not found.isdisjoint(node.outputs)):
                found.update(node.inputs)
        found.update(after for before, after in graph.carried if before in found)
    return found


def _contracts(node: Node) -> bool:
    return bool(node.body or (node.work and node.work.matmul_flops)) or node.name == "scatter-add"
