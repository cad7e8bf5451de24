"""The cost of a whole model's step."""

from collections.abc import Iterator, Sequence
from math import prod

from flopcount.core.cost import Cost, Memory
from flopcount.core.precisions import PRECISIONS
from flopcount.core.workload import DECODE, PREFILL, Workload
from flopcount.models.arithmetic.cache import cache_bytes
from flopcount.models.arithmetic.graph import Variant
from flopcount.models.arithmetic.layer_cost import OPTIMIZERS, LayerCost, Role, layer_cost
from flopcount.models.arithmetic.pricing import Pricer
from flopcount.models.spec import LastToken, Model, Quantised, Shape


def layer_costs(model: Model, workload: Workload, linear: bool = False) -> list[LayerCost]:
    """The cost of each of ``model.layers``. Identical layers share one object.

    With ``linear``, every expert's weights are read, however few tokens there are.
    """
    precision, quantised = PRECISIONS[workload.precision], quantisation(model, workload)
    pricer = Pricer(
        *(workload.batch, precision, workload.flash, workload.on_tpu),
        *(quantised, workload.kv_precision, not (linear and model.experts)),
        by_xla=workload.stack == "jax",
    )
    cached = workload.context if workload.mode == DECODE else 0
    variant = Variant(workload.lora, workload.capacity_factor, cached)
    first_active, head = first_trained(model, workload), len(model.layers) - 1
    costs: list[LayerCost] = []
    entered = shape = input_shape(model, workload)
    known: dict[object, LayerCost] = {}  # by identity, as a block is slow to hash
    for index, layer in enumerate(model.layers):
        alike = first_active + 1 < index < head or 0 < index < first_active
        if alike and layer.body is model.layers[index - 1].body and shape == entered:
            costs.append(costs[-1])
            continue
        role = Role(reads_batch=index == 0)
        if index >= first_active:
            role = Role(
                optimizer=workload.optimizer or model.optimizer,
                passes_gradient=index > first_active,
                embedding_trains=index == head and first_active == 0,
                remat="none" if index == head else workload.remat,
                has_loss=index == head,
                reads_batch=index == 0,
                loss_chunks=workload.loss_chunks if index == head else 1,
            )
        if (key := (id(layer.body), shape, role)) not in known:
            # Of a prompt, only the last token's logits are wanted.
            last = (LastToken(),) * (workload.mode == PREFILL and index == head)
            known[key] = layer_cost((*last, *layer.body), shape, pricer, role, variant)
        costs.append(known[key])
        entered, shape = shape, known[key].output_shape
    return costs


def input_shape(model: Model, workload: Workload) -> Shape:
    return (1,) if workload.mode == DECODE else model.input_shape


def batch_bytes(model: Model, workload: Workload) -> int:
    return 4 * workload.batch * prod(input_shape(model, workload))


def first_trained(model: Model, workload: Workload) -> int:
    """The index of the first layer that has a backward pass. A stem has no adapters."""
    first = workload.first_active(len(model.layers))
    return max(first, 1) if workload.lora else first


def quantisation(model: Model, workload: Workload) -> Quantised | None:
    """Weights that train are held in float32, however they were published."""
    if workload.training and not workload.lora:
        return None
    return Quantised(workload.weight_precision) if workload.weight_precision else model.quantised


def model_cost(model: Model, workload: Workload) -> Cost:
    """One step. Its ``matmul_flops`` are exact; the rest follow each layer's textbook form."""
    costs = layer_costs(model, workload)
    ops = tuple(
        op._replace(scope=(layer.name,))
        for layer, cost in zip(model.layers, costs, strict=True)
        for op in cost.ops
    )
    peak = max(moment.total for moment in moments(model, workload, costs))
    return Cost(ops, peak + cache_bytes(model, workload))


def count_params(model: Model) -> int:
    return sum(cost.params.stored for cost in layer_costs(model, Workload("infer")))


def weight_bytes(cost: LayerCost, workload: Workload) -> int:
    """Layers that FreezeOut has frozen stay in the float32 that they trained in."""
    if workload.training and not workload.lora:
        return 4 * cost.params.stored
    return cost.params.bytes_in_use(4)


def moments(model: Model, workload: Workload, costs: Sequence[LayerCost]) -> Iterator[Memory]:
    """What is alive as each layer runs, backwards if it trains.

    That is the activations up to it, and the gradients from it on. A cache is not part of it.
    """
    width = PRECISIONS[workload.precision].activation_bytes
    cast_bytes = width if width < 4 else 0  # the copy that the backward pass reads too
    weights = sum(weight_bytes(cost, workload) for cost in costs)
    gradients = 4 * sum(cost.params.trainable for cost in costs)
    optimizer = OPTIMIZERS[workload.optimizer or model.optimizer].slots * gradients
    batch = batch_bytes(model, workload)
    # XLA sets the result's memory aside before it starts, and lends it to one temporary at a time.
    result = costs[-1].output_bytes if workload.stack == "jax" and not workload.training else 0
    saved = copies = 0
    for cost in costs:
        saved += cost.held.saved_bytes
        copies += cast_bytes * cost.params.trainable
        lent = cost.held.largest_bytes if cost.held.largest_bytes <= result else 0
        working = batch + cost.held.working_bytes + result - lent
        yield Memory(weights, gradients * cost.trains, optimizer, saved, working, copies)
        gradients -= 4 * cost.params.trainable
