"""The bytes that one launch of a kernel moves between the device's memory and its cores."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jax.interpreters import partial_eval

from flopcount.trace import compat
from flopcount.trace.arrays import is_reference, nbytes
from flopcount.trace.graph import Often
from flopcount.trace.known.runs import Array, Runs, UnknownError, check_size
from flopcount.trace.known.sources import Reader, Source
from flopcount.trace.pallas.operands import Block, Operand, Statement, filled_from
from flopcount.trace.references import COPIES, references_in

_LEFT_IN_PLACE = ("any", "hbm", "gmem", "semaphore_mem")


def traffic(
    operands: Iterable[Operand], statements: Sequence[Statement], around: Runs, on_gpu: bool
) -> int:
    """A TPU fetches blocks as its grid advances. A GPU has a cache, and moves no byte twice."""
    accessed = _accessed(statements)
    total: Often = 0
    for operand in operands:
        whole = nbytes(operand.whole.aval)
        if on_gpu:
            total += min(accessed.get(operand, 0), whole)
        elif not _is_left_in_place(operand):
            total += _fetched(operand, around) if isinstance(operand, Block) else whole
        else:
            total += accessed.get(operand, 0)
    return round(total)


def _is_left_in_place(operand: Operand) -> bool:
    space = getattr(operand.aval, "memory_space", None)
    return getattr(space, "value", None) in _LEFT_IN_PLACE


def _accessed(statements: Sequence[Statement]) -> dict[Source, Often]:
    """An array is taken to be moved once if it is used in a way that shows no window."""
    moved: dict[Source, dict[str, Often]] = defaultdict(lambda: defaultdict(int))
    least: dict[Source, int] = {}
    filled = {to: at.source(window.atom) for to, (at, window) in filled_from(statements).items()}
    for node, frame, often in statements:
        if node.body and node.body.graphs and node.name != "emit_pipeline":
            continue
        windows = {id(each.atom): each for each in references_in(node.eqn)}
        if node.name == "dma_wait":  # which may name only the buffer that is being filled
            source, buffer = references_in(node.eqn)
            if (to := frame.source(buffer.atom)) is frame.source(source.atom) and to in filled:
                moved[filled[to]][node.name] += often * (_size(buffer, node.eqn) or 0)
        for atom in node.eqn.invars:
            if is_reference(atom.aval) and isinstance(array := frame.source(atom), Operand):
                size = _size(windows.get(id(atom)), node.eqn)
                moved[array][node.name] += often * (size or 0)
                if size is None:
                    least[array] = nbytes(array.whole.aval)
    for sizes in moved.values():
        # A copy is both started and waited for, and which runs start it may depend on the data.
        ends = (sizes.pop("dma_start", 0), sizes.pop("dma_wait", 0))
        sizes["dma"] = min(filter(None, ends), default=0)
    return {array: max(least.get(array, 0), sum(sizes.values())) for array, sizes in moved.items()}


def _size(window: Any, eqn: compat.Equation) -> int | None:
    if window is None:
        return None
    if eqn.outvars and eqn.primitive.name not in COPIES:
        return nbytes(eqn.outvars[0].aval)
    return nbytes(window.aval) if window.is_definite else None


def _fetched(block: Block, around: Runs) -> Often:
    """A block is moved whenever its index changes from one point of the grid to the next."""
    size = min(nbytes(block.aval), nbytes(block.whole.aval))
    results = range(len(compat.opened(block.mapping.index_map_jaxpr).outvars))
    try:
        reader = Reader()
        indices = [reader.read(block.index_map.result(each)) for each in results]
        return size * around.mean(1 + _changes(indices, block))
    except UnknownError:
        return size * most_fetches(block.mapping, [index.size for index in block.grid])


def most_fetches(mapping: Any, grid: Sequence[int]) -> int:
    """If the index changes whenever an axis that it depends on, or an outer one, advances."""
    index_map = compat.opened(mapping.index_map_jaxpr)
    _, depends = partial_eval.dce_jaxpr(index_map, [True] * len(index_map.outvars))
    return math.prod(
        grid[: max((axis + 1 for axis in range(len(grid)) if depends[axis]), default=0)]
    )


def _changes(indices: Sequence[Array], block: Block) -> Array:
    """For each launch. As an axis advances, those inside it go from their last to their first."""
    sizes = [index.size for index in reversed(block.grid)]  # in the order of the arrays' axes
    rank = block.grid[-1].depth + 1 if block.grid else 0
    check_size(*map(np.shape, indices))
    lasts = firsts = [np.array(each, ndmin=rank) for each in indices]
    total = 0
    for axis, size in enumerate(sizes):
        differs = np.zeros((1,) * (rank - axis), bool)
        for last, first in zip(lasts, firsts, strict=True):
            differs = differs | (last[:-1] != first[1:] if len(last) > 1 else last != first)
        points = (size - 1) * math.prod(sizes[axis + 1 :])
        own = tuple(range(len(sizes) - axis))
        total = total + differs.sum(own) * (points // math.prod(differs.shape[: len(own)]))
        lasts, firsts = [each[-1] for each in lasts], [each[0] for each in firsts]
    return total
