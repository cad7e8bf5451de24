"""Where an operation lies in the whole program, given the loops and branches around it."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from flopcount.core.cost import Phase
from flopcount.core.sources import is_library
from flopcount.trace import compat
from flopcount.trace.graph import Graph, Node, Scope, Value
from flopcount.trace.layers import full_scope
from flopcount.trace.scopes import nested_phase

BACKWARD = ("backward", "recompute")
_TRACING_BEGINS = str(Path(__file__).with_name("tracing.py"))


class Site(NamedTuple):
    node: Node
    around: tuple[Node, ...] = ()  # those whose bodies hold it, outermost first

    @property
    def scope(self) -> Scope:
        return (*(name for outer in self.around for name in prefix(outer)), *full_scope(self.node))

    @property
    def phase(self) -> Phase:
        phase = self.node.phase or "forward"
        for outer in reversed(self.around):
            phase = phase_inside(outer, phase) if transforms(outer) else phase
        return phase

    @property
    def source(self) -> str:
        """The innermost line of the user's own code or, failing that, of a library but JAX."""
        of_library = ""
        for code, instruction in self._calls():
            if not is_library(file := code.co_filename):
                return f"{file}:{compat.line_of(code, instruction)}"
            if not of_library and not _is_machinery(file):
                of_library = f"{file}:{compat.line_of(code, instruction)}"
        return of_library

    @property
    def functions(self) -> Iterator[str]:
        """The names of those that it was made in, as far out as the first of the user's own."""
        for code, _ in self._calls():
            yield code.co_name
            if not is_library(code.co_filename):
                return

    def _calls(self) -> Iterator[tuple[CodeType, int]]:
        """A traceback ends where the tracing of its jaxpr began, and its caller's goes on."""
        for node in (self.node, *reversed(self.around)):
            for eqn in filter(None, (node.eqn, *reversed(node.callers))):
                for call in compat.frames(eqn):
                    if call[0].co_filename == _TRACING_BEGINS:
                        break
                    yield call


def prefix(outer: Node) -> Scope:
    """What the scopes of its body are relative to."""
    return outer.scope if outer.body and outer.body.names_layers else full_scope(outer)


def transforms(outer: Node) -> bool:
    """Whether its phase has a bearing on those in its body."""
    if outer.phase == "other":
        return not (outer.body and outer.body.differentiates)
    return outer.phase in BACKWARD


def phase_inside(outer: Node, phase: Phase) -> Phase:
    return nested_phase(outer.phase, None if phase == "forward" else phase) or phase


def sites_in(graph: Graph, around: tuple[Node, ...] = ()) -> Iterator[Site]:
    for node in graph.nodes:
        yield Site(node, around)
        for inner in node.body.graphs if node.body else ():
            yield from sites_in(inner, (*around, node))


def maker_of(value: Value, around: tuple[Node, ...] = ()) -> Site | None:
    """The operation that makes a value or, if it is given, the first that reads it."""
    if (node := value.producer) is None:
        return first_reader_of(value, around)
    inner = node.inner_outputs().get(value)
    return (inner and maker_of(inner, (*around, node))) or Site(node, around)


def first_reader_of(value: Value, around: tuple[Node, ...] = ()) -> Site | None:
    if not value.users:
        return None
    node = value.users[-1]
    inner = node.inner_inputs().get(value)
    if node.name in ("dynamic_slice", "transpose") and node.outputs[0].users:  # on its way
        return first_reader_of(node.outputs[0], around)
    return (inner and first_reader_of(inner, (*around, node))) or Site(node, around)


@cache
def _is_machinery(file: str) -> bool:
    return bool({"jax", "flopcount"} & set(Path(file).parts))
