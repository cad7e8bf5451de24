"""Convolutions. Taps on padding count, holes made by dilation don't.

On each spatial axis an equation has three (size, step) pairs: lhs with ``lhs_dilation``, rhs with
``rhs_dilation`` and the output with ``window_strides``. The taps on that axis are the filter's size
times one of the two maps' sizes. Differentiation only permutes the pairs, so a derivative is given
the taps of the forward convolution that has the same pairs.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from flopcount.core.cost import Gemm
from flopcount.core.sources import is_library
from flopcount.trace import compat
from flopcount.trace.arrays import nbytes
from flopcount.trace.registry import Operation, Work, counts
from flopcount.trace.rules.contractions import contraction, precision_in

CONVOLUTION = "conv_general_dilated"
_LHS, _RHS, _OUT = range(3)
_TRANSPOSED_CALLS = {"conv_transpose", "ConvTranspose.__call__"}


class _Side(NamedTuple):
    size: int
    step: int


_Axis = tuple[_Side, _Side, _Side]


class Convolutions:
    """The forward convolutions of a program, from which its derivatives take their taps."""

    def __init__(self) -> None:
        self._forward: dict[object, set[int]] = defaultdict(set)

    def note_forward(self, eqn: compat.Equation) -> None:
        self._forward[_family(_axes(eqn))].add(_forward_taps(eqn))

    def params(self, eqn: compat.Equation, backward: bool) -> Mapping[str, Any]:
        """The equation's parameters, with ``taps``: its products for each pair of channels."""
        return {**eqn.params, "taps": self._derived_taps(eqn) if backward else _forward_taps(eqn)}

    def _derived_taps(self, eqn: compat.Equation) -> int:
        axes = _axes(eqn)
        known = self._forward.get(_family(axes), set())
        if len(known) == 1:
            return next(iter(known))
        return _fewest_taps(axes, _filter_position(eqn))


def _axes(eqn: compat.Equation) -> list[_Axis]:
    steps = (eqn.params[name] for name in ("lhs_dilation", "rhs_dilation", "window_strides"))
    lhs, rhs, out = (
        [_Side(var.aval.shape[axis], int(step)) for axis, step in zip(spec[2:], each, strict=True)]
        for var, spec, each in zip(
            (*eqn.invars, *eqn.outvars), eqn.params["dimension_numbers"], steps, strict=True
        )
    )
    return list(zip(lhs, rhs, out, strict=True))


def _family(axes: list[_Axis]) -> object:
    return tuple(tuple(sorted(axis)) for axis in axes)


def _forward_taps(eqn: compat.Equation) -> int:
    axes = _axes(eqn)
    if any(lhs.step > 1 for lhs, _, _ in axes):
        return _fewest_taps(axes, _RHS)
    # A map that grows at stride 1 was either heavily padded or transposed. Only the caller knows.
    if any(out.size > lhs.size for lhs, _, out in axes) and _was_transposed(eqn):
        return _fewest_taps(axes, _RHS)
    return math.prod(rhs.size * out.size for _, rhs, out in axes)


def _was_transposed(eqn: compat.Equation) -> bool:
    return any(
        code.co_qualname in _TRANSPOSED_CALLS and is_library(code.co_filename)
        for code, _ in compat.frames(eqn)
    )


def _fewest_taps(axes: list[_Axis], filter_at: int) -> int:
    """On each axis, the filter times the map with the larger step, or on a tie the shorter."""
    taps = 1
    for axis in axes:
        maps = (side for position, side in enumerate(axis) if position != filter_at)
        taps *= axis[filter_at].size * min(maps, key=lambda side: (-side.step, side.size)).size
    return taps


def _filter_position(eqn: compat.Equation) -> int:
    """Where differentiation left the filter, supposing that batch came before channels."""
    lhs, rhs, out = (spec[0] > spec[1] for spec in eqn.params["dimension_numbers"])
    if lhs and rhs:
        return _OUT
    if out and not rhs:
        return _LHS
    return _OUT if lhs else _RHS


@counts(CONVOLUTION, "conv")
def _convolution(op: Operation) -> Work:
    """Output batch × output features × rhs input features × taps, seen as a matrix product."""
    (lhs, rhs), (out,) = op.inputs, op.outputs
    lhs_spec, rhs_spec, out_spec = op.params["dimension_numbers"]
    groups = op.params["feature_group_count"] * op.params["batch_group_count"]
    window = math.prod(rhs.shape[axis] for axis in rhs_spec[2:])
    taps = op.params.get("taps", window * math.prod(out.shape[axis] for axis in out_spec[2:]))
    summed = math.gcd(taps, window) or 1
    gemm = Gemm(
        groups,
        out.shape[out_spec[0]] * taps // summed,
        rhs.shape[rhs_spec[1]] * summed,
        out.shape[out_spec[1]] // groups,
    )
    # A filter's gradient has channels where a kernel expects the batch, so both maps are copied.
    copies = nbytes(lhs) + nbytes(rhs) if lhs_spec[0] > lhs_spec[1] else 0
    work = contraction(gemm, lhs, rhs, precision=precision_in(op))
    return work._replace(scratch_bytes=copies)
