"""The memory of a laid-out graph, by kind, layer and line: at its peak, and as it runs."""

import operator
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from flopcount.core.peak import HOLDING_KINDS, Holding, HoldingKind, Moment, by_kind, gathered
from flopcount.trace.graph import Graph, Node, Value
from flopcount.trace.memory.liveness import Lifetimes, Span
from flopcount.trace.memory.roles import Roles
from flopcount.trace.sites import Site, first_reader_of, maker_of

_MOST_MOMENTS = 200
_LEAST_SHOWN = 0.02  # of the peak: a loop that holds less is drawn as one kernel
_FLOPS_PER_BYTE = 200  # about where accelerators stop waiting for memory
_TEMPORARIES = HOLDING_KINDS.index("temporaries")


class Argument(NamedTuple):
    """An array that the program is given, or closes over."""

    name: str
    kind: HoldingKind
    value: Value


def peak_of(
    roles: Roles, arguments: Sequence[Argument], lifetimes: Lifetimes
) -> tuple[Holding, ...]:
    return gathered([*_held_throughout(arguments), *_at_peak(roles, lifetimes)])


def kinds_at_peak(
    roles: Roles, arguments: Sequence[Argument], lifetimes: Lifetimes
) -> tuple[Holding, ...]:
    """The same without most layers and lines, which take long to find."""
    held = [Holding(value.held_bytes, kind, source=name) for name, kind, value in arguments]
    for span in lifetimes.at_peak:
        held += (
            [Holding(span.nbytes, roles.kind(span.value))] if span.value else _within(span, roles)
        )
    return gathered(held)


def timeline_of(roles: Roles, arguments: Sequence[Argument]) -> tuple[Moment, ...]:
    """One trip of each loop stands for them all."""
    given = by_kind(Holding(each.value.held_bytes, each.kind) for each in arguments)
    least = _LEAST_SHOWN * (sum(given.values()) + roles.graph.lifetimes.working_bytes)
    return tuple(
        each._replace(bytes=tuple(map(operator.add, each.bytes, given.values())))
        for each in _moments(roles, least, {})
    )


def _held_throughout(arguments: Sequence[Argument]) -> Iterator[Holding]:
    """An optimiser's state lies in the layer of the weight whose path ends as its own does."""
    scopes = [_scope(first_reader_of(each.value)) for each in arguments]
    of_weights = {
        ending: scope
        for each, scope in zip(arguments, scopes, strict=True)
        if each.kind == "weights"
        for ending in _endings(each.name)
    }
    for (name, kind, value), scope in zip(arguments, scopes, strict=True):
        if kind == "optimizer":
            scope = next((of_weights[end] for end in _endings(name) if end in of_weights), scope)
        yield Holding(value.held_bytes, kind, scope, name)


def _endings(path: str) -> Iterator[str]:
    """The longest first."""
    return (path[key.start() :] for key in re.finditer(r"[\[.]", path))


def _at_peak(roles: Roles, lifetimes: Lifetimes) -> Iterator[Holding]:
    for span in lifetimes.at_peak:
        if span.value:
            site = maker_of(span.value, roles.around) or Site(span.node, roles.around)
            yield Holding(span.nbytes, roles.kind(span.value), _scope(site), site.source)
        else:
            yield from _within(span, roles)


def _within(span: Span, roles: Roles) -> Iterator[Holding]:
    """What a node needs while it runs."""
    left, site = span.nbytes, Site(span.node, roles.around)
    inside = roles.inside(span.node) if _has_inside(span) else None
    for each in _at_peak(inside, inside.graph.lifetimes) if inside else ():
        yield each._replace(bytes=min(each.bytes, left))
        left -= min(each.bytes, left)
    yield Holding(left, "temporaries", _scope(_first_inside(site)), site.source)


def _moments(roles: Roles, least: float, known: dict[Graph, list[Moment]]) -> list[Moment]:
    if roles.graph in known:
        return known[roles.graph]
    kernels, spans = roles.graph.lifetimes[:2]
    changes = [[0] * len(HOLDING_KINDS) for _ in range(len(kernels) + 1)]
    opened = {span.start: span for span in spans if _has_inside(span) and span.nbytes >= least}
    for span in spans:
        kind = HOLDING_KINDS.index(roles.kind(span.value)) if span.value else _TEMPORARIES
        changes[span.start][kind] += span.nbytes
        changes[span.end + 1][kind] -= span.nbytes
    held = np.cumsum(changes, axis=0, dtype=float).tolist()
    efforts = np.array([_effort(node) for node in kernels], float) + 1
    lengths = efforts / (efforts.sum() or 1)
    starts = (lengths.cumsum() - lengths).tolist()
    fullest: dict[int, Moment] = {}

    def keep(progress: float, phase: str, amounts: list[float]) -> None:
        slot = int(progress * _MOST_MOMENTS)
        if slot not in fullest or sum(amounts) > sum(fullest[slot].bytes):
            fullest[slot] = Moment(slot / _MOST_MOMENTS, phase, tuple(map(int, amounts)))

    for time, node in enumerate(kernels):
        if loop := opened.get(time):
            inner = _moments(roles.inside(node), least, known)
            most = max([sum(each.bytes) for each in inner], default=0)
            for each in inner:
                amounts = held[time] + np.multiply(each.bytes, min(loop.nbytes / (most or 1), 1))
                amounts[_TEMPORARIES] -= min(most, loop.nbytes)
                keep(starts[time] + each.progress * lengths[time], each.phase, amounts.tolist())
        else:
            keep(starts[time], Site(node, roles.around).phase, held[time])
    known[roles.graph] = list(fullest.values())
    return known[roles.graph]


def _has_inside(span: Span) -> bool:
    return span.value is None and bool(span.node.body and span.node.body.graphs)


def _first_inside(site: Site) -> Site:
    """A loop may have no operation of its own for its scope to be named after."""
    while (body := site.node.body) and body.graphs and body.graphs[0].nodes:
        site = Site(body.graphs[0].nodes[0], (*site.around, site.node))
    return site


def _effort(node: Node) -> float:
    if node.body:
        return sum((op.bytes + op.flops / _FLOPS_PER_BYTE) * op.repeat for op in node.body.ops)
    moved = sum(node.reads.values()) + sum(value.nbytes for value in node.outputs[:1])
    return moved + (node.work.flops if node.work else 0) / _FLOPS_PER_BYTE


def _scope(site: Site | None) -> str:
    return "/".join(site.scope) if site else ""
