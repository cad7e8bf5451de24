"""The kernels beside a bare cast, NumPy and PyTorch, each set interleaved in one process.

python -m bench.kernels_vs_peers
"""

from statistics import median

import jax.numpy as jnp
import numpy as np
from tabulate import tabulate

from bench.torch_kernels import TORCH, checked_peer
from flopcount.data.dataset import Split
from flopcount.kernels.kernel import Samples
from flopcount.kernels.registry import KERNELS
from flopcount.timing.allocator import keep_freed_memory
from flopcount.timing.statistics import median_interval
from flopcount.timing.subject import jitted, plain
from flopcount.timing.timer import time_interleaved

SHARE_OF_CAST = {"normalize": (0.75, 0.90), "augment": (0.35, 0.60)}  # the target, and the aim
MOST_GROWTH = 3


def call_of(name, batch=1024):
    images = np.random.default_rng(0).integers(256, size=(1024, 32, 32, 3), dtype=np.uint8)
    return KERNELS[name].call(Samples(Split(images), 10, batch))


def subject_of(name, call):
    return jitted(KERNELS[name].bound(call), call.arrays)


def ratio(top, bottom, scale=1):
    ratios = [scale * a / b for a, b in zip(top.samples_s, bottom.samples_s, strict=True)]
    return "{:.2f} ({:.2f} to {:.2f})".format(median(ratios), *median_interval(ratios))


def against_cast():
    for name, (target, aim) in SHARE_OF_CAST.items():
        call = call_of(name)
        cast = jitted(lambda images: images.astype(jnp.float32), call.first)
        bare, own = time_interleaved([cast, subject_of(name, call)], 3, enough=lambda _: False)
        print(f"{name}: {ratio(bare, own)} of a cast's rate; target {target}, aim {aim}")


def against_floors():
    """What XLA takes to fill the result of a cast, and to pass once over that of a crop."""
    floors = {
        "flatten_cast": jitted(lambda value: jnp.full((1024, 3072), value), jnp.float32(1)),
        "crop_to": jitted(jnp.invert, np.ones((1024, 28 * 28 * 3), np.uint8)),
    }
    for name, bare in floors.items():
        floor, own = time_interleaved([bare, subject_of(name, call_of(name))], 2, lambda _: False)
        print(f"{name}: {ratio(floor, own)} of the rate of XLA's simplest loop of that size")


def across_batches():
    for name in SHARE_OF_CAST:
        subjects = [subject_of(name, call_of(name, batch)) for batch in (2_000, 20_000)]
        small, large = time_interleaved(subjects, 2)
        print(
            f"{name}: an image takes {ratio(large, small, 1 / 10)} times as long at batch 20,000 "
            f"as at 2,000; limit {MOST_GROWTH}"
        )


def against_peers():
    """In pairs, since PyTorch's threads go on spinning, which slows whatever runs next."""
    rows = []
    for name, kernel in KERNELS.items():
        call = call_of(name)
        subject = subject_of(name, call)
        own, numpy = time_interleaved([subject, plain(kernel.bound_reference(call))], 0.7)
        rows.append([name, f"{own.median_s * 1e6:,.0f}", ratio(numpy, own)])
        if name in TORCH:
            rows[-1].append(
                ratio(*time_interleaved([plain(checked_peer(name, call)), subject], 0.7))
            )
    print(tabulate(rows, ["batch 1,024", "µs", "speedup over NumPy", "over PyTorch"]))
    print(f"on {own.device}")


if __name__ == "__main__":
    print("freed memory is", "kept" if keep_freed_memory() else "not kept")
    against_cast()
    against_floors()
    across_batches()
    against_peers()
