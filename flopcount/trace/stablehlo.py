"""StableHLO's types and operations, in the terms of the JAX primitives that lower to them."""

import re
from typing import Any

import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.lax import Precision

_Params = dict[str, Any]

_RENAMED = dict(
    pair.split(":")
    for pair in """
    subtract:sub multiply:mul divide:div remainder:rem negate:neg maximum:max minimum:min power:pow
    exponential:exp exponential_minus_one:expm1 log_plus_one:log1p sine:sin cosine:cos
    round_nearest_afz:round round_nearest_even:round popcnt:population_count
    count_leading_zeros:clz select:select_n convert:convert_element_type reverse:rev
    bitcast_convert:bitcast_convert_type constant:empty reduce:reduce_sum scatter:scatter-add
    Sharding:sharding_constraint
    """.split()  # noqa: SIM905
)
_FAMILIES = {"i": "int", "ui": "uint", "f": "float", "bf": "bfloat"}
_IRREGULAR_DTYPES = {"i1": "bool", "complex<f32>": "complex64", "complex<f64>": "complex128"}
_RUNNING = {"cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp"}


class Unreadable(Exception):
    """The module has a type that no array of definite shape stands for."""


def abstract_value(tensor: Any) -> Any:
    if not isinstance(tensor, ir.RankedTensorType) or not tensor.has_static_shape:
        raise Unreadable(str(tensor))
    name = str(tensor.element_type)
    if parts := re.fullmatch(r"(i|ui|f|bf)(\d+)(E\w+)?", name):
        spelt = _FAMILIES[parts[1]] + parts[2] + (f"_{parts[3].lower()}" if parts[3] else "")
    elif name not in _IRREGULAR_DTYPES:
        raise Unreadable(name)
    return ShapedArray(tuple(tensor.shape), jnp.dtype(_IRREGULAR_DTYPES.get(name) or spelt))


def as_primitive(op: Any) -> tuple[str, _Params]:
    """The primitive that an operation stands for, and those parameters that its rule reads."""
    name, attributes = op.name.rpartition(".")[2], op.attributes
    match name:
        case "call":
            return _call(op, attributes["callee"].value)
        case "composite" if attributes["name"].value == "chlo.top_k":
            return "top_k", {"k": op.results[0].type.shape[-1]}
        case "composite":
            return "call", {"callee": attributes["decomposition"].value}
        case "custom_call":
            target = attributes["call_target_name"].value
            return _RENAMED.get(target, name), {"target_name": target}
        case "compare":
            return str(attributes["comparison_direction"])[-3:-1].lower(), {}
        case "dot_general":
            numbers = stablehlo.DotDimensionNumbers(attributes["dot_dimension_numbers"])
            return name, _dot(numbers) | _precision(attributes)
        case "convolution":
            return "conv_general_dilated", _convolution(attributes) | _precision(attributes)
        case "reduce_window" | "select_and_scatter":
            window = {"window_dimensions": tuple(attributes["window_dimensions"])}
            return name.replace("reduce_window", "reduce_window_sum"), window
        case "sort":
            return name, {"dimension": attributes["dimension"].value, "num_keys": 1}
        case "fft":
            return name, {"fft_lengths": tuple(attributes["fft_length"])}
        case "triangular_solve":
            return name, {"left_side": attributes["left_side"].value}
        case "scatter" if len(op.regions[0].blocks[0].operations) == 1:  # it combines nothing
            return name, {}
        case _ if name.startswith(("all_", "collective_", "reduce_scatter")):
            return op.name, {}  # which has no rule: the mesh isn't known here
    return _RENAMED.get(name, name), {}


def _precision(attributes: Any) -> _Params:
    config = str(attributes["precision_config"]) if "precision_config" in attributes else ""
    return {"precision": tuple(each for each in Precision if f"{each.name}>" in config)}


def _call(op: Any, callee: str) -> tuple[str, _Params]:
    """A running total is lowered to a window as long as the axis, which no backend runs."""
    name = callee.partition("_")[0]
    if name in _RUNNING and len(op.operands) == len(op.results) == 1:
        shape = op.operands[0].type.shape
        if shape and shape == op.results[0].type.shape:
            return name, {"axis": shape.index(max(shape))}
    return "call", {"callee": callee}


def _dot(numbers: Any) -> _Params:
    contracting = (numbers.lhs_contracting_dimensions, numbers.rhs_contracting_dimensions)
    batch = (numbers.lhs_batching_dimensions, numbers.rhs_batching_dimensions)
    return {"dimension_numbers": (tuple(map(tuple, contracting)), tuple(map(tuple, batch)))}


def _convolution(attributes: Any) -> _Params:
    numbers = stablehlo.ConvDimensionNumbers(attributes["dimension_numbers"])
    specs = tuple(
        (
            getattr(numbers, f"{side}_{first}_dimension"),
            getattr(numbers, f"{side}_{second}_dimension"),
            *getattr(numbers, f"{side}_spatial_dimensions"),
        )
        for side, first, second in (
            ("input", "batch", "feature"),
            ("kernel", "output_feature", "input_feature"),
            ("output", "batch", "feature"),
        )
    )
    ones = (1,) * (len(specs[0]) - 2)
    steps = ("window_strides", "lhs_dilation", "rhs_dilation")
    return {
        "dimension_numbers": specs,
        **{name: tuple(attributes[name]) if name in attributes else ones for name in steps},
        **{name: attributes[name].value for name in ("feature_group_count", "batch_group_count")},
    }
