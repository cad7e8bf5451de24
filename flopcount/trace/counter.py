"""``flopcount.count``."""

import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from flopcount.core.cost import Cost
from flopcount.core.errors import FlopcountError, FlopcountWarning, InputError
from flopcount.trace import compat
from flopcount.trace.graph import Graph, Value
from flopcount.trace.tracing import labelled_graph
from flopcount.trace.walker import Context

_MOST_NAMED = 3
_NO_RESULT = "the function returns no array, so all that it computes is dead code"


def count(
    fn: Callable[..., Any], *args: Any, while_trips: int | None = None, strict: bool = False
) -> Cost:
    """What ``fn(*args)`` costs, from shapes alone: nothing is compiled, allocated or run.

    ``args`` may hold arrays, ``jax.ShapeDtypeStruct``s, and modules with static fields. A loop
    whose length depends on the data is taken to run ``while_trips`` times, or else once.

    Whatever could not be counted, or had to be supposed, is listed in the result's ``unknown`` and
    ``assumptions``. It gives a FlopcountWarning, or with ``strict`` a FlopcountError. Trips that
    you state are listed, and do neither.

    >>> x = jax.ShapeDtypeStruct((64, 64), "float32")
    >>> count(jnp.matmul, x, x).matmul_flops == 2 * 64**3
    True
    """
    cost, doubts = count_quietly(fn, args, while_trips, strict)
    for doubt in doubts:
        warnings.warn(doubt, FlopcountWarning, stacklevel=2)
    return cost


def count_quietly(
    fn: Callable[..., Any], args: Sequence[Any], while_trips: int | None, strict: bool
) -> tuple[Cost, list[str]]:
    """The cost, and the warnings that go with it."""
    if not callable(fn):
        raise InputError(f"count needs a function first, not a {type(fn).__name__}")
    jaxpr, graph, walker, _ = labelled_graph(fn, args, _checked_trips(while_trips))
    body = walker.price(graph, Context(), nested=False)

    caveats = walker.caveats
    if compat.opened(jaxpr).eqns and not graph.outputs and not graph.nodes:
        caveats.assumptions[_NO_RESULT] = False
    doubts = caveats.unexpected()
    if strict and doubts:
        more = f"; and {len(doubts) - _MOST_NAMED} more" if len(doubts) > _MOST_NAMED else ""
        raise FlopcountError(f"the count is not exact: {'; '.join(doubts[:_MOST_NAMED])}{more}")
    memory = _held_throughout(graph) + body.working_bytes
    notes = tuple(caveats.unknown), tuple(caveats.assumptions)
    return Cost(tuple(body.ops), memory, *notes, _allocations(graph, body.working_bytes)), doubts


def count_each(
    fn: Callable[..., Any], args: Sequence[Any], selections: Iterable[Sequence[bool]]
) -> Iterator[Cost]:
    """The operations that each selection of ``fn``'s results needs, from a single trace."""
    jaxpr, _, walker, _ = labelled_graph(fn, args)
    for wanted in selections:
        graph = walker.flattener.flatten(jaxpr)
        yield Cost(tuple(walker.price(graph, Context(), nested=False, wanted=wanted).ops))


def _allocations(graph: Graph, working_bytes: int) -> tuple[int, ...]:
    """XLA takes one block for all temporaries, and one for each result that has no donor."""
    made = [] if graph.donated else dict.fromkeys(graph.outputs)
    results = [value.nbytes for value in made if value.producer]
    return max(working_bytes - sum(results), 0), *results


def _held_throughout(graph: Graph) -> int:
    constants: list[Value] = [value for value in graph.constants if value.users or value.returned]
    return sum(value.nbytes for value in (*graph.inputs, *constants))


def _checked_trips(trips: Any) -> int | None:
    if trips is None:
        return None
    if isinstance(trips, bool) or not hasattr(trips, "__index__") or trips < 0:
        raise InputError(f"while_trips must be a whole number, 0 or more, not {trips!r}")
    return operator.index(trips)
