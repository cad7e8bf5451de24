"""Fitting the time model to timed programs.

Errors are taken in log time, under a loss that lets one disturbed timing go. Every constant starts
from the measured roofline and is drawn weakly back to it, which settles those that the timings
leave open.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from flopcount.calibration.kernel_kinds import CONTRACTIONS, KINDS, LOOPED, STREAMS
from flopcount.calibration.machine import Compiler, KernelSpeeds, Machine, Operations, program_size
from flopcount.core.cost import Cost
from flopcount.core.op_table import Array

_NOISE = 0.15  # of a timing about the model, in log time
_DOUBT = 1.0  # of a constant about its starting value, likewise
_FURTHEST = 12
_TOLERANCE = 1e-4
# Few programs are short enough to show a launch, so kinds share three: of generated code, of a
# library whose threads must be woken, and of one that keeps small work on the calling thread.
_LAUNCHES = [2 if kind in LOOPED else int(kind in CONTRACTIONS) for kind in KINDS]


class Observation(NamedTuple):
    name: str
    cost: Cost
    seconds: float
    compile_s: float


def peak_flops_per_s(observations: Sequence[Observation]) -> float:
    """Of the fastest float32 product."""
    single = (each for each in observations if each.cost.matmul_dtype == "float32")
    return max(each.cost.matmul_flops / each.seconds for each in single)


def peak_bytes_per_s(observations: Sequence[Observation]) -> float:
    """Of the fastest kernel among those that move the most, and so outgrow the caches."""
    kernels = [each for each in observations if len(each.cost.ops) == 1]
    most = max(each.cost.bytes for each in kernels)
    return max(each.cost.bytes / each.seconds for each in kernels if each.cost.bytes > most / 2)


def fit_speeds(
    observations: Sequence[Observation],
) -> tuple[dict[str, KernelSpeeds], Machine, float]:
    """The speeds, and the distance in log time within which they put 80% of the observations."""
    operations = Operations.of([op for each in observations for op in each.cost.ops])
    owners = np.repeat(np.arange(len(observations)), [len(each.cost.ops) for each in observations])
    measured = np.array([each.seconds for each in observations])

    def errors(values: Array) -> Array:
        kernels, machine = _unpack(values)
        summed = np.bincount(owners, operations.seconds(kernels, machine), len(observations))
        return np.asarray(np.log((summed + machine.call_s) / measured))

    values = _solve(errors, _starting_values(observations))
    kernels, machine = _unpack(values)
    spread = float(np.quantile(abs(errors(values)), 0.8))
    return dict(zip(KINDS, kernels, strict=True)), machine, spread


def fit_compiler(observations: Sequence[Observation]) -> Compiler:
    sizes = np.array([program_size(each.cost) for each in observations], float)
    measured = np.array([each.compile_s for each in observations])
    # Programs worth predicting are far larger than any of these, so the larger ones count for more.
    weights = np.sqrt(sizes[:, -1] / sizes[:, -1].mean())
    start = measured.sum() / sizes.sum(axis=0) / len(Compiler._fields)
    values = _solve(lambda values: weights * np.log(sizes @ values / measured), start)
    return Compiler(*values.tolist())


def _unpack(values: Array) -> tuple[list[KernelSpeeds], Machine]:
    """From each kind's two rates, then the launches, then what all kinds share."""
    rates, launches, shared = np.split(values, [2 * len(KINDS), -len(Machine._fields)])
    by_kind = np.column_stack([rates.reshape(-1, 2), launches[_LAUNCHES]])
    machine = Machine(*shared.tolist())
    odds = machine.overlap  # which, unlike a share, may be any positive number
    return [KernelSpeeds(*row) for row in by_kind.tolist()], machine._replace(
        overlap=odds / (1 + odds)
    )


def _starting_values(observations: Sequence[Observation]) -> Array:
    flops_per_s, bytes_per_s = peak_flops_per_s(observations), peak_bytes_per_s(observations)
    call_s = min(each.seconds for each in observations)

    def rates(kind: str) -> tuple[float, float]:
        if kind in CONTRACTIONS:
            return flops_per_s, bytes_per_s / 2
        return bytes_per_s * (2 if kind in STREAMS else 1 / 32), bytes_per_s

    launches = call_s / 32, call_s, call_s / 4
    machine = Machine(
        call_s=call_s,
        transcendentals_per_s=bytes_per_s / 4,
        cache_bytes=2**23,
        cache_speedup=1.3,
        overlap=0.25,
        half_depth=2,
        half_width=4,
        bf16_speedup=1,
        fp16_speedup=1,
    )
    return np.concatenate([*map(rates, KINDS), launches, machine])


def _solve(errors: Callable[[Array], Array], start: Array) -> Array:
    def residuals(steps: Array) -> Array:
        return np.concatenate([errors(start * np.exp(steps)) / _NOISE, steps / _DOUBT])

    solution = least_squares(
        residuals,
        np.zeros(len(start)),
        bounds=(-_FURTHEST, _FURTHEST),
        loss="soft_l1",
        ftol=_TOLERANCE,
    )
    return np.asarray(start * np.exp(solution.x))
