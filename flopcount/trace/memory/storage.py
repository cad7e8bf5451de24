"""Which values an accelerator stores. It recomputes far more readily than fusion.py supposes.

As in XLA's priority fusion, a map moves into all its readers if they then finish sooner, and the
greatest saving goes first. So a softmax keeps its scores, and not their wider exponentials. A GPU's
contractions are calls to a library, which read their operands from memory. A TPU's take maps in.
"""

from collections import Counter, defaultdict
from heapq import heappop, heappush
from typing import NamedTuple

from flopcount.core.warps import splits_a_warp
from flopcount.trace.fusion import Hosts, Reads, is_fusible, reads_of
from flopcount.trace.graph import Graph, Node, Value
from flopcount.trace.memory.zeros import unpools, written_with_zeros
from flopcount.trace.registry import Fusion

_FLOPS_PER_BYTE = 20  # an H100's 67 TFLOP/s outside its tensor cores, over its 3.35 TB/s
_MOST_OPERANDS = 96  # of one kernel, in XLA
_WIDEST_READER = 4  # beyond which it broadcasts the value, and would compute each element often
_SUMS = ("add", "add_any")


class Kernels(NamedTuple):
    """Each in the order of the program."""

    on_a_gpu: Reads
    on_a_tpu: Reads
    shortcuts: set[Node]  # sums that a contraction makes, as it writes its result


def kernels_of(graph: Graph) -> Kernels:
    shortcuts = {node for node in graph.nodes if _adds_to_a_product(node)}
    stored = {*shortcuts, *written_with_zeros(graph.nodes), *filter(_joins_unevenly, graph.nodes)}
    recomputation = _Recomputation(graph, stored)
    on_a_gpu = recomputation.settled(stored, on_tpu=False)
    return Kernels(on_a_gpu, recomputation.settled(shortcuts, on_tpu=True), shortcuts)


def _adds_to_a_product(node: Node) -> bool:
    """Whether it adds a whole array to a contraction's result, or to that with its bias."""
    return node.name in _SUMS and not _adds_a_bias(node) and any(map(_is_a_product, node.inputs))


def _is_a_product(value: Value) -> bool:
    if not (node := value.producer) or len(value.users) > 1:
        return False
    if node.name in _SUMS and _adds_a_bias(node):
        return any(map(_is_a_product, node.inputs))
    return bool(node.work and node.work.gemm)


def _adds_a_bias(node: Node) -> bool:
    return len(node.inputs) < 2 or any(
        value.nbytes < node.outputs[0].nbytes
        or (value.producer and value.producer.fusion is Fusion.EXPAND)
        for value in node.inputs
    )


def _joins_unevenly(node: Node) -> bool:
    """Whether it is a concatenation that is too slow to repeat in each of its readers."""
    if node.name != "concatenate" or len(node.hosts) == 1:
        return False
    if not node.eqn or node.eqn.primitive.name != node.name:  # the partitioner added it
        return False
    axis = node.eqn.params["dimension"]
    return bool(axis) and splits_a_warp(node.eqn.invars[0].aval.shape[axis])


def _is_a_relus_mask(node: Node) -> bool:
    return node.name == "gt" and any(user.name == "max" for user in node.inputs[0].users)


def _hosts_without(graph: Graph, stored: set[Node]) -> Hosts:
    hosts: dict[Node, tuple[Node, ...]] = {}
    for node in reversed(graph.nodes):
        if node.hosts and node not in stored:
            users = node.outputs[0].users
            hosts[node] = tuple({host: None for user in users for host in hosts.get(user, (user,))})
    return hosts


class _Recomputation:
    def __init__(self, graph: Graph, stored: set[Node]) -> None:
        if any(node.hosts for node in stored):
            hosts = _hosts_without(graph, stored)
            self._reads = reads_of(graph, hosts)
        else:  # fusion.py's kernels serve as they are
            hosts = {node: node.hosts for node in graph.nodes if node.hosts}
            self._reads = {node: node.reads for node in graph.nodes if not node.hosts}
        self._on_tpu = False
        self._readers: dict[Value, dict[Node, None]] = defaultdict(dict)
        for node, reads in self._reads.items():
            for value in reads:
                self._readers[value][node] = None
        self._flops: Counter[Node] = Counter()
        for node in graph.nodes:
            if node.work and not node.work.matmul_flops:
                for kernel in hosts.get(node) or (node,):
                    self._flops[kernel] += node.work.flops

    def settled(self, stored: set[Node], on_tpu: bool) -> Reads:
        """It goes on from where it last settled."""
        self._on_tpu = on_tpu
        maps = [node for node in self._reads if is_fusible(node) and node not in stored]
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
        return dict(self._reads)

    def _saving(self, node: Node) -> float:
        readers = self._readers[node.outputs[0]]
        if not readers or not all(self._takes_in(reader, node) for reader in readers):
            return 0
        saving = self._time(node, self._reads[node], self._flops[node])
        if _is_a_relus_mask(node):  # whose readers are joined into one kernel
            return saving
        for reader in readers:
            saving += self._time(reader, self._reads[reader], self._flops[reader])
            saving -= self._time(reader, *self._joined(node, reader))
        return saving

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

    def _takes_in(self, reader: Node, node: Node) -> bool:
        value = node.outputs[0]
        if len(self._reads[reader]) >= _MOST_OPERANDS:
            return False
        if reader.work and reader.work.gemm:  # an argument's cast is still made once, and kept
            return self._on_tpu and any(source.producer for source in self._reads[node])
        if reader.fusion is Fusion.KERNEL and not unpools(reader):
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
