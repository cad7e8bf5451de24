"""Operations as columns of numbers, so that the time model prices them all at once."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flopcount.core.cost import Op
from flopcount.core.precisions import PRECISIONS, precision_of

Array = NDArray[Any]

ALIGNMENT = 8
_PRECISIONS = tuple(PRECISIONS)
_BEYOND_DATA_SHEETS = {"float64": "fp64", "complex128": "fp64"}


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


class OpTable(NamedTuple):
    """One entry to an operation, with the amounts of one run of it."""

    kernel_class: Array
    precision: Array  # an index into PRECISIONS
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
        return [_PRECISIONS[index] for index in np.unique(self.precision[self.matmul_flops > 0])]


def entry(op: Op) -> tuple[float, ...]:
    """An operation as one entry of each column of the table."""
    softmax_inside = op.kind == "attention"  # which its efficiency accounts for
    return (
        _class_of(op),
        _precision_index(op.dtype),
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
    if op.kind == "conv":
        return KernelClass.CONV_GRADIENT if backward else KernelClass.CONV
    if op.kind == "attention":
        return KernelClass.ATTENTION_GRADIENT if backward else KernelClass.ATTENTION
    if op.kind == "matmul" or op.matmul_flops:
        return KernelClass.MATMUL
    if op.kind == "reduction":
        return KernelClass.REDUCTION
    return (
        KernelClass.MOVEMENT if op.kind in ("movement", "collective") else KernelClass.ELEMENTWISE
    )


@cache
def _precision_index(dtype: str) -> int:
    precision = _BEYOND_DATA_SHEETS.get(dtype) or precision_of(dtype)
    return _PRECISIONS.index(precision if precision in PRECISIONS else "fp4")
