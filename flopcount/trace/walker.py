"""The walk over a jaxpr: flatten it, drop dead code, price each node, and write the table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from flopcount.core.cost import Op
from flopcount.trace import compat, layers, rules  # noqa: F401 (rules register themselves)
from flopcount.trace.arrays import dtype_name
from flopcount.trace.caveats import Caveats
from flopcount.trace.constants import known
from flopcount.trace.control import BODIES
from flopcount.trace.dead_code import prune
from flopcount.trace.flatten import Flattener, own_name
from flopcount.trace.fusion import fuse, traffic
from flopcount.trace.graph import Body, Graph, Node, Value
from flopcount.trace.liveness import working_bytes
from flopcount.trace.merging import merged
from flopcount.trace.registry import Operation, Work
from flopcount.trace.rules.convolution import CONVOLUTION, Convolutions
from flopcount.trace.rules.unknowable import UNKNOWABLE
from flopcount.trace.scopes import Scopes, differentiates, nested_phase, settle_phases

_BACKWARD = ("backward", "recompute")
_NO_WORK = Work()


class Context(NamedTuple):
    """What a body needs to know of the equations around it."""

    backward: bool = False
    axis_sizes: tuple[tuple[Any, int], ...] = ()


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
        facts = tuple(
            (None if index in carried else known(arg), arg.weight) for index, arg in enumerate(args)
        )
        key = (jaxpr, facts, context, carried, wanted)
        if key not in self._walked:
            graph = self.flattener.flatten(jaxpr, context.backward)
            for value, fact in zip(graph.inputs, facts, strict=False):
                value.constant, value.weight = fact
            graph.donated = set(graph.inputs[carry])
            self._walked[key] = self.price(graph, context, nested=True, wanted=wanted)
        return self._walked[key]

    def price(
        self, graph: Graph, context: Context, nested: bool, wanted: Sequence[bool] | None = None
    ) -> Body:
        if not context.backward:
            for node in graph.nodes:  # the dead ones too: their gradients may live
                if node.name == CONVOLUTION and node.phase not in _BACKWARD:
                    self._convolutions.note_forward(node.eqn)
        prune(graph, wanted)
        has_weights = any(value.weight for value in (*graph.inputs, *graph.constants))
        axis_sizes = dict(context.axis_sizes)
        for node in graph.nodes:
            self._count(node, context, axis_sizes)
            if has_weights:
                layers.follow_weights(node)
        settle_phases(graph)
        layers.name_layers(graph, has_weights, nested, context.backward)
        fuse(graph, nested)
        own = {node: _own_ops(node) for node in graph.nodes}
        for node, merger in merged({n: ops[0] for n, ops in own.items() if not n.hosts}).items():
            own[node][0] = own[node][0]._replace(merged=merger)
        ops = [op for n in graph.nodes for op in (_lifted(n, n.body) if n.body else own[n])]
        weights = [value.weight for value in graph.outputs]
        return Body(ops, working_bytes(graph), weights, has_weights)

    def _count(self, node: Node, context: Context, axis_sizes: Mapping[Any, int]) -> None:
        eqn = node.eqn
        backward = context.backward or node.phase in _BACKWARD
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


def _own_ops(node: Node) -> list[Op]:
    work, eqn = node.work or _NO_WORK, node.eqn
    kind = node.rule.kind if node.rule else "other"
    if kind == "other" and work.matmul_flops:  # by a user's rule
        kind, arrays = "matmul", eqn.invars or eqn.outvars
    else:
        arrays = eqn.outvars or eqn.invars
    op = Op(
        node.name,
        kind,
        work.dtype or dtype_name(arrays[0].aval if arrays else None),
        work.matmul_flops,
        work.flops,
        work.transcendentals,
        *traffic(node),
        work.collective_bytes,
        bool(node.hosts),
        work.gemm,
        scope=layers.full_scope(node),
        phase=node.phase or "forward",
    )
    if not (again := work.recomputed):
        return [op]
    amounts = (again.matmul_flops, again.flops, again.transcendentals)
    inside = Op(*op[:3], *amounts, fused=True, gemm=again.gemm, scope=op.scope, phase="recompute")
    return [op, inside]


def _lifted(node: Node, body: Body) -> list[Op]:
    """A body's operations, placed under the scope and phase of its equation."""
    scope = node.scope if body.names_layers else layers.full_scope(node)
    transformed = node.phase in _BACKWARD or (node.phase == "other" and not differentiates(node))
    repeats: dict[tuple[Any, ...], int] = {}
    for op in body.ops:
        phase = op.phase
        if transformed:
            phase = nested_phase(node.phase, None if phase == "forward" else phase) or phase
        key = (*op[:-3], scope + op.scope, phase)
        repeats[key] = repeats.get(key, 0) + op.repeat
    return [Op._make((*key, repeat)) for key, repeat in repeats.items() if repeat]
