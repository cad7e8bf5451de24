"""The walk over a jaxpr: flatten it, drop dead code, price each node, and write the table."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from flopcount.trace import compat, layers, replication, rules  # noqa: F401 (rules register themselves)
from flopcount.trace.attention import credit_attention
from flopcount.trace.caveats import Caveats
from flopcount.trace.control import BODIES
from flopcount.trace.dead_code import prune
from flopcount.trace.flatten import Flattener, own_name
from flopcount.trace.graph import Body, Graph, Node, Value
from flopcount.trace.known.frames import Frame
from flopcount.trace.pallas import kernels  # noqa: F401 (as do they)
from flopcount.trace.phases import settle_phases
from flopcount.trace.registry import Operation
from flopcount.trace.rules.convolution import CONVOLUTION, Convolutions
from flopcount.trace.rules.unknowable import UNKNOWABLE
from flopcount.trace.scopes import Scopes
from flopcount.trace.sites import BACKWARD
from flopcount.trace.table import tabulate
from flopcount.trace.trips import StatedTrips


class Context(NamedTuple):
    """What a body needs to know of the equations around it."""

    backward: bool = False
    axis_sizes: tuple[tuple[Any, int], ...] = ()
    manual: tuple[tuple[Any, int], ...] = ()  # those of them that it sees one shard of
    in_kernel: bool = False


class Walker:
    def __init__(self, stated_trips: StatedTrips, keep_class_names: bool) -> None:
        self.stated_trips = stated_trips
        self.caveats = Caveats()
        self.flattener = Flattener(Scopes(keep_class_names))
        self.walked: dict[Hashable, Body] = {}
        self._convolutions = Convolutions()

    def flatten(self, frame: Frame, context: Context) -> Graph:
        return self.flattener.flatten(frame, context.backward, context.in_kernel)

    def walk(
        self,
        frame: Frame,
        args: Sequence[Value],
        context: Context,
        carry: slice = slice(0),
        wanted: tuple[bool, ...] | None = None,
        known: Hashable = None,
    ) -> Body:
        """The cost of one run of a body, on average. The inputs in ``carry`` change between runs.

        ``known`` is equal for frames that hold the same, where their own sources don't show that.
        """
        if context.in_kernel:  # whose traffic depends on which reference is which
            return self.price(self.flatten(frame, context), context, nested=True, wanted=wanted)
        known = known or (frame.runs, *(source.fact() for source in frame.given))
        carried = range(len(args))[carry]
        facts = [
            (arg.weight, None if at in carried else arg.duplicates, arg.varies)
            for at, arg in enumerate(args)
        ]
        while True:  # until the carry varies along no more axes than it was taken to
            key = (frame.jaxpr, tuple(facts), known, context, carried, wanted)
            if key not in self.walked:
                graph = self.flatten(frame, context)
                for value, fact in zip(graph.inputs, facts, strict=False):
                    value.weight, value.duplicates, value.varies = fact
                graph.carry(graph.inputs[carry])
                self.walked[key] = self.price(graph, context, nested=True, wanted=wanted)
            body = self.walked[key]
            for at, (before, after) in zip(carried, body.graphs[0].carried, strict=True):
                facts[at] = (*facts[at][:2], before.varies | after.varies)
            if tuple(facts) == key[1]:
                return body

    def price(
        self, graph: Graph, context: Context, nested: bool, wanted: Sequence[bool] | None = None
    ) -> Body:
        if not context.backward:
            for node in graph.nodes:  # the dead ones too: their gradients may live
                if node.name == CONVOLUTION and node.phase not in BACKWARD:
                    self._convolutions.note_forward(node.eqn)
        prune(graph, wanted)
        has_weights = any(value.weight for value in (*graph.inputs, *graph.constants))
        axis_sizes, manual = dict(context.axis_sizes), dict(context.manual)
        for node in graph.nodes:
            if manual:
                node.copies = replication.copies(node, manual)
            self._count(node, graph, context, axis_sizes)
            if manual:
                replication.follow_variation(node, manual)
            if node.body:
                replication.follow_duplicates(node)
            if has_weights:
                layers.follow_weights(node)
        credit_attention(graph, context.backward, context.in_kernel)
        settle_phases(graph)
        layers.name_layers(graph, has_weights, nested, context.backward)
        return tabulate(graph, nested, has_weights)

    def _count(
        self, node: Node, graph: Graph, context: Context, axis_sizes: Mapping[Any, int]
    ) -> None:
        eqn = node.eqn
        backward = context.backward or node.phase in BACKWARD
        if node.rule:
            params = eqn.params
            if node.name == CONVOLUTION:
                params = self._convolutions.params(eqn, backward)
            inputs, outputs = [var.aval for var in eqn.invars], [var.aval for var in eqn.outvars]
            node.work = node.rule.formula(Operation(inputs, outputs, params, axis_sizes))
            if node.work and node.work.supposed:
                self.caveats.assume(node, *node.work.supposed)
        elif node.name in BODIES:
            self.caveats.enclosing.append(node)
            frame, inside = graph.frame.within(node.callers), context._replace(backward=backward)
            node.body = BODIES[node.name](self, node, frame, inside)
            self.caveats.enclosing.pop()
        if node.work is None and node.body is None:
            covered = node.rule or node.name in BODIES
            reason = UNKNOWABLE.get(node.name) or (
                "its cost can't be read from this form" if covered else "it has no rule"
            )
            target = own_name(eqn)
            self.caveats.leave_out(node, f"{node.name} {target}" if target else node.name, reason)
