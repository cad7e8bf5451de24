"""A kernel's arrays, as the references through which it sees them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from flopcount.trace import compat
from flopcount.trace.arrays import Aval
from flopcount.trace.graph import Body, Graph, Node, Often
from flopcount.trace.known.frames import Frame
from flopcount.trace.known.runs import Array, Index, Runs, UnknownError
from flopcount.trace.known.sources import At, Part, Reader, Source, Unique
from flopcount.trace.references import COPIES, Reference, references_in

Window = tuple[Frame, Reference]


class _Counter(Unique):
    def __init__(self, aval: Aval, index: Index) -> None:
        super().__init__(aval)
        self._index = index

    def element(self, at: At, reader: Reader) -> Array:
        return reader.points(self._index)


class Operand(Part):
    """An input or a result of a kernel, seen whole."""

    def __init__(self, aval: Aval, whole: Source) -> None:
        super().__init__(aval, whole)
        self.shape: tuple[int, ...] = tuple(getattr(whole.aval, "shape", ()))
        self.axes = list(range(len(self.shape)))  # of the array, for each of the reference's

    def in_whole(self, at: At, reader: Reader) -> At:
        return at

    def picks(self) -> list[Source]:
        """Its indices along the array's other axes."""
        return []


class Block(Operand):
    """One that is seen a block at a time, which an index map picks for each point of the grid."""

    def __init__(
        self, aval: Aval, whole: Source, mapping: Any, tables: Sequence[Source], runs: Runs
    ) -> None:
        super().__init__(aval, whole)
        self.mapping, self._sizes = mapping, mapping.block_shape
        self.axes = [a for a, size in enumerate(self._sizes) if type(size).__name__ != "Squeezed"]
        given = compat.variables(mapping.index_map_jaxpr)[1]
        rank = len(given) - len(tables)
        self.grid = runs.indices[len(runs.indices) - rank :]
        counters = map(_Counter, (var.aval for var in given), self.grid)
        self.index_map = Frame(mapping.index_map_jaxpr, [*counters, *tables], runs)

    def in_whole(self, at: At, reader: Reader) -> At:
        within, place = dict(zip(self.axes, at, strict=True)), []
        for axis, size in enumerate(self._sizes):
            kind = type(size).__name__
            if kind not in ("Squeezed", "Blocked", "Element") or any(getattr(size, "padding", ())):
                raise UnknownError
            index = reader.read(self.index_map.result(axis))
            place.append(
                index * (size.block_size if kind == "Blocked" else 1) + within.get(axis, 0)
            )
        return place

    def picks(self) -> list[Source]:
        return [self.index_map.result(a) for a in range(len(self.shape)) if a not in self.axes]


class Statement(NamedTuple):
    """An equation in a kernel, with how often one launch runs it."""

    node: Node
    frame: Frame
    often: Often


def graphs_in(body: Body, often: Often = 1) -> Iterator[tuple[Graph, Often]]:
    for graph, runs in zip(body.graphs, body.runs, strict=False):
        if runs:
            yield graph, often * runs
            for node in graph.nodes:
                if node.body:
                    yield from graphs_in(node.body, often * runs)


def statements_in(body: Body) -> list[Statement]:
    return [
        Statement(node, graph.frame.within(node.callers), often)
        for graph, often in graphs_in(body)
        for node in graph.nodes
    ]


def filled_from(statements: Sequence[Statement]) -> dict[Source, Window]:
    """For each buffer on the chip, a window onto the array that is copied into it."""
    filled = {}
    for node, frame, _ in statements:
        if node.name in COPIES and node.name != "dma_wait":
            source, destination = references_in(node.eqn)[:2]
            if isinstance(frame.source(source.atom), Operand):
                filled[frame.source(destination.atom)] = frame, source
    return filled
