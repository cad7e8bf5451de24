"""The time and memory of counting a scanned 32-layer decoder on 64 devices, and on many more.

Run with ``python -m bench.sharded_speed``. Each count is the first of a process of its own, and its
memory is the peak of that process added to the partitioner's.
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from jax.sharding import AbstractMesh

import flopcount
from bench.whole_steps.decoders import llama
from bench.whole_steps.steps import training_step
from flopcount.core import units
from flopcount.core.limits import MAX_PARTITIONED_DEVICES

TENSOR = 4
TARGETS = {64: "10 s and 2 GB", 1024: "3× the first", MAX_PARTITIONED_DEVICES: "none"}


def counted(devices):
    ranks = devices // TENSOR
    mesh = AbstractMesh((max(ranks // 256, 1), min(ranks, 256), TENSOR), ("data", "fsdp", "tensor"))
    model = partial(llama, 32, 4096, 128256, ranks, 2048, scan=True, remat="full")
    step, args = training_step(model, mesh)
    start = time.perf_counter()
    flopcount.count(step, *args, strict=True)
    seconds = time.perf_counter() - start
    processes = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return seconds, 1024 * sum(resource.getrusage(each).ru_maxrss for each in processes)


def main():
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for devices, (seconds, size) in zip(TARGETS, pool.map(counted, TARGETS), strict=True):
            figures = f"{units.duration(seconds)} and {units.size(size)}"
            print(f"{devices:>6,} devices: {figures} (target: {TARGETS[devices]})", flush=True)


if __name__ == "__main__":
    main()
