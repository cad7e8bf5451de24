"""Signs in a program that timing it would time something other than the call asked for."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp

from flopcount.core import units
from flopcount.timing.compiling import Lowering
from flopcount.trace import compat
from flopcount.trace.dependence import constant_work, decided_by, flops_of, priced_graph
from flopcount.trace.graph import Graph, Node
from flopcount.trace.sites import sites_in

_MUCH = 0.1  # of the FLOPs
_FEWEST_FLOPS = _FEWEST_BYTES = 10_000  # that take any time beside a call
_FOLDED = (
    "so the compiler may have folded them into constants and left them untimed: pass the arrays "
    "that they start from as arguments"
)
_ON_DONATED = "how much work a call does depends on the values that are donated"
_RENEWED = f"{_ON_DONATED}, so each call was given a fresh copy instead of the last one's results"
_FED_BACK = (
    f"{_ON_DONATED}: calls were fed back their results, as in a training loop, and may have done "
    "less or more than the first. Time that one without donation"
)
_NOT_DONATED = (
    "a jit inside the function donates its arguments, which has no effect under the timer's own, "
    "so copies may have been timed: time that jit itself, or give donate_argnums"
)


class Suspicions(NamedTuple):
    warnings: tuple[str, ...]
    renew: bool  # whether donated inputs should start each call as they started the first


def suspicions_of(lowering: Lowering, compiled: jax.stages.Compiled, may_renew: bool) -> Suspicions:
    graph = priced_graph(compat.expanded(lowering.jaxpr))
    flops = sum(map(flops_of, graph.nodes))
    warnings = list(_of_folding(graph, flops, compiled))
    infos = jax.tree.leaves(lowering.lowered.args_info)
    donated = {v: info for v, info in zip(graph.inputs, infos, strict=False) if info.donated}
    if not donated and not graph.donated.isdisjoint(graph.inputs):
        warnings.append(_NOT_DONATED)
    deciding = [node for node in decided_by(graph, donated) if _matters(node, flops)]
    # A branch on a step's number is periodic work, and the same step over and over isn't typical.
    counters = {
        value
        for value, info in donated.items()
        if not (info.shape or jnp.issubdtype(info.dtype, jnp.inexact))
    }
    on_data = decided_by(graph, donated.keys() - counters) if deciding else ()
    renew = may_renew and any(node.name != "cond" or node in on_data for node in deciding)
    if deciding:
        warnings.append(_RENEWED if renew else _FED_BACK)
    return Suspicions(tuple(warnings), renew)


def _matters(node: Node, flops: int) -> bool:
    if node.name == "cond" and node.body:
        arms = [sum(map(flops_of, arm.nodes)) for arm in node.body.graphs]
        return max(arms) - min(arms) > _MUCH * flops
    return node.name == "while" or flops_of(node) > _MUCH * flops


def _of_folding(graph: Graph, flops: int, compiled: jax.stages.Compiled) -> Iterator[str]:
    runs = list(constant_work(graph))
    constant = sum(flops_of(node) * often for node, often in runs)
    if constant >= max(_MUCH * flops, _FEWEST_FLOPS):
        if not _still_there([node for node, _ in runs], graph, compiled):
            share = units.percent(float(constant / flops))
            yield f"{share} of the FLOPs depend on no argument, {_FOLDED}"
    elif runs and not any(value.users for value in graph.inputs):
        moved = sum(value.nbytes for node, _ in runs for value in node.outputs)
        if flops < _FEWEST_FLOPS and moved > _FEWEST_BYTES:
            yield f"its operations depend on no argument, {_FOLDED}"


def _still_there(constant: list[Node], graph: Graph, compiled: jax.stages.Compiled) -> bool:
    """By XLA's count of what it compiled, which has each loop's body once, and no libraries."""
    in_question = {node for node in constant if not node.body}
    for inner in (each for node in constant if node.body for each in node.body.graphs):
        in_question.update(site.node for site in sites_in(inner))
    once = {site.node: site.node.work.flops for site in sites_in(graph) if site.node.work}
    least = sum(once.values()) - sum(once.get(node, 0) for node in in_question) / 2
    return bool((compiled.cost_analysis() or {}).get("flops", 0) >= least)
