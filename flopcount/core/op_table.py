"""Operations as columns of numbers, so that the time model prices them all at once."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flopcount.core.cost import ABSORBED, CACHE_READS, Op
from flopcount.core.precisions import OPERAND_BYTES

Array = NDArray[Any]

ALIGNMENT = 8
CAST = "narrowing"  # the primitive that scales a model's operands to 8 bits or fewer
_PRECISIONS = tuple(OPERAND_BYTES)
# Rows of an OpTable that is held as one array.
_CLASSES, _AMOUNTS, _SIZES, _REPEAT = slice(0, 4), slice(4, 9), slice(9, 12), 12
_SCALED = slice(_AMOUNTS.start, _SIZES.stop)


class KernelClass(IntEnum):
    """The classes of kernel that run at efficiencies of their own."""

    MATMUL = 0
    CONV = 1
    CONV_GRADIENT = 2
    ATTENTION = 3  # one fused kernel; attention written out in full is matmuls and a softmax
    ATTENTION_GRADIENT = 4
    ELEMENTWISE = 5
    REDUCTION = 6
    MOVEMENT = 7
    GROUPED = 8  # a matmul for each expert
    ROUTING = 9  # sorting tokens by expert, or back again
    CAST = 10
    CACHE_READ = 11  # attention for one token


class OpTable(NamedTuple):
    """One entry to an operation, with the amounts of one run of it."""

    kernel_class: Array
    precision: Array  # an index into OPERAND_BYTES
    ragged: Array  # 1 if the rows of its matrices don't come in whole vectors
    kernel: Array  # 1 if it is launched even when everything that can be is fused
    matmul_flops: Array
    vector_flops: Array
    transcendentals: Array
    bytes: Array
    unfused_bytes: Array
    m: Array  # the sizes of its matrix product; infinite if it has none
    k: Array
    n: Array
    repeat: Array

    @classmethod
    def of(cls, ops: Sequence[Op]) -> "OpTable":
        columns = np.array([entry(op) for op in ops], float).reshape(-1, len(cls._fields)).T
        return cls(columns[0].astype(int), columns[1].astype(int), *columns[2:])

    def precisions(self) -> list[str]:
        """Those that its contractions need."""
        return [_PRECISIONS[index] for index in sorted({*self.precision[self.matmul_flops > 0]})]


def entry(op: Op) -> tuple[float, ...]:
    """An operation as one entry of each column of the table."""
    softmax_inside = op.kind == "attention"  # which its efficiency accounts for
    return (
        _class_of(op),
        _precision_index(op.arithmetic),
        op.gemm is not None and any(side % ALIGNMENT for side in sorted(op.gemm[1:])[:2]),
        not op.fused,
        op.matmul_flops,
        0 if softmax_inside else op.flops - op.matmul_flops,
        0 if softmax_inside else op.transcendentals,
        op.bytes,
        max(op.unfused_bytes, op.bytes),
        *(op.gemm[1:] if op.gemm and min(op.gemm) > 0 else (np.inf,) * 3),
        op.repeat,
    )


def _class_of(op: Op) -> KernelClass:
    backward = op.phase == "backward"
    if op.primitive in CACHE_READS:
        return KernelClass.CACHE_READ
    if op.kind == "conv":
        return KernelClass.CONV_GRADIENT if backward else KernelClass.CONV
    if op.kind == "attention":
        return KernelClass.ATTENTION_GRADIENT if backward else KernelClass.ATTENTION
    if op.kind == "matmul" or op.matmul_flops:
        return KernelClass.GROUPED if op.groups > 1 else KernelClass.MATMUL
    if op.primitive in ("dispatch", "combine", CAST):
        return KernelClass.CAST if op.primitive == CAST else KernelClass.ROUTING
    if op.kind == "reduction":
        return KernelClass.REDUCTION
    return (
        KernelClass.MOVEMENT if op.kind in ("movement", "collective") else KernelClass.ELEMENTWISE
    )


@cache
def _precision_index(precision: str) -> int:
    return _PRECISIONS.index(precision if precision in OPERAND_BYTES else "fp4")


class ScalableOps(NamedTuple):
    """Every amount and size of an operation is linear in the number of samples."""

    each: Sequence[Op]  # for each entry, the first of those that it stands for
    one: OpTable  # for a single sample
    fixed: Array
    per_sample: Array
    split: Array  # true at each number that tensor parallelism divides
    phases: Array
    routed: Array  # true at each operation with weights for every expert

    @classmethod
    def between(cls, one: Sequence[Op], two: Sequence[Op]) -> "ScalableOps":
        """From the same operations on one sample and on two."""
        one, two = (list(map(_as_run, ops)) for ops in (one, two))
        groups: dict[object, int] = {}
        group = np.array([groups.setdefault(_likeness(op), len(groups)) for op in one], int)
        first = np.unique(group, return_index=True)[1]
        small, large = (_averaged(np.array(OpTable.of(ops)), group, first) for ops in (one, two))
        finite = np.isfinite(small)
        per_sample = np.subtract(large, small, out=np.zeros_like(small), where=finite)
        fixed, experts = small - per_sample, np.array([one[index].groups for index in first])
        per_sample[_SIZES] /= experts  # each of which has its own part of the rows

        # Weights are cut along their longer side. Attention is cut between heads.
        weight_sides = np.where(per_sample[_SIZES] == 0, small[_SIZES], 0)
        split = np.ones_like(finite)
        split[_SIZES] = np.arange(3)[:, None] == weight_sides.argmax(axis=0)
        split[_SIZES] &= per_sample[_SIZES].any(axis=0)
        ragged = (np.nan_to_num(weight_sides, posinf=0) % ALIGNMENT).any(axis=0)
        return cls(
            [one[index] for index in first],
            OpTable(*small[_CLASSES].astype(int), *small[_CLASSES.stop :])._replace(ragged=ragged),
            fixed[_SCALED, None],
            per_sample[_SCALED, None],
            split[_SCALED, None],
            np.array([one[index].phase for index in first], str),
            experts > 1,
        )

    @classmethod
    def exactly(cls, ops: Sequence[Op]) -> "ScalableOps":
        """Operations that stay as they are, since nothing says how they would scale."""
        one = OpTable.of(list(map(_as_run, ops)))
        fixed = np.array(one[_SCALED])[:, None]
        never = np.zeros(fixed.shape, bool)
        phases = np.array([op.phase for op in ops], str)
        return cls(ops, one, fixed, np.zeros_like(fixed), never, phases, never[0, 0])

    def table(
        self, samples: Any, tensor_share: Any = 1, expert_share: Any = 1, cache_copies: Any = 1
    ) -> OpTable:
        """One device's part, in a row of operations for each set of the arguments."""
        whole = self.per_sample * np.reshape(samples, (-1, 1))
        if self.routed.any():  # with fewer experts it reads fewer weights, and each has more rows
            own = np.where(self.routed, np.reshape(expert_share, (-1, 1)), 1)
            amounts = _AMOUNTS.stop - _AMOUNTS.start
            whole[:amounts] += self.fixed[:amounts] * own
            whole[amounts:] = whole[amounts:] / own + self.fixed[amounts:]
        else:
            whole += self.fixed
        share = whole * np.where(self.split, np.reshape(tensor_share, (-1, 1)), 1)
        table = OpTable._make([*self.one[_CLASSES], *share, self.one.repeat])
        if not (cached := table.kernel_class == KernelClass.CACHE_READ).any():
            return table
        read = table.bytes * np.where(cached, np.reshape(cache_copies, (-1, 1)), 1)
        return table._replace(bytes=read, unfused_bytes=np.maximum(read, table.unfused_bytes))


def _as_run(op: Op) -> Op:
    if not op.as_run:
        return op
    if op.as_run == ABSORBED:
        return op._replace(repeat=0)
    return op._replace(**op.as_run._asdict(), as_run=None)


def _likeness(op: Op) -> object:
    """Operations with equal keys take, together, as long as that many of their average."""
    if op.matmul_flops:
        return op._replace(scope=(), repeat=1)
    return op.primitive, op.kind, op.phase, op.fused, op.groups


def _averaged(columns: Array, group: Array, first: Array) -> Array:
    merged = columns[:, first]
    merged[_REPEAT] = np.bincount(group, columns[_REPEAT])
    for row in range(_AMOUNTS.start, _AMOUNTS.stop):
        total = np.bincount(group, columns[row] * columns[_REPEAT])
        merged[row] = total / np.maximum(merged[_REPEAT], 1)
    return merged
