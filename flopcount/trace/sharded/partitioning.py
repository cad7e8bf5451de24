"""One device's part of a sharded program."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from flopcount.compilers.hlo_text import parse
from flopcount.compilers.partitioner import partition
from flopcount.compilers.placement import Axes, split_of
from flopcount.compilers.rewrites import rewrite_collectives
from flopcount.core.collective import Cargo
from flopcount.trace import compat
from flopcount.trace.caveats import Caveats
from flopcount.trace.control import either, times
from flopcount.trace.flatten import own_name
from flopcount.trace.graph import Body, Graph, Node, Value
from flopcount.trace.memory.roles import Roles
from flopcount.trace.meshes import Mesh, sizes_of
from flopcount.trace.sharded.cudnn import splits_by_head
from flopcount.trace.sharded.device_graph import DeviceGraphs, Written
from flopcount.trace.sharded.lowering import batch_rank, lowered
from flopcount.trace.sharded.tags import Tagged, tag_in
from flopcount.trace.sites import Site, sites_in
from flopcount.trace.table import tabulate


class DeviceProgram(NamedTuple):
    graph: Graph  # whose inputs are those of the whole
    splits: list[list[Axes]]  # of each input, for each of its dimensions
    origins: Mapping[Node, Site]  # in the whole program


def device_program(
    tagged: Tagged, whole: Graph, arrays: Sequence[Any], mesh: Mesh, caveats: Caveats
) -> DeviceProgram:
    """``whole`` is the priced graph of the tagged jaxpr, and ``arrays`` are its arguments."""
    sizes = sizes_of(mesh)
    annotated, module = map(parse, partition(lowered(tagged.jaxpr, arrays, mesh)))
    sites: dict[Any, Site] = {
        tag: site
        for site in sites_in(whole)
        if (tag := tag_in(str(site.node.eqn.source_info.name_stack))) is not None
    }
    rewrite_collectives(module, sizes, lambda each: _is_written(sites.get(tag_in(each.attributes))))
    graphs = DeviceGraphs(module, Written(tagged.equations, sites), sizes)
    held = len(compat.variables(tagged.jaxpr)[0])
    graph = graphs.entry([False] * held + [value.on_host for value in whole.inputs])
    graph.constants += graph.inputs[:held]
    graph.inputs = graph.inputs[held:]
    pairs = zip(graph.inputs, whole.inputs, strict=True)
    graph.donated = {own for own, written in pairs if written in whole.donated}
    for own, written in zip(graph.outputs, whole.outputs, strict=True):
        own.on_host |= written.on_host
    _note_stand_ins(tagged, sites, mesh, caveats)
    splits = [split_of(each, sizes) for each in annotated.parameters[held:]]
    return DeviceProgram(graph, splits, graphs.origins)


def _is_written(site: Site | None) -> bool:
    """Those of a backward pass were written by JAX."""
    kind = site and site.node.rule and site.node.rule.kind
    return bool(site and kind == "collective" and site.phase != "backward")


def tabulate_device(roles: Roles) -> Body:
    for node in roles.graph.nodes:
        if node.body and node.body.graphs:
            node.body = _nested(node, node.body, roles)
        elif node.work and (collective := node.work.collective):
            carried = replace(collective, carries=_cargo(node, roles))
            node.work = node.work._replace(collective=carried)
    return tabulate(roles.graph, nested=bool(roles.around), names_layers=True)


def _nested(node: Node, body: Body, roles: Roles) -> Body:
    others = (Roles(graph, (), (*roles.around, node)) for graph in body.graphs[1:])
    first, *rest = map(tabulate_device, (roles.inside(node), *others))
    if node.name == "while":
        ops = [*times(rest[0].ops, body.runs[1]), *times(first.ops, body.runs[0])]
        return body._replace(ops=ops, working_bytes=first.working_bytes)
    arms = [first, *rest]
    shares = [body.shares.get(arm, 0) for arm in range(len(arms))] if body.shares else []
    chosen = either(node, arms, shares)
    return body._replace(ops=chosen.ops, working_bytes=chosen.working_bytes)


def _cargo(collective: Node, roles: Roles) -> Cargo:
    result: Value = collective.outputs[0]
    if result in roles.of_weights:
        return "weights"
    updating = Site(collective, roles.around).phase == "other"
    return "gradients" if updating or roles.is_gradient(result) else "activations"


def _note_stand_ins(
    tagged: Tagged, sites: Mapping[int, Site], mesh: Mesh, caveats: Caveats
) -> None:
    """Inside a shard_map over the whole mesh, there is nothing for the partitioner to decide."""
    for tag, (*around, eqn) in enumerate(tagged.equations):
        name, rank = eqn.primitive.name, batch_rank(eqn)
        if name != "custom_partitioning" and (
            rank is None or tag not in sites or splits_by_head(eqn)
        ):
            continue
        manual = {
            a for e in around if e.primitive.name == "shard_map" for a in compat.manual_axes(e)
        }
        if all(size == 1 or axis in manual for axis, size in mesh.shape.items()):
            continue
        if name == "custom_partitioning":
            supposed = "is taken to be split as its body would be, since its own rule needs devices"
        elif rank:
            supposed = "is taken to be split along its batch alone, and to gather the rest"
        else:
            supposed = (
                "is taken to run in full on every device; a shard_map around it would split it"
            )
        node = Node(name, eqn, tuple(around), None, [], (), None)
        caveats.assume(node, " ".join(filter(None, (name, own_name(eqn)))), supposed)
