"""The cost of a whole model's step."""

from collections.abc import Iterator, Sequence
from math import prod

from flopcount.core.cost import Cost, Memory
from flopcount.core.precisions import PRECISIONS
from flopcount.core.workload import Workload
from flopcount.models.arithmetic.layer_cost import OPTIMIZERS, LayerCost, Role, layer_cost
from flopcount.models.arithmetic.pricing import Pricer
from flopcount.models.spec import Model


def layer_costs(model: Model, workload: Workload) -> list[LayerCost]:
    """The cost of each of ``model.layers``. Identical layers share one object."""
    pricer = Pricer(workload.batch, PRECISIONS[workload.precision], workload.flash, workload.on_tpu)
    first_active, head = workload.first_active(len(model.layers)), len(model.layers) - 1
    costs, shape = [], model.input_shape
    for index, layer in enumerate(model.layers):
        role = Role()
        if index >= first_active:
            role = Role(
                optimizer=workload.optimizer or model.optimizer,
                passes_gradient=index > first_active,
                embedding_trains=index == head and first_active == 0,
                remat="none" if index == head else workload.remat,
                has_loss=index == head,
                reads_batch=index == 0,
            )
        costs.append(layer_cost(layer.body, shape, pricer, role))
        shape = costs[-1].output_shape
    return costs


def model_cost(model: Model, workload: Workload) -> Cost:
    """One step. Its ``matmul_flops`` are exact; the rest follow each layer's textbook form."""
    costs = layer_costs(model, workload)
    ops = tuple(
        op._replace(scope=(layer.name,))
        for layer, cost in zip(model.layers, costs, strict=True)
        for op in cost.ops
    )
    return Cost(ops, max(moment.total for moment in moments(model, workload, costs)))


def count_params(model: Model) -> int:
    return sum(cost.params for cost in layer_costs(model, Workload("infer")))


def moments(model: Model, workload: Workload, costs: Sequence[LayerCost]) -> Iterator[Memory]:
    """What is alive as each layer runs, backwards if it trains.

    That is the activations up to it, and the gradients from it on.
    """
    width = PRECISIONS[workload.precision].activation_bytes
    weight_bytes = 4 if workload.training else width
    cast_bytes = width if width < weight_bytes else 0  # the copy that the backward pass reads too
    weights = weight_bytes * sum(cost.params for cost in costs)
    gradients = 4 * sum(cost.params for cost in costs if cost.trains)
    optimizer = OPTIMIZERS[workload.optimizer or model.optimizer].slots * gradients
    batch = 4 * workload.batch * prod(model.input_shape)
    saved = copies = 0
    for cost in costs:
        saved += cost.holds().saved_bytes
        copies += cast_bytes * cost.params * cost.trains
        working = batch + cost.holds().working_bytes
        yield Memory(weights, gradients * cost.trains, optimizer, saved, working, copies)
        gradients -= 4 * cost.params * cost.trains
