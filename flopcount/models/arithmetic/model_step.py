"""A model's step on a single device, in the form that is predicted."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from flopcount.core.cost import Cost, Memory, Op
from flopcount.core.op_table import CAST, ScalableOps
from flopcount.core.precisions import PRECISIONS
from flopcount.core.step import Step
from flopcount.core.workload import Workload
from flopcount.models.arithmetic.layer_cost import LayerCost
from flopcount.models.arithmetic.model_cost import layer_costs, moments
from flopcount.models.spec import Model

_NO_OPS = ScalableOps.exactly([])


def model_step(model: Model, workload: Workload) -> Step:
    one, two = (layer_costs(model, replace(workload, batch=size), linear=True) for size in (1, 2))
    ops = (list(_as_run(distinct_ops(costs, like=one), workload)) for costs in (one, two))
    step = model_holding(model, replace(workload, batch=1), one)
    return step._replace(ops=ScalableOps.between(*ops)).batched(workload.batch)


def model_holding(model: Model, workload: Workload, costs: Sequence[LayerCost]) -> Step:
    """The step of one sample without its operations, which take far longer to tabulate."""
    # Along a run of identical layers memory changes evenly, so it peaks at one of the ends.
    ends = [
        moment
        for at, moment in enumerate(moments(model, workload, costs))
        if not (0 < at < len(costs) - 1 and costs[at - 1] is costs[at] is costs[at + 1])
    ]
    held = Memory(*np.array(ends, float).T[..., None])
    return Step(_NO_OPS, held, handled_bytes=_handled_bytes(costs, workload), in_a_loop=True)


def layer_step(cost: LayerCost, workload: Workload) -> Step:
    """One layer's part of a step with plain attention. On one device, their times add up."""
    step = Step.of(Cost(tuple(_as_run(cost.ops, replace(workload, flash=False)))))
    return step._replace(handled_bytes=_handled_bytes([cost], workload), in_a_loop=True)


def _handled_bytes(costs: Sequence[LayerCost], workload: Workload) -> int:
    width = PRECISIONS[workload.precision].activation_bytes
    # Each further chunk of the loss goes over the head's weights again.
    head = max(
        (op.gemm.k * op.gemm.n for op in costs[-1].ops if op.gemm and op.phase == "forward"),
        default=0,
    )
    trainable = sum(cost.params.trainable for cost in costs)
    return width * (trainable + head * (workload.loss_chunks - 1))


def distinct_ops(costs: Sequence[LayerCost], like: Sequence[LayerCost]) -> Iterator[Op]:
    """The operations of each layer that differs, repeated as often as it occurs in ``like``."""
    keys = list(map(id, like))
    by_key = dict(zip(keys, costs, strict=True))
    for key, count in Counter(keys).items():
        for op in by_key[key].ops:
            yield op if count == 1 else op._replace(repeat=count * op.repeat)


def _as_run(ops: Iterable[Op], workload: Workload) -> Iterator[Op]:
    """Written out, attention is plain matmuls. Fused, its softmax is part of the kernel."""
    for op in ops:
        if op.kind == "attention" and not workload.flash:
            yield op._replace(kind="matmul", as_run=op.as_run and op.as_run._replace(kind="matmul"))
        elif not (op.primitive == "softmax" and workload.flash):
            yield op
        # Without training, weights are narrowed once, and activations by the kernel before.
        if workload.training and op.matmul_flops and op.arithmetic in ("fp8", "fp4"):
            scaling = Op(CAST, "movement", "bfloat16", bytes=op.bytes, groups=op.groups)
            yield scaling._replace(phase=op.phase, repeat=op.repeat)
