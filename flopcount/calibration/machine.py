"""What a calibration knows of a machine, and what it predicts from that."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import exp, hypot
from typing import NamedTuple

import numpy as np

from flopcount.calibration.kernel_kinds import KINDS, LOOPED, kind_of
from flopcount.core.cost import Cost, Op
from flopcount.core.op_table import Array, OpTable
from flopcount.core.precisions import OPERAND_BYTES, PRECISIONS
from flopcount.core.step import Step
from flopcount.hardware.op_time import Speeds, op_seconds

# glibc reuses freed blocks up to this size, and maps larger ones afresh.
_LARGEST_REUSED_BYTES = 32 * 2**20
# What programs unlike the microbenchmarks add to the half-width of the 80% range, in log time.
_UNSEEN_SPREAD = 0.4
_TIMED_PRECISIONS = ("fp32", "bf16", "fp16")
_HALF_PRECISIONS = {"bfloat16": "bf16", "float16": "fp16"}

SPEEDS = frozenset({*KINDS, *_HALF_PRECISIONS.values()})
"""What a calibration can time: each kind of kernel, and products in each 16-bit type."""


def speeds_needed(*costs: Cost) -> frozenset[str]:
    ops = [op for cost in costs for op in cost.ops]
    halves = {_HALF_PRECISIONS.get(op.dtype) for op in ops if op.matmul_flops}
    return frozenset({*map(kind_of, ops), *filter(None, halves)})


class KernelSpeeds(NamedTuple):
    """The speeds of one kind of kernel."""

    flops_per_s: float
    bytes_per_s: float
    launch_s: float


class Machine(NamedTuple):
    """What all kinds share. Most are the fields of ``Speeds`` that have the same names."""

    call_s: float
    transcendentals_per_s: float
    cache_bytes: float
    cache_speedup: float
    overlap: float
    half_depth: float
    half_width: float
    bf16_speedup: float  # of contractions, over float32
    fp16_speedup: float


class Compiler(NamedTuple):
    """Seconds to trace, lower and compile: for any program, and for each part of it."""

    program_s: float
    kernel_s: float
    operation_s: float


def program_size(cost: Cost) -> tuple[int, int, int]:
    """What ``Compiler``'s figures multiply.

    A loop's body is compiled once, and so are kernels that are alike. Contractions are mostly
    calls to a library.
    """
    generated = (op for op in cost.ops if not (op.fused or op.matmul_flops))
    return 1, len({(op.primitive, op.dtype, op.flops, op.bytes) for op in generated}), len(cost.ops)


class Operations(NamedTuple):
    table: OpTable
    kinds: Array  # indices into KINDS

    @classmethod
    def of(cls, ops: Sequence[Op]) -> "Operations":
        return cls(OpTable.of(ops), np.array([KINDS.index(kind_of(op)) for op in ops], int))

    def seconds(self, kernels: Iterable[KernelSpeeds], machine: Machine) -> Array:
        """Of each operation, given a kernel for each of ``KINDS``."""
        flops_per_s, bytes_per_s, launch_s = np.array(list(kernels))[self.kinds].T
        shared = machine._asdict()
        speedups = {name: shared.pop(f"{name}_speedup") for name in _TIMED_PRECISIONS[1:]}
        # Half as many of them fill a vector.
        speedups["fp64"] = PRECISIONS["fp32"].bytes / PRECISIONS["fp64"].bytes
        # A thin product's penalty is for fetching and packing its weights, which a loop reuses.
        looped = np.isin(KINDS, LOOPED)[self.kinds]
        shared["half_width"] = np.where(looped, 0.0, machine.half_width)
        speeds = Speeds(
            {name: flops_per_s * speedups.get(name, 1.0) for name in OPERAND_BYTES},
            bytes_per_s,
            vector_flops_per_s=flops_per_s,
            launch_s=launch_s,
            **shared,
        )
        return op_seconds(self.table, speeds).total


@dataclass(frozen=True)
class Calibration:
    device: str
    jax_version: str
    measured_on: str  # an ISO date
    kernels: Mapping[str, KernelSpeeds]
    machine: Machine
    compiler: Compiler
    spread: float  # 80% of the microbenchmarks are this close to the fit, in log time
    paging_s_per_byte: float = 0.0  # of memory that is mapped afresh for a call
    untimed: frozenset[str] = frozenset()  # of SPEEDS, those whose figures are only guesses

    def covers(self, needs: frozenset[str]) -> bool:
        return not needs & self.untimed

    def seconds(self, step: Step) -> float:
        """The predicted time of a traced step, kernel by kernel. A mesh's devices take turns."""
        operations = Operations.of(step.ops.each)
        each = operations.seconds(map(self.kernels.__getitem__, KINDS), self.machine)
        one_device = float(each.sum()) + self._paging_s(step.allocations)
        return float(step.devices) * one_device + self.machine.call_s

    def range_s(self, seconds: float) -> tuple[float, float]:
        """The 80% range about a prediction."""
        factor = exp(hypot(self.spread, _UNSEEN_SPREAD))
        return seconds / factor, seconds * factor

    def compile_seconds(self, cost: Cost) -> float:
        """The predicted time to trace and compile a computation."""
        return float(np.dot(self.compiler, program_size(cost)))

    def assumptions(self, cost: Cost) -> list[str]:
        notes = [
            f"Predictions rest on microbenchmarks that ran on {self.device} on {self.measured_on}. "
            "If its load has changed, run flopcount calibrate."
        ]
        if cost.mesh:
            notes.append(
                f"The work of the mesh's {cost.devices:,} devices is timed as if on one, without "
                "their communication."
            )
        for name in OpTable.of(cost.ops).precisions():
            if name not in _TIMED_PRECISIONS:
                notes.append(
                    f"No product in {name} was timed: its speed is taken from float32's, and may "
                    "be far off."
                )
        if self._paging_s(cost.allocations):
            notes.append(
                "The predicted time includes page faults: this process maps large buffers afresh "
                "for every call."
            )
        return notes

    def _paging_s(self, allocations: Sequence[int]) -> float:
        fresh = sum(size for size in allocations if size >= _LARGEST_REUSED_BYTES)
        return fresh * self.paging_s_per_byte
