"""The maps and reductions that lie between two contractions, and so make up one layer's kernel."""

from collections import defaultdict

from flopcount.trace.graph import Node, Value
from flopcount.trace.memory.storage import Kernels
from flopcount.trace.registry import Fusion

_SCALAR_BYTES = 8  # a rate or a count, which joins nothing to anything
_UNMERGED = (Fusion.KERNEL, Fusion.UPDATE)


class Dataflow:
    """Between a GPU's kernels."""

    def __init__(self, kernels: Kernels) -> None:
        self.reads, self.shortcuts = kernels.on_a_gpu, kernels.shortcuts
        self.stages: dict[Node, int] = {}  # how many kernels that stand alone it comes after
        self.readers: dict[Value, list[Node]] = defaultdict(list)
        for node, reads in self.reads.items():
            stage = 0
            for value in reads:
                self.readers[value].append(node)
                if (by := value.producer) and by in self.stages:
                    stage = max(stage, self.stages[by] + self._parts(value, by))
            self.stages[node] = stage

    def groups(self) -> list[list[Node]]:
        """The kernels of one stage and phase that touch the same arrays, each group in order."""
        leaders = {node: node for node in self.stages if not _stands_alone(node)}

        def leader(node: Node) -> Node:
            while leaders[node] is not node:
                leaders[node] = leaders[leaders[node]]
                node = leaders[node]
            return node

        for value, nodes in self.readers.items():
            seen: dict[object, Node] = {}
            for node in (value.producer, *nodes) if value.nbytes > _SCALAR_BYTES else ():
                if node and node in leaders and node not in self.shortcuts:
                    first = seen.setdefault((self.stages[node], node.phase), node)
                    leaders[leader(node)] = leader(first)
        groups = defaultdict(list)
        for node in leaders:
            groups[leader(node)].append(node)
        return list(groups.values())

    def product_behind(self, value: Value) -> Node | None:
        """The contraction that writes it, if one does."""
        by = value.producer
        return by if by and by.work and (by.work.matmul_flops or by in self.shortcuts) else None

    def _parts(self, value: Value, producer: Node) -> bool:
        """Whether all of a value must be written before it is read, as when it is read shifted."""
        if _stands_alone(producer) or producer in self.shortcuts:
            return True
        return any(user.fusion is Fusion.SLICE for user in value.users)


def _stands_alone(node: Node) -> bool:
    return node.fusion in _UNMERGED or "window" in node.name or node.name == "concatenate"
