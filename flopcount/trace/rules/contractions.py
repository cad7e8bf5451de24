"""Dense, ragged and scaled matrix products: 2 FLOPs a multiply-accumulate, 8 if complex."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from jax import lax

from flopcount.core.cost import Gemm
from flopcount.core.precisions import HIGH, HIGHEST, OPERAND_BYTES, precision_of
from flopcount.trace.arrays import Aval, dtype_name, elements, is_complex, nbytes, widest_dtype
from flopcount.trace.registry import Operation, Work, counts

_LEVELS = {lax.Precision.HIGH: HIGH, lax.Precision.HIGHEST: HIGHEST}
_FOR_NO_MATRIX_UNIT = {f"{sign}int{bits}" for sign in ("", "u") for bits in (16, 32, 64)}


def contraction(gemm: Gemm, lhs: Aval, rhs: Aval, besides: int = 0, precision: Any = None) -> Work:
    """The work of ``gemm`` on these operands, and ``besides`` FLOPs of other arithmetic."""
    gemm = Gemm(*map(int, gemm))
    flops = math.prod(gemm) * (8 if is_complex(lhs) or is_complex(rhs) else 2)
    dtype = widest_dtype(lhs, rhs)
    asked = None if precision is None else _precision_asked(precision, precision_of(dtype))
    asked = HIGHEST if dtype in _FOR_NO_MATRIX_UNIT else asked
    return Work(flops + besides, flops, gemm=gemm, dtype=dtype, precision=asked)


def precision_in(op: Operation) -> Any:
    """XLA widens the operands first, if the result is to be in float64."""
    is_double = op.outputs and precision_of(dtype_name(op.outputs[0])) == "fp64"
    return lax.DotAlgorithmPreset.F64_F64_F64 if is_double else op.params.get("precision")


@cache
def _precision_asked(given: Any, own: str) -> str | None:
    """What JAX's ``precision`` comes to, if that is other than the operands' ``own``."""
    if isinstance(given, lax.DotAlgorithm):
        narrow = precision_of(np.dtype(given.lhs_precision_type).name)
        asked = f"{narrow}x{count}" if (count := given.num_primitive_operations) > 1 else narrow
    elif isinstance(given, lax.DotAlgorithmPreset):  # named as in BF16_BF16_F32_X3
        operand, passes = (
            given.name.removeprefix("ANY_").partition("_")[0],
            given.name.partition("_X")[2],
        )
        narrow = re.sub(r"^F", "fp", operand).lower()
        asked = f"{narrow}x{passes}" if passes else narrow
    else:
        levels = [each for each in _LEVELS if each in (given if type(given) is tuple else [given])]
        return _LEVELS[levels[-1]] if levels and own == "fp32" else None
    if asked == "fp32":
        return HIGHEST
    return asked if asked in OPERAND_BYTES and asked != own else None


def dot_gemm(
    lhs: Sequence[int], rhs: Sequence[int], dimension_numbers: Any, rhs_groups: Iterable[int] = ()
) -> Gemm:
    (lhs_contracting, rhs_contracting), (lhs_batch, rhs_batch) = dimension_numbers
    return Gemm(
        math.prod([lhs[axis] for axis in lhs_batch]),
        _other_axes(lhs, (*lhs_contracting, *lhs_batch)),
        math.prod([lhs[axis] for axis in lhs_contracting]),
        _other_axes(rhs, (*rhs_contracting, *rhs_batch, *rhs_groups)),
    )


def _other_axes(shape: Sequence[int], taken: Sequence[int]) -> int:
    return math.prod([size for axis, size in enumerate(shape) if axis not in taken])


@counts("dot_general", "matmul")
def _dot(op: Operation) -> Work:
    lhs, rhs = op.inputs
    numbers = op.params["dimension_numbers"]
    work = contraction(
        dot_gemm(lhs.shape, rhs.shape, numbers), lhs, rhs, precision=precision_in(op)
    )
    if not numbers[1][0]:
        return work
    # An operand is copied first, unless its batch axes already lead.
    batches = zip(op.inputs, numbers[1], strict=True)
    copies = sum(nbytes(operand) for operand, batch in batches if max(batch) >= len(batch))
    return work._replace(scratch_bytes=copies)


@counts("ragged_dot_general", "matmul")
def _ragged_dot(op: Operation) -> Work:
    """Each element of lhs meets one group, so the number of groups drops out."""
    lhs, rhs, sizes = op.inputs
    numbers = op.params["ragged_dot_dimension_numbers"]
    gemm = dot_gemm(
        lhs.shape, rhs.shape, numbers.dot_dimension_numbers, numbers.rhs_group_dimensions
    )
    work = contraction(gemm, lhs, rhs, precision=precision_in(op))
    return work._replace(groups=sizes.shape[-1])


@counts("scaled_dot", "matmul")
def _scaled_dot(op: Operation) -> Work:
    """The product, and one scaling of each element of the operands."""
    lhs, rhs = op.inputs[:2]
    gemm = dot_gemm(lhs.shape, rhs.shape, op.params["dimension_numbers"])
    return contraction(gemm, lhs, rhs, besides=elements(lhs) + elements(rhs))


@counts("dot_general_ext", "matmul")
def _extended_dot(op: Operation) -> Work | None:
    """With block scaling it is a ``scaled_dot``. What sparsity saves depends on the chip."""
    return None if op.params["sparsity_config"] else _scaled_dot(op)


@counts("scaled_matmul scaled_matmul_wrapper", "matmul")
def _scaled_matmul(op: Operation) -> Work:
    """As ``scaled_dot``, of [batch, m, k] with [batch, n, k]."""
    lhs, rhs = op.inputs[:2]
    *batch, m, k = lhs.shape
    gemm = Gemm(math.prod(batch), m, k, rhs.shape[-2])
    return contraction(gemm, lhs, rhs, besides=elements(lhs) + elements(rhs))


@counts("symmetric_product", "matmul")
def _symmetric_product(op: Operation) -> Work:
    """One triangle of A·Aᵀ: n(n + 1)/2 dot products."""
    a = op.inputs[0]
    *batch, n, k = a.shape
    return contraction(Gemm(math.prod(batch), n * (n + 1) // 2, k, 1), a, a)._replace(gemm=None)
