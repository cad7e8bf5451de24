"""Fits to an imagined machine, whose times come from a formula of this file's own."""

import random

import pytest

from flopcount.calibration.fitting import (
    Observation,
    fit_compiler,
    fit_speeds,
    peak_bytes_per_s,
    peak_flops_per_s,
)
from flopcount.calibration.machine import Calibration, Compiler
from flopcount.core.cost import Cost, Gemm, Op
from flopcount.core.step import Step

# FLOP/s of products and of convolutions, bytes/s, and how arithmetic combines with traffic.
MACHINES = {"a CPU": (2e11, 4e10, 2e10, sum), "a GPU": (2e14, 1e14, 2e12, max)}
CALL_S = 2e-5


def contraction(kind, m, k, n):
    flops, moved = 2 * m * k * n, 4 * (m * k + k * n + m * n)
    return Op(kind, kind, "float32", flops, flops, 0, moved, gemm=Gemm(1, m, k, n))


def stream(elements):
    return Op("neg", "elementwise", "float32", 0, elements, 0, 8 * elements)


def random_op(rng):
    sides = [2 ** rng.randint(7, 13) for _ in range(3)]
    kind = rng.choice(["matmul", "conv", "elementwise"])
    return stream(sides[0] * sides[1] * 8) if kind == "elementwise" else contraction(kind, *sides)


def true_s(ops, machine):
    product, conv, bandwidth, combine = MACHINES[machine]
    return CALL_S + sum(
        combine([op.matmul_flops / (conv if op.kind == "conv" else product), op.bytes / bandwidth])
        for op in ops
    )


@pytest.mark.parametrize("machine", MACHINES)
def test_it_predicts_unseen_programs_through_noise_and_outliers(machine):
    rng = random.Random(0)
    chain = (contraction("matmul", 64, 256, 256), stream(64 * 256)) * 3
    programs = [(stream(1),), chain, chain * 3, *((random_op(rng),) for _ in range(60))]
    disturbances = [4 if at % 20 == 7 else rng.uniform(0.95, 1.05) for at in range(len(programs))]
    kernels, shared, spread = fit_speeds(
        [
            Observation("", Cost(ops), true_s(ops, machine) * disturbance, 1)
            for ops, disturbance in zip(programs, disturbances, strict=True)
        ]
    )
    fitted = Calibration("", "", "", kernels, shared, Compiler(1, 1, 1), spread)
    assert 0.02 < spread < 0.15
    for _ in range(20):
        ops = tuple(random_op(rng) for _ in range(5))
        assert fitted.seconds(Step.of(Cost(ops))) == pytest.approx(true_s(ops, machine), rel=0.15)


def test_compile_times():
    def observed(kernels, fused):
        ops = (*map(stream, range(kernels)), *[stream(1)._replace(fused=True)] * fused)
        return Observation("", Cost(ops), 1, 0.03 + 0.01 * kernels + 0.002 * len(ops))

    sizes = [(kernels, fused) for kernels in (1, 3, 10, 30) for fused in (0, 5, 30, 100)]
    compiler = fit_compiler([observed(*size) for size in sizes])
    assert compiler == pytest.approx((0.03, 0.01, 0.002), rel=0.15)


def test_peaks_leave_out_other_precisions_and_what_fits_in_cache():
    product = contraction("matmul", 100, 100, 100)
    timed = [
        (product, 1e-3),
        (product._replace(dtype="bfloat16"), 1e-4),
        (stream(10**3), 1e-9),
        (stream(10**8), 0.1),
    ]
    observations = [Observation("", Cost((op,)), seconds, 1) for op, seconds in timed]
    assert peak_flops_per_s(observations) == pytest.approx(2e9)
    assert peak_bytes_per_s(observations) == pytest.approx(8e9)
