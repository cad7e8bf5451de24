"""A model's memory, explained: whose it is at the peak, and how it rises and falls in a step."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from flopcount.core.cost import Cost, Memory
from flopcount.core.peak import Holding, Moment, by_kind, gathered
from flopcount.core.workload import Workload
from flopcount.models.arithmetic.cache import cache_bytes
from flopcount.models.arithmetic.layer_cost import LayerCost
from flopcount.models.arithmetic.model_cost import (
    batch_bytes,
    layer_costs,
    model_cost,
    moments,
    weight_bytes,
)
from flopcount.models.spec import Model

_FLOPS_PER_BYTE = 200  # about where accelerators stop waiting for memory


def explained_cost(model: Model, workload: Workload) -> Cost:
    """``model_cost`` with its memory filled in, which a search has no time for."""
    costs = layer_costs(model, workload)
    held = list(moments(model, workload, costs))
    return replace(
        model_cost(model, workload),
        memory=gathered(_at_peak(model, workload, costs, held)),
        _timeline=_timeline(model, workload, costs, held),
    )


def _at_peak(
    model: Model, workload: Workload, costs: Sequence[LayerCost], held: Sequence[Memory]
) -> Iterator[Holding]:
    """``held`` has running totals, so a layer's own is the difference from its neighbour's."""
    peak = max(range(len(held)), key=lambda at: held[at].total)
    trained = sum(cost.params.trainable for cost in costs)
    neighbours = zip([Memory(), *held], held, [*held[1:], Memory()], strict=False)
    for at, (before, own, after) in enumerate(neighbours):
        name, cost = model.layers[at].name, costs[at]
        yield Holding(weight_bytes(cost, workload), "weights", name)
        yield Holding(cache_bytes(model.layers[at], workload), "cache", name)
        if cost.trains:
            yield Holding(
                own.optimizer * cost.params.trainable // (trained or 1), "optimizer", name
            )
        if at >= peak and costs[peak].trains:
            yield Holding(own.gradients - after.gradients, "gradients", name)
        if at <= peak:
            yield Holding(own.activations - before.activations, "activations", name)
            yield Holding(own.copies - before.copies, "temporaries", name, "(cast weights)")
    working = costs[peak].held.working_bytes
    batch = batch_bytes(model, workload)
    yield Holding(working, "temporaries", model.layers[peak].name)
    yield Holding(held[peak].workspace - working - batch, "results", model.layers[-1].name)
    yield Holding(batch, "inputs", model.layers[0].name, "(the batch)")


def _timeline(
    model: Model, workload: Workload, costs: Sequence[LayerCost], held: Sequence[Memory]
) -> tuple[Moment, ...]:
    """Each layer forwards, each that trains backwards, and then the update."""
    batch = batch_bytes(model, workload)
    inferring, cache = costs, cache_bytes(model, workload)
    if workload.training:
        inferring = layer_costs(model, replace(workload, mode="infer", frozen=0, remat="none"))
    stages = []
    for cost, alone, memory in zip(costs, inferring, held, strict=True):
        working = min(memory.workspace, batch + alone.held.working_bytes)
        working = working if workload.training else memory.workspace
        forward = memory._replace(gradients=0, workspace=working)
        stages.append(("forward", _effort([cost], "forward"), forward))
    backward = [(cost, memory) for cost, memory in zip(costs, held, strict=True) if cost.trains]
    stages += [("backward", _effort([c], "backward", "recompute"), m) for c, m in backward[::-1]]
    if backward:
        updating = backward[0][1]._replace(activations=0, copies=0, workspace=batch)
        stages.append(("other", _effort(costs, "other"), updating))
    *starts, total = accumulate((effort for _, effort, _ in stages), initial=0)
    return tuple(
        Moment(start / total, phase, _by_kind(memory, batch, cache))
        for start, (phase, _, memory) in zip(starts, stages, strict=True)
    )


def _effort(costs: Sequence[LayerCost], *phases: str) -> float:
    ops = (op for cost in costs for op in cost.ops if op.phase in phases)
    return 1 + sum((op.bytes + op.flops / _FLOPS_PER_BYTE) * op.repeat for op in ops)


def _by_kind(memory: Memory, batch: int, cache: int) -> tuple[int, ...]:
    holdings = (
        Holding(memory.weights, "weights"),
        Holding(memory.optimizer, "optimizer"),
        Holding(cache, "cache"),
        Holding(batch, "inputs"),
        Holding(memory.gradients, "gradients"),
        Holding(memory.activations, "activations"),
        Holding(memory.workspace - batch + memory.copies, "temporaries"),
    )
    return tuple(by_kind(holdings).values())
