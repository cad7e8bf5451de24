"""What a step needs of time, memory and links, before it is laid out on devices."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import prod

from flopcount.core.cost import Cost, Op
from flopcount.core.workload import PRECISIONS, Workload
from flopcount.hardware.scalable_ops import ScalableOps
from flopcount.models.arithmetic.layer_cost import OPTIMIZERS, LayerCost
from flopcount.models.arithmetic.model_cost import layer_costs
from flopcount.models.spec import Attention, Model, Residual


@dataclass(frozen=True, eq=False)
class Footprint:
    """Sizes are in bytes, for the whole model. Those of activations are for one sample."""

    ops: ScalableOps  # without the optimiser's update, which is shared out differently
    training: bool
    useful_flops: int  # matmul_flops without recomputation
    params: int
    weights: int
    gradients: int = 0
    optimizer_state: int = 0
    update_traffic: int = 0
    sent_weights: int = 0  # weights or their gradients, in the precision of the arithmetic
    cast_weights: int = 0  # the copy that mixed precision makes
    largest_layer: int = 0  # its part of sent_weights
    layers: int = 1
    head: float = 0.0  # the last layer's matmul_flops, over those of a block
    saved: int = 0  # from the forward pass until the backward
    working: int = 0  # beyond that, at the fullest moment
    stream: int = 0  # what one block of a transformer hands to the next
    keys_and_values: int = 0  # of one block
    remat: str = "none"
    shared_optimizer: bool = False


def model_footprint(
    model: Model, workload: Workload, flash: bool, on_tpu: bool = False
) -> Footprint:
    """The footprint of a zoo model, for any batch. ``flash`` fuses its attention."""
    one, two = (layer_costs(model, replace(workload, batch=size), flash, on_tpu) for size in (1, 2))
    ops = list(_distinct_ops(one))
    attention = attention_of(model)
    causal = bool(attention and attention.causal)
    passes = (
        [_as_run(op, flash, causal) for op in some if op.phase != "other"]
        for some in (ops, _distinct_ops(two, like=one))
    )
    params = sum(cost.params for cost in one)
    width = PRECISIONS[workload.precision].activation_bytes
    slots = OPTIMIZERS[workload.optimizer or model.optimizer].slots
    held = list(accumulate(cost.saved_bytes for cost in one))
    fullest = max(saved + cost.working_bytes for saved, cost in zip(held, one, strict=True))
    block = one[len(one) // 2]
    key_width = attention.kv_heads * attention.head_dim if attention else 0
    return Footprint(
        ops=ScalableOps.between(*passes),
        training=workload.training,
        useful_flops=_useful_flops(ops),
        params=params,
        weights=params * (4 if workload.training else width),
        gradients=4 * params * workload.training,
        optimizer_state=4 * slots * params * workload.training,
        update_traffic=sum(op.bytes * op.repeat for op in ops if op.phase == "other"),
        sent_weights=params * width,
        cast_weights=params * width if workload.training and width < 4 else 0,
        largest_layer=max(cost.params for cost in one) * width,
        layers=len(one),
        head=one[-1].matmul_flops / max(block.matmul_flops, 1),
        saved=held[-1],
        working=fullest - held[-1] + 4 * prod(model.input_shape),
        stream=block.output_bytes,
        keys_and_values=2 * block.output_shape[0] * key_width * width,
        remat=workload.remat,
    )


def function_footprint(cost: Cost, params: int, weights: int, training: bool) -> Footprint:
    """The footprint of a traced function, whose one call is all that a device does in a step."""
    weights = min(weights, cost.peak_memory_bytes)
    return Footprint(
        ops=ScalableOps.exactly(cost.ops),
        training=training,
        useful_flops=_useful_flops(cost.ops),
        params=params,
        weights=weights,
        sent_weights=weights,
        working=cost.peak_memory_bytes - weights,
    )


def attention_of(model: Model) -> Attention | None:
    """The attention of a transformer's blocks. None for any other model."""
    for node in model.layers[len(model.layers) // 2].body:
        for inner in node.body if isinstance(node, Residual) else ():
            if isinstance(inner, Attention):
                return inner
    return None


def _useful_flops(ops: Sequence[Op]) -> int:
    return sum(op.matmul_flops * op.repeat for op in ops if op.phase != "recompute")


def _distinct_ops(costs: Sequence[LayerCost], like: Sequence[LayerCost] = ()) -> Iterator[Op]:
    """The operations of each layer that differs, repeated as often as it occurs in ``like``."""
    keys = list(map(id, like or costs))
    by_key = dict(zip(keys, costs, strict=True))
    for key, count in Counter(keys).items():
        for op in by_key[key].ops:
            yield op if count == 1 else op._replace(repeat=count * op.repeat)


def _as_run(op: Op, flash: bool, causal: bool) -> Op:
    """Written out, attention is plain matmuls. Fused, it skips the blocks that a mask hides."""
    if op.kind == "attention" and not flash:
        return op._replace(kind="matmul")
    if op.kind == "attention" and causal:
        return op._replace(matmul_flops=op.matmul_flops // 2, flops=op.flops // 2)
    if op.primitive == "softmax" and flash:
        return op._replace(repeat=0)
    return op
