"""What a kernel's attention would come to with every score, and with the visible ones alone.

A kernel skips some tiles and pads others, so the scores are counted from the arrays that its tiles
of queries and keys are cut from.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from flopcount.core.cost import Gemm
from flopcount.trace.arrays import elements
from flopcount.trace.graph import Body, Node, Often
from flopcount.trace.known.frames import Computed, Frame
from flopcount.trace.known.sources import Source
from flopcount.trace.pallas.operands import (
    Block,
    Operand,
    Statement,
    Window,
    filled_from,
    graphs_in,
)
from flopcount.trace.references import (
    PRODUCTS,
    Reference,
    is_indexer,
    is_slice,
    references_in,
)


class AttentionShares(NamedTuple):
    """Of the products that aren't formed a second time, over what the kernel runs of them."""

    every: Often
    visible: Often
    gemm: Gemm | None  # of all the scores, if they could be counted


class _Sequences(NamedTuple):
    array: Operand
    number: int
    length: int
    width: int


def attention_in(
    body: Body, statements: Sequence[Statement], plain_grid_at: int | None
) -> AttentionShares | None:
    """``plain_grid_at`` is the depth of its first axis, if no table or loop shortens its grid."""
    filled = filled_from(statements)
    # Tiles that do the same job on the same arrays cover the scores once between them.
    scores: dict[object, Often] = defaultdict(int)
    in_grid: dict[object, int] = defaultdict(int)  # were no point of it skipped
    jobs = []
    for graph, often in graphs_in(body):
        points = math.prod(index.size for index in graph.frame.runs.indices[plain_grid_at:])
        own: dict[object, int] = defaultdict(int)
        for softmax in graph.softmaxes:
            first = softmax.scores[0]
            sides = _sides(first, graph.frame.within(first.callers), filled)
            job = sides, bool(softmax.of_probabilities), bool(softmax.of_gradients)
            scores[job] += often * softmax.size
            own[job] += points * softmax.size
            in_grid[job] = max(in_grid[job], own[job])
            needed = [node for node in softmax.products if node.phase != "recompute"]
            flops = often * sum(node.work.matmul_flops for node in needed if node.work)
            skips = softmax.visible < 1 or bool(graph.frame.runs.conditions)
            jobs.append((job, sides, _depth(first), flops, Fraction(softmax.visible), skips))
    run = every = visible = Fraction(0)
    gemm = None
    for job, sides, depth, flops, share, _ in jobs:
        all_scores = unpadded = Fraction(1)
        if sides:
            a, b = sides
            gemm = Gemm(max(a.number, b.number), a.length, a.width, b.length)
            all_scores = Fraction(gemm.batch * gemm.m * gemm.n) / scores[job]
            if not any(skips for *_, skips in jobs):  # so the arrays hold more than it attends to
                all_scores = min(all_scores, Fraction(1))
            unpadded = Fraction(a.width, depth)
        if plain_grid_at is not None and (all_scores < share or _hide_sequences(sides)):
            all_scores, gemm = Fraction(in_grid[job]) / scores[job], None
        run += flops
        every += flops * unpadded * all_scores
        visible += flops * unpadded * share
    return AttentionShares(every / run, min(visible, every) / run, gemm) if run else None


def _hide_sequences(sides: tuple[_Sequences, _Sequences] | None) -> bool:
    """Whether the arrays may hold several along one axis, between which a grid's axis chooses."""
    if not sides:
        return True
    array = sides[0].array
    return len(array.shape) == 2 and isinstance(array, Block) and len(array.grid) > 2


def _depth(product: Node) -> int:
    assert product.work is not None
    assert product.work.gemm is not None
    return product.work.gemm.k


def _sides(
    product: Node, frame: Frame, filled: Mapping[Source, Window]
) -> tuple[_Sequences, _Sequences] | None:
    if product.name in PRODUCTS:
        given = references_in(product.eqn)[1:3]
    else:
        given = [Reference(atom) for atom in product.eqn.invars]
    loads = (_loaded_from(frame, each) for each in given)
    windows = (filled.get(at.source(load.atom), (at, load)) for at, load in loads)
    a, b = (_sequences(*window, _depth(product)) for window in windows)
    return (a, b) if a and b and a.width == b.width else None


def _loaded_from(frame: Frame, operand: Reference) -> Window:
    """Back through whatever casts, scales or turns it."""
    tile: Source | None = frame.source(operand.atom)
    while isinstance(tile, Computed):
        if loads := references_in(tile.eqn):
            return tile.frame, loads[0]
        size = elements(tile.aval)
        tile = next((each for each in tile.operands if elements(each.aval) == size), None)
    return frame, operand


def _sequences(frame: Frame, window: Reference, depth: int) -> _Sequences | None:
    """A tile is some rows of one sequence, each row whole. A pool of pages has no sequences."""
    if not isinstance(array := frame.source(window.atom), Operand):
        return None
    axes, picks = array.axes, array.picks()
    for transform in filter(is_indexer, window.transforms):
        if len(transform.indices) != len(axes) or transform.int_indexer_shape:
            return None
        axes = [a for a, index in zip(axes, transform.indices, strict=True) if is_slice(index)]
        picks += [frame.source(index) for index in transform.indices if hasattr(index, "aval")]
    if _any_looked_up(picks):
        return None
    if len(axes) != 2:
        return None
    for along, across in (axes, axes[::-1]):
        length, width = array.shape[along], array.shape[across]
        if depth / 2 < width <= depth:  # it may be padded to a power of two
            return _Sequences(array, math.prod(array.shape) // (length * width), length, width)
    return None


def _any_looked_up(pending: list[Source]) -> bool:
    seen = set()
    while pending:
        if isinstance(source := pending.pop(), Computed) and source not in seen:
            if references_in(source.eqn):
                return True
            seen.add(source)
            pending += source.operands
    return False
