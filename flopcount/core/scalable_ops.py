"""A step's operations, in a form that scales to any micro-batch and any tensor parallelism."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flopcount.core.cost import Op
from flopcount.core.op_table import ALIGNMENT, Array, OpTable

# Rows of an OpTable that is held as one array.
_CLASSES, _AMOUNTS, _SIZES, _REPEAT = slice(0, 4), slice(4, 9), slice(9, 12), 12
_SCALED = slice(_AMOUNTS.start, _SIZES.stop)


class ScalableOps(NamedTuple):
    """Every amount and size of an operation is linear in the number of samples."""

    each: Sequence[Op]  # for each entry, the first of those that it stands for
    one: OpTable  # for a single sample
    fixed: Array
    per_sample: Array
    split: Array  # true at each number that tensor parallelism divides
    phases: Array

    @classmethod
    def between(cls, one: Sequence[Op], two: Sequence[Op]) -> "ScalableOps":
        """From the same operations on one sample and on two."""
        groups: dict[object, int] = {}
        group = np.array([groups.setdefault(_likeness(op), len(groups)) for op in one], int)
        first = np.unique(group, return_index=True)[1]
        small, large = (_merged(np.array(OpTable.of(ops)), group, first) for ops in (one, two))
        finite = np.isfinite(small)
        per_sample = np.subtract(large, small, out=np.zeros_like(small), where=finite)

        # Weights are cut along their longer side. Attention is cut between heads.
        weight_sides = np.where(per_sample[_SIZES] == 0, small[_SIZES], 0)
        split = np.ones_like(finite)
        split[_SIZES] = np.arange(3)[:, None] == weight_sides.argmax(axis=0)
        split[_SIZES] &= per_sample[_SIZES].any(axis=0)
        ragged = (np.nan_to_num(weight_sides, posinf=0) % ALIGNMENT).any(axis=0)
        return cls(
            [one[index] for index in first],
            OpTable(*small[_CLASSES].astype(int), *small[_CLASSES.stop :])._replace(ragged=ragged),
            (small - per_sample)[_SCALED, None],
            per_sample[_SCALED, None],
            split[_SCALED, None],
            np.array([one[index].phase for index in first], str),
        )

    @classmethod
    def exactly(cls, ops: Sequence[Op]) -> "ScalableOps":
        """Operations that stay as they are, since nothing says how they would scale."""
        one = OpTable.of(ops)
        fixed = np.array(one[_SCALED])[:, None]
        never = np.zeros(fixed.shape, bool)
        return cls(
            ops, one, fixed, np.zeros_like(fixed), never, np.array([op.phase for op in ops], str)
        )

    def table(self, samples: Array | float, tensor_share: Array | float) -> OpTable:
        """One device's part, in a row of operations for each pair of the arguments."""
        whole = self.fixed + self.per_sample * np.reshape(samples, (-1, 1))
        share = whole * np.where(self.split, np.reshape(tensor_share, (-1, 1)), 1)
        return OpTable._make([*self.one[_CLASSES], *share, self.one.repeat])


def _likeness(op: Op) -> object:
    """Operations with equal keys take, together, as long as that many of their average."""
    if op.matmul_flops:
        return op._replace(scope=(), repeat=1)
    return op.primitive, op.kind, op.phase, op.fused


def _merged(columns: Array, group: Array, first: Array) -> Array:
    merged = columns[:, first]
    merged[_REPEAT] = np.bincount(group, columns[_REPEAT])
    for row in range(_AMOUNTS.start, _AMOUNTS.stop):
        total = np.bincount(group, columns[row] * columns[_REPEAT])
        merged[row] = total / np.maximum(merged[_REPEAT], 1)
    return merged
