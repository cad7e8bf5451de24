"""What one device does and holds in one step: the only input to prediction."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from flopcount.core.collective import Collective
from flopcount.core.cost import Cost, Memory
from flopcount.core.op_table import Array, ScalableOps

Amount = float | Array
"""A number; or one for each of many layouts, so that a search prices them all at once."""


class Step(NamedTuple):
    ops: ScalableOps  # those of the phase "other" run once, and the rest in each micro-batch
    moments: Memory  # a row for each moment that may be the fullest
    samples: Amount = 1  # in a micro-batch
    micro_batches: Amount = 1
    # Its share of each operation, of the layers, and of the optimiser's update.
    tensor_share: Amount = 1
    layer_share: Amount = 1
    update_share: Amount = 1
    handled_bytes: Amount = 0  # weights that each micro-batch casts and accumulates, beside ``ops``
    collectives: tuple[Collective, ...] = ()
    mesh: Mapping[str, Amount] = MappingProxyType({})  # neighbours differ on its first axis
    stages: Amount = 1  # of the pipeline that it is part of
    chunks: Amount = 1  # the most that a stage can be cut into, to be interleaved
    allocations: tuple[int, ...] = ()  # as in Cost

    @classmethod
    def of(cls, cost: Cost, weight_bytes: int = 0, samples: int = 1) -> "Step":
        """One call of a computation, as it was counted."""
        weights = min(weight_bytes, cost.peak_memory_bytes)
        peak = Memory(weights, workspace=cost.peak_memory_bytes - weights)
        moments = Memory(*np.array(peak, float)[:, None, None])
        return cls(ScalableOps.exactly(cost.ops), moments, samples, allocations=cost.allocations)

    def batched(self, samples: Amount) -> "Step":
        moments = self.moments.scaled(samples / self.samples, "activations", "workspace")
        return self._replace(samples=samples, moments=moments)

    @property
    def memory_bytes(self) -> Array:
        """The most that it holds at once, in each layout."""
        peaks: Array = self.moments.total.max(axis=0)
        return peaks

    @property
    def memory(self) -> Memory:
        """What it holds at that moment, in a single layout."""
        fullest = self.moments.total.argmax()
        return Memory(*(int(kind.flat[fullest]) for kind in np.broadcast_arrays(*self.moments)))
