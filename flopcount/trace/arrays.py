"""Sizes and dtypes of abstract values, which may also be keys, references or tokens."""

import math
from functools import cache
from typing import Any

import jax
import numpy as np

Aval = Any


def elements(aval: Aval) -> int:
    shape = getattr(aval, "shape", None)
    return 0 if shape is None else int(math.prod(shape))


def nbytes(aval: Aval) -> int:
    return -(-elements(aval) * _bits(getattr(aval, "dtype", None)) // 8)


def on_host(aval: Aval) -> bool:
    return getattr(aval, "memory_space", None) is jax.memory.Space.Host


def is_reference(aval: Aval) -> bool:
    return hasattr(aval, "inner_aval")


def is_complex(aval: Aval) -> bool:
    return dtype_name(aval).startswith("complex")


def dtype_name(aval: Aval) -> str:
    return _name(getattr(aval, "dtype", None))


def widest_dtype(*avals: Aval) -> str:
    return dtype_name(max(avals, key=lambda aval: _bits(aval.dtype)))


@cache
def _bits(dtype: Any) -> int:
    if not isinstance(dtype, np.dtype):
        return 8 * int(getattr(dtype, "itemsize", 0))
    if dtype.itemsize == 1 and dtype != np.bool_:  # it may be narrower, and packed
        return int(jax.dtypes.itemsize_bits(dtype))
    return 8 * int(dtype.itemsize)


@cache
def _name(dtype: Any) -> str:
    # Random keys and semaphores are made of 32-bit words.
    return dtype.name if isinstance(dtype, np.dtype) and dtype != jax.dtypes.float0 else "uint32"
