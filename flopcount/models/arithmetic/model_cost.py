"""The cost of a whole model's step."""

from collections.abc import Sequence
from math import prod

from flopcount.core.cost import Cost
from flopcount.core.workload import PRECISIONS, Workload
from flopcount.models.arithmetic.layer_cost import OPTIMIZERS, LayerCost, Role, layer_cost
from flopcount.models.arithmetic.pricing import Pricer
from flopcount.models.spec import Model


def layer_costs(
    model: Model, workload: Workload, fused_attention: bool = False, on_tpu: bool = False
) -> list[LayerCost]:
    """The cost of each of ``model.layers``. Identical layers share one object.

    With ``fused_attention`` the scores never reach memory, as in FlashAttention.
    """
    pricer = Pricer(workload.batch, PRECISIONS[workload.precision], fused_attention, on_tpu)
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


def model_cost(model: Model, workload: Workload, fused_attention: bool = False) -> Cost:
    """One step. Its ``matmul_flops`` are exact; the rest follow each layer's textbook form."""
    costs = layer_costs(model, workload, fused_attention)
    ops = tuple(
        op._replace(scope=(layer.name,))
        for layer, cost in zip(model.layers, costs, strict=True)
        for op in cost.ops
    )
    return Cost(ops, _peak_memory(model, workload, costs))


def count_params(model: Model) -> int:
    return sum(cost.params for cost in layer_costs(model, Workload("infer")))


def _peak_memory(model: Model, workload: Workload, costs: Sequence[LayerCost]) -> int:
    width = PRECISIONS[workload.precision].activation_bytes
    weight_bytes = 4 if workload.training else width
    cast_bytes = width if width < weight_bytes else 0  # the copy that the backward pass reads too
    slots = OPTIMIZERS[workload.optimizer or model.optimizer].slots
    resident = 4 * workload.batch * prod(model.input_shape) + sum(
        cost.params * (weight_bytes + 4 * slots * cost.trains) for cost in costs
    )
    # At each layer of the backward pass: the activations up to it, and the gradients from it on.
    activations, gradients = 0, sum(4 * cost.params for cost in costs if cost.trains)
    peak = 0
    for cost in costs:
        activations += cost.saved_bytes + cast_bytes * cost.params * cost.trains
        peak = max(peak, activations + cost.working_bytes + gradients * cost.trains)
        gradients -= 4 * cost.params * cost.trains
    return resident + peak
