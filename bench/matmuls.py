"""Single matrix products on this device, as the profiler times their kernels.

    python3 -m bench.matmuls [--output FILE.csv] [--save FILE.jsonl]

A row is `batch` products of m×k by k×n. `tf32` has float32 operands, and `fp8` a bf16 result.
"""

import sys
from functools import partial
from typing import NamedTuple

import jax

import flopcount
from flopcount.cli.main import script
from flopcount.core.machine import device_label
from flopcount.core.options import Command
from flopcount.core.step import Step
from flopcount.hardware.catalogue import recognise
from flopcount.hardware.step_time import seconds_on
from flopcount.report.views.matmuls import MatmulResult
from flopcount.timing.ceilings import product, random_operand
from flopcount.timing.compiling import compile_together, lower
from flopcount.timing.profile import record
from flopcount.timing.subject import Subject, precompiled

DTYPES = {"bf16": "bfloat16", "tf32": "float32", "fp8": "float8_e4m3fn"}
_WARM_UP_CALLS, _CALLS = 3, 10
_MOST_FLOPS_ON_A_CPU = 2 * 1024**3


class Matmul(NamedTuple):
    batch: int
    m: int
    n: int
    k: int

    def operands(self, dtype):
        leading = (self.batch,) if self.batch > 1 else ()
        right = (self.n, self.k) if dtype == DTYPES["fp8"] else (self.k, self.n)
        shapes = (*leading, self.m, self.k), (*leading, *right)
        return [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes]


SHAPES = (
    *(Matmul(1, side, side, side) for side in (256, 1024, 2048, 4096, 8192)),
    Matmul(1, 4096, 4096, 256),
    Matmul(1, 256, 256, 4096),
    Matmul(4, 1024, 2048, 512),
    Matmul(1, 8192, 14336, 4096),  # Llama 3 8B's MLP in training,
    Matmul(1, 16, 14336, 4096),  # and in decoding
)


def _named(shape):
    """The profiler tells programs apart by their names."""
    own = partial(product)
    own.__name__ = "matmul_" + "_".join(map(str, shape))
    return jax.jit(own)


def kernel_seconds(shapes, dtype):
    programs = [_named(shape) for shape in shapes]
    operands = [shape.operands(dtype) for shape in shapes]
    futures = list(compile_together(map(lower, programs, operands)))
    subjects = [
        precompiled(future.result(), *(random_operand(x.shape, dtype) for x in like))
        for future, like in zip(futures, operands, strict=True)
    ]
    each_in_turn = Subject(lambda calls: sum(subject.run(calls) for subject in subjects), "")
    each_in_turn.run(_WARM_UP_CALLS)
    if not (timelines := record(each_in_turn, _CALLS)):
        sys.exit("the profiler saw no kernel; on a GPU it needs CUPTI")
    shares = timelines[0].by(lambda op: op.module)
    return [shares[f"jit_{program.__name__}"].busy_s / _CALLS for program in programs]


class Matmuls(Command):
    """Single matrix products on this device, as the profiler times their kernels."""

    example = "python3 -m bench.matmuls --save results.jsonl"

    def run(self, progress):
        here = jax.local_devices()[0]
        listed, shapes = recognise(here.device_kind), SHAPES
        if here.platform == "cpu":
            shapes = [s for s in shapes if 2 * s.batch * s.m * s.n * s.k <= _MOST_FLOPS_ON_A_CPU]
        for done, (precision, dtype) in enumerate(DTYPES.items()):
            if not (listed.supports(dtype) if listed else precision != "fp8"):
                continue
            progress(f"timing products in {precision}", done, len(DTYPES))
            for shape, seconds in zip(shapes, kernel_seconds(shapes, dtype), strict=True):
                cost = flopcount.count(product, *shape.operands(dtype))
                yield MatmulResult(
                    device=listed.name if listed else device_label(here),
                    precision="fp32"
                    if (here.platform, precision) == ("cpu", "tf32")
                    else precision,
                    **shape._asdict(),
                    measured_s=seconds,
                    predicted_s=listed and seconds_on(Step.of(cost), listed),
                )


if __name__ == "__main__":
    sys.exit(script("matmuls", Matmuls))
