"""Peak live memory, laid out as XLA lays it out.

Inputs and results are held throughout. A result takes the place of a donated input of its size.
A temporary may borrow the buffer of a result that is not written yet, or overwrite an operand
that nothing reads again. What is fused is never stored.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from itertools import accumulate
from typing import NamedTuple

from flopcount.trace.fusion import Reads
from flopcount.trace.graph import Graph, Node, Value
from flopcount.trace.memory.schedule import hiding_exchanges, promptly
from flopcount.trace.memory.storage import Kernels
from flopcount.trace.memory.zeros import zeros_of
from flopcount.trace.registry import Fusion

_IN_PLACE = ("all_reduce", "psum", "psum_invariant")
_LEAST_SHARE = 4  # large temporaries have first pick, so none borrows a buffer far larger
_LONGEST_SEARCH = 32
_ROOM_TO_HIDE = 60 * 2**30  # what JAX takes of an H100: XLA spends only spare memory on overlap


class Span(NamedTuple):
    """The kernels, counted from 0, through which some memory is held."""

    start: int
    end: int
    nbytes: int
    node: Node
    value: Value | None  # or else it is what the node needs while it runs


class Lifetimes(NamedTuple):
    kernels: list[Node]  # in the order in which they run
    spans: list[Span]
    peak: int  # the kernel at which the most is held
    working_bytes: int  # that most, besides the inputs
    frugal: "Lifetimes | None" = None  # if it holds more than it must, to hide an exchange

    @property
    def at_peak(self) -> list[Span]:
        return [span for span in self.spans if span.start <= self.peak <= span.end]


def lay_out(graph: Graph, kernels: Kernels) -> None:
    graph.lifetimes = _on_a_gpu(graph, kernels.on_a_gpu)
    graph.tpu_lifetimes = _in_order(
        graph, promptly(kernels.on_a_tpu), kernels.on_a_tpu, on_tpu=True
    )


def _on_a_gpu(graph: Graph, reads: Reads) -> Lifetimes:
    frugal = _in_order(graph, promptly(reads), reads)
    if not (order := hiding_exchanges(reads)):
        return frugal
    hidden = _in_order(graph, order, reads)._replace(frugal=frugal)
    held = hidden.working_bytes + sum(value.held_bytes for value in graph.inputs)
    return (
        hidden if frugal.working_bytes < hidden.working_bytes and held < _ROOM_TO_HIDE else frugal
    )


def _in_order(graph: Graph, kernels: list[Node], reads: Reads, on_tpu: bool = False) -> Lifetimes:
    overwritten: set[Value] = set()
    last_read = {value: time for time, node in enumerate(kernels) for value in reads[node]}
    results, last = _Results(graph, kernels, last_read), len(kernels) - 1
    spans = [Span(0, last, value.nbytes, node, value) for node, value in results.own]
    zeros = zeros_of(kernels, on_tpu)
    normalised = set() if on_tpu else _normalised(reads)
    for time, node in enumerate(kernels):
        if scratch := _scratch_on_a_tpu(node) if on_tpu else _scratch(node, reads):
            spans.append(Span(time, time, scratch, node, None))
        for value in node.outputs:
            if value.on_host or (value in zeros.taken_over and not value.returned):
                continue
            if not value.returned:
                end = last_read.get(value, time)
                if end > time and (value not in normalised or kernels[end].phase != "forward"):
                    end -= _overwritten_by(kernels[end], value, overwritten)
                start = zeros.written_at.get(value, time)
                if not results.lend(value.nbytes, start, end):
                    spans.append(Span(start, end, value.nbytes, node, value))
            elif value in results.early:
                spans.append(Span(time, last, value.nbytes, node, value))
    changes = [0] * (len(kernels) + 1)
    for span in spans:
        changes[span.start] += span.nbytes
        changes[span.end + 1] -= span.nbytes
    held = list(accumulate(changes))
    return Lifetimes(kernels, spans, held.index(max(held)), max(held))


def _scratch(node: Node, reads: Reads) -> int:
    """An operand needs no copy in another layout if a map makes it for this product alone."""
    if node.body or not (node.work and node.work.scratch_bytes):
        return node.body.working_bytes if node.body else 0
    operands = reads[node] if node.work.gemm else ()
    made_to_order = sum(
        value.nbytes
        for value in operands
        if len(value.users) == 1 and value.producer and value.producer.fusion is Fusion.MAP
    )
    return max(node.work.scratch_bytes - made_to_order, 0)


def _scratch_on_a_tpu(node: Node) -> int:
    if not node.body:
        return 0
    spared = min(
        (g.lifetimes.working_bytes - g.tpu_lifetimes.working_bytes for g in node.body.graphs[:1]),
        default=0,
    )
    return max(node.body.working_bytes - spared, 0)


def _normalised(reads: Reads) -> set[Value]:
    """A GPU makes one kernel of a softmax or a norm, which doesn't write over what it reduces."""
    reductions = (n for n in reads if n.fusion is Fusion.REDUCE and n.phase == "forward")
    return {value for node in reductions for value in reads[node]}


def _overwritten_by(reader: Node, value: Value, taken: set[Value]) -> bool:
    """Whether the last reader of ``value`` writes over it, which frees it a step early."""
    in_place = reader.fusion in (Fusion.MAP, Fusion.UPDATE) or reader.name in _IN_PLACE
    if not (in_place or value in reader.carried()):
        return False
    for result in reader.outputs:
        if result.nbytes == value.nbytes and result not in taken:
            taken.add(result)
            return True
    return False


class _Results:
    """The buffers of a graph's results."""

    def __init__(self, graph: Graph, kernels: list[Node], last_read: dict[Value, int]) -> None:
        self.own: list[tuple[Node, Value]] = []
        self.early: set[Value] = set()  # made while the input that it replaces is still needed
        self._idle: dict[int, list[tuple[int, int]]] = defaultdict(list)  # (written at, free from)
        donated: dict[int, list[int]] = defaultdict(list)
        for value in graph.donated:
            if value.producer is None and not value.returned:
                insort(donated[value.nbytes], last_read.get(value, 0))
        for time, node in enumerate(kernels):
            for value in node.outputs:
                if not value.returned or value.on_host:
                    continue
                if not (deaths := donated.get(value.nbytes)):
                    self.own.append((node, value))
                    self._idle[value.nbytes].append((time, 0))
                elif deaths[0] <= time:
                    deaths.pop(0)
                else:
                    deaths.pop()
                    self.early.add(value)
        self._sizes = sorted(self._idle)

    def lend(self, nbytes: int, start: int, end: int) -> bool:
        """Find a temporary a buffer that is idle from ``start`` to ``end``, if there is one."""
        for size in self._sizes[bisect_left(self._sizes, nbytes) :]:
            if size > _LEAST_SHARE * nbytes:
                break
            buffers = self._idle[size]
            first = bisect_left(buffers, (end + 1, 0))
            for at in range(first, min(first + _LONGEST_SEARCH, len(buffers))):
                written, free_from = buffers[at]
                if free_from <= start:
                    buffers[at] = (written, end + 1)
                    return True
        return False
