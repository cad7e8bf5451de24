"""The walk over a jaxpr: flatten it, drop dead code, price each node, and write the table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from flopcount.trace import compat, layers, replication, rules  # noqa: F401 (rules register themselves)
from flopcount.trace.caveats import Caveats
from flopcount.trace.constants import known
from flopcount.trace.control import BODIES
from flopcount.trace.dead_code import prune
from flopcount.trace.flatten import Flattener, own_name
from flopcount.trace.graph import Body, Graph, Node, Value
from flopcount.trace.registry import Operation
from flopcount.trace.rules.convolution import CONVOLUTION, Convolutions
from flopcount.trace.rules.unknowable import UNKNOWABLE
from flopcount.trace.scopes import Scopes, settle_phases
from flopcount.trace.sites import BACKWARD
from flopcount.trace.table import tabulate


class Context(NamedTuple):
    """What a body needs to know of the equations around it."""

    backward: bool = False
    axis_sizes: tuple[tuple[Any, int], ...] = ()
    manual: tuple[tuple[Any, int], ...] = ()  # those of them that it sees one shard of


class Walker:
    def __init__(self, while_trips: int | None, keep_class_names: bool) -> None:
        self.while_trips = while_trips
        self.caveats = Caveats()
        self.flattener = Flattener(Scopes(keep_class_names))
        self._convolutions = Convolutions()
        self._walked: dict[object, Body] = {}

    def walk(
        self,
        jaxpr: compat.Jaxpr,
        args: Sequence[Value],
        context: Context,
        carry: slice = slice(0),
        wanted: tuple[bool, ...] | None = None,
    ) -> Body:
        """The cost of one run of a body. The inputs in ``carry`` change from run to run."""
        carried = range(len(args))[carry]
        facts = [
            (None if index in carried else known(arg), arg.weight, arg.varies)
            for index, arg in enumerate(args)
        ]
        while True:  # until the carry varies along no more axes than it was taken to
            key = (jaxpr, tuple(facts), context, carried, wanted)
            if key not in self._walked:
                graph = self.flattener.flatten(jaxpr, context.backward)
                for value, fact in zip(graph.inputs, facts, strict=False):
                    value.constant, value.weight, value.varies = fact
                graph.carry(graph.inputs[carry])
                self._walked[key] = self.price(graph, context, nested=True, wanted=wanted)
            body = self._walked[key]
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
            self._count(node, context, axis_sizes)
            if manual:
                replication.follow_variation(node, manual)
            if has_weights:
                layers.follow_weights(node)
        settle_phases(graph)
        layers.name_layers(graph, has_weights, nested, context.backward)
        return tabulate(graph, nested, has_weights)

    def _count(self, node: Node, context: Context, axis_sizes: Mapping[Any, int]) -> None:
        eqn = node.eqn
        backward = context.backward or node.phase in BACKWARD
        if node.rule:
            params = eqn.params
            if node.name == CONVOLUTION:
                params = self._convolutions.params(eqn, backward)
            inputs, outputs = [var.aval for var in eqn.invars], [var.aval for var in eqn.outvars]
            node.work = node.rule.formula(Operation(inputs, outputs, params, axis_sizes))
        elif node.name in BODIES:
            self.caveats.enclosing.append(node)
            node.body = BODIES[node.name](self, node, context._replace(backward=backward))
            self.caveats.enclosing.pop()
        if node.work is None and node.body is None:
            covered = node.rule or node.name in BODIES
            reason = UNKNOWABLE.get(node.name) or (
                "its cost can't be read from this form" if covered else "it has no rule"
            )
            target = own_name(eqn)
            self.caveats.leave_out(node, f"{node.name} {target}" if target else node.name, reason)
