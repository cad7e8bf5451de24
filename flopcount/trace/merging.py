"""Kernels merged into whole layers, which is the form that the catalogue's constants describe.

They are fitted to zoo models, in which a norm or a softmax is one kernel and an activation rides on
the contraction before it. Loop fusion leaves several kernels for each, and priced one by one those
come out a third slower. So the maps and reductions between two contractions are taken together:

- They read what comes from outside once, and once more for every two reductions that they must
  wait for. A mean and a variance, or a maximum and a sum, are gathered in one pass.
- If they wait for none, and give back no more than a contraction gave them, they are its epilogue.
- A layer's updates are one launch, and so are the casts of its weights.

Only predictions for a listed device use this. Counted traffic and calibrations follow the kernels.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from flopcount.core.cost import Merged, Op
from flopcount.trace.graph import Node, Value
from flopcount.trace.registry import Fusion

_SCALAR_BYTES = 8  # a rate or a count, which joins nothing to anything
_LEAST_SHARE = 1 / 8  # of its group's largest kernel; smaller ones work on the statistics

_UNMERGED = (Fusion.KERNEL, Fusion.UPDATE)

_Readers = Mapping[Value, Sequence[Node]]


def merged(kernels: Mapping[Node, Op]) -> dict[Node, Merged]:
    """``kernels`` are the nodes that aren't fused, in order, each with its operation."""
    stages: dict[Node, int] = {}  # how many kernels that stand alone it comes after
    readers = defaultdict(list)
    for node in kernels:
        stage = 0
        for value in node.reads:
            readers[value].append(node)
            if (by := value.producer) and by in stages:
                stage = max(stage, stages[by] + _parts(value, by))
        stages[node] = stage

    found: dict[Node, Merged] = {}
    launched = set()
    for group in _groups(stages, readers):
        ops = {node: kernels[node] for node in group}
        first, largest = group[0], max(ops.values(), key=lambda op: op.bytes)
        waits = _reductions_waited_for(ops, largest.bytes)
        reads = {v: size for n in group for v, size in n.reads.items() if v.producer not in ops}
        outputs = (value for node in group for value in node.outputs)
        written = [v.nbytes for v in outputs if v.returned or not ops.keys() >= set(readers[v])]
        moved = sum(reads.values()) * (1 + (waits + 1) // 2) + sum(written)
        kind, launches = "reduction" if waits else largest.kind, True
        given = [size for v, size in reads.items() if _just_multiplied(v, stages, first)]
        if first.phase == "other" or not stages[first]:
            launches = (layer := (first.phase, largest.scope[:1])) not in launched
            launched.add(layer)
        elif given and not waits and max(written, default=0) <= 2 * max(given):  # or widened
            moved, kind, launches = (
                moved - max(given) - max(written, default=0),
                "elementwise",
                False,
            )
        share = min(moved / (sum(op.bytes for op in ops.values()) or 1), 1)
        found |= {node: Merged(kind, share, launches and node is first) for node in group}
    return found


def _stands_alone(node: Node) -> bool:
    return node.fusion in _UNMERGED or "window" in node.name or node.name == "concatenate"


def _parts(value: Value, producer: Node) -> bool:
    """Whether all of a value must be written before it is read, as when it is read shifted."""
    return _stands_alone(producer) or any(user.fusion is Fusion.SLICE for user in value.users)


def _just_multiplied(value: Value, stages: Mapping[Node, int], reader: Node) -> bool:
    by = value.producer
    return bool(by and by.work and by.work.matmul_flops and stages[by] + 1 == stages[reader])


def _groups(stages: Mapping[Node, int], readers: _Readers) -> list[list[Node]]:
    """The kernels of one stage and phase that touch the same arrays, each group in order."""
    leaders = {node: node for node in stages if not _stands_alone(node)}

    def leader(node: Node) -> Node:
        while leaders[node] is not node:
            leaders[node] = leaders[leaders[node]]
            node = leaders[node]
        return node

    for value, nodes in readers.items():
        seen: dict[object, Node] = {}
        for node in (value.producer, *nodes) if value.nbytes > _SCALAR_BYTES else ():
            if node and node in leaders:
                leaders[leader(node)] = leader(seen.setdefault((stages[node], node.phase), node))
    groups = defaultdict(list)
    for node in leaders:
        groups[leader(node)].append(node)
    return list(groups.values())


def _reductions_waited_for(ops: Mapping[Node, Op], largest: int) -> int:
    """The longest chain of them that a pass over the data depends on."""
    behind: dict[Node | None, int] = {}
    most = 0
    for node, op in ops.items():
        behind[node] = max((behind.get(value.producer, 0) for value in node.reads), default=0)
        if op.bytes > _LEAST_SHARE * largest:
            most = max(most, behind[node])
            behind[node] += op.kind == "reduction"
    return most
