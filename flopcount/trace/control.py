"""Equations that hold jaxprs: how often each body runs, and the memory that it needs."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from jax.interpreters import partial_eval

from flopcount.core.cost import Op
from flopcount.trace import compat
from flopcount.trace.arrays import dtype_name, nbytes
from flopcount.trace.constants import counted_trips, known
from flopcount.trace.dead_code import live_carry, used_outputs
from flopcount.trace.flatten import CALLS, called
from flopcount.trace.graph import Body, Node, Value
from flopcount.trace.replication import axes_in

if TYPE_CHECKING:
    from flopcount.trace.walker import Context, Walker

_Handler = Callable[["Walker", Node, "Context"], Body | None]
BODIES: dict[str, _Handler] = {}
_GRIDS, _CORE_MAPS = ("pallas_call", "emit_pipeline"), ("core_map", "mpmd_map")
KERNELS = (*_GRIDS, *_CORE_MAPS)


def _handles(*names: str) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        BODIES.update(dict.fromkeys(names, handler))
        return handler

    return register


def times(ops: Iterable[Op], runs: int) -> list[Op]:
    return [op._replace(repeat=op.repeat * runs) for op in ops]


def in_place_of(node: Node, body: Body, copies: int = 1) -> Body:
    """``body`` as a node whose results are the body's own, and so not held twice."""
    results = sum(value.held_bytes for value in node.outputs)
    return body._replace(working_bytes=max(copies * body.working_bytes - results, 0))


def _stand_in_trips(walker: "Walker", node: Node, what: str) -> int:
    stated = walker.while_trips is not None
    trips = 1 if walker.while_trips is None else walker.while_trips
    often = "once" if trips == 1 else f"{trips:,} times"
    advice = ", as stated" if stated else "; state its trips with while_trips or --while-trips"
    supposed = f"depends on the data, and is taken to run {often}{advice}"
    walker.caveats.assume(node, what, supposed, stated)
    return trips


@_handles(*CALLS, "remat_opt", "run_state", "jaxpr_call", "pipeline_body")
def _call(walker: "Walker", node: Node, context: "Context") -> Body:
    wanted = tuple(used_outputs(node)) if node.name in CALLS else None
    return in_place_of(node, walker.walk(*called(node.eqn, node.inputs), context, wanted=wanted))


@_handles("call_exported")
def _exported(walker: "Walker", node: Node, context: "Context") -> Body | None:
    from flopcount.trace.exported import read_exported

    exported = node.eqn.params["exported"]
    jaxpr = read_exported(exported, used_outputs(node))
    if jaxpr is None:
        return None
    if exported.nr_devices > 1:
        supposed = f"is for {exported.nr_devices:,} devices, and its own sharding is not read"
        walker.caveats.assume(node, "the exported function", supposed)
    args = [node.inputs[index] for index in exported.module_kept_var_idx]
    body = walker.walk(jaxpr, args if len(args) == len(jaxpr.in_avals) else [], context)
    return in_place_of(node, body)._replace(graphs=())


@_handles("scan")
def _scan(walker: "Walker", node: Node, context: "Context") -> Body:
    length, jaxpr = int(node.eqn.params["length"]), node.eqn.params["jaxpr"]
    if not length:
        return Body()
    constants, carried = compat.scan_split(node.eqn)
    body = walker.walk(jaxpr, node.inputs, context, slice(constants, constants + carried))
    slices = sum(value.held_bytes for value in body.graphs[0].inputs[constants + carried :])
    working_bytes = body.working_bytes + slices
    return body._replace(ops=times(body.ops, length), working_bytes=working_bytes, runs=length)


@_handles("while")
def _while(walker: "Walker", node: Node, context: "Context") -> Body:
    params = node.eqn.params
    split, carry_at = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    start = node.inputs[carry_at:]
    test, step = (
        walker.flattener.flatten(params[name], context.backward)
        for name in ("cond_jaxpr", "body_jaxpr")
    )
    for graph, constants in ((test, node.inputs[:split]), (step, node.inputs[split:carry_at])):
        for inner, outer in zip(graph.inputs, (*constants, *start), strict=True):
            inner.weight, inner.varies = outer.weight, frozenset(dict(context.manual))
        for inner, outer in zip(graph.inputs, constants, strict=False):
            inner.constant, inner.varies = known(outer), outer.varies
    trips = counted_trips(test, step, start)
    if trips is None:
        trips = _stand_in_trips(walker, node, "the while loop")
    step.carry(step.inputs[params["body_nconsts"] :])
    tests = walker.price(test, context, nested=True)
    body = walker.price(step, context, True, live_carry(node.eqn, used_outputs(node)))
    return body._replace(
        ops=[*times(tests.ops, trips + 1), *times(body.ops, trips)],
        working_bytes=max(tests.working_bytes, body.working_bytes),
        graphs=(step, test),
        runs=trips,
    )


