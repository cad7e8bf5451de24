"""From a traced function to its Cost, on one device or on a mesh."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from flopcount.compilers.partitioner import PartitioningError
from flopcount.compilers.placement import Axes
from flopcount.core.cost import Cost, Op, senders_of
from flopcount.core.peak import HoldingKind
from flopcount.trace import advice, compat
from flopcount.trace.attention import with_masks_in_backward
from flopcount.trace.caveats import Caveats
from flopcount.trace.graph import Graph, Value
from flopcount.trace.memory.explanation import Argument, kinds_at_peak, peak_of, timeline_of
from flopcount.trace.memory.roles import Roles
from flopcount.trace.meshes import Mesh, mesh_of_program, sizes_of, within_mesh
from flopcount.trace.sharded.even_split import evenly_split
from flopcount.trace.sharded.partitioning import device_program, tabulate_device
from flopcount.trace.sharded.tags import Tagged, tagged
from flopcount.trace.sites import first_reader_of
from flopcount.trace.tracing import Traced, labelled
from flopcount.trace.trips import StatedTrips
from flopcount.trace.walker import Context
from flopcount.trace.weights import Leaf

_NO_RESULT = "the function returns no array, so all that it computes is dead code"
_CLOSED_OVER = "(closed over)"


def cost_of(traced: Traced, stated_trips: StatedTrips) -> tuple[Cost, Caveats]:
    mesh = mesh_of_program(traced.jaxpr, (leaf.array for leaf in traced.inputs))
    numbered = tagged(traced.jaxpr) if mesh else None
    jaxpr, graph, walker, arrays = labelled(
        traced._replace(jaxpr=numbered.jaxpr) if numbered else traced, stated_trips
    )
    ops = tuple(with_masks_in_backward(walker.price(graph, Context(), nested=False).ops))
    caveats = walker.caveats
    stated_trips.check_all_used()
    if compat.opened(jaxpr).eqns and not graph.outputs and not graph.nodes:
        caveats.assumptions[_NO_RESULT] = False
    leaves = traced.inputs if arrays else [Leaf("arguments", (), None)] * len(graph.inputs)
    if numbered:
        cost = _on_mesh(ops, numbered, graph, leaves, mesh, caveats)
    else:
        cost = _with_memory(ops, *_arguments(graph, graph, leaves))
    notes = tuple(caveats.unknown), tuple(caveats.assumptions)
    return replace(cost, unknown=notes[0], assumptions=notes[1]), caveats


def _on_mesh(
    ops: tuple[Op, ...],
    numbered: Tagged,
    whole: Graph,
    leaves: Sequence[Leaf],
    mesh: Mesh,
    caveats: Caveats,
) -> Cost:
    sizes = sizes_of(mesh)
    try:
        with within_mesh(mesh):
            device = device_program(numbered, whole, [x.array for x in leaves], mesh, caveats)
    except PartitioningError as error:
        caveats.assumptions[
            f"XLA's partitioner couldn't be asked ({error}), so work and memory are taken to be "
            "split evenly, and only the traffic of collectives that are written out is counted"
        ] = False
        return evenly_split(_with_memory(ops, *_arguments(whole, whole, leaves)), leaves, sizes)
    roles, arguments = _arguments(device.graph, whole, leaves)
    own = tuple(tabulate_device(roles).ops)
    cost = _with_memory(tuple(_with_traffic(ops, own, mesh.size)), roles, arguments)
    on_sharding = advice.on_sharding(device, roles, arguments, sizes, cost.peak_memory_bytes)
    shardings = {leaf.name: _spec(split) for leaf, split in zip(leaves, device.splits, strict=True)}
    return replace(
        cost, advice=(*on_sharding, *cost.advice), mesh=sizes, shardings=shardings, _device_ops=own
    )


def _with_traffic(whole: Iterable[Op], device: Iterable[Op], devices: int) -> Iterator[Op]:
    """The program as it is written, but sending what all the devices send."""
    yield from (op._replace(collective_bytes=0) if op.collective_bytes else op for op in whole)
    for op in device:
        if op.collective_bytes:
            senders = senders_of(op, devices)
            sending = Op(op.primitive, op.kind, op.dtype, collective_bytes=op.collective_bytes)
            yield sending._replace(scope=op.scope, phase=op.phase, repeat=op.repeat * senders)


def _with_memory(ops: tuple[Op, ...], roles: Roles, arguments: Sequence[Argument]) -> Cost:
    graph, frugal = roles.graph, roles.graph.lifetimes.frugal
    peak = sum(each.value.held_bytes for each in arguments) + graph.lifetimes.working_bytes
    return Cost(
        ops,
        peak,
        allocations=_allocations(graph),
        memory=peak_of(roles, arguments, graph.lifetimes),
        advice=tuple(advice.on_donation(roles, arguments, peak)),
        _timeline=timeline_of(roles, arguments),
        _frugal_memory=peak_of(roles, arguments, frugal) if frugal else (),
        _tpu_memory=kinds_at_peak(roles, arguments, graph.tpu_lifetimes),
    )


def _arguments(graph: Graph, whole: Graph, leaves: Sequence[Leaf]) -> tuple[Roles, list[Argument]]:
    """Those of ``graph``, which is the ``whole`` program or one device's part of it."""
    arguments = [
        Argument(leaf.name, _kind(leaf, written), value)
        for leaf, written, value in zip(leaves, whole.inputs, graph.inputs, strict=True)
    ]
    arguments += [
        Argument(_CLOSED_OVER, "weights" if value.weight else "inputs", value)
        for value in graph.constants
        if value.users or value.returned
    ]
    return Roles(graph, (each.value for each in arguments if each.kind == "weights")), arguments


def _kind(leaf: Leaf, value: Value) -> HoldingKind:
    reader = first_reader_of(value)
    if reader and reader.phase == "other":
        return "optimizer"
    return "weights" if leaf.is_weight else "inputs"


def _allocations(graph: Graph) -> tuple[int, ...]:
    """XLA takes one block for all temporaries, and one for each result that has no donor."""
    made = [] if graph.donated else dict.fromkeys(graph.outputs)
    results = [value.nbytes for value in made if value.producer]
    return max(graph.lifetimes.working_bytes - sum(results), 0), *results


def _spec(split: Sequence[Axes]) -> str:
    """As a PartitionSpec is typed."""
    parts: list[Any] = [axes[0] if len(axes) == 1 else axes or None for axes in split]
    while parts and parts[-1] is None:
        parts.pop()
    return f"P({', '.join(map(repr, parts))})"
