"""What each device sends in a step, over the links within a host and the network between hosts."""

from typing import NamedTuple

import numpy as np

from flopcount.hardware.footprint import Footprint
from flopcount.hardware.layouts import Layouts
from flopcount.hardware.op_table import Array

# The share of a block's forward collectives that recomputing it repeats. Its last one is never
# needed again, and with the matmuls' outputs kept, only the gathers before them are.
_REPEATED = {"none": 0.0, "selective": 0.5, "full": 0.75}


class Traffic(NamedTuple):
    """For one device."""

    link_bytes: Array
    network_bytes: Array
    hops: Array  # steps that each wait for the one before

    def plus(self, other: "Traffic") -> "Traffic":
        return Traffic(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


class Collectives(NamedTuple):
    weights: Traffic  # FSDP's gathers and scatters, all through the step
    gradients: Traffic  # the all-reduce between replicas, during the last backward pass
    activations: Traffic  # tensor, context and pipeline parallelism


def collectives(step: Footprint, layouts: Layouts, per_host: Array) -> Collectives:
    """``per_host`` devices share fast links. An all-reduce is two gathers' worth."""
    tp, cp, fsdp, replicas, pp, micro_batch, micro_batches = layouts
    layers = step.layers / pp
    passes = 2 if step.training else 1
    stage_weights = step.sent_weights / (tp * pp)

    def gathers(times: Array | float, size: Array, group: Array, stride: Array | int) -> Traffic:
        together = np.minimum(np.maximum(np.floor(per_host / stride), 1), group)
        return _gathers(times, size, group, together)

    # Weights are gathered for each pass, and their gradients scattered.
    per_layer = micro_batches * layers * (passes + step.training)
    weights = gathers(per_layer, stage_weights / layers, fsdp, tp * cp)

    shard = stage_weights / fsdp
    gradients = gathers(2 * step.training, shard, replicas, tp * cp * fsdp)
    gradients = gradients.plus(gathers(2 * step.training, shard, cp, tp))

    # In each pass a block all-reduces its stream twice. Keys and values go round the ring once
    # forwards, and twice backwards, with their gradients.
    blocks = micro_batches * layers
    stream = step.stream * micro_batch / cp
    tensor = gathers(4 * blocks * (passes + _REPEATED[step.remat]), stream, tp, 1)
    rounds = 1 + 2 * step.training + (step.remat != "none")
    context = gathers(blocks * rounds, step.keys_and_values * micro_batch / tp, cp, tp)
    handovers = (pp > 1) * micro_batches * passes
    handed, apart = handovers * stream / tp, layouts.devices > per_host
    pipeline = Traffic(handed * ~apart, handed * apart, handovers)
    return Collectives(weights, gradients, tensor.plus(context).plus(pipeline))


def _gathers(times: Array | float, size: Array, group: Array, together: Array) -> Traffic:
    """All-gathers of ``size`` bytes in a group that has ``together`` members on each host.

    Each member fetches its part of what other hosts hold, and passes it round its own host.
    """
    hosts = group / together
    return Traffic(
        times * size * (1 - 1 / together),
        times * size / together * (1 - 1 / hosts),
        times * np.log2(group),
    )
