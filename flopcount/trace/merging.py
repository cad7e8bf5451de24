"""Kernels merged into whole layers, which is the form that the catalogue's constants describe.

They are fitted to zoo models, in which a norm or a softmax is one kernel and an activation rides on
the contraction before it. XLA leaves several kernels for each, and priced one by one those come out
a third slower. So the maps and reductions between two contractions are taken together:

- They read what comes from outside once. What leads into their statistics is read once more for
  every two that they must wait for, as a mean and a variance are gathered in one pass. A norm of
  rows needs no such pass, since each row stays on the chip.
- If they wait for none, and give back no more than a contraction gave them, they are its epilogue.
- Products that are summed into one gradient are read as one, since each can add to the one before.
- A layer's updates are one launch, and so are the casts of all the weights.

Only predictions for a listed device use this. Counted traffic and calibrations follow the kernels.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from flopcount.core.cost import ABSORBED, AsRun
from flopcount.trace.graph import Graph, Node, Value
from flopcount.trace.groups import Dataflow
from flopcount.trace.layers import full_scope
from flopcount.trace.memory.storage import Kernels
from flopcount.trace.registry import Fusion

_LEAST_SHARE = 1 / 8  # of its group's largest array; smaller ones are statistics
_STATISTIC_BYTES = 4
_ON_CHIP_BYTES = 2**17  # the shared memory of one of a GPU's cores


def merged(graph: Graph, kernels: Kernels) -> dict[Node, AsRun]:
    """Each group is timed as one of its nodes. Kernels that stand alone are left out."""
    flow = Dataflow(kernels)
    groups = [_Group(nodes, flow) for nodes in flow.groups()]
    group_of = {node: group for group in groups for node in group.sizes}
    found = {}
    for node in reversed(graph.nodes):
        is_fused = node not in flow.reads  # and then it goes with its first reader
        if group := group_of.get(node.outputs[0].users[-1] if is_fused else node):
            group_of[node] = group
            group.take_arithmetic_of(node)
        if group or is_fused:
            found[node] = ABSORBED
        elif node.hosts:  # a concatenation that is counted as fused, but stored
            moved = sum(flow.reads[node].values()) + node.outputs[0].nbytes
            found[node] = AsRun("movement", 0, 0, moved, moved, fused=False)
    launched: set[object] = set()
    for group in groups:
        found[max(group.sizes, key=group.sizes.__getitem__)] = group.as_run(launched)
    return found


class _Group:
    def __init__(self, kernels: Sequence[Node], flow: Dataflow) -> None:
        self._flow, self._first = flow, kernels[0]
        self._flops = self._transcendentals = 0
        # Each kernel, in order, with the bytes of its largest array.
        self.sizes = {
            node: max([0, *flow.reads[node].values(), *(v.nbytes for v in node.outputs)])
            for node in kernels
        }

    def take_arithmetic_of(self, node: Node) -> None:
        if node.work:
            self._flops += node.work.flops
            self._transcendentals += node.work.transcendentals

    def as_run(self, launched: set[object]) -> AsRun:
        """``launched`` gathers what groups that share a launch have in common."""
        reads, written, waited_for = self._reads(), self._written(), self._waited_for()
        moved = alone = sum(reads.values()) + sum(written) + self._read_again(waited_for, reads)
        fused = False
        if (shared := self._shared_launch()) is not None:
            fused = shared in launched
            launched.add(shared)
        elif not waited_for:
            given = max([0, *(size for v, size in reads.items() if self._just_multiplied(v))])
            if given and (result := max([0, *written])) <= 2 * given:  # it may be widened
                moved, fused = moved - given - result, True
        amounts = self._flops, self._transcendentals, moved, alone
        return AsRun("reduction" if waited_for else "elementwise", *amounts, fused)

    def _reads(self) -> dict[Value, int]:
        reads: Counter[Value] = Counter()
        summed: dict[object, Value] = {}
        for node in self.sizes:
            for value, size in self._flow.reads[node].items():
                by = self._flow.product_behind(value)
                is_gradient = by and by.phase == node.phase == "backward"
                is_summed = is_gradient and summed.setdefault(value.shape, value) is not value
                if not is_summed and value.producer not in self.sizes:
                    reads[value] = min(reads[value] + size, value.nbytes)
        return reads

    def _written(self) -> list[int]:
        readers = self._flow.readers
        return [
            value.nbytes
            for node in self.sizes
            for value in node.outputs
            if value.returned or any(reader not in self.sizes for reader in readers[value])
        ]

    def _waited_for(self) -> set[Node]:
        """The reductions of the data that a later pass over it depends on."""
        if len(self.sizes) == 1:
            return set()
        least = _LEAST_SHARE * max(self.sizes.values())
        passes = {node for node, size in self.sizes.items() if size > least}
        return {node for node in self._leading_to(passes) & passes if node.fusion is Fusion.REDUCE}

    def _read_again(self, waited_for: set[Node], reads: dict[Value, int]) -> int:
        if not (reductions := set(filter(self._takes_a_pass, waited_for))):
            return 0
        behind: dict[Node | None, int] = {}  # the longest chain of those
        for node in self.sizes:
            before = (behind.get(value.producer, 0) for value in self._flow.reads[node])
            behind[node] = max(before, default=0) + (node in reductions)
        nodes = reductions | self._leading_to(reductions)
        sources = {value for node in nodes for value in self._flow.reads[node]}
        return (max(behind.values()) + 1) // 2 * sum(reads.get(value, 0) for value in sources)

    def _leading_to(self, ends: Iterable[Node]) -> set[Node]:
        found, left = set(), list(ends)
        while left:
            for value in self._flow.reads[left.pop()]:
                if (by := value.producer) and by in self.sizes and by not in found:
                    found.add(by)
                    left.append(by)
        return found

    def _takes_a_pass(self, reduction: Node) -> bool:
        """All do but a norm's along rows. A softmax is known by its maximum, backwards too."""
        row = self.sizes[reduction] * _STATISTIC_BYTES // (reduction.outputs[0].nbytes or 1)
        if 0 in reduction.eqn.params.get("axes", (0,)) or row > _ON_CHIP_BYTES:
            return True
        reads, readers = self._flow.reads[reduction], self._flow.readers
        return any(node.name == "reduce_max" for value in reads for node in readers[value])

    def _shared_launch(self) -> object:
        first, readers = self._first, self._flow.readers
        if first.phase != "other":
            if self._flow.stages[first]:
                return None
            results = next(reversed(self.sizes)).outputs
            if any(node.work and node.work.gemm for value in results for node in readers[value]):
                return "operands"
        return first.phase, full_scope(first)[:1]

    def _just_multiplied(self, value: Value) -> bool:
        """Whether a contraction has just made it, for this group alone."""
        flow, first = self._flow, self._first
        if not (by := flow.product_behind(value)) or by.phase != first.phase:
            return False
        if any(n.phase == first.phase and n not in self.sizes for n in flow.readers[value]):
            return False
        return flow.stages[by] + 1 == flow.stages[first] or first in flow.shortcuts
