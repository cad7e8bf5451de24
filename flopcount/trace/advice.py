"""What a reviewer would point out in a step, where it is large enough to matter."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from flopcount.core import units
from flopcount.trace.arrays import nbytes
from flopcount.trace.graph import Graph, Node, Value
from flopcount.trace.memory.explanation import Argument
from flopcount.trace.memory.roles import Roles
from flopcount.trace.sharded.partitioning import DeviceProgram
from flopcount.trace.sites import Site, sites_in

# Large is this share of one device's total, and enough to be felt on any accelerator.
_LEAST_SHARE = 0.1
_LEAST_BYTES = 64 * 2**20
_LEAST_FLOPS = 10**9
_STATE = ("weights", "optimizer")


def on_donation(roles: Roles, arguments: Sequence[Argument], peak: int) -> Iterator[str]:
    """State is what the step returns anew, after its backward pass, in the size that it came in."""
    graph = roles.graph
    renewed = Counter(
        value.held_bytes
        for value in set(graph.outputs)
        if value.producer and _is_update(value.producer)
    )
    renewed -= Counter(value.held_bytes for value in graph.donated)
    kept = []
    for each in arguments:
        if (
            each.kind in _STATE
            and each.value not in graph.donated
            and renewed[each.value.held_bytes]
        ):
            renewed[each.value.held_bytes] -= 1
            kept.append(each)
    if _is_large(size := sum(each.value.held_bytes for each in kept), peak):
        owners = " and ".join(dict.fromkeys(map(_owner, kept)))
        yield (
            f"The state in {owners} isn't donated, so the old and the new are held together: "
            f"{units.size(size)} twice over. Pass donate_argnums to jax.jit."
        )


def on_sharding(
    device: DeviceProgram,
    roles: Roles,
    arguments: Sequence[Argument],
    mesh: Mapping[str, int],
    peak: int,
) -> Iterator[str]:
    yield from _replicated_arguments(device, arguments, mesh, peak)
    yield from _replicated_value(device, roles, math.prod(mesh.values()), peak)
    yield from _repeated_work(device, math.prod(mesh.values()))
    yield from _gathers_in_loops(device.graph)


def _replicated_arguments(
    device: DeviceProgram, arguments: Sequence[Argument], mesh: Mapping[str, int], peak: int
) -> Iterator[str]:
    """A batch is meant to be whole along the axes that split the model."""
    groups = defaultdict(list)
    for each, split in zip(arguments, device.splits, strict=False):
        idle = tuple(a for a, size in mesh.items() if size > 1 and a not in sum(split, ()))
        if idle and split and (each.kind in _STATE or not any(split)):
            groups[_owner(each), idle].append(each)
    for (_, idle), group in groups.items():
        size = sum(each.value.held_bytes for each in group)
        if _is_large(freed := size - size // math.prod(mesh[axis] for axis in idle), peak):
            largest = max(group, key=lambda each: each.value.held_bytes).name
            subject = f"{largest} and {len(group) - 1:,} more are" if group[1:] else f"{largest} is"
            yield (
                f"{subject} replicated over {' and '.join(idle)}, and each device holds "
                f"{units.size(size)}. Splitting would free up to {units.size(freed)} of that."
            )


def _replicated_value(
    device: DeviceProgram, roles: Roles, devices: int, peak: int
) -> Iterator[str]:
    whole = [
        (value.held_bytes, Site(node, inside.around))
        for inside in _all_roles(roles)
        for node in inside.graph.nodes
        if (origin := device.origins.get(node)) and not node.hosts and not _is_mapped(origin)
        for value, written in zip(node.outputs, origin.node.eqn.outvars, strict=False)
        if value.nbytes == nbytes(written.aval) and _is_large(value.held_bytes, peak)
        if node.phase == "forward" and value not in inside.of_weights
    ]
    if whole:
        size, site = max(whole, key=lambda each: each[0])
        yield (
            f"The result of {_named(site)} is whole on each of the {devices:,} devices, and takes "
            f"{units.size(size)}. Split its operands, or constrain it."
        )


def _repeated_work(device: DeviceProgram, devices: int) -> Iterator[str]:
    total, wasted, named = 0, Counter[str](), dict[str, Site]()
    for site in sites_in(device.graph):
        if (origin := device.origins.get(site.node)) and (own := _matmul_flops(site)):
            distinct = _matmul_flops(origin) // origin.node.copies
            total += own
            wasted[site.source] += max(own - distinct // devices, 0)
            named.setdefault(site.source, site)
    if wasted.total() >= max(_LEAST_SHARE * total, _LEAST_FLOPS):
        ((source, most),) = wasted.most_common(1)
        yield (
            f"{units.percent(wasted.total() / total)} of each device's matmul FLOPs repeat what "
            f"other devices do, and earn no MFU. The most, {units.flops(most)}, is in "
            f"{_named(named[source])}."
        )


def _gathers_in_loops(graph: Graph) -> Iterator[str]:
    """Gathering another layer's weights in each trip is what FSDP is meant to do."""
    sent, wasted = 0, dict[Site, int]()
    for site in sites_in(graph):
        if (work := site.node.work) and work.collective:
            sent += work.collective_bytes * _runs(site)
            loop = site.around[-1].body if site.around else None
            if (
                loop
                and work.collective.kind == "all-gather"
                and _is_constant(site.node, loop.graphs[0])
            ):
                wasted[site] = work.collective_bytes * (
                    _runs(site) - _runs(site) // max(math.ceil(loop.runs[0]), 1)
                )
    if _is_large(sum(wasted.values()), sent):
        site = max(wasted, key=wasted.__getitem__)
        size, saved = (units.size(x) for x in (site.node.outputs[0].nbytes, sum(wasted.values())))
        yield (
            f"The same {size} are gathered {_runs(site):,} times inside a loop, for "
            f"{_named(site)}. Gathering before loops would save each device sending {saved}."
        )


def _is_constant(node: Node, body: Graph) -> bool:
    changing: set[Value] = set(body.donated)
    for each in body.nodes:
        if not changing.isdisjoint(each.inputs):
            changing.update(each.outputs)
    return bool(body.carried) and changing.isdisjoint(node.inputs)


def _all_roles(roles: Roles) -> Iterator[Roles]:
    yield roles
    for node in roles.graph.nodes:
        if node.body and node.body.graphs:
            yield from _all_roles(roles.inside(node))


def _is_update(node: Node) -> bool:
    return node.phase == "other" or bool(node.body and node.body.differentiates)


def _is_mapped(site: Site) -> bool:
    return any(outer.name == "shard_map" for outer in site.around)


def _matmul_flops(site: Site) -> int:
    node = site.node
    if node.body:
        return _runs(site) * sum(op.matmul_flops * op.repeat for op in node.body.ops)
    return _runs(site) * (node.work.matmul_flops if node.work else 0)


def _runs(site: Site) -> int:
    return round(math.prod(o.body.runs[0] for o in site.around if o.body and o.name != "cond"))


def _is_large(size: int, total: int) -> bool:
    return size >= max(_LEAST_SHARE * total, _LEAST_BYTES)


def _owner(argument: Argument) -> str:
    return argument.name.partition("[")[0].partition(".")[0]


def _named(site: Site) -> str:
    layer = "/".join(site.scope) or site.node.name
    return f"{layer} at {site.source}" if site.source else layer
