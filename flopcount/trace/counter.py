"""``flopcount.count``."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from flopcount.core.cost import Cost
from flopcount.core.errors import FlopcountError, FlopcountWarning, InputError
from flopcount.core.garbage import without_garbage_collection
from flopcount.core.keywords import passes_keywords_on
from flopcount.trace.binding import bound
from flopcount.trace.costing import cost_of
from flopcount.trace.known.frames import Frame
from flopcount.trace.tracing import labelled_graph, trace
from flopcount.trace.trips import StatedTrips, WhileTrips
from flopcount.trace.walker import Context

_MOST_NAMED = 3


@passes_keywords_on("count", "fn")
def count(
    fn: Callable[..., Any],
    *args: Any,
    while_trips: WhileTrips = None,
    strict: bool = False,
    **kwargs: Any,
) -> Cost:
    """What ``fn(*args, **kwargs)`` costs, from shapes alone: nothing is allocated or run.

    ``args`` may hold arrays, ``jax.ShapeDtypeStruct``s, and modules with static fields. A loop
    whose length depends on the data is taken to run ``while_trips`` times, or else once. For
    several such loops, give a dict keyed by each one's ``file.py:line`` or its function's name.

    A function that is sharded, by its arguments or its own code, is split by XLA's partitioner.
    Its mesh may be an ``AbstractMesh``, and needs no devices. Any other is never compiled.

    Whatever could not be counted, or had to be supposed, is listed in the result's ``unknown`` and
    ``assumptions``. It gives a FlopcountWarning, or with ``strict`` a FlopcountError. Trips that
    you state are listed, and do neither.

    >>> x = jax.ShapeDtypeStruct((64, 64), "float32")
    >>> count(jnp.matmul, x, x).matmul_flops == 2 * 64**3
    True
    """
    cost, doubts = count_quietly(*bound(fn, args, kwargs)[:2], while_trips, strict)
    for doubt in doubts:
        warnings.warn(doubt, FlopcountWarning, stacklevel=3)
    return cost


def count_quietly(
    fn: Callable[..., Any], args: Sequence[Any], while_trips: WhileTrips, strict: bool
) -> tuple[Cost, list[str]]:
    """The cost, and the warnings that go with it."""
    if not callable(fn):
        raise InputError(f"count needs a function first, not a {type(fn).__name__}")
    trips = StatedTrips(while_trips)
    # Both make many small objects that all stay alive, which the collector would go over and over.
    with without_garbage_collection():
        cost, caveats = cost_of(trace(fn, args), trips)
    doubts = caveats.unexpected()
    if strict and doubts:
        more = f"; and {len(doubts) - _MOST_NAMED} more" if len(doubts) > _MOST_NAMED else ""
        raise FlopcountError(f"the count is not exact: {'; '.join(doubts[:_MOST_NAMED])}{more}")
    return cost, doubts


def count_each(
    fn: Callable[..., Any], args: Sequence[Any], selections: Iterable[Sequence[bool]]
) -> Iterator[Cost]:
    """The operations that each selection of ``fn``'s results needs, from a single trace."""
    jaxpr, _, walker, _ = labelled_graph(fn, args)
    for wanted in selections:
        graph = walker.flattener.flatten(Frame(jaxpr))
        yield Cost(tuple(walker.price(graph, Context(), nested=False, wanted=wanted).ops))
