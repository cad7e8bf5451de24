"""Kernels as benchmarks, on real or made-up images, each checked and raced against NumPy."""

from collections.abc import Callable
from functools import partial

import numpy as np

from flopcount.benchmark.benchmark import Benchmark, Operands, counted, describe_arrays
from flopcount.benchmark.options import BenchOptions
from flopcount.benchmark.result import BenchResult, BenchSettings
from flopcount.core import units
from flopcount.core.cost import Cost
from flopcount.core.limits import MAX_WIDTH, within
from flopcount.core.result import note
from flopcount.data.dataset import Split
from flopcount.data.fitting import fit_images
from flopcount.kernels.kernel import Kernel, KernelCall, Samples, bytes_in
from flopcount.targets.capacity import host_memory, require_room
from flopcount.timing.subject import jitted, plain
from flopcount.timing.timer import time_interleaved

Shape = tuple[int, int, int]

DEFAULT_BATCH = 1024
_CIFAR_SHAPE, _CIFAR_CLASSES = (32, 32, 3), 10
_MADE_UP_BYTES = 2**22  # of distinct images; a larger batch repeats them
_HOST_COPIES = 3  # of the inputs, while they are being made
_MOST_RACED_BYTES = 2**26  # NumPy's temporaries are several times this, and slow
_RACED_SMALLER = (
    f"Against NumPy, a batch is cut to one that moves at most {units.size(_MOST_RACED_BYTES)}."
)
_RACE_SHARE = 0.4  # of the time allowed


def kernel_benchmark(
    kernel: Kernel, batch: int, options: BenchOptions, shape: Shape | None = None
) -> Benchmark:
    """``shape`` is that of the images which a step takes from this kernel, if there is one."""
    source, classes = _source(options, batch, shape)

    def call_at(size: int) -> KernelCall:
        return kernel.call(Samples(source, classes, size))

    single = call_at(1)

    def traced(size: int) -> Cost:
        return counted(kernel.bound(single), single.abstract(size).arrays)

    def inputs() -> Operands:
        call = call_at(batch)
        return Operands((call.arrays,), call.batched)

    item_bytes = _HOST_COPIES * sum(map(bytes_in, single.batched.values()))
    if options.timed:
        require_room(kernel.name, batch, lambda n: traced(n).peak_memory_bytes + n * item_bytes)
        require_room(kernel.name, batch, lambda n: n * item_bytes, host_memory())
    raced = min(batch, max(1, _MOST_RACED_BYTES // kernel.cost(single).bytes))
    return Benchmark(
        kernel.name,
        "kernel",
        batch,
        kernel.bound(single),
        partial(traced, batch),
        inputs,
        BenchSettings(
            args=describe_arrays(list(single.abstract(batch).batched.values())),
            classes=single.static.get("classes"),
            data=options.data_name if kernel.reads_data else None,
        ),
        [_RACED_SMALLER] * (raced < batch),
        closed_form=kernel.cost(single.abstract(batch)),
        race=partial(_against_numpy, kernel, partial(call_at, raced)),
    )


def _source(options: BenchOptions, batch: int, shape: Shape | None) -> tuple[Split, int]:
    dataset = options.dataset
    stored = dataset.image_shape if dataset else _CIFAR_SHAPE
    if (side := options.image_size) and shape is None:
        shape = (side, side, stored[2])
    shape = shape or stored
    image_bytes = shape[0] * shape[1] * shape[2]
    require_room("one image", None, lambda _: 32 * image_bytes, host_memory())
    classes = options.sizes.get("classes", (dataset and dataset.classes) or _CIFAR_CLASSES)
    within("classes", classes, (dataset and dataset.classes) or 1, MAX_WIDTH)
    distinct = max(1, _MADE_UP_BYTES // image_bytes)
    if dataset is None:
        return Split(
            np.random.default_rng(0).integers(256, size=(distinct, *shape), dtype="u1")
        ), classes
    if shape == stored:
        return dataset.main, classes
    some = dataset.main[: min(batch, 16 * distinct)]
    return Split(fit_images(some.images, shape), some.labels), classes


def _against_numpy(
    kernel: Kernel, make_call: Callable[[], KernelCall], result: BenchResult, max_time_s: float
) -> None:
    call = make_call()
    mismatch = kernel.mismatch(call)
    subjects = [jitted(kernel.bound(call), call.arrays), plain(kernel.bound_reference(call))]
    own, reference = time_interleaved(subjects, _RACE_SHARE * max_time_s)
    result.numpy_items_per_s = call.batch / reference.median_s
    result.speedup_over_numpy = reference.median_s / own.median_s
    result.matches_reference = mismatch is None
    note(result, warnings=[f"its result is not NumPy's: {mismatch}"] if mismatch else [])