@_handles("cond")
def _cond(walker: "Walker", node: Node, context: "Context") -> Body:
    index, *args = node.inputs
    branches = node.eqn.params["branches"]
    if (chosen := known(index)) is not None:
        branches = [branches[min(max(chosen, 0), len(branches) - 1)]]
    elif platforms := node.eqn.params.get("branches_platforms"):
        # Versions for use inside TPU kernels, or tuned for a CPU, aren't what an accelerator runs.
        special = (("mosaic",), ("cpu",))
        ordinary = [arm for arm, on in zip(branches, platforms, strict=True) if on not in special]
        branches = ordinary or branches
    arms = [walker.walk(branch, args, context) for branch in branches]
    prices = [price_of(arm.ops) for arm in arms]
    dearest = prices.index(max(prices))
    if len({price[:2] for price in prices}) > 1:
        supposed = f"is priced as the dearest of its {len(arms)} arms"
        walker.caveats.assume(node, "the branch", supposed)
    most_memory = max(arm.working_bytes for arm in arms)
    graphs = [arm.graphs[0] for arm in (arms[dearest], *arms[:dearest], *arms[dearest + 1 :])]
    return in_place_of(node, arms[dearest]._replace(working_bytes=most_memory, graphs=graphs))


def price_of(ops: Sequence[Op]) -> tuple[int, ...]:
    return tuple(
        sum(getattr(op, amount) * op.repeat for op in ops)
        for amount in ("flops", "matmul_flops", "bytes")
    )


@_handles("shard_map")
def _shard_map(walker: "Walker", node: Node, context: "Context") -> Body:
    """The body sees one shard, and every device runs it."""
    sizes = node.eqn.params["mesh"].shape
    manual = {axis: size for axis, size in sizes.items() if axis in compat.manual_axes(node.eqn)}
    inside = context._replace(
        axis_sizes=(*context.axis_sizes, *sizes.items()), manual=(*context.manual, *manual.items())
    )
    shards = [Value(0, constant=known(value), weight=value.weight) for value in node.inputs]
    for shard, value, spec in zip(shards, node.inputs, node.eqn.params["in_specs"], strict=True):
        shard.varies = value.varies | axes_in(spec)
    body, devices = (
        walker.walk(node.eqn.params["jaxpr"], shards, inside),
        math.prod(manual.values()),
    )
    return in_place_of(node, body._replace(ops=times(body.ops, devices), runs=devices), devices)


@_handles(*_GRIDS)
def _pallas_call(walker: "Walker", node: Node, context: "Context") -> Body:
    """The kernel runs at each point of the grid, on blocks that it keeps on the chip."""
    mapping = node.eqn.params["grid_mapping"]
    grid = [
        int(size) if hasattr(size, "__index__") else _stand_in_trips(walker, node, "a grid axis")
        for size in mapping.grid
    ]
    moved = sum(_block_traffic(block, grid) for block in mapping.block_mappings)
    body = walker.walk(compat.callee(node.eqn), [], context)
    return _kernel(node, times(body.ops, math.prod(grid)), moved)


@_handles(*_CORE_MAPS)
def _core_map(walker: "Walker", node: Node, context: "Context") -> Body:
    """A kernel that each core of a mesh runs once."""
    params = node.eqn.params
    jaxprs = params.get("jaxprs") or [params["jaxpr"]]
    ops = []
    for jaxpr, mesh in zip(jaxprs, params.get("meshes") or [params["mesh"]], strict=True):
        ops += times(walker.walk(jaxpr, [], context).ops, math.prod(mesh.shape.values()))
    arrays: list[Value] = [*node.inputs, *node.outputs]
    return _kernel(node, ops, sum(value.nbytes for value in arrays))


def _kernel(node: Node, inside: Iterable[Op], moved: int) -> Body:
    arrays = node.eqn.invars or node.eqn.outvars
    dtype = dtype_name(arrays[0].aval if arrays else None)
    launch = Op(node.name, "movement", dtype, bytes=moved, unfused_bytes=moved)
    on_chip: dict[str, Any] = {"bytes": 0, "unfused_bytes": 0, "fused": True, "copies": node.copies}
    return Body([launch, *(op._replace(**on_chip) for op in inside)])


def _block_traffic(block: Any, grid: Sequence[int]) -> int:
    """A block is moved whenever an axis that its index depends on, or an outer one, advances."""
    index_map = compat.opened(block.index_map_jaxpr)
    _, depends = partial_eval.dce_jaxpr(index_map, [True] * len(index_map.outvars))
    moving = max((axis + 1 for axis in range(len(grid)) if depends[axis]), default=0)
    return nbytes(block.block_aval) * math.prod(grid[:moving])
