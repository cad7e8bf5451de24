"""Which values a GPU stores. It recomputes far more readily than fusion.py supposes.

As in XLA's priority fusion, a map moves into all its readers if they then finish sooner, and the
greatest saving goes first. So a softmax keeps its scores, and not their wider exponentials.
"""

from collections import Counter, defaultdict
from heapq import heappop, heappush

from flopcount.trace.fusion import is_fusible
from flopcount.trace.graph import Graph, Node, Value
from flopcount.trace.registry import Fusion

Reads = dict[Node, dict[Value, int]]  # the bytes of each value that each kernel reads

_FLOPS_PER_BYTE = 20  # an H100's 67 TFLOP/s outside its tensor cores, over its 3.35 TB/s
_MOST_OPERANDS = 96  # of one kernel, in XLA
_WIDEST_READER = 4  # beyond which it broadcasts the value, and would compute each element often


def kernels_of(graph: Graph) -> Reads:
    """In the order of the program."""
    return _Recomputation(graph).settled()


class _Recomputation:
    def __init__(self, graph: Graph) -> None:
        self._reads = {node: dict(node.reads) for node in graph.nodes if not node.hosts}
        self._readers: dict[Value, dict[Node, None]] = defaultdict(dict)
        for node, reads in self._reads.items():
            for value in reads:
                self._readers[value][node] = None
        self._flops: Counter[Node] = Counter()
        for node in graph.nodes:
            for kernel in node.hosts or (node,):
                self._flops[kernel] += node.work.flops if node.work else 0

    def settled(self) -> Reads:
        maps = [node for node in self._reads if is_fusible(node)]
        places = {node: at for at, node in enumerate(maps)}
        queue: list[tuple[float, int]] = []
        savings: dict[Node, float] = {}
        stale = list(maps)
        while stale or queue:
            for node in stale:
                if node in places and node in self._reads:
                    savings[node] = self._saving(node)
                    if savings[node] > 0:
                        heappush(queue, (-savings[node], places[node]))
            stale = []
            if queue:
                saving, at = heappop(queue)
                if maps[at] in self._reads and savings[maps[at]] == -saving:
                    stale = self._move(maps[at])
        return self._reads

    def _saving(self, node: Node) -> float:
        value = node.outputs[0]
        saving = self._time(node, self._reads[node], self._flops[node])
        for reader in self._readers[value]:
            if not self._takes_in(reader, value):
                return 0
            saving += self._time(reader, self._reads[reader], self._flops[reader])
            saving -= self._time(reader, *self._joined(node, reader))
        return saving if self._readers[value] else 0

    def _move(self, node: Node) -> list[Node]:
        """Returns the kernels whose savings that changes."""
        readers = self._readers.pop(node.outputs[0])
        for reader in readers:
            self._reads[reader], self._flops[reader] = self._joined(node, reader)
        sources = self._reads.pop(node)
        for value in sources:
            del self._readers[value][node]
            self._readers[value] |= readers
        return [*readers, *(value.producer for value in sources if value.producer)]

    def _joined(self, node: Node, reader: Node) -> tuple[dict[Value, int], int]:
        value, reads = node.outputs[0], dict(self._reads[reader])
        part = reads.pop(value)
        for source, amount in self._reads[node].items():
            reads[source] = min(reads.get(source, 0) + amount * part // value.nbytes, source.nbytes)
        return reads, self._flops[reader] + self._flops[node] * part // value.nbytes

    def _takes_in(self, reader: Node, value: Value) -> bool:
        if reader.fusion is Fusion.KERNEL or len(self._reads[reader]) >= _MOST_OPERANDS:
            return False
        if reader.fusion is Fusion.UPDATE and reader.inputs[0] is value:
            return False
        return max(self._reads[reader].values()) <= _WIDEST_READER * value.nbytes

    @staticmethod
    def _time(node: Node, reads: dict[Value, int], flops: int) -> float:
        """As the bytes that could be moved in it."""
        return max(
            sum(reads.values()) + sum(v.nbytes for v in node.outputs), flops / _FLOPS_PER_BYTE
        )
