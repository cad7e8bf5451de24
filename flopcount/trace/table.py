"""From a graph whose nodes are priced to its lines of the cost table."""

from typing import Any

from flopcount.core.cost import AsRun, Op
from flopcount.trace.arrays import dtype_name
from flopcount.trace.fusion import fuse, traffic
from flopcount.trace.graph import Body, Graph, Node, whole_if_it_is
from flopcount.trace.layers import full_scope
from flopcount.trace.memory.liveness import lay_out
from flopcount.trace.memory.storage import kernels_of
from flopcount.trace.merging import merged
from flopcount.trace.registry import Work
from flopcount.trace.sites import phase_inside, prefix, transforms

_NO_WORK = Work()


def tabulate(graph: Graph, nested: bool, names_layers: bool) -> Body:
    fuse(graph, nested)
    kernels = kernels_of(graph)
    lay_out(graph, kernels)
    as_run = merged(graph, kernels)
    ops = [
        op
        for node in graph.nodes
        for op in (_lifted(node, node.body) if node.body else _own_ops(node, as_run.get(node)))
    ]
    return Body(ops, graph.lifetimes.working_bytes, (graph,), names_layers)


def _own_ops(node: Node, as_run: AsRun | None) -> list[Op]:
    work = node.work or _NO_WORK
    kind = node.rule.kind if node.rule else "other"
    by_users_rule = kind == "other" and work.matmul_flops > 0
    op = Op(
        node.name,
        "matmul" if by_users_rule else kind,
        work.dtype or _dtype(node, of_input=by_users_rule),
        work.matmul_flops,
        work.flops,
        work.transcendentals,
        *traffic(node),
        work.collective_bytes,
        bool(node.hosts),
        work.gemm,
        as_run,
        collective=work.collective,
        precision=work.precision,
        groups=work.groups,
        credit=work.credit,
        copies=node.copies,
        scope=full_scope(node),
        phase=node.phase or "forward",
    )
    if not (again := work.recomputed):
        return [op]
    amounts = (again.matmul_flops, again.flops, again.transcendentals)
    inside = Op(*op[:3], *amounts, fused=True, gemm=again.gemm, scope=op.scope, phase="recompute")
    return [op, inside._replace(credit=again.credit, copies=node.copies)]


def _dtype(node: Node, of_input: bool) -> str:
    inputs, outputs = node.eqn.invars, node.eqn.outvars
    arrays = (inputs or outputs) if of_input else (outputs or inputs)
    return dtype_name(arrays[0].aval if arrays else None)


def _lifted(node: Node, body: Body) -> list[Op]:
    """A body's operations, placed under the scope and phase of its equation."""
    scope, transformed = prefix(node), transforms(node)
    repeats: dict[tuple[Any, ...], int] = {}
    for op in body.ops:
        phase = phase_inside(node, op.phase) if transformed else op.phase
        key = (*op[:-3], scope + op.scope, phase)
        repeats[key] = repeats.get(key, 0) + op.repeat
    return [Op._make((*key, whole_if_it_is(repeat))) for key, repeat in repeats.items() if repeat]
