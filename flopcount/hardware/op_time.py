"""The one time model: seconds for each operation, from its arithmetic, traffic and shape.

    arithmetic = FLOPs / (peak × efficiency) × (1 + half_depth/k + half_width/min(m, n))
    traffic    = bytes / (bandwidth × efficiency)
    seconds    = launch + the longer of the two + (1 − overlap) × the shorter

An accelerator and a calibrated CPU differ only in their ``Speeds``.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from flopcount.core.op_table import Array, KernelClass, OpTable
from flopcount.core.precisions import OPERAND_BYTES

Value = float | Array
"""A number; or, while constants are fitted, one for each operation of a table."""


_WIDTHS = np.array(list(OPERAND_BYTES.values()))
_DOUBLE = list(OPERAND_BYTES).index("fp64")
_FUSED_ATTENTION = (KernelClass.ATTENTION, KernelClass.ATTENTION_GRADIENT)


@dataclass(frozen=True)
class Speeds:
    """How fast one device runs under one software stack. The defaults give a plain roofline."""

    flops_per_s: Mapping[str, Value]  # of large matrix products, by precision
    bytes_per_s: Value  # of a large elementwise kernel
    vector_flops_per_s: Value = np.inf
    transcendentals_per_s: Value = np.inf
    double_slowdown: Value = 1.0  # of those two, in float64
    elements_per_s: Value = np.inf  # that kernels other than contractions can load or store

    # Shares of flops_per_s that other contractions reach.
    conv_efficiency: Value = 1.0
    conv_gradient_efficiency: Value = 1.0
    attention_efficiency: Value = 1.0
    attention_gradient_efficiency: Value = 1.0
    # The contracted length, and the narrower side of the output, at which a product runs at half
    # its speed.
    half_depth: Value = 0.0
    half_width: Value = 0.0
    half_scale: Mapping[str, Value] = field(default_factory=dict)  # of those two, by precision
    attention_half_scale: Value = 1.0  # likewise, in a fused kernel, whose tiles stay on the chip
    ragged_slowdown: Value = 0.0  # the extra time of a product whose sides aren't multiples of 8
    ragged_conv_slowdown: Value = 0.0  # likewise; above all, a convolution of three colours

    # Shares of bytes_per_s that other kernels reach.
    matmul_streaming: Value = 1.0
    conv_streaming: Value = 1.0
    reduction_streaming: Value = 1.0
    movement_streaming: Value = 1.0
    # Traffic of about cache_bytes or less moves cache_speedup times as fast.
    cache_bytes: Value = 0.0
    cache_speedup: Value = 1.0

    fusion: Value = 1.0  # the share that is saved, of the traffic and launches that fusion can save
    overlap: Value = 1.0  # the share of the shorter of arithmetic and traffic that is hidden
    launch_s: Value = 0.0  # for each kernel
    call_s: Value = 0.0  # once, for the whole computation


class OpSeconds(NamedTuple):
    """Seconds of each operation over all its runs, under the name of what bounds it."""

    compute: Array
    memory: Array
    launch: Array

    @property
    def total(self) -> Array:
        return np.asarray(self.compute + self.memory + self.launch)


def op_seconds(table: OpTable, speeds: Speeds) -> OpSeconds:
    unfused = 1 - speeds.fusion
    moved = table.bytes + unfused * (table.unfused_bytes - table.bytes)
    arithmetic, traffic = _arithmetic_s(table, moved, speeds), _traffic_s(table, moved, speeds)
    busy = arithmetic + traffic - speeds.overlap * np.minimum(arithmetic, traffic)
    busy = busy * (1 + table.ragged * _ragged_slowdown(table, speeds))
    compute = np.where(arithmetic >= traffic, busy, 0.0)
    launch = speeds.launch_s * (table.kernel + unfused * (1 - table.kernel))
    launches = np.broadcast_to(launch * table.repeat, busy.shape)
    return OpSeconds(compute * table.repeat, (busy - compute) * table.repeat, launches)


def seconds_at(table: OpTable, rates: Mapping[str, float]) -> Array:
    """Of each operation's products, if they were all its work and ran at those rates."""
    rate = _pick(table.precision, [rates.get(name, np.inf) for name in OPERAND_BYTES])
    return np.asarray(table.matmul_flops * table.repeat / rate)


def _arithmetic_s(table: OpTable, moved: Array, speeds: Speeds) -> Array:
    peak = _pick(table.precision, [speeds.flops_per_s.get(name, np.nan) for name in OPERAND_BYTES])
    efficiency = _by_class(
        table,
        {
            KernelClass.CONV: speeds.conv_efficiency,
            KernelClass.CONV_GRADIENT: speeds.conv_gradient_efficiency,
            KernelClass.ATTENTION: speeds.attention_efficiency,
            KernelClass.ATTENTION_GRADIENT: speeds.attention_gradient_efficiency,
        },
    )
    scale = _pick(table.precision, [speeds.half_scale.get(name, 1.0) for name in OPERAND_BYTES])
    scale = scale * _by_class(table, dict.fromkeys(_FUSED_ATTENTION, speeds.attention_half_scale))
    narrower = np.minimum(table.m, table.n)
    shape = 1 + scale * (speeds.half_depth / table.k + speeds.half_width / narrower)
    contracting = table.matmul_flops * shape / (peak * efficiency)
    handling = moved / (_WIDTHS[table.precision] * speeds.elements_per_s)
    other = (
        table.vector_flops / speeds.vector_flops_per_s
        + table.transcendentals / speeds.transcendentals_per_s
    ) * np.where(table.precision == _DOUBLE, speeds.double_slowdown, 1)
    total: Array = np.where(table.matmul_flops, contracting, handling) + other
    return total


def _traffic_s(table: OpTable, moved: Array, speeds: Speeds) -> Array:
    efficiency = _by_class(
        table,
        {
            KernelClass.MATMUL: speeds.matmul_streaming,
            KernelClass.CONV: speeds.conv_streaming,
            KernelClass.CONV_GRADIENT: speeds.conv_streaming,
            KernelClass.REDUCTION: speeds.reduction_streaming,
            KernelClass.MOVEMENT: speeds.movement_streaming,
        },
    )
    cached = speeds.cache_bytes**2 / (speeds.cache_bytes**2 + moved**2 + 1)
    total: Array = (
        moved * (1 - cached + cached / speeds.cache_speedup) / (speeds.bytes_per_s * efficiency)
    )
    return total


def _ragged_slowdown(table: OpTable, speeds: Speeds) -> Array:
    convs = dict.fromkeys(
        (KernelClass.CONV, KernelClass.CONV_GRADIENT), speeds.ragged_conv_slowdown
    )
    return _by_class(table, {KernelClass.MATMUL: speeds.ragged_slowdown, **convs}, otherwise=0.0)


def _by_class(table: OpTable, shares: Mapping[KernelClass, Value], otherwise: float = 1.0) -> Array:
    return _pick(
        table.kernel_class, [shares.get(kernel_class, otherwise) for kernel_class in KernelClass]
    )


def _pick(index: Array, options: list[Value]) -> Array:
    if np.ndarray in map(type, options):
        return np.asarray(np.choose(index, np.broadcast_arrays(*options)))
    return np.asarray(np.array(options)[index])  # several times faster, when it applies
