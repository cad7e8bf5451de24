"""The precisions, under the names that data sheets give them."""

from typing import NamedTuple


class Precision(NamedTuple):
    matmul_dtype: str
    bytes: float  # of an operand
    # What a model's step uses between its contractions, if it can be counted in this precision.
    activation_dtype: str = ""
    activation_bytes: int = 0


# Below 32 bits, training is mixed: weights, gradients and optimiser state stay in float32.
PRECISIONS = {
    "fp64": Precision("float64", 8),
    "fp32": Precision("float32", 4, "float32", 4),
    "tf32": Precision("float32", 4, "float32", 4),
    "bf16": Precision("bfloat16", 2, "bfloat16", 2),
    "fp16": Precision("float16", 2, "float16", 2),
    "fp8": Precision("float8_e4m3fn", 1, "bfloat16", 2),
    "int8": Precision("int8", 1),
    "fp4": Precision("float4_e2m1fn", 0.5),
}
MODEL_PRECISIONS = tuple(name for name, each in PRECISIONS.items() if each.activation_dtype)
RUNNABLE_PRECISIONS = ("fp32", "bf16")  # the others can be counted and planned
DEVICE_PRECISIONS = (*MODEL_PRECISIONS, "int8")  # those that the catalogue has peaks for

_NUMPY_PREFIXES = {
    "float32": "fp32",
    "bfloat16": "bf16",
    "float16": "fp16",
    "float8": "fp8",
    "complex64": "fp32",
    **dict.fromkeys(("int8", "uint8", "int4", "uint4"), "int8"),
    # No matrix unit takes these, and compilers emulate them at about the speed of float32.
    **dict.fromkeys(("int", "uint", "bool"), "fp32"),
}


def precision_of(dtype: str) -> str:
    """The data sheet's name for a NumPy dtype. Any other name is returned as it is."""
    return next((name for start, name in _NUMPY_PREFIXES.items() if dtype.startswith(start)), dtype)
