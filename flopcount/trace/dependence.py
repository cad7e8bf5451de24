"""How a program's work depends on its arguments: not at all, or on their very values."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from flopcount.trace import compat
from flopcount.trace.graph import Graph, Node, Often, Value
from flopcount.trace.tracing import Traced, labelled
from flopcount.trace.walker import Context

_ADAPTIVE = ("sort", "eigh", "eig", "schur", "svd")  # which are quick on their own results


class Run(NamedTuple):
    node: Node
    often: Often = 1


def priced_graph(jaxpr: compat.Jaxpr) -> Graph:
    _, graph, walker, _ = labelled(Traced(jaxpr, [], []))
    walker.price(graph, Context(), nested=False)
    return graph


def flops_of(node: Node) -> int:
    if node.body:
        return sum(op.flops * op.repeat for op in node.body.ops)
    return node.work.flops if node.work else 0


def constant_work(graph: Graph) -> Iterator[Run]:
    """What no argument reaches. Masks and tables that are made from nothing are left out."""
    return _constant_work(graph, set(graph.inputs), set(), 1)


def _constant_work(graph: Graph, live: set[Value], held: set[Value], often: Often) -> Iterator[Run]:
    held.update(graph.constants)
    for node in graph.nodes:
        if live.isdisjoint(node.inputs):
            if (node.work and node.work.matmul_flops) or node.body or held & set(node.inputs):
                held.update(node.outputs)
                yield Run(node, often)
            continue
        live.update(node.outputs)
        for inner, runs in zip(node.body.graphs, node.body.runs, strict=False) if node.body else ():
            fixed = list(_given(node, inner).items())[: _unchanging(node, inner)]
            inner_live = set(inner.inputs) - {each for each, outer in fixed if outer not in live}
            inner_held = {each for each, outer in fixed if outer in held}
            yield from _constant_work(inner, inner_live, inner_held, often * runs)


def _given(node: Node, inner: Graph) -> dict[Value, Value]:
    """What each input of one of its graphs starts as."""
    outer = node.inputs
    if _is_test(node, inner):
        held, skipped = (node.eqn.params[f"{part}_nconsts"] for part in ("cond", "body"))
        outer = [*outer[:held], *outer[held + skipped :]]
    return dict(zip(inner.inputs, outer[len(outer) - len(inner.inputs) :], strict=False))


def _is_test(node: Node, inner: Graph) -> bool:
    return node.name == "while" and bool(node.body and inner is node.body.graphs[1])


def _unchanging(node: Node, inner: Graph) -> int | None:
    """How many of a graph's first inputs are the same on every trip."""
    if node.name == "while":
        return int(node.eqn.params["cond_nconsts" if _is_test(node, inner) else "body_nconsts"])
    return compat.scan_split(node.eqn)[0] if node.name == "scan" else None


def decided_by(graph: Graph, inputs: Iterable[Value]) -> list[Node]:
    """The loops, branches and operations whose work depends on the values of those inputs."""
    found: dict[Node, None] = {}
    _follow(graph, set(inputs), found)
    return list(found)


def _follow(graph: Graph, reached: set[Value], found: dict[Node, None]) -> set[Value]:
    for node in graph.nodes:
        if reached.isdisjoint(node.inputs):
            continue
        if not (node.body and node.body.graphs):
            decides, results = node.name in _ADAPTIVE, node.outputs
        else:
            decides, results = _follow_inside(node, node.body.graphs, reached, found)
        reached.update(node.outputs if decides else results)
        if decides:
            found[node] = None
    return reached


def _follow_inside(
    node: Node, graphs: Sequence[Graph], reached: set[Value], found: dict[Node, None]
) -> tuple[bool, list[Value]]:
    """Whether its trips or its arm depend on what is reached, and otherwise which results do."""
    results: list[Value] = []
    carried: list[bool] = []
    for graph in graphs:
        inside = {each for each, outer in _given(node, graph).items() if outer in reached}
        if _is_test(node, graph):
            pairs = zip(reversed(graph.inputs), reversed(carried), strict=False)
            inside.update(each for each, is_reached in pairs if is_reached)
            return graph.outputs[0] in _follow(graph, inside, found), results
        _follow(graph, inside, found)
        while more := {before for before, after in graph.carried if after in inside} - inside:
            inside |= more
            _follow(graph, inside, found)
        carried = [before in inside for before, _ in graph.carried]
        pairs_out = zip(node.outputs, graph.outputs, strict=False)
        results += [outer for outer, inner in pairs_out if inner in inside]
    return node.name == "cond" and node.inputs[0] in reached, results
